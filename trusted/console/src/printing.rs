//! Prints a command's result on stdout and messages on stderr, and names the exit statuses.

use std::io::{self, Write};

use crate::inert::escape_lines_for_terminal;

/// The exit status of a command that did what was asked.
pub const EXIT_SUCCESS: i32 = 0;

/// The exit status when a query, a check or a probe of the sandbox failed.
pub const EXIT_FAILURE: i32 = 1;

/// The exit status when the program cannot start: wrong usage, a bad policy, or no sandbox.
pub const EXIT_CANNOT_START: i32 = 2;

/// Words an I/O error for a person. For `EFBIG` the text also names the limit on file size, since
/// the C library's words do not say where the limit comes from.
pub fn describe_io_error(error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::FileTooLarge {
        format!("{error}; see the limit on file size, RLIMIT_FSIZE or ulimit -f")
    } else {
        error.to_string()
    }
}

/// Prints on stderr why the program cannot start, and returns the exit status for that case.
pub fn report_cannot_start(cause: &str) -> i32 {
    print_message(cause);
    EXIT_CANNOT_START
}

/// Prints a message on stderr, after the program's name and with control characters escaped. A
/// failed write is ignored, since there is nowhere else to report it.
pub fn print_message(message: &str) {
    let line = format!("shop-sql-mcp: {}\n", escape_lines_for_terminal(message));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a command's result to `output`. Returns `exit_status`, or the status of failure if the
/// write fails. A reader that has closed the pipe, as `head` does, counts as no failure.
pub fn print_result(mut output: impl Write, text: &str, exit_status: i32) -> i32 {
    let written = output.write_all(text.as_bytes()).and_then(|()| output.flush());
    match written {
        Ok(()) => exit_status,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => exit_status,
        Err(error) => {
            print_message(&format!("cannot write the output: {}", describe_io_error(&error)));
            EXIT_FAILURE
        }
    }
}
