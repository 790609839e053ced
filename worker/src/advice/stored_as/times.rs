//! Times that are stored as numbers.

use std::ops::Range;

use shop_sql_messages::replies::{Storage, StorageKind};

use super::{
    date_text::is_iso,
    sample::{Sample, Value, are_most, in_doubt, read_by},
};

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
const DOTNET_EPOCH: i64 = -62_135_596_800;
const UNIX_EPOCH_AS_JULIAN_DAY: f64 = 2_440_587.5;

const UNIX_KINDS: [(StorageKind, i64); 4] = [
    (StorageKind::UnixSeconds, 1),
    (StorageKind::UnixMilliseconds, 1_000),
    (StorageKind::UnixMicroseconds, 1_000_000),
    (StorageKind::UnixNanoseconds, 1_000_000_000),
];

pub fn judge(sample: &Sample) -> Option<Storage> {
    // A column that two programs filled can hold both.
    let (iso, others): (Vec<&Value>, Vec<&Value>) =
        sample.real_values().into_iter().partition(|value| value.text().is_some_and(is_iso));
    let all: Vec<f64> = others.into_iter().map(Value::number).collect::<Option<_>>()?;
    // Programs write 0 or -1 for "never".
    let numbers: Vec<f64> =
        all.iter().copied().filter(|&number| number != 0.0 && number != -1.0).collect();
    let is_named = sample.is_named_as_a_time() || !iso.is_empty();
    let differ = numbers.iter().any(|&number| number != numbers[0]);
    if !is_named && (sample.is_named_as_no_time() || numbers.len() < 5 || !differ) {
        return None;
    }
    let column = sample.column();
    let value = match sample.is_clean() && numbers.len() == all.len() {
        true => column,
        false if all.contains(&-1.0) => format!("nullif(nullif({column} + 0, 0), -1)"),
        false => format!("nullif({column} + 0, 0)"),
    };
    let counts = Counts { sample, numbers, value, is_named, is_among_iso_text: !iso.is_empty() };
    counts
        .since_another_epoch()
        .or_else(|| counts.in_several_units())
        .or_else(|| counts.since_1970())
}

struct Counts<'a> {
    sample: &'a Sample,
    numbers: Vec<f64>,
    /// The SQL for one of them.
    value: String,
    is_named: bool,
    is_among_iso_text: bool,
}

impl Counts<'_> {
    fn within(&self, range: &Range<f64>, as_unix_seconds: impl Fn(f64) -> f64) -> usize {
        self.numbers.iter().filter(|&&number| range.contains(&as_unix_seconds(number))).count()
    }

    fn fit(&self, range: &Range<f64>, as_unix_seconds: impl Fn(f64) -> f64) -> bool {
        are_most(self.within(range, as_unix_seconds), self.numbers.len())
    }

    fn datetime(&self, arguments: &str) -> String {
        let column = self.sample.column();
        match self.is_among_iso_text {
            true => format!(
                "iif({column} LIKE '____-__-__%', datetime({column}), datetime({arguments}))"
            ),
            false => format!("datetime({arguments})"),
        }
    }

    fn sql(&self, unit: i64, epoch: i64) -> String {
        let scaled = if unit == 1 { String::new() } else { format!(" / {unit}") };
        let shifted = match epoch {
            0 => String::new(),
            ..0 => format!(" - {}", -epoch),
            _ => format!(" + {epoch}"),
        };
        self.datetime(&format!("{}{scaled}{shifted}, 'unixepoch'", self.value))
    }

    fn since_another_epoch(&self) -> Option<Storage> {
        let name = &self.sample.name;
        let is_core_data = name.starts_with('Z') && !name.contains(char::is_lowercase);
        if self.is_named && is_core_data && self.fit(&(1e6..1.3e9), |seconds| seconds) {
            return Some(read_by(StorageKind::CoreDataSeconds, self.sql(1, APPLE_EPOCH)));
        }
        if self.fit(&RECENT, |count| count / 1e6 + WEBKIT_EPOCH as f64) {
            return Some(read_by(
                StorageKind::WebkitMicroseconds,
                self.sql(1_000_000, WEBKIT_EPOCH),
            ));
        }
        if self.is_named
            && self
                .fit(&(-2.3e9..PLAUSIBLE.end), |days| (days - UNIX_EPOCH_AS_JULIAN_DAY) * 86_400.0)
        {
            return Some(read_by(StorageKind::JulianDay, self.datetime(&self.value)));
        }
        if self.is_named && self.fit(&RECENT, |ticks| ticks / 1e7 + DOTNET_EPOCH as f64) {
            let (ticks, nanoseconds) =
                (self.sql(10_000_000, DOTNET_EPOCH), self.sql(1_000_000_000, 0));
            let note = format!(
                "It counts either .NET's ticks, {ticks}, or nanoseconds that all fall in 1990, {nanoseconds}."
            );
            return Some(in_doubt(StorageKind::UnixNanoseconds, note));
        }
        None
    }

    /// As after a program changed from seconds to milliseconds.
    fn in_several_units(&self) -> Option<Storage> {
        let counted = UNIX_KINDS
            .map(|(kind, unit)| (self.within(&RECENT, |count| count / unit as f64), kind));
        let found = || counted.iter().filter(|&&(count, _)| count > 0);
        if !self.is_named
            || found().count() < 2
            || !are_most(found().map(|(count, _)| count).sum(), self.numbers.len())
        {
            return None;
        }
        let unit = format!(
            "iif({0} + 0 < 1e11, 1, {0} + 0 < 1e14, 1000, {0} + 0 < 1e17, 1000000, 1000000000)",
            self.value
        );
        Some(Storage {
            kind: found().max_by_key(|(count, _)| count)?.1,
            sql: Some(self.datetime(&format!("{} / {unit}, 'unixepoch'", self.value))),
            note: Some("It counts in more than one unit.".into()),
        })
    }

    fn since_1970(&self) -> Option<Storage> {
        let range = match self.is_named {
            true if self.sample.may_lie_far_ahead() => PLAUSIBLE,
            // Durations and sizes spread further.
            true => PLAUSIBLE.start..RECENT.end,
            false => RECENT,
        };
        // Ten digits could be anything, and nineteen are often an id, so seconds and nanoseconds need a name.
        let mut kinds = UNIX_KINDS
            .into_iter()
            .filter(|&(_, unit)| self.is_named || (1_000..=1_000_000).contains(&unit));
        let (kind, unit) = kinds.find(|&(_, unit)| {
            self.fit(&range, |count| count / unit as f64) || self.has_early_dates(unit)
        })?;
        let in_apples_future =
            self.within(&(APPLES_FUTURE..range.end), |count| count / unit as f64);
        if in_apples_future == 0 && !self.sample.name.to_ascii_lowercase().contains("unix") {
            let (unix, apple) = (self.sql(unit, 0), self.sql(unit, APPLE_EPOCH));
            let note = format!(
                "It counts either from 1970, {unix}, or from 2001 as on macOS and iOS, {apple}."
            );
            return Some(in_doubt(kind, note));
        }
        Some(read_by(kind, self.sql(unit, 0)))
    }

    /// A count years below zero is a date before 1970, unless many are near zero, as differences are.
    fn has_early_dates(&self, unit: i64) -> bool {
        let near_zero = self.within(&(-YEAR..YEAR), |count| count / unit as f64);
        self.is_named
            && near_zero * 3 <= self.numbers.len()
            && self.within(&PLAUSIBLE, |count| -count / unit as f64) > 0
            && self.fit(&WITH_EARLY_DATES, |count| count / unit as f64)
    }
}
