//! Guesses whether a column holds keys or salts that neither a word such as `password` nor a known
//! format gives away.

use shop_sql_sqlite::catalog::TableColumn;

use super::{
    names::{last_word_is_in_list, normalized_words},
    profile::ValueProfile,
    values::SampledColumn,
    word_lists::is_in_word_list,
};

/// Returns why a column seems to hold keys or salts, as a clause for a finding. `all_columns` are
/// those of its table.
pub fn reason_to_suspect_keys(
    sampled: SampledColumn,
    all_columns: &[TableColumn],
    profile: &ValueProfile,
) -> Option<&'static str> {
    if is_named_as_key(sampled, all_columns, profile) {
        return Some("its name suggests a key or a salt");
    }
    let is_about_users = last_word_is_in_list("people", sampled.table)
        || last_word_is_in_list("accounts", sampled.table);
    let is_named_as_id = last_word_is_in_list("public_codes", &sampled.column.name);
    if is_about_users && !sampled.is_key && !is_named_as_id && profile.holds_short_random_strings()
    {
        return Some("it holds short random strings about users, which may be keys or salts");
    }
    None
}

/// Whether a column's name ends in a word such as `key`, and nothing shows it to be harmless. An
/// empty table shows nothing, and its keys will come later.
fn is_named_as_key(
    SampledColumn { table, column, is_key }: SampledColumn,
    all_columns: &[TableColumn],
    profile: &ValueProfile,
) -> bool {
    let mut words = normalized_words(&column.name);
    // `key2` is a key too.
    words.retain(|word| !word.bytes().all(|byte| byte.is_ascii_digit()));
    let Some((last_word, earlier_words)) = words.split_last() else { return false };
    let has_earlier_word_in =
        |list_name| earlier_words.iter().any(|word| is_in_word_list(list_name, word));
    if is_in_word_list("salts", last_word) {
        return !has_earlier_word_in("metadata_prefixes");
    }
    if !is_in_word_list("keys", last_word) || has_earlier_word_in("metadata_prefixes") {
        return false;
    }
    if has_earlier_word_in("secret_key_uses") {
        return true;
    }
    let declared_type = column.declared_type.to_ascii_uppercase();
    let is_declared_as_number = declared_type.contains("INT") || declared_type.starts_with("BOOL");
    if is_declared_as_number || profile.holds_only_numbers() || profile.holds_plain_values() {
        return false;
    }
    if earlier_words.is_empty() {
        let has_value_column =
            all_columns.iter().any(|other| last_word_is_in_list("values_of_keys", &other.name));
        return !has_value_column && !last_word_is_in_list("settings_tables", table);
    }
    !is_key && !has_earlier_word_in("harmless_key_uses")
}
