//! What can go wrong in a worker or a sealer.

use std::io;

use shop_sql_ipc::problem::Problem;
use shop_sql_messages::failure::{Code, Failure};

use super::database::DatabaseFault;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    /// The query's or the call's own fault, worded for the agent.
    Failed(Failure),
    /// The policy's fault, worded for its author alone.
    Misfit(Vec<Problem>),
    Unavailable(DatabaseFault),
    OutOfMemory,
    /// The allowance for optional work ran out.
    AllowanceSpent,
    /// The copy has reached `sealed.max_mib`.
    CopyFull,
    /// Only a sealer meets this. The cause can quote a withheld value.
    RuleFailed {
        table: String,
        cause: String,
    },
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<DatabaseFault> for Error {
    fn from(fault: DatabaseFault) -> Self {
        Self::Unavailable(fault)
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        DatabaseFault::Io(cause.to_string()).into()
    }
}

/// Separates an SQL error's message, which may concern one table alone, from what ends the call.
pub fn or_sql_error<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Failed(failure)) => Ok(Err(failure.message)),
        Err(other) => Err(other),
    }
}

pub fn closed_by_policy(what: &str) -> Failure {
    Code::PolicyDenied
        .because(format!("The policy does not allow {what} in a query."))
        .hint("Use list_tables and describe_table to see the schema.")
}

pub fn not_read_only() -> Failure {
    Code::ReadOnlyViolation
        .because("The statement does more than read, and this server only runs queries.")
}

impl Error {
    /// Says which database is meant, once nothing will try it again.
    pub fn naming(self, database: impl FnOnce() -> String) -> Self {
        match self {
            Self::Unavailable(fault) => fault.in_words(&database()).into(),
            other => other,
        }
    }
}
