//! A non-blocking socket to another of the service's processes.

use std::{
    io::{self, Read},
    os::fd::OwnedFd,
};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde::{Serialize, de::DeserializeOwned};
use shop_sql_front::stream::Stream;
use shop_sql_ipc::{frame, frame::IncomingFrame};
use shop_sql_sandbox::descriptors;
use tokio::io::Interest;

pub struct Link(Stream);

impl Link {
    /// For one that the monitor has made non-blocking.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        Stream::new(socket, Interest::READABLE | Interest::WRITABLE).map(Self)
    }

    /// Call before confinement.
    pub fn to_monitor(channel: OwnedFd) -> io::Result<Self> {
        fcntl(&channel, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Self::new(channel)
    }

    /// The monitor's next message, and what came with it. None once that has hung up.
    pub async fn message<Message: DeserializeOwned>(
        &self,
        buffer: &mut [u8],
    ) -> Option<(Message, Vec<OwnedFd>)> {
        let receive = || {
            let (message, attached) = descriptors::receive(self.0.file(), buffer)?;
            Ok((frame::decode_message(message)?, attached))
        };
        self.0.when(Interest::READABLE, receive).await.ok()
    }

    /// Whether the other end is there, and has sent nothing.
    pub fn is_quiet(&self) -> bool {
        self.0.file().read(&mut [0]).is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    }

    /// For a short message that may be lost.
    pub fn offer(&self, message: &impl Serialize) {
        let _ = self.0.try_write(&frame::encode(message));
    }

    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.when(Interest::READABLE, || self.0.file().read(buffer)).await
    }

    pub async fn frame<Message: DeserializeOwned>(&self, limit: usize) -> io::Result<Message> {
        let mut incoming = IncomingFrame::new(limit);
        while !incoming.is_complete() {
            self.fill(incoming.next_buffer()).await?;
            incoming.mark_buffer_filled()?;
        }
        frame::decode(incoming.body())
    }

    pub async fn fill(&self, mut rest: &mut [u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match self.read(rest).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => rest = &mut rest[length..],
            }
        }
        Ok(())
    }

    pub async fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.write(&frame::encode(message)).await
    }

    pub async fn write(&self, mut rest: &[u8]) -> io::Result<()> {
        // The first try needs no word from the event loop.
        rest = &rest[self.0.try_write(rest).unwrap_or(0)..];
        while !rest.is_empty() {
            rest = &rest[self.0.when(Interest::WRITABLE, || self.0.try_write(rest)).await?..];
        }
        Ok(())
    }
}
