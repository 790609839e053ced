//! Everything that the running monitor holds, and the upkeep that keeps its children running.

use std::{
    collections::HashMap,
    net::TcpListener,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
};

use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_ipc::team::MonitorToHttp;

use super::{
    checker_client::CheckerClient,
    clerk_client::ClerkClient,
    groups::CallerGroups,
    key_watch::KeyWatch,
    listeners::{ListeningUnixSocket, bind_tcp_listener},
    metrics::MetricsServer,
};
use crate::{
    accounts::UnixAccount, callers::Credential, child::MonitorChild, child_init::ChildKind,
    team_config::TeamConfig,
};

/// The state of the team's monitor: its configuration, its listening sockets and its children.
pub struct Monitor {
    /// The team's configuration, as of the start or the last successful reload.
    pub team: TeamConfig,
    /// The Unix socket to which callers connect, if the team file names one.
    pub unix_socket: Option<ListeningUnixSocket>,
    /// The TCP socket for HTTP, if HTTP is served. The monitor only holds it, in order to hand it
    /// to each new HTTP process.
    pub tcp_listener: Option<TcpListener>,
    /// The process that parses HTTP, while one is running. Setting this to `None` kills the
    /// process, and the next upkeep starts another.
    pub http_process: Option<MonitorChild>,
    /// The process that checks signed tokens, with its queue of tokens.
    pub checker: CheckerClient,
    /// The watch on the file of the issuer's keys.
    key_watch: KeyWatch,
    /// The process that writes the audit log and counts each caller's bytes.
    pub clerk: ClerkClient,
    /// The port and the process that serve metrics.
    pub metrics: MetricsServer,
    /// The supervisors and the fronts that serve callers.
    pub groups: CallerGroups,
    /// The Unix users who have been looked up since the last reload.
    pub accounts: UnixAccountCache,
    /// Why the last upkeep could not start a child. The monitor prints such an error only when it
    /// differs from this one, so that a lasting fault is reported once.
    last_restart_error: Option<String>,
}

/// Loads the team file, and fails if file permissions would let a Unix caller bypass their role.
pub fn load_team_without_bypasses(
    path: &Path,
    earlier: Option<&TeamConfig>,
) -> Result<TeamConfig, String> {
    let team = TeamConfig::load(path, earlier)?;
    let bypasses = team.find_role_bypasses()?;
    if !bypasses.is_empty() {
        return Err(format!(
            "a caller could get round their role. Change these files' owners or modes:\n{}",
            bypasses.join("\n")
        ));
    }
    Ok(team)
}

impl Monitor {
    /// Binds the listening sockets and starts the clerk. The first upkeep starts the HTTP process.
    pub fn start(team: TeamConfig, mut clerk: ClerkClient) -> Result<Self, String> {
        let unix_socket = team.socket_path.as_deref().map(ListeningUnixSocket::bind).transpose()?;
        let tcp_listener = team.http_address().map(bind_tcp_listener).transpose()?;
        let metrics = MetricsServer::bind(&team)?;
        clerk.start_clerk(&team)?;
        Ok(Self {
            team,
            unix_socket,
            tcp_listener,
            http_process: None,
            checker: CheckerClient::default(),
            key_watch: KeyWatch::default(),
            clerk,
            metrics,
            groups: CallerGroups::default(),
            accounts: UnixAccountCache::default(),
            last_restart_error: None,
        })
    }

    /// Stops listening, ends every caller's processes, and then lets the clerk finish the audit
    /// log.
    pub fn shut_down(mut self) {
        self.unix_socket = None;
        self.tcp_listener = None;
        self.groups.end_all_and_wait();
        self.clerk.stop_clerk();
    }

    /// Does the monitor's periodic work: removes exited and idle children, logs the number of
    /// unlogged refusals when that is due, and restarts the HTTP process or the clerk if one is
    /// gone.
    pub fn do_upkeep(&mut self) {
        self.groups.remove_exited_and_idle(&self.team);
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

    /// Puts a change of the issuer's keys into effect, and ends the calls of each removed key's
    /// tokens.
    fn follow_issuer_keys(&mut self) {
        let changed = self.key_watch.poll(&self.team);
        let Some(oauth) = changed else { return };
        let trusted_keys = oauth.trusted_keys.clone();
        self.team.oauth = Some(oauth);
        self.checker.forget_issuer();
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
        self.metrics.do_upkeep(&self.team, &self.clerk, &self.groups)
    }

    /// Sends a message to the HTTP process, and kills that process if it does not take the message.
    pub fn send_to_http_process(&mut self, message: &MonitorToHttp, attached: &[BorrowedFd]) {
        let Some(http_process) = &self.http_process else { return };
        let sent = http_process.send_with_timeout(message, attached);
        if sent.is_err() {
            self.http_process = None;
        }
    }
}

/// The Unix users whom the monitor has looked up, by user id. Each look-up runs two programs, so
/// the answers are kept until the next reload.
#[derive(Default)]
pub struct UnixAccountCache(HashMap<u32, UnixAccount>);

impl UnixAccountCache {
    /// Returns the account of the user with this id. A user whom the system does not know gets the
    /// id as a name, and no groups.
    pub fn account_of_uid(&mut self, uid: u32) -> Result<UnixAccount, String> {
        if let Some(account) = self.0.get(&uid) {
            return Ok(account.clone());
        }
        let account = match UnixAccount::look_up(&uid.to_string())? {
            Some(account) => account,
            None => UnixAccount { name: uid.to_string(), uid, group_ids: Vec::new() },
        };
        self.0.insert(uid, account.clone());
        Ok(account)
    }
}
