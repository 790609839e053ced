//! Sorts values into numbers, text, and the ISO dates and times that SQLite also stores as text.

use super::sample::{ColumnSample, SampledValue, is_nearly_all};

/// How many of a column's first sampled values are classified (as number, text, date or time) to
/// find the candidates for the class that nearly all of its values share.
const MAX_CANDIDATE_KINDS: usize = 10;

/// The kind of value that a column holds or that an expression gives.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ValueKind {
    /// The kind of value cannot be told, or the values are BLOBs or of several kinds.
    #[default]
    Unknown,
    /// A number that may be an integer.
    Number,
    /// A number that is certain to be floating-point.
    Real,
    /// Text that is not an ISO date or time.
    Text,
    /// A date as ISO text without a time of day, such as `2026-03-14`.
    IsoDate,
    /// A date and a time of day as ISO text, such as `2026-03-14 15:09:26`.
    IsoDateTime {
        /// The byte between the date and the time of day: a `T` or a space.
        separator: u8,
    },
}

impl ValueKind {
    /// The kind of value that SQLite's `datetime()` gives: ISO text with a space before the time of
    /// day.
    pub const SQLITE_DATETIME: Self = Self::IsoDateTime { separator: b' ' };

    /// Tells from the positions of its punctuation whether a text is an ISO date, an ISO time or
    /// neither.
    pub fn of_text(text: &str) -> Self {
        if let Some(separator) = iso_time_separator(text) {
            return Self::IsoDateTime { separator };
        }
        match text.as_bytes() {
            [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9'] => Self::IsoDate,
            _ => Self::Text,
        }
    }

    /// Returns the kind of nearly all the values in a column's sample, or `Unknown` if they have no
    /// such kind.
    pub fn of_most_values(sample: &ColumnSample) -> Self {
        let kind_of = |value: &SampledValue| match value {
            SampledValue::Integer(_) | SampledValue::Real(_) => Self::Number,
            SampledValue::Text(text) => Self::of_text(text),
            SampledValue::Blob(_) => Self::Unknown,
        };
        let mut kinds: Vec<Self> = sample.present_values().into_iter().map(kind_of).collect();
        // One time among days is enough to be compared wrongly, so all dates take the first time's
        // kind.
        let first_time =
            kinds.iter().copied().find(|kind| matches!(kind, Self::IsoDateTime { .. }));
        for kind in &mut kinds {
            if kind.is_date_or_time() {
                *kind = first_time.unwrap_or(Self::IsoDate);
            }
        }
        for candidate in kinds.iter().take(MAX_CANDIDATE_KINDS) {
            let count = kinds.iter().filter(|kind| *kind == candidate).count();
            if is_nearly_all(count, kinds.len()) {
                return *candidate;
            }
        }
        Self::Unknown
    }

    /// Whether values of this kind are ISO dates, with or without a time of day.
    pub fn is_date_or_time(self) -> bool {
        matches!(self, Self::IsoDate | Self::IsoDateTime { .. })
    }

    /// Whether values of this kind are numbers, be they integers or floating-point.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number | Self::Real)
    }
}

/// If a text starts like `2026-03-14T15:` or `2026-03-14 15:`, returns the `T` or the space.
pub fn iso_time_separator(text: &str) -> Option<u8> {
    let (date, time) = text.as_bytes().split_at_checked("2026-03-14".len())?;
    match (date, time) {
        (
            [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _],
            [separator @ (b'T' | b' '), _, _, b':', ..],
        ) => Some(*separator),
        _ => None,
    }
}
