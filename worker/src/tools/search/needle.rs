//! The text that is searched for, and how it is matched with one value.

use rusqlite::types::ValueRef;
use shop_sql_messages::{failure::Code, replies::Cell};
use shop_sql_sqlite::{error::Result, functions::text::fold};

use crate::reply::cells::short_cell;

const CONTEXT_CHARS: usize = 40;
const MAX_TEXT_BYTES: usize = 1000;

/// The text that is searched for, without its letter case and accents.
pub struct Needle {
    folded: String,
    /// A needle that is a number is looked for in numbers too.
    is_number: bool,
}

impl Needle {
    /// Fails if the text is empty or too long.
    pub fn new(text: &str) -> Result<Self> {
        let folded = fold(text);
        if folded.is_empty() || text.len() > MAX_TEXT_BYTES {
            return Err(Code::InvalidArgument
                .because(format!("text must hold 1 to {MAX_TEXT_BYTES} bytes."))
                .into());
        }
        Ok(Self { folded, is_number: text.parse::<f64>().is_ok_and(f64::is_finite) })
    }

    /// The value, or else a part of it that starts a little before the hit.
    pub fn around_its_hit(&self, value: ValueRef) -> Cell<'static> {
        let (Cell::CutText { bytes, .. }, ValueRef::Text(whole)) = (short_cell(value), value)
        else {
            return short_cell(value);
        };
        let whole = unescaped(whole).unwrap_or_else(|| String::from_utf8_lossy(whole).into_owned());
        let hit = fold(&whole).find(&self.folded).unwrap_or(0);
        // Folding changes lengths, so the hit's place in the folded text is traced back.
        let mut folded_bytes = 0;
        let before = whole.chars().take_while(|letter| {
            folded_bytes +=
                if letter.is_ascii() { 1 } else { fold(letter.encode_utf8(&mut [0; 4])).len() };
            folded_bytes <= hit
        });
        let skipped = before.count().saturating_sub(CONTEXT_CHARS);
        let part = whole
            .chars()
            .skip(skipped)
            .take(2 * CONTEXT_CHARS + self.folded.chars().count().min(CONTEXT_CHARS));
        Cell::CutText {
            text: (skipped > 0).then_some('…').into_iter().chain(part).collect(),
            bytes,
            truncated: true,
        }
    }

    /// Whether the value holds the text. A BLOB never does.
    pub fn is_in(&self, value: ValueRef) -> bool {
        let wanted = self.folded.as_bytes();
        match value {
            ValueRef::Text(text)
                if unescaped(text).is_some_and(|json| fold(&json).contains(&self.folded)) =>
            {
                true
            }
            ValueRef::Text(text) if text.is_ascii() => {
                text.windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted))
            }
            ValueRef::Text(text) => fold(&String::from_utf8_lossy(text)).contains(&self.folded),
            ValueRef::Integer(integer) => {
                self.is_number && integer.to_string().contains(&self.folded)
            }
            ValueRef::Real(real) => self.is_number && format!("{real:?}").contains(&self.folded),
            ValueRef::Null | ValueRef::Blob(_) => false,
        }
    }
}

/// Many programs write `ü` in JSON as `\u00fc`.
fn unescaped(text: &[u8]) -> Option<String> {
    let may_be_json = matches!(text.first(), Some(b'{' | b'[' | b'"')) && text.contains(&b'\\');
    may_be_json
        .then(|| serde_json::from_slice::<serde_json::Value>(text).ok())
        .flatten()
        .map(|json| json.to_string())
}
