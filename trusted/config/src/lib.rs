//! The policy: its types, the reading of its file, the checks that the trusted code relies on, and what each process may do.
//!
//! The file is read before anything is confined, so only its structure is checked here. The front checks its SQL and its tools.
#![forbid(unsafe_code)]

mod config;
mod file;
mod follows;
pub mod roles;
mod settings;
pub mod validation;
pub mod variables;

pub use config::{AttachedFile, Config};
pub use file::{PolicyError, PolicyFile};
pub use follows::{Follows, Parent, Resolved};
pub use settings::{MAIN, Policy, TableRules, lookup, *};
pub use shop_sql_ipc::{problem::Problem, tool::Tool};
