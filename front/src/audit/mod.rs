//! The audit log: writing it, the chain that binds its records, and `audit verify`.

mod chain;
mod file;
mod lines;
mod log;
mod verify;

pub use chain::{Chain, hex};
pub use file::{LogFile, Session};
pub use log::{AuditLog, CallRecord, FRONTS_KEYS, Launch};
pub use verify::verify;
