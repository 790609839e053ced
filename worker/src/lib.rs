//! The worker: the process that runs the agent's SQL.
//!
//! **Does:** answers the front's requests one at a time. For each it reads a database, runs a tool
//! on what the policy shows of that database, and sends back JSON that fits the reply size limit.
//!
//! **Runs in:** the worker process, which confines itself before it reads a request. A worker can
//! open no file and name no path: it has two pipes to the front, a channel to the supervisor, and
//! the read-only descriptors that come over that channel. It trusts neither the front nor the
//! database's bytes.
//!
//! **Must not know:** MCP, HTTP, or who the caller is. Only `serve` and `settings` may name the
//! real data or the policy's rules. `tools`, `reply`, `advice` and `context` see a database only as
//! the agent does, through an `AgentVisibleDatabase`.
//!
//! Each module uses only those before it: `settings`, `time_shares`, `reply`, `advice`, `context`,
//! `tools`, `serve`. The page of `serve` follows a request from the pipe to its reply.

mod advice;
mod context;
mod reply;
mod serve;
mod settings;
mod time_shares;
mod tools;

pub use serve::{WorkerChannels, run_worker};
pub use settings::WorkerSettings;
