//! Everything that a child may ask of the supervisor, and the supervisor's replies.
//!
//! No request carries a path or a length. A child names a database by its number, and a file by its
//! kind. Each message is one frame, on a socket that keeps message boundaries.

mod database_files;
mod messages;
mod sealed_copy;

pub use database_files::{
    FileId, Interval, OTHER_PROGRAMS_LOCK_BYTES, Part, Refusal, Stamp, Status,
};
pub use messages::{
    Addressed, CopiesMib, FIRST_SLOT, FrontReply, FrontRequest, MAX_REPLY_BYTES, MAX_REQUEST_BYTES,
    WorkerReply, WorkerRequest,
};
pub use sealed_copy::{Contents, Generation, Layer, OtherFormat, SealedCopy, SealingFault};
