//! The error type of a worker and of a sealer.

use std::io;

use shop_sql_ipc::problem::PolicyProblem;
use shop_sql_messages::failure::{CallFailure, FailureCode};

use super::database::DatabaseFault;

/// The result of work on a database, in a worker or a sealer.
pub type Result<T> = std::result::Result<T, Error>;

/// The reason why work on a database failed, in a worker or a sealer.
#[derive(Debug)]
pub enum Error {
    /// The query or the tool call is at fault. The failure is worded for the agent.
    Failed(CallFailure),
    /// The policy does not fit the database. The problems are worded for the policy's author, and
    /// the agent must not see them.
    PolicyMismatch(Vec<PolicyProblem>),
    /// The database cannot be read.
    DatabaseUnavailable(DatabaseFault),
    /// An allocation failed because the process has reached its memory limit.
    OutOfMemory,
    /// The time or the steps allowed for some optional work, such as a hint, have run out.
    AllowanceSpent,
    /// The sealed copy of the visible data has reached the size limit `sealed.max_mib`.
    CopyFull,
    /// A mask or a row filter of the policy failed while a sealer was copying a table.
    RuleFailed {
        /// The table or view whose rule failed.
        table: String,
        /// SQLite's message for the rule's failure. The message can quote a withheld value, so the
        /// agent must not see it.
        cause: String,
    },
}

impl From<CallFailure> for Error {
    fn from(failure: CallFailure) -> Self {
        Self::Failed(failure)
    }
}

impl From<DatabaseFault> for Error {
    fn from(fault: DatabaseFault) -> Self {
        Self::DatabaseUnavailable(fault)
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        DatabaseFault::Io(cause.to_string()).into()
    }
}

/// Separates a statement's own error from those that end the whole call. The inner error is the
/// message of a SQL error, which may concern only one table. Any other error is the outer one.
pub fn catch_sql_error<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Failed(failure)) => Ok(Err(failure.message)),
        Err(other) => Err(other),
    }
}

/// The failure for a query that uses something which the policy does not allow. `what` names that
/// thing.
pub fn denied_by_policy(what: &str) -> CallFailure {
    FailureCode::PolicyDenied
        .with_message(format!("The policy does not allow {what} in a query."))
        .with_hint("Use list_tables and describe_table to see the schema.")
}

/// The failure for a statement that does more than read.
pub fn not_read_only() -> CallFailure {
    FailureCode::ReadOnlyViolation
        .with_message("The statement does more than read, and this server only runs queries.")
}

impl Error {
    /// If the database cannot be read, turns that error into a failure for the agent which names
    /// the database. Call this only once the read will not be tried again.
    pub fn with_database_name(self, database: impl FnOnce() -> String) -> Self {
        match self {
            Self::DatabaseUnavailable(fault) => fault.to_failure(&database()).into(),
            other => other,
        }
    }
}
