//! Puts a record into the log's file, as the next of its session.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    time::SystemTime,
};

use nix::poll::PollFlags;
use serde_json::json;
use shop_sql_sandbox::{c_library::random_bytes, descriptors};

use super::chain::{Chain, hex};
use crate::output::{diagnostics::is_ready, inert::inert_json};

/// How long a log that is a pipe may stay full.
const PATIENCE_MS: u16 = 1000;

type Question = Box<dyn Fn() -> io::Result<bool> + Send>;

pub struct LogFile {
    file: File,
    /// A failed write left half a line, which must not swallow the next record.
    ends_midline: bool,
    /// Finds that out, once another server has written.
    finds_half_a_line: Question,
    /// The file's length, unless another server has written since.
    length: usize,
}

/// The records of one launch, or of one front of the team service.
pub struct Session {
    name: String,
    /// The JSON members that say whose each record is.
    stamp: String,
    seq: u64,
    previous: Option<String>,
}

impl Session {
    /// Call before confinement.
    pub fn of_launch(caller: Option<&str>) -> io::Result<Self> {
        Self::new(
            caller.map(|caller| format!(r#","caller":{}"#, json!(caller))).unwrap_or_default(),
        )
    }

    pub fn of_team(caller: Option<&str>, role: Option<&str>) -> io::Result<Self> {
        let mut session = Self::new(String::new())?;
        session.stamp_as(caller, role);
        Ok(session)
    }

    pub fn stamp_as(&mut self, caller: Option<&str>, role: Option<&str>) {
        self.stamp = format!(r#","caller":{},"role":{}"#, json!(caller), json!(role));
    }

    fn new(stamp: String) -> io::Result<Self> {
        let name: [u8; 16] = random_bytes()
            .map_err(|cause| io::Error::other(format!("no random bytes: {cause}")))?;
        Ok(Self { name: hex(&name), stamp, seq: 0, previous: None })
    }

    pub fn has_started(&self) -> bool {
        self.seq > 0
    }

    fn next_record(&self, event: &str, details: &str) -> String {
        let Self { name, stamp, seq, previous } = self;
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let members = details[1..details.len() - 1].trim_ascii();
        let comma = if members.is_empty() { "" } else { "," };
        let previous =
            previous.as_ref().map(|chain| format!(r#","previous":"{chain}""#)).unwrap_or_default();
        inert_json(&format!(
            r#"{{"event":"{event}","time":"{time}"{stamp}{comma}{members},"session":"{name}","seq":{seq}{previous}}}"#
        ))
    }
}

impl LogFile {
    pub fn new(file: File, finds_half_a_line: Question) -> Self {
        Self { file, ends_midline: false, finds_half_a_line, length: 0 }
    }

    /// `details` is a JSON object on one line. Returns the record's length.
    pub fn append(
        &mut self,
        chain: &Chain,
        session: &mut Session,
        event: &str,
        details: &str,
    ) -> io::Result<usize> {
        let mut record = session.next_record(event, details);
        let link = chain.add_to(&mut record);
        let length = descriptors::status(&self.file)?.st_size as usize;
        if length != self.length && length > 0 {
            self.ends_midline = (self.finds_half_a_line)()?;
        }
        let line = format!("{}{record}\n", if self.ends_midline { "\n" } else { "" });
        let mut rest = line.as_bytes();
        let written = self.write(&mut rest);
        self.length = length + line.len() - rest.len();
        // A record that lacks only its line break is whole. Any less leaves its place to the next one.
        if rest.len() <= 1 {
            session.seq += 1;
            session.previous = Some(link);
        }
        written?;
        match descriptors::status(&self.file)? {
            file if file.st_nlink == 0 && file.st_mode & libc::S_IFMT == libc::S_IFREG => {
                Err(io::Error::other("it has been deleted"))
            }
            _ => Ok(line.len()),
        }
    }

    /// In one `write` where the file takes it, so that servers can share a log.
    fn write(&mut self, rest: &mut &[u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match self.file.write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.ends_midline = rest[written - 1] != b'\n';
                    *rest = &rest[written..];
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && self.gets_room() => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }

    fn gets_room(&self) -> bool {
        is_ready(self.file.as_fd(), PollFlags::POLLOUT, PATIENCE_MS)
    }
}
