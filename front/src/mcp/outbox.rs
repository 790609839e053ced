//! Messages on their way to the host: written at once where there is room, else queued whole.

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

use super::encoding::encode;
use crate::stream::Stream;

/// With this much unread by the host, no more requests are taken and no more calls start.
pub const MAX_UNSENT_BYTES: usize = 8 << 20;

pub struct Outbox {
    output: Stream,
    unsent: Mutex<Unsent>,
    stalled: Notify,
    drained: Notify,
    host_is_behind: watch::Sender<bool>,
}

#[derive(Default)]
struct Unsent {
    lines: VecDeque<Vec<u8>>,
    /// This many bytes of the first line have been written.
    written: usize,
    bytes: usize,
    closed: bool,
}

impl Outbox {
    pub fn new(output: Stream, host_is_behind: watch::Sender<bool>) -> Self {
        Self {
            output,
            unsent: Mutex::default(),
            stalled: Notify::new(),
            drained: Notify::new(),
            host_is_behind,
        }
    }

    pub fn send(&self, message: &ServerJsonRpcMessage) {
        self.send_line(encode(message));
    }

    pub fn send_line(&self, line: Vec<u8>) {
        let mut unsent = self.unsent();
        if unsent.closed {
            return;
        }
        unsent.bytes += line.len();
        unsent.lines.push_back(line);
        if unsent.lines.len() == 1 && self.write(&mut unsent).is_err() {
            self.stalled.notify_one();
        }
        self.report(&unsent);
    }

    /// Writes what `send` could not. Returns when the host has closed its end.
    pub async fn flush_until_closed(&self) {
        loop {
            self.stalled.notified().await;
            if self
                .output
                .when(Interest::WRITABLE, || self.write(&mut self.unsent()))
                .await
                .is_err()
            {
                *self.unsent() = Unsent { closed: true, ..Unsent::default() };
                self.report(&self.unsent());
                return self.drained.notify_waiters();
            }
        }
    }

    pub async fn drained_to(&self, bytes: usize) {
        // There is one thread, so nothing drains between the look and the wait.
        while self.unsent().bytes > bytes {
            self.drained.notified().await;
        }
    }

    fn write(&self, unsent: &mut Unsent) -> io::Result<()> {
        while let Some(line) = unsent.lines.front() {
            unsent.written += self.output.try_write(&line[unsent.written..])?;
            if unsent.written == line.len() {
                unsent.bytes -= line.len();
                unsent.written = 0;
                unsent.lines.pop_front();
                self.drained.notify_waiters();
                self.report(unsent);
            }
        }
        Ok(())
    }

    fn report(&self, unsent: &Unsent) {
        let is_behind = unsent.bytes > MAX_UNSENT_BYTES;
        self.host_is_behind
            .send_if_modified(|was_behind| std::mem::replace(was_behind, is_behind) != is_behind);
    }

    fn unsent(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().expect("nothing panics while it is held")
    }
}
