//! What a sample of one column's values suggests.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;
use shop_sql_rules::{Found, find};
use shop_sql_sqlite::catalog::Column;

use super::{
    names::{ends_in, suggested_by_key, words},
    words::is_in,
};

const ADDRESS: &str = "a postal address";
const BIRTH_DATE: &str = "a birth date";
const IP_ADDRESS: &str = "an IP address";
const RANDOM: &str = "a random token";
const PROSE: &str = "free text, which can tell of people";
/// So many words, or twice as many Chinese or Japanese characters, make a sentence.
const SENTENCE_WORDS: usize = 8;
const MAX_NAME_BYTES: usize = 60;

static STREET: LazyLock<Regex> = LazyLock::new(|| {
    let english = r"[0-9]{1,5}[A-Za-z]?,? ([A-Z0-9][A-Za-z0-9.']* ){1,4}(Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Square|Terrace)(?-u:\b)";
    let german = r"(?i:straße|strasse|str\.|weg|gasse|platz|straat|gatan|vej) [0-9]{1,4}(?-u:\b)";
    let romance = r"[0-9]{1,4},? (?i:rue|avenue|boulevard|chemin) \S|(?-u:\b)(Rua|Calle|Via|Avenida|Av\.) [^0-9,]{3,40},? [0-9]";
    Regex::new(&[english, german, romance].join("|")).expect("tests compile it")
});
/// A key of JSON, YAML or a form, at any depth, that has a value.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\p{L}[\p{L}0-9_-]{1,40})(?:\\*["']|\]|%5[Dd])?\s*(?:[:=]|%3[Dd])\s*(\\*["'][^"'\\]|[\[{]\s*[^\s\]}]|-?[0-9]|[^\s"'\\\[{&,}]+)"#)
        .expect("tests compile it")
});
/// As in `{"name": "password", …}`, where a value names another.
static NAMING_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?i:name|key)\\*"\s*:\s*\\*"([^"\\]{2,40})"#).expect("tests compile it")
});
static SAYS_BORN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(?i:born|dob|date of birth)[ :]{1,3}(on )?[0-9]{1,4}[-./][0-9]")
        .expect("tests compile it")
});

const MAX_KEYS: usize = 2000;

/// The column that a sample is of.
#[derive(Clone, Copy)]
pub struct About<'a> {
    pub table: &'a str,
    pub column: &'a Column,
    pub is_key: bool,
}

#[derive(Default)]
pub struct Evidence {
    values: usize,
    /// One value of such a kind is enough.
    certain: Option<&'static str>,
    /// For kinds that innocent values can resemble, how many values were of each.
    likely: BTreeMap<&'static str, usize>,
    streets: usize,
    /// The year of each value that is a date without a time.
    years: Vec<u16>,
    /// The keys inside values, and the short values, that have been judged.
    keys: HashSet<String>,
    short_values: HashSet<String>,
    /// What a value would suggest as a name, as in a table of settings.
    pub names: Option<&'static str>,
    /// Some value nests a name under a key such as `customer`.
    of_a_person: bool,
    hex_values: usize,
    sentences: usize,
    sentences_on_people: usize,
}

impl Evidence {
    pub fn add(&mut self, text: &str) {
        if text.is_empty() || self.certain.is_some() {
            return;
        }
        self.values += 1;
        // Python writes every letter beyond ASCII as an escape.
        let json = Some(text)
            .filter(|text| text.contains("\\u"))
            .and_then(|text| text.parse::<Value>().ok());
        let unescaped = json.map(|json| json.to_string());
        let text = unescaped.as_deref().unwrap_or(text);
        for (place, found) in find(text) {
            let is_whole_value = place.len() == text.len();
            let is_bare_number = is_whole_value && text.bytes().all(|byte| byte.is_ascii_digit());
            match in_words(found) {
                None => self.hex_values += usize::from(is_whole_value),
                Some(kind) if is_bare_number || found == Found::Random && is_whole_value => {
                    *self.likely.entry(kind).or_default() += 1
                }
                Some(_) if found == Found::Random => {}
                certain => self.certain = self.certain.or(certain),
            }
        }
        if text.parse::<IpAddr>().is_ok() {
            *self.likely.entry(IP_ADDRESS).or_default() += 1;
        }
        self.streets += usize::from(STREET.is_match(text));
        self.years.extend(year_of_date(text));
        self.certain = self.certain.or(SAYS_BORN.is_match(text).then_some(BIRTH_DATE));
        // A value can be the next key.
        let keys = std::iter::successors(KEY.captures(text), |found| {
            KEY.captures_at(text, found.get(1)?.end())
        });
        for found in keys.filter(|found| !["null", "true", "false", "~"].contains(&&found[2])) {
            if self.keys.len() < MAX_KEYS && self.keys.insert(found[1].into()) {
                let holds_a_person = found[2].starts_with('{') && ends_in("people", &found[1]);
                self.certain = self.certain.or(suggested_by_key(&found[1]));
                self.of_a_person |=
                    holds_a_person && text[found.get_match().start()..].contains("name");
            }
        }
        self.certain = self.certain.or_else(|| {
            NAMING_KEY.captures_iter(text).find_map(|found| suggested_by_key(&found[1]))
        });
        if text.len() <= MAX_NAME_BYTES
            && self.short_values.len() < MAX_KEYS
            && self.short_values.insert(text.into())
        {
            self.names = self.names.or_else(|| suggested_by_key(text));
        }
        let spoken = || {
            text.split_whitespace()
                .map(|word| word.trim_matches(['.', ',', '!', '?']))
                .filter(|word| word.chars().all(char::is_alphabetic))
        };
        let unspaced =
            text.chars().filter(|letter| letter.is_alphabetic() && *letter >= '\u{3040}').count();
        if spoken().count() + unspaced / 2 >= SENTENCE_WORDS {
            self.sentences += 1;
            self.sentences_on_people +=
                usize::from(spoken().any(|word| is_in("of_someone", &word.to_lowercase())));
        }
    }

    /// What the values seem to hold. Keys often look random, and hold nothing.
    pub fn suggests(&self, about: About) -> Option<&'static str> {
        let About { column: Column { name: column, masked, .. }, is_key, .. } = about;
        let is_random_key = |kind: &str| is_key && kind == RANDOM;
        let is_a_digest =
            is_key || *masked || words(column).iter().any(|word| is_in("digests", word));
        let likely = self
            .likely
            .iter()
            .find(|&(kind, &count)| count * 2 >= self.values && !is_random_key(kind));
        let has_streets = self.streets > 0
            && (self.streets >= 3 && self.streets * 100 >= self.values
                || self.streets * 5 >= self.values);
        self.certain
            .or(likely.map(|(&kind, _)| kind))
            .or(self.of_a_person.then_some("a person's name"))
            .or(has_streets.then_some(ADDRESS))
            .or(self.are_birth_dates(column).then_some(BIRTH_DATE))
            .or((!is_a_digest && self.hex_values * 2 > self.values).then_some(RANDOM))
            .or(self.is_prose(about).then_some(PROSE))
    }

    /// A mask such as `redact()` says that its author knows.
    fn is_prose(&self, About { table, column, .. }: About) -> bool {
        match () {
            _ if column.masked || ends_in("titles", &column.name) => false,
            _ if ends_in("blurbs", &column.name) && !ends_in("people", table) => {
                self.sentences_on_people * 10 > self.values
            }
            _ => self.sentences_on_people > 0 || self.sentences * 50 > self.values,
        }
    }

    /// Dates that are spread over a lifetime, and are mostly those of adults.
    fn are_birth_dates(&self, column: &str) -> bool {
        let mut years = self.years.clone();
        years.sort_unstable();
        let (Some(&first), Some(&last)) = (years.first(), years.last()) else { return false };
        let is_other = words(column).iter().any(|word| is_in("other_dates", word));
        !is_other
            && years.len() >= 5
            && years.len() * 2 >= self.values
            && first >= 1900
            && last - first >= 15
            && years[years.len() / 2] <= 2000
    }
}

fn in_words(found: Found) -> Option<&'static str> {
    Some(match found {
        Found::PasswordHash => "a password hash",
        Found::Token => "a token or a key",
        Found::Random => RANDOM,
        Found::Email => "an email address",
        Found::Account => "a bank account number",
        Found::Card => "a card number",
        Found::NationalId => "an official id number",
        Found::Phone => "a phone number",
        Found::LongHex => return None,
    })
}

/// Reads `1980-05-17`, `17.05.1980` and the like, alone or at midnight.
fn year_of_date(text: &str) -> Option<u16> {
    let date = text.strip_suffix(" 00:00:00").unwrap_or(text);
    let parts: Vec<u16> =
        date.splitn(4, ['-', '/', '.']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    match parts[..] {
        [year @ 1000..3000, 1..=12, 1..=31] | [1..=31, 1..=31, year @ 1000..3000] => Some(year),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_tells_what_a_column_holds() {
        for (values, expected) in [
            ("ok|fine|write to a@example.com", Some("an email address")),
            (r#"{"theme":"dark"}|{"user":{"dateOfBirth":"1980"}}"#, Some(BIRTH_DATE)),
            ("221B Baker Street|Hauptstraße 5|none", Some(ADDRESS)),
            ("1961-02-03|1975-01-01|1984-12-31|1990-06-07|2002-03-04", Some(BIRTH_DATE)),
            ("4111111111111111|5500000000000004", Some("a card number")),
            ("10.0.0.1|2001:db8::1", Some(IP_ADDRESS)),
            (r#"{"a":{"b":[{"lat":-48.1}]}}"#, Some("a position")),
            (r#"[{"name":"password","value":"plum"}]"#, Some("a secret")),
            (r#"{"\u5bc6\u7801":"plum"}"#, Some("a secret")),
            (r#"{"customer":{"name":"Ann Lee"}}"#, Some("a person's name")),
            ("smtp:\n  password: plum", Some("a secret")),
            ("page=2&user%5Bpassword%5D=plum", Some("a secret")),
            ("7c1e9a40b3d57c1e9a40b3d57c1e9a40b3d57c1e9a40b3d5", Some(RANDOM)),
            ("ok|She rang twice on Monday, and wants no letters at home.", Some(PROSE)),
            ("月曜日に二度電話があり、自宅への手紙は不要とのこと。", Some(PROSE)),
            ("page=2&sort=price|colour: red|https://example.com/a?b=c|Blue kettle, 2 litres", None),
            // One id in ten passes Luhn's check by chance.
            ("4111111111111111|4111111111111112|4111111111111113", None),
            ("2026-01-01|2025-03-04|2024-01-01|2026-02-02|2026-03-03", None),
            (
                r#"{"email":null,"token_count":5}|***@example.com|d41d8cd98f00b204e9800998ecf8427e"#,
                None,
            ),
        ] {
            let mut evidence = Evidence::default();
            values.split('|').for_each(|value| evidence.add(value));
            let column = Column { name: "c".into(), ..Column::default() };
            assert_eq!(
                evidence.suggests(About { table: "t", column: &column, is_key: false }),
                expected,
                "{values}"
            );
        }
    }
}
