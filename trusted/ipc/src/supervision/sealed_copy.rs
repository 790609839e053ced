//! What the supervisor, a sealer and a worker tell each other about a sealed copy.
//!
//! A **sealed copy** is a database in memory that holds only what the policy shows, and that the
//! kernel lets nobody change. A **run** is one attempt by the sealer to bring it up to date.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::database_files::{DatabaseFileKind, FileRefusal};

/// The number of one run of the sealer. The runs for a database are counted from 1.
pub type SealerRunNumber = u32;

/// Why the supervisor has started a run of the sealer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SealerRunKind {
    /// A call needs the copy, or the server has just been launched.
    Foreground,
    /// No call has asked for the run. It takes no lock that stops a commit, and waits only briefly.
    Background,
}

/// The kind of file that a sealer writes. A sealed copy consists of a base file, and perhaps a
/// second file with the pages that have changed since the base was written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CopyFileKind {
    /// A base file that is made anew from the database. Its schema may differ from the last copy's.
    FreshBase,
    /// A base file that is made by merging the changed pages into the previous base file.
    MergedBase,
    /// A file with the pages that have changed since the base file was written.
    ChangedPages,
}

/// What a sealer reports to the supervisor about the copy that it has just written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedCopyReport {
    /// A digest of the copy. Two copies have the same digest only if they have the same bytes.
    pub digest: u64,
    /// Whether a rule of the policy read the clock, so that the copy can go out of date although
    /// the database has not changed.
    pub depends_on_time: bool,
    /// Whether the copy takes so long to make that it is worth updating in the background.
    pub is_costly: bool,
    /// How much processor time the run has taken, in milliseconds.
    pub processor_ms: u32,
}

/// What the supervisor tells a worker about the sealed copy that it hands over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedCopyInfo {
    /// The run of the sealer that last made this copy anew from the database. Copies that share
    /// this number have the same tables.
    pub fresh_base_run: SealerRunNumber,
    /// A digest of the copy. Two copies have the same digest only if they have the same bytes.
    pub digest: u64,
    /// When the sealer's run that wrote this copy started, as a time since the Unix epoch.
    pub as_of: Duration,
    /// How long the sealer's run that wrote this copy took.
    pub sealing_time: Duration,
}

/// Why a run of the sealer gave no sealed copy. The type holds no text, since a sealer's own error
/// messages can quote withheld values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SealingFault {
    /// The supervisor would not, or could not, inspect or open this file of the database.
    Refused(DatabaseFileKind, FileRefusal),
    /// Another program kept the database locked for as long as the sealer waited.
    Locked,
    /// Another program kept the database locked by means of a `.lock` folder beside it.
    DotLocked,
    /// A writer crashed and left a hot journal, so the database needs recovery.
    HotJournal,
    /// Another program has the database open in WAL mode, and the `-wal` file is not beside it.
    LogMissing,
    /// The file is not a SQLite database, and seems to have this other format.
    NotADatabase(NonSqliteFormat),
    /// The database file is corrupt.
    Damaged,
    /// Reading one of the database's files failed with an I/O error.
    Unreadable,
    /// The database file kept being replaced or overwritten while the sealer read it.
    KeptChanging,
    /// Another program's commits spoilt every attempt by the sealer to read the database.
    TooBusy,
    /// The policy does not fit the database: for example, it names a table that does not exist.
    PolicyMisfit,
    /// The SQL of one of the policy's rules failed while the sealer ran it.
    RuleFailed,
    /// The sealed copy would be larger than its limit.
    TooLarge,
    /// The sealer reached its limit on memory.
    OutOfMemory,
    /// The sealer made the system call with this number, which its sandbox forbids.
    BlockedSyscall(i32),
    /// The sealer did not start, or ended without reporting why.
    Died,
}

impl SealingFault {
    /// Whether the fault may go away by itself, as another program's lock does. The sealer is then
    /// kept alive, so that it can go on where it stopped.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Locked
                | Self::DotLocked
                | Self::HotJournal
                | Self::LogMissing
                | Self::KeptChanging
                | Self::TooBusy
        )
    }
}

/// The format that a file seems to have, when the file is not a SQLite database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NonSqliteFormat {
    /// The file seems to be CSV text.
    Csv,
    /// The file seems to be a script of SQL statements.
    Sql,
    /// The file seems to be JSON text.
    Json,
    /// The file is text of no format that is recognized.
    Text,
    /// The file is compressed with gzip.
    Gzip,
    /// The file is a zip archive.
    Zip,
    /// The file is compressed in a format other than gzip or zip.
    Compressed,
    /// The file is a DuckDB database.
    DuckDb,
    /// The file is a dump of a PostgreSQL database.
    PostgresDump,
    /// The file is a Git LFS pointer, which stands in for a file that was not downloaded.
    GitLfs,
    /// The file is a SQLite database's write-ahead log, and not the database itself.
    WriteAheadLog,
    /// The file's format is not recognized.
    Unknown,
}
