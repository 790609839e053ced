//! What a line of a log is: a record, what a crash left of one, or neither.

use serde::{Deserialize, de::IgnoredAny};

const OPENING: &[u8] = br#"{"event":""#;
/// An agent's arguments can look like a record's opening any number of times.
const OPENINGS_TRIED: usize = 16;

#[derive(Deserialize)]
pub struct Keys {
    pub event: String,
    pub session: Option<String>,
    pub seq: Option<u64>,
    pub previous: Option<String>,
    pub chain: Option<String>,
}

pub enum Line<'a> {
    Blank,
    Record(&'a [u8], Keys),
    Half,
    /// A server crashed in mid-line, and another that shares the log wrote on.
    HalfThenRecord(&'a [u8], Keys),
    Foreign,
}

pub fn read(line: &[u8]) -> Line<'_> {
    let mut line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    while let [rest @ .., b'\n' | b'\r'] = line {
        line = rest;
    }
    if line.trim_ascii().is_empty() {
        return Line::Blank;
    }
    if let Some(keys) = keys(line) {
        return Line::Record(line, keys);
    }
    let openings =
        (1..line.len()).filter(|&at| line[at..].starts_with(OPENING)).take(OPENINGS_TRIED);
    for (half, record) in openings.map(|at| line.split_at(at)) {
        if is_half(half)
            && let Some(keys) = keys(record)
        {
            return Line::HalfThenRecord(record, keys);
        }
    }
    if is_half(line) { Line::Half } else { Line::Foreign }
}

fn keys(record: &[u8]) -> Option<Keys> {
    record.starts_with(b"{").then(|| serde_json::from_slice(record).ok()).flatten()
}

fn is_half(mut text: &[u8]) -> bool {
    // After a power cut, a file can end in zeros.
    while let [rest @ .., 0] = text {
        text = rest;
    }
    (text.starts_with(OPENING) || OPENING.starts_with(text))
        && serde_json::from_slice::<IgnoredAny>(text).is_err_and(|error| error.is_eof())
}
