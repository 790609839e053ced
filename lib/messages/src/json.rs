//! JSON that stays on one line, also for a reader that ends lines where Unicode does.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

/// JSON allows these in a string as they are.
const LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

pub fn to_json(value: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(128);
    write_json(&mut json, value);
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// Bytes are taken for finished JSON, and copied as they are. A `RawValue` would have them parsed once more.
pub fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    value.serialize(&mut Serializer::with_formatter(out, OneLine)).expect("every key is a string");
}

pub fn is_one_line(json: &str) -> bool {
    !json.contains('\n') && !json.contains('\r') && (json.is_ascii() || !json.contains(LINE_BREAKS))
}

struct OneLine;

impl Formatter for OneLine {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut rest: &str,
    ) -> io::Result<()> {
        if !rest.is_ascii() {
            while let Some((at, line_break)) =
                rest.char_indices().find(|(_, character)| LINE_BREAKS.contains(character))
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
