//! Lists which sorts of value occur in a column's sample at all, however rarely.

use shop_sql_syntax::names::string_literal;

use super::{
    date_text::is_iso_date_or_time,
    sample::{ColumnSample, MISSING_VALUE_MARKERS, SampledValue},
};

/// The sorts of value that occur in a column's sample. One stray value is enough for a check to
/// suspect a query, where it is not enough to say how the column is stored.
#[derive(Default)]
pub struct SampleContents {
    /// Whether SQLite stores some value as text.
    pub has_text: bool,
    /// Whether some value is a number, or a text that is a plain number.
    pub has_numbers: bool,
    /// Whether any sampled value of the column is a date or a time in ISO 8601, such as `2026-03-01`.
    pub has_iso_dates: bool,
    /// Whether some value is a text such as `''` or `NA`, which stands for a missing value.
    pub has_missing_markers: bool,
    /// Whether some text is no number, no ISO date and no marker of a missing value.
    pub has_other_text: bool,
    /// Whether two or more texts are short codes in capitals, beside which `NA` is as likely Namibia
    /// or North America.
    pub has_short_codes: bool,
    /// Whether the sample was taken from every row of the table.
    pub covers_whole_column: bool,
}

impl SampleContents {
    /// Sorts each value of a column's sample.
    pub fn of(sample: &ColumnSample) -> Self {
        let mut contents =
            Self { covers_whole_column: sample.covers_whole_column, ..Self::default() };
        for value in &sample.values {
            contents.has_text |= value.as_text().is_some();
            if value.is_missing_marker() {
                contents.has_missing_markers = true;
            } else if value.as_number().is_some() {
                contents.has_numbers = true;
            } else if value.as_text().is_some_and(is_iso_date_or_time) {
                contents.has_iso_dates = true;
            } else if value.as_text().is_some() {
                contents.has_other_text = true;
            }
        }
        let texts = sample.present_values().into_iter().filter_map(SampledValue::as_text);
        contents.has_short_codes = texts.filter(|text| is_short_code(text)).count() >= 2;
        contents
    }

    /// Whether the column holds both numbers and ISO dates, as when two programs have filled it.
    pub fn has_numbers_among_iso_dates(&self) -> bool {
        self.has_numbers && self.has_iso_dates
    }
}

/// Returns the texts that stand for a missing value, in lower case, as the list of a SQL `IN`.
pub fn missing_marker_list_sql() -> String {
    MISSING_VALUE_MARKERS.iter().map(|marker| string_literal(marker)).collect::<Vec<_>>().join(", ")
}

/// Whether a text is two capital letters, as the code of a country or a continent is.
fn is_short_code(text: &str) -> bool {
    text.len() == 2 && text.bytes().all(|byte| byte.is_ascii_uppercase())
}
