//! Guesses from a sample of a column's values whether the column holds sensitive data.
//!
//! A guess is a *kind* of sensitive data, in words for a finding, such as "an email address". For some
//! kinds, one value is enough. Harmless values can resemble other kinds, as one number in ten resembles
//! a card number, so those kinds need a share of the sample.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;
use shop_sql_rules::{PersonalDataKind, find_personal_data};
use shop_sql_sqlite::catalog::TableColumn;

use super::{
    names::{last_word_is_in_list, normalized_words, sensitive_kind_of_nested_key},
    urls::{UrlToken, find_token_in_urls, speaks_of_access},
    word_lists::is_in_word_list,
};

/// The words by which a finding says that a column holds postal addresses.
const KIND_POSTAL_ADDRESS: &str = "a postal address";
/// The words by which a finding says that a column holds birth dates.
const KIND_BIRTH_DATE: &str = "a birth date";
/// The words by which a finding says that a column holds IP addresses.
const KIND_IP_ADDRESS: &str = "an IP address";
/// The words by which a finding says that a column holds random strings, which may be secrets.
const KIND_RANDOM_TOKEN: &str = "a random token";
/// The words by which a finding says that a column holds sentences.
const KIND_FREE_TEXT: &str = "free text, which can tell of people";

/// The fewest words that make a value count as a sentence. Two Chinese or Japanese characters count as
/// one word.
const MIN_WORDS_IN_SENTENCE: usize = 8;
/// The first code point of Hiragana. Letters from here on are taken as Chinese or Japanese, which are
/// written without spaces.
const FIRST_CJK_LETTER: char = '\u{3040}';
/// The most ASCII letters and digits in a value that has no sensitive format. The shortest phone
/// number has one more.
const MAX_BYTES_OF_PLAIN_WORD: usize = 8;
/// The forms of a date that has no sensitive format, in which `#` is any digit.
const PLAIN_DATE_FORMS: [&str; 4] =
    ["####-##-##", "####-##-## ##:##:##", "####-##-##T##:##:##", "####-##-##T##:##:##Z"];
/// The longest value, in bytes, that is judged as the possible name of a setting.
const MAX_SETTING_NAME_BYTES: usize = 60;
/// How many different nested keys, and how many possible names of settings, are judged in one column.
const MAX_NAMES_JUDGED_PER_COLUMN: usize = 2000;

/// The fewest sampled dates from which a column may be taken to hold birth dates.
const MIN_BIRTH_DATES_IN_SAMPLE: usize = 5;
/// The earliest year that a column of birth dates is expected to hold.
const EARLIEST_BIRTH_YEAR: u16 = 1900;
/// The fewest years between the first and the last date in a column of birth dates.
const MIN_SPAN_OF_BIRTH_YEARS: u16 = 15;
/// The latest median year in a column of birth dates, since most people in a database are adults.
const LATEST_MEDIAN_BIRTH_YEAR: u16 = 2000;

/// Matches a street with a house number, as written in English, Germanic and Romance languages.
static STREET_ADDRESS_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let english = r"[0-9]{1,5}[A-Za-z]?,? ([A-Z0-9][A-Za-z0-9.']* ){1,4}(Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Square|Terrace)(?-u:\b)";
    let german = r"(?i:straße|strasse|str\.|weg|gasse|platz|straat|gatan|vej) [0-9]{1,4}(?-u:\b)";
    let romance = r"[0-9]{1,4},? (?i:rue|avenue|boulevard|chemin) \S|(?-u:\b)(Rua|Calle|Via|Avenida|Av\.) [^0-9,]{3,40},? [0-9]";
    Regex::new(&[english, german, romance].join("|")).expect("tests compile it")
});
/// Matches a key that has a value, at any depth of JSON, YAML or a web form's body. Group 1 is the key,
/// and group 2 is the start of its value.
static NESTED_KEY_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\p{L}[\p{L}0-9_-]{1,40})(?:\\*["']|\]|%5[Dd])?\s*(?:[:=]|%3[Dd])\s*(\\*["'][^"'\\]|[\[{]\s*[^\s\]}]|-?[0-9]|[^\s"'\\\[{&,}]+)"#)
        .expect("tests compile it")
});
/// Matches a JSON member whose value is the name of a setting, as in `{"name": "password", …}`. Group 1
/// is that name.
static JSON_SETTING_NAME_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?i:name|key)\\*"\s*:\s*\\*"([^"\\]{2,40})"#).expect("tests compile it")
});
/// Matches text that states a birth date, such as "born on 1980-05" or "DOB: 17.05".
static STATED_BIRTH_DATE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(?i:born|dob|date of birth)[ :]{1,3}(on )?[0-9]{1,4}[-./][0-9]")
        .expect("tests compile it")
});

/// The column from which a sample of values was taken.
#[derive(Clone, Copy)]
pub struct SampledColumn<'a> {
    /// The name of the table that has the column.
    pub table: &'a str,
    /// The column's declaration, as the agent sees it.
    pub column: &'a TableColumn,
    /// Whether the column is part of a primary key or a foreign key.
    pub is_key: bool,
}

/// Whether a column is part of its table's primary key, or is among `foreign_key_columns`.
pub fn is_key_column(column: &TableColumn, foreign_key_columns: &[String]) -> bool {
    column.key_position > 0
        || foreign_key_columns.iter().any(|name| name.eq_ignore_ascii_case(&column.name))
}

/// Counts of the signs of sensitive data in a sample of one column's values.
#[derive(Default)]
pub struct SensitiveValueTally {
    /// How many values that are not empty have been looked at.
    value_count: usize,
    /// The first kind of sensitive data that was found for which one value is enough, such as an email
    /// address.
    conclusive_kind: Option<&'static str>,
    /// For each kind of sensitive data that harmless values can resemble, how many values looked like it.
    counts_by_ambiguous_kind: BTreeMap<&'static str, usize>,
    /// How many values contain something like a street address.
    street_address_count: usize,
    /// The year of each value that is a date without a time of day.
    years_of_dates: Vec<u16>,
    /// The keys inside values, such as keys of JSON, that have been judged already.
    judged_nested_keys: HashSet<String>,
    /// Whether each value is also judged as the name of a setting.
    may_hold_setting_names: bool,
    /// The short values that have been judged already as possible names of settings.
    judged_setting_names: HashSet<String>,
    /// The kind of sensitive data that some value suggests as the name of a setting, as the value
    /// `smtp_password` suggests a secret. It is `None` unless the column may hold such names.
    pub sensitive_kind_as_setting_name: Option<&'static str>,
    /// Whether some value has a name nested under a key for a person, as `{"customer": {"name": …}}` has.
    has_nested_person_name: bool,
    /// The strongest sign that some URL in the values carries a token.
    url_token: UrlToken,
    /// How many values consist of nothing but a long run of hexadecimal digits.
    long_hex_count: usize,
    /// How many values have enough words to be a sentence.
    sentence_count: usize,
    /// How many values are sentences with a word that speaks of a person, such as "she" or "patient".
    personal_sentence_count: usize,
}

impl SensitiveValueTally {
    /// Makes an empty tally for a column whose values may be the names of settings.
    pub fn for_setting_names() -> Self {
        Self { may_hold_setting_names: true, ..Self::default() }
    }

    /// Looks for signs of sensitive data in one value of the column, and counts them.
    pub fn add_sampled_value(&mut self, text: &str) {
        if text.is_empty() || self.conclusive_kind.is_some() {
            return;
        }
        self.value_count += 1;
        let unescaped = decode_json_unicode_escapes(text);
        let text = unescaped.as_deref().unwrap_or(text);
        if self.may_hold_setting_names {
            self.judge_as_setting_name(text);
        }
        if is_short_word_or_number(text) {
            return;
        }

        if !is_plain_date_or_time(text) {
            self.tally_known_formats(text);
        }
        if text.parse::<IpAddr>().is_ok() {
            self.count_ambiguous_kind(KIND_IP_ADDRESS);
        }
        self.years_of_dates.extend(year_of_date(text));
        // A street, a stated birth date, a URL's token and a nested key all have a letter.
        let has_letter = text.bytes().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
        let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
        if has_letter && has_digit && text.contains(' ') && STREET_ADDRESS_PATTERN.is_match(text) {
            self.street_address_count += 1;
        }
        if has_letter && has_digit && STATED_BIRTH_DATE_PATTERN.is_match(text) {
            self.conclusive_kind.get_or_insert(KIND_BIRTH_DATE);
        }
        // A URL has a colon, and a nested key has a colon or an equals sign, which may be escaped.
        if has_letter && text.bytes().any(|byte| matches!(byte, b':' | b'=' | b'%')) {
            self.url_token = self.url_token.max(find_token_in_urls(text));
            self.judge_nested_keys(text);
        }
        self.tally_if_sentence(text);
    }

    /// Counts the secrets and personal data in a value that can be told by their format, such as email
    /// addresses, card numbers and password hashes.
    fn tally_known_formats(&mut self, text: &str) {
        for (range, format) in find_personal_data(text) {
            let is_whole_value = range.len() == text.len();
            let is_bare_number = is_whole_value && text.bytes().all(|byte| byte.is_ascii_digit());
            let Some(kind) = sensitive_kind_of_format(format) else {
                if is_whole_value {
                    self.long_hex_count += 1;
                }
                continue;
            };
            let is_ambiguous = is_bare_number || format == PersonalDataKind::RandomText;
            if !is_ambiguous {
                self.conclusive_kind.get_or_insert(kind);
            } else if is_whole_value {
                self.count_ambiguous_kind(kind);
            }
        }
    }

    /// Counts one more value that looks like a kind of sensitive data which harmless values can resemble.
    fn count_ambiguous_kind(&mut self, kind: &'static str) {
        *self.counts_by_ambiguous_kind.entry(kind).or_default() += 1;
    }

    /// Judges the keys inside a value of JSON, YAML or form data as if they were the names of columns.
    fn judge_nested_keys(&mut self, text: &str) {
        let mut search_start = 0;
        while let Some(captures) = NESTED_KEY_PATTERN.captures_at(text, search_start) {
            let Some(key) = captures.get(1) else { break };
            // The search goes on right after the key, since a key's value can be the next key.
            search_start = key.end();
            let value_start = &captures[2];
            if ["null", "true", "false", "~"].contains(&value_start)
                || self.judged_nested_keys.len() >= MAX_NAMES_JUDGED_PER_COLUMN
                || self.judged_nested_keys.contains(key.as_str())
            {
                continue;
            }
            self.judged_nested_keys.insert(key.as_str().into());
            self.conclusive_kind =
                self.conclusive_kind.or(sensitive_kind_of_nested_key(key.as_str()));
            let holds_a_person =
                value_start.starts_with('{') && last_word_is_in_list("people", key.as_str());
            if holds_a_person && text[key.start()..].contains("name") {
                self.has_nested_person_name = true;
            }
        }
        if self.conclusive_kind.is_none() {
            self.conclusive_kind = JSON_SETTING_NAME_PATTERN
                .captures_iter(text)
                .find_map(|captures| sensitive_kind_of_nested_key(&captures[1]));
        }
    }

    /// Notes whether a short value, taken as the name of a setting, suggests that the setting is sensitive.
    fn judge_as_setting_name(&mut self, text: &str) {
        if self.sensitive_kind_as_setting_name.is_some()
            || text.len() > MAX_SETTING_NAME_BYTES
            || self.judged_setting_names.len() >= MAX_NAMES_JUDGED_PER_COLUMN
            || self.judged_setting_names.contains(text)
        {
            return;
        }
        self.judged_setting_names.insert(text.into());
        self.sensitive_kind_as_setting_name = sensitive_kind_of_nested_key(text);
    }

    /// Counts a value as a sentence if it has enough words, and notes whether it speaks of a person.
    fn tally_if_sentence(&mut self, text: &str) {
        // In ASCII, each word but the last has a space or a control character after it.
        let separators = text.bytes().filter(|&byte| byte <= b' ').count();
        if text.is_ascii() && separators < MIN_WORDS_IN_SENTENCE - 1 {
            return;
        }
        if text.len() < 2 * MIN_WORDS_IN_SENTENCE - 1 {
            return;
        }
        let words: Vec<&str> = text
            .split_whitespace()
            .map(|word| word.trim_matches(['.', ',', '!', '?']))
            .filter(|word| word.chars().all(char::is_alphabetic))
            .collect();
        let is_cjk_letter = |letter: &char| letter.is_alphabetic() && *letter >= FIRST_CJK_LETTER;
        let cjk_letters = text.chars().filter(is_cjk_letter).count();
        if words.len() + cjk_letters / 2 < MIN_WORDS_IN_SENTENCE {
            return;
        }
        self.sentence_count += 1;
        if words.iter().any(|word| is_in_word_list("personal_prose", &word.to_lowercase())) {
            self.personal_sentence_count += 1;
        }
    }

    /// Returns the kind of sensitive data that the sampled values seem to hold, if any.
    pub fn sensitive_kind(&self, sampled: SampledColumn) -> Option<&'static str> {
        if let Some(kind) = self.conclusive_kind {
            return Some(kind);
        }
        for (&kind, &count) in &self.counts_by_ambiguous_kind {
            // The values of a primary or foreign key often look random, and are no secret.
            let is_random_key = sampled.is_key && kind == KIND_RANDOM_TOKEN;
            let is_at_least_half = count * 2 >= self.value_count;
            if is_at_least_half && !is_random_key {
                return Some(kind);
            }
        }
        if self.has_nested_person_name {
            Some("a person's name")
        } else if self.has_url_with_token(sampled) {
            Some("a URL with a token")
        } else if self.looks_like_street_addresses() {
            Some(KIND_POSTAL_ADDRESS)
        } else if self.looks_like_birth_dates(&sampled.column.name) {
            Some(KIND_BIRTH_DATE)
        } else if self.looks_like_hex_secrets(sampled) {
            Some(KIND_RANDOM_TOKEN)
        } else if self.looks_like_personal_free_text(sampled) {
            Some(KIND_FREE_TEXT)
        } else {
            None
        }
    }

    /// Whether some URL carries a token. What could as well be an id counts only in a column or a table
    /// with a name such as `webhook_url`, and not under a mask, which may put random text there.
    fn has_url_with_token(&self, SampledColumn { table, column, .. }: SampledColumn) -> bool {
        match self.url_token {
            UrlToken::Absent => false,
            UrlToken::Possible => {
                !column.masked && (speaks_of_access(table) || speaks_of_access(&column.name))
            }
            UrlToken::Evident => true,
        }
    }

    /// Whether enough sampled values contain a street address: a fifth of them, or at least three
    /// values that make up a hundredth of them.
    fn looks_like_street_addresses(&self) -> bool {
        let count = self.street_address_count;
        let is_a_fifth = count > 0 && count * 5 >= self.value_count;
        let is_a_hundredth = count >= 3 && count * 100 >= self.value_count;
        is_a_fifth || is_a_hundredth
    }

    /// Whether at least half of the sampled values are dates, which are spread over many years and would
    /// mostly be the birth dates of adults. A column with a name such as `hire_date` does not count.
    fn looks_like_birth_dates(&self, column_name: &str) -> bool {
        let date_count = self.years_of_dates.len();
        if date_count < MIN_BIRTH_DATES_IN_SAMPLE || date_count * 2 < self.value_count {
            return false;
        }
        if normalized_words(column_name).iter().any(|word| is_in_word_list("other_dates", word)) {
            return false;
        }
        let mut years = self.years_of_dates.clone();
        years.sort_unstable();
        let earliest = years[0];
        let median = years[years.len() / 2];
        let latest = years[years.len() - 1];
        earliest >= EARLIEST_BIRTH_YEAR
            && latest - earliest >= MIN_SPAN_OF_BIRTH_YEARS
            && median <= LATEST_MEDIAN_BIRTH_YEAR
    }

    /// Whether most sampled values are long hexadecimal strings with no harmless explanation. A key, a
    /// masked column and a name such as `checksum` are harmless explanations.
    fn looks_like_hex_secrets(&self, SampledColumn { column, is_key, .. }: SampledColumn) -> bool {
        if self.long_hex_count * 2 <= self.value_count {
            return false;
        }
        let is_named_as_digest =
            normalized_words(&column.name).iter().any(|word| is_in_word_list("digests", word));
        let is_harmless = is_key || column.masked || is_named_as_digest;
        !is_harmless
    }

    /// Whether the sampled values are free text that could tell of people. A masked column does not
    /// count, since a mask such as `redact()` shows that the policy's author knows of the text.
    fn looks_like_personal_free_text(
        &self,
        SampledColumn { table, column, .. }: SampledColumn,
    ) -> bool {
        if self.sentence_count == 0 || column.masked || last_word_is_in_list("titles", &column.name)
        {
            return false;
        }
        let describes_things = last_word_is_in_list("descriptions", &column.name)
            && !last_word_is_in_list("people", table);
        if describes_things {
            let over_a_tenth_are_personal = self.personal_sentence_count * 10 > self.value_count;
            return over_a_tenth_are_personal;
        }
        let over_a_fiftieth_are_sentences = self.sentence_count * 50 > self.value_count;
        self.personal_sentence_count > 0 || over_a_fiftieth_are_sentences
    }
}

/// Whether a value is one word or whole number that is too short for any sensitive format. Most
/// values of most databases are.
fn is_short_word_or_number(text: &str) -> bool {
    text.len() <= MAX_BYTES_OF_PLAIN_WORD && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Whether a value is a date such as `2024-05-17`, perhaps with a time such as `09:30:00`. Databases
/// are full of these, and their many digits would make most patterns of personal data run in vain.
fn is_plain_date_or_time(text: &str) -> bool {
    let has_form = |form: &str| {
        let fits = |(byte, wanted): (u8, u8)| {
            if wanted == b'#' { byte.is_ascii_digit() } else { byte == wanted }
        };
        text.len() == form.len() && text.bytes().zip(form.bytes()).all(fits)
    };
    // After a leading zero, the digits could be a phone number's.
    text.starts_with(['1', '2']) && PLAIN_DATE_FORMS.into_iter().any(has_form)
}

/// Rewrites JSON that has `\uXXXX` escapes with the letters themselves, since Python escapes every
/// letter beyond ASCII. Returns `None` if the text has no such escape or is not JSON.
fn decode_json_unicode_escapes(text: &str) -> Option<String> {
    if !text.as_bytes().contains(&b'\\') || !text.contains("\\u") {
        return None;
    }
    let json: Value = text.parse().ok()?;
    Some(json.to_string())
}

/// Names the kind of sensitive data that a recognised format holds, in words for a finding. Returns
/// `None` for a long hexadecimal string, which is as often a harmless checksum.
fn sensitive_kind_of_format(format: PersonalDataKind) -> Option<&'static str> {
    match format {
        PersonalDataKind::PasswordHash => Some("a password hash"),
        PersonalDataKind::SecretToken => Some("a token or a key"),
        PersonalDataKind::RandomText => Some(KIND_RANDOM_TOKEN),
        PersonalDataKind::Email => Some("an email address"),
        PersonalDataKind::BankAccount => Some("a bank account number"),
        PersonalDataKind::PaymentCard => Some("a card number"),
        PersonalDataKind::NationalId => Some("an official id number"),
        PersonalDataKind::Phone => Some("a phone number"),
        PersonalDataKind::LongHex => None,
    }
}

/// Returns the year of a date such as `1980-05-17` or `17.05.1980`, which may be followed by the time
/// `00:00:00`. Returns `None` for any other text.
fn year_of_date(text: &str) -> Option<u16> {
    let date = text.strip_suffix(" 00:00:00").unwrap_or(text);
    // Rust also parses a number with a plus sign.
    if !date.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'/' | b'.')) {
        return None;
    }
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
    fn no_value_that_is_passed_over_has_a_sensitive_format() {
        for text in ["0301234567", "4111111111", "DE89370400", "AKIA012345", "7c1e9a40b3"] {
            for length in 1..=MAX_BYTES_OF_PLAIN_WORD {
                assert_eq!(find_personal_data(&text[..length]), [], "{text}");
            }
        }
    }

    #[test]
    fn no_date_that_is_passed_over_has_a_sensitive_format() {
        let mut random = fastrand::Rng::with_seed(1);
        for form in PLAIN_DATE_FORMS {
            for _ in 0..5000 {
                let text: String =
                    form.chars().map(|c| if c == '#' { random.digit(10) } else { c }).collect();
                if is_plain_date_or_time(&text) {
                    assert_eq!(find_personal_data(&text), [], "{text}");
                }
            }
        }
        assert!(is_plain_date_or_time("2024-05-17 09:30:00"));
    }

    #[test]
    fn a_short_word_is_still_judged_as_the_name_of_a_setting() {
        let mut tally = SensitiveValueTally::for_setting_names();
        tally.add_sampled_value("password");
        assert_eq!(tally.sensitive_kind_as_setting_name, Some("a secret"));
    }

    #[test]
    fn a_sample_tells_what_a_column_holds() {
        for (values, expected) in [
            ("ok|fine|write to a@example.com", Some("an email address")),
            (r#"{"theme":"dark"}|{"user":{"dateOfBirth":"1980"}}"#, Some(KIND_BIRTH_DATE)),
            ("221B Baker Street|Hauptstraße 5|none", Some(KIND_POSTAL_ADDRESS)),
            ("1961-02-03|1975-01-01|1984-12-31|1990-06-07|2002-03-04", Some(KIND_BIRTH_DATE)),
            ("4111111111111111|5500000000000004", Some("a card number")),
            ("10.0.0.1|2001:db8::1", Some(KIND_IP_ADDRESS)),
            (r#"{"a":{"b":[{"lat":-48.1}]}}"#, Some("a position")),
            (r#"[{"name":"password","value":"plum"}]"#, Some("a secret")),
            (r#"{"\u5bc6\u7801":"plum"}"#, Some("a secret")),
            (r#"{"customer":{"name":"Ann Lee"}}"#, Some("a person's name")),
            ("smtp:\n  password: plum", Some("a secret")),
            ("page=2&user%5Bpassword%5D=plum", Some("a secret")),
            ("7c1e9a40b3d57c1e9a40b3d57c1e9a40b3d57c1e9a40b3d5", Some(KIND_RANDOM_TOKEN)),
            ("ok|She rang twice on Monday, and wants no letters at home.", Some(KIND_FREE_TEXT)),
            ("月曜日に二度電話があり、自宅への手紙は不要とのこと。", Some(KIND_FREE_TEXT)),
            ("page=2&sort=price|colour: red|https://example.com/a?b=c|Blue kettle, 2 litres", None),
            // One id in ten passes the Luhn checksum of card numbers by chance.
            ("4111111111111111|4111111111111112|4111111111111113", None),
            ("2026-01-01|2025-03-04|2024-01-01|2026-02-02|2026-03-03", None),
            (
                r#"{"email":null,"token_count":5}|***@example.com|d41d8cd98f00b204e9800998ecf8427e"#,
                None,
            ),
        ] {
            let mut tally = SensitiveValueTally::default();
            for value in values.split('|') {
                tally.add_sampled_value(value);
            }
            let column = TableColumn { name: "c".into(), ..TableColumn::default() };
            assert_eq!(
                tally.sensitive_kind(SampledColumn { table: "t", column: &column, is_key: false }),
                expected,
                "{values}"
            );
        }
    }
}
