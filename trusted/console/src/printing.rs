//! Prints a command's result on stdout and messages on stderr, and names the exit statuses.

use std::io::{self, Write};

use crate::inert::inert_lines;

/// The exit status of a command that did what was asked.
// RENAME: EXIT_SUCCESS
pub const SUCCESS: i32 = 0;

/// The exit status when a query, a check or a probe of the sandbox failed.
// RENAME: EXIT_FAILURE
pub const FAILURE: i32 = 1;

/// The exit status when the program cannot start: wrong usage, a bad policy, or no sandbox.
// RENAME: EXIT_CANNOT_START
pub const CANNOT_START: i32 = 2;

/// Words an I/O error for a person. For `EFBIG` the text also names the limit on file size, since
/// the C library's words do not say where the limit comes from.
// RENAME: describe_io_error
pub fn io_cause(error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::FileTooLarge {
        format!("{error}; see the limit on file size, RLIMIT_FSIZE or ulimit -f")
    } else {
        error.to_string()
    }
}

/// Prints on stderr why the program cannot start, and returns the exit status for that case.
// RENAME: report_cannot_start
pub fn cannot_start(cause: &str) -> i32 {
    say(cause);
    CANNOT_START
}

/// Prints a message on stderr, after the program's name and with control characters escaped. A
/// failed write is ignored, since there is nowhere else to report it.
// RENAME: print_message
pub fn say(message: &str) {
    let line = format!("shop-sql-mcp: {}\n", inert_lines(message));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a command's result to `output`. Returns `exit_status`, or the status of failure if the
/// write fails. A reader that has closed the pipe, as `head` does, counts as no failure.
// RENAME: print_result
pub fn print(mut output: impl Write, text: &str, exit_status: i32) -> i32 {
    let written = output.write_all(text.as_bytes()).and_then(|()| output.flush());
    match written {
        Ok(()) => exit_status,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => exit_status,
        Err(error) => {
            say(&format!("cannot write the output: {}", io_cause(&error)));
            FAILURE
        }
    }
}
