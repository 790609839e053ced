//! Messages on stderr while calls are being served.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_messages::failure::cut;

use super::{inert::inert_lines, printing::say};

/// With its prefix, a note fits the room that a pipe has when it polls as writable.
const MAX_NOTE_BYTES: usize = 4000;

/// Dropped if the host has let stderr fill up, since waiting would stop every call.
pub fn note(message: &str) {
    if is_ready(io::stderr().as_fd(), PollFlags::POLLOUT, 0) {
        say(&cut(&inert_lines(message), MAX_NOTE_BYTES));
    }
}

/// Whether one of `events`, a hang-up or an error comes within the time.
pub fn is_ready(descriptor: BorrowedFd, events: PollFlags, milliseconds: u16) -> bool {
    poll(&mut [PollFd::new(descriptor, events)], milliseconds) == Ok(1)
}
