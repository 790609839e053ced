//! Turns the host's lines into JSON-RPC messages for rmcp. A line that is not a valid message gets
//! an error reply, and reading goes on with the next line.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, ProtocolVersion, RequestId,
    ServerJsonRpcMessage,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    batches::{PendingBatch, ReplyBatcher},
    decoding::{decode_message, parse_line_as_json, recover_request_id, request_id_of},
    lines::{HostInputLine, HostLineReader},
    outbox::{MAX_UNSENT_BYTES, Outbox},
};

/// How often the server checks whether the host has hung up, while it reads no input because the
/// host is not reading its replies.
const HANG_UP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The only revision of MCP that has JSON-RPC batches. Earlier revisions do not define them, and
/// later ones forbid them.
const MCP_REVISION_WITH_BATCHES: ProtocolVersion = ProtocolVersion::V_2025_03_26;

/// Reads and decodes the messages that the MCP host sends, and answers the malformed ones itself.
pub struct Inbox {
    line_reader: HostLineReader,
    outbox: Arc<Outbox>,
    batcher: Arc<ReplyBatcher>,
    /// Whether the host's `initialize` request chose the revision of MCP that has JSON-RPC batches.
    accepts_batches: bool,
    /// The messages that have been decoded from the host's input, but not yet passed to rmcp.
    decoded_messages: VecDeque<ClientJsonRpcMessage>,
}

impl Inbox {
    /// Makes an inbox that reads from `line_reader`, and sends its error replies through `outbox`.
    pub fn new(
        line_reader: HostLineReader,
        outbox: Arc<Outbox>,
        batcher: Arc<ReplyBatcher>,
    ) -> Self {
        Self {
            line_reader,
            outbox,
            batcher,
            accepts_batches: false,
            decoded_messages: VecDeque::new(),
        }
    }

    /// Returns the host's next valid message, or `None` once the host has disconnected. No message
    /// is lost if the future is dropped before it completes.
    pub async fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let decoded = self.decoded_messages.pop_front();
            if let Some(message) = decoded {
                self.update_batching_for(&message);
                return Some(message);
            }
            let is_connected = self.wait_for_host_to_read_replies().await;
            if !is_connected {
                return None;
            }
            let line = self.line_reader.next_line().await?;
            self.decode_line(&line);
        }
    }

    /// Waits until the replies that the host has not read are within their limit. Returns false if
    /// the host hangs up meanwhile.
    async fn wait_for_host_to_read_replies(&self) -> bool {
        loop {
            let backlog_is_cleared = self.outbox.wait_until_unsent_at_most(MAX_UNSENT_BYTES);
            let waited = timeout(HANG_UP_CHECK_INTERVAL, backlog_is_cleared).await;
            if waited.is_ok() {
                return true;
            }
            if self.line_reader.host_has_hung_up() {
                return false;
            }
        }
    }

    /// Queues the message or the batch of messages on one line from the host. Sends an error reply
    /// if the line holds neither.
    fn decode_line(&mut self, line: &HostInputLine) {
        match parse_line_as_json(line, self.line_reader.max_line_bytes()) {
            Ok(None) => {}
            Ok(Some(Value::Array(members))) => {
                let decoded = self.decode_batch(members);
                if let Err(error) = decoded {
                    self.send_error_reply(error, None);
                }
            }
            Ok(Some(json)) => {
                let id = request_id_of(&json);
                match decode_message(json) {
                    Ok(Some(message)) => self.decoded_messages.push_back(message),
                    Ok(None) => {}
                    Err(error) => self.send_error_reply(error, id),
                }
            }
            Err(error) => self.send_error_reply(error, recover_request_id(&line.bytes)),
        }
    }

    /// Queues the messages of a JSON-RPC batch, and starts collecting their replies. A malformed
    /// member gets an error among those replies. Fails if the batch is refused as a whole.
    fn decode_batch(&mut self, members: Vec<Value>) -> Result<(), ErrorData> {
        if !self.accepts_batches {
            let cause = format!(
                "Send one JSON object on each line. \
                 Only revision {MCP_REVISION_WITH_BATCHES} has batches."
            );
            return Err(ErrorData::invalid_request(cause, None));
        }
        if members.is_empty() {
            return Err(ErrorData::invalid_request("The batch is empty.", None));
        }
        self.batcher.check_room_for_batch(members.len())?;
        let mut batch = PendingBatch::default();
        for member in members {
            let id = request_id_of(&member);
            let decoded = self.decode_batch_member(member, &mut batch);
            if let Err(error) = decoded {
                batch.add_reply(&ServerJsonRpcMessage::error(error, id));
            }
        }
        self.batcher.register_batch(batch);
        Ok(())
    }

    /// Queues one message of a JSON-RPC batch. If the message is a request, makes `batch` wait for
    /// its reply.
    fn decode_batch_member(
        &mut self,
        member: Value,
        batch: &mut PendingBatch,
    ) -> Result<(), ErrorData> {
        if member["method"] == "initialize" {
            return Err(ErrorData::invalid_request("initialize cannot be part of a batch.", None));
        }
        let Some(message) = decode_message(member)? else { return Ok(()) };
        if let ClientJsonRpcMessage::Request(request) = &message {
            self.batcher.add_request_to_batch(batch, &request.id)?;
        }
        self.decoded_messages.push_back(message);
        Ok(())
    }

    /// Applies a message's effect on JSON-RPC batches. An `initialize` request decides whether
    /// batches are accepted, and a cancellation ends a batch's wait for that request.
    fn update_batching_for(&mut self, message: &ClientJsonRpcMessage) {
        if let ClientJsonRpcMessage::Request(request) = message
            && let ClientRequest::InitializeRequest(initialize) = &request.request
        {
            // The server agrees to every revision of MCP that it knows, so the requested revision
            // is the one in force.
            self.accepts_batches = initialize.params.protocol_version == MCP_REVISION_WITH_BATCHES;
        }
        if let ClientJsonRpcMessage::Notification(notification) = message
            && let ClientNotification::CancelledNotification(cancelled) = &notification.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.batcher.forget_cancelled_request(id);
        }
    }

    fn send_error_reply(&self, error: ErrorData, id: Option<RequestId>) {
        self.outbox.send_message(&ServerJsonRpcMessage::error(error, id));
    }
}
