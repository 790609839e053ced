//! Classifies one line of an audit log: as a record, as what a crash left of a record, or as
//! neither.

use serde::{Deserialize, de::IgnoredAny};

/// The bytes with which every record of the audit log starts.
const RECORD_PREFIX: &[u8] = br#"{"event":""#;
/// How many places in a damaged line are tried as the start of a second record. The number is
/// bounded because the agent's logged arguments can imitate a record's start any number of times.
const MAX_RECORD_STARTS_TRIED: usize = 16;

/// The keys of an audit record that verifying its hash chain needs. A record that was written
/// without a chain has only `event`.
#[derive(Deserialize)]
pub struct RecordChainFields {
    /// The kind of audit record, such as `start`, `call` or `stop`.
    pub event: String,
    /// The random name, in hex, of the session that the audit record belongs to.
    pub session: Option<String>,
    /// The audit record's number within its session, from 0.
    pub seq: Option<u64>,
    /// The hash of the record that comes before this one in the same session.
    pub previous: Option<String>,
    /// The hash that the audit record claims for its own bytes.
    pub chain: Option<String>,
}

/// What one line of an audit log holds.
pub enum AuditLogLine<'a> {
    /// The line holds only white space.
    Blank,
    /// The line is one whole record, given as its bytes and its parsed keys.
    Record(&'a [u8], RecordChainFields),
    /// The line is only the start of a record, as a crash or a full disk leaves it.
    PartialRecord,
    /// The line is the start of one record and then a whole second record, which is given. One
    /// server crashed in mid-line, and another that shares the log wrote on.
    PartialThenWholeRecord(&'a [u8], RecordChainFields),
    /// The line holds something that no server writes to an audit log.
    NotARecord,
}

/// Says what a line of an audit log holds. A byte order mark and the line's ending are ignored.
pub fn classify_log_line(line: &[u8]) -> AuditLogLine<'_> {
    let mut line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    while let [before_ending @ .., b'\n' | b'\r'] = line {
        line = before_ending;
    }
    if line.trim_ascii().is_empty() {
        return AuditLogLine::Blank;
    }
    if let Some(fields) = parse_chain_fields(line) {
        return AuditLogLine::Record(line, fields);
    }
    let record_starts = (1..line.len()).filter(|&at| line[at..].starts_with(RECORD_PREFIX));
    for start in record_starts.take(MAX_RECORD_STARTS_TRIED) {
        let (partial, record) = line.split_at(start);
        if is_partial_record(partial)
            && let Some(fields) = parse_chain_fields(record)
        {
            return AuditLogLine::PartialThenWholeRecord(record, fields);
        }
    }
    if is_partial_record(line) { AuditLogLine::PartialRecord } else { AuditLogLine::NotARecord }
}

/// Parses the keys that verifying needs from an audit record. Returns `None` if the bytes are not a
/// record.
fn parse_chain_fields(record: &[u8]) -> Option<RecordChainFields> {
    // Serde would also fill the struct from a JSON array, by position.
    if !record.starts_with(b"{") {
        return None;
    }
    serde_json::from_slice(record).ok()
}

/// Whether `text` starts as an audit record does, and is JSON that ends too early.
fn is_partial_record(mut text: &[u8]) -> bool {
    // After a power cut, a file can end in zero bytes.
    while let [before_zero @ .., 0] = text {
        text = before_zero;
    }
    let starts_like_a_record = text.starts_with(RECORD_PREFIX) || RECORD_PREFIX.starts_with(text);
    starts_like_a_record
        && serde_json::from_slice::<IgnoredAny>(text).is_err_and(|error| error.is_eof())
}
