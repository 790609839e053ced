//! Notices a writer that overwrites the part of a log which a private index refers to.
//!
//! A program that opens a database with an abandoned `-shm` normally rebuilds it, and then only appends to
//! the log. But it trusts the old index if anyone had that in use at the moment it looked. It then writes
//! after the last frame that this index knows, or starts the log anew, and no lock of a reader's stops it.

use std::io;

use super::files::Contents;
use crate::error::{DatabaseFault, Result};

const LOG_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// The bytes that such a writer changes first, with their offsets.
#[derive(Default)]
pub struct LogMarks(Vec<(u64, Vec<u8>)>);

impl LogMarks {
    /// Take them before SQLite reads the log. `indexed_frames` is the abandoned index's count.
    pub fn take(log: &Contents, indexed_frames: u32) -> io::Result<Self> {
        let mut header = [0; LOG_HEADER_BYTES];
        // An empty log is only appended to, since starting it anew needs a checkpoint first.
        if log.read(&mut header, 0)? < LOG_HEADER_BYTES {
            return Ok(Self::default());
        }
        let mut marks = vec![(0, header.to_vec())];

        let page_bytes = u32::from_be_bytes([header[8], header[9], header[10], header[11]]);
        let frame_bytes = FRAME_HEADER_BYTES as u64 + u64::from(page_bytes.min(1 << 16));
        let offset = LOG_HEADER_BYTES as u64 + u64::from(indexed_frames) * frame_bytes;
        let mut next_frame = [0; FRAME_HEADER_BYTES];
        log.read(&mut next_frame, offset)?;
        // With the log's own salts, it can belong to a commit whose writer died before it reached the index.
        if next_frame[8..16] == header[16..24] {
            marks.push((offset, next_frame.to_vec()));
        }
        Ok(Self(marks))
    }

    pub fn check(&self, log: &Contents) -> Result<()> {
        for (offset, then) in &self.0 {
            let mut now = vec![0; then.len()];
            log.read(&mut now, *offset)?;
            if now != *then {
                return Err(DatabaseFault::Changed.into());
            }
        }
        Ok(())
    }
}
