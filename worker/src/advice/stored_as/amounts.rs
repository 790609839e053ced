//! Detects numbers that are written for people, as `$1,200.50`, `163,65` and `75%` are. SQLite
//! reads only the start of such a text as a number.

use std::collections::BTreeSet;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::functions::number::{
    DecimalMark::{self, Comma, Point},
    is_currency_sign, parse_number,
};

use super::{
    left_out::noting_left_out_values,
    sample::{
        ColumnSample, SampledValue, ambiguous_storage, is_nearly_all, storage_with_conversion,
    },
};

/// How the conversion of amounts with a decimal point ends. It names the mark although that is the
/// default, which tells it from the conversion of plain numbers.
const POINT_ARGUMENT: &str = ", '.')";
/// How the conversion of amounts with a decimal comma ends.
const COMMA_ARGUMENT: &str = ", ',')";

/// Whether a column holds amounts such as `$1,200.50`, and not plain numbers as text.
pub fn holds_formatted_amounts(storage: &ColumnEncoding) -> bool {
    let names_a_mark = |sql: &str| sql.ends_with(POINT_ARGUMENT) || sql.ends_with(COMMA_ARGUMENT);
    storage.kind == ColumnEncodingKind::NumberText
        && storage.sql.as_deref().is_none_or(names_a_mark)
}

/// Detects a column of amounts that are stored as text with a currency sign, a percent sign or a
/// comma.
pub fn detect_formatted_amounts(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let values = sample.present_values();
    let texts: Vec<&str> = values.iter().filter_map(|value| value.as_text()).collect();
    let is_quantity = sample.is_named_as_quantity();
    let fits_point = fit_notation(&values, |text| is_amount(text, Point));
    let fits_comma = fit_notation(&values, |text| {
        is_amount(text, Comma) && (is_quantity || !could_be_pair_of_numbers(text))
    });
    let has_reals = values.iter().any(|value| matches!(value, SampledValue::Real(_)));
    if !fits_point && (!fits_comma || has_reals) {
        return None;
    }
    let are_lists = texts.iter().all(|text| could_be_list_of_numbers(text))
        && texts.iter().any(|text| text.matches(',').count() > 1)
        && !is_quantity;
    if are_lists || sample.is_named_as_identifier() {
        return None;
    }

    // In `1,200` or `1.200` the mark could be of either kind, unless another value settles it.
    let amounts: Vec<&str> = texts.iter().copied().filter(|text| is_amount(text, Point)).collect();
    let is_ambiguous = amounts.iter().any(|text| text.contains([',', '.']))
        && !amounts.iter().any(|text| proves_decimal_point(text));
    let marks: &[DecimalMark] = match (fits_point, is_ambiguous) {
        (false, _) => &[Comma],
        (true, false) => &[Point],
        (true, true) => &[Point, Comma],
    };
    let mut storage = describe_conversions(sample, &texts, marks);
    let units: BTreeSet<char> =
        texts.iter().flat_map(|text| text.chars()).filter(|&sign| is_unit_sign(sign)).collect();
    if units.len() > 1 {
        let units = Vec::from_iter(units.iter().map(char::to_string)).join(" and ");
        storage.add_note(&format!("It mixes {units}, which the conversion does not tell apart."));
    }
    Some(noting_left_out_values(storage, sample, |value| match value.as_text() {
        Some(text) => !marks.iter().any(|&mark| is_amount(text, mark)),
        None => !value.is_stored_as_number(),
    }))
}

/// Describes a column of amounts by its conversion under the one decimal mark in `marks`, or else
/// under both.
fn describe_conversions(
    sample: &ColumnSample,
    texts: &[&str],
    marks: &[DecimalMark],
) -> ColumnEncoding {
    let mut text_sql = sample.column_sql();
    if texts.iter().any(|text| text.contains('%')) {
        text_sql = format!("trim({text_sql}, '% ')");
    }
    let by_point = format!("to_number({text_sql}{POINT_ARGUMENT}");
    let by_comma = format!("to_number({text_sql}{COMMA_ARGUMENT}");
    let kind = ColumnEncodingKind::NumberText;
    match marks {
        [Point] => storage_with_conversion(kind, by_point),
        [Comma] => storage_with_conversion(kind, by_comma),
        _ => ambiguous_storage(
            kind,
            format!(
                "Either its decimal mark is the point, {by_point}, or it is the comma, {by_comma}."
            ),
        ),
    }
}

/// Whether nearly all `values` are amounts in the notation that `is_amount` accepts, and at least
/// one has a unit sign or a comma. Stored numbers count as amounts, since a numeric column converts
/// plain ones.
fn fit_notation(values: &[&SampledValue], is_amount: impl Fn(&str) -> bool) -> bool {
    let stored_numbers = values.iter().filter(|value| value.is_stored_as_number()).count();
    let amounts: Vec<&str> =
        values.iter().filter_map(|value| value.as_text()).filter(|text| is_amount(text)).collect();
    amounts.iter().any(|text| text.contains(is_unit_sign) || text.contains(','))
        && is_nearly_all(stored_numbers + amounts.len(), values.len())
}

/// Whether `to_number()` reads a text under a decimal mark, once any percent sign is trimmed off.
fn is_amount(text: &str, mark: DecimalMark) -> bool {
    parse_number(text.trim_matches(['%', ' ']), mark).is_some()
}

/// Whether a character is a currency sign or the percent sign.
fn is_unit_sign(character: char) -> bool {
    character == '%' || is_currency_sign(character)
}

/// Whether an amount shows that its decimal mark is the point: by a currency that is written so,
/// which the Brazilian `R$` is not, or by being no number under the comma.
fn proves_decimal_point(text: &str) -> bool {
    (text.contains(['$', '£', '₹', '¥']) && !text.contains("R$")) || !is_amount(text, Comma)
}

/// Whether a text could be two numbers, as `1,2` could. An amount has a unit sign, or two or three
/// digits in its fraction.
fn could_be_pair_of_numbers(text: &str) -> bool {
    let Some((_, fraction)) = text.split_once(',') else { return false };
    !text.contains(is_unit_sign) && !(2..=3).contains(&fraction.len())
}

/// Whether a text could be a list of three-digit numbers, as the colour `255,128,100` is. Amounts
/// vary in the length of their first group.
fn could_be_list_of_numbers(text: &str) -> bool {
    text.split(',').all(|part| part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_digit()))
}
