//! Starts a child by a fresh `exec` of this program. Its stdin is its channel, on which its orders come first.

use std::{
    fs::File,
    io::{self, Seek, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        memfd::{MFdFlags, memfd_create},
        signal::{Signal, kill},
        socket::{AddressFamily, SockFlag, SockType, socketpair},
    },
    unistd::Pid,
};
use serde::{Serialize, de::DeserializeOwned};
use shop_sql_ipc::{frame, frame::MAX_FRAME_BYTES};
use shop_sql_sandbox::{descriptors, process};

use crate::messages::{MAX_MESSAGE_BYTES, Orders};

/// A child's only argument.
pub const CHILD_FLAG: &str = "--team-child";
/// A helper that takes no message for this long is given up.
const PATIENCE_MS: u16 = 2000;

/// Dropping it kills and collects the process.
pub struct Child {
    process: std::process::Child,
    /// None once the monitor has hung up.
    channel: Option<OwnedFd>,
}

/// A new child's side.
pub struct Summons {
    pub orders: Orders,
    pub needs_landlock: bool,
    pub monitor: OwnedFd,
    pub handed: Vec<OwnedFd>,
}

pub fn socket_pair(kind: SockType, flags: SockFlag) -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::Unix, kind, None, flags | SockFlag::SOCK_CLOEXEC)?)
}

impl Child {
    pub fn start(orders: &Orders, needs_landlock: bool, handed: &[BorrowedFd]) -> io::Result<Self> {
        let (channel, its_end) = socket_pair(SockType::SeqPacket, SockFlag::empty())?;
        // A policy can be longer than a message.
        let mut letter = File::from(memfd_create(c"shop-sql-orders", MFdFlags::MFD_CLOEXEC)?);
        letter.write_all(&frame::encode(&(orders, needs_landlock, std::process::id())))?;
        letter.rewind()?;
        let attached: Vec<_> =
            handed.iter().map(AsRawFd::as_raw_fd).chain([letter.as_raw_fd()]).collect();
        descriptors::send(&channel, &[0], &attached)?;
        // That path is this very program, also after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0(&*orders.process_name().to_string_lossy())
            .arg(CHILD_FLAG)
            .stdin(its_end)
            .stdout(Stdio::null());
        // In a group of its own, it is ended by the monitor and not by Ctrl-C.
        Ok(Self { process: command.process_group(0).spawn()?, channel: Some(channel) })
    }

    /// Whether a child that is hung up on at once exits with 0.
    pub fn succeeds(orders: &Orders, needs_landlock: bool) -> bool {
        let status = Self::start(orders, needs_landlock, &[]).and_then(|mut child| {
            child.hang_up();
            child.process.wait()
        });
        status.is_ok_and(|status| status.success())
    }

    pub fn channel(&self) -> Option<BorrowedFd<'_>> {
        self.channel.as_ref().map(OwnedFd::as_fd)
    }

    /// Fails rather than waits if the child is not reading.
    pub fn offer(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        let attached: Vec<_> = attached.iter().map(AsRawFd::as_raw_fd).collect();
        descriptors::send(
            self.channel().ok_or(io::ErrorKind::BrokenPipe)?,
            &frame::encode(message),
            &attached,
        )
    }

    /// For a child that serves everyone: it waits a little for room.
    pub fn send(&self, message: &impl Serialize, attached: &[BorrowedFd]) -> io::Result<()> {
        match (self.offer(message, attached), self.channel()) {
            (Err(cause), Some(channel)) if cause.kind() == io::ErrorKind::WouldBlock => {
                poll(&mut [PollFd::new(channel, PollFlags::POLLOUT)], PATIENCE_MS)?;
                self.offer(message, attached)
            }
            (sent, _) => sent,
        }
    }

    /// Plain `read` discards any descriptor that the child attaches.
    pub fn receive<Message: DeserializeOwned>(&self) -> io::Result<Message> {
        let mut buffer = [MaybeUninit::uninit(); MAX_MESSAGE_BYTES];
        let (message, _) =
            rustix::io::read(self.channel().ok_or(io::ErrorKind::BrokenPipe)?, &mut buffer)?;
        frame::decode_message(message)
    }

    /// Each kind of child then finishes its work and ends.
    pub fn hang_up(&mut self) {
        self.channel = None;
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }

    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            let _ = kill(Pid::from_raw(self.process.id() as i32), signal);
        }
    }

    /// Kills it if it has not ended by then.
    pub fn await_until(mut self, deadline: Instant) {
        while !self.has_ended() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Summons {
    /// The first thing that a child does.
    pub fn receive() -> io::Result<Self> {
        // Each child closes stdin itself, with the other descriptors that it has inherited.
        let monitor = io::stdin().as_fd().try_clone_to_owned()?;
        let (_, mut handed) = descriptors::receive(&monitor, &mut [0])?;
        let letter = File::from(handed.pop().ok_or(io::ErrorKind::UnexpectedEof)?);
        let (orders, needs_landlock, parent): (Orders, bool, u32) =
            frame::read(letter, MAX_FRAME_BYTES)?;
        if !process::become_child(orders.process_name(), Pid::from_raw(parent as i32)) {
            return Err(io::Error::other("the monitor has ended"));
        }
        Ok(Self { orders, needs_landlock, monitor, handed })
    }
}
