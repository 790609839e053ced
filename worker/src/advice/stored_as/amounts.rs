//! Numbers that are written for people, as in `$1,200.50`, `163,65` or `75%`. SQLite reads only their start.

use shop_sql_messages::replies::{Storage, StorageKind};

use super::sample::{Sample, Value, are_most, in_doubt, read_by};

const UNITS: [char; 4] = ['$', '€', '£', '%'];

pub fn judge(sample: &Sample) -> Option<Storage> {
    let values = sample.real_values();
    let texts: Vec<&str> = values.iter().filter_map(|value| value.text()).collect();
    // A numeric column turns the plain ones into numbers.
    let numbers =
        values.iter().filter(|value| matches!(value, Value::Integer(_) | Value::Real(_))).count();
    let fit = |is_amount: fn(&str) -> bool, marks: &[char]| {
        texts.iter().any(|text| text.contains(marks) && is_amount(text))
            && are_most(numbers + texts.iter().filter(|text| is_amount(text)).count(), values.len())
    };
    let marks = [&UNITS[..], &[',']].concat();
    let with_point = fit(has_decimal_point, &marks);
    let with_comma = fit(has_decimal_comma, &marks)
        && !values.iter().any(|value| matches!(value, Value::Real(_)));
    let are_lists = texts.iter().all(|text| could_be_a_list(text))
        && texts.iter().any(|text| text.matches(',').count() > 1)
        && !sample.is_named_as_a_measure();
    if !with_point && !with_comma || are_lists || sample.is_named_as_a_label() {
        return None;
    }
    let column = sample.column();
    // A value in the other notation would be read as a hundred times as much, so it becomes NULL.
    let as_number = |plain: String, group_mark: char| {
        let is_stray = format!(
            "{column} REGEXP '[{group_mark}](\\d{{0,2}}(\\D|$)|\\d{{4}})|\\b0[{group_mark}]'"
        );
        format!(
            "iif({plain} = CAST({plain} AS NUMERIC) AND NOT {is_stray}, CAST({plain} AS NUMERIC))"
        )
    };
    let by_point = as_number(format!("regexp_replace({column}, '[$€£%, ]', '')"), ',');
    let by_comma =
        as_number(format!("replace(regexp_replace({column}, '[$€£%. ]', ''), ',', '.')"), '.');
    if !with_point {
        return Some(read_by(StorageKind::NumberText, by_comma));
    }
    // In `1,200` or `1.200` the mark could be of either kind, unless another value settles it.
    let amounts: Vec<&str> = texts.iter().copied().filter(|text| has_decimal_point(text)).collect();
    if amounts.iter().any(|text| text.contains([',', '.']))
        && !amounts.iter().any(|text| settles_the_point(text))
    {
        let note = format!(
            "Either its decimal mark is the point, {by_point}, or it is the comma, {by_comma}."
        );
        return Some(in_doubt(StorageKind::NumberText, note));
    }
    Some(read_by(StorageKind::NumberText, by_point))
}

fn settles_the_point(text: &str) -> bool {
    let number = bare(text);
    let could_be_grouped = is_grouped(number, '.');
    text.contains(['$', '£'])
        || text.matches(',').count() > 1
        || text.contains('.') && !could_be_grouped
}

/// As the colour `255,128,100` or the ids `101,205,307` are. Amounts vary in their first group.
fn could_be_a_list(text: &str) -> bool {
    text.split(',').all(|part| part.len() == 3 && are_digits(part))
}

fn has_decimal_point(text: &str) -> bool {
    let number = bare(text);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    is_grouped(whole, ',') && are_digits(fraction)
}

/// With two digits after it or three, since `1,2` is as likely a list.
fn has_decimal_comma(text: &str) -> bool {
    let number = bare(text);
    let (whole, fraction) = number.split_once(',').unwrap_or((number, "00"));
    is_grouped(whole, '.') && are_digits(fraction) && (2..=3).contains(&fraction.len())
}

fn bare(text: &str) -> &str {
    text.trim_start_matches('-').trim_matches(UNITS).trim_matches(' ')
}

fn is_grouped(whole: &str, mark: char) -> bool {
    let starts_with_zero = whole.starts_with('0') && whole.contains(mark);
    !starts_with_zero
        && whole.split(mark).all(are_digits)
        && whole.split(mark).skip(1).all(|group| group.len() == 3)
}

fn are_digits(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}
