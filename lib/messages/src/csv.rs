//! CSV as RFC 4180 has it, with a line feed after each record. NULL is an empty field, and an empty text is `""`.

/// The remark for output in which `looks_like_a_formula` held of some text.
pub const FORMULAS_ESCAPED: &str = "text that a spreadsheet would run as a formula got a leading '. --raw leaves it as it is stored.";

/// The remark for output with a row whose only column is NULL. Any other spelling would be that of a text.
pub const HAS_EMPTY_LINES: &str = "a row whose only column is NULL is an empty line, which some readers of CSV \
skip. To keep such rows, select a second column.";

/// Whether a spreadsheet would run this text. It takes a number with a sign for that number.
pub fn looks_like_a_formula(text: &str) -> bool {
    let starts_like_one =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    starts_like_one && !is_decimal_number(text)
}

/// Whether the whole text is a number such as `-4` or `+1.5e3`.
fn is_decimal_number(text: &str) -> bool {
    // `parse` alone would also take `-inf` and `+NaN`, which are formulas to a spreadsheet.
    let has_only_such_bytes =
        text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    has_only_such_bytes && text.parse::<f64>().is_ok()
}

/// `write_field` adds one field to `out`, with `write_text` if that could need quotes. For NULL it adds nothing.
pub fn write_record<T>(
    out: &mut Vec<u8>,
    fields: impl IntoIterator<Item = T>,
    mut write_field: impl FnMut(&mut Vec<u8>, T),
) {
    for (at, field) in fields.into_iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write_field(out, field);
    }
    out.push(b'\n');
}

/// Adds a text to `out`, in quotes if it is empty or holds a comma, a quote or a line break.
pub fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    // Without an early exit, this compiles to vector instructions.
    let needs_quotes =
        text.iter().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r'));
    if !needs_quotes && !text.is_empty() {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&last| last == b'"'));
    }
    out.push(b'"');
}
