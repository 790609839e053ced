//! The front: the process that talks to an MCP host, or to a person at a terminal.
//!
//! **Does:** Reads MCP requests or one command, checks the arguments, passes each call to a worker
//! process, enforces deadlines, writes the audit log, and prints replies and reports. The front
//! trusts neither the host's lines nor a worker's replies.
//!
//! **Runs in:** The front process, and only after that process is confined. The binary's `src/`
//! confines it and then calls [`session`] or [`standalone`] with the `Confined` proof. The team
//! service's confined processes reuse parts of this crate, and a sealer words its complaints about
//! a policy with [`policy_text`].
//!
//! **Must not know:** SQLite, or how to open a file or start a process. The front never holds the
//! database. Its only descriptors are stdin, stdout, stderr, the append-only audit log with its
//! key, and its channels to the supervisor and the workers.

pub mod audit;
pub mod calls;
pub mod mcp;
pub mod output;
pub mod policy_text;
pub mod reports;
pub mod session;
pub mod standalone;
pub mod stream;
pub mod supervisor_link;
pub mod terminal;
pub mod tools;

pub use reports::PolicyFindings;
