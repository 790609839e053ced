//! Parses a line from the host as JSON, and decodes that JSON as a JSON-RPC message. Each failure
//! is the JSON-RPC error to reply with.

use std::fmt::Display;

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ErrorData, InitializeRequest, JsonRpcRequest, RequestId,
};
use serde::Deserialize;
use serde_json::{Value, json};
use shop_sql_messages::failure::truncate_with_mark;

use super::lines::HostInputLine;

/// The longest text of an error about a malformed message. A longer text is truncated, since a
/// parser's error can quote the host's input.
const MAX_DECODING_ERROR_BYTES: usize = 300;

/// The `arguments` of a `tools/call` request, as the host sent them. They are carried beside rmcp's
/// request type, which takes only an object, so that arguments of any JSON type reach the audit
/// log.
#[derive(Clone)]
pub struct RawToolArguments(pub Value);

/// Parses one line from the host as JSON, ignoring a byte order mark. Returns `None` for a blank
/// line.
pub fn parse_line_as_json(
    line: &HostInputLine,
    max_line_bytes: usize,
) -> Result<Option<Value>, ErrorData> {
    if line.is_too_long {
        let cause = format!("The message is longer than the limit of {max_line_bytes} bytes.");
        return Err(ErrorData::invalid_request(cause, None));
    }
    parse_json(&line.bytes, "The line is not JSON")
}

/// Parses bytes from the host as JSON, ignoring a byte order mark. Returns `None` if they are only
/// white space. The error's text starts with `error_summary`.
pub fn parse_json(bytes: &[u8], error_summary: &str) -> Result<Option<Value>, ErrorData> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    if bytes.is_empty() {
        return Ok(None);
    }
    match serde_json::from_slice(bytes) {
        Ok(json) => Ok(Some(json)),
        Err(cause) => Err(ErrorData::parse_error(bounded_error_text(error_summary, cause), None)),
    }
}

/// Decodes JSON from the host as a request or a notification. Returns `None` for a message that
/// needs neither handling nor a reply: a response, or a notification that cannot be decoded.
pub fn decode_message(mut message: Value) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
    // This server sends the host no requests, so it has no use for a response.
    if is_json_rpc_response(&message) {
        return Ok(None);
    }
    if let Err(cause) = check_json_rpc_envelope(&message) {
        let text = bounded_error_text("The message is not a request", cause);
        return Err(ErrorData::invalid_request(text, None));
    }
    remove_null_params(&mut message);
    let is_notification = message.get("id").is_none();
    if is_notification {
        return Ok(ClientJsonRpcMessage::deserialize(message).ok());
    }
    check_request_params(&message).map_err(malformed_request_error)?;
    let request = decode_request(message).map_err(malformed_request_error)?;
    Ok(Some(request))
}

/// Whether a JSON-RPC message is a response, which has a `result` or an `error` and no `method`.
fn is_json_rpc_response(message: &Value) -> bool {
    let has_outcome = message.get("result").is_some() || message.get("error").is_some();
    has_outcome && message.get("method").is_none()
}

/// Checks that a message is a JSON object with a valid `jsonrpc`, `method` and, if it has one,
/// `id`. The error says which is wrong.
fn check_json_rpc_envelope(message: &Value) -> Result<(), &'static str> {
    if !message.is_object() {
        Err("it must be a JSON object")
    } else if message["jsonrpc"] != "2.0" {
        Err(r#"jsonrpc must be "2.0""#)
    } else if message.get("id").is_some() && request_id_of(message).is_none() {
        Err("id must be a string or an integer")
    } else if !message["method"].is_string() {
        Err("method must be a string")
    } else {
        Ok(())
    }
}

/// Removes a message's `params` if it is null, and otherwise each null member of `params`. Hosts
/// send null for what they mean to leave out.
fn remove_null_params(message: &mut Value) {
    let Some(members) = message.as_object_mut() else { return };
    members.retain(|name, value| name != "params" || !value.is_null());
    if let Some(Value::Object(params)) = members.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
}

/// Checks a request's `params` for the mistakes that the rmcp library would ignore, or would report
/// as an unknown method.
fn check_request_params(request: &Value) -> Result<(), &'static str> {
    let Some(params) = request.get("params") else { return Ok(()) };
    let is_list = request["method"].as_str().is_some_and(|method| method.ends_with("/list"));
    if !params.is_object() {
        Err("params must be an object")
    } else if params.get("_meta").is_some_and(|meta| !meta.is_object()) {
        Err("_meta must be an object")
    } else if is_list && params.get("cursor").is_some_and(|cursor| cursor != "") {
        Err("this server gave out no cursor, since each of its lists has one page")
    } else {
        Ok(())
    }
}

/// Decodes a JSON-RPC request into the rmcp library's type.
///
/// `tools/call` and `initialize` are decoded directly as their own types. That gives an error which
/// names what is wrong, and is quicker than trying each kind of request in turn.
fn decode_request(mut message: Value) -> serde_json::Result<ClientJsonRpcMessage> {
    if message["method"] == "tools/call" {
        let mut arguments = None;
        if let Some(params) = message["params"].as_object_mut() {
            arguments = params.remove("arguments");
        }
        let mut call = JsonRpcRequest::<CallToolRequest>::deserialize(message)?;
        call.request.extensions.insert(RawToolArguments(arguments.unwrap_or_else(|| json!({}))));
        return Ok(ClientJsonRpcMessage::request(call.request.into(), call.id));
    }
    if message["method"] == "initialize" {
        let initialize = JsonRpcRequest::<InitializeRequest>::deserialize(message)?;
        return Ok(ClientJsonRpcMessage::request(initialize.request.into(), initialize.id));
    }
    ClientJsonRpcMessage::deserialize(message)
}

/// Returns the JSON-RPC error for a request whose `params` are not what its method takes.
fn malformed_request_error(cause: impl Display) -> ErrorData {
    ErrorData::invalid_params(bounded_error_text("The request is malformed", cause), None)
}

/// Returns the text `summary: cause`, truncated to `MAX_DECODING_ERROR_BYTES`.
fn bounded_error_text(summary: &str, cause: impl Display) -> String {
    truncate_with_mark(&format!("{summary}: {cause}"), MAX_DECODING_ERROR_BYTES)
}

/// Returns the `id` of a JSON-RPC message, if it has one that is a string or an integer.
pub fn request_id_of(message: &Value) -> Option<RequestId> {
    RequestId::deserialize(message.get("id")?).ok()
}

/// Looks for the request's id in a line that is too long or is not valid JSON. An error reply that
/// has the id keeps the host from waiting for that request in vain.
pub fn recover_request_id(line: &[u8]) -> Option<RequestId> {
    let line = String::from_utf8_lossy(line);
    if let Some(id) = parse_id_of_object(&line) {
        return Some(id);
    }
    // The id may come before `params`. The start of the line is then made a whole object by closing
    // it with a dummy member.
    if let Some((start, _)) = line.split_once(r#""params""#)
        && let Some(id) = parse_id_of_object(&format!(r#"{start}"":0}}"#))
    {
        return Some(id);
    }
    // The id may come after `params`. The end of the line is then made a whole object by opening it
    // with a brace.
    let id_position = line.rfind(r#""id""#)?;
    parse_id_of_object(&format!("{{{}", &line[id_position..]))
}

/// Parses JSON text as an object, and returns its JSON-RPC `id` without decoding its other members.
fn parse_id_of_object(json: &str) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct ObjectWithRequestId {
        id: RequestId,
    }
    let object: ObjectWithRequestId = serde_json::from_str(json).ok()?;
    Some(object.id)
}
