//! Messages on stderr while calls are being served.

use std::{
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd},
};

use nix::poll::{PollFd, PollFlags, poll};
use shop_sql_sandbox::syscall_list;
use shop_sql_wire::failure::cut;

use crate::{cli, terminal_text::inert_lines};

/// With its prefix, a note fits the room that a pipe has when it polls as writable.
const MAX_NOTE_BYTES: usize = 4000;

/// Dropped if the host has let stderr fill up, since waiting would stop every call.
pub fn note(message: &str) {
    if is_ready(io::stderr().as_fd(), PollFlags::POLLOUT, 0) {
        cli::say(&cut(&inert_lines(message), MAX_NOTE_BYTES));
    }
}

/// Whether one of `events`, a hang-up or an error comes within the time.
pub fn is_ready(descriptor: BorrowedFd, events: PollFlags, milliseconds: u16) -> bool {
    poll(&mut [PollFd::new(descriptor, events)], milliseconds) == Ok(1)
}

/// Runs in a signal handler, so it neither allocates nor locks.
pub fn report_blocked_call(number: i32) {
    let mut line = io::Cursor::new([0; 128]);
    let _ =
        writeln!(line, "shop-sql-mcp: ended by the sandbox, which forbids {}", syscall_list::Named(number));
    let _ = nix::unistd::write(io::stderr(), &line.get_ref()[..line.position() as usize]);
}
