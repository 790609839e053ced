//! Reads one committed state of a database while its owner goes on writing it.
//!
//! # Terms
//!
//! - The **owner** is the program that writes the database.
//! - The **main file** is the database's own file. Beside it SQLite keeps a `-journal` file in
//!   rollback mode, or a `-wal` file (the **log**) and a `-shm` file (the log's **index**) in WAL mode.
//! - A **checkpoint** copies pages from the log into the main file.
//! - A **snapshot** is one committed state of the database, as the bytes that SQLite is shown.
//! - A read is **torn** if some of its pages are not the snapshot's. A torn read can give a sum that
//!   never existed, or one table's rows under another table's name.
//! - To **confirm** a snapshot is to prove from the files that no read of it so far was torn.
//! - An **attempt** takes a snapshot, does the work on it and confirms it.
//!
//! # The states of the files
//!
//! | `Mode` | The files | Its locks | It is confirmed if |
//! |---|---|---|---|
//! | `Rollback` | Rollback mode | None, unless `limits.lock_ms` allows a short one | The main file is unwritten, with the same header and no write lock |
//! | `LiveLog` | WAL mode, and a program uses the index | The shared lock and a read slot | No checkpoint has begun to copy a later frame |
//! | `IdleLog` | WAL mode, and no program uses the index | The shared lock, and one against checkpoints | The main file is unwritten, and the log's frames are intact |
//! | `KeptLocked` | The owner never ends its exclusive lock | None | The same |
//! | `InMemory` | A copy of the files, in this process | None | Always: the copying was confirmed |
//!
//! # What always holds
//!
//! 1. Nothing that was read leaves the process, or is kept for a later call, until it is confirmed.
//! 2. A snapshot owns all its locks, and SQLite takes none. Every connection to the snapshot's
//!    `Files` sees the same state, however many transactions it begins.
//! 3. Confirmation does not rely on a lock. Locks only make it likely to succeed, so a lock that is
//!    lost costs another attempt. The one exception is the lock that `limits.lock_ms` allows, which
//!    stands in for a change time that is too recent to trust.
//! 4. A change time proves that a file is unwritten only if it was already older than the file
//!    system's time resolution when the snapshot was taken.
//!
//! # An example
//!
//! A log has 40 committed frames, of which 25 are in the main file. The snapshot locks a read slot,
//! and copies the index as far as frame 40. The owner commits frames 41 to 50, which SQLite here
//! never sees, and then runs a checkpoint. The read slot stops that at frame 40, so the index says
//! that 40 frames were attempted, and the snapshot is confirmed. Had the lock been lost, the index
//! would say 50, and the work would be done again on a new snapshot.

mod attempts;
mod held;
mod idle_log;
mod journal;
mod live_log;
mod log_prefix;
mod main_file;
mod resuming;
mod shm;
mod state;
mod strategy;
mod taking;

pub use attempts::{on_one_snapshot, on_snapshots, pause_after};
pub use held::{LogFrames, Snapshot};
pub use resuming::{ChangesSinceSnapshot, ReleasedSnapshot};
pub use state::DataVersion;
pub use strategy::ReadLimits;
