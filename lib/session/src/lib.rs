//! **Does:** gives each call one current, consistent state of a database, as the policy lets the
//! agent see it. `read/` chooses the state, and `agent/` opens the connection and compiles SQL on it.
//!
//! **Runs in:** a worker.
//!
//! **Must not know:** the tools, the form of a reply, or how a sealed copy is written. It decides
//! nothing about what is visible either: that is the plan's job, in `shop-sql-rules`.
//!
//! # What always holds
//!
//! 1. A tool gets an `AgentVisibleDatabase`, which has no method that reads the real tables. Only a reviewer's
//!    commands get `RealData`.
//! 2. SQL that the server did not write is compiled only by `AgentVisibleDatabase::compile`.
//! 3. `agent/opening.rs` alone chooses how a connection enforces the policy.

mod agent;
mod read;

pub use agent::{AgentVisibleDatabase, RealData};
pub use read::{CurrentRead, DatabaseReader, ReadOptions, read_several_databases};
