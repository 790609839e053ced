//! Dates that are written in another way than SQLite's functions read.

use jiff::fmt::strtime::BrokenDownTime;
use shop_sql_wire::replies::{Storage, StorageKind};

use super::sample::{Sample, Value, are_most, iso_separator, read_by};

#[rustfmt::skip]
const DATES: &[&str] = &[
    "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%y/%m/%d", "%m-%d-%Y", "%d-%m-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y:%m:%d",
    "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%a, %d %b %Y", "%Y%m%d",
    // Only with a time that SQLite does not read.
    "%Y-%m-%d",
];
#[rustfmt::skip]
const TIMES: &[&str] = &[
    "", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", ", %I:%M:%S %p", ":%H:%M:%S %z", "T%H%M%SZ", "%H%M%S",
    " %H:%M:%S%.f %z", " %H:%M:%S%.f%z", "T%H:%M:%S%.f%z", " %H:%M:%S%.f UTC", " %H:%M:%S GMT", " %H:%M:%S%.f %z UTC",
];

pub fn judge(sample: &Sample) -> Option<Storage> {
    let is_named = sample.is_named_as_a_time();
    if !is_named && sample.is_named_as_something_else() {
        return None;
    }
    let as_text = |value: &Value| match value {
        Value::Integer(digits) if is_named => Some(digits.to_string()),
        // Eight digits could be anything, so they need a name.
        Value::Text(text) if is_named || value.number().is_none() => Some(text.trim().to_owned()),
        _ => None,
    };
    let texts: Vec<String> = sample.real_values().into_iter().map(as_text).collect::<Option<_>>()?;
    let could_be_one = |text: &&String| {
        (6..50).contains(&text.len()) && text.bytes().filter(u8::is_ascii_digit).count() >= 4
    };
    if !are_most(texts.iter().filter(could_be_one).count(), texts.len()) {
        return None;
    }
    // A column that two programs filled can hold both.
    let (iso, texts): (Vec<String>, Vec<String>) = texts.into_iter().partition(|text| is_iso(text));
    if texts.is_empty() {
        return None;
    }
    let formats = DATES.iter().flat_map(|date| TIMES.iter().map(move |time| format!("{date}{time}")));
    let candidates = formats.filter(|format| texts.iter().take(3).any(|text| fits(text, format)));
    let counted: Vec<(usize, String)> =
        candidates.map(|format| (texts.iter().filter(|text| fits(text, &format)).count(), format)).collect();
    let best = counted.iter().map(|&(count, _)| count).max().filter(|&count| are_most(count, texts.len()))?;
    let column = sample.column();
    let sql = |format: &str| match iso.is_empty() {
        true => format!("datetime(strptime({column}, '{format}'))"),
        false => format!("datetime(coalesce(strptime({column}, '{format}'), {column}))"),
    };
    let winner =
        |start: &str| counted.iter().find(|(count, format)| *count == best && format.starts_with(start));
    if let (Some((_, month_first)), Some((_, day_first))) = (winner("%m"), winner("%d")) {
        let note =
            format!("Either the month comes first, {}, or the day, {}.", sql(month_first), sql(day_first));
        return Some(Storage { kind: StorageKind::DateText, sql: None, note: Some(note) });
    }
    if let (Some((_, year_first)), Some((_, day_first))) = (winner("%y"), winner("%d")) {
        let note =
            format!("Either the year comes first, {}, or the day, {}.", sql(year_first), sql(day_first));
        return Some(Storage { kind: StorageKind::DateText, sql: None, note: Some(note) });
    }
    Some(read_by(StorageKind::DateText, sql(&winner("")?.1)))
}

fn fits(text: &str, format: &str) -> bool {
    let date = BrokenDownTime::parse(format, text).and_then(|fields| fields.to_date());
    let has_all_digits =
        !format.starts_with("%Y%m") || text.bytes().take(8).filter(u8::is_ascii_digit).count() == 8;
    has_all_digits && date.is_ok_and(|date| (1800..2200).contains(&date.year()))
}

/// As SQLite's date functions read it, with a zone such as `+01:00` or without.
fn is_iso(text: &str) -> bool {
    let bytes = text.as_bytes();
    let has_date = text.get(..10).is_some_and(|date| fits(date, "%Y-%m-%d"));
    let has_time_or_ends = bytes.len() == 10 || iso_separator(text).is_some();
    let has_other_zone = matches!(bytes.get(11..), Some([.., b'+' | b'-', _, _, _, b'0'..=b'9']))
        || text.ends_with(['C', 'T', 'M']);
    has_date && has_time_or_ends && !has_other_zone
}
