//! Framing: a 32-bit little-endian length, then bincode. The only module that uses bincode.

use std::io::{self, Read};

use serde::{Serialize, de::DeserializeOwned};

pub const HEADER_BYTES: usize = 4;
/// No frame is longer, whatever the policy says.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

const CONFIG: bincode::config::Configuration<
    bincode::config::LittleEndian,
    bincode::config::Varint,
    bincode::config::Limit<MAX_FRAME_BYTES>,
> = bincode::config::standard().with_limit();

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; HEADER_BYTES];
    let length = bincode::serde::encode_into_std_write(message, &mut frame, CONFIG)
        .expect("messages encode");
    frame[..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    frame
}

/// Encodes without allocating, for a signal handler or a failed allocator. Empty if it does not fit.
pub fn encode_small<'a>(message: &impl Serialize, buffer: &'a mut [u8; 32]) -> &'a [u8] {
    let Ok(length) =
        bincode::serde::encode_into_slice(message, &mut buffer[HEADER_BYTES..], CONFIG)
    else {
        return &[];
    };
    buffer[..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    &buffer[..HEADER_BYTES + length]
}

/// The length that a header announces, checked before anything is allocated for it.
pub fn body_length(header: [u8; HEADER_BYTES], limit: usize) -> io::Result<usize> {
    let length = u32::from_le_bytes(header) as usize;
    if length > limit.min(MAX_FRAME_BYTES) {
        return Err(malformed(format!("a frame of {length} bytes exceeds the limit of {limit}")));
    }
    Ok(length)
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    match bincode::serde::decode_from_slice(body, CONFIG) {
        Ok((message, used)) if used == body.len() => Ok(message),
        Ok(_) => Err(malformed("a frame has bytes left over")),
        Err(_) => Err(malformed("a frame does not decode")),
    }
}

/// For a channel that keeps message boundaries: a message is exactly one frame.
pub fn decode_message<T: DeserializeOwned>(message: &[u8]) -> io::Result<T> {
    match message.split_first_chunk() {
        Some((&header, body)) if u32::from_le_bytes(header) as usize == body.len() => decode(body),
        _ => Err(malformed("a message is not exactly one frame")),
    }
}

pub fn read<T: DeserializeOwned>(mut source: impl Read, limit: usize) -> io::Result<T> {
    let mut header = [0; HEADER_BYTES];
    source.read_exact(&mut header)?;
    let mut body = vec![0; body_length(header, limit)?];
    source.read_exact(&mut body)?;
    decode(&body)
}

pub fn malformed(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

#[cfg(test)]
mod tests;
