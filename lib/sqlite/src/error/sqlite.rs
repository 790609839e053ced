//! Sorts SQLite's errors into ours.

use rusqlite::{ErrorCode, ffi};
use shop_sql_ipc::supervision::OtherFormat;
use shop_sql_messages::failure::Code;

use super::{
    database::DatabaseFault,
    kinds::{Error, not_read_only},
};
use crate::reserved::{UNREADABLE_PREFIX, is_rule_function, without_reserved_name};
/// How SQLite's message starts when the authorizer refuses a read.
const READ_REFUSED: &str = "access to ";

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (cause, message) = match error {
            rusqlite::Error::SqliteFailure(cause, message) => {
                (cause, message.unwrap_or_else(|| cause.to_string()))
            }
            rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg),
            other => return Code::SqlError.because(other.to_string()).into(),
        };
        let message = without_reserved_name(&message);
        match cause.code {
            ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed => {
                DatabaseFault::Locked.into()
            }
            // A writer is rebuilding the WAL's index, which a reader may not do.
            _ if [ffi::SQLITE_READONLY_RECOVERY, ffi::SQLITE_READONLY_CANTINIT]
                .contains(&cause.extended_code.get()) =>
            {
                DatabaseFault::Locked.into()
            }
            ErrorCode::NotADatabase => DatabaseFault::NotADatabase(OtherFormat::Unknown).into(),
            ErrorCode::DatabaseCorrupt => DatabaseFault::Damaged(message).into(),
            ErrorCode::SystemIoFailure | ErrorCode::CannotOpen => DatabaseFault::Io(message).into(),
            ErrorCode::OutOfMemory => Self::OutOfMemory,
            ErrorCode::DiskFull => Self::CopyFull,
            ErrorCode::TooBig => Code::ResourceLimit.because(message).into(),
            ErrorCode::OperationInterrupted => Self::AllowanceSpent,
            // rusqlite refuses a read whose name it cannot pass to the authorizer.
            ErrorCode::AuthorizationForStatementDenied if names_what_is_not_utf8(&message) => {
                let name = message[READ_REFUSED.len()..].trim_end_matches(" is prohibited");
                let failure = Code::SqlError
                    .because(format!("The name {name} is not UTF-8, so it cannot be read."));
                failure
                    .hint(
                        "Select the other columns by name, or have the database's owner rename it.",
                    )
                    .into()
            }
            ErrorCode::ReadOnly | ErrorCode::AuthorizationForStatementDenied => {
                not_read_only().into()
            }
            _ => match message.strip_prefix("not authorized to use function: ") {
                Some(name) if name.eq_ignore_ascii_case("load_extension") => {
                    Code::ReadOnlyViolation
                        .because("load_extension() is not allowed: it would run other code.")
                        .into()
                }
                Some(name) if is_rule_function(name) => {
                    Code::SqlError.because(format!("no such function: {name}")).into()
                }
                Some(name) => Code::PolicyDenied
                    .because(format!("The policy forbids the function {name}()."))
                    .into(),
                None => {
                    Code::SqlError.because(unreadable_cause(&message).unwrap_or(&message)).into()
                }
            },
        }
    }
}

/// Only a schema's expression gives this message. A query's own call gives "no such function".
fn unreadable_cause(message: &str) -> Option<&str> {
    message.strip_prefix("unknown function: ")?.strip_prefix(UNREADABLE_PREFIX)?.strip_suffix("()")
}

pub fn names_what_is_not_utf8(message: &str) -> bool {
    message.starts_with(READ_REFUSED) && message.contains(char::REPLACEMENT_CHARACTER)
}
