//! Lets SQLite read a database's files without writing a byte or naming a path.
//!
//! `snapshot` finds one committed state of the files and proves that it held. `files` and `contents`
//! are the bytes of that state, and `vfs` is the only way by which SQLite reaches them. `supervisor_client` asks
//! the supervisor for the descriptors.

mod clock;
mod contents;
mod files;
mod layers;
mod locks;
mod mapping;
mod snapshot;
mod supervisor_client;
mod temp_file;
pub mod timers;
mod vfs;
pub mod wal_format;
mod wal_index;

pub use clock::{noting_clock_reads, with_clock_stopped_at};
pub use contents::{PagedFile, ReadOnlyFile, WritableFile};
pub use files::{DatabaseFiles, PageObserver, SubstituteDatabase};
pub use layers::{COPY_PAGE_BYTES, LayeredDatabaseCopy};
pub use snapshot::{
    ChangesSinceSnapshot, DataVersion, LogFrames, ReadLimits, ReleasedSnapshot, Snapshot,
    on_one_snapshot, on_snapshots, pause_after,
};
pub use supervisor_client::{SupervisorClient, error_for_reply, stamp_of};
pub use vfs::{VFS_NAME, opening_copy, opening_files, register_vfs};
