//! The front: speaks to the host or the terminal, checks arguments, keeps deadlines and the audit log.
//!
//! It trusts neither the host's lines nor a worker's replies. It can open no file and never holds
//! the database: it has stdio, the append-only audit log, and its channels to the other processes.

mod arguments;
mod audit;
mod calls;
mod diagnostics;
mod mcp;
mod pool;
mod stream;
mod terminal;
mod tools;
mod worker_link;

use std::{
    collections::HashMap,
    fs::File,
    io::{self, IsTerminal},
    os::fd::{AsRawFd, OwnedFd, RawFd},
    panic,
    sync::Arc,
};

pub use diagnostics::report_blocked_call;
use nix::sys::signal::Signal;
use shop_sql_sandbox::{descriptors, files, profile::Confined};
use tokio::runtime;
pub use tools::PAGING_ARGUMENTS;

use self::{audit::AuditLog, calls::Calls, mcp::Stdio, pool::Pool, stream::Stream};
use crate::{
    cli::{self, CANNOT_START, Command, FAILURE, Stop},
    config::Config,
    roles::Role,
    supervisor::take_signals,
};

pub struct Descriptors {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub audit_log: Option<File>,
    pub supervisor: OwnedFd,
}

/// What to do once confined, with whatever it needs that cannot be found out then.
enum Task<'a> {
    Serve(Stdio),
    Print(&'a Command, terminal::Screen),
}

/// Confines this process, then serves MCP or runs `command`. Returns the exit status.
pub fn run(config: &'static Config, command: Option<&Command>, handed: Descriptors) -> i32 {
    start(config, command, handed).unwrap_or_else(Stop::report)
}

fn start(config: &'static Config, command: Option<&Command>, handed: Descriptors) -> Result<i32, Stop> {
    let Descriptors { stdin, stdout, audit_log, supervisor } = handed;
    let own = [stdin.as_raw_fd(), stdout.as_raw_fd(), libc::STDERR_FILENO, supervisor.as_raw_fd()];
    let own: Vec<RawFd> = own.into_iter().chain(audit_log.as_ref().map(File::as_raw_fd)).collect();
    descriptors::close_all_except(&own)?;
    panic::set_hook(Box::new(|panic| diagnostics::note(&panic.to_string())));

    // All of this makes system calls that the front may not make again.
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let _inside = runtime.enter();
    let signals =
        Stream::for_reading(take_signals(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?.into())?;
    let _seeds_every_later_map = HashMap::<(), ()>::new();
    let landlock_abi = files::kernel_abi();
    let waits_for_a_person = command.is_none() && stdin.is_terminal();
    let task = match command {
        None => Task::Serve(Stdio::new(stdin, stdout)?),
        Some(command) => Task::Print(command, terminal::Screen::new(stdout, landlock_abi.ok())),
    };
    let confined = Role::Front.profile(&config.policy, None).confine(report_blocked_call)?;

    if let Err(cause) = landlock_abi {
        cli::say(&format!("running without Landlock, under seccomp alone, as the policy allows. {cause}."));
    }
    if config.database.is_none() {
        cli::say(
            "no database is configured, so this is the built-in sample data. Choose yours with --db PATH.",
        );
    }
    let audit_log = audit_log.map(|file| AuditLog::start(file, config, landlock_abi.ok())).transpose()?;
    let calls = Arc::new(Calls::new(config, Pool::new(supervisor, config.policy.limits), audit_log));
    if waits_for_a_person {
        cli::say(&format!(
            "serving {} and waiting for an MCP host on stdin. Ctrl-C ends it; --help lists the commands for people.",
            config.database_name()
        ));
    }
    let status = runtime.block_on(until_signalled(confined, &calls, task, &signals));
    // Shutting the runtime down would only make more system calls.
    shop_sql_sandbox::process::exit(status)
}

async fn until_signalled(_: Confined, calls: &Arc<Calls>, task: Task<'_>, signals: &Stream) -> i32 {
    let work = async {
        let reports_misfits_itself = matches!(task, Task::Print(Command::Policy(_), _));
        if !reports_misfits_itself && let Err(misfit) = calls.check_policy_at_start().await {
            cli::say(&misfit);
            return CANNOT_START;
        }
        match task {
            Task::Serve(stdio) => mcp::serve(calls, stdio).await,
            Task::Print(command, screen) => terminal::run(calls, command, screen).await,
        }
    };
    let signalled = async {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        signals.read(&mut info).await?;
        calls.abandon_all().await;
        // It starts with the signal's number, and both architectures are little-endian.
        io::Result::Ok(128 + i32::from(info[0]))
    };
    tokio::select! {
        biased;
        status = signalled => status.unwrap_or(FAILURE),
        status = work => status,
    }
}
