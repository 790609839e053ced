//! Everything that a child may ask of the supervisor. No request carries a path or a length.

use serde::{Deserialize, Serialize};

/// Longer than any request.
pub const MAX_REQUEST_BYTES: usize = 16;
/// Longer than any reply.
pub const MAX_REPLY_BYTES: usize = 512;

/// The supervisor starts this slot's worker unasked, to overlap with the host's handshake, and sends a `FrontReply`.
pub const FIRST_SLOT: u8 = 0;

/// Front to supervisor. A slot is a number below `limits.workers`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FrontRequest {
    /// Replaces the slot's worker. Only this request gets a reply.
    StartWorker {
        slot: u8,
    },
    StopWorker {
        slot: u8,
    },
}

/// Supervisor to front.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrontReply {
    /// Comes with the front's ends of two pipes: for requests, then for replies.
    Started,
    NotStarted {
        errno: i32,
    },
}

/// Encodes as `FrontReply` does.
#[deprecated = "use `FrontReply`"]
pub type Started = Result<(), i32>;

/// Worker to supervisor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum WorkerRequest {
    Status,
    Open(Part),
}

/// Supervisor to worker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkerReply {
    Status(Status),
    /// Comes with a read-only descriptor.
    Opened,
    Refused(Part, Refusal),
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

/// What `stat` tells of a file's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub id: FileId,
    pub size: u64,
    /// Seconds and nanoseconds. Unlike the modification time, no program can set it back.
    pub changed: (i64, i64),
}

#[cfg(target_os = "linux")]
impl Stamp {
    pub fn of(file: &libc::stat) -> Self {
        Self { id: FileId::of(file), size: file.st_size as u64, changed: (file.st_ctime, file.st_ctime_nsec) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub database: Stamp,
    pub wal: Option<Stamp>,
    pub shm: Option<Stamp>,
    pub journal: Option<Stamp>,
}
