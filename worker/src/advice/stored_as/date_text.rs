//! Dates that are written in another way than SQLite's functions read.

use jiff::fmt::strtime::BrokenDownTime;
use shop_sql_messages::replies::{Storage, StorageKind};

use super::sample::{Sample, Value, are_most, in_doubt, iso_separator, read_by};

#[rustfmt::skip]
const DATES: &[&str] = &[
    "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%y/%m/%d", "%m-%d-%Y", "%d-%m-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y:%m:%d",
    "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%a, %d %b %Y", "%a %b %d %Y", "%Y%m%d",
    // Only with a time that SQLite does not read.
    "%Y-%m-%d",
];
#[rustfmt::skip]
const TIMES: &[&str] = &[
    "", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", ", %I:%M:%S %p", ":%H:%M:%S %z", "T%H%M%SZ", "%H%M%S",
    " %H:%M:%S%.f %z", " %H:%M:%S%.f%z", "T%H:%M:%S%.f%z", " %H:%M:%S%.f UTC", " %H:%M:%S GMT", " %H:%M:%S GMT%z", " %H:%M:%S%.f%:::z",
];
/// With the time before the year, as C, Twitter and Git write it.
const WHOLE_FORMATS: [&str; 3] =
    ["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y %z"];
/// What `without_zone_name` drops, for `regexp_replace`.
const ZONE_NAME: &str = r"([+-]\d{4}) \D.*";
/// A year of two digits that is read as this or later is as likely of the century before.
const DOUBTFUL_YEAR: i16 = 2040;

pub fn judge(sample: &Sample) -> Option<Storage> {
    let is_named = sample.is_named_as_a_time();
    if !is_named && sample.is_named_as_no_time() {
        return None;
    }
    let as_text = |value: &Value| match value {
        Value::Integer(digits) if is_named => Some(digits.to_string()),
        // Eight digits could be anything, so they need a name.
        Value::Text(text) if is_named || value.number().is_none() => Some(text.trim().to_owned()),
        _ => None,
    };
    let texts: Vec<String> =
        sample.real_values().into_iter().map(as_text).collect::<Option<_>>()?;
    let has_zone_names = texts.iter().any(|text| without_zone_name(text).len() < text.len());
    let texts: Vec<&str> = texts.iter().map(|text| without_zone_name(text)).collect();
    let could_be_one = |text: &&&str| {
        (6..50).contains(&text.len()) && text.bytes().filter(u8::is_ascii_digit).count() >= 4
    };
    if !are_most(texts.iter().filter(could_be_one).count(), texts.len()) {
        return None;
    }
    // A column that two programs filled can hold both.
    let (iso, texts): (Vec<&str>, Vec<&str>) = texts.into_iter().partition(|text| is_iso(text));
    let column = sample.column();
    let written = match has_zone_names {
        true => format!("regexp_replace({column}, '{ZONE_NAME}', '$1')"),
        false => column.clone(),
    };
    let sql = |format: &str| match iso.is_empty() {
        true => format!("datetime(strptime({written}, '{format}'))"),
        false => format!("datetime(coalesce(strptime({written}, '{format}'), {column}))"),
    };
    let formats = best_formats(&texts);
    let winner = |start: &str| formats.iter().find(|format| format.starts_with(start));
    for (start, part) in [("%m", "month"), ("%y", "year")] {
        if let (Some(other_first), Some(day_first)) = (winner(start), winner("%d")) {
            let note = format!(
                "Either the {part} comes first, {}, or the day, {}.",
                sql(other_first),
                sql(day_first)
            );
            return Some(in_doubt(StorageKind::DateText, note));
        }
    }
    let format = formats.first()?;
    let is_doubtful = |text: &&str| year_of(text, format).is_some_and(|year| year >= DOUBTFUL_YEAR);
    if format.contains("%y") && texts.iter().any(is_doubtful) {
        let note = format!(
            "Its years have two digits. {} reads 00 to 68 as 2000 to 2068: add the modifier '-100 years' where that is too late.",
            sql(format)
        );
        return Some(in_doubt(StorageKind::DateText, note));
    }
    Some(read_by(StorageKind::DateText, sql(format)))
}

/// Those that read the most of the texts, if that is most of them.
fn best_formats(texts: &[&str]) -> Vec<String> {
    if texts.is_empty() {
        return Vec::new();
    }
    let combined =
        DATES.iter().flat_map(|date| TIMES.iter().map(move |time| format!("{date}{time}")));
    let formats = combined.chain(WHOLE_FORMATS.map(String::from));
    let candidates = formats.filter(|format| texts.iter().take(3).any(|text| fits(text, format)));
    let counted: Vec<(usize, String)> = candidates
        .map(|format| (texts.iter().filter(|text| fits(text, &format)).count(), format))
        .collect();
    let best =
        counted.iter().map(|&(count, _)| count).max().filter(|&count| are_most(count, texts.len()));
    counted
        .into_iter()
        .filter(|&(count, _)| Some(count) == best)
        .map(|(_, format)| format)
        .collect()
}

/// Go and JavaScript name the zone after its offset, as in `+0100 CET`. No format reads that name.
fn without_zone_name(text: &str) -> &str {
    let is_offset_before_name = |part: &[u8]| match part {
        [b'+' | b'-', digits @ .., b' ', next] => {
            digits.iter().all(u8::is_ascii_digit) && !next.is_ascii_digit()
        }
        _ => false,
    };
    let offset = text.as_bytes().windows("+0100 C".len()).position(is_offset_before_name);
    offset.map_or(text, |at| &text[..at + "+0100".len()])
}

fn fits(text: &str, format: &str) -> bool {
    let has_all_digits =
        !format.starts_with("%Y%m") || text.bytes().take(8).filter(u8::is_ascii_digit).count() == 8;
    has_all_digits && year_of(text, format).is_some_and(|year| (1800..2200).contains(&year))
}

fn year_of(text: &str, format: &str) -> Option<i16> {
    Some(BrokenDownTime::parse(format, text).and_then(|fields| fields.to_date()).ok()?.year())
}

/// As SQLite's date functions read it, with a zone such as `+01:00` or without.
pub fn is_iso(text: &str) -> bool {
    let bytes = text.as_bytes();
    let has_date = text.get(..10).is_some_and(|date| fits(date, "%Y-%m-%d"));
    let has_time_or_ends = bytes.len() == 10 || iso_separator(text).is_some();
    let has_other_zone = matches!(
        bytes.get(11..),
        Some([.., b'+' | b'-', _, _, _, b'0'..=b'9'] | [.., b'+' | b'-', _, _])
    ) || text.ends_with(['C', 'T', 'M']);
    has_date && has_time_or_ends && !has_other_zone
}

/// ISO times sort as text, which is their order only while they are all written alike.
pub fn judge_iso(sample: &Sample) -> Option<Storage> {
    let texts: Vec<&str> = sample.real_values().into_iter().filter_map(Value::text).collect();
    let mut spellings = texts.iter().filter_map(|text| {
        let offset =
            text.get(text.len().checked_sub(6)?..).filter(|end| end.starts_with(['+', '-']));
        Some((iso_separator(text)?, offset.unwrap_or("+00:00")))
    });
    let first = spellings.next()?;
    let is_mixed = spellings.any(|other| other != first)
        && are_most(texts.iter().filter(|text| is_iso(text)).count(), texts.len());
    is_mixed.then(|| read_by(StorageKind::MixedTimes, format!("datetime({})", sample.column())))
}
