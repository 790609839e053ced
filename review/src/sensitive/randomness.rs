//! Tells text that a random generator made from text that a person chose.

use std::ops::RangeInclusive;

/// The lengths of a short random string. Longer ones are recognised by their format, in any table.
const SHORT_STRING_BYTES: RangeInclusive<usize> = 6..=32;
/// The fewest odd steps in random text. `win10pro` has two.
const MIN_ODD_STEPS: usize = 3;
/// The fewest consonants in a row that hardly any word has.
const MIN_UNSPEAKABLE_CONSONANTS: usize = 6;

/// Counts the steps from one character to the next that are rare in words and numbers: between a
/// letter and a digit, from a small letter to a capital, and from two capitals to a small letter.
pub fn count_odd_steps(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut count = 0;
    for index in 1..bytes.len() {
        let follows_capital = index >= 2 && bytes[index - 2].is_ascii_uppercase();
        let is_odd = match (bytes[index - 1], bytes[index]) {
            (b'0'..=b'9', next) => next.is_ascii_alphabetic(),
            (previous, b'0'..=b'9') => previous.is_ascii_alphabetic(),
            (b'a'..=b'z', b'A'..=b'Z') => true,
            (b'A'..=b'Z', b'a'..=b'z') => follows_capital,
            _ => false,
        };
        count += usize::from(is_odd);
    }
    count
}

/// Whether `text` has only the characters of hexadecimal or Base64 text, and many odd steps. Many
/// short random strings fail this test by chance, so a column is judged by a share of its values.
pub fn looks_random(text: &str) -> bool {
    let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=_-".contains(&byte);
    if !text.bytes().all(is_token_byte) {
        return false;
    }
    let odd_steps = count_odd_steps(text);
    odd_steps >= MIN_ODD_STEPS && odd_steps * 5 >= text.len()
}

/// Whether `text` is short, and looks random or is letters that nobody could pronounce.
pub fn is_short_random_string(text: &str) -> bool {
    if !SHORT_STRING_BYTES.contains(&text.len()) {
        return false;
    }
    let is_unspeakable = text.bytes().all(|byte| byte.is_ascii_alphabetic())
        && text
            .as_bytes()
            .split(|letter| {
                matches!(letter.to_ascii_lowercase(), b'a' | b'e' | b'i' | b'o' | b'u' | b'y')
            })
            .any(|consonants| consonants.len() >= MIN_UNSPEAKABLE_CONSONANTS);
    is_unspeakable || looks_random(text)
}
