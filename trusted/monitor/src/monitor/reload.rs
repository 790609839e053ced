//! What the monitor does on SIGHUP: read the team file and the policies again, end each caller
//! whose rights have changed, and reopen the audit log.
//!
//! A reload has two steps, so that nothing can hold up a revocation. The first reads the files and
//! puts them into effect at once. The second takes in the trials of the changed policies and the
//! look-ups of users and groups, as they end, and then reports the outcome.

use std::time::{Duration, Instant};

use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_ipc::team::MonitorToHttp;
use shop_sql_supervisor::open_audit_log;

use super::{
    admission,
    listeners::{ListeningUnixSocket, bind_tcp_listener},
    state::Monitor,
    systemd,
    waiting::UnfinishedReload,
};
use crate::{
    callers::Credential,
    reload_request::{ReloadOutcome, ReloadRequester},
    team_config::TeamConfig,
};

/// How long after a failed look-up of the team file's users and groups the monitor tries again.
const LOOK_UP_RETRY_DELAY: Duration = Duration::from_secs(10);

/// Does the first step of a reload. A team file that parses takes effect, whatever else is wrong.
/// The next upkeep replaces the children that this has ended.
pub fn start_reload(monitor: &mut Monitor, requester: Option<ReloadRequester>) {
    systemd::notify_reloading();
    let mut requesters = monitor.unfinished_reload.take().unwrap_or_default().requesters;
    requesters.extend(requester);
    let mut reload = UnfinishedReload { requesters, ..UnfinishedReload::default() };

    monitor.send_to_http_process(&MonitorToHttp::EndLeases, &[]);
    match TeamConfig::load(&monitor.team.team_file_path, Some(&monitor.team)) {
        Ok(new) => reload.failures = switch_to_new_config(monitor, new),
        Err(cause) => reload.parse_error = Some(cause),
    }
    recheck_file_permissions(monitor);
    start_look_ups(monitor);

    // The audit log is reopened even after a failed reload, since SIGHUP may mean that the log has
    // been rotated.
    let event = if reload.parse_error.is_none() { "reload" } else { "failed_reload" };
    if let Err(cause) = monitor.clerk.reopen_log(event, &monitor.team) {
        reload.failures.push(format!("the old log is kept. {cause}"));
    }
    monitor.unfinished_reload = Some(reload);
}

/// Puts a new configuration into effect. A listener or a log that cannot be opened leaves the old
/// one in use, and a sentence for each is returned.
fn switch_to_new_config(monitor: &mut Monitor, mut new: TeamConfig) -> Vec<String> {
    let mut failures = Vec::new();
    let old = &monitor.team;
    if let Some(Err(cause)) = new.audit_log_file().map(open_audit_log) {
        failures.push(format!("the old log is kept. {cause}"));
        new.keep_audit_of(old);
    }
    if new.socket_path != old.socket_path {
        match new.socket_path.as_deref().map(ListeningUnixSocket::bind).transpose() {
            Ok(socket) => monitor.unix_socket = socket,
            Err(cause) => {
                failures.push(cause);
                new.socket_path = old.socket_path.clone();
            }
        }
    }
    if new.http_address() != old.http_address() {
        match new.http_address().map(bind_tcp_listener).transpose() {
            Ok(listener) => monitor.tcp_listener = listener,
            Err(cause) => {
                failures.push(cause);
                new.http = old.http.clone();
            }
        }
    }
    failures.extend(monitor.metrics.listen_on(new.metrics_address).err());
    if new.http != old.http {
        monitor.http_process = None;
    }
    let issuer_has_changed = new.oauth != old.oauth;
    let old_oauth = old.oauth.clone();
    let needs_new_clerk = new.audit.path.is_some() != old.audit.path.is_some()
        || new.audit_key_version != old.audit_key_version;

    monitor.team = new;
    if issuer_has_changed {
        monitor.checker.forget_issuer();
        admission::refuse_waiting_signed_tokens(monitor);
        monitor.groups.end_revoked_callers(&monitor.team, |credential| match credential {
            Credential::SignedToken(token) => {
                let (new, old) = monitor.team.oauth.as_ref().zip(old_oauth.as_ref())?;
                new.upholds_token(old, &token.label.signing_key).then(|| credential.clone())
            }
            Credential::User(_) | Credential::PlainToken(_) => Some(credential.clone()),
        });
    }
    if needs_new_clerk {
        monitor.groups.end_all_and_wait();
        monitor.clerk.stop_clerk();
    }
    failures
}

/// Tests again whether a Unix caller could change one of the service's files, and ends every caller
/// who is no longer admitted. Call this whenever such a file has been read again.
pub fn recheck_file_permissions(monitor: &mut Monitor) {
    monitor.team.find_exposures();
    monitor.groups.end_revoked_callers(&monitor.team, |credential| Some(credential.clone()));
}

/// Starts to look up the team file's users and groups, and the users who are connected.
fn start_look_ups(monitor: &mut Monitor) {
    monitor.look_ups_started_at = Instant::now();
    let names = monitor.team.account_names();
    monitor.name_service.start_refresh(names, monitor.groups.connected_uids());
}

/// Takes in the trials and the look-ups that have ended, and reports a reload's outcome once none
/// is left. Look-ups that have failed are repeated, so that a directory's outage ends by itself.
pub fn continue_reload(monitor: &mut Monitor) {
    monitor.team.collect_trials();
    if let Some(refreshed) = monitor.name_service.take_refreshed() {
        monitor.team.accounts = refreshed.directory;
        monitor.team.find_exposures();
        monitor.groups.end_revoked_callers(&monitor.team, |credential| {
            let Credential::User(user) = credential else { return Some(credential.clone()) };
            match refreshed.peers.get(&user.uid) {
                Some(account) => account.clone().ok().map(Credential::User),
                None => Some(credential.clone()),
            }
        });
    }
    if monitor.name_service.is_refreshing() || !monitor.team.trials.are_finished() {
        return;
    }
    if let Some(reload) = monitor.unfinished_reload.take() {
        report_outcome(monitor, reload);
    }
    if monitor.look_ups_started_at.elapsed() > LOOK_UP_RETRY_DELAY
        && monitor.team.has_failed_look_up()
    {
        start_look_ups(monitor);
    }
}

/// Tells the operator, systemd and each waiting `team reload` how a reload went.
fn report_outcome(monitor: &mut Monitor, reload: UnfinishedReload) {
    let path = monitor.team.team_file_path.display();
    let problems = [reload.failures, monitor.team.mistakes.clone(), monitor.team.faults()].concat();
    let took_full_effect = reload.parse_error.is_none() && problems.is_empty();
    let headline = match reload.parse_error {
        Some(cause) => format!("the reload changed nothing. {cause}"),
        None if problems.is_empty() => format!("reloaded {path}"),
        None => format!("reloaded {path}, except for this:"),
    };
    let outcome =
        ReloadOutcome { took_full_effect, message: [vec![headline], problems].concat().join("\n") };
    monitor.last_reload_took_full_effect = took_full_effect;
    print_message_without_blocking(&outcome.message);
    systemd::notify_ready(&outcome.message);
    for requester in reload.requesters {
        requester.answer(&outcome);
    }
}
