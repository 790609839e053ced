//! Converts SQLite's errors to this crate's [`Error`].

use rusqlite::{ErrorCode, ffi};
use shop_sql_ipc::supervision::NonSqliteFormat;
use shop_sql_messages::failure::{CallFailure, FailureCode};

use super::{
    database::DatabaseFault,
    kinds::{Error, not_read_only},
    message::SqliteMessage,
};
use crate::reserved::{FAILING_FUNCTION_PREFIX, is_rule_function, without_reserved_schema};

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
            other => return FailureCode::SqlError.with_message(other.to_string()).into(),
        };
        if WAL_INDEX_IS_BEING_REBUILT.contains(&cause.extended_code.get()) {
            return DatabaseFault::Locked.into();
        }
        let message = without_reserved_schema(&message);
        match cause.code {
            ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed => {
                DatabaseFault::Locked.into()
            }
            ErrorCode::NotADatabase => DatabaseFault::NotADatabase(NonSqliteFormat::Unknown).into(),
            ErrorCode::DatabaseCorrupt => DatabaseFault::Damaged(message).into(),
            ErrorCode::SystemIoFailure | ErrorCode::CannotOpen => DatabaseFault::Io(message).into(),
            ErrorCode::OutOfMemory => Self::OutOfMemory,
            ErrorCode::DiskFull => Self::CopyFull,
            ErrorCode::TooBig => FailureCode::ResourceLimit.with_message(message).into(),
            ErrorCode::OperationInterrupted => Self::AllowanceSpent,
            ErrorCode::ReadOnly => not_read_only().into(),
            ErrorCode::AuthorizationForStatementDenied => authorization_failure(&message).into(),
            _ => statement_failure(&message).into(),
        }
    }
}

/// The failure to report when SQLite's authorizer has refused a statement.
fn authorization_failure(message: &str) -> CallFailure {
    let kind = SqliteMessage::classify(message);
    match kind {
        SqliteMessage::ReadRefused(name) if kind.is_about_a_non_utf8_name() => {
            FailureCode::SqlError
                .with_message(format!("The name {name} is not UTF-8, so it cannot be read."))
                .with_hint(
                    "Select the other columns by name, or have the database's owner rename it.",
                )
        }
        _ => not_read_only(),
    }
}

/// The failure to report for a mistake in a statement, which only SQLite's message identifies.
fn statement_failure(message: &str) -> CallFailure {
    match SqliteMessage::classify(message) {
        SqliteMessage::FunctionRefused(name) => refused_function_failure(name),
        // A generated column that cannot be computed has the cause in a missing function's name. A
        // query cannot forge a cause, since its own call would give "no such function".
        SqliteMessage::UnknownFunctionInSchema(name) => FailureCode::SqlError
            .with_message(name.strip_prefix(FAILING_FUNCTION_PREFIX).unwrap_or(message)),
        _ => FailureCode::SqlError.with_message(message),
    }
}

/// The failure to report when the authorizer has refused a call of the function `name`.
fn refused_function_failure(name: &str) -> CallFailure {
    if name.eq_ignore_ascii_case("load_extension") {
        FailureCode::ReadOnlyViolation
            .with_message("load_extension() is not allowed: it would run other code.")
    } else if is_rule_function(name) {
        FailureCode::SqlError.with_message(format!("no such function: {name}"))
    } else {
        FailureCode::PolicyDenied.with_message(format!("The policy forbids the function {name}()."))
    }
}
