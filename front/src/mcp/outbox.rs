//! Writes messages to the host without blocking. A message is written at once if the output has
//! room, and otherwise waits in a queue.

use std::{
    collections::VecDeque,
    io,
    sync::{Mutex, MutexGuard},
};

use rmcp::model::ServerJsonRpcMessage;
use tokio::{
    io::Interest,
    sync::{Notify, watch},
};

use super::encoding::encode_message_line;
use crate::stream::AsyncDescriptor;

/// While more than this many bytes of replies wait to be written to the host, no more requests are
/// read and no more calls start.
pub const MAX_UNSENT_BYTES: usize = 8 << 20;

/// The server's output to the MCP host, with the queue of lines that the host has not taken yet.
pub struct Outbox {
    output: AsyncDescriptor,
    queue: Mutex<UnsentLineQueue>,
    /// Wakes the task that flushes the queue, after a line could not be written at once.
    flush_needed: Notify,
    /// Wakes the tasks that wait for the queue of unsent lines to shrink.
    queue_shrank: Notify,
    /// Tells the pool of workers whether more than `MAX_UNSENT_BYTES` of replies wait to be
    /// written.
    host_has_reply_backlog: watch::Sender<bool>,
}

/// The lines that have not been fully written to the host yet, the oldest first.
#[derive(Default)]
struct UnsentLineQueue {
    lines: VecDeque<Vec<u8>>,
    /// How many bytes of the queue's first line have been written already.
    written_bytes_of_first_line: usize,
    /// The total length of the queued lines, including the written part of the first.
    total_bytes: usize,
    /// Whether writing to the host has failed for good. All later lines are then discarded.
    is_output_closed: bool,
}

impl Outbox {
    /// Makes an empty outbox that writes to `output`. The outbox sets `host_has_reply_backlog`
    /// while too much is unsent.
    pub fn new(output: AsyncDescriptor, host_has_reply_backlog: watch::Sender<bool>) -> Self {
        Self {
            output,
            queue: Mutex::default(),
            flush_needed: Notify::new(),
            queue_shrank: Notify::new(),
            host_has_reply_backlog,
        }
    }

    /// Encodes a JSON-RPC message and writes it to the host, or queues it if the output has no
    /// room.
    pub fn send_message(&self, message: &ServerJsonRpcMessage) {
        self.send_line(encode_message_line(message));
    }

    /// Writes an encoded line to the host, or queues it if the output has no room.
    pub fn send_line(&self, line: Vec<u8>) {
        let mut queue = self.lock_queue();
        if queue.is_output_closed {
            return;
        }
        // If earlier lines are queued, the flushing task is already waiting to write them, and will
        // write this line too.
        let was_empty = queue.lines.is_empty();
        queue.total_bytes += line.len();
        queue.lines.push_back(line);
        if was_empty {
            let written = self.write_queued_lines(&mut queue);
            if written.is_err() {
                self.flush_needed.notify_one();
            }
        }
        self.update_backlog_flag(&queue);
    }

    /// Writes the queued lines whenever the output has room. Returns only when the host has closed
    /// its end, and then discards the queue.
    pub async fn flush_until_closed(&self) {
        loop {
            self.flush_needed.notified().await;
            let write_lines = || self.write_queued_lines(&mut self.lock_queue());
            let flushed = self.output.retry_when_ready(Interest::WRITABLE, write_lines).await;
            if flushed.is_err() {
                break;
            }
        }
        let mut queue = self.lock_queue();
        *queue = UnsentLineQueue { is_output_closed: true, ..UnsentLineQueue::default() };
        self.update_backlog_flag(&queue);
        self.queue_shrank.notify_waiters();
    }

    /// Waits until at most `max_bytes` of replies are still to be written to the host.
    pub async fn wait_until_unsent_at_most(&self, max_bytes: usize) {
        // The front has one thread, so the queue cannot shrink unnoticed between the check and the
        // wait.
        while self.lock_queue().total_bytes > max_bytes {
            self.queue_shrank.notified().await;
        }
    }

    /// Writes the queued lines to the host until none is left. Fails with `WouldBlock` if the
    /// output fills up first.
    fn write_queued_lines(&self, queue: &mut UnsentLineQueue) -> io::Result<()> {
        while let Some(line) = queue.lines.front() {
            let unwritten = &line[queue.written_bytes_of_first_line..];
            queue.written_bytes_of_first_line += self.output.try_write(unwritten)?;
            if queue.written_bytes_of_first_line == line.len() {
                queue.total_bytes -= line.len();
                queue.written_bytes_of_first_line = 0;
                queue.lines.pop_front();
                self.queue_shrank.notify_waiters();
                self.update_backlog_flag(queue);
            }
        }
        Ok(())
    }

    /// Sets or clears the flag that says that the host has too many unread replies. The calls that
    /// wait on the flag are woken only if it changes.
    fn update_backlog_flag(&self, queue: &UnsentLineQueue) {
        let has_backlog = queue.total_bytes > MAX_UNSENT_BYTES;
        let had_backlog = *self.host_has_reply_backlog.borrow();
        if has_backlog != had_backlog {
            self.host_has_reply_backlog.send_replace(has_backlog);
        }
    }

    fn lock_queue(&self) -> MutexGuard<'_, UnsentLineQueue> {
        self.queue.lock().expect("nothing panics while it is held")
    }
}
