//! The requests that a front, a worker or a sealer sends to the supervisor, and the replies.

use serde::{Deserialize, Serialize};

use super::{
    database_files::{DatabaseFileKind, DatabaseFilesStatus, FileRefusal},
    export_name::ExportName,
    sealed_copy::{
        CopyFileKind, FinishedCopyReport, SealedCopyInfo, SealerRunKind, SealerRunNumber,
        SealingFault,
    },
};

/// The size of the buffer for a request to the supervisor. Every valid request is shorter.
pub const MAX_SUPERVISOR_REQUEST_BYTES: usize = 32;
/// The size of the buffer for a reply from the supervisor. Every reply is shorter.
pub const MAX_SUPERVISOR_REPLY_BYTES: usize = 512;

/// The worker slot that the supervisor fills without being asked, so that the worker starts during
/// the host's handshake. The front gets a `FrontReply` as if it had asked.
pub const FIRST_WORKER_SLOT: u8 = 0;

/// A request from the front process to the supervisor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FrontRequest {
    /// Asks the supervisor to start a worker in a slot, and to kill any worker that is there.
    StartWorker {
        /// The new worker's place among the front's workers: a number below `limits.workers`.
        slot: u8,
    },
    /// Asks the supervisor to kill the worker in a slot. The supervisor sends no reply.
    StopWorker {
        /// The worker's place among the front's workers: a number below `limits.workers`.
        slot: u8,
    },
    /// Asks the supervisor whether the audit log ends in an unfinished line. The front may not read
    /// the log itself, because the log holds the calls of other launches too.
    LogEndsMidline,
    /// Asks the supervisor for a new, empty file in the export folder.
    CreateExport,
    /// Reports that an export has succeeded, so that the supervisor leaves its file as it is.
    KeepExport(ExportName),
    /// Reports that an export has failed, so that the supervisor empties its file.
    DiscardExport(ExportName),
}

/// The supervisor's reply to a request from the front process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FrontReply {
    /// The worker has started. The reply comes with the front's ends of two pipes to the worker:
    /// first the pipe for requests, then the pipe for replies.
    Started,
    /// The supervisor could not start the worker.
    NotStarted {
        /// The error number of the system call that failed.
        errno: i32,
    },
    /// Whether the audit log ends in an unfinished line.
    LogEndsMidline(bool),
    /// The export's file exists. The reply comes with a descriptor on it that can only be written.
    ExportCreated(ExportName),
    /// The export's file is kept or emptied, as the front asked.
    ExportClosed,
    /// The supervisor could not create or empty an export's file.
    ExportFailed {
        /// The error number of the system call that failed.
        errno: i32,
    },
}

/// A supervisor's report to the team's monitor: how many MiB of memory its sealed copies take.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedCopiesMib(pub u64);

/// A worker's or a sealer's request to the supervisor, with the database that it is about.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DatabaseRequest {
    /// What the worker or the sealer asks of the supervisor.
    pub request: WorkerRequest,
    /// The number of the database that the request is about: its place in `Policy::database_names`.
    pub database: u8,
}

/// What a worker or a sealer asks the supervisor about one database. The supervisor kills a child
/// that makes a request which is meant for another kind of child.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum WorkerRequest {
    /// Asks for the identity, size and change time of each of the database's files.
    Status,
    /// Asks for a read-only descriptor on one of the database's files.
    Open(DatabaseFileKind),
    /// Reports a digest of the tables and columns that the names in a group of the policy's rules
    /// refer to. The supervisor keeps each group's first digest, and replies whether this is equal.
    PinRulesDigest {
        /// The number of the group of rules. Its type bounds what the supervisor has to keep.
        group: u16,
        /// The digest of what the group's names refer to.
        digest: u64,
    },
    /// Under sealed hiding, a worker asks whether the policy fits the database. The sealer knows
    /// that before the copy is ready.
    DoesPolicyFit,
    /// Under sealed hiding, a worker asks for a current sealed copy of the database.
    Copy {
        /// The run of the sealer that an earlier reply told the worker to wait for, if any.
        awaited: Option<SealerRunNumber>,
        /// The digest of the sealed copy that the worker has open already, if any.
        held: Option<u64>,
    },
    /// A worker asks for the digest of the newest sealed copy. This request starts no sealer.
    NewestCopy,
    /// A sealer asks for a new, empty file in memory to write, in place of any unfinished one.
    EmptyFile(CopyFileKind),
    /// A sealer reports that the policy fits the database. The supervisor sends no reply.
    PolicyFits,
    /// A sealer reports that its run has ended, with a copy or a fault. The supervisor's reply,
    /// `CatchUp`, comes only when the next run is wanted.
    Finished(Result<FinishedCopyReport, SealingFault>),
}

/// The supervisor's reply to a request from a worker or a sealer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkerReply {
    /// The identity, size and change time of each of the database's files.
    Status(DatabaseFilesStatus),
    /// The requested file is open, and its descriptor comes with this reply. The descriptor is
    /// read-only, unless it is the empty file that a sealer asked for.
    Opened,
    /// The supervisor would not, or could not, inspect or open this file of the database.
    Refused(DatabaseFileKind, FileRefusal),
    /// Whether the reported digest of the rules' meaning equals the first one that was reported.
    RulesDigestMatches(bool),
    /// The sealed copy is not ready, so the worker must ask again.
    Sealing {
        /// The run of the sealer to wait for. The worker names it when it asks again.
        awaited: SealerRunNumber,
        /// How many MiB of a wholly new copy the sealer has written so far.
        mib: u64,
    },
    /// The sealer has found that the policy fits the database.
    PolicyFits,
    /// Describes a current sealed copy. Descriptors on the copy's base and on any file of changes
    /// come with this reply, unless the worker has this copy open already.
    Copy(SealedCopyInfo),
    /// There is no sealed copy to give, for this reason.
    NoCopy(SealingFault),
    /// The digest of the newest sealed copy, or `None` if there is no copy.
    NewestCopy(Option<u64>),
    /// Tells a waiting sealer to begin another run, which brings the copy up to date.
    CatchUp(SealerRunKind),
}
