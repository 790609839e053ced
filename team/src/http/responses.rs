//! Builds the HTTP responses that the HTTP process makes by itself, without a caller's front.

use std::io;

use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    StatusCode,
    body::Bytes,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde_json::json;

/// The error code in the HTTP process's own JSON-RPC errors. It is the first of the codes that
/// JSON-RPC leaves to servers.
const JSON_RPC_SERVER_ERROR: i32 = -32000;

/// The body of an HTTP response, either held in memory or streamed from a caller's front.
pub type HttpResponseBody = UnsyncBoxBody<Bytes, io::Error>;

/// An HTTP response that the HTTP process sends to a client.
pub type HttpResponse = hyper::Response<HttpResponseBody>;

/// Makes an HTTP response's body from bytes that are all in memory.
pub fn body_from_bytes(bytes: impl Into<Bytes>) -> HttpResponseBody {
    Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync()
}

/// Makes an HTTP response with this status and no body.
pub fn empty_response(status: StatusCode) -> HttpResponse {
    let mut response = HttpResponse::new(body_from_bytes(Bytes::new()));
    *response.status_mut() = status;
    response
}

/// Makes an HTTP response with this status, and with `json` as its body.
pub fn json_response(status: StatusCode, json: String) -> HttpResponse {
    let mut response = HttpResponse::new(body_from_bytes(json));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Makes an HTTP response with this status, whose body is a JSON-RPC error with `message`.
pub fn error_response(status: StatusCode, message: &str) -> HttpResponse {
    let error = json!({ "code": JSON_RPC_SERVER_ERROR, "message": message });
    json_response(status, json!({ "jsonrpc": "2.0", "id": null, "error": error }).to_string())
}

/// Adds a header to an HTTP response. A value that HTTP does not allow is left out.
pub fn add_header(response: &mut HttpResponse, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().append(name, value);
    }
}
