//! Detects times that are stored as numbers: counts of seconds or smaller units since some epoch.
//!
//! Each candidate unit and epoch turns the sampled numbers into Unix seconds. The candidate fits if
//! nearly all of them then fall in a believable range of years. That range is wider if the column's
//! name says that it holds times.

use std::ops::Range;

use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};

use super::{
    date_text::is_iso_date_or_time,
    left_out::noting_left_out_values,
    sample::{ColumnSample, ambiguous_storage, is_nearly_all, storage_with_conversion},
};

/// The years 1976 to 2100, in Unix seconds. Times in a column such as `expires_at` may fall
/// anywhere here.
const YEARS_1976_TO_2100: Range<f64> = 2e8..4.11e9;
/// The years 1900 to 2100, in Unix seconds. Dates of birth may fall anywhere here.
const YEARS_1900_TO_2100: Range<f64> = -2.21e9..YEARS_1976_TO_2100.end;
/// The years 1897 to 2100, in Unix seconds. Julian day numbers are recognized for these years.
const YEARS_1897_TO_2100: Range<f64> = -2.3e9..YEARS_1976_TO_2100.end;
/// The years 2005 to 2040, in Unix seconds. Unless a column's name says that it holds times, only
/// numbers in this range are taken for times.
const YEARS_2005_TO_2040: Range<f64> = 1.1e9..2.21e9;
/// The years 2001 to 2042, in seconds since Apple's epoch. Core Data's times are recognized in this
/// range.
const CORE_DATA_SECONDS_RANGE: Range<f64> = 1e6..1.3e9;
/// A count of seconds below this is ambiguous: it is a time before 2001 if it starts in 1970, and
/// one before 2033 if it starts at Apple's epoch.
const MIN_UNAMBIGUOUS_UNIX_SECONDS: f64 = 1e9;
/// The number of seconds in a year, roughly.
const SECONDS_PER_YEAR: f64 = 3.2e7;
/// The number of seconds in a day.
const SECONDS_PER_DAY: f64 = 86_400.0;
/// Unless a column's name says that it holds times, its sample needs this many numbers to be taken
/// for times.
const MIN_NUMBERS_WITHOUT_TIME_NAME: usize = 5;

/// The start of 1970, from which Unix counts time, in Unix seconds.
const UNIX_EPOCH: i64 = 0;
/// The start of 2001, from which macOS and iOS count time, in Unix seconds.
const APPLE_EPOCH: i64 = 978_307_200;
/// The start of 1601, from which WebKit and Chrome count time, in Unix seconds.
const WEBKIT_EPOCH: i64 = -11_644_473_600;
/// The start of the year 1, from which .NET counts time, in Unix seconds.
const DOTNET_EPOCH: i64 = -62_135_596_800;
/// The start of 1970 as a Julian day number.
const UNIX_EPOCH_AS_JULIAN_DAY: f64 = 2_440_587.5;

/// The number of milliseconds in a second.
const MILLISECONDS_PER_SECOND: i64 = 1_000;
/// The number of microseconds in a second.
const MICROSECONDS_PER_SECOND: i64 = 1_000_000;
/// The number of .NET's ticks in a second. A tick is 100 nanoseconds.
const DOTNET_TICKS_PER_SECOND: i64 = 10_000_000;
/// The number of nanoseconds in a second.
const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// The note on a column whose times count in more than one unit.
const SEVERAL_UNITS_NOTE: &str = "It counts in more than one unit.";
/// A sample of part of a column needs this many times, all at midnight, to be taken for days.
const MIN_MIDNIGHTS_FOR_DAYS: usize = 5;

/// Each unit in which programs count time since 1970, with how many of that unit make a second.
const UNIX_TIME_UNITS: [(ColumnEncodingKind, i64); 4] = [
    (ColumnEncodingKind::UnixSeconds, 1),
    (ColumnEncodingKind::UnixMilliseconds, MILLISECONDS_PER_SECOND),
    (ColumnEncodingKind::UnixMicroseconds, MICROSECONDS_PER_SECOND),
    (ColumnEncodingKind::UnixNanoseconds, NANOSECONDS_PER_SECOND),
];

/// Detects a column of times that are stored as numbers, and works out their unit and their epoch.
pub fn detect_numeric_time(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let candidate = NumericTimeCandidate::from_sample(sample)?;
    let storage = candidate
        .detect_other_epoch()
        .or_else(|| candidate.detect_mixed_unix_units())
        .or_else(|| candidate.detect_unix_time())?;
    Some(noting_left_out_values(storage, sample, |value| {
        value.is_missing_marker() || value.as_number().is_some_and(means_never)
    }))
}

/// Whether a column's times count in more than one unit, so that they do not sort as stored.
pub fn counts_in_several_units(storage: &ColumnEncoding) -> bool {
    storage.note.as_deref().is_some_and(|note| note.starts_with(SEVERAL_UNITS_NOTE))
}

/// Whether a number is one that programs write in place of a time that never came.
fn means_never(number: f64) -> bool {
    number == 0.0 || number == -1.0
}

/// A column of numbers that may be times, with what is needed to test each unit and epoch on it.
struct NumericTimeCandidate<'a> {
    /// The column's name and its sampled values.
    sample: &'a ColumnSample,
    /// The sampled numbers, without 0 and -1, which programs write for "never".
    numbers: Vec<f64>,
    /// The SQL for the column's number, which is NULL where the column holds a marker for "never".
    number_sql: String,
    /// Whether the column's name, its declared type or ISO dates among its values say that it holds
    /// times.
    is_expected_to_hold_times: bool,
    /// Whether some of the column's values are ISO dates, as when two programs have filled the
    /// column.
    has_iso_values: bool,
}

impl<'a> NumericTimeCandidate<'a> {
    /// Collects the numbers of a column's sample. Returns `None` if the column cannot hold numeric
    /// times, or if nothing says that it does and its numbers are too few or all alike.
    fn from_sample(sample: &'a ColumnSample) -> Option<Self> {
        let mut numbers = Vec::new();
        let mut never_markers = Vec::new();
        let mut has_iso_values = false;
        for value in sample.present_values() {
            if value.as_text().is_some_and(is_iso_date_or_time) {
                has_iso_values = true;
                continue;
            }
            let number = value.as_number()?;
            if means_never(number) {
                never_markers.push(number);
            } else {
                numbers.push(number);
            }
        }
        let is_expected_to_hold_times = sample.is_named_or_typed_as_time() || has_iso_values;
        if !is_expected_to_hold_times {
            let are_all_alike = numbers.iter().all(|&number| number == numbers[0]);
            if sample.name_rules_out_time()
                || numbers.len() < MIN_NUMBERS_WITHOUT_TIME_NAME
                || are_all_alike
            {
                return None;
            }
        }
        let column = sample.column_sql();
        let number_sql = if sample.has_no_missing_markers() && never_markers.is_empty() {
            column
        } else if never_markers.contains(&-1.0) {
            format!("nullif(nullif(to_number({column}), 0), -1)")
        } else {
            format!("nullif(to_number({column}), 0)")
        };
        Some(Self { sample, numbers, number_sql, is_expected_to_hold_times, has_iso_values })
    }

    /// Counts the sampled numbers that fall in `range` once `to_seconds` has converted them.
    fn count_in_range(&self, range: &Range<f64>, to_seconds: impl Fn(f64) -> f64) -> usize {
        self.numbers.iter().filter(|&&number| range.contains(&to_seconds(number))).count()
    }

    /// Whether nearly all sampled numbers fall in `range` once `to_seconds` has converted them.
    fn nearly_all_in_range(&self, range: &Range<f64>, to_seconds: impl Fn(f64) -> f64) -> bool {
        is_nearly_all(self.count_in_range(range, to_seconds), self.numbers.len())
    }

    /// Returns the SQL `datetime(arguments)`. If the column also holds ISO dates, the SQL reads
    /// those as they are.
    fn datetime_call_sql(&self, arguments: &str) -> String {
        if !self.has_iso_values {
            return format!("datetime({arguments})");
        }
        let column = self.sample.column_sql();
        format!("iif({column} LIKE '____-__-__%', datetime({column}), datetime({arguments}))")
    }

    /// Returns SQL that converts the column to ISO text, if it counts in the given unit since
    /// `epoch`. `epoch` is in Unix seconds.
    fn conversion_sql(&self, units_per_second: i64, epoch: i64) -> String {
        let mut unix_seconds = self.number_sql.clone();
        if units_per_second != 1 {
            unix_seconds += &format!(" / {units_per_second}");
        }
        if epoch < 0 {
            unix_seconds += &format!(" - {}", -epoch);
        } else if epoch > 0 {
            unix_seconds += &format!(" + {epoch}");
        }
        let arguments = format!("{unix_seconds}, 'unixepoch'");
        // Every epoch starts at a midnight.
        let units_per_day = SECONDS_PER_DAY * units_per_second as f64;
        self.date_or_datetime_call_sql(&arguments, |number| number % units_per_day == 0.0)
    }

    /// Returns the SQL `date(arguments)` if the column holds days, of which `is_whole_day` is true,
    /// and otherwise the SQL that reads its times.
    fn date_or_datetime_call_sql(
        &self,
        arguments: &str,
        is_whole_day: impl Fn(f64) -> bool,
    ) -> String {
        let has_seen_enough =
            self.sample.covers_whole_column || self.numbers.len() >= MIN_MIDNIGHTS_FOR_DAYS;
        let are_days = self.numbers.iter().all(|&number| is_whole_day(number));
        if has_seen_enough && are_days && !self.has_iso_values {
            format!("date({arguments})")
        } else {
            self.datetime_call_sql(arguments)
        }
    }

    /// Detects times that do not count from 1970: those of Core Data, WebKit and .NET, and Julian
    /// days.
    fn detect_other_epoch(&self) -> Option<ColumnEncoding> {
        let name = &self.sample.column_name;
        let has_core_data_name = name.starts_with('Z') && !name.contains(char::is_lowercase);
        if self.is_expected_to_hold_times
            && has_core_data_name
            && self.nearly_all_in_range(&CORE_DATA_SECONDS_RANGE, |seconds| seconds)
        {
            let conversion = self.conversion_sql(1, APPLE_EPOCH);
            return Some(storage_with_conversion(ColumnEncodingKind::CoreDataSeconds, conversion));
        }
        if self.nearly_all_in_range(
            &YEARS_2005_TO_2040,
            to_unix_seconds(MICROSECONDS_PER_SECOND, WEBKIT_EPOCH),
        ) {
            let conversion = self.conversion_sql(MICROSECONDS_PER_SECOND, WEBKIT_EPOCH);
            return Some(storage_with_conversion(
                ColumnEncodingKind::WebkitMicroseconds,
                conversion,
            ));
        }
        if !self.is_expected_to_hold_times {
            return None;
        }
        let from_julian_day = |day: f64| (day - UNIX_EPOCH_AS_JULIAN_DAY) * SECONDS_PER_DAY;
        if self.nearly_all_in_range(&YEARS_1897_TO_2100, from_julian_day) {
            let conversion =
                self.date_or_datetime_call_sql(&self.number_sql, |day| day.fract() == 0.5);
            return Some(storage_with_conversion(ColumnEncodingKind::JulianDay, conversion));
        }
        if self.nearly_all_in_range(
            &YEARS_2005_TO_2040,
            to_unix_seconds(DOTNET_TICKS_PER_SECOND, DOTNET_EPOCH),
        ) {
            let ticks = self.conversion_sql(DOTNET_TICKS_PER_SECOND, DOTNET_EPOCH);
            let nanoseconds = self.conversion_sql(NANOSECONDS_PER_SECOND, UNIX_EPOCH);
            let note = format!(
                "It counts either .NET's ticks, {ticks}, or nanoseconds that all fall in 1990, {nanoseconds}."
            );
            return Some(ambiguous_storage(ColumnEncodingKind::UnixNanoseconds, note));
        }
        None
    }

    /// Detects Unix times in more than one unit, as after a program changed from seconds to
    /// milliseconds.
    fn detect_mixed_unix_units(&self) -> Option<ColumnEncoding> {
        if !self.is_expected_to_hold_times {
            return None;
        }
        let mut count_by_unit = Vec::new();
        for (kind, units_per_second) in UNIX_TIME_UNITS {
            let count = self
                .count_in_range(&YEARS_2005_TO_2040, to_unix_seconds(units_per_second, UNIX_EPOCH));
            if count > 0 {
                count_by_unit.push((kind, count));
            }
        }
        let total = count_by_unit.iter().map(|(_, count)| count).sum();
        if count_by_unit.len() < 2 || !is_nearly_all(total, self.numbers.len()) {
            return None;
        }
        let (commonest_kind, _) = count_by_unit.into_iter().max_by_key(|&(_, count)| count)?;
        let number = &self.number_sql;
        let units_per_second = format!(
            "iif({number} + 0 < 1e11, 1, {number} + 0 < 1e14, 1000, {number} + 0 < 1e17, 1000000, 1000000000)"
        );
        Some(ColumnEncoding {
            kind: commonest_kind,
            sql: Some(
                self.datetime_call_sql(&format!("{number} / {units_per_second}, 'unixepoch'")),
            ),
            note: Some(SEVERAL_UNITS_NOTE.into()),
        })
    }

    /// Detects times that count in one unit since 1970. If they could as well count from Apple's
    /// epoch, the result gives both readings.
    fn detect_unix_time(&self) -> Option<ColumnEncoding> {
        let years = if !self.is_expected_to_hold_times {
            YEARS_2005_TO_2040
        } else if self.sample.name_allows_far_future() {
            YEARS_1976_TO_2100
        } else {
            // The years after 2040 are left out, because durations and sizes spread that far.
            YEARS_1976_TO_2100.start..YEARS_2005_TO_2040.end
        };
        let fits = |&(kind, units_per_second): &(ColumnEncodingKind, i64)| {
            // Ten digits could be anything, and nineteen are often an id, so these units need a
            // name.
            let needs_name = matches!(
                kind,
                ColumnEncodingKind::UnixSeconds | ColumnEncodingKind::UnixNanoseconds
            );
            if needs_name && !self.is_expected_to_hold_times {
                return false;
            }
            self.nearly_all_in_range(&years, to_unix_seconds(units_per_second, UNIX_EPOCH))
                || self.fits_with_dates_before_1970(units_per_second)
        };
        let (kind, units_per_second) = UNIX_TIME_UNITS.into_iter().find(fits)?;

        let since_1970 = self.conversion_sql(units_per_second, UNIX_EPOCH);
        let too_late_for_apple = self.count_in_range(
            &(MIN_UNAMBIGUOUS_UNIX_SECONDS..years.end),
            to_unix_seconds(units_per_second, UNIX_EPOCH),
        );
        if too_late_for_apple > 0 || self.sample.column_name.to_ascii_lowercase().contains("unix") {
            return Some(storage_with_conversion(kind, since_1970));
        }
        let since_2001 = self.conversion_sql(units_per_second, APPLE_EPOCH);
        let note = format!(
            "It counts either from 1970, {since_1970}, or from 2001 as on macOS and iOS, {since_2001}."
        );
        Some(ambiguous_storage(kind, note))
    }

    /// Whether the numbers are Unix times in the given unit, of which some lie years before 1970.
    /// They are not if over a third lie within a year of zero, as differences of times do.
    fn fits_with_dates_before_1970(&self, units_per_second: i64) -> bool {
        let to_seconds = to_unix_seconds(units_per_second, UNIX_EPOCH);
        let near_zero = self.count_in_range(&(-SECONDS_PER_YEAR..SECONDS_PER_YEAR), to_seconds);
        let years_before_1970 =
            self.count_in_range(&YEARS_1976_TO_2100, |number| -to_seconds(number));
        self.is_expected_to_hold_times
            && near_zero * 3 <= self.numbers.len()
            && years_before_1970 > 0
            && self.nearly_all_in_range(&YEARS_1900_TO_2100, to_seconds)
    }
}

/// Returns a function that converts a count in the given unit since `epoch` to seconds since 1970.
fn to_unix_seconds(units_per_second: i64, epoch: i64) -> impl Fn(f64) -> f64 + Copy {
    move |count| count / units_per_second as f64 + epoch as f64
}
