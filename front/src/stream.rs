//! A descriptor of any kind, be it a pipe, a socket, a terminal or a file, without a thread to block in.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, OwnedFd},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::PollFlags,
};
use shop_sql_sandbox::descriptors;
use tokio::io::{Interest, unix::AsyncFd};

use crate::output::diagnostics::is_ready;

pub enum Stream {
    Watched(AsyncFd<File>),
    /// A file, which epoll refuses.
    AlwaysReady(File),
}

impl Stream {
    /// Leaves the flags alone: a shell may share them, and would be left non-blocking.
    pub fn for_reading(descriptor: OwnedFd) -> io::Result<Self> {
        Self::new(descriptor, Interest::READABLE)
    }

    /// A host that stops reading its pipe or socket must not stop the deadlines.
    pub fn for_writing(descriptor: OwnedFd) -> io::Result<Self> {
        if matches!(
            descriptors::status(&descriptor)?.st_mode & libc::S_IFMT,
            libc::S_IFIFO | libc::S_IFSOCK
        ) {
            let flags = OFlag::from_bits_retain(fcntl(&descriptor, FcntlArg::F_GETFL)?);
            fcntl(&descriptor, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        }
        Self::new(descriptor, Interest::WRITABLE)
    }

    #[allow(unsafe_code)]
    pub fn new(descriptor: OwnedFd, interest: Interest) -> io::Result<Self> {
        // SAFETY: the `File` owns the descriptor, and is never replaced while it is registered.
        match unsafe { AsyncFd::register_with_interest(File::from(descriptor), interest) }
            .map_err(|e| e.into_parts())
        {
            Ok(watched) => Ok(Self::Watched(watched)),
            Err((file, cause)) if cause.raw_os_error() == Some(libc::EPERM) => {
                Ok(Self::AlwaysReady(file))
            }
            Err((_, cause)) => Err(cause),
        }
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let read_if_ready = || match is_ready(self.file().as_fd(), PollFlags::POLLIN, 0) {
            true => self.file().read(buffer),
            false => Err(io::ErrorKind::WouldBlock.into()),
        };
        self.when(Interest::READABLE, read_if_ready).await
    }

    pub fn has_hung_up(&self) -> bool {
        is_ready(self.file().as_fd(), PollFlags::from_bits_retain(libc::POLLRDHUP), 0)
    }

    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    /// Repeats `attempt` whenever the descriptor is ready, until it does not fail with `WouldBlock`.
    pub async fn when<T>(
        &self,
        ready: Interest,
        mut attempt: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        match self {
            Self::Watched(watched) => watched.async_io(ready, |_| attempt()).await,
            Self::AlwaysReady(_) => attempt(),
        }
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Watched(watched) => watched.get_ref(),
            Self::AlwaysReady(file) => file,
        }
    }
}
