//! The life of a launched server's front, from the moment that it is confined to its exit status.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
    time::Duration,
};

use shop_sql_config::{
    ServerConfig,
    path_variables::{database_paths, variables_in_path},
};
use shop_sql_flags::CliCommand;
use shop_sql_sandbox::profile::Confined;
use tokio::time::timeout;

use crate::{
    audit::{self, AuditChainHasher, AuditLog, AuditLogFile, LaunchFacts, SESSION_ID_BYTES},
    calls::{CallDispatcher, ReplyByteBudget},
    mcp::{self, HostStreams},
    output::{
        self, EXIT_FAILURE, EXIT_SUCCESS,
        screen::{CommandOutput, TerminalStreams},
    },
    policy_text,
    stream::AsyncDescriptor,
    supervisor_link::SupervisorLink,
    terminal,
};

/// The longest that a front spends on checking a team's policy against its database. The time is
/// short because the team's callers wait while a changed policy is checked.
const POLICY_TRIAL_TIMEOUT: Duration = Duration::from_secs(2);

/// A process that a signal ends exits with this number plus the signal's, as shells report it.
const SIGNAL_EXIT_STATUS_BASE: i32 = 128;

/// Everything that a front is given at its start: the configuration, open descriptors, and facts
/// that take system calls which a confined front may not make.
pub struct FrontInputs<'a> {
    /// The policy and the settings from the command line.
    pub config: &'static ServerConfig,
    /// What this front was started to do.
    pub task: FrontTask<'a>,
    /// The audit log, if calls are to be logged.
    pub audit_log: Option<AuditLogInputs>,
    /// The file with the secret key that authenticates the audit log's records, if there is one.
    pub audit_key: Option<File>,
    /// The socket that leads to the supervisor.
    pub supervisor_channel: OwnedFd,
    /// A signalfd on which SIGTERM, SIGINT and SIGHUP arrive.
    pub termination_signals: OwnedFd,
    /// The user id, process id and Landlock version of this launch, for the audit log.
    pub launch: LaunchFacts,
}

/// What a front needs in order to write an audit log.
pub struct AuditLogInputs {
    /// The audit log's file, open for appending only.
    pub file: File,
    /// Random bytes that identify this launch's records among those of other launches.
    pub session_id: [u8; SESSION_ID_BYTES],
}

/// What a front was started to do, with the descriptors that the task needs.
pub enum FrontTask<'a> {
    /// Serve MCP to a host on stdin and stdout.
    ServeMcp {
        /// The descriptor on which the host's requests arrive.
        stdin: OwnedFd,
        /// The descriptor for replies. If it is a pipe or a socket, it is in non-blocking mode.
        stdout: OwnedFd,
        /// Whether stdin is a terminal, which means that a person has started the server by hand.
        stdin_is_terminal: bool,
    },
    /// Run one command from the command line, and print its result.
    RunCommand {
        /// The subcommand to run, with its arguments.
        command: &'a CliCommand,
        /// The process's stdin, from which a command can read its SQL.
        stdin: OwnedFd,
        /// The process's stdout, where the command's result goes.
        stdout: OwnedFd,
        /// Which of stdout and stderr are terminals.
        terminals: TerminalStreams,
    },
    /// Check for the team's monitor that a policy fits its database, and then exit.
    TryPolicy,
}

/// Runs a confined front: checks the policy, starts the audit log, and does the front's task until
/// the task ends or a termination signal arrives. Returns the exit status.
pub async fn run_front(_: Confined, inputs: FrontInputs<'_>) -> i32 {
    let FrontInputs {
        config,
        task,
        audit_log,
        audit_key,
        supervisor_channel,
        termination_signals,
        launch,
    } = inputs;
    let termination_signals = match AsyncDescriptor::for_reading(termination_signals) {
        Ok(signals) => signals,
        Err(error) => return output::report_cannot_start(&error.to_string()),
    };
    if let Err(mistakes) = policy_text::check_policy_without_database(config) {
        return output::report_cannot_start(&mistakes);
    }
    print_start_warnings(config, &launch);

    let supervisor = Arc::new(SupervisorLink::new(supervisor_channel));
    let mut started_log = None;
    if let Some(log) = audit_log {
        match start_audit_log(log, audit_key.as_ref(), &supervisor, &launch, config) {
            Ok(log) => started_log = Some(log),
            Err(cause) => return output::report_cannot_start(&cause),
        }
    }
    drop(audit_key);

    let budget = ReplyByteBudget::counted_in_process(&config.policy.limits);
    let calls = Arc::new(CallDispatcher::new(config, supervisor, started_log, budget));
    let exit_status = tokio::select! {
        biased;
        exit_status = cancel_calls_on_signal(&termination_signals, &calls) => exit_status,
        outcome = do_task(&calls, task, launch.landlock_abi.ok()) => {
            outcome.unwrap_or_else(|cause| output::report_cannot_start(&cause))
        }
    };
    calls.finish_audit_log().await;
    exit_status
}

/// Warns on stderr if the server runs without Landlock, or serves the built-in sample database.
fn print_start_warnings(config: &ServerConfig, launch: &LaunchFacts) {
    if let Err(cause) = launch.landlock_abi {
        output::print_message(&format!(
            "running without Landlock, under seccomp alone, as the policy allows. {cause}."
        ));
    }
    if config.is_sample {
        output::print_message(
            "no database is configured, so this is sample data. Choose yours with --db PATH.",
        );
    }
}

/// Reads the audit key, and writes this launch's `start` record to the audit log's file. Returns
/// the log, ready for the records of calls.
fn start_audit_log(
    log: AuditLogInputs,
    key: Option<&File>,
    supervisor: &Arc<SupervisorLink>,
    launch: &LaunchFacts,
    config: &ServerConfig,
) -> Result<AuditLog, String> {
    let chain = AuditChainHasher::new(key)?;
    let supervisor = Arc::clone(supervisor);
    let file = AuditLogFile::new(log.file, Box::new(move || supervisor.log_ends_midline()));
    let session =
        audit::AuditSession::for_launched_server(log.session_id, config.caller.as_deref());
    let file_and_session = Mutex::new((file, session));
    let append_record = move |event: &str, details: &str| -> io::Result<()> {
        let mut locked = file_and_session.lock().expect("nothing panics while it is held");
        let (file, session) = &mut *locked;
        file.append_record(&chain, session, event, details)?;
        Ok(())
    };
    AuditLog::open_with_start_record(Box::new(append_record), launch, config)
}

/// Does the front's task to its end. Returns the exit status, or why the task cannot start.
async fn do_task(
    calls: &Arc<CallDispatcher>,
    task: FrontTask<'_>,
    landlock_abi: Option<u32>,
) -> Result<i32, String> {
    match task {
        FrontTask::ServeMcp { stdin, stdout, stdin_is_terminal } => {
            let stdio = HostStreams::new(stdin, stdout).map_err(|error| error.to_string())?;
            calls.check_policy_at_start().await?;
            if stdin_is_terminal {
                greet_person_at_terminal(calls).await;
            }
            calls.warn_of_sample_data();
            Ok(mcp::serve_mcp(calls, stdio).await)
        }
        FrontTask::RunCommand { command, stdin, stdout, terminals } => {
            let stdin = AsyncDescriptor::for_reading(stdin).map_err(|error| error.to_string())?;
            // The `policy` commands report for themselves that a policy does not fit its database.
            if !matches!(command, CliCommand::Policy(_)) {
                calls.check_policy_at_start().await?;
            }
            let screen = CommandOutput::new(stdout, terminals);
            Ok(terminal::run_terminal_command(calls, command, &stdin, screen, landlock_abi).await)
        }
        FrontTask::TryPolicy => {
            match timeout(POLICY_TRIAL_TIMEOUT, check_policy_fits_database(calls)).await {
                Ok(outcome) => outcome?,
                Err(_timed_out) => output::print_message(&format!(
                    "{} is too busy to tell whether the policy fits it.",
                    calls.config.database_name()
                )),
            }
            Ok(EXIT_SUCCESS)
        }
    }
}

/// Fails if the policy does not fit its database. A database that cannot be read yet only gets a
/// warning on stderr, since each later call checks the fit again.
async fn check_policy_fits_database(calls: &CallDispatcher) -> Result<(), String> {
    calls.check_policy_at_start().await?;
    // The trial is for no tenant, so a path that holds a variable is expected to name no file.
    let policy = &calls.config.policy;
    if database_paths(policy).iter().any(|(_, path)| !variables_in_path(policy, path).is_empty()) {
        return Ok(());
    }
    if let Some(cause) = calls.why_database_is_unavailable().await {
        output::print_message(&format!("{cause}\nEvery call will fail until that changes."));
    }
    Ok(())
}

/// Tells a person who has started the server by hand that the server is waiting for an MCP host.
async fn greet_person_at_terminal(calls: &CallDispatcher) {
    let state = match calls.why_database_is_unavailable().await {
        Some(cause) => format!("{cause}\nEvery call will fail until that changes. Still"),
        None => format!("serving {} and", calls.config.database_name()),
    };
    output::print_message(&format!(
        "{state} waiting for an MCP host on stdin. Ctrl-C ends it; --help lists the commands for people."
    ));
}

/// Waits for a signal on the signalfd `signals`, and then cancels every open call. Returns the exit
/// status that stands for that signal.
pub async fn cancel_calls_on_signal(signals: &AsyncDescriptor, calls: &CallDispatcher) -> i32 {
    let mut signal_info = [0; size_of::<libc::signalfd_siginfo>()];
    let read = signals.read(&mut signal_info).await;
    if read.is_err() {
        return EXIT_FAILURE;
    }
    calls.cancel_all_calls().await;
    // A `signalfd_siginfo` starts with the signal's number. Both supported architectures are
    // little-endian, so the first byte holds that number.
    SIGNAL_EXIT_STATUS_BASE + i32::from(signal_info[0])
}
