//! Numbers that are stored as text or among text, booleans as text, and JSON.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::de::IgnoredAny;
use shop_sql_messages::replies::{Storage, StorageKind};

use super::sample::{Sample, Value, are_most, read_by, truth_of};

/// More digits than this, in every value, make an id or a phone number.
const MAX_PLAIN_DIGITS: usize = 6;
/// So many numbers among words are no accident.
const MANY: usize = 5;

const MAX_KEYS: usize = 50;

pub fn judge(sample: &Sample) -> Option<Storage> {
    let column = sample.column();
    let values = sample.real_values();
    let most = |holds: fn(&Value) -> bool| {
        are_most(values.iter().filter(|value| holds(value)).count(), values.len())
    };
    if most(|value| value.text().is_some_and(is_json)) {
        return Some(read_by(
            StorageKind::Json,
            format!("iif(json_valid({column}), json({column}))"),
        ));
    }
    if most(|value| matches!(value, Value::Blob(bytes) if is_jsonb(bytes))) {
        return Some(read_by(
            StorageKind::Jsonb,
            format!("iif(json_valid({column}, 8), json({column}))"),
        ));
    }
    // A lone `F` is as likely a grade or a sex.
    let truths: Vec<Option<bool>> = values.iter().map(|value| truth_of(value.text()?)).collect();
    if truths.contains(&Some(true)) && !truths.contains(&None) {
        let sql = format!("(lower(nullif({column}, '')) IN ('t', 'true', 'y', 'yes'))");
        return Some(read_by(StorageKind::BooleanText, sql));
    }
    let cast = format!("CAST({column} AS NUMERIC)");
    // The comparison turns text into a number only if all of it is one.
    let where_a_number = format!("iif({column} = {cast}, {cast})");
    let numbers = sample
        .values
        .iter()
        .filter(|value| matches!(value, Value::Integer(_) | Value::Real(_)))
        .count();
    let texts: Vec<&str> = sample.values.iter().filter_map(Value::text).collect();
    if numbers > 0 && !texts.is_empty() {
        let is_a_measure = most(|value| value.number().is_some()) || numbers >= texts.len();
        return (is_a_measure && !sample.is_named_as_a_label())
            .then(|| read_by(StorageKind::Mixed, where_a_number));
    }
    let digits: Vec<&str> = values
        .iter()
        .filter(|value| value.number().is_some())
        .filter_map(|value| value.text())
        .collect();
    let are_many = digits.len() >= MANY && digits.len() * 4 >= values.len();
    let are_enough =
        are_most(digits.len(), values.len()) || are_many && sample.is_named_as_any_value();
    if !are_enough || sample.is_named_as_a_label() || !are_measures(sample, &digits) {
        return None;
    }
    let is_clean = sample.is_clean() && digits.len() == values.len();
    let sql = Some(if is_clean { cast } else { where_a_number });
    let note = (digits.len() < values.len())
        .then(|| "Some of its values are other text, which that makes NULL: look at them.".into());
    Some(Storage { kind: StorageKind::NumberText, sql, note })
}

/// Whole numbers of one length are mostly codes, and long ones ids, unless the name says otherwise.
fn are_measures(sample: &Sample, digits: &[&str]) -> bool {
    let is_padded = |text: &&str| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let has_fraction = digits.iter().any(|text| text.contains(['.', 'e', 'E']));
    let lengths_differ = digits.iter().any(|text| text.len() != digits[0].len());
    let are_all_long = digits.iter().all(|text| text.len() > MAX_PLAIN_DIGITS);
    let look_so = has_fraction || lengths_differ && !are_all_long;
    !digits.iter().any(is_padded) && (look_so || sample.is_named_as_a_measure())
}

pub fn json_keys(sample: &Sample) -> Vec<String> {
    let objects = sample.values.iter().filter_map(Value::text).filter(|text| text.starts_with('{'));
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for object in
        objects.filter_map(|text| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text).ok())
    {
        object.into_keys().for_each(|key| *counts.entry(key).or_default() += 1);
    }
    let mut keys = Vec::from_iter(counts);
    keys.sort_by_key(|&(_, count)| Reverse(count));
    keys.into_iter().take(MAX_KEYS).map(|(key, _)| key).collect()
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
