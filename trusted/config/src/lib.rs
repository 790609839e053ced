//! The policy as data, and the sandbox profile of each process.
//!
//! **Does:** reads a policy file into types (`PolicyFile`, `Policy`), checks the structure that the
//! trusted code relies on (`validation`), and says what each kind of process may do (`roles`).
//!
//! **Runs in:** the launched process and the team's monitor, which read a policy before they are
//! confined. The confined processes use the resulting types.
//!
//! **Must not know:** SQL or the database's contents. A policy's SQL is only text here. The front
//! checks that SQL and the policy's tools once it is confined, and a worker or a sealer checks that
//! the policy fits the database.
#![forbid(unsafe_code)]

mod config;
mod file;
pub mod path_variables;
mod related_tables;
pub mod roles;
mod settings;
mod tenants;
pub mod validation;
pub mod variables;

pub use config::{AttachedDatabaseFile, ServerConfig};
pub use file::{PolicyError, PolicyFile};
pub use related_tables::{RelatedTable, RelatedTables};
pub use settings::*;
pub use shop_sql_ipc::{problem::PolicyProblem, tool::Tool};
pub use tenants::TENANT_VARIABLE;
