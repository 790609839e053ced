//! Detects columns that hold JSON, as text or in SQLite's binary form JSONB.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::de::IgnoredAny;
use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};

use super::{
    left_out::noting_left_out_values,
    sample::{ColumnSample, SampledValue, is_nearly_all, storage_with_conversion},
};

/// The most keys that are remembered of the JSON objects in one column.
const MAX_JSON_KEYS: usize = 50;
/// The element type that marks an array, in the low four bits of a JSONB header.
const JSONB_ARRAY_TYPE: u8 = 11;
/// The element type that marks an object, in the low four bits of a JSONB header.
const JSONB_OBJECT_TYPE: u8 = 12;

/// Detects a column in which nearly all values are JSON or JSONB arrays or objects.
pub fn detect_json(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let column = sample.column_sql();
    let values = sample.present_values();
    let json_count = values.iter().filter(|value| is_json_container(value)).count();
    if is_nearly_all(json_count, values.len()) {
        let conversion = format!("iif(json_valid({column}), json({column}))");
        let storage = storage_with_conversion(ColumnEncodingKind::Json, conversion);
        return Some(noting_left_out_values(storage, sample, |value| {
            value.as_text().is_some_and(|text| serde_json::from_str::<IgnoredAny>(text).is_err())
        }));
    }
    let jsonb_count = values.iter().filter(|value| is_jsonb_container(value)).count();
    if is_nearly_all(jsonb_count, values.len()) {
        let conversion = format!("iif(json_valid({column}, 8), json({column}))");
        let storage = storage_with_conversion(ColumnEncodingKind::Jsonb, conversion);
        return Some(noting_left_out_values(storage, sample, |value| {
            !matches!(value, SampledValue::Blob(_))
        }));
    }
    None
}

/// Returns the top-level keys of the JSON objects in a column's sample, the commonest first.
pub fn commonest_json_keys(sample: &ColumnSample) -> Vec<String> {
    let texts = sample.values.iter().filter_map(SampledValue::as_text);
    let mut count_by_key: BTreeMap<String, usize> = BTreeMap::new();
    for text in texts.filter(|text| text.starts_with('{')) {
        let Ok(object) = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text) else {
            continue;
        };
        for key in object.into_keys() {
            *count_by_key.entry(key).or_default() += 1;
        }
    }
    let mut counted_keys = Vec::from_iter(count_by_key);
    counted_keys.sort_by_key(|&(_, count)| Reverse(count));
    counted_keys.into_iter().take(MAX_JSON_KEYS).map(|(key, _)| key).collect()
}

/// Whether a value is the text of a valid JSON array or object.
fn is_json_container(value: &SampledValue) -> bool {
    let SampledValue::Text(text) = value else { return false };
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Whether a value is a BLOB with the header of a JSONB array or object, which gives exactly its
/// length.
fn is_jsonb_container(value: &SampledValue) -> bool {
    let SampledValue::Blob(bytes) = value else { return false };
    let Some((&header, rest)) = bytes.split_first() else { return false };
    // The high four bits give the payload's size, or say that the next one or two bytes give it.
    let expected_length = match (header >> 4, rest) {
        (size @ 0..12, _) => usize::from(size),
        (12, [size, ..]) => 1 + usize::from(*size),
        (13, [high, low, ..]) => 2 + usize::from(u16::from_be_bytes([*high, *low])),
        _ => return false,
    };
    matches!(header & 0x0f, JSONB_ARRAY_TYPE | JSONB_OBJECT_TYPE) && expected_length == rest.len()
}
