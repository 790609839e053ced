//! Detects numbers that are written for people, as `$1,200.50`, `163,65` and `75%` are. SQLite
//! reads only the start of such a text as a number.

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};

use super::sample::{
    ColumnSample, SampledValue, ambiguous_storage, is_nearly_all, storage_with_conversion,
};

/// The currency signs and the percent sign that may stand before or after an amount.
const UNIT_SIGNS: [char; 4] = ['$', '€', '£', '%'];

/// Detects a column of amounts that are stored as text with a currency sign, a percent sign or a
/// comma.
pub fn detect_formatted_amounts(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let values = sample.present_values();
    let texts: Vec<&str> = values.iter().filter_map(|value| value.as_text()).collect();
    let fits_decimal_point = fit_notation(&values, is_amount_with_decimal_point);
    let fits_decimal_comma = fit_notation(&values, is_amount_with_decimal_comma)
        && !values.iter().any(|value| matches!(value, SampledValue::Real(_)));
    if !fits_decimal_point && !fits_decimal_comma {
        return None;
    }
    let are_lists = texts.iter().all(|text| could_be_list_of_numbers(text))
        && texts.iter().any(|text| text.matches(',').count() > 1)
        && !sample.is_named_as_quantity();
    if are_lists || sample.is_named_as_identifier() {
        return None;
    }

    let column = sample.column_sql();
    let without_commas = format!("regexp_replace({column}, '[$€£%, ]', '')");
    let comma_made_point = format!("replace(regexp_replace({column}, '[$€£%. ]', ''), ',', '.')");
    let by_point = amount_conversion_sql(&column, &without_commas, ',');
    let by_comma = amount_conversion_sql(&column, &comma_made_point, '.');
    if !fits_decimal_point {
        return Some(storage_with_conversion(ColumnEncodingKind::NumberText, by_comma));
    }
    // In `1,200` or `1.200` the mark could be of either kind, unless another value settles it.
    let amounts: Vec<&str> =
        texts.into_iter().filter(|text| is_amount_with_decimal_point(text)).collect();
    let has_marks = amounts.iter().any(|text| text.contains([',', '.']));
    if has_marks && !amounts.iter().any(|text| proves_decimal_point(text)) {
        let note = format!(
            "Either its decimal mark is the point, {by_point}, or it is the comma, {by_comma}."
        );
        return Some(ambiguous_storage(ColumnEncodingKind::NumberText, note));
    }
    Some(storage_with_conversion(ColumnEncodingKind::NumberText, by_point))
}

/// Whether nearly all `values` are amounts in the notation that `is_amount` accepts, and at least
/// one has a unit sign or a comma. Stored numbers count as amounts, since a numeric column converts
/// plain ones.
fn fit_notation(values: &[&SampledValue], is_amount: fn(&str) -> bool) -> bool {
    let stored_numbers = values.iter().filter(|value| value.is_stored_as_number()).count();
    let amounts: Vec<&str> =
        values.iter().filter_map(|value| value.as_text()).filter(|text| is_amount(text)).collect();
    amounts.iter().any(|text| text.contains(UNIT_SIGNS) || text.contains(','))
        && is_nearly_all(stored_numbers + amounts.len(), values.len())
}

/// Returns SQL that converts a column of amounts to numbers. `plain_sql` gives the column's text
/// without unit signs and thousands separators.
///
/// A value in the other notation would be read as a hundred times as much. So a value becomes NULL
/// if `thousands_separator` stands in it where no such separator can.
fn amount_conversion_sql(column: &str, plain_sql: &str, thousands_separator: char) -> String {
    let has_misplaced_separator = format!(
        r"{column} REGEXP '[{thousands_separator}](\d{{0,2}}(\D|$)|\d{{4}})|\b0[{thousands_separator}]'"
    );
    let cast = format!("CAST({plain_sql} AS NUMERIC)");
    format!("iif({plain_sql} = {cast} AND NOT {has_misplaced_separator}, {cast})")
}

/// Whether an amount shows that its decimal mark is the point: by a dollar or pound sign, by
/// several commas, or by a point that cannot be a thousands separator.
fn proves_decimal_point(text: &str) -> bool {
    text.contains(['$', '£'])
        || text.matches(',').count() > 1
        || (text.contains('.') && !is_whole_number(without_sign_and_unit(text), '.'))
}

/// Whether a text could be a list of three-digit numbers, as the colour `255,128,100` is. Amounts
/// vary in the length of their first group.
fn could_be_list_of_numbers(text: &str) -> bool {
    text.split(',').all(|part| part.len() == 3 && is_all_digits(part))
}

/// Whether a text is an amount in the notation of `$1,200.50`, with or without a fraction.
fn is_amount_with_decimal_point(text: &str) -> bool {
    let number = without_sign_and_unit(text);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    is_whole_number(whole, ',') && is_all_digits(fraction)
}

/// Whether a text is an amount in the notation of `1.200,50 €`. Any fraction must have two or three
/// digits, since `1,2` is as likely a list.
fn is_amount_with_decimal_comma(text: &str) -> bool {
    let number = without_sign_and_unit(text);
    let (whole, fraction) = number.split_once(',').unwrap_or((number, "00"));
    is_whole_number(whole, '.') && is_all_digits(fraction) && (2..=3).contains(&fraction.len())
}

/// Strips an amount of its leading minus sign, its currency or percent sign, and spaces beside
/// that.
fn without_sign_and_unit(text: &str) -> &str {
    text.trim_start_matches('-').trim_matches(UNIT_SIGNS).trim_matches(' ')
}

/// Whether a text is a whole number, in which each `thousands_separator` is followed by three
/// digits.
fn is_whole_number(text: &str, thousands_separator: char) -> bool {
    // `0,125` is a fraction.
    if text.starts_with('0') && text.contains(thousands_separator) {
        return false;
    }
    text.split(thousands_separator).all(is_all_digits)
        && text.split(thousands_separator).skip(1).all(|group| group.len() == 3)
}

/// Whether a text consists of one or more ASCII digits.
fn is_all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
