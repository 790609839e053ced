//! The supervisor's handle on a child process, and the one place where it reads a request.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, read},
};
use serde::{Serialize, de::DeserializeOwned};
use shop_sql_ipc::{frame, supervision::MAX_SUPERVISOR_REQUEST_BYTES};
use shop_sql_sandbox::descriptors;

/// The supervisor's handle on a worker or a sealer that it has forked.
pub struct ChildProcess {
    /// The child's process id.
    pub pid: Pid,
    /// The supervisor's end of the socket on which the child sends its requests.
    pub channel: OwnedFd,
}

impl ChildProcess {
    /// Reads and decodes one request from this child.
    pub fn receive_request<Request: DeserializeOwned>(&self) -> io::Result<Request> {
        receive_request(&self.channel)
    }

    /// Sends a reply to this child, with descriptors attached. Fails if the child is not reading.
    pub fn send_reply(&self, reply: &impl Serialize, attached: &[&OwnedFd]) -> io::Result<()> {
        send_message(&self.channel, reply, attached)
    }

    /// Kills this child. Call this only for a child that has not been reaped by `waitpid`. Its
    /// process id is then still its own, and the signal cannot fail.
    pub fn kill(&self) {
        let _ = kill(self.pid, Signal::SIGKILL);
    }
}

/// Reads and decodes one request from a child's channel.
///
/// The function uses plain `read`, which discards any descriptor that the child attached. `read`
/// also cuts a long message to the buffer's length, which no valid request has.
pub fn receive_request<Request: DeserializeOwned>(channel: &OwnedFd) -> io::Result<Request> {
    let mut message = [0; MAX_SUPERVISOR_REQUEST_BYTES];
    let length = read(channel, &mut message)?;
    frame::decode_whole_frame(&message[..length])
}

/// Sends a message on a channel, with descriptors attached. If the peer is not reading, the
/// function fails instead of waiting.
pub fn send_message(
    channel: &OwnedFd,
    message: &impl Serialize,
    attached: &[&OwnedFd],
) -> io::Result<()> {
    let attached: Vec<_> = attached.iter().map(|descriptor| descriptor.as_raw_fd()).collect();
    descriptors::send_with_descriptors(channel, &frame::encode_frame(message), &attached)
}

/// Makes the error for a request that the child who sent it is not allowed to make.
pub fn forbidden_request_error() -> io::Error {
    frame::protocol_error("a child asked for what is not meant for it")
}
