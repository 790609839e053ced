//! A child process as the monitor holds it. Each child starts by a fresh `exec` of this program, so
//! that it inherits none of the monitor's memory.

use std::{
    collections::VecDeque,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{self, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::{
        signal::{Signal, kill},
        socket::{AddressFamily, SockFlag, SockType, socketpair},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    unistd::Pid,
};
use serde::{Serialize, de::DeserializeOwned};
use shop_sql_ipc::{frame, team::MAX_MONITOR_MESSAGE_BYTES};
use shop_sql_sandbox::descriptors;

use crate::child_init::{ChildKind, LandlockRequirement, TEAM_CHILD_FLAG, send_child_init};

/// How long a message may wait for room in a child's channel before the child is killed.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// The most messages that may wait for room in a child's channel.
const MAX_UNSENT_MESSAGES: usize = 4096;

/// How long the monitor sleeps between two looks at a child whose exit it is waiting for.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A process that the monitor has started, and the channel to it. Dropping the value kills the
/// process and collects its exit status.
pub struct MonitorChild {
    /// The handle by which the monitor signals the process and waits for it.
    process: process::Child,
    /// The monitor's end of the channel to the child, or `None` once the monitor has closed it.
    channel: Option<OwnedFd>,
    /// The messages that wait for room in the channel, oldest first.
    unsent: VecDeque<UnsentMessage>,
}

/// A message for which a child's channel had no room.
struct UnsentMessage {
    frame: Vec<u8>,
    attached: Vec<OwnedFd>,
    queued_at: Instant,
}

/// Kills each child that a signal such as SIGSTOP has stopped. It is then replaced like any child
/// that has died. A stopped child has not been reaped, so its process id is still its own.
pub fn kill_stopped_children() {
    loop {
        let status = waitid(Id::All, WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG);
        let Ok(WaitStatus::Stopped(pid, _)) = status else { return };
        let _ = kill(pid, Signal::SIGKILL);
    }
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
        Ok(Self { process, channel: Some(monitor_end), unsent: VecDeque::new() })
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

    /// Sends the child a message with descriptors attached, or queues it if the child's channel is
    /// full. The monitor queues only for the children that serve all callers.
    pub fn send_or_queue(
        &mut self,
        message: &impl Serialize,
        attached: &[BorrowedFd],
    ) -> io::Result<()> {
        if self.unsent.is_empty() {
            match self.try_send(message, attached) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
        if self.unsent.len() == MAX_UNSENT_MESSAGES {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.unsent.push_back(UnsentMessage {
            frame: frame::encode_frame(message),
            attached: attached
                .iter()
                .map(BorrowedFd::try_clone_to_owned)
                .collect::<Result<_, _>>()?,
            queued_at: Instant::now(),
        });
        Ok(())
    }

    /// Sends the queued messages for which the channel now has room. Kills the child if it has
    /// stopped taking messages.
    pub fn send_queued(&mut self) {
        while let (Some(message), Some(channel)) = (self.unsent.front(), self.channel()) {
            let attached: Vec<_> = message.attached.iter().map(AsRawFd::as_raw_fd).collect();
            let sent = descriptors::send_with_descriptors(channel, &message.frame, &attached);
            if sent.is_ok() {
                self.unsent.pop_front();
                continue;
            }
            if message.queued_at.elapsed() > SEND_TIMEOUT {
                self.unsent.clear();
                self.send_signal(Signal::SIGKILL);
            }
            return;
        }
    }

    /// Returns whether messages wait for room in the child's channel.
    pub fn has_queued_messages(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Returns the child's exit status, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().ok().flatten()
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
