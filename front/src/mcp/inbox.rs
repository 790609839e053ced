//! From the host's lines to messages. A line that is none gets an error, and the next is read.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, ProtocolVersion,
    ServerJsonRpcMessage,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    batches::{Batch, Batches},
    decoding::{id_in, id_of, json_in, message_in},
    lines::{Line, Lines},
    outbox::{MAX_UNSENT_BYTES, Outbox},
};

const HANG_UP_CHECK: Duration = Duration::from_millis(100);
/// Earlier revisions do not define batches, and later ones forbid them.
const WITH_BATCHES: ProtocolVersion = ProtocolVersion::V_2025_03_26;

pub struct Inbox {
    lines: Lines,
    outbox: Arc<Outbox>,
    batches: Arc<Batches>,
    takes_batches: bool,
    /// Read, and not yet passed on.
    ready: VecDeque<ClientJsonRpcMessage>,
}

impl Inbox {
    pub fn new(lines: Lines, outbox: Arc<Outbox>, batches: Arc<Batches>) -> Self {
        Self { lines, outbox, batches, takes_batches: false, ready: VecDeque::new() }
    }

    /// None once the host has left. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(message) = self.ready.pop_front() {
                self.note(&message);
                return Some(message);
            }
            while timeout(HANG_UP_CHECK, self.outbox.drained_to(MAX_UNSENT_BYTES)).await.is_err() {
                if self.lines.input.has_hung_up() {
                    return None;
                }
            }
            let line = self.lines.next().await?;
            self.take_line(&line);
        }
    }

    fn take_line(&mut self, line: &Line) {
        let (id, taken) = match json_in(line, self.lines.limit) {
            Ok(None) => return,
            Ok(Some(Value::Array(members))) => (None, self.take_batch(members)),
            Ok(Some(json)) => {
                (id_of(&json), message_in(json).map(|message| self.ready.extend(message)))
            }
            Err(error) => (id_in(&line.bytes), Err(error)),
        };
        if let Err(error) = taken {
            self.outbox.send(&ServerJsonRpcMessage::error(error, id));
        }
    }

    fn take_batch(&mut self, members: Vec<Value>) -> Result<(), ErrorData> {
        if !self.takes_batches {
            let cause = format!(
                "Send one JSON object on each line. Only revision {WITH_BATCHES} has batches."
            );
            return Err(ErrorData::invalid_request(cause, None));
        }
        if members.is_empty() {
            return Err(ErrorData::invalid_request("The batch is empty.", None));
        }
        self.batches.check_room_for(members.len())?;
        let mut batch = Batch::default();
        for member in members {
            let id = id_of(&member);
            if let Err(error) = self.take_member(member, &mut batch) {
                batch.add_reply(&ServerJsonRpcMessage::error(error, id));
            }
        }
        self.batches.start(batch);
        Ok(())
    }

    fn take_member(&mut self, member: Value, batch: &mut Batch) -> Result<(), ErrorData> {
        if member["method"] == "initialize" {
            return Err(ErrorData::invalid_request("initialize cannot be part of a batch.", None));
        }
        let message = message_in(member)?;
        if let Some(ClientJsonRpcMessage::Request(request)) = &message {
            self.batches.add_request(batch, &request.id)?;
        }
        self.ready.extend(message);
        Ok(())
    }

    /// What a message means for batches.
    fn note(&mut self, message: &ClientJsonRpcMessage) {
        if let ClientJsonRpcMessage::Request(request) = message
            && let ClientRequest::InitializeRequest(hello) = &request.request
        {
            // The server agrees to every revision that it knows.
            self.takes_batches = hello.params.protocol_version == WITH_BATCHES;
        }
        if let ClientJsonRpcMessage::Notification(notification) = message
            && let ClientNotification::CancelledNotification(cancelled) = &notification.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.batches.cancel(id);
        }
    }
}
