//! SQLite on a database's files, which it can only read. This crate knows no policy.
//!
//! Each module uses only those before it: `reserved`, `error`, `allowance`, `storage`, `functions`, `connection`,
//! `catalog`, `sampling`.

pub mod allowance;
pub mod catalog;
pub mod connection;
pub mod error;
pub mod functions;
pub mod reserved;
pub mod sampling;
pub mod storage;
