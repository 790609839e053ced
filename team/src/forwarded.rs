//! What passes between the HTTP process and a front, on a socket that serves one request at a time. Closing it cancels the request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const MAX_HEAD_BYTES: usize = 32 << 10;
pub const MAX_BODY_BYTES: usize = 1 << 20;
/// A sender has this long for a request's head, and as long for its body.
pub const TIME_TO_SEND: Duration = Duration::from_secs(15);

/// A POST. It has only the headers that MCP reads, so never the token.
#[derive(Serialize, Deserialize)]
pub struct Forwarded {
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// The body follows as plain bytes. A front can set no header of its own.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub status: u16,
    pub content: Content,
}

/// Each with its length, if that is known.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Content {
    Json(u64),
    Text(u64),
    Events,
}
