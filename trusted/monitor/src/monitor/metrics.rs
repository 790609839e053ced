//! The monitor's part in the metrics: it binds their port, keeps the confined metrics process
//! running, and tells the clerk its own figures. It reads nothing from that process.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    os::fd::AsFd,
};

use shop_sql_ipc::team::MonitorFigures;

use super::{clerk_client::ClerkClient, groups::CallerGroups, listeners::bind_tcp_listener};
use crate::{child::MonitorChild, child_init::ChildKind, team_config::TeamConfig};

/// The monitor's handle on the port and the process that serve metrics.
pub struct MetricsServer {
    /// The listening socket and its address, if metrics are served.
    listener: Option<(SocketAddr, TcpListener)>,
    /// The metrics process, while one is running. It exits when its clerk does.
    process: Option<MonitorChild>,
    /// The figures that the present clerk was last sent.
    sent_figures: Option<MonitorFigures>,
    /// Whether the last reload, if there was one, took effect.
    pub last_reload_took_effect: bool,
}

impl MetricsServer {
    /// Listens on the team's address for metrics, if it has one. No process is started yet.
    pub fn bind(team: &TeamConfig) -> Result<Self, String> {
        let mut server = Self {
            listener: None,
            process: None,
            sent_figures: None,
            last_reload_took_effect: true,
        };
        server.listen_on(team.metrics_address)?;
        Ok(server)
    }

    /// Follows a change of `listen.metrics`, sends the clerk the figures if they have changed, and
    /// starts the metrics process if it should be running and is not.
    pub fn do_upkeep(
        &mut self,
        team: &TeamConfig,
        clerk: &ClerkClient,
        groups: &CallerGroups,
    ) -> Result<(), String> {
        self.listen_on(team.metrics_address)?;
        self.update_figures_and_process(team, clerk, groups)
            .map_err(|cause| format!("cannot serve the metrics: {cause}"))
    }

    /// Listens on `address` in place of any other address, or on none.
    fn listen_on(&mut self, address: Option<SocketAddr>) -> Result<(), String> {
        if self.listener.as_ref().map(|(bound_address, _)| *bound_address) == address {
            return Ok(());
        }
        self.process = None;
        self.listener = None;
        if let Some(address) = address {
            self.listener = Some((address, bind_tcp_listener(address)?));
        }
        Ok(())
    }

    /// Sends the figures before it starts a process, so that no scrape finds a clerk without them.
    fn update_figures_and_process(
        &mut self,
        team: &TeamConfig,
        clerk: &ClerkClient,
        groups: &CallerGroups,
    ) -> io::Result<()> {
        let Some((_, listener)) = &self.listener else { return Ok(()) };
        let is_running = self.process.as_mut().is_some_and(|process| !process.has_exited());
        let figures = self.gather_figures(team, clerk, groups);
        if !is_running || self.sent_figures.as_ref() != Some(&figures) {
            clerk.send_figures(&figures)?;
            self.sent_figures = Some(figures);
        }
        if !is_running {
            let clerk_socket = clerk.open_socket_for_metrics()?;
            let handed = [listener.as_fd(), clerk_socket.as_fd()];
            let landlock = team.strictest_landlock_requirement();
            self.process = Some(MonitorChild::start(&ChildKind::Metrics, landlock, &handed)?);
        }
        Ok(())
    }

    /// Returns the monitor's figures as they stand.
    fn gather_figures(
        &self,
        team: &TeamConfig,
        clerk: &ClerkClient,
        groups: &CallerGroups,
    ) -> MonitorFigures {
        MonitorFigures {
            callers: groups.front_count() as u64,
            copy_bytes: groups.total_copies_mib().saturating_mul(1 << 20),
            refusals: clerk.total_refusals(),
            reload_ok: self.last_reload_took_effect,
            roles_up: team
                .role_states
                .keys()
                .map(|name| (name.clone(), team.is_role_up(name)))
                .collect(),
        }
    }
}
