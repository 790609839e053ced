//! Turns SQLite's values, tools' results and errors into the bytes that a worker sends to the
//! front.

pub mod cells;
pub mod failure;
pub mod listing;
pub mod paging;
pub mod pipe;
pub mod relationships;
pub mod row_text;

/// The most bytes that can follow the first byte of a UTF-8 character.
const MAX_UTF8_CONTINUATION_BYTES: usize = 3;

/// Finds where to cut `text` without splitting a UTF-8 character: at byte `max_end`, or up to three
/// bytes earlier. Text that is not UTF-8 may have no such place, and is then cut at `max_end`.
pub fn character_boundary_at_or_before(text: &[u8], max_end: usize) -> usize {
    for end in (max_end.saturating_sub(MAX_UTF8_CONTINUATION_BYTES)..=max_end).rev() {
        let continues_a_character = text.get(end).is_some_and(|byte| byte & 0xc0 == 0x80);
        if !continues_a_character {
            return end;
        }
    }
    max_end
}
