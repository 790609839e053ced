//! Declares the main function of each child process, and the descriptors that each one is given.
//!
//! A child's main function runs in a new fork of the supervisor, and returns the child's exit
//! status. Before it reads anything, it must close every descriptor that it was not given, and
//! confine itself to the profile that it is passed.

use std::{
    fs::File,
    os::fd::{BorrowedFd, OwnedFd},
};

use shop_sql_sandbox::profile::SandboxProfile;

/// The main functions of the children that the supervisor forks on demand. Each function must close
/// the descriptors that it was not given, and confine itself, before it reads anything.
pub struct ChildMainFunctions<'a> {
    /// The main function of a worker process. It returns the worker's exit status.
    pub worker: &'a dyn Fn(&SandboxProfile, WorkerDescriptors) -> i32,
    /// The main function of a sealer process. It returns the sealer's exit status.
    pub sealer: SealerMain<'a>,
}

/// The main function of the front process. It is given the front's sandbox profile and descriptors,
/// and returns the front's exit status.
pub type FrontMain<'a> = &'a dyn Fn(&SandboxProfile, FrontDescriptors) -> i32;

/// The main function of a sealer process. It is given the sealer's sandbox profile and descriptors,
/// and returns the sealer's exit status.
pub type SealerMain<'a> = &'a dyn Fn(&SandboxProfile, SealerDescriptors) -> i32;

/// The descriptors that the supervisor gives to the front process.
pub struct FrontDescriptors {
    /// The server's standard input, on which an MCP host sends its requests.
    pub stdin: OwnedFd,
    /// The server's standard output, on which the front writes its replies.
    pub stdout: OwnedFd,
    /// The audit log, open for appending, if calls are logged.
    pub audit_log: Option<File>,
    /// The key of the audit log's hash chain, if there is one. Only the front keeps this file open.
    pub audit_key: Option<File>,
    /// The front's end of its socket to the supervisor.
    pub supervisor_socket: OwnedFd,
}

/// The descriptors that the supervisor gives to a worker process.
pub struct WorkerDescriptors<'a> {
    /// The pipe from which the worker reads the front's requests.
    pub request_pipe: OwnedFd,
    /// The pipe to which the worker writes its replies to the front.
    pub reply_pipe: OwnedFd,
    /// The worker's end of its socket to the supervisor.
    pub supervisor_socket: OwnedFd,
    /// The key of the SQL function `pseudonym()`. A worker that runs the agent's calls on a sealed
    /// copy gets no key.
    pub pseudonym_key: Option<BorrowedFd<'a>>,
}

/// The descriptors that the supervisor gives to a sealer process, and which database it must copy.
pub struct SealerDescriptors<'a> {
    /// The sealer's end of its socket to the supervisor.
    pub supervisor_socket: OwnedFd,
    /// The key of the SQL function `pseudonym()`, if the policy names one.
    pub pseudonym_key: Option<BorrowedFd<'a>>,
    /// The number of the database that this sealer copies. The sealer can reach no other database.
    pub database_number: usize,
    /// True unless an earlier sealer of the same database has found that the policy fits. The flag
    /// lets a notice about the policy be printed only once.
    pub is_first_policy_check: bool,
}
