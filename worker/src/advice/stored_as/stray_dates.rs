//! Detects a column of ISO dates that also holds numbers, or a word such as `'NA'`. SQLite sorts every
//! number before the dates, and every such word after them.

use std::ops::Range;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};

use super::{
    contents::SampleContents,
    date_text::is_iso_date_or_time,
    left_out::noting_left_out_values,
    sample::{ColumnSample, SampledValue, ambiguous_storage, storage_with_conversion},
};

/// The numbers by which a spreadsheet stands for the days from 1954 to 2118.
const SPREADSHEET_DAYS: Range<f64> = 20_000.0..80_000.0;
/// The Julian day from which a spreadsheet counts its days: 30 December 1899.
const SPREADSHEET_EPOCH: f64 = 2_415_018.5;
/// The length of an ISO date without a time.
const DATE_LENGTH: usize = 10;
/// The length of a year alone, which sorts rightly among dates if it is text.
const YEAR_LENGTH: usize = 4;

/// Detects numbers or words among ISO dates. A number in a known unit since a known epoch has been
/// detected before this.
pub fn detect_strays_among_iso_dates(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let contents = SampleContents::of(sample);
    if !contents.has_iso_dates || contents.has_other_text {
        return None;
    }
    let is_year =
        |value: &&SampledValue| value.as_text().is_some_and(|text| text.len() == YEAR_LENGTH);
    let strays = sample.values.iter().filter(|value| !is_year(value));
    let numbers: Vec<f64> =
        strays.filter_map(SampledValue::as_number).filter(|&number| number > 0.0).collect();
    let mut texts = sample.values.iter().filter_map(SampledValue::as_text);
    let has_word = texts.clone().any(|text| text.starts_with(char::is_alphabetic));
    if numbers.is_empty() && !has_word {
        return None;
    }

    let column = sample.column_sql();
    let has_time_of_day = texts.any(|text| is_iso_date_or_time(text) && text.len() > DATE_LENGTH)
        || numbers.iter().any(|number| number.fract() != 0.0);
    let function = if has_time_of_day { "datetime" } else { "date" };
    let conversion = if numbers.is_empty() {
        format!("{function}({column})")
    } else if numbers.iter().all(|number| SPREADSHEET_DAYS.contains(number)) {
        format!("{function}(coalesce(to_number({column}) + {SPREADSHEET_EPOCH}, {column}))")
    } else {
        let note = "It holds numbers among ISO dates, and their unit is not known. Read the two sorts \
                    of row apart.";
        return Some(ambiguous_storage(ColumnEncodingKind::MixedTimes, note.into()));
    };
    let storage = storage_with_conversion(ColumnEncodingKind::MixedTimes, conversion);
    Some(noting_left_out_values(storage, sample, SampledValue::is_missing_marker))
}
