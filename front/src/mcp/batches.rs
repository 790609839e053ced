//! JSON-RPC batches, which one revision of MCP has. Their replies are held until all are there, and go out as one line.

use std::sync::{Arc, Mutex, MutexGuard};

use rmcp::model::{ErrorData, RequestId, ServerJsonRpcMessage};

use super::{encoding::encode, outbox::Outbox};

/// In all unanswered batches together. One slow call holds back its batch's replies, so this bounds the memory.
const MAX_MESSAGES: usize = 256;

/// Every message to the host passes through here.
pub struct Batches {
    outbox: Arc<Outbox>,
    open: Mutex<Vec<Batch>>,
}

#[derive(Default)]
pub struct Batch {
    awaited: Vec<RequestId>,
    replies: Vec<Vec<u8>>,
}

impl Batch {
    pub fn add_reply(&mut self, reply: &ServerJsonRpcMessage) {
        self.replies.push(encode(reply));
    }

    fn line(&self) -> Vec<u8> {
        let replies: Vec<&[u8]> = self.replies.iter().map(|line| line.trim_ascii_end()).collect();
        [b"[", &replies.join(&b',')[..], b"]\n"].concat()
    }
}

impl Batches {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, open: Mutex::default() }
    }

    pub fn check_room_for(&self, messages: usize) -> Result<(), ErrorData> {
        let held: usize =
            self.open().iter().map(|batch| batch.awaited.len() + batch.replies.len()).sum();
        if held + messages > MAX_MESSAGES {
            let cause = format!(
                "Unanswered batches may hold {MAX_MESSAGES} messages in all. None of this one ran."
            );
            return Err(ErrorData::invalid_request(cause, None));
        }
        Ok(())
    }

    /// Fails if the id is awaited already: rmcp would answer only one of the two requests.
    pub fn add_request(&self, batch: &mut Batch, id: &RequestId) -> Result<(), ErrorData> {
        if self.open().iter().chain([&*batch]).any(|batch| batch.awaited.contains(id)) {
            return Err(ErrorData::invalid_request(
                "Another unanswered request has this id.",
                None,
            ));
        }
        batch.awaited.push(id.clone());
        Ok(())
    }

    pub fn start(&self, batch: Batch) {
        self.open().push(batch);
        self.send_finished();
    }

    pub fn send(&self, message: &ServerJsonRpcMessage) {
        let id = match message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        if !id.is_some_and(|id| self.settle(id, Some(message))) {
            self.outbox.send(message);
        }
    }

    /// A cancelled request gets no reply, so its batch must not wait for one.
    pub fn cancel(&self, id: &RequestId) {
        self.settle(id, None);
    }

    /// Whether a batch awaited the id.
    fn settle(&self, id: &RequestId, reply: Option<&ServerJsonRpcMessage>) -> bool {
        let mut open = self.open();
        let Some(batch) = open.iter_mut().find(|batch| batch.awaited.contains(id)) else {
            return false;
        };
        batch.awaited.retain(|awaited| awaited != id);
        batch.replies.extend(reply.map(encode));
        drop(open);
        self.send_finished();
        true
    }

    fn send_finished(&self) {
        for batch in self.open().extract_if(.., |batch| batch.awaited.is_empty()) {
            if !batch.replies.is_empty() {
                self.outbox.send_line(batch.line());
            }
        }
    }

    fn open(&self) -> MutexGuard<'_, Vec<Batch>> {
        self.open.lock().expect("nothing panics while it is held")
    }
}
