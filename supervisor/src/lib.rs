//! The supervisor: the launched process, and the only one that can open a file or start a process.
//!
//! It is trusted, so it is small. Once confined it can read under the database's folder and
//! nothing else, and its only input is the fixed requests of `wire::supervision`. It knows nothing
//! of MCP or SQL: `main` hands it the code of its children.

mod audit_file;
mod children;
mod database;
mod error;
mod launch;
mod paths;
mod serving;
mod setup;
pub mod verify;

pub use children::{Children, FrontDescriptors, WorkerDescriptors};
pub use error::StartError;
pub use launch::{Purpose, launch};
pub use setup::{Flags, Setup};
