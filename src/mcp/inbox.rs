//! From the host's lines to messages. A line that is none gets an error, and the next is read.

use std::{sync::Arc, time::Duration};

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ErrorData, InitializeRequest, JsonRpcRequest, RequestId,
    ServerJsonRpcMessage,
};
use serde::Deserialize;
use serde_json::{Value, json};
use shop_sql_wire::failure::cut;
use tokio::time::timeout;

use super::{
    lines::{Line, Lines},
    outbox::{MAX_UNSENT_BYTES, Outbox},
};

const HANG_UP_CHECK: Duration = Duration::from_millis(100);
const MAX_CAUSE_BYTES: usize = 300;

/// A call's arguments travel beside it, so that even ones that are no object reach the audit log.
#[derive(Clone)]
pub struct Arguments(pub Value);

pub struct Inbox {
    lines: Lines,
    outbox: Arc<Outbox>,
}

impl Inbox {
    pub fn new(lines: Lines, outbox: Arc<Outbox>) -> Self {
        Self { lines, outbox }
    }

    /// None once the host has left. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            while timeout(HANG_UP_CHECK, self.outbox.drained_to(MAX_UNSENT_BYTES)).await.is_err() {
                if self.lines.input.has_hung_up() {
                    return None;
                }
            }
            let line = self.lines.next().await?;
            match parse(&line, self.lines.limit) {
                Ok(None) => {}
                Ok(message) => return message,
                Err(error) => self.outbox.send(&ServerJsonRpcMessage::error(error, id_in(&line.bytes))),
            }
        }
    }
}

/// None for what needs neither handling nor a reply.
fn parse(line: &Line, limit: usize) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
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
    let because = |what: &str, cause: serde_json::Error| cut(&format!("{what}: {cause}"), MAX_CAUSE_BYTES);
    let mut message: Value = serde_json::from_slice(bytes)
        .map_err(|cause| ErrorData::parse_error(because("The line is not JSON", cause), None))?;
    let Some(fields) = message.as_object_mut() else {
        return Err(ErrorData::invalid_request(
            "Send one JSON object on each line. Batches are not supported.",
            None,
        ));
    };
    // This server asks nothing, and rmcp ends a session that opens with a response.
    if !fields.contains_key("method") && (fields.contains_key("result") || fields.contains_key("error")) {
        return Ok(None);
    }
    // Hosts send null for what they mean to leave out.
    fields.retain(|name, value| name != "params" || !value.is_null());
    if let Some(Value::Object(params)) = fields.get_mut("params") {
        params.retain(|_, value| !value.is_null());
    }
    if !fields.contains_key("id") {
        return Ok(ClientJsonRpcMessage::deserialize(message).ok());
    }
    // Some by their own type, which names what is wrong and is quicker than trying each kind of request.
    let invalid = |cause| ErrorData::invalid_params(because("The request is malformed", cause), None);
    if message["method"] == "tools/call" {
        let arguments = message["params"].as_object_mut().and_then(|params| params.remove("arguments"));
        let mut call = JsonRpcRequest::<CallToolRequest>::deserialize(message).map_err(invalid)?;
        call.request.extensions.insert(Arguments(arguments.unwrap_or_else(|| json!({}))));
        return Ok(Some(ClientJsonRpcMessage::request(call.request.into(), call.id)));
    }
    if message["method"] == "initialize" {
        let hello = JsonRpcRequest::<InitializeRequest>::deserialize(message).map_err(invalid)?;
        return Ok(Some(ClientJsonRpcMessage::request(hello.request.into(), hello.id)));
    }
    let request = ClientJsonRpcMessage::deserialize(message);
    request
        .map(Some)
        .map_err(|cause| ErrorData::invalid_request(because("The message is not a request", cause), None))
}

/// The id of a request that could not be read whole, so that the host does not wait for it in vain.
fn id_in(line: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Addressed {
        id: RequestId,
    }
    let line = String::from_utf8_lossy(line);
    let before_params = line.split_once(r#""params""#).map(|(start, _)| format!(r#"{start}"":0}}"#));
    let at_the_end = line.rfind(r#""id""#).map(|at| format!("{{{}", &line[at..]));
    let mut objects = [Some(line.to_string()), before_params, at_the_end].into_iter().flatten();
    objects.find_map(|object| serde_json::from_str::<Addressed>(&object).ok()).map(|addressed| addressed.id)
}
