//! All the input that the monitor takes from less trusted processes: a new connection to its Unix
//! socket, and the messages of its children. The crate's opening page has these as a table.

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use shop_sql_ipc::{
    supervision::SealedCopiesMib,
    team::{CallerRefusal, HttpToMonitor},
};

use super::{admission, state::Monitor, waiting::Client};
use crate::callers::{Credential, hash_token};

/// Reads one message from the HTTP process and acts on it. The process is killed if it has closed
/// its channel, or has sent anything but these messages.
pub fn handle_http_message(monitor: &mut Monitor) {
    let Some(http_process) = &monitor.http_process else { return };
    let message = http_process.receive::<HttpToMonitor>();
    match message {
        Ok(HttpToMonitor::CheckToken { request_id, token }) => {
            check_token(monitor, request_id, token)
        }
        Ok(HttpToMonitor::CancelCheck { request_id }) => monitor.checker.cancel_check(request_id),
        Ok(HttpToMonitor::BusyCallers(caller_ids)) => admission::make_room(monitor, caller_ids),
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

/// Accepts one connection to the Unix socket, and asks the kernel which user has made it. The
/// monitor never reads from the connection.
pub fn handle_unix_connection(monitor: &mut Monitor) {
    let Some(socket) = &monitor.unix_socket else { return };
    let Ok((connection, _)) = socket.listener.accept() else { return };
    let Ok(peer) = getsockopt(&connection, PeerCredentials) else { return };
    admission::admit_client(monitor, Client::Unix { connection, uid: peer.uid() });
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
    let is_listed = monitor.team.name_of_listed_token(&plain_token).is_some();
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
    match credential {
        Ok(credential) => admission::admit_client(monitor, Client::Http { request_id, credential }),
        Err(refusal) => admission::refuse_request(monitor, request_id, refusal),
    }
}
