//! The worker and the sealer: the only processes with a SQLite connection.
//!
//! A worker trusts neither the front nor the database's bytes. It can open no file and name no path:
//! it has two pipes to the front, a channel to the supervisor, and the read-only descriptors that
//! come over that channel.
//!
//! Each module uses only those before it: `settings`, `reply`, `job`, `advice`, `tools`, `serve`.

mod advice;
mod job;
mod reply;
mod serve;
mod settings;
mod time_shares;
mod tools;

pub use serve::{Channels, run};
pub use settings::Settings;
