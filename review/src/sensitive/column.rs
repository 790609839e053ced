//! What a sample of one column's values suggests.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    sync::LazyLock,
};

use regex::Regex;
use shop_sql_hiding::{Found, find};
use shop_sql_syntax::names::words;

use super::names::{ADDRESS, BIRTH_DATE, IP_ADDRESS, suggested_by_name};

static STREET: LazyLock<Regex> = LazyLock::new(|| {
    let english = r"[0-9]{1,5}[A-Za-z]?,? ([A-Z0-9][A-Za-z0-9.']* ){1,4}(Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Square|Terrace)(?-u:\b)";
    let german = r"(?i:straße|strasse|str\.|weg|gasse|platz|straat|gatan|vej) [0-9]{1,4}(?-u:\b)";
    let romance = r"[0-9]{1,4},? (?i:rue|avenue|boulevard|chemin) \S|(?-u:\b)(Rua|Calle|Via|Avenida|Av\.) [^0-9,]{3,40},? [0-9]";
    Regex::new(&[english, german, romance].join("|")).expect("tests compile it")
});
/// A key of a JSON object whose value is text or a number.
static JSON_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""([A-Za-z][A-Za-z0-9_-]{1,40})\\?"\s*:\s*(\\?"[^"\\]|[0-9])"#).expect("tests compile it")
});
static SAYS_BORN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(?i:born|dob|date of birth)[ :]{1,3}(on )?[0-9]{1,4}[-./][0-9]")
        .expect("tests compile it")
});

/// Dates in a column with one of these in its name are no birth dates.
const OTHER_DATES: &[&str] = &[
    "release",
    "released",
    "published",
    "founded",
    "built",
    "created",
    "hire",
    "hired",
    "start",
    "issued",
    "observed",
];
const MAX_JSON_KEYS: usize = 500;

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
    /// Those that have been judged.
    json_keys: HashSet<String>,
}

impl Evidence {
    pub fn add(&mut self, text: &str) {
        if text.is_empty() || self.certain.is_some() {
            return;
        }
        self.values += 1;
        for (place, found) in find(text) {
            let is_whole_value = place.len() == text.len();
            let is_bare_number = is_whole_value && text.bytes().all(|byte| byte.is_ascii_digit());
            match in_words(found) {
                None => {}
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
        for found in JSON_KEY.captures_iter(text) {
            if self.json_keys.len() < MAX_JSON_KEYS && self.json_keys.insert(found[1].into()) {
                self.certain = self.certain.or(suggested_by_name("", &found[1]));
            }
        }
    }

    /// What the values seem to hold. Keys often look random, and hold nothing.
    pub fn suggests(&self, column: &str, is_key: bool) -> Option<&'static str> {
        let is_random_key = |kind: &str| is_key && Some(kind) == in_words(Found::Random);
        let likely =
            self.likely.iter().find(|&(kind, &count)| count * 2 >= self.values && !is_random_key(kind));
        let has_streets = self.streets > 0
            && (self.streets >= 3 && self.streets * 100 >= self.values || self.streets * 5 >= self.values);
        self.certain
            .or(likely.map(|(&kind, _)| kind))
            .or(has_streets.then_some(ADDRESS))
            .or(self.are_birth_dates(column).then_some(BIRTH_DATE))
    }

    /// Dates that are spread over a lifetime, and are mostly those of adults.
    fn are_birth_dates(&self, column: &str) -> bool {
        let mut years = self.years.clone();
        years.sort_unstable();
        let (Some(&first), Some(&last)) = (years.first(), years.last()) else { return false };
        let is_other = words(column).iter().any(|word| OTHER_DATES.contains(&word.as_str()));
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
        Found::Random => "a random token",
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
            // One id in ten passes Luhn's check by chance.
            ("4111111111111111|4111111111111112|4111111111111113", None),
            ("2026-01-01|2025-03-04|2024-01-01|2026-02-02|2026-03-03", None),
            (r#"{"email":null,"token_count":5}|***@example.com|d41d8cd98f00b204e9800998ecf8427e"#, None),
        ] {
            let mut evidence = Evidence::default();
            values.split('|').for_each(|value| evidence.add(value));
            assert_eq!(evidence.suggests("c", false), expected, "{values}");
        }
    }
}
