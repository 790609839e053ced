//! Decodes the body of an HTTP request by the same rules as a line on stdio.
//!
//! rmcp's HTTP server takes only bytes, and is stricter than `decoding.rs`. So the decoded message
//! is encoded again for it, and a tool's arguments travel beside those bytes, whatever their type.

use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ErrorData, RequestId};
use serde_json::Value;

use super::decoding::{
    RawToolArguments, decode_message, parse_json, recover_request_id, request_id_of,
};

/// What the body of an HTTP request holds.
pub enum DecodedHttpBody {
    /// A request or a notification.
    Message {
        /// The message in the form that rmcp takes, without a tool's arguments.
        json: Vec<u8>,
        /// The arguments of a `tools/call`. The handler looks for them among the extensions of the
        /// HTTP request.
        arguments: Option<RawToolArguments>,
    },
    /// A message that needs neither handling nor a reply.
    Ignored,
    /// Anything else, as the error to reply with, and the request's id if that could be found.
    Malformed(ErrorData, Option<RequestId>),
}

/// Decodes the body of an HTTP request. Unless `can_send_progress`, a request for progress
/// notifications is dropped, so that the reply is one JSON document and never a stream.
pub fn decode_http_body(body: &[u8], can_send_progress: bool) -> DecodedHttpBody {
    let mut json = match parse_json(body, "The body is not JSON") {
        Ok(Some(Value::Array(_))) => {
            let cause = "Send one JSON object in each request, and not a batch.";
            return DecodedHttpBody::Malformed(ErrorData::invalid_request(cause, None), None);
        }
        Ok(Some(json)) => json,
        Ok(None) => {
            let error = ErrorData::parse_error("The body is empty.", None);
            return DecodedHttpBody::Malformed(error, None);
        }
        Err(error) => return DecodedHttpBody::Malformed(error, recover_request_id(body)),
    };
    if !can_send_progress {
        remove_progress_token(&mut json);
    }
    let id = request_id_of(&json);
    match decode_message(json) {
        Ok(Some(mut message)) => {
            let arguments = take_tool_arguments(&mut message);
            let json = serde_json::to_vec(&message).expect("a decoded message encodes");
            DecodedHttpBody::Message { json, arguments }
        }
        Ok(None) => DecodedHttpBody::Ignored,
        Err(error) => DecodedHttpBody::Malformed(error, id),
    }
}

/// Removes the key by which a request asks for progress notifications, if it has that key.
fn remove_progress_token(message: &mut Value) {
    if let Some(Value::Object(meta)) = message.pointer_mut("/params/_meta") {
        meta.remove("progressToken");
    }
}

/// Takes the arguments out of a decoded message, if the message is a `tools/call`.
fn take_tool_arguments(message: &mut ClientJsonRpcMessage) -> Option<RawToolArguments> {
    let ClientJsonRpcMessage::Request(request) = message else { return None };
    let ClientRequest::CallToolRequest(call) = &mut request.request else { return None };
    call.extensions.remove()
}
