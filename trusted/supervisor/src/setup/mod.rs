//! Works out the server's configuration from the command line, the environment and the policy file.
//!
//! All of this module runs before the process is confined. `loading.rs` has the steps in order.

mod attach_flags;
mod export_folder;
mod file_conflicts;
mod flags;
mod inherited_limits;
mod loading;
mod policy_databases;
mod policy_diff;
mod policy_file;

pub use flags::{PathValues, SetupFlags};
pub use loading::{DATABASE_PATH_VARIABLES, SupervisorSetup};
