//! The lock-down, from top to bottom.

use std::{
    fs::File,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::sys::signal::Signal;
use shop_sql_policy::roles::Role;
use shop_sql_sandbox::{descriptors, process, seccomp};

use crate::{
    audit_file,
    child::Child,
    children::{Children, FrontDescriptors},
    error::StartError,
    keys,
    provisions::{Provisions, Purpose},
    serving::Supervisor,
    setup::Setup,
};

/// Confines this process, starts the front, and serves the children. Returns the front's exit status.
pub fn launch(setup: &Setup, purpose: Purpose, children: &Children) -> Result<i32, StartError> {
    let config = &setup.config;
    let audit_log = match (&config.audit_log, purpose) {
        (Some(path), Purpose::Calls) => Some(audit_file::open(path)?),
        _ => None,
    };
    let log_to_read = audit_log
        .as_ref()
        .zip(config.audit_log.as_deref())
        .and_then(|(log, path)| audit_file::open_to_read(log, path));
    let key = setup.key.as_deref().map(keys::open).transpose()?;
    let audit_key =
        setup.audit_key.as_deref().filter(|_| purpose == Purpose::Calls).map(keys::open).transpose()?;
    let mut databases = setup.databases.clone();
    for database in databases.iter_mut().flatten() {
        audit_log.iter().try_for_each(|log| database.keep_apart(log, "the audit log"))?;
        key.iter().chain(&audit_key).try_for_each(|key| database.keep_apart(key, "the key"))?;
    }
    let mut kept = vec![libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];
    kept.extend(audit_log.iter().chain(&log_to_read).chain(&key).chain(&audit_key).map(File::as_raw_fd));
    descriptors::close_all_except(&kept)?;
    process::wipe_environment();
    process::expect_children()?;
    let signals = process::take_signals(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?;

    let profile = config.profile_of(Role::Supervisor);
    let files_confined = profile.confine_files()?;
    let (channel, fronts_end) = descriptors::channel()?;
    let (stdin, stdout) = descriptors::take_stdin_and_stdout();
    let handed = FrontDescriptors { stdin, stdout, audit_log, audit_key, supervisor: fronts_end };
    let run_front = move || (children.front)(&Role::Front.profile(&config.policy, None), handed);
    // Before seccomp, so that this filter need not hold the front's calls. This closes what it hands over.
    let front = Child { id: process::spawn(c"shop-sql-front", run_front)?, channel };
    let confined = files_confined.confine_syscalls(seccomp::report_on_stderr)?;

    let key = key.map(OwnedFd::from);
    let mut provisions = Provisions::new(&config.policy, purpose, &databases, key.as_ref(), children.sealer);
    if let (Some(sealing), Purpose::Calls) = (provisions.sealings.first_mut(), purpose) {
        sealing.start();
    }
    Ok(Supervisor::new(confined, &config.policy, provisions, children, signals, front, log_to_read)
        .serve()?)
}
