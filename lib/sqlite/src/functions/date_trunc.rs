//! The SQL function `date_trunc()`, which gives the start of a time's year, month or other unit.
#![allow(unsafe_code)]

use jiff::{
    ToSpan,
    civil::{Date, DateTime},
};
use rusqlite::{Connection, Result, functions::Context, types::ValueRef};

use super::arguments::{PURE_FUNCTION_FLAGS, function_error, text_argument};

/// A unit of time whose start `date_trunc()` can give.
#[derive(Clone, Copy)]
enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
}

/// Each unit with its name in SQL.
const UNITS: [(&str, Unit); 7] = [
    ("year", Unit::Year),
    ("quarter", Unit::Quarter),
    ("month", Unit::Month),
    ("week", Unit::Week),
    ("day", Unit::Day),
    ("hour", Unit::Hour),
    ("minute", Unit::Minute),
];

/// Registers the SQL function `date_trunc()` on a connection.
pub(super) fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("date_trunc", 2, PURE_FUNCTION_FLAGS, date_trunc)
}

/// The SQL function `date_trunc(unit, x)`. It gives NULL wherever `datetime(x)` does.
fn date_trunc(call: &mut Context) -> Result<Option<String>> {
    let name = text_argument(call, 0).unwrap_or_default();
    let Some(&(_, unit)) = UNITS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)) else {
        return Err(function_error(
            "the first argument of date_trunc() is 'year', 'quarter', 'month', 'week', 'day', \
             'hour' or 'minute'"
                .into(),
        ));
    };
    let time = match call.get_raw(1) {
        ValueRef::Null => None,
        ValueRef::Text(text) if has_plain_iso_shape(text) => match parse_plain_iso(text) {
            Some(time) => Some(time),
            None => read_with_sqlite(call)?,
        },
        _ => read_with_sqlite(call)?,
    };
    Ok(time.and_then(|time| start_of(unit, time)))
}

/// Whether a text looks like `2026-03-14` or `2026-03-14 15:09:26`, with a space or a `T`, and
/// perhaps with a fraction or a `Z`. Nearly all stored times do, and they are read without SQLite.
fn has_plain_iso_shape(text: &[u8]) -> bool {
    match text {
        [_, _, _, _, b'-', _, _, b'-', _, _] => true,
        [
            _,
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b' ' | b'T',
            _,
            _,
            b':',
            _,
            _,
            b':',
            b'0'..=b'5',
            _,
            rest @ ..,
        ] => match rest.strip_suffix(b"Z").unwrap_or(rest) {
            [] => true,
            [b'.', fraction @ ..] => fraction.iter().all(u8::is_ascii_digit),
            _ => false,
        },
        _ => false,
    }
}

/// Reads a text of the plain ISO shape. Returns `None` for one such as `2026-02-30`, to which
/// SQLite gives a meaning of its own.
fn parse_plain_iso(text: &[u8]) -> Option<DateTime> {
    str::from_utf8(text.strip_suffix(b"Z").unwrap_or(text)).ok()?.parse().ok()
}

/// Reads the time argument with SQLite's own `datetime()`, so that an offset, a Julian day, `'now'`
/// and every other form mean just what they mean there.
fn read_with_sqlite(call: &Context) -> Result<Option<DateTime>> {
    // SAFETY: the connection is used only within this call, and on this thread.
    let db = unsafe { call.get_connection() }?;
    let argument = call.get_raw(1);
    let text: Option<String> = db.query_row("SELECT datetime(?1)", [argument], |row| row.get(0))?;
    Ok(text.and_then(|text| DateTime::strptime("%Y-%m-%d %H:%M:%S", text).ok()))
}

/// Writes the start of the unit that holds `time`, as `date()` or `datetime()` would.
fn start_of(unit: Unit, time: DateTime) -> Option<String> {
    let day = time.date();
    let first_day = match unit {
        Unit::Year => day.first_of_year(),
        Unit::Quarter => Date::new(day.year(), (day.month() - 1) / 3 * 3 + 1, 1).ok()?,
        Unit::Month => day.first_of_month(),
        Unit::Week => day.checked_sub(day.weekday().to_monday_zero_offset().days()).ok()?,
        Unit::Day | Unit::Hour | Unit::Minute => day,
    };
    let sign = if first_day.year() < 0 { "-" } else { "" };
    let (year, month) = (first_day.year().abs(), first_day.month());
    let date = format!("{sign}{year:04}-{month:02}-{:02}", first_day.day());
    Some(match unit {
        Unit::Hour => format!("{date} {:02}:00:00", time.hour()),
        Unit::Minute => format!("{date} {:02}:{:02}:00", time.hour(), time.minute()),
        _ => date,
    })
}
