//! The audit log: writing it, the chain that binds its records, and `audit verify`.

mod chain;
mod lines;
mod log;
mod verify;

pub use log::{AuditLog, CallRecord, Launch};
pub use verify::verify;
