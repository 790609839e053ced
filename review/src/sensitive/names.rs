//! Guesses from the names of a column and its table whether the column holds sensitive data.
//!
//! A guess is a *kind* of sensitive data, in words for a finding, such as "a phone number".

use std::{collections::HashMap, sync::LazyLock};

use shop_sql_sqlite::functions::text::fold_case_and_accents;
use shop_sql_syntax::names;

use super::word_lists::{is_in_word_list, singular_forms, word_lists_named};

/// The fewest letters with which a listed word may match as a suffix. Shorter words would match the
/// ends of unrelated names.
const MIN_LETTERS_FOR_SUFFIX_MATCH: usize = 5;
/// The fewest letters with which a listed word may match as a prefix, as `password` does in
/// `passwordmd5`.
const MIN_LETTERS_FOR_PREFIX_MATCH: usize = 8;
/// The most words that one entry of a word list joins, as `dateofbirth` joins three.
const MAX_WORDS_PER_LIST_ENTRY: usize = 3;

/// The index of the word lists whose entries make a name sensitive wherever they stand in it.
static SENSITIVE_ENTRIES: LazyLock<SensitiveEntries> = LazyLock::new(SensitiveEntries::build);

/// The entries of all the word lists that are called `anywhere`, arranged so that a name is judged
/// by a few look-ups and not by a comparison with each entry. Each entry comes with the position of
/// its list, and the first list that matches a name gives the name's kind.
#[derive(Default)]
struct SensitiveEntries {
    /// The first list that has each entry.
    list_by_entry: HashMap<&'static str, usize>,
    /// The entries that may end a longer word, by the entry without any final `s`.
    suffixes: HashMap<&'static str, Vec<SuffixEntry>>,
    /// The entries in Chinese and Japanese, which have no letter case and no spaces, and so may
    /// stand anywhere inside a word.
    caseless: Vec<(&'static str, usize)>,
}

/// A listed word that may end a longer word, as `password` ends `userpassword`.
struct SuffixEntry {
    /// How many letters the listed word has.
    letters: usize,
    /// The position of the word's list.
    list: usize,
}

/// Splits the name of a column or table into words, in lower case and without accents. Drops the `Z`
/// with which Apple's Core Data starts every name, as in `ZPASSWORD`.
pub fn normalized_words(name: &str) -> Vec<String> {
    let may_be_core_data =
        name.len() > 3 && !name.contains(char::is_lowercase) && !name.starts_with("ZIP");
    let name = if may_be_core_data { name.strip_prefix('Z').unwrap_or(name) } else { name };
    let words = names::words_of_name(name);
    if name.is_ascii() {
        return words;
    }
    words.iter().map(|word| fold_case_and_accents(word)).collect()
}

/// Whether the last word of `name` is in a word list that is called `list_name`.
pub fn last_word_is_in_list(list_name: &'static str, name: &str) -> bool {
    normalized_words(name).last().is_some_and(|last| is_in_word_list(list_name, last))
}

/// Whether a column's name, such as `key` or `option`, suggests that it holds the names in a table of
/// settings.
pub fn may_hold_setting_names(column: &str) -> bool {
    last_word_is_in_list("setting_names", column)
}

/// Whether a column's name, such as `value` or `data`, suggests that it holds the values in a table of
/// settings.
pub fn may_hold_setting_values(column: &str) -> bool {
    let words = normalized_words(column);
    words.last().is_some_and(|last| is_in_word_list("setting_values", last))
        || words.first().is_some_and(|first| first == "value")
}

/// Returns the kind of sensitive data that a key inside a value suggests, such as a key of JSON.
pub fn sensitive_kind_of_nested_key(key: &str) -> Option<&'static str> {
    if let Some(kind) = sensitive_kind_of_column_name("", key) {
        return Some(kind);
    }
    let words = normalized_words(key);
    let last_word = words.last()?;
    let list = word_lists_named("nested").find(|list| list.contains_word(last_word))?;
    Some(list.meaning)
}

/// Returns the kind of sensitive data, such as "a secret", that the names of a column and its table
/// suggest.
pub fn sensitive_kind_of_column_name(table: &str, column: &str) -> Option<&'static str> {
    let words = normalized_words(column);
    // A name such as `has_password` or `email_verified` is about a sensitive thing, and does not hold it.
    let mut has_metadata_suffix = false;
    if let [first, .., last] = &words[..] {
        if is_in_word_list("metadata_prefixes", first) {
            return None;
        }
        has_metadata_suffix = is_in_word_list("metadata_suffixes", last);
    }
    let list = if has_metadata_suffix {
        // `tax_id` ends as metadata does, but its last word is part of the list's entry.
        SENSITIVE_ENTRIES.first_list_ending(&words)
    } else {
        SENSITIVE_ENTRIES.first_list_within(&words)
    };
    if let Some(list) = list {
        return word_lists_named("anywhere").nth(list).map(|list| list.meaning);
    }
    if let Some(kind) = secret_kind_implied_by_table(table, &words) {
        return Some(kind);
    }
    if has_metadata_suffix {
        return None;
    }
    personal_kind_if_about_people(table, &words)
}

impl SensitiveEntries {
    /// Indexes the word lists that are called `anywhere`.
    fn build() -> Self {
        let mut index = Self::default();
        for (list, word_list) in word_lists_named("anywhere").enumerate() {
            for entry in &word_list.words {
                index.list_by_entry.entry(entry).or_insert(list);
                let letters = entry.chars().count();
                if has_no_letter_case(entry) {
                    if letters > 1 {
                        index.caseless.push((entry, list));
                    }
                } else if letters >= MIN_LETTERS_FOR_SUFFIX_MATCH {
                    let same_stem = index.suffixes.entry(entry.trim_end_matches('s')).or_default();
                    same_stem.push(SuffixEntry { letters, list });
                }
            }
        }
        index
    }

    /// The first list with an entry that the last few words of a name spell, in the singular or in
    /// the plural.
    fn first_list_ending(&self, words: &[String]) -> Option<usize> {
        let mut lists = Vec::new();
        for length in 1..=words.len().min(MAX_WORDS_PER_LIST_ENTRY) {
            let joined = words[words.len() - length..].concat();
            lists.extend(singular_forms(&joined).filter_map(|form| self.list_by_entry.get(form)));
        }
        lists.into_iter().min()
    }

    /// The first list with an entry that occurs anywhere in a name: as one or more whole words, or
    /// inside a word.
    fn first_list_within(&self, words: &[String]) -> Option<usize> {
        let as_words = (1..=words.len()).filter_map(|end| self.first_list_ending(&words[..end]));
        let inside_words = words.iter().filter_map(|word| self.first_list_inside_word(word));
        as_words.chain(inside_words).min()
    }

    /// The first list with an entry that is a meaningful part of a single word, as `password` is
    /// of `userpassword`.
    fn first_list_inside_word(&self, word: &str) -> Option<usize> {
        if is_in_word_list("innocent", word) {
            return None;
        }
        let mut lists = Vec::new();
        if !word.is_ascii() {
            let inside = self.caseless.iter().filter(|(entry, _)| word.contains(entry));
            lists.extend(inside.map(|&(_, list)| list));
        }
        let stem = word.trim_end_matches('s');
        for (start, _) in stem.char_indices() {
            let entries = self.suffixes.get(&stem[start..]).into_iter().flatten();
            let shorter = entries.filter(|entry| word.len() > entry.letters);
            lists.extend(shorter.map(|entry| entry.list));
        }
        let ends = word.char_indices().map(|(start, letter)| start + letter.len_utf8());
        for end in ends.skip(MIN_LETTERS_FOR_PREFIX_MATCH - 1) {
            let (prefix, rest) = word.split_at(end);
            if let Some(&list) = self.list_by_entry.get(prefix)
                && !is_in_word_list("metadata_suffixes", rest)
            {
                lists.push(list);
            }
        }
        lists.into_iter().min()
    }
}

/// Whether a listed word, which is in lower case if it can be, is in a script without letter case.
fn has_no_letter_case(entry: &str) -> bool {
    entry.to_uppercase() == entry
}

/// Returns "a secret" for a column with a neutral name, such as `key` or `value`, in a table whose name
/// suggests secrets, such as `api_tokens`.
fn secret_kind_implied_by_table(table: &str, column_words: &[String]) -> Option<&'static str> {
    if !is_in_word_list("secret_columns", &column_words.concat()) {
        return None;
    }
    let secrets = word_lists_named("anywhere").next()?;
    let table_words = normalized_words(table);
    let last_word = table_words.last()?;
    let table_holds_secrets =
        secrets.contains_word(last_word) || is_in_word_list("secret_tables", last_word);
    table_holds_secrets.then_some(secrets.meaning)
}

/// Returns the kind of personal data in a column that is sensitive only because it is about people:
/// `nome_cliente` in any table, or `name` and `annual_pay` in a table of people. The `company_name`
/// in such a table is no person's name.
fn personal_kind_if_about_people(table: &str, column_words: &[String]) -> Option<&'static str> {
    let (words_for_people, other_words): (Vec<&str>, Vec<&str>) =
        column_words.iter().map(String::as_str).partition(|word| is_in_word_list("people", word));
    if words_for_people.is_empty() && !last_word_is_in_list("people", table) {
        return None;
    }
    let attribute = other_words.concat();
    if let Some(list) = word_lists_named("of_people").find(|list| list.contains_word(&attribute)) {
        return Some(list.meaning);
    }
    let list = word_lists_named("of_people_anywhere")
        .find(|list| other_words.iter().any(|word| list.contains_word(word)))?;
    Some(list.meaning)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_list_that_matches_a_name_gives_its_kind() {
        for (column, expected) in [
            ("email_password", Some("a secret")),
            ("userpassword_email", Some("a secret")),
            ("workemails", Some("an email address")),
            ("passportscan", Some("an official id number")),
            ("passwordlength", None),
        ] {
            assert_eq!(sensitive_kind_of_column_name("t", column), expected, "{column}");
        }
    }

    #[test]
    fn no_entry_without_letter_case_is_ascii() {
        assert!(SENSITIVE_ENTRIES.caseless.iter().all(|(entry, _)| !entry.is_ascii()));
    }

    #[test]
    fn names_are_recognised_in_any_style_and_in_several_languages() {
        let sensitive = "t.PasswordHash t.APIKey t.userSSN t.ssn4 t.reset-token t.tax_id t.HomePhone t.address_line1 auth_user.name
            api_tokens.key pre_auth_keys.key t.ZPASSWORD t.ZPIN t.userpassword t.passwordmd5 t.secrets t.base_pay staff.pay t.ZIP
            t.gehalt t.Monatsgehalt t.Straße t.date_de_naissance t.prenom t.CONTRASEÑA t.endereço t.дата_рождения t.Телефон
            t.氏名 t.顧客電話番号 t.身份证号 clientes.nombre employees.annual_pay staff.bonus_amount t.total_salary
            t.nome_cliente t.emp_name t.имя_пользователя t.номер_телефона t.pwdhash t.mfa_seed t.月薪";
        for name in sensitive.split_whitespace() {
            let (table, column) = name.split_once('.').unwrap();
            assert!(sensitive_kind_of_column_name(table, column).is_some(), "{name}");
        }
        let harmless = "t.shipping t.className t.passenger t.secretary t.address_id t.email_verified t.token_count t.is_mobile
            products.name user_groups.name t.price t.unit_price t.pay_method t.headphones t.ZTITLE produits.nom t.商品名 t.价格
            t.preis stores.latitude t.sewage t.precio_sin_iva t.street_price customers.company_name t.customer_id";
        for name in harmless.split_whitespace() {
            let (table, column) = name.split_once('.').unwrap();
            assert_eq!(sensitive_kind_of_column_name(table, column), None, "{name}");
        }
    }
}
