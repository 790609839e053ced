//! What each process may do. Enforcement, `policy explain` and `verify` all read it from here.

use std::{env::consts::ARCH, path::Path};

use nix::sys::resource::Resource;
use shop_sql_sandbox::{
    profile::Profile,
    syscall_list::{self, Rule},
};
use shop_sql_wire::policy::{LandlockNeed, Policy};

const SUPERVISOR: &str = include_str!("../syscalls/supervisor");
const SETUP: &str = include_str!("../syscalls/setup");
const FRONT: &str = include_str!("../syscalls/front");
const WORKER: &str = include_str!("../syscalls/worker");
const DEBUG: &str = if cfg!(debug_assertions) { include_str!("../syscalls/debug") } else { "" };

pub const MAX_WORKERS: usize = 64;
/// Far above what the front's bounded queues hold; it only stops a front that was taken over.
const FRONT_MEMORY_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Supervisor,
    Front,
    Worker,
}

/// Descriptors that a role keeps for one purpose. A test holds the real processes to these.
pub struct Holding {
    pub once: &'static [Descriptor],
    pub per_worker: &'static [Descriptor],
    /// As `policy explain` prints it.
    pub words: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Descriptor {
    Stdin,
    Stdout,
    Stderr,
    /// Open for appending only.
    AuditLog,
    /// The database or a side file, open for reading only.
    DatabaseFile,
    /// One of a pair of sockets.
    Channel,
    PipeIn,
    PipeOut,
    Signals,
    Epoll,
    Waker,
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

    /// Every descriptor that the role may have open. Landlock does not cover these.
    #[rustfmt::skip]
    pub fn holdings(self) -> &'static [Holding] {
        use Descriptor::*;
        match self {
            Self::Supervisor => &[
                Holding { once: &[Stderr], per_worker: &[], words: "stderr" },
                Holding { once: &[Signals], per_worker: &[], words: "its signals" },
                Holding { once: &[Channel], per_worker: &[Channel], words: "a channel to each child" },
                Holding { once: &[DatabaseFile], per_worker: &[], words: "a database file, read-only, while handing it over" },
            ],
            Self::Front => &[
                Holding { once: &[Stdin, Stdout, Stderr], per_worker: &[], words: "stdin, stdout and stderr" },
                Holding { once: &[AuditLog], per_worker: &[], words: "the audit log, append-only" },
                Holding { once: &[Signals, Epoll, Epoll, Waker], per_worker: &[], words: "its signals and its event loop" },
                Holding { once: &[Channel], per_worker: &[], words: "a channel to the supervisor" },
                Holding { once: &[], per_worker: &[PipeIn, PipeOut], words: "two pipes to each worker" },
            ],
            Self::Worker => &[
                Holding { once: &[PipeIn, PipeOut], per_worker: &[], words: "two pipes to the front" },
                Holding { once: &[Channel], per_worker: &[], words: "a channel to the supervisor" },
                Holding { once: &[DatabaseFile; 4], per_worker: &[], words: "the database and its side files, read-only" },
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
mod tests;
