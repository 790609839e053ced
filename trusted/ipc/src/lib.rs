//! The frames and the messages that trusted code reads and writes.
#![forbid(unsafe_code)]

pub mod argument;
pub mod frame;
pub mod memory_limit;
pub mod problem;
pub mod supervision;
pub mod team;
pub mod tool;
pub mod verification;
