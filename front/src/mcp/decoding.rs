//! From a line to JSON, and from JSON to a message, or to the JSON-RPC error that says why it is none.

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ErrorData, InitializeRequest, JsonRpcRequest, RequestId,
};
use serde::Deserialize;
use serde_json::{Value, json};
use shop_sql_messages::failure::cut;

use super::lines::Line;

const MAX_CAUSE_BYTES: usize = 300;

/// A call's arguments travel beside it, so that even ones that are no object reach the audit log.
#[derive(Clone)]
pub struct Arguments(pub Value);

/// None for an empty line.
pub fn json_in(line: &Line, limit: usize) -> Result<Option<Value>, ErrorData> {
    if line.too_long {
        return Err(ErrorData::invalid_request(
            format!("The message is longer than the limit of {limit} bytes."),
            None,
        ));
    }
    let bytes = line.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line.bytes).trim_ascii();
    if bytes.is_empty() {
        return Ok(None);
    }
    let parsed = serde_json::from_slice(bytes).map(Some);
    parsed.map_err(|cause| ErrorData::parse_error(because("The line is not JSON", cause), None))
}

/// None for what needs neither handling nor a reply.
pub fn message_in(mut message: Value) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
    // This server asks nothing, so it expects no response.
    if message.get("method").is_none()
        && (message.get("result").is_some() || message.get("error").is_some())
    {
        return Ok(None);
    }
    let no_request =
        |cause| ErrorData::invalid_request(because("The message is not a request", cause), None);
    check_envelope(&message).map_err(|cause| no_request(cause.to_owned()))?;
    let fields = message.as_object_mut().expect("the envelope is an object");
    // Hosts send null for what they mean to leave out.
    fields.retain(|name, value| name != "params" || !value.is_null());
    if let Some(Value::Object(params)) = fields.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    if !fields.contains_key("id") {
        return Ok(ClientJsonRpcMessage::deserialize(message).ok());
    }
    let malformed =
        |cause| ErrorData::invalid_params(because("The request is malformed", cause), None);
    check_params(&message).map_err(|cause| malformed(cause.to_owned()))?;
    request_in(message).map(Some).map_err(|cause| malformed(cause.to_string()))
}

fn check_envelope(message: &Value) -> Result<(), &'static str> {
    if !message.is_object() {
        Err("it must be a JSON object")
    } else if message["jsonrpc"] != "2.0" {
        Err(r#"jsonrpc must be "2.0""#)
    } else if message.get("id").is_some() && id_of(message).is_none() {
        Err("id must be a string or an integer")
    } else if !message["method"].is_string() {
        Err("method must be a string")
    } else {
        Ok(())
    }
}

/// What rmcp would pass over, or take for an unknown method.
fn check_params(request: &Value) -> Result<(), &'static str> {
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

/// Some by their own type, which names what is wrong and is quicker than trying each kind of request.
fn request_in(mut message: Value) -> serde_json::Result<ClientJsonRpcMessage> {
    if message["method"] == "tools/call" {
        let arguments =
            message["params"].as_object_mut().and_then(|params| params.remove("arguments"));
        let mut call = JsonRpcRequest::<CallToolRequest>::deserialize(message)?;
        call.request.extensions.insert(Arguments(arguments.unwrap_or_else(|| json!({}))));
        return Ok(ClientJsonRpcMessage::request(call.request.into(), call.id));
    }
    if message["method"] == "initialize" {
        let hello = JsonRpcRequest::<InitializeRequest>::deserialize(message)?;
        return Ok(ClientJsonRpcMessage::request(hello.request.into(), hello.id));
    }
    ClientJsonRpcMessage::deserialize(message)
}

fn because(what: &str, cause: impl std::fmt::Display) -> String {
    cut(&format!("{what}: {cause}"), MAX_CAUSE_BYTES)
}

pub fn id_of(message: &Value) -> Option<RequestId> {
    RequestId::deserialize(message.get("id")?).ok()
}

/// The id of a request that could not be read whole, so that the host does not wait for it in vain.
pub fn id_in(line: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Addressed {
        id: RequestId,
    }
    let line = String::from_utf8_lossy(line);
    let before_params =
        line.split_once(r#""params""#).map(|(start, _)| format!(r#"{start}"":0}}"#));
    let at_the_end = line.rfind(r#""id""#).map(|at| format!("{{{}", &line[at..]));
    let mut objects = [Some(line.to_string()), before_params, at_the_end].into_iter().flatten();
    objects
        .find_map(|object| serde_json::from_str::<Addressed>(&object).ok())
        .map(|addressed| addressed.id)
}
