//! The monitor's start and its main loop. The crate's opening page gives the terms.
//!
//! One thread holds all the monitor's state. Each turn of its loop waits until a socket has input
//! or a tick has passed, and then handles what is ready.
//!
//! | File | What it holds |
//! |---|---|
//! | `state.rs` | Everything that the monitor holds |
//! | `upkeep.rs` | The periodic work at each tick |
//! | `waiting.rs` | The clients and the reloads that wait |
//! | `requests.rs` | What the monitor does for a new connection, and for each message from a child |
//! | `admission.rs` | The way of a client to a front or a refusal, and the clients that wait |
//! | `name_service.rs` | The look-ups of users and groups, which run on other threads |
//! | `reload.rs` | What the monitor does on SIGHUP |
//! | `groups.rs` | The supervisors and fronts that are running |
//! | `checker_client.rs`, `clerk_client.rs` | The monitor's side of the token checker and of the clerk |
//! | `key_watch.rs` | How a change of the issuer's keys is noticed |
//! | `listeners.rs` | The listening sockets |
//! | `metrics.rs` | The port and the process that serve metrics, and the monitor's figures |
//! | `systemd.rs` | The notifications to systemd |

mod admission;
mod checker_client;
mod clerk_client;
mod groups;
mod key_watch;
mod listeners;
mod metrics;
mod name_service;
mod reload;
mod requests;
mod state;
mod systemd;
mod upkeep;
mod waiting;

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::Signal,
        signalfd::SignalFd,
    },
};
use shop_sql_console::diagnostics::print_message_without_blocking;
use shop_sql_sandbox::process;

use self::{clerk_client::ClerkClient, state::Monitor};
use crate::{child::MonitorChild, reload_request::ReloadRequester, team_config::TeamConfig};

/// The milliseconds between two rounds of the monitor's upkeep. A child that has died is replaced
/// only in such a round, so a child that always dies cannot keep the monitor busy.
const UPKEEP_INTERVAL_MS: u16 = 200;

/// The milliseconds between two looks at the look-ups, trials and queued messages, while there are
/// any.
const BACKGROUND_INTERVAL_MS: u16 = 5;

/// The sources from which the monitor's loop gets input.
#[derive(Clone, Copy)]
enum InputSource {
    /// The channel of one group's supervisor.
    Supervisor {
        /// The position of the supervisor's group in the monitor's list of groups.
        group_index: usize,
    },
    /// The signalfd on which SIGCHLD, SIGTERM, SIGINT and SIGHUP arrive.
    Signals,
    /// The channel of the token checker.
    Checker,
    /// The Unix socket to which callers connect.
    UnixListener,
    /// The channel of the HTTP process.
    HttpProcess,
}

/// Runs the team service under the team file at `team_file_path`, until SIGTERM or SIGINT arrives.
/// Fails if the service cannot start.
pub fn run_monitor(team_file_path: &Path) -> Result<(), String> {
    let signals = prepare_monitor_process().map_err(|cause| cause.to_string())?;
    let clerk = ClerkClient::new().map_err(|cause| cause.to_string())?;
    let team = TeamConfig::load_and_test(team_file_path)?;
    let mut monitor = Monitor::start(team, clerk)?;
    monitor.do_upkeep();
    let mut status = format!("serving {}", describe_listeners(&monitor.team));
    let faults = monitor.team.faults();
    if !faults.is_empty() {
        status += &format!(", except for this:\n{}", faults.join("\n"));
    }
    print_message_without_blocking(&status);
    systemd::notify_ready(&status);
    serve_until_terminated(&mut monitor, &signals);
    systemd::notify_stopping();
    monitor.shut_down();
    Ok(())
}

/// Forbids core dumps and debuggers, raises the limit on open descriptors, and returns a signalfd
/// for the signals that the monitor handles.
fn prepare_monitor_process() -> io::Result<SignalFd> {
    // The monitor's memory holds callers' tokens, which a core dump or a debugger would reveal.
    prctl::set_dumpable(false)?;
    let (_soft_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
    process::open_signal_descriptor_for_parent()
}

/// Names the Unix socket and the URL at which the service listens, for a message to the operator.
fn describe_listeners(team: &TeamConfig) -> String {
    let mut places = Vec::new();
    if let Some(path) = &team.socket_path {
        places.push(path.display().to_string());
    }
    if let Some(http) = &team.http {
        places.push(http.endpoint.url.clone());
    }
    places.join(" and ")
}

/// Runs the monitor's main loop, and returns when SIGTERM or SIGINT arrives.
fn serve_until_terminated(monitor: &mut Monitor, signals: &SignalFd) {
    let mut next_upkeep = Instant::now();
    loop {
        if next_upkeep <= Instant::now() {
            next_upkeep = Instant::now() + Duration::from_millis(UPKEEP_INTERVAL_MS.into());
            monitor.do_upkeep();
        }
        for source in wait_for_input(monitor, signals) {
            match source {
                InputSource::Supervisor { group_index } => {
                    requests::handle_supervisor_report(monitor, group_index)
                }
                InputSource::Checker => requests::handle_checker_reply(monitor),
                InputSource::UnixListener => requests::handle_unix_connection(monitor),
                InputSource::HttpProcess => requests::handle_http_message(monitor),
                InputSource::Signals => {
                    let Ok(Some(signal)) = signals.read_signal() else { break };
                    match Signal::try_from(signal.ssi_signo as i32) {
                        Ok(Signal::SIGTERM | Signal::SIGINT) => return,
                        Ok(Signal::SIGHUP) => {
                            let requester =
                                ReloadRequester::connect(signal.ssi_pid, signal.ssi_uid);
                            reload::start_reload(monitor, requester);
                            monitor.do_upkeep();
                        }
                        _ => monitor.groups.remove_exited_and_idle(&monitor.team),
                    }
                    // Handling a signal can replace the channels that were found ready, so the loop
                    // polls again before it reads any of them.
                    break;
                }
            }
        }
        monitor.groups.end_groups_without_supervisor();
        monitor.send_queued_messages();
        reload::continue_reload(monitor);
        monitor.name_service.collect_peers();
        admission::retry_waiting_clients(monitor);
        monitor.groups.enforce_copy_memory_limit(&monitor.team);
        monitor.checker.kill_checker_if_overdue();
        if monitor.checker.has_lost_check() {
            requests::handle_checker_reply(monitor);
        }
        monitor.checker.start_next_check(&monitor.team);
    }
}

/// Waits at most one upkeep interval for input, and returns the sources that have some. Signals
/// come before callers in the result, so that a reload takes effect before any waiting caller is
/// admitted.
fn wait_for_input(monitor: &Monitor, signals: &SignalFd) -> Vec<InputSource> {
    let mut watched: Vec<(InputSource, BorrowedFd)> = Vec::new();
    for (group_index, channel) in monitor.groups.supervisor_channels() {
        watched.push((InputSource::Supervisor { group_index }, channel));
    }
    watched.push((InputSource::Signals, signals.as_fd()));
    if let Some(channel) = monitor.checker.channel_if_reply_is_due() {
        watched.push((InputSource::Checker, channel));
    }
    if let Some(socket) = &monitor.unix_socket {
        watched.push((InputSource::UnixListener, socket.listener.as_fd()));
    }
    if let Some(channel) = monitor.http_process.as_ref().and_then(MonitorChild::channel) {
        watched.push((InputSource::HttpProcess, channel));
    }

    let mut polled: Vec<PollFd> =
        watched.iter().map(|&(_, descriptor)| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
    let timeout_ms =
        if monitor.has_work_in_background() { BACKGROUND_INTERVAL_MS } else { UPKEEP_INTERVAL_MS };
    let _ = poll(&mut polled, timeout_ms);

    let mut ready = Vec::new();
    for ((source, _), result) in watched.iter().zip(&polled) {
        // `any` gives `None` for an event that nix does not know. Such an event counts as input.
        if result.any().unwrap_or(true) {
            ready.push(*source);
        }
    }
    ready
}
