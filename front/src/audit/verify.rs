//! The command `audit verify`. It follows each session's hash chain through an audit log, and holds
//! one line in memory at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    mem,
    path::{Path, PathBuf},
};

use super::{
    chain::{AuditChainHasher, CHAIN_HASH_HEX_DIGITS},
    lines::{AuditLogLine, RecordChainFields, classify_log_line},
};
use crate::output::{self, EXIT_FAILURE, EXIT_SUCCESS, inert::escape_for_terminal, print_result};

/// The most bytes of one line of an audit log that are read. No record is this long, even that of
/// the largest request with every character escaped.
const MAX_LOG_LINE_BYTES: u64 = 256 << 20;
/// The size of the buffer through which an audit log is read.
const LOG_READ_BUFFER_BYTES: usize = 64 << 10;
/// `audit verify` prints at most this many faults, and as many partial records. It only counts the
/// rest.
const MAX_PROBLEMS_PRINTED: u64 = 20;

/// What `audit verify` remembers of one session from the records that it has read so far.
struct SessionChainState {
    /// The sequence number of the session's first record in the log. It is above 0 if the log
    /// starts in mid-session.
    first_seq: u64,
    /// The sequence number of the session's latest record.
    last_seq: u64,
    /// The hash of the session's latest record, which the next record must hold as `previous`.
    last_chain_hash: String,
    /// Whether all the session's records so far have passed verification.
    is_intact: bool,
}

/// The place that an audit record claims in its session's hash chain.
struct ClaimedChainLink {
    session_id: u128,
    seq: u64,
    previous_chain_hash: Option<String>,
    chain_hash: String,
}

/// The totals that `audit verify` prints at its end.
#[derive(Default)]
struct VerificationCounts {
    records: u64,
    records_without_chain: u64,
    partial_records: u64,
    faults: u64,
}

/// Checks the lines of an audit log one after another, and prints what it finds.
struct AuditLogVerifier<'a> {
    hasher: AuditChainHasher,
    /// The sessions whose `stop` record has not been read yet, by their ids.
    open_sessions: BTreeMap<u128, SessionChainState>,
    /// The ids of the sessions whose `stop` record has been read. They are kept so that a replayed
    /// session is noticed.
    stopped_session_ids: BTreeSet<u128>,
    counts: VerificationCounts,
    current_path: &'a Path,
    current_line_number: u64,
    /// The message of the first fault in the log, which is repeated on stderr at the end.
    first_fault_message: Option<String>,
    /// The exit status that printing the report has led to: `SUCCESS` until a write to stdout
    /// fails.
    printing_exit_status: i32,
}

/// Runs `audit verify` on `files`, which are read as one log in the given order. Returns the
/// command's exit status.
pub fn verify_audit_log<'a>(
    files: impl Iterator<Item = (&'a PathBuf, &'a File)>,
    key_file: Option<&File>,
) -> i32 {
    let mut verifier = match AuditChainHasher::new(key_file) {
        Ok(hasher) => AuditLogVerifier::new(hasher),
        Err(cause) => return output::report_cannot_start(&cause),
    };
    for (path, file) in files {
        let read = verifier.check_file(path, file);
        if let Err(cause) = read {
            return output::report_cannot_start(&format!(
                "cannot read {}: {cause}",
                path.display()
            ));
        }
    }
    verifier.print_conclusion()
}

impl<'a> AuditLogVerifier<'a> {
    fn new(hasher: AuditChainHasher) -> Self {
        Self {
            hasher,
            open_sessions: BTreeMap::new(),
            stopped_session_ids: BTreeSet::new(),
            counts: VerificationCounts::default(),
            current_path: Path::new(""),
            current_line_number: 0,
            first_fault_message: None,
            printing_exit_status: EXIT_SUCCESS,
        }
    }

    /// Checks each line of one file of the audit log.
    fn check_file(&mut self, path: &'a Path, file: &File) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(LOG_READ_BUFFER_BYTES, file);
        let mut line = Vec::new();
        self.current_path = path;
        self.current_line_number = 0;
        loop {
            line.clear();
            self.current_line_number += 1;
            (&mut reader).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line)?;
            if line.is_empty() {
                return Ok(());
            }
            if line.len() as u64 == MAX_LOG_LINE_BYTES {
                self.report_fault(
                    "it is longer than any record, so the rest of the file was not read",
                );
                return Ok(());
            }
            self.check_line(&line);
        }
    }

    /// Checks one line of the audit log, whatever it holds.
    fn check_line(&mut self, line: &[u8]) {
        match classify_log_line(line) {
            AuditLogLine::Blank => {}
            AuditLogLine::Record(record, fields) => self.check_record(record, fields),
            AuditLogLine::PartialRecord => self.report_partial_record(),
            AuditLogLine::PartialThenWholeRecord(record, fields) => {
                self.report_partial_record();
                self.check_record(record, fields);
            }
            AuditLogLine::NotARecord => self.report_fault(
                "it is not a record. A log is JSON Lines in UTF-8, and not compressed",
            ),
        }
    }

    /// Checks one whole audit record against its own hash, and against the record before it in its
    /// session.
    fn check_record(&mut self, record: &[u8], fields: RecordChainFields) {
        self.counts.records += 1;
        if has_no_chain_fields(&fields) {
            self.counts.records_without_chain += 1;
            if self.hasher.is_keyed() {
                self.report_fault("the record has no chain, so the key does not vouch for it");
            }
            return;
        }
        let is_stop_record = fields.event == "stop";
        let Some(link) = ClaimedChainLink::from_fields(fields) else {
            self.report_fault(
                "the record was changed: its session, seq or chain is missing or malformed",
            );
            return;
        };
        if self.stopped_session_ids.contains(&link.session_id) {
            self.report_fault("the record was added or moved: its session has stopped already");
            return;
        }

        let session_so_far = self.open_sessions.remove(&link.session_id);
        let fault = self.find_chain_fault(record, &link, session_so_far.as_ref());
        if let Some(fault) = &fault {
            self.report_fault(fault);
        }
        // The session goes on from this record even if it is faulty, so that one fault is not
        // reported again on every later line.
        let mut session = SessionChainState {
            first_seq: link.seq,
            last_seq: link.seq,
            last_chain_hash: link.chain_hash,
            is_intact: fault.is_none(),
        };
        if let Some(so_far) = session_so_far {
            session.first_seq = so_far.first_seq;
            session.is_intact &= so_far.is_intact;
        }
        if is_stop_record {
            self.stopped_session_ids.insert(link.session_id);
            self.print_session_summary(link.session_id, &session, "");
        } else {
            self.open_sessions.insert(link.session_id, session);
        }
    }

    /// Returns what is wrong with an audit record's hash or with its place in its session, or
    /// `None` if nothing is. `session_so_far` is `None` for a session's first record in the log.
    fn find_chain_fault(
        &self,
        record: &[u8],
        link: &ClaimedChainLink,
        session_so_far: Option<&SessionChainState>,
    ) -> Option<String> {
        if !self.hasher.has_valid_chain_hash(record) {
            return Some(self.explain_wrong_hash(record, session_so_far).into());
        }
        let so_far = session_so_far?;
        if so_far.last_seq.checked_add(1) != Some(link.seq) {
            let cause = if link.seq > so_far.last_seq {
                "a record was removed or moved"
            } else {
                "a record was added or moved"
            };
            return Some(format!("{cause}: seq {} follows seq {}", link.seq, so_far.last_seq));
        }
        if link.previous_chain_hash.as_ref() != Some(&so_far.last_chain_hash) {
            let fault = "this record or its session's one before was replaced: \
                `previous` is not that one's chain";
            return Some(fault.into());
        }
        None
    }

    /// Returns the likely reason why an audit record's `chain` is not the hash of its bytes.
    fn explain_wrong_hash(
        &self,
        record: &[u8],
        session_so_far: Option<&SessionChainState>,
    ) -> &'static str {
        let has_key = self.hasher.is_keyed();
        if has_key && AuditChainHasher::Unkeyed.has_valid_chain_hash(record) {
            "the record was chained without the key"
        } else if session_so_far.is_some_and(|session| session.is_intact) {
            // The session's earlier records verified, so the key is the right one.
            "the record was changed"
        } else if has_key {
            "the record was changed, or written under another key"
        } else {
            "the record was changed, or written under a key, which --key-file must then name"
        }
    }

    /// Counts a partial record on the current line, and prints a notice of it. A partial record
    /// does not make the log fail verification.
    fn report_partial_record(&mut self) {
        self.counts.partial_records += 1;
        if self.counts.partial_records <= MAX_PROBLEMS_PRINTED {
            let notice = "half a record, as a crash or a full disk leaves; nothing vouches for it";
            self.print_line(&self.with_file_and_line(notice));
        }
    }

    /// Counts a fault on the current line, and prints it. Any fault makes the log fail
    /// verification.
    fn report_fault(&mut self, fault: &str) {
        self.counts.faults += 1;
        if self.counts.faults > MAX_PROBLEMS_PRINTED {
            return;
        }
        let message = self.with_file_and_line(fault);
        self.print_line(&format!("FAILED {message}"));
        if self.first_fault_message.is_none() {
            self.first_fault_message = Some(message);
        }
    }

    /// Returns `message` with the path and the number of the log's current line before it.
    fn with_file_and_line(&self, message: &str) -> String {
        format!("{}, line {}: {message}.", self.current_path.display(), self.current_line_number)
    }

    /// Prints one line about a session: its range of records, its last hash if it is intact, and
    /// then `remark`.
    fn print_session_summary(&mut self, id: u128, session: &SessionChainState, remark: &str) {
        let mut line =
            format!("session {id:032x}: seq {} to {}, ", session.first_seq, session.last_seq);
        if session.is_intact {
            line += &format!("last chain {}", session.last_chain_hash);
        } else {
            line += "BROKEN";
        }
        if session.first_seq > 0 {
            line += "; the log starts in mid-session";
        }
        line += remark;
        self.print_line(&line);
    }

    /// Prints a line of the report on stdout, with control characters escaped. Prints nothing once
    /// a write to stdout has failed.
    fn print_line(&mut self, line: &str) {
        if self.printing_exit_status == EXIT_SUCCESS {
            self.printing_exit_status =
                print_result(io::stdout(), &(escape_for_terminal(line) + "\n"), EXIT_SUCCESS);
        }
    }

    /// Prints the sessions that never stopped, the totals, and whether the log verifies. Returns
    /// the exit status of `audit verify`.
    fn print_conclusion(mut self) -> i32 {
        let sessions = self.open_sessions.len() + self.stopped_session_ids.len();
        let unstopped_sessions = mem::take(&mut self.open_sessions);
        for (id, session) in unstopped_sessions {
            let remark = "; no stop record: it still runs, was killed, or has lost its end";
            self.print_session_summary(id, &session, remark);
        }
        let VerificationCounts { records, records_without_chain, partial_records, faults } =
            self.counts;
        self.print_line(&format!(
            "Records: {records}. Sessions: {sessions}. \
             Records without a chain: {records_without_chain}. \
             Half lines: {partial_records}. Faults: {faults}."
        ));
        if let Some(fault) = &self.first_fault_message {
            output::print_message(&format!(
                "the log does not verify. {}",
                escape_for_terminal(fault)
            ));
            return EXIT_FAILURE;
        }
        if records == 0 {
            output::print_message(
                "the log does not verify: it holds no record. It is new, or it has been emptied.",
            );
            return EXIT_FAILURE;
        }
        let conclusion = if sessions == 0 {
            "No record has a chain, so nothing was verified."
        } else if self.hasher.is_keyed() {
            "Every chain holds under the key."
        } else {
            "Every chain holds. Anyone can compute one without a key, so compare the last chains \
             with a copy kept elsewhere."
        };
        self.print_line(conclusion);
        self.printing_exit_status
    }
}

impl ClaimedChainLink {
    /// Reads a record's place in its hash chain from the record's keys. Returns `None` if
    /// `session`, `seq` or `chain` is missing or malformed.
    fn from_fields(fields: RecordChainFields) -> Option<Self> {
        let session_id = u128::from_str_radix(&fields.session?, 16).ok()?;
        let chain_hash = fields.chain?;
        if chain_hash.len() != CHAIN_HASH_HEX_DIGITS {
            return None;
        }
        Some(Self {
            session_id,
            seq: fields.seq?,
            previous_chain_hash: fields.previous,
            chain_hash,
        })
    }
}

/// Whether an audit record has none of the keys of a hash chain, like the records that release
/// 0.1.0 writes.
fn has_no_chain_fields(fields: &RecordChainFields) -> bool {
    fields.session.is_none()
        && fields.seq.is_none()
        && fields.previous.is_none()
        && fields.chain.is_none()
}
