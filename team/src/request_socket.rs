//! The socket between the HTTP process and a caller's front, which every HTTP request crosses twice.
//!
//! It differs from an `AsyncSocket` in two ways that make a request cheaper. A short message is
//! read with one system call. And the event loop watches for room to write only once the socket has
//! been full, since Linux wakes such a watcher every time the other end reads.

use std::{
    collections::VecDeque,
    io::{self, Read},
    os::fd::OwnedFd,
};

use serde::{Serialize, de::DeserializeOwned};
use shop_sql_front::stream::AsyncDescriptor;
use shop_sql_ipc::frame;
use tokio::io::Interest;

use crate::reading;

/// How many bytes are asked of the kernel when a reader wants fewer.
const READ_AHEAD_BYTES: usize = 2048;

/// One end of a socket that carries one HTTP request at a time, and then its response.
pub struct RequestSocket {
    /// The socket, or `None` if it was lost because the event loop could not watch it again.
    descriptor: Option<AsyncDescriptor>,
    /// Whether the event loop watches the socket for room to write, and not only for input.
    watches_for_room: bool,
    /// The bytes that have been read from the kernel, but not yet by this socket's user.
    unread: VecDeque<u8>,
}

impl RequestSocket {
    /// Registers a socket with the event loop. The socket must be in non-blocking mode already.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let descriptor = Some(AsyncDescriptor::for_reading(socket)?);
        Ok(Self { descriptor, watches_for_room: false, unread: VecDeque::new() })
    }

    /// Returns whether the socket's other end is still open and has sent nothing. The test reads a
    /// byte, so a socket that fails the test must not be used again.
    pub fn probe_is_open_and_idle(&self) -> bool {
        let Ok(descriptor) = self.descriptor() else { return false };
        let read = descriptor.file().read(&mut [0]);
        self.unread.is_empty() && read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Waits for `work`. Fails if the other end first cancels the request, which it does by closing
    /// the socket or by sending anything.
    pub async fn run_unless_cancelled<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> io::Result<T> {
        let mut unexpected_byte = [0];
        tokio::select! {
            biased;
            outcome = work => Ok(outcome),
            _ = self.read(&mut unexpected_byte) => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    /// Reads one length-prefixed message and decodes it. Fails if it is longer than `max_bytes`.
    pub async fn read_frame<Message: DeserializeOwned>(
        &mut self,
        max_bytes: usize,
    ) -> io::Result<Message> {
        reading::read_frame(self, max_bytes).await
    }

    /// Reads until `buffer` is full. Fails if the other end closes the socket first.
    pub async fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        reading::read_exact(self, buffer).await
    }

    /// Encodes a message with its length before it, and writes it to the socket.
    pub async fn send_frame(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.write_all(&frame::encode_frame(message)).await
    }

    /// Writes all of `bytes` to the socket, and waits whenever the socket is full.
    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let length = match self.descriptor()?.try_write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.watch_for_room()?;
                    let descriptor = self.descriptor()?;
                    let write = || descriptor.try_write(bytes);
                    descriptor.retry_when_ready(Interest::WRITABLE, write).await?
                }
                written => written?,
            };
            bytes = &bytes[length..];
        }
        Ok(())
    }

    /// Waits for input and reads some into `buffer`. Returns the number of bytes, or 0 once the
    /// other end has closed the socket.
    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            let descriptor = self.descriptor.as_ref().ok_or(io::ErrorKind::NotConnected)?;
            if buffer.len() >= READ_AHEAD_BYTES {
                let read = || descriptor.file().read(buffer);
                return descriptor.retry_when_ready(Interest::READABLE, read).await;
            }
            let read_ahead = || {
                let mut bytes = [0; READ_AHEAD_BYTES];
                let length = descriptor.file().read(&mut bytes)?;
                self.unread.extend(&bytes[..length]);
                Ok(())
            };
            descriptor.retry_when_ready(Interest::READABLE, read_ahead).await?;
        }
        self.unread.read(buffer)
    }

    /// Has the event loop watch the socket for room to write from now on, as well as for input.
    fn watch_for_room(&mut self) -> io::Result<()> {
        if !self.watches_for_room {
            let socket = self.descriptor.take().ok_or(io::ErrorKind::NotConnected)?.unregister();
            let interest = Interest::READABLE | Interest::WRITABLE;
            self.descriptor = Some(AsyncDescriptor::new(socket, interest)?);
            self.watches_for_room = true;
        }
        Ok(())
    }

    fn descriptor(&self) -> io::Result<&AsyncDescriptor> {
        Ok(self.descriptor.as_ref().ok_or(io::ErrorKind::NotConnected)?)
    }
}

impl reading::ReadSome for RequestSocket {
    async fn read_some(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read(buffer).await
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    fn with_both_ends(test: impl AsyncFnOnce(RequestSocket, RequestSocket)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        runtime.block_on(async {
            let ends: [UnixStream; 2] = UnixStream::pair().unwrap().into();
            let [one, other] = ends.map(|end| {
                end.set_nonblocking(true).unwrap();
                RequestSocket::new(end.into()).unwrap()
            });
            test(one, other).await;
        });
    }

    #[test]
    fn messages_of_any_size_arrive_whole_and_only_a_full_socket_is_watched_for_room() {
        with_both_ends(async |mut sender, mut receiver| {
            for length in [0, 1, 2040, 2048, 2049, 5000, 1 << 20, 1] {
                let text: String = ('a'..='w').cycle().take(length).collect();
                let had_been_full = sender.watches_for_room;
                let (sent, received) =
                    tokio::join!(sender.send_frame(&text), receiver.read_frame::<String>(2 << 20));
                sent.unwrap();
                assert!(received.unwrap() == text, "{length}");
                assert_eq!(sender.watches_for_room, had_been_full || length == 1 << 20);
            }
        });
    }

    #[test]
    fn input_that_was_read_ahead_still_cancels_and_makes_the_socket_unfit() {
        with_both_ends(async |mut sender, mut receiver| {
            assert!(receiver.probe_is_open_and_idle());
            sender.write_all(b"ab").await.unwrap();
            receiver.read_exact(&mut [0]).await.unwrap();
            assert!(!receiver.probe_is_open_and_idle());
            assert!(receiver.run_unless_cancelled(std::future::pending::<()>()).await.is_err());
        });
    }
}
