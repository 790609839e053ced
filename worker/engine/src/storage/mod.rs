//! Reading a live database's files without writing a byte, or naming a path.

mod broker;
mod clock;
mod files;
mod locks;
mod log_marks;
mod mapping;
mod newcomers;
mod retry;
mod snapshot;
mod temp_file;
mod vfs;
mod wal_index;

pub use broker::{Broker, stamp_of, unexpected};
pub use clock::watching_the_clock;
pub use files::{Disguise, Files};
pub use locks::SharedLock;
pub use retry::{on_one_snapshot, on_snapshots, pause_after};
pub use snapshot::{Since, Snapshot, State, Version};
pub use vfs::{VFS_NAME, register_vfs, with_copy, with_files};
