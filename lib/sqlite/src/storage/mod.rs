//! Reading a live database's files without writing a byte, or naming a path.

mod broker;
mod clock;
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
pub use files::{Contents, Disguise, Files, PageObserver, Pages, WritableFile};
pub use layers::{Layers, PAGE_BYTES};
pub use snapshot::{
    Changes, LogFrames, ReadLimits, ReleasedSnapshot, Snapshot, Version, on_one_snapshot,
    on_snapshots, pause_after,
};
pub use vfs::{VFS_NAME, register_vfs, with_copy, with_files};
