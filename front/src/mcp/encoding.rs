//! Encodes a JSON-RPC message to the host as one line.
//!
//! A tool's answer is sent twice, as text and as `structuredContent`. The answer has already been
//! checked to be one JSON object, so its bytes are copied in as `structuredContent`. Parsing it
//! into a tree for rmcp to encode again would reorder its keys.

use rmcp::model::{CallToolResult, JsonRpcResponse, ServerJsonRpcMessage, ServerResult};
use serde::{Deserialize, Serialize, Serializer, de::IgnoredAny};
use shop_sql_messages::json::write_json;

/// A successful tool result, with the answer's JSON repeated under MCP's key `structuredContent`.
#[derive(Serialize)]
struct ResultWithStructuredContent<'a> {
    #[serde(flatten)]
    result: &'a CallToolResult,
    #[serde(rename = "structuredContent", serialize_with = "serialize_as_raw_json")]
    answer_json: &'a str,
}

/// Serializes finished JSON text as bytes, which `write_json` copies into its output unchanged.
fn serialize_as_raw_json<S: Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(json.as_bytes())
}

/// Returns a JSON-RPC message as one line of JSON that ends in a line feed. A tool's successful
/// answer also gets its `structuredContent`.
pub fn encode_message_line(message: &ServerJsonRpcMessage) -> Vec<u8> {
    let mut line = Vec::new();
    match with_structured_content(message) {
        Some(response) => write_json(&mut line, &response),
        None => write_json(&mut line, message),
    }
    line.push(b'\n');
    line
}

/// If `encoded` is rmcp's own encoding of a tool's successful answer, returns the line that
/// `encode_message_line` gives for that answer. Returns `None` for any other message.
pub fn add_structured_content(encoded: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Response {
        #[serde(rename = "jsonrpc")]
        _version: IgnoredAny,
        #[serde(rename = "id")]
        _id: IgnoredAny,
        result: ToolResult,
    }
    #[derive(Deserialize)]
    struct ToolResult {
        content: [TextBlock; 1],
        #[serde(rename = "isError")]
        is_error: Option<bool>,
    }
    #[derive(Deserialize)]
    struct TextBlock {
        text: String,
    }

    let Response { result, .. } = serde_json::from_slice(encoded).ok()?;
    if result.is_error == Some(true) {
        return None;
    }
    // The result is the response's only member that is an object, so it is what these braces close.
    let unclosed = encoded.trim_ascii_end().strip_suffix(b"}}")?;
    let answer_json = result.content[0].text.as_bytes();
    Some([unclosed, br#","structuredContent":"#, answer_json, b"}}\n"].concat())
}

/// If `message` is a tool's successful answer, returns the same response with `structuredContent`
/// added. Returns `None` for any other message.
fn with_structured_content(
    message: &ServerJsonRpcMessage,
) -> Option<JsonRpcResponse<ResultWithStructuredContent<'_>>> {
    let ServerJsonRpcMessage::Response(response) = message else { return None };
    let ServerResult::CallToolResult(result) = &response.result else { return None };
    if result.is_error == Some(true) {
        return None;
    }
    let answer_json = &result.content.first()?.as_text()?.text;
    Some(JsonRpcResponse {
        jsonrpc: response.jsonrpc,
        id: response.id.clone(),
        result: ResultWithStructuredContent { result, answer_json },
    })
}

#[cfg(test)]
mod tests {
    use rmcp::model::{ContentBlock, RequestId};

    use super::*;

    #[test]
    fn an_encoded_answer_gets_the_line_that_stdio_sends_and_a_failure_gets_none() {
        let content = || vec![ContentBlock::text(r#"{"z":"}}\"\n","a":1}"#)];
        let response = |result| {
            let id = RequestId::String("}}".into());
            ServerJsonRpcMessage::response(ServerResult::CallToolResult(result), id)
        };
        let added = |message| add_structured_content(&serde_json::to_vec(message).unwrap());
        let answer = response(CallToolResult::success(content()));
        let failure = response(CallToolResult::error(content()));
        assert_eq!(added(&answer), Some(encode_message_line(&answer)));
        assert_eq!(added(&failure), None);
    }
}
