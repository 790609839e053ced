//! A child as the supervisor holds it.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, read},
};
use serde::{Serialize, de::DeserializeOwned};
use shop_sql_ipc::{frame, supervision::MAX_REQUEST_BYTES};
use shop_sql_sandbox::descriptors;

pub struct Child {
    pub id: Pid,
    pub channel: OwnedFd,
}

/// Plain `read` discards any descriptor that the peer attaches. It also cuts a long message, to
/// a length that no request has.
pub fn receive<Request: DeserializeOwned>(channel: &OwnedFd) -> io::Result<Request> {
    let mut message = [0; MAX_REQUEST_BYTES];
    let length = read(channel, &mut message)?;
    frame::decode_message(&message[..length])
}

pub fn send(channel: &OwnedFd, reply: &impl Serialize, attached: &[&OwnedFd]) -> io::Result<()> {
    let attached: Vec<_> = attached.iter().map(|descriptor| descriptor.as_raw_fd()).collect();
    descriptors::send(channel, &frame::encode(reply), &attached)
}

impl Child {
    pub fn receive<Request: DeserializeOwned>(&self) -> io::Result<Request> {
        receive(&self.channel)
    }

    pub fn send(&self, reply: &impl Serialize, attached: &[&OwnedFd]) -> io::Result<()> {
        send(&self.channel, reply, attached)
    }

    /// Only for one that has not been collected: it then exists, and nothing can make this fail.
    pub fn kill(&self) {
        let _ = kill(self.id, Signal::SIGKILL);
    }
}
