//! Guesses from the names of a column and its table whether the column holds sensitive data.
//!
//! A guess is a *kind* of sensitive data, in words for a finding, such as "a phone number".

use shop_sql_sqlite::functions::text::fold_case_and_accents;
use shop_sql_syntax::names;

use super::word_lists::{WordList, is_in_word_list, word_lists_named};

/// The fewest letters with which a listed word may match as a suffix. Shorter words would match the
/// ends of unrelated names.
const MIN_LETTERS_FOR_SUFFIX_MATCH: usize = 5;
/// The fewest letters with which a listed word may match as a prefix, as `password` does in
/// `passwordmd5`.
const MIN_LETTERS_FOR_PREFIX_MATCH: usize = 8;
/// The most words that one entry of a word list joins, as `dateofbirth` joins three.
const MAX_WORDS_PER_LIST_ENTRY: usize = 3;

/// Splits the name of a column or table into words, in lower case and without accents. Drops the `Z`
/// with which Apple's Core Data starts every name, as in `ZPASSWORD`.
pub fn normalized_words(name: &str) -> Vec<String> {
    let may_be_core_data =
        name.len() > 3 && !name.contains(char::is_lowercase) && !name.starts_with("ZIP");
    let name = if may_be_core_data { name.strip_prefix('Z').unwrap_or(name) } else { name };
    names::words_of_name(name).iter().map(|word| fold_case_and_accents(word)).collect()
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
    last_word_is_in_list("setting_values", column)
        || normalized_words(column).first().is_some_and(|first| first == "value")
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
    for list in word_lists_named("anywhere") {
        let matches = if has_metadata_suffix {
            // `tax_id` ends as metadata does, but its last word is part of the list's entry.
            ends_with_list_entry(&words, list)
        } else {
            contains_list_entry(&words, list)
        };
        if matches {
            return Some(list.meaning);
        }
    }
    if let Some(kind) = secret_kind_implied_by_table(table, &words) {
        return Some(kind);
    }
    if has_metadata_suffix {
        return None;
    }
    personal_kind_if_about_people(table, &words)
}

/// Whether the last few words of a name, joined together, are an entry of the word list.
fn ends_with_list_entry(words: &[String], list: &WordList) -> bool {
    let longest = words.len().min(MAX_WORDS_PER_LIST_ENTRY);
    (1..=longest).any(|length| list.contains_word(&words[words.len() - length..].concat()))
}

/// Whether an entry of the word list occurs anywhere in a name: as one or more whole words, or inside
/// a word.
fn contains_list_entry(words: &[String], list: &WordList) -> bool {
    (1..=words.len()).any(|end| ends_with_list_entry(&words[..end], list))
        || words.iter().any(|word| has_list_entry_inside(word, list))
}

/// Whether a single word has an entry of the word list inside it, as `userpassword` has `password`.
fn has_list_entry_inside(word: &str, list: &WordList) -> bool {
    !is_in_word_list("innocent", word)
        && list.words.iter().any(|entry| is_part_of_word(entry, word))
}

/// Whether a listed word such as `password` is a meaningful part of a longer word.
fn is_part_of_word(entry: &str, word: &str) -> bool {
    let letters = entry.chars().count();
    // Chinese and Japanese have no letter case and no spaces, so their entries may stand anywhere.
    let has_no_letter_case = entry.to_uppercase() == entry;
    if has_no_letter_case {
        return letters > 1 && word.contains(entry);
    }
    let is_suffix = letters >= MIN_LETTERS_FOR_SUFFIX_MATCH
        && word.len() > letters
        && word.trim_end_matches('s').ends_with(entry.trim_end_matches('s'));
    let is_prefix = letters >= MIN_LETTERS_FOR_PREFIX_MATCH
        && word.strip_prefix(entry).is_some_and(|rest| !is_in_word_list("metadata_suffixes", rest));
    is_suffix || is_prefix
}

/// Returns "a secret" for a column with a neutral name, such as `key` or `value`, in a table whose name
/// suggests secrets, such as `api_tokens`.
fn secret_kind_implied_by_table(table: &str, column_words: &[String]) -> Option<&'static str> {
    let secrets = word_lists_named("anywhere").next()?;
    let table_words = normalized_words(table);
    let last_word = table_words.last()?;
    let table_holds_secrets =
        secrets.contains_word(last_word) || is_in_word_list("secret_tables", last_word);
    if table_holds_secrets && is_in_word_list("secret_columns", &column_words.concat()) {
        return Some(secrets.meaning);
    }
    None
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
