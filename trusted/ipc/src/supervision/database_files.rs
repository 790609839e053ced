//! Describes the files of a database: which there are, what `stat` says of them, and why the
//! supervisor may refuse to open one.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

/// The bytes of a database's main file that only other programs lock. They are SQLite's range for
/// shared locks without its first byte, which is the byte that this server's readers lock.
pub const OTHER_PROGRAMS_LOCK_BYTES: Range<i64> = 0x4000_0003..0x4000_0200;

/// The step in which file times move on a file system that keeps fractions of a second. The times
/// move with the kernel's tick, which is shorter than this.
const FINE_FILE_TIME_RESOLUTION: Duration = Duration::from_millis(20);
/// The largest step in which file times move on a file system that keeps no fraction of a second.
const COARSE_FILE_TIME_RESOLUTION: Duration = Duration::from_secs(2);
/// How long a write is taken to last, at most, after the kernel has set the file's change time.
const MAX_WRITE_DURATION: Duration = Duration::from_millis(100);

/// One of the four files that make up a SQLite database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DatabaseFileKind {
    /// The database's main file.
    Database,
    /// The database's write-ahead log, the `-wal` file.
    Wal,
    /// The index of the database's write-ahead log, the `-shm` file.
    Shm,
    /// The database's rollback journal, the `-journal` file.
    Journal,
}

impl DatabaseFileKind {
    /// All four kinds of database file, in the order in which the enum declares them.
    pub const ALL: [Self; 4] = [Self::Database, Self::Wal, Self::Shm, Self::Journal];

    /// What SQLite appends to the main file's name to name a file of this kind.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Database => "",
            Self::Wal => "-wal",
            Self::Shm => "-shm",
            Self::Journal => "-journal",
        }
    }
}

/// Why the supervisor did not inspect or open one of a database's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileRefusal {
    /// A system call on the file failed with this `errno`.
    Os(i32),
    /// The path names something other than a regular file, such as a device or a symlink.
    NotARegularFile,
    /// A `-wal`, `-shm` or `-journal` file has a second hard link, so it could be some other file.
    HardLinked,
    /// The file is also stdin, stdout, stderr or the audit log, which the front can write, or a
    /// key.
    WritableElsewhere,
    /// The database's path leads to another folder or name than it did when the server started.
    Moved,
    /// The database's folder did not exist when the server started, so the sandbox excludes it.
    FolderWasMissing,
    /// The file also belongs to another database that is served, so it could be read under that
    /// database's rules.
    ServedTwice,
    /// The database's main file is empty, although the supervisor has seen it with contents.
    Emptied,
}

/// Identifies a file, whatever names it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// The number of the device whose file system holds the file.
    pub device: u64,
    /// The file's inode number on its device.
    pub inode: u64,
}

// On other systems `stat` has other field types, and a type error here would hide the sandbox
// crate's message that only Linux is supported.
#[cfg(target_os = "linux")]
impl FileId {
    /// Takes a file's device and inode from the result of `stat`.
    pub fn from_stat(file: &libc::stat) -> Self {
        Self { device: file.st_dev, inode: file.st_ino }
    }
}

/// Two readings of the clock, between which something happened. One reading would not do, since a
/// process can be held up for any time between two steps.
#[derive(Clone, Copy)]
pub struct ClockInterval {
    /// The reading of the clock before the event, as a time since the Unix epoch.
    pub start: Duration,
    /// The reading of the clock after the event, as a time since the Unix epoch.
    pub end: Duration,
}

impl ClockInterval {
    /// Makes an interval that starts and ends at the same moment.
    pub fn at_moment(moment: Duration) -> Self {
        Self { start: moment, end: moment }
    }
}

/// A file's identity, size and change time. Comparing two stamps tells whether the file was
/// written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    /// The file's device and inode.
    pub id: FileId,
    /// The file's length in bytes.
    pub size: u64,
    /// The file's change time (`ctime`), in seconds and nanoseconds. Unlike the modification time,
    /// no program can set it back.
    pub change_time: (i64, i64),
}

impl FileStamp {
    /// How close together two writes to the file can be and still get different change times. A
    /// change time with no fraction of a second suggests a file system that keeps none.
    pub fn time_resolution(&self) -> Duration {
        let (_, nanoseconds) = self.change_time;
        if nanoseconds == 0 { COARSE_FILE_TIME_RESOLUTION } else { FINE_FILE_TIME_RESOLUTION }
    }

    /// Whether every later write to the file is sure to give it another change time, given that
    /// this stamp was read during the interval `read`.
    pub fn shows_writes_after(&self, read: ClockInterval) -> bool {
        self.change_time_distance_from(read) >= self.time_resolution()
    }

    /// Whether an equal stamp, read later, proves that the file's contents are equal too. For that,
    /// later writes must give another change time, and the last write must have ended before the
    /// interval `read`: the kernel sets the change time before it copies the bytes.
    pub fn is_settled_at(&self, read: ClockInterval) -> bool {
        self.change_time_distance_from(read) >= self.time_resolution().max(MAX_WRITE_DURATION)
    }

    /// How far the file's change time is from the nearest moment of the interval. The change time
    /// may lie after the interval, if the clock has been set back.
    fn change_time_distance_from(&self, interval: ClockInterval) -> Duration {
        let changed_at = self.changed_at();
        let distance_before = interval.start.saturating_sub(changed_at);
        let distance_after = changed_at.saturating_sub(interval.end);
        distance_before.max(distance_after)
    }

    /// The file's change time, as a time since the Unix epoch.
    pub fn changed_at(&self) -> Duration {
        let (seconds, nanoseconds) = self.change_time;
        Duration::new(seconds as u64, nanoseconds as u32)
    }
}

#[cfg(target_os = "linux")]
impl FileStamp {
    /// Takes a file's identity, size and change time from the result of `stat`.
    pub fn from_stat(file: &libc::stat) -> Self {
        Self {
            id: FileId::from_stat(file),
            size: file.st_size as u64,
            change_time: (file.st_ctime, file.st_ctime_nsec),
        }
    }
}

/// The identity, size and change time of each file of one database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseFilesStatus {
    /// The identity, size and change time of the database's main file.
    pub database: FileStamp,
    /// The identity, size and change time of the `-wal` file, if that file exists.
    pub wal: Option<FileStamp>,
    /// The identity, size and change time of the `-shm` file, if that file exists.
    pub shm: Option<FileStamp>,
    /// The identity, size and change time of the `-journal` file, if that file exists.
    pub journal: Option<FileStamp>,
    /// Whether a folder `DATABASE.lock` exists, which is how a program that uses SQLite's
    /// `unix-dotfile` locking locks the database.
    pub is_dot_locked: bool,
}
