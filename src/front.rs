//! The front: speaks to the host or the terminal, checks arguments, keeps deadlines and the audit log.
//!
//! It trusts neither the host's lines nor a worker's replies. It can open no file and never holds
//! the database: it has stdio, the append-only audit log, and its channels to the other processes.
//! This file is what it does before it is confined.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
    panic,
};

use nix::sys::signal::Signal;
use shop_sql_policy::{Config, PolicyFile, roles::Role};
use shop_sql_sandbox::{
    descriptors, files, process,
    profile::{Confined, Profile},
    seccomp,
};
use tokio::runtime;

use crate::{
    audit::Launch,
    flags::Command,
    output::{self, diagnostics},
    session::{Session, Task},
    stream::Stream,
};

pub struct Descriptors {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub audit_log: Option<File>,
    pub audit_key: Option<File>,
    pub supervisor: OwnedFd,
}

/// Confines this process, then serves MCP or runs `command`. Returns the exit status.
pub fn run(
    config: &'static Config,
    command: Option<&Command>,
    profile: &Profile,
    handed: Descriptors,
) -> i32 {
    start(config, command, profile, handed).unwrap_or_else(|cause| output::cannot_start(&cause.to_string()))
}

fn start(
    config: &'static Config,
    command: Option<&Command>,
    profile: &Profile,
    handed: Descriptors,
) -> io::Result<i32> {
    let Descriptors { stdin, stdout, audit_log, audit_key, supervisor } = handed;
    let mut own = vec![stdin.as_raw_fd(), stdout.as_raw_fd(), libc::STDERR_FILENO, supervisor.as_raw_fd()];
    own.extend(audit_log.iter().chain(&audit_key).map(File::as_raw_fd));
    descriptors::close_all_except(&own)?;

    // All of this makes system calls that the front may not make again.
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let _inside = runtime.enter();
    let signals = process::take_signals(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?;
    let signals = Stream::for_reading(signals.into())?;
    let landlock_abi = files::kernel_abi();
    let audit_log = audit_log.map(|file| Launch::new().map(|launch| (file, launch))).transpose()?;
    let task = match command {
        None => Task::serve(stdin, stdout)?,
        Some(command) => Task::print(command, stdin, stdout)?,
    };
    let confined = confine(profile)?;

    let session = Session { config, task, audit_log, audit_key, supervisor, signals, landlock_abi };
    // Shutting the runtime down would only make more system calls.
    process::exit(runtime.block_on(session.run(confined)))
}

/// For a launched process that starts no front but has something to print: confines it as one first.
pub fn instead(print: impl FnOnce() -> i32) -> i32 {
    instead_with(&[], print)
}

/// The same, with files to read.
pub fn instead_with(files: &[&File], print: impl FnOnce() -> i32) -> i32 {
    let policy = PolicyFile::built_in().parse().expect("tests parse the default policy");
    // Seccomp lets it open nothing, and the user's policy, which may be unreadable, may have waived Landlock.
    let profile = Profile { landlock_required: false, ..Role::Front.profile(&policy, None) };
    let mut own = vec![libc::STDOUT_FILENO, libc::STDERR_FILENO];
    own.extend(files.iter().map(|file| file.as_raw_fd()));
    let closed = descriptors::close_all_except(&own);
    match closed.and_then(|()| confine(&profile)) {
        Ok(_) => print(),
        Err(cause) => output::cannot_start(&cause.to_string()),
    }
}

fn confine(profile: &Profile) -> io::Result<Confined> {
    panic::set_hook(Box::new(|panic| diagnostics::note(&panic.to_string())));
    let _seeds_every_later_map = HashMap::<(), ()>::new();
    profile.confine(seccomp::report_on_stderr)
}
