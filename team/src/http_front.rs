//! How a caller's front answers the requests that the HTTP process forwards to it.
//!
//! For each token that the monitor accepts, it sends the front a new socket, whose other end goes
//! to the HTTP process. The front answers the requests on that socket one after another.

use std::{io, sync::Arc};

use http_body_util::{BodyExt, Full};
use hyper::{
    Request,
    body::{Body, Bytes},
    header::{CONTENT_TYPE, HOST},
};
use rmcp::{
    model::{CallToolResult, JsonRpcResponse, ServerJsonRpcMessage, ServerResult},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use shop_sql_console::printing::EXIT_SUCCESS;
use shop_sql_front::{
    calls::CallDispatcher,
    mcp::{self, McpRequestHandler},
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
        ForwardedRequest, ForwardedResponseHead, MAX_REQUEST_BODY_BYTES, MAX_REQUEST_HEADER_BYTES,
        REQUEST_READ_TIMEOUT, ResponseBodyKind,
    },
    link::{AsyncSocket, discard_finished_tasks},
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
    let calls = Arc::clone(calls);
    let make_handler = move || Ok(McpRequestHandler { calls: Arc::clone(&calls) });
    let service = Arc::new(McpHttpService::new(make_handler, Arc::default(), settings));

    let mut socket_tasks = JoinSet::new();
    loop {
        // The monitor's message is empty. Only the socket that is attached to it matters.
        let received =
            monitor.receive_from_monitor::<()>(&mut [0; FRAME_LENGTH_PREFIX_BYTES]).await;
        let Some(((), attached)) = received else { break };
        discard_finished_tasks(&mut socket_tasks);
        for descriptor in attached {
            let Ok(socket) = AsyncSocket::new(descriptor) else { continue };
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
async fn serve_request_socket(service: Arc<McpHttpService>, socket: AsyncSocket) -> io::Result<()> {
    // The front takes no request on this socket after the deadline, so that the socket cannot be
    // used for long after its token has expired.
    let deadline = Instant::now() + TOKEN_LEASE_DURATION + 2 * REQUEST_READ_TIMEOUT;
    while Instant::now() < deadline {
        let forwarded =
            timeout_at(deadline, socket.read_frame(MAX_FORWARDED_REQUEST_BYTES)).await??;
        let request = to_http_request(forwarded)?;
        let mut unexpected_byte = [0];
        let sent_body_kind = tokio::select! {
            biased;
            sent = answer_request(&service, request, &socket) => sent?,
            // Any input during a request, or the socket's end, cancels that request.
            _ = socket.read(&mut unexpected_byte) => break,
        };
        // An event stream has no length, so only closing the socket can mark its end.
        if matches!(sent_body_kind, ResponseBodyKind::EventStream) {
            break;
        }
    }
    Ok(())
}

/// Turns a request from the HTTP process into the HTTP POST request that the rmcp library takes.
fn to_http_request(forwarded: ForwardedRequest) -> io::Result<Request<Full<Bytes>>> {
    let mut request = Request::post("/mcp").header(HOST, "localhost");
    for (name, value) in forwarded.headers {
        request = request.header(name, value);
    }
    request.body(Full::new(Bytes::from(forwarded.body))).map_err(io::Error::other)
}

/// Runs one MCP request, and writes its response to the HTTP process. Returns which kind of body
/// the response had.
async fn answer_request(
    service: &McpHttpService,
    request: Request<Full<Bytes>>,
    socket: &AsyncSocket,
) -> io::Result<ResponseBodyKind> {
    let (head, body) = service.handle(request).await.into_parts();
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
    let message = add_structured_content(&message).unwrap_or_else(|| message.into());
    let is_json = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let length = message.len() as u64;
    let body_kind =
        if is_json { ResponseBodyKind::Json(length) } else { ResponseBodyKind::Text(length) };
    let encoded_head = frame::encode_frame(&ForwardedResponseHead { status, body_kind });
    socket.write_all(&[encoded_head, message].concat()).await?;
    Ok(body_kind)
}

/// Writes each server-sent event of a response's `body` to the HTTP process, as the event occurs.
async fn write_event_stream(
    mut body: impl Body<Data = Bytes, Error: Send> + Unpin,
    socket: &AsyncSocket,
) -> io::Result<()> {
    loop {
        let next_part = body.frame().await;
        let Some(Ok(part)) = next_part else { return Ok(()) };
        let Ok(event) = part.into_data() else { return Ok(()) };
        match event.strip_prefix(EVENT_DATA_PREFIX).and_then(add_structured_content) {
            Some(line) => socket.write_all(&[EVENT_DATA_PREFIX, &line, b"\n"].concat()).await?,
            None => socket.write_all(&event).await?,
        }
    }
}

/// If a JSON-RPC message is a tool's result, encodes it again as it is sent on stdio, which adds
/// its `structuredContent`. Returns `None` for any other message.
fn add_structured_content(message: &[u8]) -> Option<Vec<u8>> {
    let response: JsonRpcResponse<CallToolResult> = serde_json::from_slice(message).ok()?;
    let is_tool_result = !response.result.content.is_empty();
    if !is_tool_result {
        return None;
    }
    let result = ServerResult::CallToolResult(response.result);
    Some(mcp::encode_message_line(&ServerJsonRpcMessage::response(result, response.id)))
}
