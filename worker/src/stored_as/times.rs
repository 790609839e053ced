//! Times that are stored as numbers.

use std::ops::Range;

use shop_sql_wire::replies::{Storage, StorageKind};

use super::sample::{Sample, Value, are_most, read_by};

/// In Unix seconds, from 1976 to 2100.
const PLAUSIBLE: Range<f64> = 2e8..4.11e9;
/// From 1900 to 2100, as dates of birth are.
const WITH_EARLY_DATES: Range<f64> = -2.21e9..PLAUSIBLE.end;
const YEAR: f64 = 3.2e7;
/// From 2005 to 2040. Without a name that says so, nothing else is taken for a time.
const RECENT: Range<f64> = 1.1e9..2.21e9;
/// Below this, 2001 in Unix time, a count could as well start at Apple's epoch and be before 2033.
const APPLES_FUTURE: f64 = 1e9;
const APPLE_EPOCH: i64 = 978_307_200;
const WEBKIT_EPOCH: i64 = -11_644_473_600;
const UNIX_EPOCH_AS_JULIAN_DAY: f64 = 2_440_587.5;

const UNIX_KINDS: [(StorageKind, i64); 4] = [
    (StorageKind::UnixSeconds, 1),
    (StorageKind::UnixMilliseconds, 1_000),
    (StorageKind::UnixMicroseconds, 1_000_000),
    (StorageKind::UnixNanoseconds, 1_000_000_000),
];

pub fn judge(sample: &Sample) -> Option<Storage> {
    let is_named = sample.is_named_as_a_time();
    let all: Vec<f64> = sample.real_values().into_iter().map(Value::number).collect::<Option<_>>()?;
    // Programs write 0 or -1 for "never".
    let numbers: Vec<f64> = all.iter().copied().filter(|&number| number != 0.0 && number != -1.0).collect();
    let differ = numbers.iter().any(|&number| number != numbers[0]);
    if !is_named && (sample.is_named_as_something_else() || numbers.len() < 5 || !differ) {
        return None;
    }
    let fit = |range: &Range<f64>, as_unix_seconds: &dyn Fn(f64) -> f64| {
        are_most(
            numbers.iter().filter(|&&number| range.contains(&as_unix_seconds(number))).count(),
            numbers.len(),
        )
    };
    let range = if is_named { PLAUSIBLE } else { RECENT };
    let column = sample.column();
    let value = match sample.is_clean() && numbers.len() == all.len() {
        true => column,
        false if all.contains(&-1.0) => format!("nullif(nullif({column} + 0, 0), -1)"),
        false => format!("nullif({column} + 0, 0)"),
    };
    let sql = |unit: i64, epoch: i64| {
        let scaled = if unit == 1 { value.clone() } else { format!("{value} / {unit}") };
        let shifted = if epoch == 0 {
            scaled
        } else {
            format!("{scaled} {} {}", if epoch < 0 { '-' } else { '+' }, epoch.abs())
        };
        format!("datetime({shifted}, 'unixepoch')")
    };

    let is_core_data = sample.name.starts_with('Z') && !sample.name.contains(char::is_lowercase);
    if is_named && is_core_data && fit(&(1e6..1.3e9), &|seconds| seconds) {
        return Some(read_by(StorageKind::CoreDataSeconds, sql(1, APPLE_EPOCH)));
    }
    if fit(&RECENT, &|count| count / 1e6 + WEBKIT_EPOCH as f64) {
        return Some(read_by(StorageKind::WebkitMicroseconds, sql(1_000_000, WEBKIT_EPOCH)));
    }
    if is_named && fit(&(-2.3e9..PLAUSIBLE.end), &|days| (days - UNIX_EPOCH_AS_JULIAN_DAY) * 86_400.0) {
        return Some(read_by(StorageKind::JulianDay, format!("datetime({value})")));
    }
    // Ten digits could be anything, and nineteen are often an id, so seconds and nanoseconds need a name.
    let mut kinds =
        UNIX_KINDS.into_iter().filter(|&(_, unit)| is_named || (1_000..=1_000_000).contains(&unit));
    // A count years below zero is a date before 1970, unless many are near zero, as differences are.
    let has_early_dates = |unit: i64| {
        let far_from_zero = numbers.iter().filter(|count| (*count / unit as f64).abs() > YEAR).count();
        is_named
            && far_from_zero * 3 >= numbers.len() * 2
            && numbers.iter().any(|count| PLAUSIBLE.contains(&(-count / unit as f64)))
            && fit(&WITH_EARLY_DATES, &|count| count / unit as f64)
    };
    let (kind, unit) =
        kinds.find(|&(_, unit)| fit(&range, &|count| count / unit as f64) || has_early_dates(unit))?;
    let name = sample.name.to_ascii_lowercase();
    let mut plausible =
        numbers.iter().map(|count| count / unit as f64).filter(|seconds| range.contains(seconds));
    if plausible.all(|seconds| seconds < APPLES_FUTURE) && !name.contains("unix") {
        let note = format!(
            "It counts either from 1970, {}, or from 2001 as Apple's programs do, {}.",
            sql(unit, 0),
            sql(unit, APPLE_EPOCH)
        );
        return Some(Storage { kind, sql: None, note: Some(note) });
    }
    Some(read_by(kind, sql(unit, 0)))
}
