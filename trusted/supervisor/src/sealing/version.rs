//! Tells whether a database has changed, from its files' metadata and a few bytes of their headers.
//!
//! This module is the only place where the confined supervisor reads bytes of a database's files.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, UNIX_EPOCH},
};

use shop_sql_ipc::supervision::{
    ClockInterval, DatabaseFileKind, DatabaseFilesStatus, FileStamp, OTHER_PROGRAMS_LOCK_BYTES,
    SealingFault,
};
use shop_sql_sandbox::file_locks::{self, LockHolder};

use crate::database::ServedDatabase;

/// The offset of the byte in a SQLite database's header that tells WAL mode from rollback mode.
const READ_VERSION_OFFSET: u64 = 19;
/// The value of the read version, a byte in a SQLite database's header, in WAL mode.
const WAL_MODE_READ_VERSION: u8 = 2;
/// The offset of the bytes in a SQLite database's header that count its commits in rollback mode.
const CHANGE_COUNTER_OFFSET: u64 = 24;
/// The offset of the bytes in a `-shm` file's header that count the log's commits and frames. The
/// header's checksums are not read, because they are computed from the rows.
const SHM_COUNTERS_OFFSET: u64 = 8;
/// How many bytes of counters the supervisor reads from the header of a main file or a `-shm` file.
const HEADER_COUNTER_BYTES: usize = 12;

/// The sizes, change times and commit counters of a database's files at one moment. Two versions
/// are equal only if the database held the same data at both moments.
///
/// The change times alone could miss a commit in WAL mode, which shows in the `-shm` file only
/// after the log's change time is set.
#[derive(Clone, Default, PartialEq)]
pub struct DatabaseFilesVersion(Vec<FileVersion>);

/// The state of a database's main file or of its write-ahead log, for telling whether it changed.
#[derive(Clone, PartialEq)]
struct FileVersion {
    /// The file's identity, size and change time.
    stamp: FileStamp,
    /// The header bytes that count the commits in the file, or `None` if they could not be read.
    /// The counters of a write-ahead log are in the `-shm` file.
    commit_counters: Option<[u8; HEADER_COUNTER_BYTES]>,
}

impl DatabaseFilesVersion {
    /// Works out a database's version from its files' `status`, which was read during the interval
    /// `status_read`, and from the headers of the files that `open_file` opens. Returns `None` if
    /// a later change to the database might leave the version the same.
    pub fn from_files(
        status: &DatabaseFilesStatus,
        status_read: ClockInterval,
        open_file: impl Fn(DatabaseFileKind) -> Option<File>,
    ) -> Option<Self> {
        let main_file = open_file(DatabaseFileKind::Database);
        // If the log of a program that has the database open is not beside the main file, that
        // program's commits go to a log that cannot be seen.
        if status.wal.is_none() && main_file.as_ref().is_some_and(is_open_elsewhere_in_wal_mode) {
            return None;
        }
        let commit_counters =
            main_file.and_then(|file| read_header_bytes(&file, CHANGE_COUNTER_OFFSET));
        let mut files = vec![FileVersion { stamp: status.database, commit_counters }];
        // An empty log is left out, because a program that only reads the database creates one.
        if let Some(wal) = status.wal
            && wal.size > 0
        {
            let commit_counters = open_file(DatabaseFileKind::Shm)
                .and_then(|file| read_header_bytes(&file, SHM_COUNTERS_OFFSET));
            files.push(FileVersion { stamp: wal, commit_counters });
        }
        if files.iter().any(|file| !file.stamp.is_settled_at(status_read)) {
            return None;
        }
        Some(Self(files))
    }
}

/// Reads a database's version at this moment. The result is `None` if a later change might leave
/// the version the same. The built-in sample, which is passed as `None`, always has the same
/// version.
pub fn current_database_version(
    database: Option<&ServedDatabase>,
) -> Result<Option<DatabaseFilesVersion>, SealingFault> {
    let Some(database) = database else { return Ok(Some(DatabaseFilesVersion::default())) };
    let start = time_since_epoch();
    let status =
        database.inspect_files().map_err(|(kind, refusal)| SealingFault::Refused(kind, refusal))?;
    let end = time_since_epoch();
    let open_file = |kind| database.open_file(kind).ok().map(File::from);
    Ok(DatabaseFilesVersion::from_files(&status, ClockInterval { start, end }, open_file))
}

/// The system clock's reading, as a time since the Unix epoch, or zero if the clock is before that.
pub fn time_since_epoch() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Whether a database is in WAL mode and another program has it open, as that program's lock on the
/// main file shows. If the lock cannot be inspected, the database counts as open.
fn is_open_elsewhere_in_wal_mode(main_file: &File) -> bool {
    let read_version = read_header_bytes(main_file, READ_VERSION_OFFSET);
    if read_version != Some([WAL_MODE_READ_VERSION]) {
        return false;
    }
    let lock_holder = file_locks::lock_holder(main_file, OTHER_PROGRAMS_LOCK_BYTES);
    !matches!(lock_holder, Ok(LockHolder::Nobody))
}

/// Reads `COUNT` bytes of a file's header. Every child that is forked later inherits what the
/// supervisor has read, so the supervisor reads no more than it must.
fn read_header_bytes<const COUNT: usize>(file: &File, offset: u64) -> Option<[u8; COUNT]> {
    let mut bytes = [0; COUNT];
    file.read_at(&mut bytes, offset).ok()?;
    Some(bytes)
}
