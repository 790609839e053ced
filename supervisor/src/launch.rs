//! The lock-down, from top to bottom.

use std::{fs::File, os::fd::AsRawFd};

use nix::sys::signal::Signal;
use shop_sql_policy::roles::Role;
use shop_sql_sandbox::{descriptors, process, seccomp};

use crate::{
    audit_file,
    children::{Children, FrontDescriptors},
    error::StartError,
    serving::{Child, Supervisor},
    setup::Setup,
};

/// Fixed by the command line, so no child can change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Tool calls, from a host or a terminal.
    Calls,
    /// A person checks or explains the policy. That calls no tool, so no audit log is opened.
    Review,
}

/// Confines this process, starts the front, and serves the children. Returns the front's exit status.
pub fn launch(setup: &Setup, purpose: Purpose, children: &Children) -> Result<i32, StartError> {
    let config = &setup.config;
    let audit_log = match (&config.audit_log, purpose) {
        (Some(path), Purpose::Calls) => Some(audit_file::open(path)?),
        _ => None,
    };
    let mut database = setup.database.clone();
    if let (Some(database), Some(log)) = (&mut database, &audit_log) {
        database.keep_apart(log, "the audit log")?;
    }
    let mut kept = vec![libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];
    kept.extend(audit_log.as_ref().map(File::as_raw_fd));
    descriptors::close_all_except(&kept)?;
    process::wipe_environment();
    process::expect_children()?;
    let signals = process::take_signals(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?;

    let profile = Role::Supervisor.profile(&config.policy, config.database_folder.as_deref());
    let files_confined = profile.confine_files()?;
    let (channel, fronts_end) = descriptors::channel()?;
    let (stdin, stdout) = descriptors::take_stdin_and_stdout();
    let handed = FrontDescriptors { stdin, stdout, audit_log, supervisor: fronts_end };
    let run_front = move || (children.front)(&Role::Front.profile(&config.policy, None), handed);
    // Before seccomp, so that this filter need not hold the front's calls. This closes what it hands over.
    let front = Child { id: process::spawn(c"shop-sql-front", run_front)?, channel };
    let confined = files_confined.confine_syscalls(seccomp::report_on_stderr)?;

    Ok(Supervisor::new(confined, &config.policy, database, children, signals, front).serve()?)
}
