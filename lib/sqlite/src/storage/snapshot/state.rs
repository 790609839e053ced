//! Values that tell one state of a database from another.

use shop_sql_ipc::supervision::{ClockInterval, DatabaseFilesStatus};

use super::{main_file::DatabaseHeader, shm::WalPosition};

/// Identifies the data that a read saw. Two are equal only if the data is the same.
#[derive(Clone, PartialEq)]
pub enum DataVersion {
    /// The built-in sample, which never changes.
    Sample,
    /// A sealed copy, by the digest of its bytes.
    Copy(u64),
    /// A database's files, at a moment when their change times were old enough that any later
    /// write would give a different time.
    Files(Box<FileState>),
    /// The versions of the databases that a query joins.
    Several(Vec<DataVersion>),
}

/// What a database's files looked like when a snapshot was taken.
#[derive(Clone, PartialEq)]
pub struct FileState {
    pub(super) status: DatabaseFilesStatus,
    pub(super) header: DatabaseHeader,
    /// The position of the log, if a running program keeps its index.
    pub(super) log_position: Option<WalPosition>,
    /// Whether the files were old enough that every later change gives another state.
    pub(super) is_settled: bool,
}

impl FileState {
    /// The state of files whose status and header were read during `read`, without the log's position.
    pub(super) fn new(
        status: DatabaseFilesStatus,
        header: DatabaseHeader,
        read: ClockInterval,
    ) -> Self {
        let is_log_settled = status.wal.is_none_or(|wal| wal.is_settled_at(read));
        let is_settled = is_log_settled && status.database.is_settled_at(read);
        Self { status, header, log_position: None, is_settled }
    }

    /// Whether the main file has no bytes. SQLite then ignores any side files.
    pub(super) fn is_empty(&self) -> bool {
        self.status.database.size == 0
    }

    /// Whether SQLite would open the database in WAL mode.
    pub(super) fn is_in_wal_mode(&self) -> bool {
        let has_log = self.status.wal.is_some_and(|wal| wal.size > 0);
        !self.is_empty() && (self.header.says_wal_mode() || has_log)
    }
}
