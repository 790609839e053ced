//! Reading a live database's files without writing a byte, or naming a path.

mod broker;
mod clock;
mod draft;
mod files;
mod layers;
mod locks;
mod mapping;
mod page_log;
mod snapshot;
mod source_pages;
mod temp_file;
pub mod timers;
mod vfs;
mod wal_format;
mod wal_index;

pub use broker::{Broker, stamp_of, unexpected};
pub use clock::{watching_the_clock, with_clock};
pub use draft::Draft;
pub use files::{Contents, Disguise, Files};
pub use layers::{Layers, PAGE_BYTES};
pub use page_log::PageLog;
pub use snapshot::{
    Changes, ReadLimits, ReleasedSnapshot, Snapshot, Version, on_one_snapshot, on_snapshots, pause_after,
};
pub use source_pages::SourcePages;
pub use vfs::{VFS_NAME, register_vfs, with_copy, with_files};
