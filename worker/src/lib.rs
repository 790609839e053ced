//! The worker: the only kind of process with a SQLite connection.
//!
//! It trusts neither the front nor the database's bytes. It can open no file and name no path:
//! it has two pipes to the front, a channel to the supervisor, and the read-only descriptors that
//! come over that channel.
//!
//! Each layer uses only those before it: `error`, `storage`, `connection`, `catalog`, `plan`,
//! `session`, `tools`.

mod allowance;
mod catalog;
mod connection;
mod error;
mod functions;
mod memory;
mod plan;
mod replies;
mod serving;
mod session;
mod settings;
mod storage;
mod tools;

pub use memory::ReportingAllocator;
pub use serving::{Channels, run};
pub use settings::{Settings, Source};
