//! Says whether a database is a file or the built-in sample.

use std::path::PathBuf;

/// Where a database's data comes from.
#[derive(Clone, Debug)]
pub enum DatabaseSource {
    /// The sample shop that is built into the program. The value is the bytes of its file.
    Sample(&'static [u8]),
    /// A database file. The path serves only for messages, since the supervisor does the opening.
    File(PathBuf),
}

impl DatabaseSource {
    /// What a message calls this database: its path, or "the built-in sample".
    pub fn display_name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Sample(_) => "the built-in sample".to_owned(),
        }
    }
}
