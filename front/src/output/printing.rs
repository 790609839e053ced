//! A command's result, a message on stderr, and the exit status.

use std::io::{self, Write};

use super::inert::inert_lines;

pub const SUCCESS: i32 = 0;
/// A query, check or probe failed.
pub const FAILURE: i32 = 1;
/// Wrong usage, a bad policy, or no sandbox.
pub const CANNOT_START: i32 = 2;

/// A command's result, and remarks on it for stderr.
pub struct Printed {
    pub text: String,
    pub remarks: Vec<String>,
    pub status: i32,
}

/// The C library's words for `EFBIG` do not say where the limit comes from.
pub fn io_cause(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::FileTooLarge => {
            format!("{cause}; see the limit on file size, RLIMIT_FSIZE or ulimit -f")
        }
        _ => cause.to_string(),
    }
}

/// Says why, and returns the exit status.
pub fn cannot_start(cause: &str) -> i32 {
    say(cause);
    CANNOT_START
}

/// Tells the person on stderr. There is nobody to tell if that fails.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("shop-sql-mcp: {}\n", inert_lines(message)).as_bytes());
}

/// Writes a command's result and returns `status`. A reader that has left, like `head`, is no failure.
pub fn print(mut out: impl Write, text: &str, status: i32) -> i32 {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            say(&format!("cannot write the output: {}", io_cause(&cause)));
            FAILURE
        }
        _ => status,
    }
}
