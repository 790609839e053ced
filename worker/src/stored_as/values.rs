//! Numbers that are stored as text or among text, and JSON.

use serde::de::IgnoredAny;
use shop_sql_wire::replies::{Storage, StorageKind};

use super::sample::{Sample, Value, are_most, read_by};

/// More digits than this, in every value, make an id or a phone number.
const MAX_PLAIN_DIGITS: usize = 6;

pub fn judge(sample: &Sample) -> Option<Storage> {
    let column = sample.column();
    let values = sample.real_values();
    let most = |holds: fn(&Value) -> bool| {
        are_most(values.iter().filter(|value| holds(value)).count(), values.len())
    };
    if most(|value| value.text().is_some_and(is_json)) {
        return Some(read_by(StorageKind::Json, format!("iif(json_valid({column}), json({column}))")));
    }
    if most(|value| matches!(value, Value::Blob(bytes) if is_jsonb(bytes))) {
        return Some(read_by(StorageKind::Jsonb, format!("iif(json_valid({column}, 8), json({column}))")));
    }
    let cast = format!("CAST({column} AS NUMERIC)");
    // The comparison turns text into a number only if all of it is one.
    let where_a_number = format!("iif({column} = {cast}, {cast})");
    let numbers =
        sample.values.iter().filter(|value| matches!(value, Value::Integer(_) | Value::Real(_))).count();
    let texts: Vec<&str> = sample.values.iter().filter_map(Value::text).collect();
    if numbers > 0 && !texts.is_empty() {
        let is_a_measure = most(|value| value.number().is_some()) || numbers >= texts.len();
        return (is_a_measure && !is_a_label(sample)).then(|| read_by(StorageKind::Mixed, where_a_number));
    }
    let is_an_amount = |value: &Value| value.text().is_some_and(is_amount);
    let has_marks = values.iter().any(|value| is_an_amount(value) && value.number().is_none());
    if has_marks && most(is_an_amount) && !is_a_label(sample) {
        let plain = format!("regexp_replace({column}, '[$€£,]', '')");
        return Some(read_by(
            StorageKind::NumberText,
            format!("iif({plain} = CAST({plain} AS NUMERIC), CAST({plain} AS NUMERIC))"),
        ));
    }
    let digits: Vec<&str> =
        values.iter().filter(|value| value.number().is_some()).filter_map(|value| value.text()).collect();
    let is_measured = are_most(digits.len(), values.len()) && !is_a_label(sample) && are_measures(&digits);
    let is_clean = sample.is_clean() && digits.len() == values.len();
    let sql = Some(if is_clean { cast } else { where_a_number });
    let note = (digits.len() < values.len())
        .then(|| "Some of its values are other text, which that makes NULL: look at them.".into());
    is_measured.then_some(Storage { kind: StorageKind::NumberText, sql, note })
}

/// As in `12`, `$12.99` or `1,200.50`. In `1,200` the comma could be the decimal mark.
fn is_amount(text: &str) -> bool {
    let number = text.trim_start_matches('-').trim_start_matches(['$', '€', '£']);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_clear = !whole.contains(',') || number.contains('.') || text.contains(['$', '£']);
    is_clear
        && are_digits(fraction)
        && whole.split(',').all(are_digits)
        && whole.split(',').skip(1).all(|group| group.len() == 3)
}

/// Nobody adds these up, or takes their greatest.
fn is_a_label(sample: &Sample) -> bool {
    let measures = [
        "size", "bytes", "length", "count", "total", "sum", "price", "amount", "cents", "balance",
        "duration", "elapsed",
    ];
    let name = sample.name.to_ascii_lowercase();
    sample.is_named_as_something_else() && !measures.iter().any(|measure| name.ends_with(measure))
}

/// Whole numbers of one length sort alike as text and as numbers, and are mostly codes.
fn are_measures(digits: &[&str]) -> bool {
    let is_padded = |text: &&str| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let has_fraction = digits.iter().any(|text| text.contains('.'));
    let lengths_differ = digits.iter().any(|text| text.len() != digits[0].len());
    let are_all_long = digits.iter().all(|text| text.len() > MAX_PLAIN_DIGITS);
    !digits.iter().any(is_padded) && (has_fraction || lengths_differ && !are_all_long)
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// An array or an object whose header gives exactly its length.
fn is_jsonb(bytes: &[u8]) -> bool {
    let Some((&header, rest)) = bytes.split_first() else { return false };
    let length = match (header >> 4, rest) {
        (short @ 0..12, _) => usize::from(short),
        (12, [length, ..]) => 1 + usize::from(*length),
        (13, [high, low, ..]) => 2 + usize::from(u16::from_be_bytes([*high, *low])),
        _ => return false,
    };
    matches!(header & 15, 11 | 12) && length == rest.len()
}
