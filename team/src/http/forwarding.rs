//! Passes an admitted request to its caller's front, and that one's reply back.

use std::{io, sync::Arc};

use futures_util::stream;
use http_body_util::{
    BodyExt, Full, LengthLimitError, Limited, StreamBody, combinators::UnsyncBoxBody,
};
use hyper::{
    Request, StatusCode,
    body::{Body, Bytes, Frame, Incoming},
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde_json::json;
use tokio::time::timeout;

use super::{
    admissions::{Admitted, Share},
    connections::Connection,
};
use crate::forwarded::{Content, Forwarded, Head, MAX_BODY_BYTES, TIME_TO_SEND};

const CHUNK_BYTES: u64 = 64 << 10;
const MAX_HEAD_FRAME_BYTES: usize = 32;
/// JSON-RPC's first code for a server's own errors.
const SERVER_ERROR: i32 = -32000;

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub fn whole(status: StatusCode, json: String) -> Response {
    let mut response = Response::new(Full::from(json).map_err(io::Error::other).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn error(status: StatusCode, message: &str) -> Response {
    whole(
        status,
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": SERVER_ERROR, "message": message } })
            .to_string(),
    )
}

/// The error is the reply to a request that is malformed or past a limit.
pub async fn forward(
    request: Request<Incoming>,
    admitted: Admitted,
    share: Share,
    connection: &Arc<Connection>,
) -> Result<Response, Response> {
    let busy = connection.busy();
    let forwarded = read(request).await.map_err(|(status, message)| error(status, &message))?;
    let reply = async {
        admitted.front.send(&forwarded).await?;
        drop(forwarded);
        let Head { status, content } = admitted.front.frame(MAX_HEAD_FRAME_BYTES).await?;
        let body = match content {
            Content::Json(length) | Content::Text(length) if length <= CHUNK_BYTES => {
                let mut all = vec![0; length as usize];
                admitted.front.fill(&mut all).await?;
                connection.replace_admitted(Some(admitted));
                Full::from(all).map_err(io::Error::other).boxed_unsync()
            }
            _ => streamed(admitted, (share, busy)),
        };
        io::Result::Ok(with_head(status, content, body))
    };
    let message = "The caller's front ended before it answered. Send the request again; the service's stderr has any cause.";
    Ok(reply.await.unwrap_or_else(|_| error(StatusCode::SERVICE_UNAVAILABLE, message)))
}

/// `held` lives for as long as the body does.
fn streamed(admitted: Admitted, held: impl Send + 'static) -> UnsyncBoxBody<Bytes, io::Error> {
    let chunks = stream::try_unfold((admitted, held), |(admitted, held)| async move {
        let mut chunk = vec![0; CHUNK_BYTES as usize];
        let read = admitted.front.read(&mut chunk).await?;
        chunk.truncate(read);
        Ok((read > 0).then(|| (Frame::data(Bytes::from(chunk)), (admitted, held))))
    });
    StreamBody::new(chunks).boxed_unsync()
}

fn with_head(status: u16, content: Content, body: UnsyncBoxBody<Bytes, io::Error>) -> Response {
    let (kind, length) = match content {
        Content::Json(length) => ("application/json", Some(length)),
        Content::Text(length) => ("text/plain; charset=utf-8", Some(length)),
        Content::Events => ("text/event-stream", None),
    };
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(status)
        .ok()
        .filter(|status| !status.is_informational())
        .unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = response.headers_mut();
    headers.extend((length != Some(0)).then_some((CONTENT_TYPE, HeaderValue::from_static(kind))));
    match length {
        Some(length) => headers.insert(CONTENT_LENGTH, length.into()),
        // Without this, nginx holds progress back.
        None => headers.insert("x-accel-buffering", HeaderValue::from_static("no")),
    };
    response
}

async fn read(request: Request<Incoming>) -> Result<Forwarded, (StatusCode, String)> {
    let (head, body) = request.into_parts();
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The body is longer than the limit of {MAX_BODY_BYTES} bytes."),
        )
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let late = |_| {
        (
            StatusCode::REQUEST_TIMEOUT,
            format!("The body did not arrive within {} s.", TIME_TO_SEND.as_secs()),
        )
    };
    let bytes = match timeout(TIME_TO_SEND, Limited::new(body, MAX_BODY_BYTES).collect())
        .await
        .map_err(late)?
    {
        Ok(all) => all.to_bytes(),
        Err(cause) if cause.is::<LengthLimitError>() => return Err(too_large()),
        Err(cause) => {
            return Err((StatusCode::BAD_REQUEST, format!("The body cannot be read: {cause}.")));
        }
    };
    let body = String::from_utf8(bytes.into())
        .map_err(|cause| (StatusCode::BAD_REQUEST, format!("The body is not JSON: {cause}.")))?;
    let is_mcps = |name: &HeaderName| {
        name == ACCEPT || name == CONTENT_TYPE || name.as_str().starts_with("mcp-")
    };
    let headers = head.headers.iter().filter(|(name, _)| is_mcps(name));
    let headers = headers.map(|(name, value)| match value.to_str() {
        Ok(value) => Ok((name.to_string(), value.into())),
        Err(_) => Err((StatusCode::BAD_REQUEST, format!("The header {name} is not ASCII."))),
    });
    Ok(Forwarded { headers: headers.collect::<Result<_, _>>()?, body })
}
