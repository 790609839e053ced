//! The name that the supervisor gives to an export's file.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The name of one export's file, which is displayed as in `export-1767225600-9f86d081884c7d65.csv`.
/// It holds only numbers, so it cannot name a path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExportName {
    /// When the file was created, in seconds since 1970, so that names sort by age.
    pub unix_seconds: u64,
    /// A random number, so that servers can share a folder and nobody can take a name in advance.
    pub random: u64,
}

impl fmt::Display for ExportName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "export-{}-{:016x}.csv", self.unix_seconds, self.random)
    }
}
