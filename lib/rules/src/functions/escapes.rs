//! Decodes text as its final reader would see it: without the escapes of JSON, URLs and HTML, and with ASCII digits,
//! spaces and dashes. Personal data is searched for in that form too, so that an escape cannot hide it.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

/// The named HTML entities that can be part of an address or a number, each with the character that it counts as.
const HTML_ENTITIES: [(&str, char); 11] = [
    ("nbsp", ' '),
    ("thinsp", ' '),
    ("ensp", ' '),
    ("emsp", ' '),
    ("ndash", '-'),
    ("mdash", '-'),
    ("hyphen", '-'),
    ("commat", '@'),
    ("period", '.'),
    ("plus", '+'),
    ("amp", '&'),
];
/// The length of the longest HTML entity that is decoded, with its `&` and its `;`.
const MAX_HTML_ENTITY_BYTES: usize = 10;
/// The length of one byte's escape in a URL, such as `%40`.
const PERCENT_ESCAPE_BYTES: usize = 3;

/// A text with one layer of escapes decoded, and a map from its bytes back to the original text.
#[derive(Default)]
pub struct UnescapedText {
    /// The decoded text.
    pub text: String,
    /// For each byte of the decoded text, the bytes of the original text that it stands for.
    original_ranges: Vec<Range<u32>>,
}

impl UnescapedText {
    /// Decodes one layer of escapes in `original`, and normalizes its characters. Returns `None` if nothing changes.
    pub fn decode(original: &str) -> Option<Self> {
        if original.is_ascii() && !original.bytes().any(|byte| matches!(byte, b'\\' | b'%' | b'&'))
        {
            return None;
        }
        let mut decoded = Self::default();
        let mut start = 0;
        while start < original.len() {
            let rest = &original[start..];
            let first = rest.chars().next()?;
            let (character, length) = decode_escape(rest).unwrap_or((first, first.len_utf8()));
            decoded.text.extend([character].into_iter().nfkc().filter_map(simplify_character));
            let original_range = start as u32..(start + length) as u32;
            decoded.original_ranges.resize(decoded.text.len(), original_range);
            start += length;
        }
        if decoded.text == original { None } else { Some(decoded) }
    }

    /// The bytes of the original text that `range`, a part of the decoded text that is not empty, stands for.
    pub fn original_range(&self, range: Range<usize>) -> Range<usize> {
        let first = &self.original_ranges[range.start];
        let last = &self.original_ranges[range.end - 1];
        first.start as usize..last.end as usize
    }
}

/// Decodes a JSON, URL or HTML escape at the start of `text`. Returns its character and the escape's length in bytes.
fn decode_escape(text: &str) -> Option<(char, usize)> {
    match text.as_bytes() {
        [b'\\', b'u', ..] => Some((char::from_u32(parse_digits(text.get(2..6)?, 16)?)?, 6)),
        [b'\\', b'x', ..] => Some((char::from_u32(parse_digits(text.get(2..4)?, 16)?)?, 4)),
        // Each of these only separates words, so one character stands for them all.
        [b'\\', b'n' | b'r' | b't' | b'b' | b'f', ..] => Some(('\n', 2)),
        [b'\\', escaped @ (b'\\' | b'/' | b'"' | b'\''), ..] => Some((char::from(*escaped), 2)),
        [b'%', ..] => decode_percent_escapes(text),
        [b'&', ..] => decode_html_entity(text),
        _ => None,
    }
}

/// Decodes the one to four `%XX` escapes that spell the first character of `text`. Returns that character and the
/// length of its escapes in bytes.
fn decode_percent_escapes(text: &str) -> Option<(char, usize)> {
    let escaped_byte = |index: usize| {
        let start = index * PERCENT_ESCAPE_BYTES;
        let digits = text.get(start..start + PERCENT_ESCAPE_BYTES)?.strip_prefix('%')?;
        Some(parse_digits(digits, 16)? as u8)
    };
    let bytes: Vec<u8> = (0..4).map_while(escaped_byte).collect();
    let valid_utf8 = bytes.utf8_chunks().next()?.valid();
    match valid_utf8.chars().next() {
        Some(character) => Some((character, PERCENT_ESCAPE_BYTES * character.len_utf8())),
        // The escaped bytes are not valid UTF-8, so the first is read as a Latin-1 character: `%E9`
        // gives `é`.
        None => Some((char::from(bytes[0]), PERCENT_ESCAPE_BYTES)),
    }
}

/// Decodes an HTML entity, such as `&#64;` or `&nbsp;`, at the start of `text`. Returns its character and its length in bytes.
fn decode_html_entity(text: &str) -> Option<(char, usize)> {
    let semicolon = text.bytes().take(MAX_HTML_ENTITY_BYTES).position(|byte| byte == b';')?;
    let name = &text[1..semicolon];
    let character = match name.as_bytes() {
        [b'#', b'x' | b'X', ..] => char::from_u32(parse_digits(&name[2..], 16)?)?,
        [b'#', ..] => char::from_u32(parse_digits(&name[1..], 10)?)?,
        _ => HTML_ENTITIES.iter().find(|(known, _)| *known == name)?.1,
    };
    Some((character, semicolon + 1))
}

/// Parses `digits` as a number in this radix. Unlike `from_str_radix` alone, this accepts no sign.
fn parse_digits(digits: &str, radix: u32) -> Option<u32> {
    if !digits.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    u32::from_str_radix(digits, radix).ok()
}

/// Turns any dash into `-` and any script's digit into an ASCII digit. Returns `None` for an invisible character.
fn simplify_character(character: char) -> Option<char> {
    match character {
        '\u{ad}'
        | '\u{200b}'..='\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{feff}' => None,
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{30fc}' => Some('-'),
        _ if character.is_numeric() && !character.is_ascii() => {
            // In Unicode, each script's ten digits stand in a row, from zero.
            let digits_before =
                ('\0'..character).rev().take_while(|earlier| earlier.is_numeric()).count();
            char::from_digit(digits_before as u32 % 10, 10)
        }
        _ => Some(character),
    }
}
