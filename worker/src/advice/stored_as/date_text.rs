//! Detects dates that are stored as text which SQLite's date functions cannot read, or cannot sort.

use std::ops::Range;

use jiff::fmt::strtime::BrokenDownTime;
use shop_sql_messages::replies::{ColumnEncoding, ColumnEncodingKind};
use shop_sql_sqlite::functions::time::strptime_reads;

use super::{
    left_out::noting_left_out_values,
    sample::{
        ColumnSample, SampledValue, ambiguous_storage, is_nearly_all, storage_with_conversion,
    },
    value_kind::iso_time_separator,
};

/// The `strptime` formats that are tried for the date part of a text.
#[rustfmt::skip]
const DATE_FORMATS: &[&str] = &[
    "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%y/%m/%d", "%m-%d-%Y", "%d-%m-%Y", "%d.%m.%Y",
    "%Y/%m/%d", "%Y.%m.%d", "%Y:%m:%d", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d %b %Y",
    "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%a, %d %b %Y", "%a %b %d %Y", "%Y%m%d",
    // An ISO date is tried only on texts whose time of day SQLite does not read.
    "%Y-%m-%d",
];
/// The `strptime` formats that are tried for the time of day after a date. The empty one is for a
/// date alone.
#[rustfmt::skip]
const TIME_OF_DAY_FORMATS: &[&str] = &[
    "", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", ", %I:%M:%S %p", ":%H:%M:%S %z",
    "T%H%M%SZ", "%H%M%S", " %H:%M:%S%.f %z", " %H:%M:%S%.f%z", "T%H:%M:%S%.f%z", " %H:%M:%S%.f UTC",
    " %H:%M:%S GMT", " %H:%M:%S GMT%z", " %H:%M:%S%.f%:::z",
];
/// The `strptime` formats that put the time of day before the year, as C, Twitter and Git do.
const TIME_BEFORE_YEAR_FORMATS: [&str; 3] =
    ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y %z"];
/// A regular expression for a UTC offset and the zone's name after it, as in `+0100 CET`. Its group
/// is the offset, so that SQL can drop the name as `without_zone_name` does.
const OFFSET_AND_ZONE_NAME_REGEX: &str = r"([+-]\d{4}) \D.*";
/// A year of two digits that is read as this year or later is as likely of the century before.
const FIRST_AMBIGUOUS_YEAR: i16 = 2040;
/// A format counts as reading a text only if the year that it finds is in this range.
const PLAUSIBLE_YEARS: Range<i16> = 1800..2200;
/// Only a text whose length in bytes is in this range can be a date.
const DATE_TEXT_LENGTHS: Range<usize> = 6..50;
/// Only a text with at least this many digits can be a date.
const MIN_DIGITS_IN_DATE: usize = 4;
/// A date format is tried on a whole sample only if it reads one of this many first texts.
const TEXTS_FOR_FIRST_TRIAL: usize = 3;

/// Detects a column of dates in a format other than ISO, such as `03/14/2026`, and works out that
/// format.
pub fn detect_non_iso_dates(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let stored_texts = candidate_date_texts(sample)?;
    let has_zone_names = stored_texts.iter().any(|text| without_zone_name(text).len() < text.len());
    let all_texts: Vec<&str> = stored_texts.iter().map(|text| without_zone_name(text)).collect();
    let possible_dates = all_texts.iter().filter(|text| could_be_date(text)).count();
    if !is_nearly_all(possible_dates, all_texts.len()) {
        return None;
    }
    // A column that two programs filled can hold both ISO dates and others.
    let (iso_texts, texts): (Vec<&str>, Vec<&str>) =
        all_texts.into_iter().partition(|text| is_iso_date_or_time(text));

    let column = sample.column_sql();
    let text_sql = if has_zone_names {
        format!("regexp_replace({column}, '{OFFSET_AND_ZONE_NAME_REGEX}', '$1')")
    } else {
        column.clone()
    };
    let has_iso_times = iso_texts.iter().any(|text| iso_time_separator(text).is_some());
    let conversion_sql = |format: &str| {
        // A day that is written as its midnight would not equal `'2026-03-14'`.
        let is_day = DATE_FORMATS.contains(&format) && !has_iso_times;
        let function = if is_day { "date" } else { "datetime" };
        if iso_texts.is_empty() {
            format!("{function}(strptime({text_sql}, '{format}'))")
        } else {
            format!("{function}(coalesce(strptime({text_sql}, '{format}'), {column}))")
        }
    };

    let formats = best_fitting_formats(&texts);
    let with_left_out_values = |storage: ColumnEncoding| {
        noting_left_out_values(storage, sample, |value| {
            let text = match value {
                SampledValue::Text(text) => without_zone_name(text).to_owned(),
                SampledValue::Integer(digits) => digits.to_string(),
                SampledValue::Real(_) | SampledValue::Blob(_) => return false,
            };
            !formats.iter().any(|format| strptime_reads(&text, format))
                && (iso_texts.is_empty() || is_no_time_to_sqlite(value))
        })
    };
    let format_starting_with = |code: &str| formats.iter().find(|format| format.starts_with(code));
    for (code, field) in [("%m", "month"), ("%y", "year")] {
        if let Some(field_first) = format_starting_with(code)
            && let Some(day_first) = format_starting_with("%d")
        {
            let note = format!(
                "Either the {field} comes first, {}, or the day, {}.",
                conversion_sql(field_first),
                conversion_sql(day_first)
            );
            return Some(with_left_out_values(ambiguous_storage(
                ColumnEncodingKind::DateText,
                note,
            )));
        }
    }
    let format = formats.first()?;
    let has_ambiguous_century =
        |text: &&str| parse_year(text, format).is_some_and(|year| year >= FIRST_AMBIGUOUS_YEAR);
    if format.contains("%y") && texts.iter().any(has_ambiguous_century) {
        let note = format!(
            "Its years have two digits. {} reads 00 to 68 as 2000 to 2068: add the modifier '-100 years' where that is too late.",
            conversion_sql(format)
        );
        return Some(with_left_out_values(ambiguous_storage(ColumnEncodingKind::DateText, note)));
    }
    let storage = storage_with_conversion(ColumnEncodingKind::DateText, conversion_sql(format));
    Some(with_left_out_values(storage))
}

/// Whether a value is a text of which SQLite's date functions are certain to make NULL, since it
/// is no number, is not `now`, and starts as neither an ISO date nor a time of day does.
fn is_no_time_to_sqlite(value: &SampledValue) -> bool {
    let Some(text) = value.as_text() else { return false };
    let starts_as_time =
        matches!(text.as_bytes(), [_, _, b':', ..] | [_, _, _, _, b'-', _, _, b'-', _, _, ..]);
    !starts_as_time && value.as_number().is_none() && !text.eq_ignore_ascii_case("now")
}

/// Returns a column's sampled values as texts to try date formats on. Returns `None` if the
/// column's name or one of its values rules out dates.
fn candidate_date_texts(sample: &ColumnSample) -> Option<Vec<String>> {
    let is_named_as_time = sample.is_named_or_typed_as_time();
    if !is_named_as_time && sample.name_rules_out_time() {
        return None;
    }
    let mut texts = Vec::new();
    for value in sample.present_values() {
        // Eight digits could be anything, so they are a date only in a column that is named as one.
        if !is_named_as_time && value.as_number().is_some() {
            return None;
        }
        match value {
            SampledValue::Integer(digits) => texts.push(digits.to_string()),
            SampledValue::Text(text) => texts.push(text.trim().to_owned()),
            SampledValue::Real(_) | SampledValue::Blob(_) => return None,
        }
    }
    Some(texts)
}

/// Whether a text has the length and the digits that any date has. Most columns fail this quick
/// test, so that no format need be tried on them.
fn could_be_date(text: &str) -> bool {
    DATE_TEXT_LENGTHS.contains(&text.len())
        && text.bytes().filter(u8::is_ascii_digit).count() >= MIN_DIGITS_IN_DATE
}

/// Returns the `strptime` formats that read the greatest number of `texts`, provided that this
/// number is nearly all of them.
fn best_fitting_formats(texts: &[&str]) -> Vec<String> {
    if texts.is_empty() {
        return Vec::new();
    }
    let mut formats = Vec::new();
    for date in DATE_FORMATS {
        let mut first_texts = texts.iter().take(TEXTS_FOR_FIRST_TRIAL);
        let starts_some_text =
            first_texts.any(|text| BrokenDownTime::parse_prefix(date, text).is_ok());
        if !starts_some_text {
            continue;
        }
        for time_of_day in TIME_OF_DAY_FORMATS {
            formats.push(format!("{date}{time_of_day}"));
        }
    }
    formats.extend(TIME_BEFORE_YEAR_FORMATS.map(String::from));

    let mut best_formats = Vec::new();
    let mut best_count = 0;
    for format in formats {
        if !texts.iter().take(TEXTS_FOR_FIRST_TRIAL).any(|text| matches_date_format(text, &format))
        {
            continue;
        }
        let count = texts.iter().filter(|text| matches_date_format(text, &format)).count();
        if count > best_count {
            best_count = count;
            best_formats.clear();
        }
        if count == best_count {
            best_formats.push(format);
        }
    }
    if is_nearly_all(best_count, texts.len()) { best_formats } else { Vec::new() }
}

/// Cuts a time's text after its UTC offset, if a zone's name follows as in `+0100 CET`. Go and
/// JavaScript write that name, and no `strptime` format reads it.
fn without_zone_name(text: &str) -> &str {
    let is_offset_before_name = |part: &[u8]| match part {
        [b'+' | b'-', digits @ .., b' ', next] => {
            digits.iter().all(u8::is_ascii_digit) && !next.is_ascii_digit()
        }
        _ => false,
    };
    match text.as_bytes().windows("+0100 C".len()).position(is_offset_before_name) {
        Some(offset_start) => &text[..offset_start + "+0100".len()],
        None => text,
    }
}

/// Whether the `strptime` format `format` reads all of `text` as a date in a plausible year.
fn matches_date_format(text: &str, format: &str) -> bool {
    // Without separators, a date needs all its eight digits. The parser would take fewer.
    if format.starts_with("%Y%m") && text.bytes().take(8).filter(u8::is_ascii_digit).count() < 8 {
        return false;
    }
    parse_year(text, format).is_some_and(|year| PLAUSIBLE_YEARS.contains(&year))
}

/// Reads `text` as a date in the `strptime` format `format`, and returns its year.
fn parse_year(text: &str, format: &str) -> Option<i16> {
    let fields = BrokenDownTime::parse(format, text).ok()?;
    Some(fields.to_date().ok()?.year())
}

/// Whether a text is an ISO date or time that SQLite's date functions read. They read a zone such
/// as `+01:00`, but not `+0100`, `+01`, `UTC`, `GMT` or `PM`.
pub fn is_iso_date_or_time(text: &str) -> bool {
    let date_length = "2026-03-14".len();
    let has_date =
        text.get(..date_length).is_some_and(|date| matches_date_format(date, "%Y-%m-%d"));
    let has_time_or_ends = text.len() == date_length || iso_time_separator(text).is_some();
    let has_offset_without_colon = matches!(
        text.as_bytes().get(date_length + 1..),
        Some([.., b'+' | b'-', _, _, _, b'0'..=b'9'] | [.., b'+' | b'-', _, _])
    );
    let ends_in_word = text.ends_with(['C', 'T', 'M']);
    has_date && has_time_or_ends && !has_offset_without_colon && !ends_in_word
}

/// Detects a column of ISO times that differ in their UTC offset, or in having a `T` or a space.
/// ISO times sort as text, which is their true order only while they are all written alike.
pub fn detect_mixed_iso_times(sample: &ColumnSample) -> Option<ColumnEncoding> {
    let texts: Vec<&str> =
        sample.present_values().into_iter().filter_map(SampledValue::as_text).collect();
    let spellings: Vec<(u8, &str)> =
        texts.iter().filter_map(|text| separator_and_offset(text)).collect();
    if spellings.iter().all(|spelling| *spelling == spellings[0]) {
        return None;
    }
    let iso_count = texts.iter().filter(|text| is_iso_date_or_time(text)).count();
    if !is_nearly_all(iso_count, texts.len()) {
        return None;
    }
    let conversion = format!("datetime({})", sample.column_sql());
    let storage = storage_with_conversion(ColumnEncodingKind::MixedTimes, conversion);
    Some(noting_left_out_values(storage, sample, is_no_time_to_sqlite))
}

/// Returns the `T` or the space in an ISO time, and its UTC offset. A time without an offset has
/// `+00:00`.
fn separator_and_offset(text: &str) -> Option<(u8, &str)> {
    let separator = iso_time_separator(text)?;
    match text.get(text.len() - "+00:00".len()..) {
        Some(offset) if offset.starts_with(['+', '-']) => Some((separator, offset)),
        _ => Some((separator, "+00:00")),
    }
}
