//! A non-blocking Unix socket from one of the team service's processes to another.

use std::{
    io::{self, Read},
    os::fd::OwnedFd,
};

use serde::{Serialize, de::DeserializeOwned};
use shop_sql_front::stream::AsyncDescriptor;
use shop_sql_ipc::frame;
use shop_sql_sandbox::descriptors;
use tokio::{io::Interest, task::JoinSet};

use crate::reading;

/// A Unix socket to another of the team service's processes, which async code can read and write.
pub struct AsyncSocket(AsyncDescriptor);

impl AsyncSocket {
    /// Registers a socket with the event loop. The socket must be in non-blocking mode already,
    /// since a confined process may not change a descriptor's flags.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        Ok(Self(AsyncDescriptor::new(socket, Interest::READABLE | Interest::WRITABLE)?))
    }

    /// Waits for the monitor's next message on this socket, and returns it with the descriptors
    /// that were attached. Returns `None` once the monitor has closed its end.
    pub async fn receive_from_monitor<Message: DeserializeOwned>(
        &self,
        buffer: &mut [u8],
    ) -> Option<(Message, Vec<OwnedFd>)> {
        let try_receive = || {
            let (message, attached) = descriptors::receive_with_descriptors(self.0.file(), buffer)?;
            Ok((frame::decode_whole_frame(message)?, attached))
        };
        self.0.retry_when_ready(Interest::READABLE, try_receive).await.ok()
    }

    /// Reads and drops the messages that are waiting on a socket that keeps messages apart.
    pub fn discard_waiting_messages(&self) {
        loop {
            let read = self.0.file().read(&mut [0]);
            if !matches!(read, Ok(1)) {
                return;
            }
        }
    }

    /// Sends a short message if the socket has room for it at once, and otherwise drops the
    /// message.
    pub fn send_frame_or_drop(&self, message: &impl Serialize) {
        let _ = self.0.try_write(&frame::encode_frame(message));
    }

    /// Waits for input and reads some into `buffer`. Returns the number of bytes, or 0 once the
    /// other end has closed the socket.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.retry_when_ready(Interest::READABLE, || self.0.file().read(buffer)).await
    }

    /// Reads one length-prefixed message and decodes it. Fails if it is longer than `max_bytes`.
    pub async fn read_frame<Message: DeserializeOwned>(
        &self,
        max_bytes: usize,
    ) -> io::Result<Message> {
        reading::read_frame(&mut &*self, max_bytes).await
    }

    /// Reads until `buffer` is full. Fails if the other end closes the socket first.
    pub async fn read_exact(&self, buffer: &mut [u8]) -> io::Result<()> {
        reading::read_exact(&mut &*self, buffer).await
    }

    /// Encodes a message with its length before it, and writes it to the socket.
    pub async fn send_frame(&self, message: &impl Serialize) -> io::Result<()> {
        self.write_all(&frame::encode_frame(message)).await
    }

    /// Writes all of `bytes` to the socket, and waits whenever the socket is full.
    pub async fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            let rest = &bytes[written..];
            written +=
                self.0.retry_when_ready(Interest::WRITABLE, || self.0.try_write(rest)).await?;
        }
        Ok(())
    }
}

impl reading::ReadSome for &AsyncSocket {
    async fn read_some(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read(buffer).await
    }
}

/// Removes the finished tasks from a set of tasks that each serve one socket, so that the set does
/// not grow for ever.
pub fn discard_finished_tasks<T: 'static>(tasks: &mut JoinSet<T>) {
    loop {
        let finished_task = tasks.try_join_next();
        if finished_task.is_none() {
            return;
        }
    }
}
