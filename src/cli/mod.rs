//! The command line, and the exit status.

mod options;
pub mod table;

use std::io::{self, Write};

use clap::Parser;
pub use options::{Command, Format, Options, PolicyCommand};

use crate::{config::Config, supervisor, terminal_text::inert_lines, verify};

pub const SUCCESS: i32 = 0;
/// A query, check or probe failed.
pub const FAILURE: i32 = 1;
/// Wrong usage, a bad policy, or no sandbox.
pub const CANNOT_START: i32 = 2;

/// Why the program does not start.
#[derive(Debug)]
pub enum Stop {
    Because(String),
    /// Stderr is the database, so saying why would damage it.
    Silently,
}

impl Stop {
    /// Returns the exit status.
    pub fn report(self) -> i32 {
        if let Self::Because(cause) = self {
            say(&cause);
        }
        CANNOT_START
    }
}

impl From<String> for Stop {
    fn from(cause: String) -> Self {
        Self::Because(cause)
    }
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Because(cause.to_string())
    }
}

pub fn run() -> i32 {
    let options = Options::parse();
    let ended = Config::load(&options).and_then(|config| match options.command {
        Some(Command::Verify { json }) => verify::run(&config.policy, json),
        // Leaked, since the front's tasks need it for as long as the process lives.
        command => supervisor::launch(Box::leak(Box::new(config)), command.as_ref()),
    });
    ended.unwrap_or_else(Stop::report)
}

/// Tells the person on stderr. There is nobody to tell if that fails.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("shop-sql-mcp: {}\n", inert_lines(message)).as_bytes());
}

/// Writes a command's result and returns `status`. A reader that has left, like `head`, is no failure.
pub fn print(mut out: impl Write, text: &str, status: i32) -> i32 {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            say(&format!("cannot write the output: {cause}"));
            FAILURE
        }
        _ => status,
    }
}
