//! What the monitor does on SIGHUP: read the team file and the policies again, end each caller
//! whose rights have changed, and reopen the audit log.

use nix::sys::signal::Signal;
use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_ipc::team::MonitorToHttp;
use shop_sql_supervisor::open_audit_log;

use super::{
    listeners::{ListeningUnixSocket, bind_tcp_listener},
    state::{Monitor, UnixAccountCache, load_team_without_bypasses},
    systemd,
};
use crate::{
    callers::Credential,
    reload_request::{ReloadOutcome, ReloadRequester},
};

/// Reloads the team file and reopens the audit log, and tells the operator how that went. If the
/// new files have a mistake, the service goes on under the old ones.
pub fn reload_team_file(monitor: &mut Monitor, requester: Option<ReloadRequester>) {
    systemd::notify_reloading();
    monitor.send_to_http_process(&MonitorToHttp::EndLeases, &[]);
    // The fronts are stopped while the files load, so that no call starts under the old rules.
    monitor.groups.signal_all_fronts(Signal::SIGSTOP);
    let switched = switch_to_new_config(monitor);
    monitor.groups.signal_all_fronts(Signal::SIGCONT);

    // The audit log is reopened even after a failed reload, since SIGHUP may mean that the log has
    // been rotated.
    let event = if switched.is_ok() { "reload" } else { "failed_reload" };
    let reopened = monitor.clerk.reopen_log(event, &monitor.team);
    monitor.do_upkeep();

    let took_full_effect = switched.is_ok() && reopened.is_ok();
    let message = match (switched, reopened) {
        (Ok(()), Ok(())) => format!("reloaded {}", monitor.team.team_file_path.display()),
        (Err(cause), _) => format!("the reload changed nothing. {cause}"),
        (Ok(()), Err(cause)) => format!("the reload kept the old log. {cause}"),
    };
    print_message_without_blocking(&message);
    systemd::notify_ready(&message);
    if let Some(requester) = requester {
        requester.answer(&ReloadOutcome { took_full_effect, message });
    }
}

/// Loads the team file again and puts the new configuration into effect. Every step that can fail
/// comes before the first change, so an error leaves the monitor as it was.
fn switch_to_new_config(monitor: &mut Monitor) -> Result<(), String> {
    let old = &monitor.team;
    let new = load_team_without_bypasses(&old.team_file_path, Some(old))?;
    let socket_has_changed = new.socket_path != old.socket_path;
    let address_has_changed = new.http_address() != old.http_address();
    let http_has_changed = new.http != old.http;
    let issuer_has_changed = new.oauth_issuer != old.oauth_issuer;
    let needs_new_clerk = new.audit.path.is_some() != old.audit.path.is_some()
        || new.audit_key_version != old.audit_key_version;

    if let Some(path) = &new.audit.path {
        open_audit_log(path)?;
    }
    let new_unix_socket = match &new.socket_path {
        Some(path) if socket_has_changed => Some(ListeningUnixSocket::bind(path)?),
        _ => None,
    };
    let new_tcp_listener = match new.http_address() {
        Some(address) if address_has_changed => Some(bind_tcp_listener(address)?),
        _ => None,
    };

    // No step below this line can fail, so the monitor's state may be changed from here on.
    if http_has_changed {
        monitor.http_process = None;
    }
    if socket_has_changed {
        monitor.unix_socket = new_unix_socket;
    }
    if address_has_changed {
        monitor.tcp_listener = new_tcp_listener;
    }
    monitor.team = new;
    if issuer_has_changed {
        monitor.checker.forget_issuer();
    }
    monitor.accounts = UnixAccountCache::default();
    monitor.groups.end_revoked_callers(&monitor.team, |credential| match credential {
        Credential::User(user) => {
            monitor.accounts.account_of_uid(user.uid).ok().map(Credential::User)
        }
        Credential::SignedToken(_) if issuer_has_changed => None,
        Credential::SignedToken(_) | Credential::PlainToken(_) => Some(credential.clone()),
    });
    if needs_new_clerk {
        monitor.groups.end_all_and_wait();
        monitor.clerk.stop_clerk();
    }
    Ok(())
}
