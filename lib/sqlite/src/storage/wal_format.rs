//! The layout of a write-ahead log, as SQLite's "Database File Format" gives it.
//!
//! A log is a header and then *frames*. Each frame is a header and a new version of one page. The
//! *salts* are eight bytes that change whenever a writer starts the log again from its beginning,
//! and every frame repeats them.

use std::io;

use super::contents::ReadOnlyFile;

/// The eight bytes that tell one use of a log file from the next.
pub type Salts = [u8; 8];

const LOG_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// The header of a write-ahead log, which gives its page size and its salts.
#[derive(Clone, Copy, PartialEq)]
pub struct LogHeader([u8; LOG_HEADER_BYTES]);

/// The header of one frame of a write-ahead log. It gives the page's number, the salts and a
/// checksum.
#[derive(Hash, PartialEq)]
pub struct FrameHeader([u8; FRAME_HEADER_BYTES]);

impl LogHeader {
    /// Reads the header, or returns None if the log is too short to have one.
    pub fn read(log: &ReadOnlyFile) -> io::Result<Option<Self>> {
        let mut bytes = [0; LOG_HEADER_BYTES];
        let length = log.read(&mut bytes, 0)?;
        Ok((length == LOG_HEADER_BYTES).then_some(Self(bytes)))
    }

    /// The salts that every frame of this log must repeat.
    pub fn salts(&self) -> Salts {
        field(&self.0, 16)
    }

    /// The length of the log up to the end of this many frames.
    pub fn length_with(&self, frames: u32) -> u64 {
        // SQLite ignores a log whose page size is outside these bounds.
        let page_bytes = u32::from_be_bytes(field(&self.0, 8)).clamp(512, 1 << 16);
        let frame_bytes = FRAME_HEADER_BYTES as u64 + u64::from(page_bytes);
        LOG_HEADER_BYTES as u64 + u64::from(frames) * frame_bytes
    }

    /// Reads the header of the frame at `index`, counted from 0. Returns None past the log's end,
    /// where a frame is missing or has other salts.
    pub fn read_frame(&self, log: &ReadOnlyFile, index: u32) -> io::Result<Option<FrameHeader>> {
        let mut bytes = [0; FRAME_HEADER_BYTES];
        let length = log.read(&mut bytes, self.length_with(index))?;
        let is_in_this_log = length == FRAME_HEADER_BYTES && field(&bytes, 8) == self.salts();
        Ok(is_in_this_log.then_some(FrameHeader(bytes)))
    }
}

impl FrameHeader {
    /// Reads the header of the frame whose page starts at `page_offset` in the log.
    pub fn before_page(log: &ReadOnlyFile, page_offset: u64) -> io::Result<Self> {
        let mut bytes = [0; FRAME_HEADER_BYTES];
        log.read(&mut bytes, page_offset.saturating_sub(FRAME_HEADER_BYTES as u64))?;
        Ok(Self(bytes))
    }

    /// The number of the database page of which this frame is a version.
    pub fn page(&self) -> u32 {
        u32::from_be_bytes(field(&self.0, 0))
    }

    /// Whether this is the last frame of a commit.
    pub fn ends_a_commit(&self) -> bool {
        field(&self.0, 4) != [0; 4]
    }
}

fn field<const LENGTH: usize>(header: &[u8], offset: usize) -> [u8; LENGTH] {
    std::array::from_fn(|byte| header[offset + byte])
}
