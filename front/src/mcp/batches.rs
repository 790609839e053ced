//! Collects the replies to JSON-RPC batches, which one revision of MCP allows.
//!
//! A batch is an array of messages on one line. Its replies are held back until every request in it
//! has been answered or cancelled. They then go out as one array on one line.

use std::sync::{Arc, Mutex, MutexGuard};

use rmcp::model::{ErrorData, RequestId, ServerJsonRpcMessage};

use super::{encoding::encode_message_line, outbox::Outbox};

/// The most messages that all the unanswered JSON-RPC batches may hold together. One slow call
/// holds back all the replies of its batch, so this limit bounds their memory.
const MAX_PENDING_BATCH_MESSAGES: usize = 256;

/// Sends each reply to the host, or holds it back if it belongs to a JSON-RPC batch that is not
/// fully answered.
pub struct ReplyBatcher {
    outbox: Arc<Outbox>,
    pending_batches: Mutex<Vec<PendingBatch>>,
}

/// A JSON-RPC batch whose replies have not been sent yet.
#[derive(Default)]
pub struct PendingBatch {
    unanswered_request_ids: Vec<RequestId>,
    /// The batch's replies so far, each encoded as a line of JSON.
    encoded_replies: Vec<Vec<u8>>,
}

impl PendingBatch {
    /// Adds a reply to those that will be sent when the whole batch is answered.
    pub fn add_reply(&mut self, reply: &ServerJsonRpcMessage) {
        self.encoded_replies.push(encode_message_line(reply));
    }

    fn awaits_reply_to(&self, id: &RequestId) -> bool {
        self.unanswered_request_ids.contains(id)
    }

    fn message_count(&self) -> usize {
        self.unanswered_request_ids.len() + self.encoded_replies.len()
    }

    /// Returns all the batch's replies as one JSON array on one line.
    fn replies_as_array_line(&self) -> Vec<u8> {
        let replies: Vec<&[u8]> =
            self.encoded_replies.iter().map(|line| line.trim_ascii_end()).collect();
        [b"[", &replies.join(&b',')[..], b"]\n"].concat()
    }
}

impl ReplyBatcher {
    /// Makes a batcher that has no pending batch, and sends replies through `outbox`.
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, pending_batches: Mutex::default() }
    }

    /// Fails if a new batch of `message_count` messages would pass the limit on the messages in all
    /// unanswered batches.
    pub fn check_room_for_batch(&self, message_count: usize) -> Result<(), ErrorData> {
        let pending_count: usize =
            self.lock_pending_batches().iter().map(PendingBatch::message_count).sum();
        if pending_count + message_count > MAX_PENDING_BATCH_MESSAGES {
            let cause = format!(
                "Unanswered batches may hold {MAX_PENDING_BATCH_MESSAGES} messages in all. \
                 None of this one ran."
            );
            return Err(ErrorData::invalid_request(cause, None));
        }
        Ok(())
    }

    /// Makes `batch` wait for the reply to the request `id`. Fails if a batch already waits for
    /// that id, since rmcp would answer only one of the two requests.
    pub fn add_request_to_batch(
        &self,
        batch: &mut PendingBatch,
        id: &RequestId,
    ) -> Result<(), ErrorData> {
        let is_in_earlier_batch =
            self.lock_pending_batches().iter().any(|earlier| earlier.awaits_reply_to(id));
        if is_in_earlier_batch || batch.awaits_reply_to(id) {
            let cause = "Another unanswered request has this id.";
            return Err(ErrorData::invalid_request(cause, None));
        }
        batch.unanswered_request_ids.push(id.clone());
        Ok(())
    }

    /// Starts collecting the replies to `batch`. A batch that waits for no reply is sent at once.
    pub fn register_batch(&self, batch: PendingBatch) {
        self.lock_pending_batches().push(batch);
        self.send_completed_batches();
    }

    /// Sends `message` to the host, unless it answers a request in a batch. In that case the
    /// message is sent with the rest of the batch's replies.
    pub fn send_or_hold_for_batch(&self, message: &ServerJsonRpcMessage) {
        let answered_id = match message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        if let Some(id) = answered_id {
            let was_in_a_batch = self.finish_batched_request(id, Some(message));
            if was_in_a_batch {
                return;
            }
        }
        self.outbox.send_message(message);
    }

    /// Stops any batch from waiting for the request `id`, because a cancelled request gets no
    /// reply.
    pub fn forget_cancelled_request(&self, id: &RequestId) {
        self.finish_batched_request(id, None);
    }

    /// Marks the request `id` as finished in the batch that waits for it, and adds `reply` to that
    /// batch. Returns whether any batch was waiting for the request.
    fn finish_batched_request(&self, id: &RequestId, reply: Option<&ServerJsonRpcMessage>) -> bool {
        let mut batches = self.lock_pending_batches();
        let Some(batch) = batches.iter_mut().find(|batch| batch.awaits_reply_to(id)) else {
            return false;
        };
        batch.unanswered_request_ids.retain(|unanswered| unanswered != id);
        if let Some(reply) = reply {
            batch.add_reply(reply);
        }
        drop(batches);
        self.send_completed_batches();
        true
    }

    /// Removes each batch that waits for no more replies, and sends its replies if it has any.
    fn send_completed_batches(&self) {
        let mut batches = self.lock_pending_batches();
        let completed = batches.extract_if(.., |batch| batch.unanswered_request_ids.is_empty());
        for batch in completed {
            if !batch.encoded_replies.is_empty() {
                self.outbox.send_line(batch.replies_as_array_line());
            }
        }
    }

    fn lock_pending_batches(&self) -> MutexGuard<'_, Vec<PendingBatch>> {
        self.pending_batches.lock().expect("nothing panics while it is held")
    }
}
