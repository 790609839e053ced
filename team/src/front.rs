//! The front of one of the team's callers. The front serves either one connection to the Unix
//! socket, as a launched server's front serves stdio, or that caller's HTTP requests.

use std::{io, os::fd::OwnedFd, sync::Arc, time::Duration};

use shop_sql_config::ServerConfig;
use shop_sql_console::printing::report_cannot_start;
use shop_sql_front::{
    audit::{AuditLog, LaunchFacts},
    calls::{CallDispatcher, ReplyByteBudget},
    mcp::{self, HostStreams},
    session::cancel_calls_on_signal,
    stream::AsyncDescriptor,
    supervisor_link::SupervisorLink,
};
use shop_sql_sandbox::profile::Confined;
use tokio::time::sleep;

use crate::{
    call_counts::CallReporter,
    clerk_link::{ClerkLink, ClerkRequest},
    http_front::serve_forwarded_requests,
    link::AsyncSocket,
};

/// How long a front goes on after a termination signal, so that the error replies of its cancelled
/// calls can be sent.
const FLUSH_TIME_AFTER_SIGNAL: Duration = Duration::from_millis(20);

/// Everything that the front of one of the team's callers is given at its start.
pub struct TeamFrontInputs {
    /// The policy of the caller's role, with the caller's values for its variables.
    pub config: &'static ServerConfig,
    /// The non-blocking channel on which the monitor sends sockets for HTTP requests.
    pub monitor_channel: OwnedFd,
    /// The channel to the supervisor of the caller's group, which starts this front's workers.
    pub supervisor_channel: OwnedFd,
    /// The socket to the clerk, which writes this front's audit records and counts its replies.
    pub clerk_socket: OwnedFd,
    /// The caller's connection to the Unix socket, or `None` if this front serves HTTP requests.
    pub connection: Option<CallerConnection>,
    /// A signalfd on which SIGTERM, SIGINT and SIGHUP arrive.
    pub termination_signals: OwnedFd,
    /// The user id, process id and Landlock version of the service, for the audit log.
    pub launch: LaunchFacts,
}

/// A caller's connection to the service's Unix socket, as two descriptors of that one socket. They
/// stand in for stdin and stdout.
pub struct CallerConnection {
    /// The descriptor from which the caller's MCP requests are read.
    pub requests: OwnedFd,
    /// The non-blocking descriptor to which MCP replies are written.
    pub replies: OwnedFd,
}

/// Runs the confined front of one caller, until the caller or the monitor closes its socket, or a
/// termination signal arrives. Returns the exit status.
pub async fn run_caller_front(_: Confined, inputs: TeamFrontInputs) -> i32 {
    match serve_caller(inputs).await {
        Ok(exit_status) => exit_status,
        Err(error) => report_cannot_start(&error.to_string()),
    }
}

/// Serves one caller and returns the exit status. Fails only if the front cannot start.
async fn serve_caller(inputs: TeamFrontInputs) -> io::Result<i32> {
    let signals = AsyncDescriptor::for_reading(inputs.termination_signals)?;
    let monitor = AsyncSocket::new(inputs.monitor_channel)?;
    let stdio = match inputs.connection {
        Some(connection) => Some(HostStreams::new(connection.requests, connection.replies)?),
        None => None,
    };
    let clerk = Arc::new(ClerkLink::new(inputs.clerk_socket));
    let audit_log = start_audit_log_through_clerk(&clerk, &inputs.launch, inputs.config)
        .map_err(io::Error::other)?;
    let reporter = Arc::new(CallReporter::new(Arc::clone(&clerk)));
    let count_call = {
        let reporter = Arc::clone(&reporter);
        Box::new(move |outcome: &str, duration| reporter.add_call(outcome, duration))
    };
    let budget = daily_reply_budget(clerk, inputs.config);
    let supervisor = Arc::new(SupervisorLink::new(inputs.supervisor_channel));
    let dispatcher = CallDispatcher::new(inputs.config, supervisor, audit_log, budget);
    let calls = Arc::new(dispatcher.with_call_observer(count_call));

    let serving = async {
        match stdio {
            Some(stdio) => mcp::serve_mcp(&calls, stdio).await,
            None => serve_forwarded_requests(&calls, &monitor).await,
        }
    };
    let terminated = async {
        let exit_status = cancel_calls_on_signal(&signals, &calls).await;
        sleep(FLUSH_TIME_AFTER_SIGNAL).await;
        exit_status
    };
    let exit_status = tokio::select! {
        biased;
        exit_status = terminated => exit_status,
        exit_status = serving => exit_status,
    };
    calls.cancel_all_calls().await;
    reporter.report_now();
    Ok(exit_status)
}

/// Sends this front's `start` record to the clerk, and returns an audit log whose later records go
/// there too. Returns `None` if the team has no audit log.
fn start_audit_log_through_clerk(
    clerk: &Arc<ClerkLink>,
    launch: &LaunchFacts,
    config: &ServerConfig,
) -> Result<Option<AuditLog>, String> {
    if config.audit_log.is_none() {
        return Ok(None);
    }
    let clerk = Arc::clone(clerk);
    let append_record = move |event: &str, details: &str| -> io::Result<()> {
        clerk.send_and_wait(&ClerkRequest::AppendRecord {
            event: event.into(),
            details: details.into(),
        })?;
        Ok(())
    };
    let log = AuditLog::open_with_start_record(Box::new(append_record), launch, config)?;
    Ok(Some(log.with_variables_in_call_records(config)))
}

/// Returns the limit on the bytes of replies that the caller may get in a day. The clerk keeps the
/// count, so that the limit holds across all of the caller's fronts.
fn daily_reply_budget(clerk: Arc<ClerkLink>, config: &ServerConfig) -> ReplyByteBudget {
    ReplyByteBudget {
        max_total_bytes: config.policy.limits.session_bytes,
        add_to_total: Box::new(move |bytes| {
            clerk.send_and_wait(&ClerkRequest::CountReplyBytes(bytes))
        }),
        scope_in_message: "to this caller today (UTC)",
    }
}
