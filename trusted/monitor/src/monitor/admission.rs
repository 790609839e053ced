//! Takes each client from its arrival to a front or a refusal.
//!
//! The monitor never waits, so a client whose answer is not known yet waits in a list. It may wait
//! for the look-up of its user, for the trial of its role's policy, or for an idle caller to make
//! way. Each attempt judges the client afresh, under the team file that is then in force.

use std::{
    io::Write,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use shop_sql_ipc::team::{CallerRefusal, MonitorToHttp, TOKEN_LEASE_DURATION, TokenVerdict};

use super::{
    groups::NotServed,
    state::Monitor,
    waiting::{Client, WaitingClient},
};
use crate::callers::Credential;

/// How long a client may wait before it is refused.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// The most connections of one Unix user that may wait.
const MAX_WAITING_PER_USER: usize = 32;
/// The most clients that may wait. It is above the HTTP process's limit on connections.
const MAX_WAITING_CLIENTS: usize = 2048;

/// Serves or refuses a new client, or has it wait.
pub fn admit_client(monitor: &mut Monitor, client: Client) {
    let mut is_full = monitor.waiting.len() >= MAX_WAITING_CLIENTS;
    if let Client::Unix { uid: new_uid, .. } = client {
        let of_user = monitor
            .waiting
            .iter()
            .filter(|other| matches!(other.client, Client::Unix { uid, .. } if uid == new_uid));
        is_full |= of_user.count() >= MAX_WAITING_PER_USER;
    }
    let waiting = WaitingClient { client, arrived_at: Instant::now() };
    let may_wait = !is_full;
    attempt(monitor, waiting, may_wait, None);
}

/// Tries each waiting client again.
pub fn retry_waiting_clients(monitor: &mut Monitor) {
    retry_all(monitor, None);
}

/// Takes the HTTP process's list of the callers who have open requests, and lets the others make
/// way for the clients that wait for room.
pub fn make_room(monitor: &mut Monitor, caller_ids: Vec<u32>) {
    let Some(asked_at) = monitor.busy_callers_asked_at else { return };
    retry_all(monitor, Some(&BusyCallers { asked_at, caller_ids }));
    monitor.busy_callers_asked_at = None;
    retry_all(monitor, None);
}

/// The HTTP process's answer to `ListBusyCallers`.
struct BusyCallers {
    asked_at: Instant,
    caller_ids: Vec<u32>,
}

fn retry_all(monitor: &mut Monitor, busy: Option<&BusyCallers>) {
    for waiting in std::mem::take(&mut monitor.waiting) {
        let may_wait = waiting.arrived_at.elapsed() < MAX_WAIT;
        attempt(monitor, waiting, may_wait, busy);
    }
}

/// Makes one attempt to serve a client, and then refuses it or has it wait if that fails.
fn attempt(
    monitor: &mut Monitor,
    waiting: WaitingClient,
    mut may_wait: bool,
    busy: Option<&BusyCallers>,
) {
    let mut served = try_to_serve(monitor, &waiting.client);
    while let (Err(NotServed::NoRoom(_)), Some(busy)) = (&served, busy) {
        let has_made_way = monitor.groups.end_longest_idle_front(&busy.caller_ids, busy.asked_at);
        if !has_made_way {
            // Only a list from after the client's arrival shows that there is no room for it.
            may_wait &= busy.asked_at < waiting.arrived_at;
            break;
        }
        served = try_to_serve(monitor, &waiting.client);
    }
    match served {
        Ok(()) => {}
        Err(NotServed::NotYet(_)) if may_wait => monitor.waiting.push(waiting),
        Err(NotServed::NoRoom(_)) if may_wait && monitor.http_process.is_some() => {
            monitor.waiting.push(waiting);
            if monitor.busy_callers_asked_at.is_none() {
                monitor.busy_callers_asked_at = Some(Instant::now());
                monitor.send_to_http_process(&MonitorToHttp::ListBusyCallers, &[]);
            }
        }
        Err(NotServed::Refused(why) | NotServed::NotYet(why) | NotServed::NoRoom(why)) => {
            refuse_client(monitor, waiting.client, why)
        }
    }
}

/// Connects a client to a front, if the team file admits it and nothing is still undecided.
fn try_to_serve(monitor: &mut Monitor, client: &Client) -> Result<(), NotServed> {
    match client {
        Client::Unix { connection, uid } => {
            let account = match monitor.name_service.account_of_peer(*uid) {
                Some(Ok(account)) if monitor.team.has_looked_up_all_names() => account,
                Some(Err(cause)) => {
                    let reason = format!("The user {uid} could not be looked up: {cause}");
                    return Err(CallerRefusal::unavailable(reason).into());
                }
                _ => {
                    let reason = "The users and groups have not been looked up yet.";
                    return Err(NotServed::NotYet(CallerRefusal::unavailable(reason)));
                }
            };
            let Monitor { groups, team, clerk, .. } = monitor;
            groups.serve_unix_connection(team, clerk, Credential::User(account), connection.as_fd())
        }
        Client::Http { request_id, credential } => {
            if !credential.stays_valid_for(Duration::ZERO) {
                return Err(CallerRefusal::unauthenticated("The token has expired.").into());
            }
            let Monitor { groups, team, clerk, .. } = monitor;
            let front = groups.open_socket_to_http_front(team, clerk, credential.clone())?;
            let verdict = TokenVerdict {
                request_id: *request_id,
                caller_id: Ok(front.caller_id),
                is_leased: credential.stays_valid_for(TOKEN_LEASE_DURATION),
            };
            monitor.send_to_http_process(&MonitorToHttp::Verdict(verdict), &[front.socket.as_fd()]);
            Ok(())
        }
    }
}

/// Refuses the waiting clients whose token was checked under keys that have changed since.
pub fn refuse_waiting_signed_tokens(monitor: &mut Monitor) {
    for waiting in std::mem::take(&mut monitor.waiting) {
        if let Client::Http { credential: Credential::SignedToken(_), .. } = waiting.client {
            let refusal = CallerRefusal::unavailable("The issuer's keys have just changed.");
            refuse_client(monitor, waiting.client, refusal);
        } else {
            monitor.waiting.push(waiting);
        }
    }
}

/// Logs a refusal, and tells the client.
fn refuse_client(monitor: &mut Monitor, client: Client, refusal: CallerRefusal) {
    match client {
        Client::Unix { mut connection, .. } => {
            monitor.clerk.log_refusal(&refusal);
            let caller_name = refusal.caller_name.as_deref().unwrap_or("The caller");
            // A new socket has room for one line, so this write never blocks the monitor.
            let _ = writeln!(connection, "{caller_name} is refused. {}", refusal.reason);
        }
        Client::Http { request_id, .. } => refuse_request(monitor, request_id, refusal),
    }
}

/// Logs a refusal, and sends it as the verdict on one `CheckToken` request.
pub fn refuse_request(monitor: &mut Monitor, request_id: u64, refusal: CallerRefusal) {
    monitor.clerk.log_refusal(&refusal);
    let verdict = TokenVerdict { request_id, caller_id: Err(refusal), is_leased: false };
    monitor.send_to_http_process(&MonitorToHttp::Verdict(verdict), &[]);
}
