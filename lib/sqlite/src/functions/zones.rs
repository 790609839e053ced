//! `convert_tz()`, and the time zones, which are built in because a worker can open no file.

use jiff::{
    civil::date,
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::{TimeZone, TimeZoneDatabase},
};
use rusqlite::{Connection, Result, functions::Context, types::ValueRef};
use shop_sql_messages::failure::cut;

use super::arguments::{FLAGS, failure, text};

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("convert_tz", 3, FLAGS, convert)
}

/// By its IANA name, or its offset such as `+02:00`.
pub fn zone(name: &str) -> Option<TimeZone> {
    let offset =
        |format: &str| BrokenDownTime::parse(format, name).ok()?.offset().map(TimeZone::fixed);
    match name {
        "Z" => Some(TimeZone::UTC),
        _ if name.starts_with(['+', '-']) => ["%:z", "%z", "%:::z"].into_iter().find_map(offset),
        _ => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()),
    }
}

fn convert(call: &mut Context) -> Result<Option<String>> {
    let (Some(written), Some(from), Some(to)) = (text(call, 0), text(call, 1), text(call, 2))
    else {
        return Ok(None);
    };
    let known = |argument: i32, name: &str| {
        let name = name.trim();
        let unknown = || failure(format!("convert_tz() knows no time zone {}", cut(name, 100)));
        call.get_or_create_aux(argument, |_| zone(name).ok_or_else(unknown))
    };
    let (from, to) = (known(1, &from)?, known(2, &to)?);
    // A number could count days or seconds, and this function never reads the clock.
    if !matches!(call.get_raw(0), ValueRef::Text(_)) || written.eq_ignore_ascii_case("now") {
        return Err(failure(
            "convert_tz() takes a time as text, such as datetime('now') or datetime(x, 'unixepoch')".into(),
        ));
    }
    Ok(converted(&written, &from, &to))
}

fn converted(written: &str, from: &TimeZone, to: &TimeZone) -> Option<String> {
    // SQLite reads a space before the offset.
    let written = written.trim().replace(" +", "+").replace(" -", "-").replace(" Z", "Z");
    let pieces = Pieces::parse(&written).ok()?;
    let own = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (Some(offset), _) => TimeZone::fixed(offset),
        (None, Some(_)) => pieces.to_time_zone_with(&TimeZoneDatabase::bundled()).ok()??,
        (None, None) => from.clone(),
    };
    let time = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    // A timestamp cannot hold the 9999-12-31 that programs write for "never", so the offsets are those of a month earlier.
    let near = time.min(date(9999, 12, 1).into());
    let converted =
        to.to_datetime(own.to_timestamp(near).ok()?).checked_add(time.duration_since(near)).ok()?;
    Some(converted.strftime("%Y-%m-%d %H:%M:%S").to_string())
}
