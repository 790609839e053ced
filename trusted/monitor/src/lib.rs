//! The trusted part of the team service: the team file, and the monitor that says who a caller is.
//!
//! **Does:** Loads and checks the team file. The monitor then listens, learns who is calling from
//! the kernel or from a token, and connects each caller to a confined front under their role.
//!
//! **Runs in:** The monitor, which is the process of `team serve` and is never confined. `team
//! check` loads the team file with this crate too, and each new child reads its [`ChildInit`] with
//! it. A server that a host has launched runs none of this code.
//!
//! **Must not know:** HTTP requests, MCP, SQL or a database's contents. The monitor reads no byte
//! that a caller sent, except to hash a token and to read the claims of one whose signature is
//! valid.
//!
//! # Terms
//!
//! - The *team file* is the operator's TOML file. It lists the roles and the callers.
//! - A *role* is a name for a policy file, which in turn names a database.
//! - A *credential* is what identifies a client: a Unix user, a bearer token, or the claims of a
//!   signed OAuth token.
//! - A *caller* is a client whose credential matches a `[[callers]]` entry. The first matching
//!   entry gives the caller an *admission*: a name, a role, and values for the policy's variables.
//! - A *group* is the callers who have the same role and the same values. A group has one
//!   supervisor, and so one sealed copy of each database.
//!
//! # The processes
//!
//! ```text
//!   HTTP client ──> HTTP process ── token ──> monitor ── token ──> checker
//!                        │                    │     │
//!                     requests             starts  starts
//!                        v                    v     v
//!   Unix client ────> caller's front ──> group's supervisor ──> workers, sealers
//!                        │
//!                        └── records ──> clerk ──> audit log
//! ```
//!
//! # What a child may send to the monitor
//!
//! The table is complete, and `monitor/requests.rs` handles every row. A message that does not
//! decode ends the child that sent it. The monitor discards any descriptor that a child attaches.
//!
//! | Child | Message | What the monitor does |
//! |---|---|---|
//! | HTTP process | `CheckToken` | Replies with a verdict, and a socket to the front of the token's caller |
//! | HTTP process | `CancelCheck` | Takes that token out of the checker's queue |
//! | HTTP process | `LogRejection` | Has the clerk log one of four fixed sentences |
//! | Checker | A token's claims, or an error | Gives the verdict for the one token that it asked about |
//! | Supervisor | The size of its sealed copies | Ends groups while the total passes `limits.copies_mib` |
//! | Front, clerk, policy trial | Nothing | Never reads their channels |
//!
//! # What always holds
//!
//! - Every child starts by a fresh `exec`, so none inherits a token or another role's policy.
//! - A front serves one admission for its whole life. No child chooses its own role or variables.
//! - A reload changes either everything or nothing. Fronts are stopped while it runs, and each
//!   front whose caller would get a different admission is ended.
//!
//! # Example
//!
//! Alice connects to the Unix socket, and the kernel gives the monitor her user id. The entry `user
//! = "alice"` admits her as `user:alice` in the role `analyst`. No analyst is being served, so the
//! monitor starts a supervisor for that group. It gives the clerk a socket that is labelled with
//! her name, and starts a front with that socket, a channel to the supervisor and her connection.
//! The monitor then closes its own copy of the connection, and has read nothing from it.
#![forbid(unsafe_code)]

mod accounts;
mod callers;
mod child;
mod child_init;
mod file_access;
mod monitor;
mod reload_request;
mod role;
mod team_config;
mod team_file;
mod tenant_folders;

pub use callers::{CallerEntry, CredentialMatcher, VariableSource, hash_token};
pub use child_init::{ChildInit, ChildKind, MonitorHandover, PolicyAssignment, TEAM_CHILD_FLAG};
pub use monitor::run_monitor;
pub use reload_request::request_reload;
pub use team_config::TeamConfig;
