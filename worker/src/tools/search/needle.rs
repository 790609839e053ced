//! The text that a search looks for, and how it is matched with one value.

use rusqlite::types::ValueRef;
use shop_sql_messages::{failure::FailureCode, replies::ResultCell};
use shop_sql_sqlite::{error::Result, functions::text::fold_case_and_accents};

use crate::reply::cells::value_to_preview_cell;

/// How many characters the excerpt of a long value shows on each side of the match.
const EXCERPT_CONTEXT_CHARS: usize = 40;
/// The longest text that can be searched for, in bytes.
const MAX_SEARCH_TEXT_BYTES: usize = 1000;

/// The text that a search looks for, prepared so that letter case and accents do not matter.
pub struct SearchText {
    /// The searched text with its letter case and accents removed.
    case_folded: String,
    /// Whether the searched text is a number. Only then are stored numbers searched too.
    is_number: bool,
}

impl SearchText {
    /// Prepares a text to be searched for. Fails if it is empty or too long.
    pub fn new(text: &str) -> Result<Self> {
        let folded = fold_case_and_accents(text);
        if folded.is_empty() || text.len() > MAX_SEARCH_TEXT_BYTES {
            return Err(FailureCode::InvalidArgument
                .with_message(format!("text must hold 1 to {MAX_SEARCH_TEXT_BYTES} bytes."))
                .into());
        }
        Ok(Self { case_folded: folded, is_number: text.parse::<f64>().is_ok_and(f64::is_finite) })
    }

    /// Whether the searched text occurs in a stored value. A BLOB never matches.
    pub fn occurs_in(&self, value: ValueRef) -> bool {
        match value {
            ValueRef::Text(text) => self.occurs_in_text(text),
            ValueRef::Integer(integer) => {
                self.is_number && integer.to_string().contains(&self.case_folded)
            }
            ValueRef::Real(real) => {
                self.is_number && format!("{real:?}").contains(&self.case_folded)
            }
            ValueRef::Null | ValueRef::Blob(_) => false,
        }
    }

    /// Whether the searched text occurs in a stored text, either as that is written or with its
    /// JSON escapes decoded.
    fn occurs_in_text(&self, text: &[u8]) -> bool {
        if decode_json_escapes(text)
            .is_some_and(|json| fold_case_and_accents(&json).contains(&self.case_folded))
        {
            return true;
        }
        if text.is_ascii() {
            let wanted = self.case_folded.as_bytes();
            return text.windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted));
        }
        fold_case_and_accents(&String::from_utf8_lossy(text)).contains(&self.case_folded)
    }

    /// The cell that shows a matching value: the whole value if it is short, and otherwise an
    /// excerpt that starts a little before the match.
    pub fn excerpt_around_match(&self, value: ValueRef) -> ResultCell<'static> {
        let preview = value_to_preview_cell(value);
        let (ResultCell::TruncatedText { .. }, ValueRef::Text(stored)) = (&preview, value) else {
            return preview;
        };
        let whole = decode_json_escapes(stored)
            .unwrap_or_else(|| String::from_utf8_lossy(stored).into_owned());
        let skipped_chars = self.chars_before_match(&whole).saturating_sub(EXCERPT_CONTEXT_CHARS);
        let match_chars = self.case_folded.chars().count().min(EXCERPT_CONTEXT_CHARS);
        let mut text = String::new();
        if skipped_chars > 0 {
            text.push('…');
        }
        text.extend(
            whole.chars().skip(skipped_chars).take(2 * EXCERPT_CONTEXT_CHARS + match_chars),
        );
        ResultCell::TruncatedText { text, bytes: stored.len(), truncated: true }
    }

    /// How many characters of `text` come before the first place where the searched text occurs.
    fn chars_before_match(&self, text: &str) -> usize {
        let match_start = fold_case_and_accents(text).find(&self.case_folded).unwrap_or(0);
        // Folding changes lengths, so the match's place in the folded text is traced back.
        let mut folded_bytes = 0;
        let mut char_count = 0;
        for letter in text.chars() {
            folded_bytes += if letter.is_ascii() {
                1
            } else {
                fold_case_and_accents(letter.encode_utf8(&mut [0; 4])).len()
            };
            if folded_bytes > match_start {
                break;
            }
            char_count += 1;
        }
        char_count
    }
}

/// Rewrites a JSON text with its escapes decoded, since many programs write `ü` in JSON as
/// `\u00fc`. Returns `None` if the text is not JSON or has no escape.
fn decode_json_escapes(text: &[u8]) -> Option<String> {
    let may_be_json = matches!(text.first(), Some(b'{' | b'[' | b'"'));
    if !may_be_json || !text.contains(&b'\\') {
        return None;
    }
    let json: serde_json::Value = serde_json::from_slice(text).ok()?;
    Some(json.to_string())
}
