//! What can go wrong in a worker, and how the front is told.

use std::io;

use nix::errno::Errno;
use rusqlite::{ErrorCode, ffi};
use shop_sql_policy::Policy;
use shop_sql_wire::{
    call::{Problem, Reply},
    failure::{Code, Failure},
    supervision::{OtherFormat, Part, Refusal, SealingFault},
};

use crate::other_format;

/// Under live hiding the file is attached under this name. Agent SQL may not contain it, and no
/// message shows it.
pub const RESERVED_SCHEMA: &str = "shop_sql_source";

/// The function that `:name` in a rule becomes.
pub const VARIABLE_FUNCTION: &str = "shop_sql_source_variable";
/// Only masks, row filters and the policy's views may call these. For the agent they do not exist.
pub const RULE_FUNCTIONS: [&str; 4] = ["pseudonym", "email_domain", "redact", VARIABLE_FUNCTION];

/// A generated column that cannot be computed calls a missing function, named by this and the cause.
pub const UNREADABLE_PREFIX: &str = "shop_sql_unreadable:";

/// How SQLite's message starts when the authorizer refuses a read.
const READ_REFUSED: &str = "access to ";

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
    /// In a sealer. The cause can quote a withheld value.
    RuleFailed {
        table: String,
        cause: String,
    },
}

/// Why the database cannot be read.
#[derive(Debug)]
pub enum DatabaseFault {
    Refused(Part, Refusal),
    Locked,
    DotLocked,
    HotJournal,
    NotADatabase(OtherFormat),
    Damaged(String),
    Io(String),
    /// The files changed under the read, so its outcome means nothing.
    Changed,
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
            ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed => DatabaseFault::Locked.into(),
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
                let failure =
                    Code::SqlError.because(format!("The name {name} is not UTF-8, so it cannot be read."));
                failure
                    .hint("Select the other columns by name, or have the database's owner rename it.")
                    .into()
            }
            ErrorCode::ReadOnly | ErrorCode::AuthorizationForStatementDenied => not_read_only().into(),
            _ => match message.strip_prefix("not authorized to use function: ") {
                Some(name) if name.eq_ignore_ascii_case("load_extension") => Code::ReadOnlyViolation
                    .because("load_extension() is not allowed: it would run other code.")
                    .into(),
                Some(name) if is_rule_function(name) => {
                    Code::SqlError.because(format!("no such function: {name}")).into()
                }
                Some(name) => {
                    Code::PolicyDenied.because(format!("The policy forbids the function {name}().")).into()
                }
                None => Code::SqlError.because(unreadable_cause(&message).unwrap_or(&message)).into(),
            },
        }
    }
}

/// Only a schema's expression gives this message. A query's own call gives "no such function".
fn unreadable_cause(message: &str) -> Option<&str> {
    message.strip_prefix("unknown function: ")?.strip_prefix(UNREADABLE_PREFIX)?.strip_suffix("()")
}

pub fn is_rule_function(name: &str) -> bool {
    RULE_FUNCTIONS.iter().any(|function| function.eq_ignore_ascii_case(name))
}

pub fn names_what_is_not_utf8(message: &str) -> bool {
    message.starts_with(READ_REFUSED) && message.contains(char::REPLACEMENT_CHARACTER)
}

/// Separates an SQL error's message, which may concern one table alone, from what ends the call.
pub fn or_sql_error<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Failed(failure)) => Ok(Err(failure.message)),
        Err(other) => Err(other),
    }
}

pub fn without_reserved_name(text: &str) -> String {
    text.replace(&format!("{RESERVED_SCHEMA}."), "").replace(&format!("{RESERVED_SCHEMA}:"), "")
}

pub fn closed_by_policy(what: &str) -> Failure {
    Code::PolicyDenied
        .because(format!("The policy does not allow {what} in a query."))
        .hint("Use list_tables and describe_table to see the schema.")
}

pub fn not_read_only() -> Failure {
    Code::ReadOnlyViolation.because("The statement does more than read, and this server only runs queries.")
}

impl Error {
    /// Says which database is meant, once nothing will try it again.
    pub fn naming(self, database: impl FnOnce() -> String) -> Self {
        match self {
            Self::Unavailable(fault) => fault.in_words(&database()).into(),
            other => other,
        }
    }

    pub fn into_reply(self, database: &str, policy: &Policy) -> Reply {
        let limits = &policy.limits;
        let failure = match self {
            Self::Misfit(problems) => return Reply::Misfit(problems),
            Self::Failed(failure) => failure,
            Self::OutOfMemory => limits.past_memory(),
            Self::AllowanceSpent => Code::QueryTimeout.because("The table takes too long to read."),
            Self::RuleFailed { .. } => rule_failed(),
            Self::CopyFull if limits.inherited_file_bytes < policy.sealed.max_mib << 20 => Code::ResourceLimit
    .because(format!("What the policy shows is larger than the {} bytes of RLIMIT_FSIZE (ulimit -f), which the server was started under.", limits.inherited_file_bytes))
    .hint("No query can work until the server's owner raises that limit. Tell the user so."),
Self::CopyFull => Code::ResourceLimit
                .because(format!(
                    "What the policy shows is larger than the {} MiB of sealed.max_mib.",
                    policy.sealed.max_mib
                ))
                .hint(
                    "No query can work until the server's owner raises sealed.max_mib, hides more, or sets \
                     access.hiding = \"live\". Tell the user so.",
                ),
            Self::Unavailable(fault) => fault.in_words(database),
        };
        Reply::Failed(failure.fitted(limits.max_reply_bytes))
    }
}

fn rule_failed() -> Failure {
    Code::PolicyDenied
        .because("A rule of the policy fails on the database's present contents, so nothing is served.")
        .hint("No query can work until the server's owner mends it. Tell the user so; the server's log has the cause.")
}

impl From<SealingFault> for Error {
    fn from(fault: SealingFault) -> Self {
        let died = |how: &str| {
            Code::WorkerFailed.because(format!("The process that copies the visible data {how}."))
        };
        match fault {
            SealingFault::Refused(part, refusal) => DatabaseFault::Refused(part, refusal).into(),
            SealingFault::Locked => DatabaseFault::Locked.into(),
            SealingFault::DotLocked => DatabaseFault::DotLocked.into(),
            SealingFault::HotJournal => DatabaseFault::HotJournal.into(),
            SealingFault::NotADatabase(format) => DatabaseFault::NotADatabase(format).into(),
            SealingFault::Damaged => DatabaseFault::Damaged("the server's log has the cause".into()).into(),
            SealingFault::Unreadable => DatabaseFault::Io("a read failed".into()).into(),
            SealingFault::KeptChanging => DatabaseFault::Changed.into(),
            // The sealer has told the operator.
            SealingFault::Misfit => Self::Misfit(Vec::new()),
            SealingFault::RuleFailed => rule_failed().into(),
            SealingFault::TooLarge => Self::CopyFull,
            SealingFault::OutOfMemory => Code::ResourceLimit
                .because("Copying the visible data needs more memory than limits.memory_mib, or a lower ulimit, allows.")
                .hint(
                    "No query can work until the server's owner raises it, or sets access.hiding = \"live\".",
                )
                .into(),
            SealingFault::BlockedSyscall(number) => {
                died(&format!("made the forbidden system call {number}")).into()
            }
            SealingFault::Died => died("ended before it was done").hint("Try again in a few seconds. If it happens again, a rule may never end: tell the user so.").into(),
        }
    }
}

impl From<&Error> for SealingFault {
    fn from(error: &Error) -> Self {
        match error {
            Error::Unavailable(DatabaseFault::Refused(part, refusal)) => Self::Refused(*part, *refusal),
            Error::Unavailable(DatabaseFault::Locked) => Self::Locked,
            Error::Unavailable(DatabaseFault::DotLocked) => Self::DotLocked,
            Error::Unavailable(DatabaseFault::HotJournal) => Self::HotJournal,
            Error::Unavailable(DatabaseFault::NotADatabase(format)) => Self::NotADatabase(*format),
            Error::Unavailable(DatabaseFault::Damaged(_)) => Self::Damaged,
            Error::Unavailable(DatabaseFault::Io(_)) => Self::Unreadable,
            Error::Unavailable(DatabaseFault::Changed) => Self::KeptChanging,
            Error::Misfit(_) => Self::Misfit,
            Error::RuleFailed { .. } => Self::RuleFailed,
            Error::CopyFull => Self::TooLarge,
            Error::OutOfMemory => Self::OutOfMemory,
            Error::Failed(_) | Error::AllowanceSpent => Self::Died,
        }
    }
}

impl DatabaseFault {
    fn in_words(&self, database: &str) -> Failure {
        let is_missing =
            matches!(self, Self::Refused(_, Refusal::Os(libc::ENOENT) | Refusal::FolderWasMissing));
        let cause = mistake_in_path(database)
            .filter(|_| is_missing)
            .map_or_else(|| self.cause_and_cure(), String::from);
        Code::DatabaseUnavailable.because(format!("Cannot read {database}: {cause}"))
    }

    pub fn cause_and_cure(&self) -> String {
        match self {
            Self::Refused(Part::Database, refusal) => refused("the file", *refusal),
            Self::Refused(part, refusal) => refused(&format!("its {} file", part.suffix()), *refusal),
            Self::Locked => "another program kept the database locked for the whole wait. \
                Try again when its transaction has ended. Some programs, such as browsers and Zotero, keep \
                it locked for as long as they run: then close the program, or serve a copy of the file \
                together with its -wal file, if it has one."
                .into(),
            Self::DotLocked => "another program kept the database locked for the whole wait, with the .lock \
                folder beside it. Try again when that program has finished, or close it. Open the file only \
                with that program: others do not see its lock."
                .into(),
            Self::HotJournal => "a writer crashed and left a hot journal, so the file needs recovery. \
                Its owner must open it once with write access, as with `sqlite3 FILE .tables`. \
                Do not delete the -journal file."
                .into(),
            Self::NotADatabase(format) => {
                format!("the file is not a SQLite database{}", other_format::cause_and_cure(*format))
            }
            Self::Damaged(cause) => {
                format!(
                    "the file is corrupt ({cause}). Restore it from a backup, or try sqlite3's .recover on a copy."
                )
            }
            Self::Io(cause) => format!("{cause}. Check the file system that holds it."),
            Self::Changed => "the file kept being replaced or overwritten during the read. Try again.".into(),
        }
    }
}

/// For a path that was meant for a driver or a shell, which would have rewritten it.
fn mistake_in_path(path: &str) -> Option<&'static str> {
    let has_part = |is_odd: fn(&str) -> bool| path.split('/').any(is_odd);
    if has_part(|part| {
        part.ends_with(':') && part.len() > 2
            || ["file:", "sqlite:", "jdbc:"].iter().any(|scheme| part.starts_with(scheme))
    }) {
        Some(
            "it does not exist, and looks like a URL. Give the plain path, without sqlite://, file: or ?options, and restart the server.",
        )
    } else if has_part(|part| part.starts_with(['$', '"', '\'', ' ']) || part.ends_with(' ')) {
        Some(
            "it does not exist, and its path holds a variable, a quote or an outer space that no shell has removed. Give the plain path, and restart the server.",
        )
    } else {
        None
    }
}

fn refused(subject: &str, refusal: Refusal) -> String {
    match refusal {
        Refusal::Os(libc::ENOENT) => format!("{subject} does not exist. Put it there, or correct the path."),
        Refusal::Os(libc::EACCES) => format!(
            "permission denied for {subject}. Let the server's user read it and enter its folders; \
             the server gives up root's power to override permissions."
        ),
        Refusal::Os(errno) => format!("{subject} cannot be opened: {}.", Errno::from_raw(errno).desc()),
        Refusal::NotARegularFile => format!("{subject} is not a regular file."),
        Refusal::HardLinked => {
            format!("{subject} has a second hard link, so it may be another file. Remove the link.")
        }
        Refusal::WritableElsewhere => {
            format!(
                "{subject} is also the server's stdin, stdout, stderr, audit log or key. Separate them and restart."
            )
        }
        Refusal::ServedTwice => {
            format!("{subject} is also a file of another database that is served. Remove the hard link.")
        }
        Refusal::Moved => "the path no longer leads to the folder and name that it led to at the start, \
            and the sandbox is fixed to those. Please restart the server."
            .into(),
        Refusal::FolderWasMissing => "its folder did not exist or could not be entered at the start, \
            and the sandbox is fixed then. Correct the path or the folder, and restart the server."
            .into(),
    }
}
