//! Everything that the running monitor holds.

use std::{net::TcpListener, os::fd::BorrowedFd, time::Instant};

use shop_sql_ipc::team::MonitorToHttp;

use super::{
    checker_client::CheckerClient,
    clerk_client::ClerkClient,
    groups::CallerGroups,
    key_watch::KeyWatch,
    listeners::{ListeningUnixSocket, bind_tcp_listener},
    metrics::MetricsServer,
    name_service::NameService,
    waiting::{UnfinishedReload, WaitingClient},
};
use crate::{child::MonitorChild, team_config::TeamConfig};

/// The state of the team's monitor: its configuration, its listening sockets and its children.
pub struct Monitor {
    /// The team's configuration, as of the start or the last reload whose team file parsed.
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
    pub key_watch: KeyWatch,
    /// The process that writes the audit log and counts each caller's bytes.
    pub clerk: ClerkClient,
    /// The port and the process that serve metrics.
    pub metrics: MetricsServer,
    /// The supervisors and the fronts that serve callers.
    pub groups: CallerGroups,
    /// The look-ups of Unix users and groups.
    pub name_service: NameService,
    /// When the monitor last began to look up the team file's users and groups.
    pub look_ups_started_at: Instant,
    /// The clients that have been neither served nor refused, oldest first.
    pub waiting: Vec<WaitingClient>,
    /// When the HTTP process was asked which callers are busy, if it has not answered yet.
    pub busy_callers_asked_at: Option<Instant>,
    /// The reload whose trials or look-ups are under way.
    pub unfinished_reload: Option<UnfinishedReload>,
    /// Whether all the files took effect at the last reload, or else at the start.
    pub last_reload_took_full_effect: bool,
    /// How many of the team file's entries had expired at the last upkeep.
    pub expired_entries: usize,
    /// Why the last upkeep could not start a child. The monitor prints such an error only when it
    /// differs from this one, so that a lasting fault is reported once.
    pub last_restart_error: Option<String>,
}

/// Fails if a Unix caller could change one of the service's files, or if no role can be served.
fn check_service_may_start(team: &TeamConfig) -> Result<(), String> {
    let has_working_role = team.roles.keys().any(|name| team.is_role_up(name));
    if team.exposures.include_writable_file() || !has_working_role {
        return Err(format!(
            "a caller could get round their role. Change these files' owners or modes:\n{}",
            team.exposures.sentences().join("\n")
        ));
    }
    Ok(())
}

impl Monitor {
    /// Binds the listening sockets and starts the clerk. The first upkeep starts the HTTP process.
    pub fn start(team: TeamConfig, mut clerk: ClerkClient) -> Result<Self, String> {
        check_service_may_start(&team)?;
        let unix_socket = team.socket_path.as_deref().map(ListeningUnixSocket::bind).transpose()?;
        let tcp_listener = team.http_address().map(bind_tcp_listener).transpose()?;
        let metrics = MetricsServer::bind(&team)?;
        clerk.start_clerk(&team)?;
        Ok(Self {
            last_reload_took_full_effect: team.faults().is_empty(),
            team,
            unix_socket,
            tcp_listener,
            http_process: None,
            checker: CheckerClient::default(),
            key_watch: KeyWatch::default(),
            clerk,
            metrics,
            groups: CallerGroups::default(),
            name_service: NameService::default(),
            look_ups_started_at: Instant::now(),
            waiting: Vec::new(),
            busy_callers_asked_at: None,
            unfinished_reload: None,
            expired_entries: 0,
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

    /// Sends the HTTP process and the clerk the messages that have waited for room.
    pub fn send_queued_messages(&mut self) {
        for child in self.http_process.iter_mut().chain(&mut self.clerk.process) {
            child.send_queued();
        }
    }

    /// Returns whether the monitor has work that no input will announce.
    pub fn has_work_in_background(&self) -> bool {
        let mut children = self.http_process.iter().chain(&self.clerk.process);
        !self.waiting.is_empty()
            || self.unfinished_reload.is_some()
            || children.any(MonitorChild::has_queued_messages)
    }

    /// Sends a message to the HTTP process, and kills that process if it does not take the message.
    pub fn send_to_http_process(&mut self, message: &MonitorToHttp, attached: &[BorrowedFd]) {
        let Some(http_process) = &mut self.http_process else { return };
        let sent = http_process.send_or_queue(message, attached);
        if sent.is_err() {
            self.http_process = None;
        }
    }
}
