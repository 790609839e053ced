//! The committed frames of a log that has no live index, and a check that they are still there.
//!
//! A program that opens such a database normally rebuilds the index and then only appends to the
//! log. But it trusts an abandoned index if anyone had that in use at the moment it looked. It then
//! starts the log again, or overwrites a commit whose writer died before it updated the index. No
//! reader's lock stops either, so the frames are compared afterwards.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    ops::Range,
};

use shop_sql_ipc::supervision::{ClockInterval, FileStamp};

use super::shm::IndexHeader;
use crate::{
    storage::{contents::ReadOnlyFile, wal_format::LogHeader},
    system,
};

/// The start of a log, up to the end of its last whole commit.
pub struct LogPrefix {
    /// None if the log is absent or empty.
    header: Option<LogHeader>,
    /// The commits that no abandoned index lists. A writer overwrites the others only after it has
    /// changed the log's header.
    unindexed_commits: Commits,
    /// The log's stamp, if every later write changes it.
    settled_stamp: Option<FileStamp>,
}

/// A run of whole commits in a log.
#[derive(Default, PartialEq)]
struct Commits {
    /// Their frames, counted from 0.
    wal_frames: Range<u32>,
    /// A digest of those frames' headers, each of which has a checksum of its page.
    frames_digest: u64,
}

impl LogPrefix {
    /// Finds the log's last commit. Call it before SQLite reads the log.
    pub fn read(log: &ReadOnlyFile, abandoned_index: Option<IndexHeader>) -> io::Result<Self> {
        let start = system::since_epoch();
        let stamp = log.stamp()?;
        let read = ClockInterval { start, end: system::since_epoch() };
        let settled_stamp = stamp.filter(|stamp| stamp.is_settled_at(read));
        let Some(header) = LogHeader::read(log)? else {
            return Ok(Self { header: None, unindexed_commits: Commits::default(), settled_stamp });
        };
        let indexed_frames = match abandoned_index {
            Some(index) if index.salts() == header.salts() => index.frames(),
            _ => 0,
        };
        let unindexed = Commits::within(log, &header, indexed_frames..u32::MAX)?;
        Ok(Self { header: Some(header), unindexed_commits: unindexed, settled_stamp })
    }

    /// How many frames the prefix has.
    pub fn frames(&self) -> u32 {
        self.unindexed_commits.wal_frames.end
    }

    /// The prefix's length in bytes. SQLite must see no more of the log than this.
    pub fn length(&self) -> u64 {
        self.header.map_or(0, |header| header.length_with(self.frames()))
    }

    /// Whether the log still starts with this prefix.
    pub fn is_intact(&self, log: &ReadOnlyFile) -> io::Result<bool> {
        let Some(header) = &self.header else { return Ok(true) };
        if self.frames() == 0 {
            return Ok(true);
        }
        if self.settled_stamp.is_some() && log.stamp()? == self.settled_stamp {
            return Ok(true);
        }
        let commits = Commits::within(log, header, self.unindexed_commits.wal_frames.clone())?;
        Ok(commits == self.unindexed_commits && LogHeader::read(log)? == self.header)
    }
}

impl Commits {
    /// Reads the whole commits that `frames` starts with.
    fn within(log: &ReadOnlyFile, header: &LogHeader, frames: Range<u32>) -> io::Result<Self> {
        let mut hasher = DefaultHasher::new();
        let mut commits =
            Self { wal_frames: frames.start..frames.start, frames_digest: hasher.finish() };
        for index in frames {
            let Some(frame) = header.read_frame(log, index)? else { break };
            frame.hash(&mut hasher);
            if frame.ends_a_commit() {
                commits.wal_frames.end = index + 1;
                commits.frames_digest = hasher.finish();
            }
        }
        Ok(commits)
    }
}

#[cfg(test)]
mod tests;
