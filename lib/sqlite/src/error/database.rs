//! The reasons why a database cannot be read, each with advice on what to do about it.

use nix::errno::Errno;
use shop_sql_ipc::supervision::{DatabaseFileKind, FileRefusal, NonSqliteFormat};
use shop_sql_messages::failure::{CallFailure, FailureCode};

use super::other_format;

/// The reason why a database cannot be read.
#[derive(Debug)]
pub enum DatabaseFault {
    /// The supervisor could not or would not open this one of the database's files.
    Refused(DatabaseFileKind, FileRefusal),
    /// Another program held a lock on the database for as long as the server waited.
    Locked,
    /// Another program held the database locked with a `.lock` folder for as long as the server
    /// waited.
    DotLocked,
    /// A writer crashed and left a hot journal, which only a program with write access can roll
    /// back.
    HotJournal,
    /// Another program has the database open in WAL mode, but its `-wal` file is not beside the
    /// database's path.
    LogMissing,
    /// The file is not a SQLite database, and looks like this other format.
    NotADatabase(NonSqliteFormat),
    /// The database is corrupt. The text says how that showed.
    Damaged(String),
    /// Reading a file of the database failed. The text is the error's message.
    Io(String),
    /// The database's files changed during the read, so the outcome of the read means nothing.
    Changed,
    /// Another program's commits spoilt every attempt to read, and `limits.lock_ms` allows no lock
    /// that would stop them.
    TooBusy,
}

impl DatabaseFault {
    /// Words the fault as a failure for the agent. `database` is the database's path or name.
    pub fn to_failure(&self, database: &str) -> CallFailure {
        let is_missing = matches!(
            self,
            Self::Refused(_, FileRefusal::Os(libc::ENOENT) | FileRefusal::FolderWasMissing)
        );
        let explanation = match explain_mistake_in_path(database) {
            Some(mistake) if is_missing => mistake.into(),
            _ => self.explanation(),
        };
        FailureCode::DatabaseUnavailable
            .with_message(format!("Cannot read {database}: {explanation}"))
    }

    /// Says why the database cannot be read and what to do about it, in words that follow "Cannot
    /// read FILE: ".
    pub fn explanation(&self) -> String {
        match self {
            Self::Refused(DatabaseFileKind::Database, refusal) => explain_refusal("the file", *refusal),
            Self::Refused(part, refusal) => explain_refusal(&format!("its {} file", part.suffix()), *refusal),
            Self::Locked => "another program kept the database locked for the whole wait. \
                Try again when its transaction has ended. A program that never lets go can be read only if it \
                 keeps a -wal file, or a -journal and pauses between its commits: otherwise close it, or serve a copy of the file."
                .into(),
            Self::DotLocked => "another program kept the database locked for the whole wait, with the .lock \
                folder beside it. Try again when that program has finished, or close it. Open the file only \
                with that program: others do not see its lock."
                .into(),
            Self::HotJournal => "a writer crashed and left a hot journal, so the file needs recovery. \
                Its owner must open it once with write access, as with `sqlite3 FILE .tables`. \
                Do not delete the -journal file."
                .into(),
            Self::LogMissing => "another program has it open in WAL mode, and its -wal file is not beside it, so \
                its latest commits cannot be seen. This happens when a container mounts only the file, or the path \
                is a hard link. Mount or name the folder that holds the database and its -wal file."
                .into(),
            Self::NotADatabase(format) => {
                format!("the file is not a SQLite database{}", other_format::conversion_advice(*format))
            }
            Self::Damaged(cause) => {
                format!(
                    "the file is corrupt ({cause}). Restore it from a backup, or try sqlite3's .recover on a copy."
                )
            }
            Self::Io(cause) => format!("{cause}. Check the file system that holds it."),
            Self::TooBusy => "its program keeps writing it, and its commits spoilt every attempt to read it. \
                Try again, or make the query quicker. The lasting cure is for the owner to run PRAGMA journal_mode = WAL. \
                Or, if the owner has a busy timeout, raise limits.lock_ms, for example to 500, so that a read may \
                make it wait. If limits.memory_mib is twice the file's size, a long query can also run on a copy."
                .into(),
            Self::Changed => "the file kept being replaced or overwritten during the read. Try again.".into(),
        }
    }
}

/// Explains why a database was not found, if its path looks like a URL meant for a driver, or holds
/// syntax that a shell should have removed.
fn explain_mistake_in_path(path: &str) -> Option<&'static str> {
    let looks_like_url_scheme = |part: &str| {
        part.ends_with(':') && part.len() > 2
            || ["file:", "sqlite:", "jdbc:"].iter().any(|scheme| part.starts_with(scheme))
    };
    let has_shell_syntax =
        |part: &str| part.starts_with(['$', '"', '\'', ' ']) || part.ends_with(' ');
    if path.split('/').any(looks_like_url_scheme) {
        Some(
            "it does not exist, and looks like a URL. Give the plain path, without sqlite://, file: or ?options, and restart the server.",
        )
    } else if path.split('/').any(has_shell_syntax) {
        Some(
            "it does not exist, and its path holds a variable, a quote or an outer space that no shell has removed. Give the plain path, and restart the server.",
        )
    } else {
        None
    }
}

/// Says why the supervisor did not open a file, and what to do about it. `subject` is how the
/// sentence refers to that file.
fn explain_refusal(subject: &str, refusal: FileRefusal) -> String {
    match refusal {
        FileRefusal::Os(libc::ENOENT) => {
            format!("{subject} does not exist. Put it there, or correct the path.")
        }
        FileRefusal::Os(libc::EACCES) => format!(
            "permission denied for {subject}. Let the server's user read it and enter its folders; \
             the server gives up root's power to override permissions."
        ),
        FileRefusal::Os(errno) => {
            format!("{subject} cannot be opened: {}.", Errno::from_raw(errno).desc())
        }
        FileRefusal::NotARegularFile => format!("{subject} is not a regular file."),
        FileRefusal::HardLinked => {
            format!("{subject} has a second hard link, so it may be another file. Remove the link.")
        }
        FileRefusal::WritableElsewhere => {
            format!(
                "{subject} is also the server's stdin, stdout, stderr, audit log or key. Separate them and restart."
            )
        }
        FileRefusal::ServedTwice => {
            format!(
                "{subject} is also a file of another database that is served. Remove the hard link."
            )
        }
        FileRefusal::Emptied => format!(
            "{subject} is now empty, as it is at the start of a cp over it. Try again in a moment. If it is meant to be empty, restart the server."
        ),
        FileRefusal::Moved => {
            "the path no longer leads to the folder and name that it led to at the start, \
            and the sandbox is fixed to those. Please restart the server."
                .into()
        }
        FileRefusal::FolderWasMissing => {
            "its folder did not exist or could not be entered at the start, \
            and the sandbox is fixed then. Correct the path or the folder, and restart the server."
                .into()
        }
    }
}
