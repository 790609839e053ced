//! The worker and the sealer: the only processes with a SQLite connection.
//!
//! A worker trusts neither the front nor the database's bytes. It can open no file and name no path:
//! it has two pipes to the front, a channel to the supervisor, and the read-only descriptors that
//! come over that channel.
//!
//! Each layer uses only those before it: `error`, `storage`, `connection`, `catalog`, `plan`,
//! `session`, `tools`.

mod failure;
mod key;
mod last_words;
mod memory;
mod plan;
mod replies;
mod rule_functions;
mod sealer;
mod sensitive;
mod serving;
mod session;
mod settings;
mod stored_as;
mod tools;

pub use memory::ReportingAllocator;
pub use sealer::{Complaint, seal};
pub use serving::{Channels, run};
pub use settings::{Settings, Source};
