//! Everything that a child may ask of the supervisor, and the supervisor's replies.
//!
//! No request carries a path or a length. A child names a database by its number, and a file by its
//! kind. Each message is one frame, on a socket that keeps message boundaries.

mod database_files;
mod export_name;
mod messages;
mod sealed_copy;

pub use database_files::{
    ClockInterval, DatabaseFileKind, DatabaseFilesStatus, FileId, FileRefusal, FileStamp,
    OTHER_PROGRAMS_LOCK_BYTES,
};
pub use export_name::ExportName;
pub use messages::{
    DatabaseRequest, FIRST_WORKER_SLOT, FrontReply, FrontRequest, MAX_SUPERVISOR_REPLY_BYTES,
    MAX_SUPERVISOR_REQUEST_BYTES, SealedCopiesMib, WorkerReply, WorkerRequest,
};
pub use sealed_copy::{
    CopyFileKind, FinishedCopyReport, NonSqliteFormat, SealedCopyInfo, SealerRunKind,
    SealerRunNumber, SealingFault,
};
