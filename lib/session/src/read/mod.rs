//! Gives each call a current and consistent state of a database.
//!
//! # Terms
//!
//! - A **reader** belongs to one database for the life of a worker. It keeps a connection between calls.
//! - A **job** is the closure that a call hands to a reader. It gets a `CurrentRead`, which holds the `AgentVisibleDatabase`.
//! - A **snapshot** is one committed state of the database's file. A read is **torn** if some of its pages
//!   are another state's, and to **confirm** a snapshot is to prove that no read of it was torn.
//!
//! # Where a job reads from
//!
//! | The database | The job reads | The last call's connection is used again if |
//! |---|---|---|
//! | Any, under sealed hiding | The newest sealed copy (`copies.rs`) | The copy is the same, or has only caught up with new rows |
//! | The built-in sample | The sample's bytes | Always |
//! | A file | A new snapshot | The files and the stored schema are the same |
//! | Several, for a join | A copy or a snapshot of each (`several.rs`) | Never |
//!
//! A reviewer's job always reads the sample or the file, whatever the policy says.
//!
//! # What always holds
//!
//! 1. Under sealed hiding the agent's job gets the copy or an error, and never the file.
//! 2. A job on a file may run several times. Only the result of a run on a confirmed snapshot is returned.
//! 3. A connection is dropped if it may have cached a torn read, or if SQLite has ended its transaction.
//! 4. A connection that was set up for a reviewer never runs the agent's job.
//!
//! # An example
//!
//! The owner commits a row between two calls. The second call takes a new snapshot, finds the same schema, and
//! runs on the old connection. If a checkpoint overwrites a page during that run, the snapshot is not confirmed.
//! The reader then drops the result and the connection, and runs the job again on a new snapshot.

mod copies;
mod current_read;
mod reader;
mod several;

pub use current_read::CurrentRead;
pub use reader::{DatabaseReader, ReadOptions};
pub use several::read_several_databases;
