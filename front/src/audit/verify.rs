//! `audit verify`: follows each session's chain through a log, one line at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use super::{
    chain::Chain,
    lines::{self, Keys, Line},
};
use crate::output::{self, FAILURE, SUCCESS, inert::inert, print};

/// Longer than any request that the server reads, with every character escaped.
const MAX_LINE_BYTES: u64 = 256 << 20;
/// At most this many faults are listed, and as many half lines.
const MAX_LISTED: u64 = 20;

struct Session {
    first_seq: u64,
    seq: u64,
    chain: String,
    is_sound: bool,
}

#[derive(Default)]
struct Tally {
    records: u64,
    unchained: u64,
    halves: u64,
    faults: u64,
}

struct Verifier<'a> {
    chain: Chain,
    open: BTreeMap<u128, Session>,
    /// Sessions that have ended are remembered, so that one which is played again shows.
    stopped: BTreeSet<u128>,
    tally: Tally,
    place: (&'a Path, u64),
    first_fault: Option<String>,
    /// This is the exit status that printing has come to.
    status: i32,
}

/// The files are one log, in this order. Returns the exit status.
pub fn verify<'a>(files: impl Iterator<Item = (&'a PathBuf, &'a File)>, key: Option<&File>) -> i32 {
    let checked = Chain::new(key).and_then(|chain| {
        let (open, stopped, tally, first_fault) = Default::default();
        let mut verifier = Verifier {
            chain,
            open,
            stopped,
            tally,
            place: (Path::new(""), 0),
            first_fault,
            status: SUCCESS,
        };
        for (path, file) in files {
            verifier
                .file(path, file)
                .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        }
        Ok(verifier.conclude())
    });
    checked.unwrap_or_else(|cause| output::cannot_start(&cause))
}

impl<'a> Verifier<'a> {
    fn file(&mut self, path: &'a Path, file: &File) -> io::Result<()> {
        let (mut reader, mut line) = (BufReader::with_capacity(64 << 10, file), Vec::new());
        self.place = (path, 0);
        loop {
            line.clear();
            self.place.1 += 1;
            match (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
                0 => return Ok(()),
                MAX_LINE_BYTES => {
                    self.fault(
                        "it is longer than any record, so the rest of the file was not read",
                    );
                    return Ok(());
                }
                _ => self.line(&line),
            }
        }
    }

    fn line(&mut self, line: &[u8]) {
        match lines::read(line) {
            Line::Blank => {}
            Line::Record(record, keys) => self.record(record, keys),
            Line::Half => self.half(),
            Line::HalfThenRecord(record, keys) => {
                self.half();
                self.record(record, keys);
            }
            Line::Foreign => {
                self.fault("it is not a record. A log is JSON Lines in UTF-8, and not compressed")
            }
        }
    }

    fn half(&mut self) {
        self.tally.halves += 1;
        if self.tally.halves <= MAX_LISTED {
            self.print(&self.located(
                "half a record, as a crash or a full disk leaves; nothing vouches for it",
            ));
        }
    }

    fn record(&mut self, record: &[u8], Keys { event, session, seq, previous, chain }: Keys) {
        self.tally.records += 1;
        let (id, seq, chain) = match (session.map(|id| u128::from_str_radix(&id, 16)), seq, chain) {
            (Some(Ok(id)), Some(seq), Some(chain)) if chain.len() == 64 => (id, seq, chain),
            (None, None, None) if previous.is_none() => {
                self.tally.unchained += 1;
                if self.chain.is_keyed() {
                    self.fault("the record has no chain, so the key does not vouch for it");
                }
                return;
            }
            _ => {
                return self.fault(
                    "the record was changed: its session, seq or chain is missing or malformed",
                );
            }
        };
        if self.stopped.contains(&id) {
            return self.fault("the record was added or moved: its session has stopped already");
        }
        let before = self.open.remove(&id);
        let fault = match &before {
            _ if !self.chain.holds(record) => Some(self.why_not_its_chain(record, before.as_ref()).into()),
            Some(before) if before.seq.checked_add(1) != Some(seq) => {
                let cause = if seq > before.seq {
                    "a record was removed or moved"
                } else {
                    "a record was added or moved"
                };
                Some(format!("{cause}: seq {seq} follows seq {}", before.seq))
            }
            Some(before) if previous.as_ref() != Some(&before.chain) => Some(
                "this record or its session's one before was replaced: `previous` is not that one's chain"
                    .into(),
            ),
            _ => None,
        };
        let (first_seq, was_sound) =
            before.map_or((seq, true), |before| (before.first_seq, before.is_sound));
        // Going on from this record keeps one fault from being reported on every later line.
        let session = Session { first_seq, seq, chain, is_sound: was_sound && fault.is_none() };
        if let Some(fault) = fault {
            self.fault(&fault);
        }
        if event == "stop" {
            self.stopped.insert(id);
            self.print_session(id, &session, "");
        } else {
            self.open.insert(id, session);
        }
    }

    fn why_not_its_chain(&self, record: &[u8], before: Option<&Session>) -> &'static str {
        match self.chain.is_keyed() {
            true if Chain::Plain.holds(record) => "the record was chained without the key",
            _ if before.is_some_and(|before| before.is_sound) => "the record was changed",
            true => "the record was changed, or written under another key",
            false => {
                "the record was changed, or written under a key, which --key-file must then name"
            }
        }
    }

    fn fault(&mut self, what: &str) {
        self.tally.faults += 1;
        if self.tally.faults <= MAX_LISTED {
            let fault = self.located(what);
            self.print(&format!("FAILED {fault}"));
            self.first_fault.get_or_insert(fault);
        }
    }

    fn located(&self, what: &str) -> String {
        format!("{}, line {}: {what}.", self.place.0.display(), self.place.1)
    }

    fn print_session(&mut self, id: u128, session: &Session, ending: &str) {
        let Session { first_seq, seq, chain, is_sound } = session;
        let start = if *first_seq > 0 { "; the log starts in mid-session" } else { "" };
        let state = if *is_sound { format!("last chain {chain}") } else { "BROKEN".into() };
        self.print(&format!("session {id:032x}: seq {first_seq} to {seq}, {state}{start}{ending}"));
    }

    fn print(&mut self, line: &str) {
        if self.status == SUCCESS {
            self.status = print(io::stdout(), &(inert(line) + "\n"), SUCCESS);
        }
    }

    fn conclude(mut self) -> i32 {
        let sessions = self.open.len() + self.stopped.len();
        for (id, session) in std::mem::take(&mut self.open) {
            self.print_session(
                id,
                &session,
                "; no stop record: it still runs, was killed, or has lost its end",
            );
        }
        let Tally { records, unchained, halves, faults } = self.tally;
        self.print(&format!(
            "Records: {records}. Sessions: {sessions}. Records without a chain: {unchained}. Half lines: {halves}. Faults: {faults}."
        ));
        if let Some(fault) = &self.first_fault {
            output::say(&format!("the log does not verify. {}", inert(fault)));
            return FAILURE;
        }
        if records == 0 {
            output::say(
                "the log does not verify: it holds no record. It is new, or it has been emptied.",
            );
            return FAILURE;
        }
        self.print(match self.chain.is_keyed() {
            _ if sessions == 0 => "No record has a chain, so nothing was verified.",
            true => "Every chain holds under the key.",
            false => "Every chain holds. Anyone can compute one without a key, so compare the last chains with a copy kept elsewhere.",
        });
        self.status
    }
}
