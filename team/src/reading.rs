//! Reads whole buffers and whole messages from a socket that gives its bytes piece by piece.

use std::io;

use serde::de::DeserializeOwned;
use shop_sql_ipc::frame::{self, IncomingFrame};

/// A socket that can be waited on for input.
pub(crate) trait ReadSome {
    /// Waits for input and reads some into `buffer`. Returns the number of bytes, or 0 once the
    /// other end has closed the socket.
    async fn read_some(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
}

/// Reads one length-prefixed message and decodes it. Fails if it is longer than `max_bytes`.
pub(crate) async fn read_frame<Message: DeserializeOwned>(
    socket: &mut impl ReadSome,
    max_bytes: usize,
) -> io::Result<Message> {
    let mut incoming = IncomingFrame::new(max_bytes);
    while !incoming.is_complete() {
        read_exact(socket, incoming.next_buffer()).await?;
        incoming.mark_buffer_filled()?;
    }
    frame::decode_frame_body(incoming.body())
}

/// Reads until `buffer` is full. Fails if the other end closes the socket first.
pub(crate) async fn read_exact(socket: &mut impl ReadSome, buffer: &mut [u8]) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        let length = socket.read_some(&mut buffer[filled..]).await?;
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        filled += length;
    }
    Ok(())
}
