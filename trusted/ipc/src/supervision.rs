//! Everything that a child may ask of the supervisor. No request carries a path or a length.

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

/// Longer than any request.
pub const MAX_REQUEST_BYTES: usize = 32;
/// Longer than any reply.
pub const MAX_REPLY_BYTES: usize = 512;

/// The bytes of a main file that only other programs lock: SQLite's shared range, less the first byte,
/// which is the one that this server's readers lock.
pub const OTHER_PROGRAMS_LOCK_BYTES: Range<i64> = 0x4000_0003..0x4000_0200;

/// The supervisor starts this slot's worker unasked, to overlap with the host's handshake, and sends a `FrontReply`.
pub const FIRST_SLOT: u8 = 0;

/// Front to supervisor. A slot is a number below `limits.workers`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FrontRequest {
    /// Replaces the slot's worker.
    StartWorker { slot: u8 },
    /// There is no reply.
    StopWorker { slot: u8 },
    /// The front cannot read the audit log, which holds the calls of other launches too.
    LogEndsMidline,
}

/// Supervisor to front.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrontReply {
    /// Comes with the front's ends of two pipes: for requests, then for replies.
    Started,
    NotStarted {
        errno: i32,
    },
    LogEndsMidline(bool),
}

/// Supervisor to the team's monitor: the memory that its sealed copies now take.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopiesMib(pub u64);

/// Worker or sealer to supervisor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Addressed {
    pub request: WorkerRequest,
    /// Its place in `Policy::database_names`.
    pub database: u8,
}

/// What a worker or a sealer asks about one database. A child that makes another's request is ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum WorkerRequest {
    Status,
    Open(Part),
    /// A digest of what the names in the rules refer to. The supervisor keeps the first, and says whether this is the same.
    Pin(u64),
    /// Under sealed hiding: whether the policy fits the database, which is known before the copy is.
    Fit,
    /// Under sealed hiding: a current copy. `held` is the digest of the one that the worker has open.
    Copy {
        awaited: Option<Generation>,
        held: Option<u64>,
    },
    /// Which copy is the newest. Starts no sealer.
    NewestCopy,
    /// From a sealer: a new, empty file to write, in place of any that it has not finished.
    EmptyFile(Layer),
    /// From a sealer: the policy fits the database. There is no reply.
    Fits,
    /// From a sealer: a run has ended. The reply, `CatchUp`, comes when the next one is wanted.
    Finished(Result<Contents, SealingFault>),
}

/// Counts the runs of the sealer, from 1.
pub type Generation = u32;

/// A copy is a base, and perhaps a file with the pages that have changed since.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layer {
    /// A copy that is made anew, and whose schema may differ from the last one's.
    FreshBase,
    /// The last base, with the changes folded in.
    FoldedBase,
    Changes,
}

/// What a sealer says of the copy that it wrote.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Two copies have the same only if they have the same bytes.
    pub digest: u64,
    pub depends_on_time: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedCopy {
    /// The run that wrote its `FreshBase`. Copies that share it have the same tables.
    pub origin: Generation,
    pub digest: u64,
    /// When its run started, since the Unix epoch.
    pub as_of: Duration,
    pub sealing_time: Duration,
}

/// Why there is no copy. It holds no text, since a sealer's own errors can quote withheld values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SealingFault {
    Refused(Part, Refusal),
    Locked,
    DotLocked,
    HotJournal,
    LogMissing,
    NotADatabase(OtherFormat),
    Damaged,
    Unreadable,
    KeptChanging,
    TooBusy,
    Misfit,
    RuleFailed,
    TooLarge,
    OutOfMemory,
    BlockedSyscall(i32),
    /// The sealer did not start, or ended without a word.
    Died,
}

impl SealingFault {
    /// Whether the cause lies in the moment, so that the sealer may go on where it stopped.
    pub fn may_pass(self) -> bool {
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

/// What a file seems to be that is no SQLite database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OtherFormat {
    Csv,
    Sql,
    Json,
    Text,
    Gzip,
    Zip,
    Compressed,
    DuckDb,
    PostgresDump,
    GitLfs,
    Log,
    Unknown,
}

/// Supervisor to worker or sealer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkerReply {
    Status(Status),
    /// Comes with a descriptor: read-only, unless it is a sealer's empty file.
    Opened,
    Refused(Part, Refusal),
    Pinned(bool),
    /// It is not ready, so ask again with `awaited`. So far the sealer has written this much of a new copy.
    Sealing {
        awaited: Generation,
        mib: u64,
    },
    Fits,
    /// Comes with the sealed base and any changes, unless the worker holds this copy already.
    Copy(SealedCopy),
    NoCopy(SealingFault),
    /// Its digest.
    NewestCopy(Option<u64>),
    CatchUp,
}

/// One of the files that make up a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Database,
    Wal,
    Shm,
    Journal,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Database, Self::Wal, Self::Shm, Self::Journal];

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Database => "",
            Self::Wal => "-wal",
            Self::Shm => "-shm",
            Self::Journal => "-journal",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// The system call failed with this `errno`.
    Os(i32),
    NotARegularFile,
    /// A side file with a second name could be some other file.
    HardLinked,
    /// It is also stdin, stdout, stderr or the audit log, which the front can write.
    WritableElsewhere,
    /// The path no longer leads where it led at the start.
    Moved,
    FolderWasMissing,
    /// It is also another database's file, so it could be read under that one's rules.
    ServedTwice,
    /// The database has had contents, and now has none.
    Emptied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

// Elsewhere `stat` differs, and a type error here would hide the sandbox crate's own message.
#[cfg(target_os = "linux")]
impl FileId {
    pub fn of(file: &libc::stat) -> Self {
        Self { device: file.st_dev, inode: file.st_ino }
    }
}

/// Two readings of the clock, as times since the Unix epoch, between which something happened. One
/// reading would not do, since a process can be held up for any time between two steps.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: Duration,
    pub end: Duration,
}

impl Interval {
    /// The interval of one moment.
    pub fn at(moment: Duration) -> Self {
        Self { start: moment, end: moment }
    }
}

/// What `stat` tells of a file's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub id: FileId,
    pub size: u64,
    /// Seconds and nanoseconds. Unlike the modification time, no program can set it back.
    pub changed: (i64, i64),
}

impl Stamp {
    /// How close together two writes can be and still get different change times. File times move
    /// with the kernel's tick, or by up to two seconds on a file system that keeps no fraction.
    pub fn time_resolution(&self) -> Duration {
        if self.changed.1 == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) }
    }

    /// Whether every write that begins after the stamp was read gives another stamp.
    pub fn shows_writes_after(&self, read: Interval) -> bool {
        self.distance_from(read) >= self.time_resolution()
    }

    /// Whether, besides, the write that set this stamp had surely ended when it was read. The kernel
    /// sets the time before it copies the bytes. An equal stamp then means equal contents.
    pub fn is_settled_at(&self, read: Interval) -> bool {
        self.distance_from(read) >= self.time_resolution().max(Duration::from_millis(100))
    }

    /// How far the change time is from every moment of the interval. It may lie after the interval,
    /// if the clock has been set back.
    fn distance_from(&self, interval: Interval) -> Duration {
        let changed_at = self.changed_at();
        interval.start.saturating_sub(changed_at).max(changed_at.saturating_sub(interval.end))
    }

    /// Since the Unix epoch.
    pub fn changed_at(&self) -> Duration {
        Duration::new(self.changed.0 as u64, self.changed.1 as u32)
    }
}

#[cfg(target_os = "linux")]
impl Stamp {
    pub fn of(file: &libc::stat) -> Self {
        Self {
            id: FileId::of(file),
            size: file.st_size as u64,
            changed: (file.st_ctime, file.st_ctime_nsec),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub database: Stamp,
    pub wal: Option<Stamp>,
    pub shm: Option<Stamp>,
    pub journal: Option<Stamp>,
    /// There is a folder `DATABASE.lock`, which is how SQLite's `unix-dotfile` programs lock it.
    pub is_dot_locked: bool,
}
