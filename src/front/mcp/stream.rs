//! Stdin or stdout, be it a pipe, a socket, a terminal or a file, without a thread to block in.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd, OwnedFd, RawFd},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::PollFlags,
};
use shop_sql_sandbox::descriptors;
use tokio::io::{Interest, unix::AsyncFd};

use crate::front::diagnostics::is_ready;

pub struct Stream {
    /// None for a file, which is always ready and which epoll refuses.
    readiness: Option<AsyncFd<RawFd>>,
    file: File,
}

impl Stream {
    /// Leaves the flags alone: a shell may share them, and would be left non-blocking.
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        let readiness = match AsyncFd::new(descriptor.as_raw_fd()) {
            Err(cause) if cause.raw_os_error() == Some(libc::EPERM) => None,
            other => Some(other?),
        };
        Ok(Self { readiness, file: descriptor.into() })
    }

    /// A host that stops reading its pipe or socket must not stop the deadlines.
    pub fn for_writing(descriptor: OwnedFd) -> io::Result<Self> {
        if matches!(descriptors::status(&descriptor)?.st_mode & libc::S_IFMT, libc::S_IFIFO | libc::S_IFSOCK)
        {
            let flags = OFlag::from_bits_retain(fcntl(&descriptor, FcntlArg::F_GETFL)?);
            fcntl(&descriptor, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        }
        Self::new(descriptor)
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(readiness) = &self.readiness else { return (&self.file).read(buffer) };
        let read_if_ready = |_: &RawFd| match is_ready(self.file.as_fd(), PollFlags::POLLIN, 0) {
            true => (&self.file).read(buffer),
            false => Err(io::ErrorKind::WouldBlock.into()),
        };
        readiness.async_io(Interest::READABLE, read_if_ready).await
    }

    pub fn has_hung_up(&self) -> bool {
        is_ready(self.file.as_fd(), PollFlags::from_bits_retain(libc::POLLRDHUP), 0)
    }

    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        (&self.file).write(bytes)
    }

    /// Repeats `write` whenever there is room, until it does not fail with `WouldBlock`.
    pub async fn when_writable(&self, mut write: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        match &self.readiness {
            Some(readiness) => readiness.async_io(Interest::WRITABLE, |_| write()).await,
            None => write(),
        }
    }
}
