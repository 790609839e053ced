//! The messages between the HTTP process and a caller's front. A socket between the two carries one
//! request at a time, and closing the socket cancels that request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most bytes that the headers of one HTTP request may take.
pub const MAX_REQUEST_HEADER_BYTES: usize = 32 << 10;
/// The most bytes that the body of one HTTP request may take.
pub const MAX_REQUEST_BODY_BYTES: usize = 1 << 20;
/// How long an HTTP client has to send a request's headers, and how long again for its body.
pub const REQUEST_READ_TIMEOUT: Duration = Duration::from_secs(15);

/// An HTTP POST request as the HTTP process passes it to the caller's front.
#[derive(Serialize, Deserialize)]
pub struct ForwardedRequest {
    /// The name and the value of each header that MCP reads. The bearer token is never among them.
    pub headers: Vec<(String, String)>,
    /// The request's body, which should be a JSON-RPC message.
    pub body: Vec<u8>,
    /// Whether the response may be a stream of server-sent events.
    pub takes_event_stream: bool,
}

/// The start of a front's response to a forwarded request. The body follows on the socket as plain
/// bytes. The message has no field for headers, so a front cannot set an HTTP header of its own.
#[derive(Serialize, Deserialize)]
pub struct ForwardedResponseHead {
    /// The HTTP status code of the response.
    pub status: u16,
    /// The content type of the body that follows, and its length if that is known.
    pub body_kind: ResponseBodyKind,
}

/// The content type of a front's HTTP response, with the body's length if that is known.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ResponseBodyKind {
    /// A JSON body of this many bytes.
    Json(u64),
    /// A plain-text body of this many bytes.
    Text(u64),
    /// A stream of server-sent events, each of which follows an `EventStreamPart`.
    EventStream,
}

/// What comes next in a front's stream of events. A stream that stops before `End` was cut short.
#[derive(Serialize, Deserialize)]
pub enum EventStreamPart {
    /// An event of this many bytes follows.
    Event(u64),
    /// The request has had its reply, and nothing follows.
    End,
}
