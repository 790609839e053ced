//! Errors.

mod database;
mod kinds;
mod message;
pub mod other_format;
mod sealing;
mod sqlite;

pub use database::DatabaseFault;
pub use kinds::{Error, Result, closed_by_policy, not_read_only, or_sql_error};
pub(crate) use message::FOREIGN_SYNTAX;
pub use message::SqliteMessage;
pub use sealing::rule_failed;
