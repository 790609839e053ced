//! The kinds of confined process, and the sandbox profile of each.

use std::{env::consts::ARCH, path::Path};

use nix::sys::resource::Resource;
use shop_sql_sandbox::{
    profile::SandboxProfile,
    syscall_list::{self, SyscallRule},
};

use crate::settings::{LandlockSetting, Policy};

/// The list of the system calls that the supervisor makes for its own work.
const SUPERVISOR_SYSCALLS: &str = include_str!("../../policy/syscalls/supervisor");
/// The list of the system calls that a new worker or sealer makes to confine itself.
const CHILD_SETUP_SYSCALLS: &str = include_str!("../../policy/syscalls/setup");
/// The list of the system calls that the front may make.
const FRONT_SYSCALLS: &str = include_str!("../../policy/syscalls/front");
/// The list of the system calls that a worker may make.
const WORKER_SYSCALLS: &str = include_str!("../../policy/syscalls/worker");
/// The list of the system calls that a sealer may make.
const SEALER_SYSCALLS: &str = include_str!("../../policy/syscalls/sealer");
/// The list of the system calls that the supervisor makes to create and seal a copy's files.
const SUPERVISOR_SEALING_SYSCALLS: &str = include_str!("../../policy/syscalls/sealing");
/// The list of the system calls that the supervisor makes to create and empty an export's file.
const SUPERVISOR_EXPORT_SYSCALLS: &str = include_str!("../../policy/syscalls/exports");
/// The list of the system calls that the team's HTTP process, checker and clerk may all make.
const TEAM_SHARED_SYSCALLS: &str = include_str!("../../policy/syscalls/team");
/// The list of the further system calls that the team's HTTP process may make.
const HTTP_SYSCALLS: &str = include_str!("../../policy/syscalls/http");
/// The list of the further system calls that the team's token checker may make.
const CHECKER_SYSCALLS: &str = include_str!("../../policy/syscalls/checker");
/// The list of the further system calls that the team's clerk may make.
const CLERK_SYSCALLS: &str = include_str!("../../policy/syscalls/clerk");
/// The list of the system calls that every process may also make in a debug build. The list is
/// empty in a release build.
const DEBUG_BUILD_SYSCALLS: &str =
    if cfg!(debug_assertions) { include_str!("../../policy/syscalls/debug") } else { "" };

/// The most worker processes that a policy may ask for.
pub const MAX_WORKERS: usize = 64;
/// The limit on open descriptors for a process of the team service that serves many callers.
pub const MAX_TEAM_DESCRIPTORS: u64 = 1 << 16;
/// How much each possible worker adds to a process's limit on open descriptors.
const DESCRIPTORS_PER_WORKER: usize = 4;
/// How much each attached database adds to a process's limit on open descriptors.
const DESCRIPTORS_PER_ATTACHED_DATABASE: usize = 6;
/// The limit on the memory of the front and of the team's own processes. It is far above what their
/// bounded queues hold, and only stops a process that was taken over.
const FRONT_MEMORY_LIMIT_BYTES: u64 = 4 << 30;

/// A kind of confined process. Each kind has a sandbox profile of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessRole {
    /// The trusted process that opens the database's files and starts the workers and sealers.
    Supervisor,
    /// The process that talks to the MCP host or to a person, and can open no file.
    Front,
    /// A process that runs the agent's SQL.
    Worker,
    /// The process that copies the data that the policy shows into a file in memory.
    Sealer,
    /// The team service's process that accepts HTTP connections.
    Http,
    /// The team service's process that checks the signatures of callers' tokens.
    Checker,
    /// The team service's process that writes the audit log and counts each caller's reply bytes.
    Clerk,
}

impl ProcessRole {
    /// Every kind of confined process.
    pub const ALL: [Self; 7] = [
        Self::Supervisor,
        Self::Front,
        Self::Worker,
        Self::Sealer,
        Self::Http,
        Self::Checker,
        Self::Clerk,
    ];
    /// The kinds of process that only the team service has.
    pub const TEAM_ONLY: [Self; 3] = [Self::Http, Self::Checker, Self::Clerk];

    /// The kinds of process that a server has when a host launches it with this policy.
    pub fn launched_under_policy(policy: &Policy) -> impl Iterator<Item = Self> {
        let mut roles = vec![Self::Supervisor, Self::Front, Self::Worker];
        if policy.uses_sealed_copy() {
            roles.push(Self::Sealer);
        }
        roles.into_iter()
    }

    /// The name by which reports refer to this kind of process.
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

    /// Builds the sandbox profile of this kind of process under a policy. Only the supervisor's
    /// profile lets it read under `database_folder`. No other process may open any file.
    pub fn sandbox_profile(
        self,
        policy: &Policy,
        database_folder: Option<&Path>,
    ) -> SandboxProfile {
        let readable_folder = match self {
            Self::Supervisor => database_folder.map(Path::to_owned),
            _ => None,
        };
        SandboxProfile {
            readable_folder,
            other_readable_folders: Vec::new(),
            export_folder: None,
            landlock_required: policy.sandbox.landlock == LandlockSetting::Required,
            syscalls: self.syscall_rules(ARCH, policy.uses_sealed_copy()),
            limits: self.resource_limits(policy),
        }
    }

    /// The resource limits (`setrlimit`) of this kind of process under a policy.
    fn resource_limits(self, policy: &Policy) -> Vec<(Resource, u64)> {
        let max_descriptors = match self {
            Self::Http | Self::Clerk => MAX_TEAM_DESCRIPTORS,
            _ => {
                let for_workers = DESCRIPTORS_PER_WORKER * MAX_WORKERS;
                let for_databases = DESCRIPTORS_PER_ATTACHED_DATABASE * policy.databases.len();
                (for_workers + for_databases) as u64
            }
        };
        let mut limits =
            vec![(Resource::RLIMIT_CORE, 0), (Resource::RLIMIT_NOFILE, max_descriptors)];
        match self {
            // The supervisor's children inherit its limits, so it gets none on memory or file size.
            Self::Supervisor => {}
            Self::Front | Self::Http | Self::Checker | Self::Clerk => {
                limits.push((Resource::RLIMIT_DATA, FRONT_MEMORY_LIMIT_BYTES));
            }
            Self::Worker => {
                limits.push((Resource::RLIMIT_DATA, policy.limits.memory_mib << 20));
                limits.push((Resource::RLIMIT_FSIZE, 0));
            }
            // The limit on memory does not count the sealed copy, but the limit on file size does.
            Self::Sealer => {
                limits.push((Resource::RLIMIT_DATA, policy.limits.memory_mib << 20));
                limits.push((Resource::RLIMIT_FSIZE, policy.sealed.max_mib << 20));
            }
        }
        limits
    }

    /// The rules of this kind of process's seccomp filter: those of all its lists, each rule once.
    fn syscall_rules(self, architecture: &str, uses_sealed_copy: bool) -> Vec<SyscallRule> {
        let mut rules: Vec<SyscallRule> = Vec::new();
        for list in self.syscall_lists(uses_sealed_copy) {
            let mut new_rules = syscall_list::parse_syscall_list(list, architecture)
                .expect("tests parse every list");
            new_rules.retain(|new| !rules.iter().any(|earlier| allow_same_calls(earlier, new)));
            rules.extend(new_rules);
        }
        rules
    }

    /// The texts of the system call lists that make up this kind of process's seccomp filter.
    fn syscall_lists(self, uses_sealed_copy: bool) -> &'static [&'static str] {
        match self {
            // A child keeps its parent's seccomp filter under its own. So the supervisor's filter
            // must also allow the system calls of the children that it starts later.
            Self::Supervisor if uses_sealed_copy => &[
                SUPERVISOR_SYSCALLS,
                SUPERVISOR_SEALING_SYSCALLS,
                CHILD_SETUP_SYSCALLS,
                WORKER_SYSCALLS,
                SEALER_SYSCALLS,
                DEBUG_BUILD_SYSCALLS,
            ],
            Self::Supervisor => {
                &[SUPERVISOR_SYSCALLS, CHILD_SETUP_SYSCALLS, WORKER_SYSCALLS, DEBUG_BUILD_SYSCALLS]
            }
            Self::Front => &[FRONT_SYSCALLS, DEBUG_BUILD_SYSCALLS],
            Self::Worker => &[WORKER_SYSCALLS, DEBUG_BUILD_SYSCALLS],
            Self::Sealer => &[SEALER_SYSCALLS, DEBUG_BUILD_SYSCALLS],
            Self::Http => &[HTTP_SYSCALLS, TEAM_SHARED_SYSCALLS, DEBUG_BUILD_SYSCALLS],
            Self::Checker => &[CHECKER_SYSCALLS, TEAM_SHARED_SYSCALLS, DEBUG_BUILD_SYSCALLS],
            Self::Clerk => &[CLERK_SYSCALLS, TEAM_SHARED_SYSCALLS, DEBUG_BUILD_SYSCALLS],
        }
    }
}

/// Widens the supervisor's profile so that it can create new files under `folder`, and empty them.
/// Only Landlock limits where a file is created, so the profile then requires Landlock.
pub fn allow_exports(supervisor_profile: &mut SandboxProfile, folder: &Path) {
    let rules = syscall_list::parse_syscall_list(SUPERVISOR_EXPORT_SYSCALLS, ARCH);
    supervisor_profile.syscalls.extend(rules.expect("tests parse every list"));
    supervisor_profile.export_folder = Some(folder.to_owned());
    supervisor_profile.landlock_required = true;
}

/// Whether two rules allow the same system call under the same conditions, whatever their reasons.
fn allow_same_calls(first: &SyscallRule, second: &SyscallRule) -> bool {
    first.name == second.name && first.conditions == second.conditions
}

#[cfg(test)]
mod tests;
