//! Writes the audit log, which records every tool call, and verifies that a log has not been
//! edited.
//!
//! # Terms
//!
//! - A **record** is one line of the log: a JSON object whose `event` says what happened. A record
//!   holds what was asked and how the call ended, and never a value of a result.
//! - A **session** is the records of one launch of the server, or of one front of the team service.
//!   Each record has the session's random name in `session`, and its own number in `seq`, from 0.
//!   Several servers may share a log, so their sessions may be interleaved.
//! - A record's **chain hash** is its last key, `chain`: the hash of all the line's bytes before
//!   that key. The hash is SHA-256, or HMAC-SHA-256 if the policy names a key file.
//! - A **partial record** is the start of a line, as a crash or a full disk leaves it.
//!
//! # A session's records
//!
//! | `event` | When it is written |
//! |---|---|
//! | `start` | First, before anything is served. It names the database, the policy and the sandbox |
//! | `export` | Before the rows of `query --all`, which leave before their `call` record |
//! | `call` | When a call ends, before its reply |
//! | `stop` | Last. A session that was killed has none |
//!
//! # What always holds
//!
//! 1. Every record but a session's first holds, in `previous`, the chain hash of the record before
//!    it in the session. So one chain hash vouches for the whole session up to its record.
//! 2. A session's `seq` and `previous` advance only when a whole record has reached the file. So a
//!    failed write leaves no gap in the chain.
//! 3. A record is handed to the kernel in one `write`, so servers that share a file do not mix
//!    their lines. A record starts on a new line even if the file ends in a partial record.
//!
//! The chain does not show that a whole session is missing, or that a session has lost its first or
//! its last records. Without a key, whoever can write the file can also compute a new chain.
//!
//! # An example
//!
//! ```text
//! {"event":"start",…,"session":"5c…","seq":0,"chain":"a1…"}
//! {"event":"call",…,"session":"5c…","seq":1,"previous":"a1…","chain":"07…"}
//! {"event":"stop",…,"session":"5c…","seq":2,"previous":"07…","chain":"e4…"}
//! ```
//!
//! If the second line is edited, its bytes do not hash to `07…`. If its `chain` is then computed
//! anew, the third line's `previous` does not match. If it is removed, `seq` 2 follows `seq` 0.
//!
//! # The files
//!
//! `log.rs` says what each record holds, `session.rs` numbers it, `chain.rs` hashes it, and
//! `file.rs` appends it. `lines.rs` and `verify.rs` read a log for `audit verify`.

mod chain;
mod file;
mod lines;
mod log;
mod session;
mod verify;

pub use chain::AuditChainHasher;
pub use file::AuditLogFile;
pub use log::{
    AuditLog, CallRecord, LaunchFacts, RECORD_KEYS_ALLOWED_FROM_FRONT, arguments_with_sql_cut,
};
pub use session::{AuditSession, SESSION_ID_BYTES};
pub use verify::verify_audit_log;
