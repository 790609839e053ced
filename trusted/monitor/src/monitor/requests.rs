//! All the input that the monitor takes from less trusted processes: a new connection to its Unix
//! socket, and the messages of its children. The crate's opening page has these as a table.

use std::{
    io::Write,
    os::{fd::AsFd, unix::net::UnixStream},
};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use shop_sql_ipc::{
    supervision::SealedCopiesMib,
    team::{CallerRefusal, HttpToMonitor, MonitorToHttp, TOKEN_LEASE_DURATION, TokenVerdict},
};

use super::state::Monitor;
use crate::callers::{Credential, hash_token};

/// Reads one message from the HTTP process and acts on it. The process is killed if it has closed
/// its channel, or has sent anything but these three messages.
pub fn handle_http_message(monitor: &mut Monitor) {
    let Some(http_process) = &monitor.http_process else { return };
    let message = http_process.receive::<HttpToMonitor>();
    match message {
        Ok(HttpToMonitor::CheckToken { request_id, token }) => {
            check_token(monitor, request_id, token)
        }
        Ok(HttpToMonitor::CancelCheck { request_id }) => monitor.checker.cancel_check(request_id),
        Ok(HttpToMonitor::LogRejection(rejection)) => {
            monitor.clerk.log_refusal(&rejection.to_refusal())
        }
        Err(_) => monitor.http_process = None,
    }
}

/// Takes the token checker's reply about the token that it was given, and sends the HTTP process
/// the verdict on that token. If the checker is gone, the verdict is a refusal.
pub fn handle_checker_reply(monitor: &mut Monitor) {
    let finished = monitor.checker.finish_check(&monitor.team);
    if let Some(check) = finished {
        send_verdict(monitor, check.request_id, check.credential);
    }
}

/// Reads a supervisor's report of how much memory its sealed copies take. Any other message closes
/// the supervisor's channel, which ends its group.
pub fn handle_supervisor_report(monitor: &mut Monitor, group_index: usize) {
    let group = monitor.groups.group_mut(group_index);
    let report = group.supervisor.receive();
    match report {
        Ok(SealedCopiesMib(mib)) => group.copies_mib = mib,
        Err(_) => group.supervisor.close_channel(),
    }
}

/// Accepts one connection to the Unix socket, and hands it to a new front if the team file admits
/// its user. Otherwise writes one line with the refusal. The monitor never reads from the
/// connection.
pub fn handle_unix_connection(monitor: &mut Monitor) {
    let Some(socket) = &monitor.unix_socket else { return };
    let accepted = socket.listener.accept();
    let Ok((mut connection, _)) = accepted else { return };
    let served = start_front_for_peer(monitor, &connection);
    if let Err(refusal) = served {
        monitor.clerk.log_refusal(&refusal);
        let caller_name = refusal.caller_name.as_deref().unwrap_or("The caller");
        // A new socket has room for one line, so this write never blocks the monitor.
        let _ = writeln!(connection, "{caller_name} is refused. {}", refusal.reason);
    }
}

/// Asks the kernel which Unix user has made `connection`, and starts a front for that user.
fn start_front_for_peer(
    monitor: &mut Monitor,
    connection: &UnixStream,
) -> Result<(), CallerRefusal> {
    let peer = getsockopt(connection, PeerCredentials)
        .map_err(|cause| CallerRefusal::unavailable(cause.to_string()))?;
    let account =
        monitor.accounts.account_of_uid(peer.uid()).map_err(CallerRefusal::unavailable)?;
    let credential = Credential::User(account);
    monitor.groups.serve_unix_connection(
        &monitor.team,
        &mut monitor.clerk,
        credential,
        connection.as_fd(),
    )
}

/// Decides about a bearer token at once if that is possible, and otherwise queues the token for the
/// checker. A token needs the checker if it is neither a known signed token nor listed in the team
/// file, and the service accepts signed tokens.
fn check_token(monitor: &mut Monitor, request_id: u64, token: String) {
    let hash = hash_token(&token);
    if let Some(signed_token) = monitor.checker.cached_credential(&hash) {
        return send_verdict(monitor, request_id, Ok(signed_token));
    }
    let plain_token = Credential::PlainToken(hash);
    let is_listed = monitor.team.admit_credential(&plain_token).is_ok();
    if is_listed || monitor.team.oauth.is_none() {
        return send_verdict(monitor, request_id, Ok(plain_token));
    }
    let queued = monitor.checker.enqueue_token(request_id, token);
    if let Err(refusal) = queued {
        send_verdict(monitor, request_id, Err(refusal));
    }
}

/// Answers one `CheckToken` request of the HTTP process. If the team file admits `credential`, the
/// answer carries a socket to the caller's front. Otherwise it carries a refusal, which is logged.
fn send_verdict(
    monitor: &mut Monitor,
    request_id: u64,
    credential: Result<Credential, CallerRefusal>,
) {
    let is_leased =
        credential.as_ref().is_ok_and(|valid| valid.stays_valid_for(TOKEN_LEASE_DURATION));
    let opened = match credential {
        Ok(credential) => {
            monitor.groups.open_socket_to_http_front(&monitor.team, &mut monitor.clerk, credential)
        }
        Err(refusal) => Err(refusal),
    };
    match opened {
        Ok(front) => {
            let verdict = TokenVerdict { request_id, caller_id: Ok(front.caller_id), is_leased };
            monitor.send_to_http_process(&MonitorToHttp::Verdict(verdict), &[front.socket.as_fd()]);
        }
        Err(refusal) => {
            monitor.clerk.log_refusal(&refusal);
            let verdict = TokenVerdict { request_id, caller_id: Err(refusal), is_leased };
            monitor.send_to_http_process(&MonitorToHttp::Verdict(verdict), &[]);
        }
    }
}
