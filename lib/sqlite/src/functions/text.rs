//! The SQL functions for text: `casefold()`, `unaccent()`, `split_part()`, `string_split()` and
//! `levenshtein()`.

use rusqlite::{Connection, Result, functions::Context, types::ValueRef};
use unicode_normalization::UnicodeNormalization;

use super::arguments::{
    MAX_RESULT_BYTES, PURE_FUNCTION_FLAGS, SqlNumber, function_error, result_too_long,
    text_argument,
};

/// The largest product of two texts' lengths that `levenshtein()` accepts. Computing the distance
/// takes one step for each pair of characters.
const MAX_COMPARED_PAIRS: usize = 100_000_000;

/// Registers the SQL functions for text on a connection.
pub(super) fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("casefold", 1, PURE_FUNCTION_FLAGS, |call| {
        Ok(text_argument(call, 0).map(|text| caseless::default_case_fold_str(&text)))
    })?;
    db.create_scalar_function("unaccent", 1, PURE_FUNCTION_FLAGS, |call| {
        Ok(text_argument(call, 0).map(|text| unaccent(&text)))
    })?;
    db.create_scalar_function("split_part", 3, PURE_FUNCTION_FLAGS, split_part)?;
    db.create_scalar_function("string_split", 2, PURE_FUNCTION_FLAGS, string_split)?;
    db.create_scalar_function("levenshtein", 2, PURE_FUNCTION_FLAGS, levenshtein)
}

/// Removes the accents from `text`. Letters that Unicode does not decompose, such as ø and ß, are
/// replaced by plain ones.
pub fn unaccent(text: &str) -> String {
    if text.is_ascii() {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    for character in text.nfd().filter(|&character| !is_accent(character)) {
        match plain_letters(character) {
            Some(letters) => plain.push_str(letters),
            None => plain.push(character),
        }
    }
    // Removing the accents also decomposed Hangul and kana, which are composed again here.
    if plain.is_ascii() { plain } else { plain.nfc().collect() }
}

/// Whether a character is an accent that can be removed: a combining diacritical mark, or an
/// optional vowel point of Hebrew or Arabic. Other scripts' marks, such as the vowels of Devanagari
/// and Thai, are letters in their own right.
fn is_accent(character: char) -> bool {
    let is_in_such_a_block = matches!(
        character,
        '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{670}' | '\u{1ab0}'..='\u{1aff}'
            | '\u{1dc0}'..='\u{1dff}' | '\u{fe20}'..='\u{fe2f}'
    );
    is_in_such_a_block && unicode_normalization::char::is_combining_mark(character)
}

/// The ASCII letters that stand for a letter or ligature which Unicode does not decompose, such as
/// `ss` for ß.
#[rustfmt::skip]
fn plain_letters(character: char) -> Option<&'static str> {
    Some(match character {
        'ø' => "o", 'Ø' => "O", 'ł' | 'ŀ' => "l", 'Ł' | 'Ŀ' => "L", 'đ' | 'ð' => "d", 'Đ' | 'Ð' => "D",
        'ħ' => "h", 'Ħ' => "H", 'ŧ' => "t", 'Ŧ' => "T", 'ŋ' => "n", 'Ŋ' => "N", 'ı' => "i", 'ſ' => "s",
        'ß' => "ss", 'ẞ' => "SS", 'æ' => "ae", 'Æ' => "AE", 'œ' => "oe", 'Œ' => "OE", 'þ' => "th", 'Þ' => "TH",
        'ĳ' => "ij", 'Ĳ' => "IJ", 'ﬀ' => "ff", 'ﬁ' => "fi", 'ﬂ' => "fl", 'ﬃ' => "ffi", 'ﬄ' => "ffl",
        _ => return None,
    })
}

/// The SQL function `split_part(text, separator, n)`, which gives the nth part of a text. As in
/// PostgreSQL, a negative `n` counts from the end, and a part that is not there is empty.
fn split_part(call: &mut Context) -> Result<Option<String>> {
    let (Some(whole), Some(separator)) = (text_argument(call, 0), text_argument(call, 1)) else {
        return Ok(None);
    };
    if call.get_raw(2) == ValueRef::Null {
        return Ok(None);
    }
    let n = match SqlNumber::from_value(call.get_raw(2)).and_then(SqlNumber::as_exact_integer) {
        Some(n) if n != 0 => n,
        _ => {
            return Err(function_error(
                "split_part() counts in whole numbers from 1, or back from -1".into(),
            ));
        }
    };
    let skipped = n.unsigned_abs() as usize - 1;
    let part = if separator.is_empty() {
        if skipped == 0 { Some(&*whole) } else { None }
    } else if n > 0 {
        whole.split(&*separator).nth(skipped)
    } else {
        let position = whole.split(&*separator).count().checked_sub(skipped + 1);
        position.and_then(|position| whole.split(&*separator).nth(position))
    };
    Ok(Some(part.unwrap_or_default().into()))
}

/// The SQL function `string_split(text, separator)`, which gives a JSON array of a text's parts.
/// They are the parts that `split_part()` counts, so an empty separator splits nothing.
fn string_split(call: &mut Context) -> Result<Option<String>> {
    let (Some(whole), Some(separator)) = (text_argument(call, 0), text_argument(call, 1)) else {
        return Ok(None);
    };
    let max_parts = if separator.is_empty() { 1 } else { usize::MAX };
    let mut array = String::new();
    for part in whole.splitn(max_parts, &*separator) {
        array.push(if array.is_empty() { '[' } else { ',' });
        array += &serde_json::Value::from(part).to_string();
        if array.len() >= MAX_RESULT_BYTES {
            return Err(result_too_long("string_split"));
        }
    }
    Ok(Some(array + "]"))
}

/// The SQL function `levenshtein(a, b)`, which counts the edits that turn one text into the other.
fn levenshtein(call: &mut Context) -> Result<Option<i64>> {
    let (Some(a), Some(b)) = (text_argument(call, 0), text_argument(call, 1)) else {
        return Ok(None);
    };
    if a.chars().count().saturating_mul(b.chars().count()) > MAX_COMPARED_PAIRS {
        let message =
            "the texts are too long for levenshtein(): their lengths multiply to more than";
        return Err(function_error(format!("{message} {MAX_COMPARED_PAIRS}")));
    }
    // `strsim` keeps a number for each character of its second text, so the shorter goes there.
    let (longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
    Ok(Some(strsim::levenshtein(&longer, &shorter) as i64))
}

/// Removes the letter case and the accents from `text`, so that texts can be compared without them.
pub fn fold_case_and_accents(text: &str) -> String {
    caseless::default_case_fold_str(&unaccent(text))
}
