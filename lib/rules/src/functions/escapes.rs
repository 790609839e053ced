//! Reads text as its final reader would: without the escapes of JSON, URLs and HTML, and with plain digits, spaces and dashes.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

const ENTITIES: [(&str, char); 11] = [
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

/// A text that is made from another.
#[derive(Default)]
pub struct Unescaped {
    pub text: String,
    /// For each of its bytes, the bytes of the other that it stands for.
    origins: Vec<Range<u32>>,
}

impl Unescaped {
    /// None if it would be the same.
    pub fn of(original: &str) -> Option<Self> {
        if original.is_ascii() && !original.contains(['\\', '%', '&']) {
            return None;
        }
        let (mut reading, mut at) = (Self::default(), 0);
        while let Some(first) = original[at..].chars().next() {
            let (character, length) = escape(&original[at..]).unwrap_or((first, first.len_utf8()));
            reading.text.extend([character].into_iter().nfkc().filter_map(plain));
            reading.origins.resize(reading.text.len(), at as u32..(at + length) as u32);
            at += length;
        }
        (reading.text != original).then_some(reading)
    }

    pub fn origin_of(&self, place: Range<usize>) -> Range<usize> {
        self.origins[place.start].start as usize..self.origins[place.end - 1].end as usize
    }
}

/// The character that an escape at the start of `rest` stands for, and the escape's length.
fn escape(rest: &str) -> Option<(char, usize)> {
    let number = |digits: &str, radix| {
        digits
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric())
            .then(|| u32::from_str_radix(digits, radix).ok())?
    };
    match rest.as_bytes() {
        [b'\\', b'u', ..] => Some((char::from_u32(number(rest.get(2..6)?, 16)?)?, 6)),
        [b'\\', b'x', ..] => Some((char::from_u32(number(rest.get(2..4)?, 16)?)?, 4)),
        [b'\\', b'n' | b'r' | b't' | b'b' | b'f', ..] => Some(('\n', 2)),
        [b'\\', kept @ (b'\\' | b'/' | b'"' | b'\''), ..] => Some((char::from(*kept), 2)),
        [b'%', ..] => {
            let byte = |at: usize| {
                Some(number(rest.get(3 * at..3 * at + 3)?.strip_prefix('%')?, 16)? as u8)
            };
            let bytes: Vec<u8> = (0..4).map_while(byte).collect();
            // A byte that starts no UTF-8 is Latin-1.
            let utf8 = bytes.utf8_chunks().next()?.valid().chars().next();
            Some(utf8.map_or((char::from(bytes[0]), 3), |character| {
                (character, 3 * character.len_utf8())
            }))
        }
        [b'&', ..] => {
            let name = &rest[1..rest.bytes().take(10).position(|byte| byte == b';')?];
            let character = match name.as_bytes() {
                [b'#', b'x' | b'X', ..] => char::from_u32(number(&name[2..], 16)?)?,
                [b'#', ..] => char::from_u32(number(&name[1..], 10)?)?,
                _ => ENTITIES.iter().find(|(known, _)| *known == name)?.1,
            };
            Some((character, name.len() + 2))
        }
        _ => None,
    }
}

/// None for a character without width.
fn plain(character: char) -> Option<char> {
    match character {
        '\u{ad}'
        | '\u{200b}'..='\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{feff}' => None,
        '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{30fc}' => Some('-'),
        // Each script's ten digits stand in a row, from zero.
        _ if character.is_numeric() && !character.is_ascii() => char::from_digit(
            ('\0'..character).rev().take_while(|earlier| earlier.is_numeric()).count() as u32 % 10,
            10,
        ),
        _ => Some(character),
    }
}
