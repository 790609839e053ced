//! Guesses whether a column holds keys or salts that neither a word such as `password` nor a known
//! format gives away.

use shop_sql_sqlite::catalog::TableColumn;

use super::{
    names::{last_word_is_in_list, normalized_words},
    profile::ValueProfile,
    values::SampledColumn,
    word_lists::is_in_word_list,
};

/// What the names and the declarations of a column and its table say of whether it holds keys or
/// salts. For most columns that settles it, and their values need not be profiled.
pub struct KeySuspicion {
    name: KeyName,
    /// Whether the column is about users, and is neither a key of the schema nor named as an id.
    may_hold_secrets_of_users: bool,
}

/// How much a column's name suggests a key or a salt.
#[derive(Clone, Copy, PartialEq)]
enum KeyName {
    /// The name suggests neither, or something shows it to be harmless.
    No,
    /// The name suggests one, unless the values show it to be harmless. An empty table shows nothing,
    /// and its keys will come later.
    UnlessValuesAreHarmless,
    /// The name is enough.
    Yes,
}

/// Whether a table's name says that its rows are people or their accounts.
pub fn is_about_users(table: &str) -> bool {
    last_word_is_in_list("people", table) || last_word_is_in_list("accounts", table)
}

impl KeySuspicion {
    /// Judges a column without its values. `all_columns` are those of its table.
    pub fn of(sampled: SampledColumn, all_columns: &[TableColumn], is_about_users: bool) -> Self {
        Self {
            name: judge_name(sampled, all_columns),
            may_hold_secrets_of_users: is_about_users
                && !sampled.is_key
                && !last_word_is_in_list("public_codes", &sampled.column.name),
        }
    }

    /// Whether `reason` could give a reason, for some values.
    pub fn is_possible(&self) -> bool {
        self.name != KeyName::No || self.may_hold_secrets_of_users
    }

    /// Returns why the column seems to hold keys or salts, as a clause for a finding.
    pub fn reason(&self, profile: &ValueProfile) -> Option<&'static str> {
        let is_named_as_key = match self.name {
            KeyName::No => false,
            KeyName::UnlessValuesAreHarmless => {
                !profile.holds_only_numbers() && !profile.holds_plain_values()
            }
            KeyName::Yes => true,
        };
        if is_named_as_key {
            return Some("its name suggests a key or a salt");
        }
        if self.may_hold_secrets_of_users && profile.holds_short_random_strings() {
            return Some("it holds short random strings about users, which may be keys or salts");
        }
        None
    }
}

/// Judges whether a column's name ends in a word such as `key`, with nothing to show it harmless.
fn judge_name(
    SampledColumn { table, column, is_key }: SampledColumn,
    all_columns: &[TableColumn],
) -> KeyName {
    let mut words = normalized_words(&column.name);
    // `key2` is a key too.
    words.retain(|word| !word.bytes().all(|byte| byte.is_ascii_digit()));
    let Some((last_word, earlier_words)) = words.split_last() else { return KeyName::No };
    let has_earlier_word_in =
        |list_name| earlier_words.iter().any(|word| is_in_word_list(list_name, word));
    if is_in_word_list("salts", last_word) {
        return if has_earlier_word_in("metadata_prefixes") { KeyName::No } else { KeyName::Yes };
    }
    if !is_in_word_list("keys", last_word) || has_earlier_word_in("metadata_prefixes") {
        return KeyName::No;
    }
    if has_earlier_word_in("secret_key_uses") {
        return KeyName::Yes;
    }
    let declared_type = column.declared_type.to_ascii_uppercase();
    let is_declared_as_number = declared_type.contains("INT") || declared_type.starts_with("BOOL");
    if is_declared_as_number {
        return KeyName::No;
    }
    let is_harmless = if earlier_words.is_empty() {
        last_word_is_in_list("settings_tables", table)
            || all_columns.iter().any(|other| last_word_is_in_list("values_of_keys", &other.name))
    } else {
        is_key || has_earlier_word_in("harmless_key_uses")
    };
    if is_harmless { KeyName::No } else { KeyName::UnlessValuesAreHarmless }
}
