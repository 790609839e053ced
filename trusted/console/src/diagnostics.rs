//! Prints messages on stderr without ever blocking, for processes that are serving calls.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
};

use nix::poll::{PollFd, PollFlags, poll};

use crate::{inert::escape_lines_for_terminal, printing::print_message, text::truncate_with_mark};

/// The longest message that is printed without blocking. With the program's name before it, such a
/// message fits the room that a pipe has when it polls as writable.
const MAX_NONBLOCKING_MESSAGE_BYTES: usize = 4000;

/// Prints a message on stderr, or drops the message if stderr is full. A host may never read
/// stderr, and waiting for room there would stop every call.
pub fn print_message_without_blocking(message: &str) {
    if polls_ready_within(io::stderr().as_fd(), PollFlags::POLLOUT, 0) {
        print_message(&truncate_with_mark(
            &escape_lines_for_terminal(message),
            MAX_NONBLOCKING_MESSAGE_BYTES,
        ));
    }
}

/// Polls one descriptor. Returns whether one of `events`, a hang-up or an error occurs on it within
/// `timeout_ms` milliseconds.
pub fn polls_ready_within(descriptor: BorrowedFd, events: PollFlags, timeout_ms: u16) -> bool {
    let ready_count = poll(&mut [PollFd::new(descriptor, events)], timeout_ms);
    ready_count == Ok(1)
}
