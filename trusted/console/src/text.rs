//! Small helpers that make text: shortening a string, and writing bytes as hexadecimal digits.

/// The marker that is appended to every text that had to be shortened.
pub const TRUNCATION_MARK: &str = "… [cut]";

/// Returns `text` unchanged if it takes at most `max_bytes`. Otherwise returns as much of its start
/// as fits in `max_bytes` together with a mark that shows the cut.
pub fn truncate_with_mark(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let mut kept_bytes = max_bytes.saturating_sub(TRUNCATION_MARK.len());
    while !text.is_char_boundary(kept_bytes) {
        kept_bytes -= 1;
    }
    format!("{}{TRUNCATION_MARK}", &text[..kept_bytes])
}

/// Writes each byte as two lower-case hexadecimal digits.
pub fn to_hex(bytes: &[u8]) -> String {
    const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut text = String::with_capacity(2 * bytes.len());
    for byte in bytes {
        text.push(char::from(HEX_DIGITS[usize::from(byte >> 4)]));
        text.push(char::from(HEX_DIGITS[usize::from(byte & 0x0f)]));
    }
    text
}
