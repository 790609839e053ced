//! The start of a launched server's front, from the supervisor's fork to confinement. The fork
//! inherits the supervisor's Landlock rules, and has no seccomp filter yet.

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    os::fd::{AsRawFd, OwnedFd},
};

use shop_sql_config::ServerConfig;
use shop_sql_console::printing::report_cannot_start;
use shop_sql_flags::CliCommand;
use shop_sql_front::{
    audit::SESSION_ID_BYTES,
    output::screen::TerminalStreams,
    session::{self, AuditLogInputs, FrontInputs, FrontTask},
};
use shop_sql_sandbox::{c_library::random_bytes, descriptors, profile::SandboxProfile};
use shop_sql_supervisor::FrontDescriptors;

use crate::confinement;

/// What a front is asked to do, before the front has its descriptors.
#[derive(Clone, Copy)]
pub enum RequestedTask<'a> {
    /// Serve MCP to a host on stdin and stdout.
    ServeMcp,
    /// Run one command from the command line, and print its result.
    RunCommand(&'a CliCommand),
    /// Check for the team's monitor that a policy fits its database, and then exit.
    TryPolicy,
}

/// Makes this fork of the supervisor a confined front, which does `task` and exits. The function
/// returns only if the front cannot start, and then gives the exit status.
pub fn start_front(
    config: &'static ServerConfig,
    profile: &SandboxProfile,
    handed: FrontDescriptors,
    task: RequestedTask,
) -> i32 {
    let Err(error) = confine_and_run_front(config, profile, handed, task);
    report_cannot_start(&error.to_string())
}

fn confine_and_run_front(
    config: &'static ServerConfig,
    profile: &SandboxProfile,
    handed: FrontDescriptors,
    task: RequestedTask,
) -> io::Result<Infallible> {
    let FrontDescriptors { stdin, stdout, audit_log, audit_key, supervisor_socket: supervisor } =
        handed;

    // Close every descriptor that the supervisor did not hand to the front.
    let mut kept =
        vec![stdin.as_raw_fd(), stdout.as_raw_fd(), libc::STDERR_FILENO, supervisor.as_raw_fd()];
    for file in audit_log.iter().chain(&audit_key) {
        kept.push(file.as_raw_fd());
    }
    descriptors::close_all_except(&kept)?;

    // Gather everything that needs a system call which the confined front may not make.
    let event_loop = confinement::create_event_loop()?;
    let termination_signals = confinement::open_termination_signals()?;
    let launch = confinement::gather_launch_facts();
    let audit_log = match audit_log {
        Some(file) => Some(AuditLogInputs { file, session_id: random_session_id()? }),
        None => None,
    };
    let task = prepare_task(task, stdin, stdout)?;

    let confined = confinement::confine_process(profile)?;

    let inputs = FrontInputs {
        config,
        task,
        audit_log,
        audit_key,
        supervisor_channel: supervisor,
        termination_signals,
        launch,
    };
    confinement::run_and_exit(&event_loop, session::run_front(confined, inputs))
}

/// Returns random bytes that identify one launch's records in the audit log.
fn random_session_id() -> io::Result<[u8; SESSION_ID_BYTES]> {
    random_bytes().map_err(|cause| io::Error::other(format!("no random bytes: {cause}")))
}

/// Gives a front's task its stdin and stdout, and finds out which streams are terminals. A policy
/// trial uses neither descriptor, so both are closed for it.
fn prepare_task(
    task: RequestedTask<'_>,
    stdin: OwnedFd,
    stdout: OwnedFd,
) -> io::Result<FrontTask<'_>> {
    match task {
        RequestedTask::ServeMcp => {
            let stdin_is_terminal = stdin.is_terminal();
            confinement::make_reply_stream_nonblocking(&stdout)?;
            Ok(FrontTask::ServeMcp { stdin, stdout, stdin_is_terminal })
        }
        RequestedTask::RunCommand(command) => {
            let terminals = TerminalStreams {
                stdout_is_terminal: stdout.is_terminal(),
                stderr_is_terminal: io::stderr().is_terminal(),
            };
            Ok(FrontTask::RunCommand { command, stdin, stdout, terminals })
        }
        RequestedTask::TryPolicy => Ok(FrontTask::TryPolicy),
    }
}
