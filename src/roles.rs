//! What each process may do. Enforcement, `policy explain` and `verify` all read it from here.

use std::{env::consts::ARCH, path::Path};

use nix::sys::resource::Resource;
use shop_sql_sandbox::{
    profile::Profile,
    syscall_list::{self, Rule},
};
use shop_sql_wire::policy::{LandlockNeed, Policy};

const SUPERVISOR: &str = include_str!("../policy/syscalls/supervisor");
const SETUP: &str = include_str!("../policy/syscalls/setup");
const FRONT: &str = include_str!("../policy/syscalls/front");
const WORKER: &str = include_str!("../policy/syscalls/worker");
const DEBUG: &str = if cfg!(debug_assertions) { include_str!("../policy/syscalls/debug") } else { "" };

pub const MAX_WORKERS: usize = 64;
/// Far above what the front's bounded queues hold; it only stops a front that was taken over.
const FRONT_MEMORY_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Supervisor,
    Front,
    Worker,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Supervisor, Self::Front, Self::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Self::Supervisor => "supervisor",
            Self::Front => "front",
            Self::Worker => "worker",
        }
    }

    pub fn profile(self, policy: &Policy, database_folder: Option<&Path>) -> Profile {
        let own_limits = match self {
            // The children inherit the supervisor's, so it cannot be held to less than they need.
            Self::Supervisor => vec![],
            Self::Front => vec![(Resource::RLIMIT_DATA, FRONT_MEMORY_BYTES)],
            Self::Worker => {
                vec![(Resource::RLIMIT_DATA, policy.limits.memory_mib << 20), (Resource::RLIMIT_FSIZE, 0)]
            }
        };
        let shared_limits = [(Resource::RLIMIT_CORE, 0), (Resource::RLIMIT_NOFILE, 4 * MAX_WORKERS as u64)];
        Profile {
            readable_folder: database_folder.filter(|_| self == Self::Supervisor).map(Path::to_owned),
            landlock_required: policy.sandbox.landlock == LandlockNeed::Required,
            syscalls: self.syscalls(ARCH),
            limits: shared_limits.into_iter().chain(own_limits).collect(),
        }
    }

    /// The descriptors that the role keeps. Landlock does not cover these.
    pub fn descriptors(self) -> &'static [&'static str] {
        match self {
            Self::Supervisor => &[
                "stderr",
                "its signals",
                "a channel to each child",
                "a database file, read-only, while handing it over",
            ],
            Self::Front => &[
                "stdin, stdout and stderr",
                "the audit log, append-only",
                "its signals and its event loop",
                "a channel to the supervisor",
                "two pipes to each worker",
            ],
            Self::Worker => &[
                "two pipes to the front",
                "a channel to the supervisor",
                "the database and its side files, read-only",
            ],
        }
    }

    fn syscalls(self, architecture: &str) -> Vec<Rule> {
        let lists: &[&str] = match self {
            // Filters stack, so the supervisor's must allow what its workers do.
            Self::Supervisor => &[SUPERVISOR, SETUP, WORKER, DEBUG],
            Self::Front => &[FRONT, DEBUG],
            Self::Worker => &[WORKER, DEBUG],
        };
        lists
            .iter()
            .flat_map(|list| syscall_list::parse(list, architecture).expect("tests parse every list"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_list_parses_on_both_architectures_and_repeats_no_rule() {
        for architecture in syscall_list::ARCHITECTURES {
            for role in Role::ALL {
                let mut rules: Vec<String> =
                    role.syscalls(architecture).iter().map(Rule::to_string).collect();
                let count = rules.len();
                rules.sort();
                rules.dedup();
                assert!(count > 10 && rules.len() == count, "{role:?} on {architecture}");
            }
        }
    }
}
