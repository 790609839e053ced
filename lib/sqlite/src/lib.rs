//! SQLite on a database's files, which it can only read. This crate knows no policy.
//!
//! Each module uses only those before it: `system`, `random`, `reserved`, `error`, `allowance`, `storage`, `functions`, `connection`,
//! `catalog`, `sampling`.

pub mod allowance;
pub mod catalog;
pub mod connection;
pub mod error;
pub mod functions;
pub mod random;
pub mod reserved;
pub mod sampling;
pub mod storage;
pub mod system;
