//! Why the program does not start.

use std::io;

use shop_sql_config::{PolicyError, PolicyFile};

pub enum StartError {
    Because(String),
    /// The front's code words this error, once it is confined.
    BadPolicy(PolicyFile, PolicyError),
    /// Stderr is the database, so saying why would damage it.
    Silently,
}

impl From<String> for StartError {
    fn from(cause: String) -> Self {
        Self::Because(cause)
    }
}

impl From<io::Error> for StartError {
    fn from(cause: io::Error) -> Self {
        Self::Because(cause.to_string())
    }
}
