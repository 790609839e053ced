//! Reads and writes a descriptor of any kind (a pipe, a socket, a terminal or a file) from the
//! event loop, without a thread to block in.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, OwnedFd},
};

use nix::poll::PollFlags;
use tokio::io::{Interest, unix::AsyncFd};

use crate::output::diagnostics::polls_ready_within;

/// A file descriptor that async code can read or write, whatever kind of file it refers to.
pub enum AsyncDescriptor {
    /// A pipe, a socket or a terminal, which the event loop watches with epoll.
    Watched(AsyncFd<File>),
    /// A regular file. Epoll refuses to watch one, and reading or writing one never has to wait.
    AlwaysReady(File),
}

impl AsyncDescriptor {
    /// Registers a descriptor with the event loop for reading. The descriptor may be in blocking
    /// mode and is left so: a shell may share its flags, and would be left with non-blocking input.
    pub fn for_reading(descriptor: OwnedFd) -> io::Result<Self> {
        Self::new(descriptor, Interest::READABLE)
    }

    /// Registers a descriptor with the event loop for writing. A pipe or a socket must be in
    /// non-blocking mode already, so that a host that stops reading cannot stop the deadlines.
    pub fn for_writing(descriptor: OwnedFd) -> io::Result<Self> {
        Self::new(descriptor, Interest::WRITABLE)
    }

    /// Registers a descriptor with the event loop, which then watches it for `interest`.
    #[allow(unsafe_code)]
    pub fn new(descriptor: OwnedFd, interest: Interest) -> io::Result<Self> {
        let file = File::from(descriptor);
        // SAFETY: the `File` owns the descriptor, and is never replaced while it is registered.
        let registered = unsafe { AsyncFd::register_with_interest(file, interest) };
        match registered {
            Ok(watched) => Ok(Self::Watched(watched)),
            Err(failure) => {
                let (file, error) = failure.into_parts();
                // Epoll answers `EPERM` when it is asked to watch a regular file.
                if error.raw_os_error() == Some(libc::EPERM) {
                    Ok(Self::AlwaysReady(file))
                } else {
                    Err(error)
                }
            }
        }
    }

    /// Waits for input and reads some into `buffer`. Returns the number of bytes, or 0 at the end
    /// of input. Each read follows a poll, since the descriptor may be in blocking mode.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let read_if_ready = || {
            if polls_ready_within(self.file().as_fd(), PollFlags::POLLIN, 0) {
                self.file().read(buffer)
            } else {
                Err(io::ErrorKind::WouldBlock.into())
            }
        };
        self.retry_when_ready(Interest::READABLE, read_if_ready).await
    }

    /// Returns whether the other end of the pipe or socket has closed, even if input is still
    /// unread.
    pub fn has_hung_up(&self) -> bool {
        polls_ready_within(self.file().as_fd(), PollFlags::from_bits_retain(libc::POLLRDHUP), 0)
    }

    /// Makes one `write` call without waiting for the event loop. Returns the bytes written.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    /// Calls `attempt` each time the descriptor is ready for `interest`, until `attempt` returns
    /// anything but the error `WouldBlock`.
    pub async fn retry_when_ready<T>(
        &self,
        interest: Interest,
        mut attempt: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        match self {
            Self::Watched(watched) => watched.async_io(interest, |_| attempt()).await,
            Self::AlwaysReady(_) => attempt(),
        }
    }

    /// Ends the event loop's watch, and returns the descriptor.
    pub fn unregister(self) -> OwnedFd {
        match self {
            Self::Watched(watched) => watched.into_inner().into(),
            Self::AlwaysReady(file) => file.into(),
        }
    }

    /// Returns the descriptor as a `File`, for system calls that bypass the event loop.
    pub fn file(&self) -> &File {
        match self {
            Self::Watched(watched) => watched.get_ref(),
            Self::AlwaysReady(file) => file,
        }
    }
}
