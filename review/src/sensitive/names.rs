//! What the names of a column and its table suggest.

use shop_sql_sqlite::functions::text::fold;
use shop_sql_syntax::names;

use super::words::{List, is_in, lists};

/// A shorter entry ends too many other words.
const LONG_ENTRY: usize = 5;
const LONGER_ENTRY: usize = 8;

/// In lower case and without accents. Core Data starts every name with a Z.
pub fn words(name: &str) -> Vec<String> {
    let is_core_data =
        name.len() > 3 && !name.contains(char::is_lowercase) && !name.starts_with("ZIP");
    names::words(name.strip_prefix('Z').filter(|_| is_core_data).unwrap_or(name))
        .iter()
        .map(|word| fold(word))
        .collect()
}

pub fn ends_in(list: &'static str, name: &str) -> bool {
    words(name).last().is_some_and(|last| is_in(list, last))
}

pub fn may_name_a_setting(column: &str) -> bool {
    ends_in("setting_names", column)
}

pub fn may_hold_a_setting(column: &str) -> bool {
    ends_in("setting_values", column) || words(column).first().is_some_and(|first| first == "value")
}

/// For a key inside a value, such as one of JSON.
pub fn suggested_by_key(key: &str) -> Option<&'static str> {
    let nested =
        || lists("nested").find(|list| words(key).last().is_some_and(|last| list.has(last)));
    suggested_by_name("", key).or_else(|| Some(nested()?.meaning))
}

pub fn suggested_by_name(table: &str, column: &str) -> Option<&'static str> {
    let words = words(column);
    let is_remark =
        |word: Option<&String>, list| words.len() > 1 && word.is_some_and(|word| is_in(list, word));
    if is_remark(words.first(), "remark_starts") {
        return None;
    }
    let is_remark = is_remark(words.last(), "remark_ends");
    // `tax_id` ends as a remark does, but its last word is part of its entry.
    let has = |list: &&List| {
        runs(&words).any(|(run, is_last)| (is_last || !is_remark) && list.has(&run))
            || !is_remark && words.iter().any(|word| is_inside(list, word))
    };
    if let Some(list) = lists("anywhere").find(has) {
        return Some(list.meaning);
    }
    let (whole, secrets) = (words.concat(), lists("anywhere").next()?);
    let keeps_secrets = self::words(table).last().is_some_and(|last| secrets.has(last))
        || ends_in("keepers", table);
    if keeps_secrets && is_in("holders", &whole) {
        return Some(secrets.meaning);
    }
    // As in `nome_cliente`, and in `annual_pay` or `name` of a table of people. Their `company_name` is no person's.
    let (whose, what): (Vec<_>, Vec<_>) = words.iter().partition(|word| is_in("people", word));
    let is_of_people = !is_remark && (ends_in("people", table) || !whose.is_empty());
    let is_it = |list: &List| list.has(&what.iter().map(|word| word.as_str()).collect::<String>());
    let own = lists("of_people").find(|list| is_it(list));
    let part = || lists("of_people_anywhere").find(|list| what.iter().any(|word| list.has(word)));
    own.or_else(part).filter(|_| is_of_people).map(|list| list.meaning)
}

/// As in `userpassword`. Chinese and Japanese names have no spaces at all.
fn is_inside(list: &List, word: &str) -> bool {
    let fits = |entry: &String| match entry.chars().count() {
        length if entry.to_uppercase() == *entry => length > 1 && word.contains(entry.as_str()),
        length => {
            length >= LONG_ENTRY
                && word.trim_end_matches('s').ends_with(entry.trim_end_matches('s'))
                && word.len() > length
                || length >= LONGER_ENTRY
                    && word.starts_with(entry.as_str())
                    && !is_in("remark_ends", &word[entry.len()..])
        }
    };
    !is_in("innocent", word) && list.words.iter().any(fits)
}

/// Every run of up to three words, joined, and whether it ends the name.
fn runs(words: &[String]) -> impl Iterator<Item = (String, bool)> {
    (1..=3).flat_map(move |length| {
        words
            .windows(length)
            .enumerate()
            .map(move |(at, run)| (run.concat(), at + length == words.len()))
    })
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
            assert!(suggested_by_name(table, column).is_some(), "{name}");
        }
        let harmless = "t.shipping t.className t.passenger t.secretary t.address_id t.email_verified t.token_count t.is_mobile
            products.name user_groups.name t.price t.unit_price t.pay_method t.headphones t.ZTITLE produits.nom t.商品名 t.价格
            t.preis stores.latitude t.sewage t.precio_sin_iva t.street_price customers.company_name t.customer_id";
        for name in harmless.split_whitespace() {
            let (table, column) = name.split_once('.').unwrap();
            assert_eq!(suggested_by_name(table, column), None, "{name}");
        }
    }
}
