//! The supervisor: the launched process, and the only one that can open a file or start a process.
//!
//! It is trusted, so it is small. Once confined it can read under the database's folder and
//! nothing else, and its only input is the fixed requests of `wire::supervision`. It knows nothing
//! of MCP or SQL: `main` hands it the code of its children.

mod attaching;
mod audit_file;
mod child;
mod children;
mod comparing;
mod database;
mod error;
mod front;
mod handing;
mod inherited;
mod keys;
mod launch;
mod paths;
mod provisions;
mod sealing;
mod serving;
mod setup;
pub mod verify;

pub use audit_file::{ends_midline, open as open_log, open_to_read as open_log_to_read};
pub use children::{Children, FrontCode, FrontDescriptors, SealerDescriptors, WorkerDescriptors};
pub use error::StartError;
pub use keys::open as open_key;
pub use launch::{launch, launch_for_team};
pub use paths::{absolute, identities, real};
pub use provisions::Purpose;
pub use sealing::Version;
pub use setup::{Flags, Setup};
