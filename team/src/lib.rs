//! The team service's confined processes: everything in that service that reads a caller's bytes.
//!
//! **Does:** [`http`] parses HTTP and passes each request to its caller's front. [`front`] serves
//! MCP to one caller. [`checker`] checks the signatures of OAuth tokens. [`clerk`] writes the audit
//! log, and counts each caller's bytes and the metrics. [`connect`] relays a host's stdio to the
//! service's Unix socket.
//!
//! **Runs in:** One process for each of those modules, and a second for [`http`] if metrics are
//! served. The monitor starts all but `connect`, and the binary's
//! `src/` confines each before it calls this crate with the `Confined` proof. `connect` is
//! the exception: it runs unconfined, as the caller, and holds no database, policy or key.
//!
//! **Must not know:** The team file, SQLite, or how to open a file or start a process. No code here
//! decides who a caller is or which role they get. Only the monitor does.
#![forbid(unsafe_code)]

mod call_counts;
pub mod checker;
pub mod clerk;
mod clerk_link;
pub mod connect;
mod forwarded;
pub mod front;
pub mod http;
mod http_front;
mod issuer_keys;
mod link;
mod metrics;
mod reading;
mod request_socket;
