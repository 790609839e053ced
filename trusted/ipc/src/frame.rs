//! Turns messages into frames and back. Every message between two processes is sent as one frame.
//!
//! A **frame** is a **header**, which is the body's length as a 32-bit little-endian number, and
//! then the **body**, which is the message in bincode. No other module uses bincode.
//!
//! | The channel | Read it with |
//! |---|---|
//! | A blocking pipe or stream socket | `read_frame` |
//! | A non-blocking pipe or stream socket | An `IncomingFrame`, filled by the caller's event loop |
//! | A socket that keeps message boundaries | `decode_whole_frame`, on the bytes of one message |
//!
//! The sender may have been taken over. So a length is checked before memory is allocated for it,
//! and a body must decode with no byte left over.

use std::io::{self, Read};

use serde::{Serialize, de::DeserializeOwned};

/// The length of a frame's header, which holds the length of the frame's body.
pub const FRAME_LENGTH_PREFIX_BYTES: usize = 4;
/// The longest body that a frame may have, whatever the policy says.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// How bincode encodes a frame's body. The limit bounds what decoding one body may allocate.
const BINCODE_CONFIG: bincode::config::Configuration<
    bincode::config::LittleEndian,
    bincode::config::Varint,
    bincode::config::Limit<MAX_FRAME_BYTES>,
> = bincode::config::standard().with_limit();

/// A frame that is being read from a pipe or a stream socket: first its header, then its body.
///
/// This type does no I/O, so blocking and non-blocking readers share it. Until `is_complete`, a
/// reader fills the whole of `next_buffer` from its stream and then calls `mark_buffer_filled`.
pub struct IncomingFrame {
    /// The part of the frame that must be read next.
    state: FrameReadState,
    /// The longest body that the reader accepts.
    max_body_bytes: usize,
    /// The buffer for the frame's header.
    header: [u8; FRAME_LENGTH_PREFIX_BYTES],
    /// The buffer for the frame's body. It is empty until the header's length has been checked.
    body: Vec<u8>,
}

/// How much of a frame has been read from a stream.
#[derive(Clone, Copy, PartialEq)]
enum FrameReadState {
    /// No byte of the frame has been read.
    NeedsHeader,
    /// The frame's header has been read, and the length in it is within the limit.
    NeedsBody,
    /// The frame's header and body have both been read.
    Complete,
}

impl IncomingFrame {
    /// Begins a frame whose body may be at most `max_body_bytes` long.
    pub fn new(max_body_bytes: usize) -> Self {
        Self {
            state: FrameReadState::NeedsHeader,
            max_body_bytes,
            header: [0; FRAME_LENGTH_PREFIX_BYTES],
            body: Vec::new(),
        }
    }

    /// Whether the frame's header and body have both been read.
    pub fn is_complete(&self) -> bool {
        self.state == FrameReadState::Complete
    }

    /// The buffer that the stream's next bytes must fill: the frame's header, and then its body.
    pub fn next_buffer(&mut self) -> &mut [u8] {
        match self.state {
            FrameReadState::NeedsHeader => &mut self.header,
            FrameReadState::NeedsBody => &mut self.body,
            FrameReadState::Complete => &mut [],
        }
    }

    /// Records that the reader has filled `next_buffer`. Fails if that buffer was the frame's
    /// header, and the header announces a body that is too long.
    pub fn mark_buffer_filled(&mut self) -> io::Result<()> {
        match self.state {
            FrameReadState::NeedsHeader => {
                let length = checked_body_length(self.header, self.max_body_bytes)?;
                self.body = vec![0; length];
                self.state = FrameReadState::NeedsBody;
            }
            FrameReadState::NeedsBody | FrameReadState::Complete => {
                self.state = FrameReadState::Complete;
            }
        }
        Ok(())
    }

    /// The frame's body, still encoded. Call this only when the frame is complete.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

/// Encodes a message as one frame: a header with the length, and then the body.
pub fn encode_frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; FRAME_LENGTH_PREFIX_BYTES];
    let length = bincode::serde::encode_into_std_write(message, &mut frame, BINCODE_CONFIG)
        .expect("messages encode");
    write_body_length(&mut frame, length);
    frame
}

/// Encodes a short message as a frame in `buffer`, and returns the frame, or no bytes if it does
/// not fit. Nothing is allocated, so a signal handler or a failed allocator may call this.
pub fn encode_frame_without_allocating<'a>(
    message: &impl Serialize,
    buffer: &'a mut [u8; 32],
) -> &'a [u8] {
    let body = &mut buffer[FRAME_LENGTH_PREFIX_BYTES..];
    let Ok(length) = bincode::serde::encode_into_slice(message, body, BINCODE_CONFIG) else {
        return &[];
    };
    write_body_length(buffer, length);
    &buffer[..FRAME_LENGTH_PREFIX_BYTES + length]
}

/// Reads one frame from a blocking stream, and decodes the message in it. Fails if the frame's
/// body is longer than `max_body_bytes`.
pub fn read_frame<T: DeserializeOwned>(
    mut stream: impl Read,
    max_body_bytes: usize,
) -> io::Result<T> {
    let mut frame = IncomingFrame::new(max_body_bytes);
    while !frame.is_complete() {
        stream.read_exact(frame.next_buffer())?;
        frame.mark_buffer_filled()?;
    }
    decode_frame_body(frame.body())
}

/// Decodes bytes that must be exactly one frame, header included. A socket that keeps message
/// boundaries delivers each frame in this form.
pub fn decode_whole_frame<T: DeserializeOwned>(frame: &[u8]) -> io::Result<T> {
    match frame.split_first_chunk() {
        Some((&header, body)) if announced_body_length(header) == body.len() => {
            decode_frame_body(body)
        }
        _ => Err(protocol_error("a message is not exactly one frame")),
    }
}

/// Decodes the message in a frame's body. Fails unless the message takes up the whole body.
pub fn decode_frame_body<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    match bincode::serde::decode_from_slice(body, BINCODE_CONFIG) {
        Ok((message, used_bytes)) if used_bytes == body.len() => Ok(message),
        Ok(_) => Err(protocol_error("a frame has bytes left over")),
        Err(_) => Err(protocol_error("a frame does not decode")),
    }
}

/// Makes the error which says that another process has broken the protocol between the two.
pub fn protocol_error(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

/// Writes the length of a frame's body into the header at the start of `frame`.
fn write_body_length(frame: &mut [u8], length: usize) {
    frame[..FRAME_LENGTH_PREFIX_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
}

/// The length of the body that a frame's header announces, unchecked.
fn announced_body_length(header: [u8; FRAME_LENGTH_PREFIX_BYTES]) -> usize {
    u32::from_le_bytes(header) as usize
}

/// The length of the body that a frame's header announces. Fails if that length is above `limit`
/// or above `MAX_FRAME_BYTES`.
fn checked_body_length(header: [u8; FRAME_LENGTH_PREFIX_BYTES], limit: usize) -> io::Result<usize> {
    let length = announced_body_length(header);
    if length > limit.min(MAX_FRAME_BYTES) {
        return Err(protocol_error(format!(
            "a frame of {length} bytes exceeds the limit of {limit}"
        )));
    }
    Ok(length)
}

#[cfg(test)]
mod tests;
