//! Lets SQLite read a database's files without writing a byte or naming a path.
//!
//! `snapshot` finds one committed state of the files and proves that it held. `files` and `contents`
//! are the bytes of that state, and `vfs` is the only way by which SQLite reaches them. `broker` asks
//! the supervisor for the descriptors.

mod broker;
mod clock;
mod contents;
mod files;
mod layers;
mod locks;
mod mapping;
mod snapshot;
mod temp_file;
pub mod timers;
mod vfs;
pub mod wal_format;
mod wal_index;

pub use broker::{Broker, stamp_of, unexpected};
pub use clock::{watching_the_clock, with_clock};
pub use contents::{Contents, Pages, WritableFile};
pub use files::{Disguise, Files, PageObserver};
pub use layers::{Layers, PAGE_BYTES};
pub use snapshot::{
    Changes, LogFrames, ReadLimits, ReleasedSnapshot, Snapshot, Version, on_one_snapshot,
    on_snapshots, pause_after,
};
pub use vfs::{VFS_NAME, register_vfs, with_copy, with_files};
