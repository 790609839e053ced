//! The error that keeps the program from starting.

use std::io;

use shop_sql_config::{PolicyError, PolicyFile};

/// Why the program cannot start.
pub enum StartError {
    /// The program cannot start, for the reason that this message gives to the user.
    Message(String),
    /// The policy file has a mistake. The front's code puts the error into words, in a process that
    /// has been confined.
    BadPolicy(PolicyFile, PolicyError),
    /// Stderr is one of the database's files, so printing any message would damage the database.
    StderrIsDatabase,
}

impl From<String> for StartError {
    fn from(cause: String) -> Self {
        Self::Message(cause)
    }
}

impl From<io::Error> for StartError {
    fn from(cause: io::Error) -> Self {
        Self::Message(cause.to_string())
    }
}
