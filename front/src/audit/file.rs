//! Appends records to the audit log's file, which other servers may be appending to as well.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
};

use nix::poll::PollFlags;
use shop_sql_sandbox::descriptors;

use super::{chain::AuditChainHasher, session::AuditSession};
use crate::output::diagnostics::polls_ready_within;

/// How long a write waits for room if the audit log is a pipe that is full. After that the write
/// fails.
const MAX_FULL_PIPE_WAIT_MS: u16 = 1000;

/// A function that finds out whether the audit log's file ends in the middle of a line. The
/// writer's own descriptor can only append, so the function asks a process that can read the file.
type EndsMidLineCheck = Box<dyn Fn() -> io::Result<bool> + Send>;

/// The audit log's file, open for appending.
pub struct AuditLogFile {
    file: File,
    /// Whether the log ends in a partial line, as a failed write leaves it. If so, the next record
    /// starts with a line break, so that it does not become part of that line.
    ends_mid_line: bool,
    /// Finds out whether the log ends in a partial line, after another server has written to it.
    check_ends_mid_line: EndsMidLineCheck,
    /// The length of the log's file after this process's last write. A different length means that
    /// someone else has changed the file.
    expected_file_bytes: usize,
}

impl AuditLogFile {
    /// Wraps the audit log's open file. `check_ends_mid_line` must say whether the file ends in the
    /// middle of a line.
    pub fn new(file: File, check_ends_mid_line: EndsMidLineCheck) -> Self {
        Self { file, ends_mid_line: false, check_ends_mid_line, expected_file_bytes: 0 }
    }

    /// Appends the next record of `session` to the audit log, and returns the number of bytes
    /// written. `details` must be a JSON object on one line. Fails if the log's file has been
    /// deleted.
    pub fn append_record(
        &mut self,
        hasher: &AuditChainHasher,
        session: &mut AuditSession,
        event: &str,
        details: &str,
    ) -> io::Result<usize> {
        let mut record = session.format_next_record(event, details);
        let chain_hash = hasher.append_chain_hash(&mut record);

        let file_bytes = descriptors::fstat(&self.file)?.st_size as usize;
        if file_bytes != self.expected_file_bytes && file_bytes > 0 {
            self.ends_mid_line = (self.check_ends_mid_line)()?;
        }
        let separator = if self.ends_mid_line { "\n" } else { "" };
        let line = format!("{separator}{record}\n");

        let mut unwritten = line.as_bytes();
        let write_result = self.write_and_advance(&mut unwritten);
        self.expected_file_bytes = file_bytes + line.len() - unwritten.len();
        // A record that lacks only its final line break is whole. If more is missing, the next
        // record takes this one's sequence number.
        if unwritten.len() <= 1 {
            session.mark_record_written(chain_hash);
        }
        write_result?;

        if self.has_been_deleted()? {
            return Err(io::Error::other("it has been deleted"));
        }
        Ok(line.len())
    }

    /// Writes `unwritten` to the log, and advances that slice past the bytes that were written,
    /// even on failure. A file takes all the bytes in one `write`, which lets several servers share
    /// it.
    fn write_and_advance(&mut self, unwritten: &mut &[u8]) -> io::Result<()> {
        while !unwritten.is_empty() {
            match self.file.write(unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written_bytes) => {
                    self.ends_mid_line = unwritten[written_bytes - 1] != b'\n';
                    *unwritten = &unwritten[written_bytes..];
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    let has_room = polls_ready_within(
                        self.file.as_fd(),
                        PollFlags::POLLOUT,
                        MAX_FULL_PIPE_WAIT_MS,
                    );
                    if !has_room {
                        return Err(cause);
                    }
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }

    /// Whether no record could reach a reader, as far as that shows without writing one: the file
    /// has been deleted, or the other end of the pipe or socket is closed.
    pub fn is_cut_off(&self) -> bool {
        let has_hung_up = polls_ready_within(self.file.as_fd(), PollFlags::empty(), 0);
        has_hung_up || self.has_been_deleted().unwrap_or(true)
    }

    /// Whether the audit log is a regular file that has no name left, so that nobody could read its
    /// records.
    fn has_been_deleted(&self) -> io::Result<bool> {
        let status = descriptors::fstat(&self.file)?;
        let is_regular_file = status.st_mode & libc::S_IFMT == libc::S_IFREG;
        Ok(is_regular_file && status.st_nlink == 0)
    }
}
