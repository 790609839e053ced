//! Where a database is.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum Source {
    Sample(&'static [u8]),
    /// Only for messages: the supervisor does the opening.
    File(PathBuf),
}

impl Source {
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Sample(_) => "the built-in sample".to_owned(),
        }
    }
}
