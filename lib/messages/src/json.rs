//! Writes JSON that stays on one line, even for a reader that ends lines at Unicode's line
//! separators as well as at `\n`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

/// The characters beyond ASCII at which some readers end a line. JSON allows them in a string
/// without an escape.
const UNICODE_LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

/// Returns `value` as JSON on one line, with Unicode's line separators escaped.
pub fn to_json(value: &impl Serialize) -> String {
    let mut json = Vec::new();
    write_json(&mut json, value);
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// Appends `value` to `out` as JSON on one line, with Unicode's line separators escaped.
///
/// A field that serializes as bytes is taken to be finished JSON, and is copied unchanged. Serde's
/// `RawValue` would do the same, but would parse that JSON once more.
pub fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    value
        .serialize(&mut Serializer::with_formatter(out, OneLineFormatter))
        .expect("every key is a string");
}

/// Whether `json` holds no line break, neither of ASCII nor of Unicode.
pub fn is_one_line(json: &str) -> bool {
    !json.contains('\n')
        && !json.contains('\r')
        && (json.is_ascii() || !json.contains(UNICODE_LINE_BREAKS))
}

/// A JSON formatter that escapes Unicode's line separators in strings, and copies byte arrays
/// unchanged, as finished JSON.
struct OneLineFormatter;

impl Formatter for OneLineFormatter {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut rest: &str,
    ) -> io::Result<()> {
        if !rest.is_ascii() {
            while let Some((at, line_break)) =
                rest.char_indices().find(|(_, character)| UNICODE_LINE_BREAKS.contains(character))
            {
                write!(out, "{}\\u{:04x}", &rest[..at], line_break as u32)?;
                rest = &rest[at + line_break.len_utf8()..];
            }
        }
        out.write_all(rest.as_bytes())
    }

    fn write_byte_array<W: Write + ?Sized>(&mut self, out: &mut W, json: &[u8]) -> io::Result<()> {
        out.write_all(json)
    }
}
