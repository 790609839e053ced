//! A child process as the monitor holds it. Each child starts by a fresh `exec` of this program, so
//! that it inherits none of the monitor's memory.

use std::{
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{self, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        signal::{Signal, kill},
        socket::{AddressFamily, SockFlag, SockType, socketpair},
    },
    unistd::Pid,
};
use serde::{Serialize, de::DeserializeOwned};
use shop_sql_ipc::{frame, team::MAX_MONITOR_MESSAGE_BYTES};
use shop_sql_sandbox::descriptors;

use crate::child_init::{ChildKind, LandlockRequirement, TEAM_CHILD_FLAG, send_child_init};

/// How many milliseconds the monitor waits for room in a child's full channel before a send fails.
const SEND_TIMEOUT_MS: u16 = 2000;

/// How long the monitor sleeps between two looks at a child whose exit it is waiting for.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A process that the monitor has started, and the channel to it. Dropping the value kills the
/// process and collects its exit status.
pub struct MonitorChild {
    /// The handle by which the monitor signals the process and waits for it.
    process: process::Child,
    /// The monitor's end of the channel to the child, or `None` once the monitor has closed it.
    channel: Option<OwnedFd>,
}

/// Creates two connected Unix sockets that are closed on `exec`, so that no child inherits them.
pub fn unix_socket_pair(kind: SockType, flags: SockFlag) -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::Unix, kind, None, flags | SockFlag::SOCK_CLOEXEC)?)
}

impl MonitorChild {
    /// Starts a child of this `kind`, and gives it the `handed` descriptors.
    pub fn start(
        kind: &ChildKind,
        landlock: LandlockRequirement,
        handed: &[BorrowedFd],
    ) -> io::Result<Self> {
        let (monitor_end, child_end) = unix_socket_pair(SockType::SeqPacket, SockFlag::empty())?;
        send_child_init(&monitor_end, kind, landlock, handed)?;
        // `/proc/self/exe` is the running program, even after an upgrade has replaced its file.
        let process = Command::new("/proc/self/exe")
            .arg0(&*kind.process_name().to_string_lossy())
            .arg(TEAM_CHILD_FLAG)
            .stdin(child_end)
            .stdout(Stdio::null())
            // The child gets its own process group, so that the monitor ends it, and Ctrl-C does
            // not.
            .process_group(0)
            .spawn()?;
        Ok(Self { process, channel: Some(monitor_end) })
    }

    /// Starts a child only to test its settings: closes its channel at once, and waits for it to
    /// exit. Returns whether the child exited with 0.
    pub fn exits_successfully(kind: &ChildKind) -> bool {
        let Ok(mut child) = Self::start(kind, LandlockRequirement::Optional, &[]) else {
            return false;
        };
        child.close_channel();
        child.process.wait().is_ok_and(|status| status.success())
    }

    /// Returns the monitor's end of the channel to the child, unless the monitor has closed it.
    pub fn channel(&self) -> Option<BorrowedFd<'_>> {
        self.channel.as_ref().map(OwnedFd::as_fd)
    }

    /// Returns the monitor's end of the channel, or the error `BrokenPipe` if it has been closed.
    fn channel_or_broken_pipe(&self) -> io::Result<BorrowedFd<'_>> {
        self.channel().ok_or(io::ErrorKind::BrokenPipe.into())
    }

    /// Sends the child a message with descriptors attached. Fails with `WouldBlock`, rather than
    /// waits, if the child's channel is full.
    pub fn try_send(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        let attached: Vec<_> = attached.iter().map(AsRawFd::as_raw_fd).collect();
        descriptors::send_with_descriptors(
            self.channel_or_broken_pipe()?,
            &frame::encode_frame(message),
            &attached,
        )
    }

    /// Sends the child a message with descriptors attached, and waits up to `SEND_TIMEOUT_MS` if
    /// the child's channel is full. The monitor waits so only for children that serve all callers.
    pub fn send_with_timeout(
        &self,
        message: &impl Serialize,
        attached: &[BorrowedFd],
    ) -> io::Result<()> {
        let first_attempt = self.try_send(message, attached);
        match first_attempt {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let channel = self.channel_or_broken_pipe()?;
                poll(&mut [PollFd::new(channel, PollFlags::POLLOUT)], SEND_TIMEOUT_MS)?;
                self.try_send(message, attached)
            }
            outcome => outcome,
        }
    }

    /// Reads and decodes the child's next message. The function uses plain `read`, which discards
    /// any descriptor that the child has attached.
    pub fn receive<Message: DeserializeOwned>(&self) -> io::Result<Message> {
        let mut buffer = [MaybeUninit::uninit(); MAX_MONITOR_MESSAGE_BYTES];
        let (message, _) = rustix::io::read(self.channel_or_broken_pipe()?, &mut buffer)?;
        frame::decode_whole_frame(message)
    }

    /// Closes the channel to the child. Each kind of child then finishes its work and exits.
    pub fn close_channel(&mut self) {
        self.channel = None;
    }

    /// Returns whether the child process has exited.
    pub fn has_exited(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    /// Sends the child a signal, unless the child has exited and its process id may have been
    /// reused.
    pub fn send_signal(&mut self, signal: Signal) {
        if !self.has_exited() {
            let _ = kill(Pid::from_raw(self.process.id() as i32), signal);
        }
    }

    /// Waits for the child to exit, and kills the child if it is still running at `deadline`.
    pub fn wait_or_kill(mut self, deadline: Instant) {
        while !self.has_exited() && Instant::now() < deadline {
            thread::sleep(EXIT_POLL_INTERVAL);
        }
    }
}

impl Drop for MonitorChild {
    fn drop(&mut self) {
        let killed = self.process.kill();
        if killed.is_ok() {
            let _ = self.process.wait();
        }
    }
}
