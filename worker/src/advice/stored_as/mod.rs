//! Tells from a column's name and a sample of its values that the column is not what it seems.
//!
//! The result is a `ColumnEncoding`: the kind of storage, such as milliseconds since 1970, and the SQL
//! that converts the column. For example, a column `started` that holds 1773500966000 gets the
//! conversion `datetime(started / 1000, 'unixepoch')`.
//!
//! A wrong guess is worse than none. So ids, sizes, prices, phone numbers and postcodes must pass
//! for what they are, and where two readings fit, there is no conversion but a note that gives
//! both.
//!
//! Nothing in this module reads the database. `advice::samples` supplies the samples.

mod amounts;
mod column_names;
mod contents;
mod date_text;
mod json;
mod left_out;
mod number_text;
mod numeric_times;
mod sample;
mod spellings;
mod stray_dates;
mod value_kind;

pub use amounts::holds_formatted_amounts;
pub use contents::{SampleContents, missing_marker_list_sql};
pub use number_text::parse_boolean_word;
pub use numeric_times::counts_in_several_units;
pub use sample::{ColumnSample, SampledValue};
use shop_sql_messages::replies::ColumnEncoding;
pub use spellings::plain_spelling;
pub use value_kind::ValueKind;

/// What a sample of one column's values shows about that column.
#[derive(Default)]
pub struct ColumnTraits {
    /// How the column's values are stored and how to convert them, if they are not what they seem.
    pub storage: Option<ColumnEncoding>,
    /// Whether most of the column's values are numbers, text, dates or times.
    pub value_kind: ValueKind,
    /// Which sorts of value occur in the sample at all.
    pub contents: SampleContents,
    /// Whether the table has rows, and the column is NULL in every row of the sample.
    pub sample_is_all_null: bool,
    /// The keys of the JSON objects that the column holds, the commonest first.
    pub json_keys: Vec<String>,
    /// The spellings of each short text in the sample.
    pub spellings: spellings::SampledSpellings,
}

impl ColumnTraits {
    /// Works out a column's traits from its sample, which was taken from `sampled_rows` rows.
    pub fn from_sample(sample: &ColumnSample, sampled_rows: usize) -> Self {
        Self {
            storage: detect_storage(sample),
            value_kind: ValueKind::of_most_values(sample),
            contents: SampleContents::of(sample),
            sample_is_all_null: sampled_rows > 0 && sample.values.is_empty(),
            json_keys: json::commonest_json_keys(sample),
            spellings: spellings::SampledSpellings::of(sample),
        }
    }
}

/// Tries each detector of unusual storage on a column's sample, and returns the first one's
/// finding.
fn detect_storage(sample: &ColumnSample) -> Option<ColumnEncoding> {
    numeric_times::detect_numeric_time(sample)
        .or_else(|| date_text::detect_non_iso_dates(sample))
        .or_else(|| date_text::detect_mixed_iso_times(sample))
        .or_else(|| stray_dates::detect_strays_among_iso_dates(sample))
        .or_else(|| amounts::detect_formatted_amounts(sample))
        .or_else(|| json::detect_json(sample))
        .or_else(|| number_text::detect_boolean_text(sample))
        .or_else(|| number_text::detect_numbers_and_text(sample))
}

#[cfg(test)]
mod tests;
