//! Detects booleans and plain numbers that are stored as text, and numbers that have text among
//! them.

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::functions::number::DecimalMark;

use super::{
    contents::SampleContents,
    left_out::noting_left_out_values,
    sample::{ColumnSample, SampledValue, is_nearly_all, storage_with_conversion},
};

/// If every number in a column of text has more digits than this, the numbers are taken for ids or
/// phone numbers.
const MAX_QUANTITY_DIGITS: usize = 6;
/// Whole numbers of one length are a rating or a year if they have at most this many digits. Longer
/// ones are codes.
const DIGITS_OF_A_YEAR: usize = 4;
/// In a column called `value` that also holds words, this many numbers are no accident.
const MIN_NUMBERS_AMONG_WORDS: usize = 5;

/// Reads a word such as `yes`, `t` or `FALSE` as a boolean. Any other text gives `None`.
pub fn parse_boolean_word(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_one_of(["t", "true", "y", "yes"]) {
        Some(true)
    } else if is_one_of(["f", "false", "n", "no"]) {
        Some(false)
    } else {
        None
    }
}

/// Detects a column in which all values are words such as `t` and `f`. At least one must mean true,
/// because a lone `F` is as likely a grade or a sex.
pub fn detect_boolean_text(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let mut booleans = Vec::new();
    for value in sample.present_values() {
        booleans.push(parse_boolean_word(value.as_text()?)?);
    }
    if !booleans.contains(&true) {
        return None;
    }
    let word = format!("lower({})", sample.column_sql());
    let conversion = format!(
        "iif({word} IN ('t', 'true', 'y', 'yes'), 1, {word} IN ('f', 'false', 'n', 'no'), 0)"
    );
    let storage = storage_with_conversion(ColumnEncodingKind::BooleanText, conversion);
    Some(noting_left_out_values(storage, sample, SampledValue::is_missing_marker))
}

/// Detects a column of quantities that are all stored as text, or that are stored as numbers with
/// some text such as `''` among them.
pub fn detect_numbers_and_text(sample: &ColumnSample) -> Option<ColumnEncoding> {
    if sample.is_named_as_identifier() || SampleContents::of(sample).has_iso_dates {
        return None;
    }
    let read_as = |kind: ColumnEncodingKind| {
        let storage = storage_with_conversion(kind, format!("to_number({})", sample.column_sql()));
        noting_left_out_values(storage, sample, |value| {
            value.to_number(DecimalMark::Point).is_none()
        })
    };
    let values = sample.present_values();

    let stored_numbers = sample.values.iter().filter(|value| value.is_stored_as_number()).count();
    let stored_texts = sample.values.iter().filter_map(SampledValue::as_text).count();
    let numeric_values: Vec<_> =
        values.iter().filter(|value| value.as_number().is_some()).collect();
    if stored_numbers > 0 && stored_texts > 0 {
        if is_nearly_all(numeric_values.len(), values.len()) || stored_numbers >= stored_texts {
            return Some(read_as(ColumnEncodingKind::Mixed));
        }
        return None;
    }

    let number_texts: Vec<&str> =
        numeric_values.iter().filter_map(|value| value.as_text()).collect();
    let are_a_quarter_or_more = number_texts.len() * 4 >= values.len();
    let are_many = number_texts.len() >= MIN_NUMBERS_AMONG_WORDS && are_a_quarter_or_more;
    let are_enough = is_nearly_all(number_texts.len(), values.len())
        || (are_many && sample.is_named_as_generic_value());
    if !are_enough || !look_like_quantities(sample, &number_texts) {
        return None;
    }
    Some(read_as(ColumnEncodingKind::NumberText))
}

/// Whether numbers that are stored as text are quantities, and not codes. Numbers with leading
/// zeros are codes. So are whole numbers of one length and long ones, unless the column's name says
/// otherwise.
fn look_like_quantities(sample: &ColumnSample, number_texts: &[&str]) -> bool {
    let has_leading_zero = |text: &&str| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if number_texts.iter().any(has_leading_zero) {
        return false;
    }
    let has_fraction = number_texts.iter().any(|text| text.contains(['.', 'e', 'E']));
    let lengths_differ = number_texts.iter().any(|text| text.len() != number_texts[0].len());
    let are_all_long = number_texts.iter().all(|text| text.len() > MAX_QUANTITY_DIGITS);
    // Numbers of one length sort rightly as text, but a word such as 'NA' sorts above them all.
    let has_word = sample.values.iter().any(|value| {
        value.is_missing_marker()
            && value.as_text().is_some_and(|text| text.starts_with(char::is_alphabetic))
    });
    let are_short_beside_word =
        has_word && number_texts.iter().all(|text| text.len() <= DIGITS_OF_A_YEAR);
    has_fraction
        || (lengths_differ && !are_all_long)
        || are_short_beside_word
        || sample.is_named_as_quantity()
}
