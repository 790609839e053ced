//! Finds personal data and secrets inside text, by their form and their check digits.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::escapes::Unescaped;

/// A URL can be inside a URL, inside JSON.
const MAX_ESCAPINGS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Found {
    PasswordHash,
    Token,
    Email,
    Account,
    Card,
    NationalId,
    Phone,
    /// It could be a token, but so looks every checksum.
    LongHex,
    /// Characters that look random, as many ids do too.
    Random,
}

impl Found {
    pub fn label(self) -> &'static str {
        match self {
            Self::PasswordHash | Self::Token | Self::LongHex | Self::Random => "[token]",
            Self::Email => "[email]",
            Self::Account => "[account]",
            Self::Card => "[card]",
            Self::NationalId => "[id number]",
            Self::Phone => "[phone]",
        }
    }
}

struct Form {
    found: Found,
    pattern: Regex,
    /// How many bytes of a match are the thing, if any.
    confirm: fn(&str) -> Option<usize>,
}

/// Where two overlap, the earlier wins. `\b` is ASCII's, so that a digit beside a Chinese letter counts.
static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let form = |found, pattern: &str, confirm| {
        let pattern = Regex::new(&pattern.replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]"));
        Form { found, pattern: pattern.expect("tests compile every pattern"), confirm }
    };
    let whole: fn(&str) -> Option<usize> = |text| Some(text.len());
    vec![
        form(
            Found::Token,
            r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|.*)",
            whole,
        ),
        form(
            Found::PasswordHash,
            r"(\$(2[abxy]?|argon2(id|i|d)|scrypt|pbkdf2[a-z0-9-]*|apr1|[156yPH])\$|\b(pbkdf2[_:]|argon2\$|bcrypt[_$]|scrypt[$:]|sha1\$|md5\$)|\{S?SHA[0-9]*\})[A-Za-z0-9$./+=,:_-]{20,}",
            whole,
        ),
        form(
            Found::Token,
            r"\b(([sr]k[_-](live|test|proj|ant)[_-]|sk-|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza|npm_|hf_|[Bb]earer )[A-Za-z0-9_.+/=-]{16,}|A[KS]IA[A-Z0-9]{16}|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*)",
            |text| {
                text.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
                    .then_some(text.len())
            },
        ),
        form(Found::Token, r"://[^\s:/@]+:[^\s:/@]+@", whole),
        form(
            Found::Email,
            r"[\p{L}\p{M}\p{N}._%+'&!#$*^~-]+@([\p{L}\p{M}\p{N}-]+\.)+\p{L}{2,}",
            unless_an_image,
        ),
        form(Found::Account, r"\b[A-Za-z]{2}\d{2}([ +-]?[A-Za-z0-9]){11,30}\b", |text| {
            longest_start(text, is_iban)
        }),
        form(Found::Card, r"\b[2-6]\d{3}([ +-]?\d){9,15}\b", |text| longest_start(text, is_card)),
        form(Found::NationalId, r"\b\d{3}-\d{2}-\d{4}\b", whole),
        form(Found::Phone, r"\+\(?\d([ ()./\u{a0}-]{0,2}\d){6,14}\b", unless_a_decimal),
        form(Found::Phone, r"(\b\d[ -])?\(\d{1,5}\) ?\d([ .-]?\d){5,10}\b", whole),
        form(Found::Phone, r"\b(1[ .-])?\d{3}(-\d{3}-|\.\d{3}\.| \d{3} )\d{4}\b", whole),
        form(Found::Phone, r"\b0[1-9]([ ./-]?\d){7,10}\b", unless_a_date),
        form(Found::LongHex, r"\b[0-9a-fA-F]{32,}\b", whole),
        form(Found::Random, r"[A-Za-z0-9+_-]{24,}={0,2}", if_random),
    ]
});

/// What `text` holds and where, from left to right.
pub fn find(text: &str) -> Vec<(Range<usize>, Found)> {
    in_every_reading(text, MAX_ESCAPINGS)
}

/// What only looks like an escape can be the start of a value, so the text is searched as it stands too.
fn in_every_reading(text: &str, escapings: usize) -> Vec<(Range<usize>, Found)> {
    let mut all = as_written(text);
    if let Some(reading) = Unescaped::of(text).filter(|_| escapings > 0) {
        let decoded = in_every_reading(&reading.text, escapings - 1).into_iter();
        all.extend(decoded.map(|(place, found)| (reading.origin_of(place), found)));
        all.sort_by_key(|(place, found)| (place.start, *found));
        all.dedup_by(|(next, _), (earlier, _)| {
            let overlaps = next.start < earlier.end;
            earlier.end = if overlaps { earlier.end.max(next.end) } else { earlier.end };
            overlaps
        });
    }
    all
}

fn as_written(text: &str) -> Vec<(Range<usize>, Found)> {
    // The finds are kept by where each starts.
    let mut all = std::collections::BTreeMap::<usize, (usize, Found)>::new();
    for form in FORMS.iter() {
        let mut from = 0;
        while let Some(matched) = form.pattern.find_at(text, from) {
            let start = matched.start();
            // The digits after a decimal point are no number of their own.
            let is_fraction = matches!(text.as_bytes()[..start], [.., b'0'..=b'9', b'.'])
                && form.found >= Found::Card;
            let Some(length) = (form.confirm)(matched.as_str()).filter(|_| !is_fraction) else {
                // A number can start inside a longer run of digits and spaces.
                from = matched.as_str().find(' ').map_or(matched.end(), |space| start + space + 1);
                continue;
            };
            from = start + length;
            if all.range(..from).next_back().is_none_or(|(_, &(end, _))| end <= start) {
                all.insert(start, (from, form.found));
            }
        }
    }
    all.into_iter().map(|(start, (end, found))| (start..end, found)).collect()
}

/// A match can run on into the next word or number.
fn longest_start(text: &str, holds: fn(&[u8]) -> bool) -> Option<usize> {
    let ends = text.match_indices([' ', '+', '-']).map(|(at, _)| at).chain([text.len()]);
    ends.rev().find(|&end| {
        holds(&text[..end].bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>())
    })
}

fn is_iban(plain: &[u8]) -> bool {
    let Some((start, rest)) = plain.split_at_checked(4).filter(|_| plain.len() >= 15) else {
        return false;
    };
    let digits = rest.iter().chain(start).filter_map(|&byte| char::from(byte).to_digit(36));
    let is_mostly_digits =
        rest.iter().filter(|byte| byte.is_ascii_digit()).count() * 2 > rest.len();
    is_mostly_digits
        && !is_a_hex_id(plain)
        && digits.fold(0, |sum, digit| (sum * if digit < 10 { 10 } else { 100 } + digit) % 97) == 1
}

/// One in 97 pseudonyms, checksums and UUIDs has an IBAN's check digits. Few countries' IBANs look like hex.
fn is_a_hex_id(plain: &[u8]) -> bool {
    let is_a_countrys = match (&plain[..2].to_ascii_uppercase()[..], plain.len()) {
        (b"BE", 16) | (b"BA" | b"EE", 20) | (b"DE", 22) | (b"AE", 23) => {
            plain[2..].iter().all(u8::is_ascii_digit)
        }
        // Their account numbers can hold letters.
        (b"AD", 24) | (b"CF", 27) | (b"BF", 28) => true,
        _ => false,
    };
    plain.iter().all(u8::is_ascii_hexdigit) && !is_a_countrys
}

/// Luhn's check, on the lengths that each issuer uses.
fn is_card(plain: &[u8]) -> bool {
    let has_length = match plain {
        [b'3', ..] => (14..=16).contains(&plain.len()),
        [b'4', ..] => [13, 16, 19].contains(&plain.len()),
        [b'2', b'2'..=b'7', ..] | [b'5', ..] => plain.len() == 16,
        [b'6', ..] => (16..=19).contains(&plain.len()),
        _ => false,
    };
    let weighted =
        plain.iter().rev().enumerate().map(|(at, digit)| u32::from(digit - b'0') << (at % 2));
    has_length && weighted.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}

/// As in `logo@2x.png`, or an address that a mask has starred out.
fn unless_an_image(text: &str) -> Option<usize> {
    let is_image = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"]
        .iter()
        .any(|ending| text.ends_with(ending));
    (!is_image && !text.contains("**")).then_some(text.len())
}

/// As in `+51.507351`.
fn unless_a_decimal(text: &str) -> Option<usize> {
    (text.parse::<f64>().is_err() || !text.contains('.') || text.len() > 12).then_some(text.len())
}

/// As in `01.02.2026 10`, or a padded id.
fn unless_a_date(text: &str) -> Option<usize> {
    let groups: Vec<usize> = text.split([' ', '.', '/', '-']).map(str::len).collect();
    let is_date =
        groups.starts_with(&[2, 2, 4]) || groups.starts_with(&[2, 1, 4]) || groups == [2, 2, 2, 2];
    let is_short_run = groups.len() == 1 && text.len() < 10;
    (!is_date && !is_short_run).then_some(text.len())
}

/// Random text changes between digits, capitals and small letters far more often than words do.
fn if_random(text: &str) -> Option<usize> {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let letters: Vec<u8> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let changes = letters.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
    let has = |is: fn(&u8) -> bool| letters.iter().any(is);
    let is_mixed =
        has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    // Without capitals there are fewer changes, so it takes one long run that is no checksum.
    let is_long_run = letters.len() == text.len()
        && letters.len() >= 32
        && !has(u8::is_ascii_uppercase)
        && has(|byte| !byte.is_ascii_hexdigit());
    (is_mixed && changes * 5 >= letters.len() * 2 || is_long_run && changes * 8 >= letters.len())
        .then_some(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::functions::redaction::redact;

    #[test]
    fn personal_data_is_replaced_by_labels() {
        for (text, expected) in [
            ("call +44 20 7946 0001 or one@example.com.", "call [phone] or [email]."),
            (
                r#"{"to":"o'neil+x@müller.de","tel":"(212) 555-0100"}"#,
                r#"{"to":"[email]","tel":"[phone]"}"#,
            ),
            ("212-555-0100, 020 7946 0001, 07700900123", "[phone], [phone], [phone]"),
            (
                "card 4111 1111 1111 1111 12/30, amex 378282246310005",
                "card [card] 12/30, amex [card]",
            ),
            ("order 2026 4111 1111 1111 1111", "order 2026 [card]"),
            ("pay DE89 3704 0044 0532 0130 00 by May", "pay [account] by May"),
            ("pay BF20BF0010100100000000000123", "pay [account]"),
            ("ssn 078-05-1120", "ssn [id number]"),
            (
                "key sk_live_4eC39HqLyjWDarjtT1zd and 9fK2mQx7Lp0ZbV3nR8sT1wYc",
                "key [token] and [token]",
            ),
            ("pbkdf2_sha256$600000$abcdefgh$0123456789abcdefghij=", "[token]"),
            ("电话+8613800138000谢谢", "电话[phone]谢谢"),
        ] {
            assert_eq!(redact(text), expected);
        }
    }

    #[test]
    fn no_pseudonym_or_uuid_is_an_account_number() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let hex = format!("{:032x}", random.u128(..));
            let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
            for text in [hex, uuid] {
                assert!(find(&text).iter().all(|(_, found)| *found != Found::Account), "{text}");
            }
        }
    }

    #[test]
    fn ordinary_numbers_and_words_stay() {
        for text in [
            "2026-02-17 09:12:00+01:00",
            "01.02.2026 10:30",
            "1771319520000 and 1771319520",
            "4111 1111 1111 1112",
            "+51.507351, 0.0123456789, 3.4111111111111111",
            "192.168.100.200 v1.20.3",
            "550e8400-e29b-41d4-a716-446655440000",
            "AbstractSingletonProxyFactoryBean2 logo@2x.png",
            "ISBN 978-3-16-148410-0",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
