//! Finds personal data and secrets inside text, by their form and their check digits.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    escapes::UnescapedText,
    plausibility::{
        api_key_length, card_number_length, email_length, iban_length, international_phone_length,
        national_phone_length, random_token_length, whole_match_length,
    },
};

/// How many layers of escapes are decoded in the search for personal data. A URL can be inside a URL, inside JSON.
const MAX_ESCAPE_LAYERS: usize = 4;

/// A kind of personal data or secret that can be recognized in text. Of two kinds at one place, the earlier wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PersonalDataKind {
    /// A password's hash in a known format, such as bcrypt's.
    PasswordHash,
    /// An API key, a private key, a JSON web token, or the user and password in a URL.
    SecretToken,
    /// An email address.
    Email,
    /// An international bank account number (IBAN).
    BankAccount,
    /// A payment card's number.
    PaymentCard,
    /// A number in the form of a US social security number.
    NationalId,
    /// A phone number.
    Phone,
    /// A run of 32 or more hex digits, which could be a secret but could as well be a checksum.
    LongHex,
    /// A run of characters that looks random, which could be a secret but could as well be an id.
    RandomText,
}

impl PersonalDataKind {
    /// The label, such as `[email]`, that `redact()` puts in place of data of this kind.
    pub fn label(self) -> &'static str {
        match self {
            Self::PasswordHash | Self::SecretToken | Self::LongHex | Self::RandomText => "[token]",
            Self::Email => "[email]",
            Self::BankAccount => "[account]",
            Self::PaymentCard => "[card]",
            Self::NationalId => "[id number]",
            Self::Phone => "[phone]",
        }
    }

    /// Whether data of this kind could be mistaken for the digits after a decimal point.
    fn can_look_like_fraction(self) -> bool {
        matches!(
            self,
            Self::PaymentCard | Self::NationalId | Self::Phone | Self::LongHex | Self::RandomText
        )
    }
}

/// Something that every match of a pattern has. Most texts lack it, which is quicker to see than that the pattern
/// does not match.
#[derive(Clone, Copy)]
enum Needs {
    /// This byte.
    Byte(u8),
    /// At least this many ASCII digits.
    Digits(usize),
    /// At least this many bytes in a row without a space.
    Word(usize),
}

/// A text, with the counts that tell whether it has what a pattern needs.
struct CountedText<'a> {
    bytes: &'a [u8],
    digits: usize,
    longest_word: usize,
}

impl<'a> CountedText<'a> {
    fn new(text: &'a str) -> Self {
        let bytes = text.as_bytes();
        let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
        let longest_word = bytes.split(|&byte| byte == b' ').map(<[u8]>::len).max().unwrap_or(0);
        Self { bytes, digits, longest_word }
    }

    fn has(&self, needs: Needs) -> bool {
        match needs {
            Needs::Byte(byte) => self.bytes.contains(&byte),
            Needs::Digits(count) => self.digits >= count,
            Needs::Word(length) => self.longest_word >= length,
        }
    }
}

/// One way in which a kind of personal data is written.
struct PersonalDataPattern {
    /// The kind of personal data that the pattern finds.
    kind: PersonalDataKind,
    /// What a text must have for `regex` to match. A test checks this on matches that it generates.
    needs: Needs,
    regex: Regex,
    /// A function that says how many bytes at the start of a match are really such data, or `None` if it is a look-alike.
    confirmed_length: fn(&str) -> Option<usize>,
}

impl PersonalDataPattern {
    /// Compiles `regex`, in which `\d` and `\b` are ASCII's, so that a number beside a Chinese letter is found too.
    fn new(
        kind: PersonalDataKind,
        needs: Needs,
        regex: &str,
        confirmed_length: fn(&str) -> Option<usize>,
    ) -> Self {
        let ascii = regex.replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]");
        let regex = Regex::new(&ascii).expect("tests compile every pattern");
        Self { kind, needs, regex, confirmed_length }
    }
}

/// All the patterns of personal data. Where the matches of two patterns overlap, the earlier pattern wins.
static PERSONAL_DATA_PATTERNS: LazyLock<Vec<PersonalDataPattern>> = LazyLock::new(|| {
    let pattern = PersonalDataPattern::new;
    vec![
        pattern(
            PersonalDataKind::SecretToken,
            Needs::Word(10),
            r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?-----END [A-Z ]*-----|.*)",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::PasswordHash,
            Needs::Word(20),
            r"(\$(2[abxy]?|argon2(id|i|d)|scrypt|pbkdf2[a-z0-9-]*|apr1|[156yPH])\$|\b(pbkdf2[_:]|argon2\$|bcrypt[_$]|scrypt[$:]|sha1\$|md5\$)|\{S?SHA[0-9]*\})[A-Za-z0-9$./+=,:_-]{20,}",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::SecretToken,
            Needs::Word(14),
            r"\b(([sr]k[_-](live|test|proj|ant)[_-]|sk-|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza|npm_|hf_|[Bb]earer )[A-Za-z0-9_.+/=-]{16,}|A[KS]IA[A-Z0-9]{16}|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]*)",
            api_key_length,
        ),
        pattern(
            PersonalDataKind::SecretToken,
            Needs::Byte(b'@'),
            r"://[^\s:/@]+:[^\s:/@]+@",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::Email,
            Needs::Byte(b'@'),
            r"[\p{L}\p{M}\p{N}._%+'&!#$*^~-]+@([\p{L}\p{M}\p{N}-]+\.)+\p{L}{2,}",
            email_length,
        ),
        pattern(
            PersonalDataKind::BankAccount,
            Needs::Digits(2),
            r"\b[A-Za-z]{2}\d{2}([ +-]?[A-Za-z0-9]){11,30}\b",
            iban_length,
        ),
        pattern(
            PersonalDataKind::PaymentCard,
            Needs::Digits(13),
            r"\b[2-6]\d{3}([ +-]?\d){9,15}\b",
            card_number_length,
        ),
        pattern(
            PersonalDataKind::NationalId,
            Needs::Digits(9),
            r"\b\d{3}-\d{2}-\d{4}\b",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::Phone,
            Needs::Byte(b'+'),
            r"\+\(?\d([ ()./\u{a0}-]{0,2}\d){6,14}\b",
            international_phone_length,
        ),
        pattern(
            PersonalDataKind::Phone,
            Needs::Byte(b'('),
            r"(\b\d[ -])?\(\d{1,5}\) ?\d([ .-]?\d){5,10}\b",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::Phone,
            Needs::Digits(10),
            r"\b(1[ .-])?\d{3}(-\d{3}-|\.\d{3}\.| \d{3} )\d{4}\b",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::Phone,
            Needs::Digits(9),
            r"\b0[1-9]([ ./-]?\d){7,10}\b",
            national_phone_length,
        ),
        pattern(
            PersonalDataKind::LongHex,
            Needs::Word(32),
            r"\b[0-9a-fA-F]{32,}\b",
            whole_match_length,
        ),
        pattern(
            PersonalDataKind::RandomText,
            Needs::Word(24),
            r"[A-Za-z0-9+_-]{24,}={0,2}",
            random_token_length,
        ),
    ]
});

/// Finds the personal data and the secrets in `text`. Returns the byte range and the kind of each, from left to right.
pub fn find_personal_data(text: &str) -> Vec<(Range<usize>, PersonalDataKind)> {
    find_through_escapes(text, MAX_ESCAPE_LAYERS)
}

/// Finds personal data in `text` as it stands, and again after each of up to `layers` rounds of decoding escapes.
/// The text is searched as it stands too, because what only looks like an escape can be the start of a value.
fn find_through_escapes(text: &str, layers: usize) -> Vec<(Range<usize>, PersonalDataKind)> {
    let mut finds = find_without_decoding(text);
    if layers == 0 {
        return finds;
    }
    let Some(decoded) = UnescapedText::decode(text) else { return finds };
    for (range, kind) in find_through_escapes(&decoded.text, layers - 1) {
        finds.push((decoded.original_range(range), kind));
    }
    merge_overlapping(finds)
}

/// Sorts ranges of personal data by their start, and joins those that overlap. A joined range keeps the first one's kind.
fn merge_overlapping(
    mut finds: Vec<(Range<usize>, PersonalDataKind)>,
) -> Vec<(Range<usize>, PersonalDataKind)> {
    finds.sort_by_key(|(range, kind)| (range.start, *kind));
    let mut merged: Vec<(Range<usize>, PersonalDataKind)> = Vec::new();
    for (range, kind) in finds {
        match merged.last_mut() {
            Some((earlier, _)) if range.start < earlier.end => {
                earlier.end = earlier.end.max(range.end);
            }
            _ => merged.push((range, kind)),
        }
    }
    merged
}

/// Finds personal data in `text` exactly as it is written. The ranges are sorted, and do not overlap.
fn find_without_decoding(text: &str) -> Vec<(Range<usize>, PersonalDataKind)> {
    let mut finds_by_start = BTreeMap::<usize, (Range<usize>, PersonalDataKind)>::new();
    let counted = CountedText::new(text);
    for pattern in PERSONAL_DATA_PATTERNS.iter().filter(|pattern| counted.has(pattern.needs)) {
        let mut search_from = 0;
        while let Some(matched) = pattern.regex.find_at(text, search_from) {
            let start = matched.start();
            // The digits after a decimal point are no number of their own.
            let is_fraction = pattern.kind.can_look_like_fraction()
                && matches!(text.as_bytes()[..start], [.., b'0'..=b'9', b'.']);
            let length =
                if is_fraction { None } else { (pattern.confirmed_length)(matched.as_str()) };
            let Some(length) = length else {
                // A number can start inside a longer run of digits and spaces.
                search_from = match matched.as_str().find(' ') {
                    Some(space) => start + space + 1,
                    None => matched.end(),
                };
                continue;
            };
            let end = start + length;
            let last_before_end = finds_by_start.range(..end).next_back();
            let overlaps_earlier_find =
                last_before_end.is_some_and(|(_, (range, _))| range.end > start);
            if !overlaps_earlier_find {
                finds_by_start.insert(start, (start..end, pattern.kind));
            }
            search_from = end;
        }
    }
    finds_by_start.into_values().collect()
}

#[cfg(test)]
mod tests {
    use regex_syntax::hir::{Class, Hir, HirKind};

    use super::*;
    use crate::functions::redaction::redact;

    /// Writes a random match of an expression. It is often a shortest one, with few digits and many spaces.
    fn write_match(hir: &Hir, random: &mut fastrand::Rng, text: &mut String) {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => text.push_str(str::from_utf8(&literal.0).unwrap()),
            HirKind::Class(Class::Unicode(class)) => {
                let first = random.choice(class.ranges()).unwrap().start();
                // A digit is chosen only if the class has no later character.
                let last = class.ranges().last().unwrap().end();
                text.push(if first.is_ascii_digit() { last } else { first });
            }
            HirKind::Class(Class::Bytes(_)) => panic!("no pattern has a class of bytes"),
            HirKind::Repetition(repetition) => {
                let extra =
                    u32::from(repetition.max != Some(repetition.min) && random.u8(..4) == 0);
                for _ in 0..repetition.min + extra {
                    write_match(&repetition.sub, random, text);
                }
            }
            HirKind::Capture(capture) => write_match(&capture.sub, random, text),
            HirKind::Concat(parts) => {
                for part in parts {
                    write_match(part, random, text);
                }
            }
            HirKind::Alternation(choices) => {
                write_match(random.choice(choices).unwrap(), random, text)
            }
        }
    }

    #[test]
    fn every_match_of_a_pattern_has_what_the_pattern_is_said_to_need() {
        let mut random = fastrand::Rng::with_seed(1);
        for pattern in PERSONAL_DATA_PATTERNS.iter() {
            let hir = regex_syntax::parse(pattern.regex.as_str()).unwrap();
            for _ in 0..2000 {
                let mut text = String::new();
                write_match(&hir, &mut random, &mut text);
                assert!(CountedText::new(&text).has(pattern.needs), "{text}");
            }
        }
    }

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
                assert!(
                    find_personal_data(&text)
                        .iter()
                        .all(|(_, found)| *found != PersonalDataKind::BankAccount),
                    "{text}"
                );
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
