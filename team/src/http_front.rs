//! How a caller's front answers the requests that the HTTP process forwards to it.
//!
//! For each token that the monitor accepts, it sends the front a new socket, whose other end goes
//! to the HTTP process. The front answers the requests on that socket one after another.

use std::{io, sync::Arc};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request, StatusCode,
    body::{Body, Bytes},
    header::{ACCEPT, CONTENT_TYPE, HOST},
};
use rmcp::{
    model::{ErrorCode, ServerJsonRpcMessage},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde::{Deserialize, de::IgnoredAny};
use shop_sql_console::printing::EXIT_SUCCESS;
use shop_sql_front::{
    calls::CallDispatcher,
    mcp::{self, DecodedHttpBody, McpRequestHandler},
};
use shop_sql_ipc::{
    frame::{self, FRAME_LENGTH_PREFIX_BYTES},
    team::TOKEN_LEASE_DURATION,
};
use tokio::{
    task::JoinSet,
    time::{Instant, timeout_at},
};

use crate::{
    forwarded::{
        EventStreamPart, ForwardedRequest, ForwardedResponseHead, MAX_REQUEST_BODY_BYTES,
        MAX_REQUEST_HEADER_BYTES, REQUEST_READ_TIMEOUT, ResponseBodyKind,
    },
    link::{AsyncSocket, discard_finished_tasks},
    request_socket::RequestSocket,
};

/// The size of the largest encoded request that a front takes from the HTTP process. The headers
/// count twice, to leave room for their encoding.
const MAX_FORWARDED_REQUEST_BYTES: usize = 2 * MAX_REQUEST_HEADER_BYTES + MAX_REQUEST_BODY_BYTES;

/// The text with which a server-sent event's line of data starts.
const EVENT_DATA_PREFIX: &[u8] = b"data: ";

/// The rmcp library's server for MCP over HTTP, set up to keep no sessions.
type McpHttpService = StreamableHttpService<McpRequestHandler, NeverSessionManager>;

/// Serves the HTTP requests on each socket that the monitor sends. Returns the exit status once the
/// monitor has closed its channel and all open requests have been answered.
pub async fn serve_forwarded_requests(calls: &Arc<CallDispatcher>, monitor: &AsyncSocket) -> i32 {
    // The `Host` and `Origin` headers need no setting here, since the HTTP process has checked
    // them.
    let settings = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let handler = McpRequestHandler::new(Arc::clone(calls));
    let make_handler = move || Ok(handler.clone());
    let service = Arc::new(McpHttpService::new(make_handler, Arc::default(), settings));

    let mut socket_tasks = JoinSet::new();
    loop {
        // The monitor's message is empty. Only the socket that is attached to it matters.
        let received =
            monitor.receive_from_monitor::<()>(&mut [0; FRAME_LENGTH_PREFIX_BYTES]).await;
        let Some(((), attached)) = received else { break };
        discard_finished_tasks(&mut socket_tasks);
        for descriptor in attached {
            let Ok(socket) = RequestSocket::new(descriptor) else { continue };
            socket_tasks.spawn(serve_request_socket(Arc::clone(&service), socket));
        }
    }
    // A task that has failed or panicked concerns only its own socket, so its result is ignored.
    while !socket_tasks.is_empty() {
        socket_tasks.join_next().await;
    }
    EXIT_SUCCESS
}

/// Answers the requests on one socket from the HTTP process, one after another, until the socket is
/// closed or too old.
async fn serve_request_socket(
    service: Arc<McpHttpService>,
    mut socket: RequestSocket,
) -> io::Result<()> {
    // The front takes no request on this socket after the deadline, so that the socket cannot be
    // used for long after its token has expired.
    let deadline = Instant::now() + TOKEN_LEASE_DURATION + 2 * REQUEST_READ_TIMEOUT;
    while Instant::now() < deadline {
        let forwarded =
            timeout_at(deadline, socket.read_frame(MAX_FORWARDED_REQUEST_BYTES)).await??;
        let sent_body_kind = answer_request(&service, forwarded, &mut socket).await?;
        // The HTTP process does not use a socket again after an event stream.
        if matches!(sent_body_kind, ResponseBodyKind::EventStream) {
            break;
        }
    }
    Ok(())
}

/// Decodes one MCP request, runs it, and writes its response to the HTTP process. Returns which
/// kind of body the response had.
async fn answer_request(
    service: &McpHttpService,
    ForwardedRequest { headers, body, takes_event_stream }: ForwardedRequest,
    socket: &mut RequestSocket,
) -> io::Result<ResponseBodyKind> {
    let decoded = mcp::decode_http_body(&body, takes_event_stream);
    drop(body);
    match decoded {
        DecodedHttpBody::Message { json, arguments } => {
            let mut request = to_http_request(headers, json)?;
            if let Some(arguments) = arguments {
                request.extensions_mut().insert(arguments);
            }
            run_request(service, request, socket).await
        }
        DecodedHttpBody::Ignored => {
            let status = StatusCode::ACCEPTED.as_u16();
            write_whole_response(status, ResponseBodyKind::Json(0), Vec::new(), socket).await
        }
        DecodedHttpBody::Malformed(error, id) => {
            // Wrong parameters are an ordinary reply to a request, which clients look for only
            // under the status 200.
            let is_request = error.code == ErrorCode::INVALID_PARAMS;
            let status = if is_request { StatusCode::OK } else { StatusCode::BAD_REQUEST };
            let message = mcp::encode_message_line(&ServerJsonRpcMessage::error(error, id));
            let body_kind = ResponseBodyKind::Json(message.len() as u64);
            write_whole_response(status.as_u16(), body_kind, message, socket).await
        }
    }
}

/// Makes the HTTP POST request that the rmcp library takes. rmcp insists on one form of `Accept`,
/// and the HTTP process has judged the client's own.
fn to_http_request(
    headers: Vec<(String, String)>,
    body: Vec<u8>,
) -> io::Result<Request<Full<Bytes>>> {
    let mut request = Request::post("/mcp")
        .header(HOST, "localhost")
        .header(ACCEPT, "application/json, text/event-stream");
    for (name, value) in headers {
        request = request.header(name, value);
    }
    request.body(Full::new(Bytes::from(body))).map_err(io::Error::other)
}

/// Has rmcp run one request, and writes its response to the HTTP process. Returns which kind of
/// body the response had.
async fn run_request(
    service: &McpHttpService,
    request: Request<Full<Bytes>>,
    socket: &mut RequestSocket,
) -> io::Result<ResponseBodyKind> {
    let (head, body) = socket.run_unless_cancelled(service.handle(request)).await?.into_parts();
    let status = head.status.as_u16();
    let has_known_length = body.size_hint().exact().is_some();
    if !has_known_length {
        let body_kind = ResponseBodyKind::EventStream;
        socket.send_frame(&ForwardedResponseHead { status, body_kind }).await?;
        write_event_stream(body, socket).await?;
        return Ok(body_kind);
    }

    let Ok(collected) = body.collect().await;
    let message = collected.to_bytes();
    let message = mcp::add_structured_content(&message).unwrap_or_else(|| message.into());
    let is_json = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let length = message.len() as u64;
    let body_kind =
        if is_json { ResponseBodyKind::Json(length) } else { ResponseBodyKind::Text(length) };
    write_whole_response(status, body_kind, message, socket).await
}

/// Writes a response's head and its whole body to the HTTP process at once. Returns `body_kind`.
async fn write_whole_response(
    status: u16,
    body_kind: ResponseBodyKind,
    body: Vec<u8>,
    socket: &mut RequestSocket,
) -> io::Result<ResponseBodyKind> {
    let encoded_head = frame::encode_frame(&ForwardedResponseHead { status, body_kind });
    socket.write_all(&[encoded_head, body].concat()).await?;
    Ok(body_kind)
}

/// Writes each server-sent event of a response's `body` to the HTTP process, as the event occurs.
/// The stream is marked as complete only after the request's reply.
async fn write_event_stream(
    mut body: impl Body<Data = Bytes, Error: Send> + Unpin,
    socket: &mut RequestSocket,
) -> io::Result<()> {
    loop {
        let next_part = socket.run_unless_cancelled(body.frame()).await?;
        let Some(Ok(part)) = next_part else { return Err(io::ErrorKind::UnexpectedEof.into()) };
        let Ok(event) = part.into_data() else { continue };
        let message = event.strip_prefix(EVENT_DATA_PREFIX);
        let is_last = message.is_some_and(is_reply);
        let event = match message.and_then(mcp::add_structured_content) {
            Some(line) => [EVENT_DATA_PREFIX, &line, b"\n"].concat(),
            None => event.to_vec(),
        };
        socket.send_frame(&EventStreamPart::Event(event.len() as u64)).await?;
        socket.write_all(&event).await?;
        if is_last {
            return socket.send_frame(&EventStreamPart::End).await;
        }
    }
}

/// Returns whether a JSON-RPC message is a reply, which alone has no `method`.
fn is_reply(message: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Envelope {
        method: Option<IgnoredAny>,
    }
    serde_json::from_slice(message).is_ok_and(|envelope: Envelope| envelope.method.is_none())
}
