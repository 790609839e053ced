//! Errors.

mod database;
mod kinds;
pub mod other_format;
mod sealing;
mod sqlite;

pub use database::DatabaseFault;
pub use kinds::{Error, Result, closed_by_policy, not_read_only, or_sql_error};
pub use sealing::rule_failed;
pub use sqlite::names_what_is_not_utf8;
