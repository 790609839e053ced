//! The monitor's periodic work, which keeps its children running and its callers' rights current.

use std::os::fd::AsFd;

use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_ipc::team::MonitorToHttp;

use super::{admission, checker_client::CheckerClient, reload, state::Monitor, waiting::Client};
use crate::{
    callers::Credential,
    child::{MonitorChild, kill_stopped_children},
    child_init::ChildKind,
};

impl Monitor {
    /// Does the monitor's periodic work: removes exited and idle children, logs the number of
    /// unlogged refusals when that is due, and restarts the HTTP process or the clerk if one is
    /// gone.
    pub fn do_upkeep(&mut self) {
        kill_stopped_children();
        self.groups.remove_exited_and_idle(&self.team);
        self.end_expired_callers();
        self.clerk.end_refusal_period_if_due();
        self.follow_issuer_keys();
        let restart_error = self.restart_http_process_and_clerk().err();
        if let Some(error) = &restart_error
            && restart_error != self.last_restart_error
        {
            print_message_without_blocking(error);
        }
        self.last_restart_error = restart_error;
    }

    /// Ends the callers of each entry that has expired since the last upkeep.
    fn end_expired_callers(&mut self) {
        let expired_entries = self.team.callers.iter().filter(|entry| entry.has_expired()).count();
        if expired_entries != self.expired_entries {
            self.expired_entries = expired_entries;
            self.groups.end_revoked_callers(&self.team, |credential| Some(credential.clone()));
        }
    }

    /// Puts a change of the issuer's keys into effect, and ends the calls of each removed key's
    /// tokens.
    fn follow_issuer_keys(&mut self) {
        let changed = self.key_watch.poll(&self.team);
        let Some(oauth) = changed else { return };
        let trusted_keys = oauth.trusted_keys.clone();
        self.team.oauth = Some(oauth);
        self.checker.forget_issuer();
        admission::refuse_waiting_signed_tokens(self);
        reload::recheck_file_permissions(self);
        self.send_to_http_process(&MonitorToHttp::EndLeases, &[]);
        self.groups.end_revoked_callers(&self.team, |credential| match credential {
            Credential::SignedToken(token) if !trusted_keys.contains(&token.label.signing_key) => {
                None
            }
            _ => Some(credential.clone()),
        });
    }

    /// Starts the HTTP process and the clerk, if either should be running and is not.
    fn restart_http_process_and_clerk(&mut self) -> Result<(), String> {
        if self.http_process.is_none()
            && let Some(listener) = &self.tcp_listener
            && let Some(http) = &self.team.http
        {
            // A new HTTP process numbers its requests from 0 again. The queue of tokens is dropped,
            // so that the new process gets no verdict that was meant for the old one.
            self.checker = CheckerClient::default();
            self.waiting.retain(|waiting| matches!(waiting.client, Client::Unix { .. }));
            self.busy_callers_asked_at = None;
            let kind = ChildKind::Http(http.endpoint.clone());
            let landlock = self.team.strictest_landlock_requirement();
            let process = MonitorChild::start(
                &kind,
                landlock,
                &[listener.as_fd(), self.clerk.health_socket()],
            )
            .map_err(|cause| format!("cannot start the HTTP process: {cause}"))?;
            self.http_process = Some(process);
        }
        if !self.clerk.is_clerk_running() {
            // Every front's socket for audit records leads to the old clerk, so all fronts are
            // ended.
            self.groups.end_revoked_callers(&self.team, |_| None);
            self.clerk.start_clerk(&self.team)?;
        }
        let reload_ok = self.last_reload_took_full_effect;
        self.metrics.do_upkeep(&self.team, &self.clerk, &self.groups, reload_ok)
    }
}
