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
use shop_sql_config::{Config, PolicyFile, roles::Role};
use shop_sql_sandbox::{
    descriptors, process,
    profile::{Confined, Profile},
    seccomp,
};
use shop_sql_supervisor::FrontDescriptors;
use tokio::runtime::{self, Runtime};

use crate::{
    audit::{Launch, Session as LogSession},
    output::{self, diagnostics},
    session::{Session, Task},
    stream::Stream,
};

/// Confines this process, then does the task that `task_on` makes of stdin and stdout. Returns the exit status.
pub fn run<'a>(
    config: &'static Config,
    profile: &Profile,
    handed: FrontDescriptors,
    task_on: impl FnOnce(OwnedFd, OwnedFd) -> io::Result<Task<'a>>,
) -> i32 {
    start(config, profile, handed, task_on)
        .unwrap_or_else(|cause| output::cannot_start(&cause.to_string()))
}

fn start<'a>(
    config: &'static Config,
    profile: &Profile,
    handed: FrontDescriptors,
    task_on: impl FnOnce(OwnedFd, OwnedFd) -> io::Result<Task<'a>>,
) -> io::Result<i32> {
    let FrontDescriptors { stdin, stdout, audit_log, audit_key, supervisor } = handed;
    let mut own =
        vec![stdin.as_raw_fd(), stdout.as_raw_fd(), libc::STDERR_FILENO, supervisor.as_raw_fd()];
    own.extend(audit_log.iter().chain(&audit_key).map(File::as_raw_fd));
    descriptors::close_all_except(&own)?;

    // All of this makes system calls that the front may not make again.
    let runtime = event_loop()?;
    let _inside = runtime.enter();
    let signals = ending_signals()?;
    let launch = Launch::of_this_process();
    let in_session =
        |file| LogSession::of_launch(config.caller.as_deref()).map(|session| (file, session));
    let audit_log = audit_log.map(in_session).transpose()?;
    let task = task_on(stdin, stdout)?;
    let confined = confine(profile)?;

    let session = Session { config, task, audit_log, audit_key, supervisor, signals, launch };
    // Shutting the runtime down would only make more system calls.
    process::exit(runtime.block_on(session.run(confined)))
}

pub fn event_loop() -> io::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_io().enable_time().build()
}

pub fn ending_signals() -> io::Result<Stream> {
    Stream::for_reading(
        process::take_signals(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?.into(),
    )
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

pub fn confine(profile: &Profile) -> io::Result<Confined> {
    panic::set_hook(Box::new(|panic| diagnostics::note(&panic.to_string())));
    let _seeds_every_later_map = HashMap::<(), ()>::new();
    profile.confine(seccomp::report_on_stderr)
}
