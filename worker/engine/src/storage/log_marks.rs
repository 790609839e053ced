//! Notices a writer that overwrites the part of a log which a private index refers to.
//!
//! A program that opens a database with an abandoned `-shm` normally rebuilds it, and then only appends to
//! the log. But it trusts the old index if anyone had that in use at the moment it looked. It then starts
//! the log anew, or overwrites a commit whose writer died before it reached the index. No lock of a reader's
//! stops either.

use std::{
    hash::{DefaultHasher, Hasher},
    io,
    ops::Range,
    time::Duration,
};

use shop_sql_wire::supervision::Stamp;

use super::{files::Contents, wal_index::Indexed};
use crate::error::{DatabaseFault, Result};

pub const LOG_HEADER_BYTES: usize = 32;
const PAGE_SIZE: usize = 8;
pub const LOG_SALTS: Range<usize> = 16..24;

pub const FRAME_HEADER_BYTES: usize = 24;
/// Zero in every frame but the last of a commit.
const PAGES_AFTER_COMMIT: Range<usize> = 4..8;
pub const FRAME_SALTS: Range<usize> = 8..16;

/// The headers that such a writer would change. A frame's holds a checksum of its page.
pub struct LogMarks {
    header: [u8; LOG_HEADER_BYTES],
    /// The bytes of the commits that the abandoned index does not know.
    unindexed: Range<u64>,
    /// A digest of those commits' frame headers.
    digest: u64,
    /// The log's stamp, if every later write changes it.
    stamp: Option<Stamp>,
}

impl LogMarks {
    /// Take them before SQLite reads the log.
    pub fn take(log: &Contents, indexed: Option<Indexed>, now: Duration) -> io::Result<Self> {
        let stamp = log.stamp()?.filter(|stamp| stamp.is_settled_at(now));
        let mut header = [0; LOG_HEADER_BYTES];
        let has_header = log.read(&mut header, 0)? == LOG_HEADER_BYTES;
        let mut marks = Self { header, unindexed: 0..0, digest: 0, stamp };
        if !has_header {
            return Ok(marks);
        }
        let indexed = indexed.filter(|indexed| indexed.salts == header[LOG_SALTS]);
        let frames = indexed.map_or(0, |indexed| u64::from(indexed.frames));
        let start = LOG_HEADER_BYTES as u64 + frames * marks.frame_bytes();
        (marks.unindexed, marks.digest) = marks.commits_within(log, start..u64::MAX)?;
        Ok(marks)
    }

    /// SQLite must see no more of the log than this, since later frames have no mark.
    pub fn end(&self) -> u64 {
        self.unindexed.end
    }

    pub fn check(&self, log: &Contents) -> Result<()> {
        let has_no_frame = self.end() <= LOG_HEADER_BYTES as u64;
        if has_no_frame || self.stamp.is_some() && log.stamp()? == self.stamp {
            return Ok(());
        }
        let mut header = [0; LOG_HEADER_BYTES];
        log.read(&mut header, 0)?;
        let commits = self.commits_within(log, self.unindexed.clone())?;
        if header == self.header && commits == (self.unindexed.clone(), self.digest) {
            Ok(())
        } else {
            Err(DatabaseFault::Changed.into())
        }
    }

    /// The whole commits that those bytes start with, and a digest of their frames' headers.
    fn commits_within(&self, log: &Contents, bytes: Range<u64>) -> io::Result<(Range<u64>, u64)> {
        let mut hasher = DefaultHasher::new();
        let mut found = (bytes.start..bytes.start, hasher.finish());
        let mut frame = [0; FRAME_HEADER_BYTES];
        let mut offset = bytes.start;
        while offset < bytes.end
            && log.read(&mut frame, offset)? == FRAME_HEADER_BYTES
            && frame[FRAME_SALTS] == self.header[LOG_SALTS]
        {
            hasher.write(&frame);
            offset += self.frame_bytes();
            if frame[PAGES_AFTER_COMMIT] != [0; 4] {
                found = (bytes.start..offset, hasher.finish());
            }
        }
        Ok(found)
    }

    fn frame_bytes(&self) -> u64 {
        let page_bytes = u32::from_be_bytes(std::array::from_fn(|at| self.header[PAGE_SIZE + at]));
        // SQLite ignores a log whose pages have another size.
        FRAME_HEADER_BYTES as u64 + u64::from(page_bytes.clamp(512, 1 << 16))
    }
}

#[cfg(test)]
mod tests;
