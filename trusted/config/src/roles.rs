//! What each process may do. Enforcement, `policy explain` and `verify` all read it from here.

use std::{env::consts::ARCH, path::Path};

use nix::sys::resource::Resource;
use shop_sql_sandbox::{
    profile::Profile,
    syscall_list::{self, Rule},
};

use crate::settings::{LandlockNeed, Policy};

const SUPERVISOR: &str = include_str!("../policy/syscalls/supervisor");
const SETUP: &str = include_str!("../policy/syscalls/setup");
const FRONT: &str = include_str!("../policy/syscalls/front");
const WORKER: &str = include_str!("../policy/syscalls/worker");
const SEALER: &str = include_str!("../policy/syscalls/sealer");
const SEALING: &str = include_str!("../policy/syscalls/sealing");
const TEAM: &str = include_str!("../policy/syscalls/team");
const HTTP: &str = include_str!("../policy/syscalls/http");
const CHECKER: &str = include_str!("../policy/syscalls/checker");
const CLERK: &str = include_str!("../policy/syscalls/clerk");
const DEBUG: &str =
    if cfg!(debug_assertions) { include_str!("../policy/syscalls/debug") } else { "" };

pub const MAX_WORKERS: usize = 64;
/// The limit for a process that serves many callers.
pub const TEAM_DESCRIPTORS: u64 = 1 << 16;
/// Far above what the front's bounded queues hold; it only stops a front that was taken over.
const FRONT_MEMORY_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Supervisor,
    Front,
    Worker,
    Sealer,
    Http,
    Checker,
    Clerk,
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
    AuditLogToRead,
    /// The database or a side file, open for reading only.
    DatabaseFile,
    /// The one that a Landlock rule names, open as a path only.
    Folder,
    /// The sealed copy, or the one that is being written.
    Copy,
    /// Open for reading only.
    Key,
    /// One of a pair of sockets.
    Channel,
    PipeIn,
    PipeOut,
    Signals,
    Epoll,
    Waker,
}

impl Role {
    pub const ALL: [Self; 7] = [
        Self::Supervisor,
        Self::Front,
        Self::Worker,
        Self::Sealer,
        Self::Http,
        Self::Checker,
        Self::Clerk,
    ];
    /// Only the team service has these.
    pub const OF_TEAM: [Self; 3] = [Self::Http, Self::Checker, Self::Clerk];

    /// Those of a launched server that run under this policy.
    pub fn under(policy: &Policy) -> impl Iterator<Item = Self> {
        [Self::Supervisor, Self::Front, Self::Worker]
            .into_iter()
            .chain(policy.seals().then_some(Self::Sealer))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Supervisor => "supervisor",
            Self::Front => "front",
            Self::Worker => "worker",
            Self::Sealer => "sealer",
            Self::Http => "http",
            Self::Checker => "checker",
            Self::Clerk => "clerk",
        }
    }

    pub fn profile(self, policy: &Policy, database_folder: Option<&Path>) -> Profile {
        let own_limits = match self {
            // The children inherit the supervisor's, so it cannot be held to less than they need.
            Self::Supervisor => vec![],
            Self::Front | Self::Http | Self::Checker | Self::Clerk => {
                vec![(Resource::RLIMIT_DATA, FRONT_MEMORY_BYTES)]
            }
            Self::Worker => {
                vec![
                    (Resource::RLIMIT_DATA, policy.limits.memory_mib << 20),
                    (Resource::RLIMIT_FSIZE, 0),
                ]
            }
            // The memory limit does not count the copy, but the limit on a file's size does.
            Self::Sealer => vec![
                (Resource::RLIMIT_DATA, policy.limits.memory_mib << 20),
                (Resource::RLIMIT_FSIZE, policy.sealed.max_mib << 20),
            ],
        };
        let descriptors = match self {
            Self::Http | Self::Clerk => TEAM_DESCRIPTORS,
            _ => (4 * MAX_WORKERS + 6 * policy.databases.len()) as u64,
        };
        let shared_limits = [(Resource::RLIMIT_CORE, 0), (Resource::RLIMIT_NOFILE, descriptors)];
        Profile {
            readable_folder: database_folder
                .filter(|_| self == Self::Supervisor)
                .map(Path::to_owned),
            other_readable_folders: Vec::new(),
            landlock_required: policy.sandbox.landlock == LandlockNeed::Required,
            syscalls: self.syscalls(ARCH, policy.seals()),
            limits: shared_limits.into_iter().chain(own_limits).collect(),
        }
    }

    /// Every descriptor that the role may have open. Landlock does not cover these.
    #[rustfmt::skip]
    pub fn holdings(self, policy: &Policy) -> Vec<Holding> {
        use Descriptor::*;
        let holding = |once, words| Holding { once, per_worker: &[], words };
        let (always, live, sealed) = (true, !policy.seals(), policy.seals());
        let several = !policy.databases.is_empty();
        let database = || holding(&[DatabaseFile; 4], "the database and its side files, read-only");
        let all = match self {
            Self::Supervisor => vec![
                (always, holding(&[Stderr], "stderr")),
                (always, holding(&[Signals], "its signals")),
                (always, holding(&[Folder], "the database's folder, as a path only")),
                (always, Holding { once: &[Channel], per_worker: &[Channel], words: "a channel to each child" }),
                (always, holding(&[DatabaseFile], "a database file, read-only, while handing it over or comparing its header")),
                (always, holding(&[AuditLogToRead], "the audit log, read-only, to tell whether its last line is whole")),
                (sealed, holding(&[Copy, Copy, Copy, Copy, Channel], "the sealed copy and its changes, their successors, and a channel to the sealer")),
                (several, holding(&[], "the same for each attached database")),
                (policy.secrets.key_file.is_some(), holding(&[Key], "the key of pseudonym(), which it never reads")),
            ],
            Self::Front => vec![
                (always, holding(&[Stdin, Stdout, Stderr], "stdin, stdout and stderr")),
                (always, holding(&[AuditLog], "the audit log, append-only")),
                (policy.audit.key_file.is_some(), holding(&[], "the audit key, until it has read it")),
                (always, holding(&[Signals, Epoll, Epoll, Waker], "its signals and its event loop")),
                (always, holding(&[Channel], "a channel to the supervisor")),
                (always, Holding { once: &[], per_worker: &[PipeIn, PipeOut], words: "two pipes to each worker" }),
            ],
            Self::Worker => vec![
                (always, holding(&[PipeIn, PipeOut], "two pipes to the front")),
                (always, holding(&[Channel], "a channel to the supervisor")),
                (live, database()),
                (sealed, holding(&[Copy, Copy], "the sealed copy and its changes, and never the database")),
                (several, holding(&[], "the same for each attached database that it has read lately")),
            ],
            Self::Sealer => vec![
                (always, holding(&[Stderr], "stderr")),
                (always, holding(&[Channel], "a channel to the supervisor")),
                (always, database()),
                (always, holding(&[Copy, Copy, Copy], "the sealed copy, its changes, and the file that it writes")),
            ],
        Self::Http => vec![
                (always, holding(&[Stderr, Channel], "stderr, and a channel to the monitor")),
                (always, holding(&[Epoll, Epoll, Waker], "its event loop")),
                (always, holding(&[], "the listening port, its connections, and a socket to a front for each open request")),
            ],
            Self::Checker => vec![(always, holding(&[Stderr, Channel], "stderr, and a channel to the monitor"))],
            Self::Clerk => vec![
                (always, holding(&[Stderr, Channel], "stderr, and a channel to the monitor")),
                (always, holding(&[Epoll, Epoll, Waker], "its event loop")),
                (always, holding(&[AuditLog, AuditLogToRead], "the team's audit log, append-only and read-only")),
                (always, holding(&[], "the audit key until it has read it, a file in memory with each caller's spent bytes, and a socket to each front")),
            ],
        };
        all.into_iter().filter(|&(applies, _)| applies).map(|(_, holding)| holding).collect()
    }

    fn syscalls(self, architecture: &str, sealing: bool) -> Vec<Rule> {
        let parse = |list| syscall_list::parse(list, architecture).expect("tests parse every list");
        let mut rules: Vec<Rule> = Vec::new();
        for list in self.lists(sealing) {
            let is_new = |new: &Rule| {
                !rules
                    .iter()
                    .any(|rule| (rule.name, &rule.conditions) == (new.name, &new.conditions))
            };
            let new: Vec<Rule> = parse(list).into_iter().filter(is_new).collect();
            rules.extend(new);
        }
        rules
    }

    fn lists(self, sealing: bool) -> &'static [&'static str] {
        match self {
            // Filters stack, so the supervisor's must allow what the children that it starts later do.
            Self::Supervisor if sealing => &[SUPERVISOR, SEALING, SETUP, WORKER, SEALER, DEBUG],
            Self::Supervisor => &[SUPERVISOR, SETUP, WORKER, DEBUG],
            Self::Front => &[FRONT, DEBUG],
            Self::Worker => &[WORKER, DEBUG],
            Self::Sealer => &[SEALER, DEBUG],
            Self::Http => &[HTTP, TEAM, DEBUG],
            Self::Checker => &[CHECKER, TEAM, DEBUG],
            Self::Clerk => &[CLERK, TEAM, DEBUG],
        }
    }
}

#[cfg(test)]
mod tests;
