//! Converts SQLite's errors to this crate's [`Error`].

use rusqlite::{ErrorCode, ffi};
use shop_sql_ipc::supervision::OtherFormat;
use shop_sql_messages::failure::{Code, Failure};

use super::{
    database::DatabaseFault,
    kinds::{Error, not_read_only},
    message::SqliteMessage,
};
use crate::reserved::{FAILING_FUNCTION_PREFIX, is_rule_function, without_reserved_name};

/// The extended result codes that a reader gets while a writer rebuilds the index of the
/// write-ahead log. A reader may not rebuild the index itself, so it waits as it does for a lock.
const WAL_INDEX_IS_BEING_REBUILT: [i32; 2] =
    [ffi::SQLITE_READONLY_RECOVERY, ffi::SQLITE_READONLY_CANTINIT];

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (cause, message) = match error {
            rusqlite::Error::SqliteFailure(cause, message) => {
                (cause, message.unwrap_or_else(|| cause.to_string()))
            }
            rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg),
            other => return Code::SqlError.because(other.to_string()).into(),
        };
        if WAL_INDEX_IS_BEING_REBUILT.contains(&cause.extended_code.get()) {
            return DatabaseFault::Locked.into();
        }
        let message = without_reserved_name(&message);
        match cause.code {
            ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed => {
                DatabaseFault::Locked.into()
            }
            ErrorCode::NotADatabase => DatabaseFault::NotADatabase(OtherFormat::Unknown).into(),
            ErrorCode::DatabaseCorrupt => DatabaseFault::Damaged(message).into(),
            ErrorCode::SystemIoFailure | ErrorCode::CannotOpen => DatabaseFault::Io(message).into(),
            ErrorCode::OutOfMemory => Self::OutOfMemory,
            ErrorCode::DiskFull => Self::CopyFull,
            ErrorCode::TooBig => Code::ResourceLimit.because(message).into(),
            ErrorCode::OperationInterrupted => Self::AllowanceSpent,
            ErrorCode::ReadOnly => not_read_only().into(),
            ErrorCode::AuthorizationForStatementDenied => authorization_failure(&message).into(),
            _ => statement_failure(&message).into(),
        }
    }
}

/// The failure to report when SQLite's authorizer has refused a statement.
fn authorization_failure(message: &str) -> Failure {
    let kind = SqliteMessage::classify(message);
    match kind {
        SqliteMessage::ReadRefused(name) if kind.is_about_a_non_utf8_name() => Code::SqlError
            .because(format!("The name {name} is not UTF-8, so it cannot be read."))
            .hint("Select the other columns by name, or have the database's owner rename it."),
        _ => not_read_only(),
    }
}

/// The failure to report for a mistake in a statement, which only SQLite's message identifies.
fn statement_failure(message: &str) -> Failure {
    match SqliteMessage::classify(message) {
        SqliteMessage::FunctionRefused(name) => refused_function_failure(name),
        // A generated column that cannot be computed has the cause in a missing function's name. A
        // query cannot forge a cause, since its own call would give "no such function".
        SqliteMessage::UnknownFunctionInSchema(name) => {
            Code::SqlError.because(name.strip_prefix(FAILING_FUNCTION_PREFIX).unwrap_or(message))
        }
        _ => Code::SqlError.because(message),
    }
}

/// The failure to report when the authorizer has refused a call of the function `name`.
fn refused_function_failure(name: &str) -> Failure {
    if name.eq_ignore_ascii_case("load_extension") {
        Code::ReadOnlyViolation.because("load_extension() is not allowed: it would run other code.")
    } else if is_rule_function(name) {
        Code::SqlError.because(format!("no such function: {name}"))
    } else {
        Code::PolicyDenied.because(format!("The policy forbids the function {name}()."))
    }
}
