//! Says what each kind of process may do: its files, system calls, resource limits and descriptors.
//!
//! The confinement itself, `policy explain` and `verify` all read the profiles from this module.

mod descriptors;
mod profiles;

pub use descriptors::{DescriptorGroup, DescriptorKind};
pub use profiles::{MAX_TEAM_DESCRIPTORS, MAX_WORKERS, ProcessRole, allow_exports};
