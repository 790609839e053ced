//! Writes CSV as RFC 4180 defines it, but with a line feed after each record. NULL is an empty
//! field, and an empty text is `""`.

/// The notice that tells a person that some CSV fields got a leading `'`, so that a spreadsheet
/// will not run them as formulas.
pub const FORMULAS_ESCAPED_NOTICE: &str = "text that a spreadsheet would run as a formula got a \
    leading '. --raw leaves it as it is stored.";

/// The notice for CSV output that has a row whose only column is NULL. Such a row is an empty line,
/// since any other spelling would be read as a text.
pub const EMPTY_LINES_NOTICE: &str = "a row whose only column is NULL is an empty line, which some \
    readers of CSV skip. To keep such rows, select a second column.";

/// Whether a spreadsheet would run `text` as a formula. A signed number such as `-4` is not a
/// formula.
pub fn looks_like_a_formula(text: &str) -> bool {
    let starts_like_one =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    starts_like_one && !is_decimal_number(text)
}

/// Whether the whole text is a number such as `-4` or `+1.5e3`.
fn is_decimal_number(text: &str) -> bool {
    // `parse` alone would also take `-inf` and `+NaN`, which are formulas to a spreadsheet.
    let has_only_number_bytes =
        text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    has_only_number_bytes && text.parse::<f64>().is_ok()
}

/// Appends one CSV record to `out`: the fields with commas between them, then a line feed.
///
/// `write_field` must append one field, with `write_csv_text_field` if the field could need quotes. For NULL
/// it must append nothing.
pub fn write_csv_record<T>(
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

/// Appends `text` to `out` as one CSV field. The field is quoted if it is empty or holds a comma, a
/// quote or a line break.
pub fn write_csv_text_field(out: &mut Vec<u8>, text: &[u8]) {
    let needs_quotes = text.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'));
    if !needs_quotes && !text.is_empty() {
        out.extend_from_slice(text);
        return;
    }
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        if piece.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
}
