//! Passes a request whose token was accepted to its caller's front, and the front's response back.

use std::{io, sync::Arc};

use futures_util::stream;
use http_body_util::{BodyExt, LengthLimitError, Limited, StreamBody};
use hyper::{
    HeaderMap, Request, StatusCode, Version,
    body::{Body, Bytes, Frame, Incoming},
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue},
};
use tokio::time::timeout;

use super::{
    accept::{accepts_json, asks_for_event_stream},
    authentication::{AcceptedToken, OpenRequestPermit},
    connections::{BusyConnectionGuard, ClientConnection},
    responses::{HttpResponse, HttpResponseBody, body_from_bytes, error_response},
};
use crate::forwarded::{
    EventStreamPart, ForwardedRequest, ForwardedResponseHead, MAX_REQUEST_BODY_BYTES,
    REQUEST_READ_TIMEOUT, ResponseBodyKind,
};

/// The most bytes of a front's response that the HTTP process holds at once. A longer response is
/// streamed to the client in chunks of this size.
const RESPONSE_CHUNK_BYTES: u64 = 64 << 10;
/// The size of the longest encoded `ForwardedResponseHead` or `EventStreamPart` that the HTTP
/// process takes from a front.
const MAX_RESPONSE_HEAD_BYTES: usize = 32;

/// Why an HTTP request is not forwarded to a front: it is malformed, too large or too slow.
pub struct InvalidHttpRequest {
    /// The HTTP status with which to answer the request.
    pub status: StatusCode,
    /// A sentence that tells the client what is wrong with the request.
    pub message: String,
}

/// What one HTTP request holds until its whole response has been read from the caller's front.
struct RequestInProgress {
    /// The acceptance of the request's token, with the socket to the caller's front.
    accepted: AcceptedToken,
    /// Counts the request among its caller's open requests.
    _permit: OpenRequestPermit,
    /// Keeps the request's TCP connection from being evicted.
    _busy: BusyConnectionGuard,
}

/// Reads a request's body, sends the request to the caller's front, and returns the front's
/// response. Fails if the request is malformed or passes a limit.
pub async fn forward_request(
    request: Request<Incoming>,
    accepted: AcceptedToken,
    permit: OpenRequestPermit,
    connection: &Arc<ClientConnection>,
) -> Result<HttpResponse, InvalidHttpRequest> {
    let in_progress =
        RequestInProgress { accepted, _permit: permit, _busy: connection.mark_busy() };
    let (head, body) = request.into_parts();
    if !accepts_json(&head.headers) {
        return Err(InvalidHttpRequest {
            status: StatusCode::NOT_ACCEPTABLE,
            message: "The client must accept application/json.".into(),
        });
    }
    // HTTP/1.0 ends a stream by closing the connection, so one that is cut short would look whole.
    let takes_event_stream =
        head.version == Version::HTTP_11 && asks_for_event_stream(&head.headers);
    let body = read_request_body(body).await?;
    let headers = select_mcp_headers(&head.headers)?;
    drop(head);
    let request = ForwardedRequest { headers, body, takes_event_stream };
    match exchange_with_front(request, in_progress, connection).await {
        Ok(response) => Ok(response),
        Err(_) => Ok(error_response(
            StatusCode::SERVICE_UNAVAILABLE,
            "The caller's front ended before it answered. Send the request again; the service's stderr has any cause.",
        )),
    }
}

/// Sends a request to the caller's front, and makes an HTTP response of the front's answer. A short
/// body is read whole, and the socket to the front is then kept for the connection's next request.
async fn exchange_with_front(
    request: ForwardedRequest,
    mut in_progress: RequestInProgress,
    connection: &ClientConnection,
) -> io::Result<HttpResponse> {
    let front = &mut in_progress.accepted.front_socket;
    front.send_frame(&request).await?;
    // The request can take a megabyte, so it is freed before the wait for the response.
    drop(request);
    let head: ForwardedResponseHead = front.read_frame(MAX_RESPONSE_HEAD_BYTES).await?;
    let body = match head.body_kind {
        ResponseBodyKind::Json(length) | ResponseBodyKind::Text(length)
            if length <= RESPONSE_CHUNK_BYTES =>
        {
            let mut bytes = vec![0; length as usize];
            front.read_exact(&mut bytes).await?;
            connection.keep_accepted_token(in_progress.accepted);
            body_from_bytes(bytes)
        }
        ResponseBodyKind::Json(length) | ResponseBodyKind::Text(length) => {
            StreamedBody { in_progress, unread_bytes: length, has_more_parts: false }.into_body()
        }
        ResponseBodyKind::EventStream => {
            StreamedBody { in_progress, unread_bytes: 0, has_more_parts: true }.into_body()
        }
    };
    Ok(build_response(&head, body))
}

/// A response's body that is read from the front's socket chunk by chunk, as the client takes it.
/// The request counts as open for as long as the body lives.
struct StreamedBody {
    in_progress: RequestInProgress,
    /// How many bytes are left of the whole body, or of the present event in a stream of events.
    unread_bytes: u64,
    /// Whether the front has yet to say what follows those bytes.
    has_more_parts: bool,
}

impl StreamedBody {
    /// Wraps this as an HTTP response's body. If the front stops early, that body fails, and the
    /// connection is closed without the mark that ends a complete response.
    fn into_body(self) -> HttpResponseBody {
        let chunks = stream::try_unfold(self, |mut body| async move {
            let chunk = body.read_chunk().await?;
            Ok(chunk.map(|chunk| (Frame::data(chunk), body)))
        });
        StreamBody::new(chunks).boxed_unsync()
    }

    /// Returns the body's next chunk, or `None` once the body is complete.
    async fn read_chunk(&mut self) -> io::Result<Option<Bytes>> {
        let front = &mut self.in_progress.accepted.front_socket;
        while self.unread_bytes == 0 {
            if !self.has_more_parts {
                return Ok(None);
            }
            match front.read_frame(MAX_RESPONSE_HEAD_BYTES).await? {
                EventStreamPart::Event(length) => self.unread_bytes = length,
                EventStreamPart::End => self.has_more_parts = false,
            }
        }
        let length = self.unread_bytes.min(RESPONSE_CHUNK_BYTES);
        let mut chunk = vec![0; length as usize];
        front.read_exact(&mut chunk).await?;
        self.unread_bytes -= length;
        Ok(Some(chunk.into()))
    }
}

/// Makes the HTTP response for a front's answer, with the status and the headers that `head`
/// implies. A status that is invalid or only informational becomes 502.
fn build_response(head: &ForwardedResponseHead, body: HttpResponseBody) -> HttpResponse {
    let (content_type, length) = match head.body_kind {
        ResponseBodyKind::Json(length) => ("application/json", Some(length)),
        ResponseBodyKind::Text(length) => ("text/plain; charset=utf-8", Some(length)),
        ResponseBodyKind::EventStream => ("text/event-stream", None),
    };
    let mut response = HttpResponse::new(body);
    *response.status_mut() = match StatusCode::from_u16(head.status) {
        Ok(status) if !status.is_informational() => status,
        _ => StatusCode::BAD_GATEWAY,
    };
    let headers = response.headers_mut();
    if length != Some(0) {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    }
    match length {
        Some(length) => headers.insert(CONTENT_LENGTH, length.into()),
        // Without this header, an nginx proxy would buffer the stream and hold progress events
        // back.
        None => headers.insert("x-accel-buffering", HeaderValue::from_static("no")),
    };
    response
}

/// Reads an HTTP request's whole body, within the limits on its size and its time.
async fn read_request_body(body: Incoming) -> Result<Vec<u8>, InvalidHttpRequest> {
    let too_large = || InvalidHttpRequest {
        status: StatusCode::PAYLOAD_TOO_LARGE,
        message: format!("The body is longer than the limit of {MAX_REQUEST_BODY_BYTES} bytes."),
    };
    if body.size_hint().lower() > MAX_REQUEST_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let reading = Limited::new(body, MAX_REQUEST_BODY_BYTES).collect();
    let bytes = match timeout(REQUEST_READ_TIMEOUT, reading).await {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(cause)) => return Err(bad_request(format!("The body cannot be read: {cause}."))),
        Err(_timed_out) => {
            return Err(InvalidHttpRequest {
                status: StatusCode::REQUEST_TIMEOUT,
                message: format!(
                    "The body did not arrive within {} s.",
                    REQUEST_READ_TIMEOUT.as_secs()
                ),
            });
        }
    };
    Ok(bytes.into())
}

/// Returns the names and values of the headers that MCP reads: `Content-Type` and `Mcp-*`.
/// A front gets no other header, so it never sees the caller's token.
fn select_mcp_headers(headers: &HeaderMap) -> Result<Vec<(String, String)>, InvalidHttpRequest> {
    let mut selected = Vec::new();
    for (name, value) in headers {
        let is_read_by_mcp = name == CONTENT_TYPE || name.as_str().starts_with("mcp-");
        if !is_read_by_mcp {
            continue;
        }
        let Ok(value) = value.to_str() else {
            return Err(bad_request(format!("The header {name} is not ASCII.")));
        };
        selected.push((name.to_string(), value.to_owned()));
    }
    Ok(selected)
}

/// Makes the error for a malformed HTTP request, which is answered with the status 400.
fn bad_request(message: String) -> InvalidHttpRequest {
    InvalidHttpRequest { status: StatusCode::BAD_REQUEST, message }
}
