//! The supervisor: the launched process, and the only one that can open a file or start a process.
//!
//! It is trusted, so it is small. Once confined it can read under the database's folder and
//! nothing else, and its only input is the fixed requests of `wire::supervision`.

mod audit_file;
mod database;
mod serving;

use std::{
    fs::File,
    os::fd::{AsRawFd, RawFd},
};

pub use database::{Database, open_read_only};
use nix::sys::{
    signal::Signal,
    signalfd::{SfdFlags, SigSet, SignalFd},
};
use shop_sql_sandbox::{descriptors, process};
use shop_sql_worker::{Settings, Source};

use crate::{
    cli::{Command, PolicyCommand, Stop},
    config::{self, Config},
    front,
    roles::Role,
};

const STDIO: [RawFd; 3] = [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO];

/// Confines this process, starts the front on `command`, and returns the front's exit status.
pub fn launch(config: &'static Config, command: Option<&Command>) -> Result<i32, Stop> {
    // Checking or explaining a policy calls no tool, and should create no file.
    let logged_to = config.audit_log.as_deref().filter(|_| !matches!(command, Some(Command::Policy(_))));
    let audit_log = logged_to.map(audit_file::open).transpose()?;
    let database =
        config.database.clone().map(|database| database.apart_from(audit_log.as_ref())).transpose()?;
    let kept: Vec<RawFd> = STDIO.into_iter().chain(audit_log.as_ref().map(File::as_raw_fd)).collect();
    descriptors::close_all_except(&kept)?;
    process::wipe_environment();
    process::expect_children()?;
    let signals = take_signals(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?;

    let profile = Role::Supervisor.profile(&config.policy, config.database_folder());
    let files_confined = profile.confine_files()?;
    let (front_channel, fronts_end) = descriptors::channel()?;
    let (stdin, stdout) = descriptors::take_stdin_and_stdout();
    let handed = front::Descriptors { stdin, stdout, audit_log, supervisor: fronts_end };
    // Before seccomp, so that this filter need not hold the front's calls. This closes what it hands over.
    let front = process::spawn(c"shop-sql-front", move || front::run(config, command, handed))?;
    let confined = files_confined.confine_syscalls(front::report_blocked_call)?;

    let settings = Settings {
        source: database
            .as_ref()
            .map_or(Source::Sample(config::SAMPLE), |database| Source::File(database.path.clone())),
        policy: config.policy.clone(),
        compat: config.compat,
        reviewing: matches!(command, Some(Command::Policy(PolicyCommand::Explain { .. }))),
    };
    Ok(serving::serve(confined, &settings, database.as_ref(), signals, (front, front_channel))?)
}

/// Makes these signals arrive on a descriptor. As process 1 of a container, it would never get them otherwise.
pub fn take_signals(signals: &[Signal]) -> std::io::Result<SignalFd> {
    let set: SigSet = signals.iter().copied().collect();
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK)?)
}
