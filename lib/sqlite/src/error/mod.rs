//! What can go wrong while a database is read, and how each cause is worded.
//!
//! `kinds` has the one error type. `sqlite` converts SQLite's errors to it, with the help of
//! `message`, and `sealing` converts a sealer's. `database` and `other_format` word the reasons why
//! a file cannot be read.

mod database;
mod kinds;
mod message;
pub mod other_format;
mod sealing;
mod sqlite;

pub use database::DatabaseFault;
pub use kinds::{Error, Result, catch_sql_error, denied_by_policy, not_read_only};
pub(crate) use message::FOREIGN_SYNTAX;
pub use message::SqliteMessage;
pub use sealing::rule_failure_for_agent;
