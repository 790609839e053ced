//! CSV as RFC 4180 has it, with a line feed after each record.

pub const FORMULAS_ESCAPED: &str =
    "text that a spreadsheet would run as a formula got a leading '. --raw leaves it as it is stored.";

/// Whether a spreadsheet would run this text.
pub fn looks_like_a_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// `write_field` adds one field to `out`, with `write_text` if that could need quotes.
pub fn write_record<T>(
    out: &mut Vec<u8>,
    fields: impl IntoIterator<Item = T>,
    mut write_field: impl FnMut(&mut Vec<u8>, T),
) {
    let start = out.len();
    for (at, field) in fields.into_iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write_field(out, field);
    }
    // Readers of CSV skip an empty line.
    out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
}

pub fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    // Without an early exit, this compiles to vector instructions.
    let needs_quotes =
        text.iter().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r'));
    if !needs_quotes {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&last| last == b'"'));
    }
    out.push(b'"');
}
