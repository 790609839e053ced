//! The policy: reading its file, the checks that the trusted code relies on, and what each process may do.
//!
//! This runs before anything is confined, so it words no mistake and reads no SQL. The front does both.
#![forbid(unsafe_code)]

mod config;
mod file;
pub mod roles;
pub mod validation;
pub mod variables;

pub use config::{AttachedFile, Config};
pub use file::{PolicyError, PolicyFile};
pub use shop_sql_wire::{call::Problem, policy::*};
