//! The confined front, from its first words to its exit status.

use std::{
    fs::File,
    io::{self, IsTerminal},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
    time::Duration,
};

use shop_sql_config::Config;
use shop_sql_flags::Command;
use shop_sql_sandbox::profile::Confined;
use tokio::time::timeout;

use crate::{
    audit,
    audit::{AuditLog, Chain, Launch, LogFile},
    calls::{Budget, Calls},
    mcp,
    mcp::Stdio,
    output,
    output::{FAILURE, SUCCESS, screen::Screen},
    policy_text,
    stream::Stream,
    supervisor_link::SupervisorLink,
    terminal,
};

/// A team's callers wait while a changed policy is tried out.
const TIME_FOR_TRIAL: Duration = Duration::from_secs(2);

pub struct Session<'a> {
    pub config: &'static Config,
    pub task: Task<'a>,
    pub audit_log: Option<(File, audit::Session)>,
    pub audit_key: Option<File>,
    pub supervisor: OwnedFd,
    pub signals: Stream,
    pub launch: Launch,
}

/// What to do, with whatever it needs that cannot be found out once confined.
pub enum Task<'a> {
    Serve {
        stdio: Stdio,
        from_terminal: bool,
    },
    Print {
        command: &'a Command,
        stdin: Stream,
        screen: Screen,
    },
    /// Ends once the policy is known to fit its database.
    Trial,
}

impl<'a> Task<'a> {
    pub fn serve(stdin: OwnedFd, stdout: OwnedFd) -> io::Result<Self> {
        let from_terminal = stdin.is_terminal();
        Ok(Self::Serve { stdio: Stdio::new(stdin, stdout)?, from_terminal })
    }

    pub fn print(command: &'a Command, stdin: OwnedFd, stdout: OwnedFd) -> io::Result<Self> {
        Ok(Self::Print { command, stdin: Stream::for_reading(stdin)?, screen: Screen::new(stdout) })
    }
}

impl Session<'_> {
    pub async fn run(self, _: Confined) -> i32 {
        let Self { config, task, audit_log, audit_key, supervisor, signals, launch } = self;
        let landlock_abi = launch.landlock_abi;
        if let Err(mistakes) = policy_text::check(config) {
            return output::cannot_start(&mistakes);
        }
        if let Err(cause) = landlock_abi {
            output::say(&format!(
                "running without Landlock, under seccomp alone, as the policy allows. {cause}."
            ));
        }
        if config.is_sample {
            output::say(
                "no database is configured, so this is sample data. Choose yours with --db PATH.",
            );
        }
        let supervisor = Arc::new(SupervisorLink::new(supervisor));
        let start = |(file, session)| {
            let (chain, supervisor) = (Chain::new(audit_key.as_ref())?, Arc::clone(&supervisor));
            let own = Mutex::new((
                LogFile::new(file, Box::new(move || supervisor.log_ends_midline())),
                session,
            ));
            let append = move |event: &str, details: &str| {
                let (file, session) = &mut *own.lock().expect("nothing panics while it is held");
                file.append(&chain, session, event, details).map(drop)
            };
            AuditLog::start(Box::new(append), &launch, config)
        };
        let audit_log = match audit_log.map(start).transpose() {
            Ok(log) => log,
            Err(cause) => return output::cannot_start(&cause),
        };
        drop(audit_key);
        let calls = Arc::new(Calls::new(
            config,
            supervisor,
            audit_log,
            Budget::of_launch(&config.policy.limits),
        ));
        let status = tokio::select! {
            biased;
            status = end_on_signal(&signals, &calls) => status.unwrap_or(FAILURE),
            status = work(&calls, task, landlock_abi.ok()) => status,
        };
        calls.end().await;
        status
    }
}

async fn work(calls: &Arc<Calls>, task: Task<'_>, landlock_abi: Option<u32>) -> i32 {
    let reports_misfits_itself =
        matches!(task, Task::Trial | Task::Print { command: Command::Policy(_), .. });
    if !reports_misfits_itself && let Err(misfit) = calls.check_policy_at_start().await {
        return output::cannot_start(&misfit);
    }
    if let Task::Serve { from_terminal: true, .. } = task {
        greet(calls).await;
    }
    match task {
        Task::Trial => timeout(TIME_FOR_TRIAL, try_out(calls)).await.unwrap_or_else(|_| {
            output::say(&format!(
                "{} is too busy to tell whether the policy fits it.",
                calls.config.database_name()
            ));
            SUCCESS
        }),
        Task::Serve { stdio, .. } => {
            calls.warn_of_sample_data();
            mcp::serve(calls, stdio).await
        }
        Task::Print { command, stdin, screen } => {
            terminal::run(calls, command, &stdin, screen, landlock_abi).await
        }
    }
}

/// A database that cannot be read yet is no mistake, since each call checks the fit again.
async fn try_out(calls: &Calls) -> i32 {
    if let Err(misfit) = calls.check_policy_at_start().await {
        return output::cannot_start(&misfit);
    }
    if let Some(cause) = calls.why_unavailable().await {
        output::say(&format!("{cause}\nEvery call will fail until that changes."));
    }
    SUCCESS
}

/// For a person who has started the server by hand.
async fn greet(calls: &Calls) {
    let state = match calls.why_unavailable().await {
        Some(cause) => format!("{cause}\nEvery call will fail until that changes. Still"),
        None => format!("serving {} and", calls.config.database_name()),
    };
    output::say(&format!(
        "{state} waiting for an MCP host on stdin. Ctrl-C ends it; --help lists the commands for people."
    ));
}

pub async fn end_on_signal(signals: &Stream, calls: &Calls) -> io::Result<i32> {
    let mut info = [0; size_of::<libc::signalfd_siginfo>()];
    signals.read(&mut info).await?;
    calls.abandon_all().await;
    // It starts with the signal's number, and both architectures are little-endian.
    Ok(128 + i32::from(info[0]))
}
