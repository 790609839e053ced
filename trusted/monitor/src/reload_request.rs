//! How `team reload` asks a running monitor for a reload, and learns how the reload went.
//!
//! The command listens on an abstract Unix socket that is named after its own process id, and sends
//! the monitor SIGHUP. So the kernel decides who may ask, and the monitor reads nothing. The monitor
//! connects to the socket of the signal's sender, if there is one, and writes the outcome there.

use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    process,
    time::Duration,
};

use nix::{
    poll::PollFlags,
    sys::{
        signal::{Signal, kill},
        socket::{
            AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket,
            sockopt::PeerCredentials,
        },
    },
    unistd::Pid,
};
use shop_sql_console::{diagnostics::polls_ready_within, text::truncate_with_mark};

/// How often the command sends SIGHUP before it gives up. The kernel merges signals that arrive
/// together, and the monitor then learns of only one sender.
const MAX_SIGNALS: usize = 5;
/// How many milliseconds the command waits for the monitor to connect, after each SIGHUP.
const CONNECT_TIMEOUT_MS: u16 = 3000;
/// How long the command waits for the outcome. It is below systemd's default of 90 seconds.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(70);
/// The longest message of an outcome. A new socket has room for it, so the monitor never waits.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

/// How a reload went.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct ReloadOutcome {
    /// Whether the team file, and every file that it names, took effect.
    pub took_full_effect: bool,
    /// What to tell the operator.
    pub message: String,
}

/// Returns the name of the abstract socket on which the command with this process id listens.
fn socket_name(command_pid: u32) -> String {
    format!("shop-sql-mcp/reload/{command_pid}")
}

/// Has the monitor with this process id reload its files, and waits for the outcome.
pub fn request_reload(monitor_pid: i32) -> io::Result<ReloadOutcome> {
    let address = SocketAddr::from_abstract_name(socket_name(process::id()))?;
    let listener = UnixListener::bind_addr(&address);
    for _ in 0..MAX_SIGNALS {
        // The signal is sent even without a listener, so that whoever has taken the socket's name
        // cannot hold up a revocation.
        kill(Pid::from_raw(monitor_pid), Signal::SIGHUP)?;
        let Ok(listener) = &listener else { break };
        if !polls_ready_within(listener.as_fd(), PollFlags::POLLIN, CONNECT_TIMEOUT_MS) {
            continue;
        }
        let (mut connection, _) = listener.accept()?;
        if getsockopt(&connection, PeerCredentials)?.pid() != monitor_pid {
            continue;
        }
        connection.set_read_timeout(Some(OUTCOME_TIMEOUT))?;
        let mut reply = Vec::new();
        let _ = connection.read_to_end(&mut reply);
        return serde_json::from_slice(&reply)
            .map_err(|_| io::Error::other("it did not finish the reload"));
    }
    Err(io::Error::other("it was sent SIGHUP, and gave no answer"))
}

/// The monitor's connection to a `team reload` command that waits for an outcome.
pub struct ReloadRequester(UnixStream);

impl ReloadRequester {
    /// Connects to the process that has sent a SIGHUP. Returns `None` if that is no `team reload`.
    pub fn connect(sender_pid: u32, sender_uid: u32) -> Option<Self> {
        let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
        let connection = socket(AddressFamily::Unix, SockType::Stream, flags, None).ok()?;
        let address = UnixAddr::new_abstract(socket_name(sender_pid).as_bytes()).ok()?;
        connect(connection.as_raw_fd(), &address).ok()?;
        // Anyone can take an abstract name, and the outcome names users and files.
        if getsockopt(&connection, PeerCredentials).ok()?.uid() != sender_uid {
            return None;
        }
        Some(Self(connection.into()))
    }

    /// Tells the command how the reload went.
    pub fn answer(mut self, outcome: &ReloadOutcome) {
        let shortened = ReloadOutcome {
            took_full_effect: outcome.took_full_effect,
            message: truncate_with_mark(&outcome.message, MAX_MESSAGE_BYTES).to_string(),
        };
        let _ = self.0.write_all(&serde_json::to_vec(&shortened).unwrap_or_default());
    }
}
