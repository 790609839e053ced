//! The SQL function `strptime()`, which reads a date or a time in a given format.

use jiff::{
    Timestamp,
    civil::DateTime,
    fmt::strtime::{self, BrokenDownTime},
    tz::{Offset, TimeZone},
};
use rusqlite::{Connection, Result, functions::Context};

use super::{
    arguments::{PURE_FUNCTION_FLAGS, function_error, text_argument},
    zones::find_time_zone,
};

/// The longest format that `strptime()` accepts. Checking a format writes a time in it, and that
/// text can be many times as long as the format.
const MAX_FORMAT_BYTES: usize = 200;

/// Registers the SQL function `strptime()` on a connection.
pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("strptime", 2, PURE_FUNCTION_FLAGS, strptime)
}

/// The SQL function `strptime(text, format)`. It gives the time in SQLite's own format, or NULL if
/// the text does not match. A format that could match no text is an error.
fn strptime(call: &mut Context) -> Result<Option<String>> {
    let (Some(written), Some(format)) = (text_argument(call, 0), text_argument(call, 1)) else {
        return Ok(None);
    };
    if format.len() > MAX_FORMAT_BYTES {
        return Err(function_error(format!(
            "the format of strptime() is longer than {MAX_FORMAT_BYTES} bytes"
        )));
    }
    let Ok(iso) = parse_to_iso(written.trim(), format.trim()) else {
        check_format(format.trim())?;
        return Ok(None);
    };
    Ok(if has_short_year(&written, &iso) { None } else { Some(iso) })
}

/// Whether `strptime(written, format)` gives a time, and not NULL.
pub fn strptime_reads(written: &str, format: &str) -> bool {
    parse_to_iso(written.trim(), format.trim()).is_ok_and(|iso| !has_short_year(written, &iso))
}

/// Whether `%Y` took the 15 of 8/21/15 for a year of the first century, which is never meant. `iso`
/// is what `written` was read as.
fn has_short_year(written: &str, iso: &str) -> bool {
    iso.starts_with("00") && iso.contains('-') && !written.contains(&iso[..4])
}

/// Fails if a `strptime()` format cannot read a time that was written in that same format. Such a
/// format would make every row NULL.
fn check_format(format: &str) -> Result<()> {
    let example = Timestamp::constant(1_700_000_000, 123_000_000).to_zoned_datetime(TimeZone::UTC);
    let outcome =
        strtime::format(format, &example).and_then(|written| parse_to_iso(written.trim(), format));
    outcome.map(drop).map_err(|cause| {
        function_error(format!("strptime() can read no time with this format: {cause}"))
    })
}

/// Reads a time in `format`, and writes it as SQLite's `date()`, `time()` or `datetime()` would,
/// depending on which fields the format has. A time with an offset or a zone is converted to UTC.
fn parse_to_iso(written: &str, format: &str) -> std::result::Result<String, jiff::Error> {
    let mut fields = parse_time_fields(written, format)?;
    let in_full = |time: DateTime| time.strftime("%Y-%m-%d %H:%M:%S%.f").to_string();
    if fields.timestamp().is_some() || fields.offset().is_some() {
        return Ok(in_full(Offset::UTC.to_datetime(fields.to_timestamp()?)));
    }
    if let Some(name) = fields.iana_time_zone() {
        // An unknown zone or a missing date is an error, since there is then no time in UTC to
        // give.
        let Some(zone) = find_time_zone(name) else {
            return Err(jiff::Error::from_args(format_args!("no time zone {name}")));
        };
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

/// Reads the fields of a time in `format`. As in C and Python, `%z` also reads `+02:00` and `Z`.
fn parse_time_fields(
    written: &str,
    format: &str,
) -> std::result::Result<BrokenDownTime, jiff::Error> {
    let parsed = BrokenDownTime::parse(format, written);
    if parsed.is_ok() || !format.contains("%z") {
        return parsed;
    }
    let with_numeric_offset = match written.strip_suffix('Z') {
        Some(start) => format!("{start}+00:00"),
        None => written.to_owned(),
    };
    BrokenDownTime::parse(format.replace("%z", "%:z"), with_numeric_offset)
}
