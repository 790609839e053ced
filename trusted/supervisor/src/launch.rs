//! The lock-down, from top to bottom.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
};

use nix::sys::{resource::Resource, signal::Signal, signalfd::SignalFd};
use shop_sql_config::roles::{Role, TEAM_DESCRIPTORS};
use shop_sql_ipc::supervision::CopiesMib;
use shop_sql_sandbox::{descriptors, process, seccomp};

use crate::{
    audit_file,
    children::{Children, FrontCode, FrontDescriptors},
    error::StartError,
    keys,
    provisions::{Provisions, Purpose},
    serving::{Employer, Supervisor},
    setup::Setup,
};

/// Confines this process, starts the front, and serves the children. Returns the front's exit status.
pub fn launch(
    setup: &Setup,
    purpose: Purpose,
    front: FrontCode,
    children: &Children,
) -> Result<i32, StartError> {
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
    let audit_key = setup
        .audit_key
        .as_deref()
        .filter(|_| purpose == Purpose::Calls)
        .map(keys::open)
        .transpose()?;
    let mut databases = setup.databases.clone();
    for database in databases.iter_mut().flatten() {
        audit_log.iter().try_for_each(|log| database.keep_apart(log, "the audit log"))?;
        key.iter().chain(&audit_key).try_for_each(|key| database.keep_apart(key, "the key"))?;
    }
    let mut kept = vec![libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];
    kept.extend(
        audit_log.iter().chain(&log_to_read).chain(&key).chain(&audit_key).map(File::as_raw_fd),
    );
    let signals = shed_all_but(&kept)?;

    let profile = config.profile_of(Role::Supervisor);
    let files_confined = profile.confine_files()?;
    let (channel, fronts_end) = descriptors::channel()?;
    let (stdin, stdout) = descriptors::take_stdin_and_stdout();
    let handed = FrontDescriptors { stdin, stdout, audit_log, audit_key, supervisor: fronts_end };
    let run_front = move || front(&Role::Front.profile(&config.policy, None), handed);
    // Before seccomp, so that this filter need not hold the front's calls. This closes what it hands over.
    let id = process::spawn(c"shop-sql-front", run_front)?;
    let confined = files_confined.confine_syscalls(seccomp::report_on_stderr)?;

    let key = key.map(OwnedFd::from);
    let provisions =
        Provisions::new(&config.policy, purpose, &databases, key.as_ref(), children.sealer)
            .started(purpose);
    let employer = Employer::Front { id, audit_log: log_to_read };
    let mut supervisor =
        Supervisor::new(confined, &config.policy, provisions, children, signals, employer);
    supervisor.add_front(channel)?;
    Ok(supervisor.serve()?)
}

/// Confines this process, and serves the fronts that the team's monitor introduces, until that hangs up.
pub fn launch_for_team(
    setup: &Setup,
    monitor: OwnedFd,
    children: &Children,
) -> Result<i32, StartError> {
    let config = &setup.config;
    let key = setup.key.as_deref().map(keys::open).transpose()?.map(OwnedFd::from);
    let mut databases = setup.databases.clone();
    for database in databases.iter_mut().flatten() {
        key.iter().try_for_each(|key| database.keep_apart(key, "the key"))?;
    }
    let mut kept = vec![monitor.as_raw_fd(), libc::STDERR_FILENO];
    kept.extend(key.as_ref().map(OwnedFd::as_raw_fd));
    let signals = shed_all_but(&kept)?;

    let profile =
        config.profile_of(Role::Supervisor).with_limit(Resource::RLIMIT_NOFILE, TEAM_DESCRIPTORS);
    let confined = profile.confine(seccomp::report_on_stderr)?;

    let purpose = Purpose::Calls;
    let provisions =
        Provisions::new(&config.policy, purpose, &databases, key.as_ref(), children.sealer)
            .started(purpose);
    let employer = Employer::Monitor { channel: monitor, reported: CopiesMib(0) };
    Ok(Supervisor::new(confined, &config.policy, provisions, children, signals, employer)
        .serve()?)
}

/// Lets go of the other descriptors and the environment, and takes over the signals.
fn shed_all_but(kept: &[RawFd]) -> io::Result<SignalFd> {
    descriptors::close_all_except(kept)?;
    process::wipe_environment();
    process::expect_children()?;
    process::take_signals(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])
}
