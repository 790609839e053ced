//! The SQL function `convert_tz()`, and the look-up of time zones. The zones are built into the
//! program, because a worker can open no file.

use jiff::{
    civil::date,
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::{TimeZone, TimeZoneDatabase},
};
use rusqlite::{Connection, Result, functions::Context, types::ValueRef};
use shop_sql_messages::failure::truncate_with_mark;

use super::arguments::{PURE_FUNCTION_FLAGS, function_error, text_argument};

/// How much of an unknown time zone's name an error message repeats.
const MAX_QUOTED_NAME_LENGTH: usize = 100;

/// Registers the SQL function `convert_tz()` on a connection.
pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("convert_tz", 3, PURE_FUNCTION_FLAGS, convert_tz)
}

/// Looks up a time zone by its IANA name, such as `Europe/Paris`, or by its offset, such as
/// `+02:00`.
pub fn find_time_zone(name: &str) -> Option<TimeZone> {
    let offset =
        |format: &str| BrokenDownTime::parse(format, name).ok()?.offset().map(TimeZone::fixed);
    match name {
        "Z" => Some(TimeZone::UTC),
        _ if name.starts_with(['+', '-']) => ["%:z", "%z", "%:::z"].into_iter().find_map(offset),
        _ => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()),
    }
}

/// The SQL function `convert_tz(time, from, to)`, which converts a time from one time zone to
/// another.
fn convert_tz(call: &mut Context) -> Result<Option<String>> {
    let (Some(written), Some(from), Some(to)) =
        (text_argument(call, 0), text_argument(call, 1), text_argument(call, 2))
    else {
        return Ok(None);
    };
    let zone_argument = |argument: i32, name: &str| {
        let name = name.trim();
        let unknown = || {
            function_error(format!(
                "convert_tz() knows no time zone {}",
                truncate_with_mark(name, MAX_QUOTED_NAME_LENGTH)
            ))
        };
        call.get_or_create_aux(argument, |_| find_time_zone(name).ok_or_else(unknown))
    };
    let from = zone_argument(1, &from)?;
    let to = zone_argument(2, &to)?;
    // A number is refused because it could count days or seconds, and 'now' because this function
    // never reads the clock.
    if !matches!(call.get_raw(0), ValueRef::Text(_)) || written.eq_ignore_ascii_case("now") {
        return Err(function_error(
            "convert_tz() takes a time as text, such as datetime('now') or datetime(x, 'unixepoch')".into(),
        ));
    }
    Ok(convert_between_zones(&written, &from, &to))
}

/// Converts a time in ISO format to the zone `to`. The time is in the zone `from` unless it gives
/// its own offset or zone. Returns `None` if the text is not a valid time.
fn convert_between_zones(written: &str, from: &TimeZone, to: &TimeZone) -> Option<String> {
    // SQLite allows a space before the offset, and `jiff` does not.
    let written = written.trim().replace(" +", "+").replace(" -", "-").replace(" Z", "Z");
    let pieces = Pieces::parse(&written).ok()?;
    let own = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (Some(offset), _) => TimeZone::fixed(offset),
        (None, Some(_)) => pieces.to_time_zone_with(&TimeZoneDatabase::bundled()).ok()??,
        (None, None) => from.clone(),
    };
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    // A timestamp cannot hold the 9999-12-31 that programs write for "never", so such a time is
    // converted with the offsets of 9999-12-01.
    let near = time.min(date(9999, 12, 1).into());
    let converted =
        to.to_datetime(own.to_timestamp(near).ok()?).checked_add(time.duration_since(near)).ok()?;
    Some(converted.strftime("%Y-%m-%d %H:%M:%S").to_string())
}
