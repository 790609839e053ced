//! What a caller's front asks of the clerk, the process that writes the team's audit log and counts
//! each caller's bytes. No request names a caller: the clerk knows the caller by the socket.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use shop_sql_ipc::frame::{self, MAX_FRAME_BYTES};

/// Everything that a caller's front may ask of the clerk.
#[derive(Serialize, Deserialize)]
pub enum ClerkRequest {
    /// Appends one record to the audit log, under the name of the front's caller.
    AppendRecord {
        /// The name of the event: `start` for a front's first record, and `call` for every later
        /// one.
        event: String,
        /// The record's other keys and values, as a JSON object on one line.
        details: String,
    },
    /// Adds this many bytes to the total size of the replies that the caller has had today.
    CountReplyBytes(u64),
    /// Counts these calls in the metrics, under the role of the front's caller. There is no reply.
    CountCalls(Vec<FinishedCall>),
}

/// What the metrics count of one call.
#[derive(Serialize, Deserialize)]
pub struct FinishedCall {
    /// How the call ended: `ok`, `cancelled` or an error code.
    pub outcome: String,
    /// How long the call took, including its wait for a worker.
    pub duration: Duration,
}

/// The clerk's reply to a front: the caller's new total for this UTC day, in bytes of replies or of
/// audit records according to the request, or else the text of an error.
pub type ClerkReply = Result<u64, String>;

/// A front's blocking socket to the clerk.
pub struct ClerkLink(File);

impl ClerkLink {
    /// Wraps the socket to the clerk that the monitor has given to this front.
    pub fn new(socket: OwnedFd) -> Self {
        Self(File::from(socket))
    }

    /// Sends the clerk a request that has no reply.
    pub fn send(&self, request: &ClerkRequest) -> io::Result<()> {
        (&self.0).write_all(&frame::encode_frame(request))
    }

    /// Sends the clerk a request, and blocks until the clerk has carried it out. Returns the
    /// caller's total of bytes for today.
    pub fn send_and_wait(&self, request: &ClerkRequest) -> io::Result<u64> {
        self.send(request)?;
        let reply: ClerkReply = frame::read_frame(&self.0, MAX_FRAME_BYTES)?;
        reply.map_err(io::Error::other)
    }
}
