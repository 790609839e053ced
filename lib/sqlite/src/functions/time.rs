//! `strptime()`.

use jiff::{
    Timestamp,
    civil::DateTime,
    fmt::strtime::{self, BrokenDownTime},
    tz::{Offset, TimeZone},
};
use rusqlite::{Connection, Result};

use super::{
    arguments::{FLAGS, failure, text},
    zones::zone,
};

/// Checking a format writes a time in it, which can be many times as long.
const MAX_FORMAT_BYTES: usize = 200;

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("strptime", 2, FLAGS, |call| {
        let (Some(written), Some(format)) = (text(call, 0), text(call, 1)) else { return Ok(None) };
        if format.len() > MAX_FORMAT_BYTES {
            return Err(failure(format!(
                "the format of strptime() is longer than {MAX_FORMAT_BYTES} bytes"
            )));
        }
        match read(written.trim(), format.trim()) {
            // `%Y` also takes the 15 of 8/21/15, for a year of the first century.
            Ok(iso)
                if iso.starts_with("00") && iso.contains('-') && !written.contains(&iso[..4]) =>
            {
                Ok(None)
            }
            Ok(iso) => Ok(Some(iso)),
            Err(_) => check(format.trim()).map(|()| None),
        }
    })
}

/// A format that cannot read what it writes would make every row NULL.
fn check(format: &str) -> Result<()> {
    let example = Timestamp::constant(1_700_000_000, 123_000_000).to_zoned_datetime(TimeZone::UTC);
    let outcome =
        strtime::format(format, &example).and_then(|written| read(written.trim(), format));
    outcome
        .map(drop)
        .map_err(|cause| failure(format!("strptime() can read no time with this format: {cause}")))
}

/// As SQLite's `date()`, `time()` or `datetime()` writes it, by what the format holds.
fn read(written: &str, format: &str) -> std::result::Result<String, jiff::Error> {
    let mut fields = BrokenDownTime::parse(format, written).or_else(|cause| {
        // In C and Python, `%z` also reads +02:00 and Z.
        let numeric = written.strip_suffix('Z').map(|start| format!("{start}+00:00"));
        match format.contains("%z") {
            true => BrokenDownTime::parse(
                format.replace("%z", "%:z"),
                numeric.as_deref().unwrap_or(written),
            ),
            false => Err(cause),
        }
    })?;
    let in_full = |time: DateTime| time.strftime("%Y-%m-%d %H:%M:%S%.f").to_string();
    if fields.timestamp().is_some() || fields.offset().is_some() {
        return Ok(in_full(Offset::UTC.to_datetime(fields.to_timestamp()?)));
    }
    // Without a date or a known zone there is no time in UTC to give.
    let named = fields.iana_time_zone().map(|name| {
        zone(name).ok_or_else(|| jiff::Error::from_args(format_args!("no time zone {name}")))
    });
    if let Some(zone) = named.transpose()? {
        return Ok(in_full(Offset::UTC.to_datetime(zone.to_timestamp(fields.to_datetime()?)?)));
    }
    let has_time =
        fields.hour().is_some() || fields.minute().is_some() || fields.second().is_some();
    let has_date = fields.year().or(fields.iso_week_year()).is_some()
        || fields.month().or(fields.day()).is_some();
    if has_time && !has_date {
        return Ok(fields.to_time()?.to_string());
    }
    if fields.month().is_some() && fields.day().is_none() {
        fields.set_day(Some(1))?;
    }
    Ok(if has_time { in_full(fields.to_datetime()?) } else { fields.to_date()?.to_string() })
}
