//! A message as a line. A tool's answer is checked JSON already, so it is copied in as
//! `structuredContent`: parsing it into a tree for rmcp to encode again would reorder its keys.

use rmcp::model::{CallToolResult, JsonRpcResponse, ServerJsonRpcMessage, ServerResult};
use serde::{Serialize, Serializer};
use shop_sql_messages::json::write_json;

#[derive(Serialize)]
struct Answered<'a> {
    #[serde(flatten)]
    result: &'a CallToolResult,
    #[serde(rename = "structuredContent", serialize_with = "as_bytes")]
    json: &'a str,
}

fn as_bytes<S: Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(json.as_bytes())
}

pub fn encode(message: &ServerJsonRpcMessage) -> Vec<u8> {
    let mut line = Vec::with_capacity(256);
    match with_structured_content(message) {
        Some(response) => {
            // The answer comes twice, once with its quotes escaped.
            line.reserve(256 + response.result.json.len() * 5 / 2);
            write_json(&mut line, &response);
        }
        None => write_json(&mut line, message),
    }
    line.push(b'\n');
    line
}

/// None unless the message is a tool's answer.
fn with_structured_content(
    message: &ServerJsonRpcMessage,
) -> Option<JsonRpcResponse<Answered<'_>>> {
    let ServerJsonRpcMessage::Response(response) = message else { return None };
    let ServerResult::CallToolResult(result) = &response.result else { return None };
    if result.is_error == Some(true) {
        return None;
    }
    let json = &result.content.first()?.as_text()?.text;
    Some(JsonRpcResponse {
        jsonrpc: response.jsonrpc,
        id: response.id.clone(),
        result: Answered { result, json },
    })
}
