//! Messages on their way to the host: written at once where there is room, else queued whole.

use std::{
    collections::VecDeque,
    io,
    sync::{Mutex, MutexGuard},
};

use rmcp::model::ServerJsonRpcMessage;
use tokio::{io::Interest, sync::Notify};

use super::encoding::encode;
use crate::stream::Stream;

pub struct Outbox {
    output: Stream,
    unsent: Mutex<Unsent>,
    stalled: Notify,
    drained: Notify,
}

#[derive(Default)]
struct Unsent {
    lines: VecDeque<Vec<u8>>,
    /// Of the first line.
    written: usize,
    bytes: usize,
    closed: bool,
}

impl Outbox {
    pub fn new(output: Stream) -> Self {
        Self { output, unsent: Mutex::default(), stalled: Notify::new(), drained: Notify::new() }
    }

    pub fn send(&self, message: &ServerJsonRpcMessage) {
        let line = encode(message);
        let mut unsent = self.unsent();
        if unsent.closed {
            return;
        }
        unsent.bytes += line.len();
        unsent.lines.push_back(line);
        if unsent.lines.len() == 1 && self.write(&mut unsent).is_err() {
            self.stalled.notify_one();
        }
    }

    /// Writes what `send` could not. Returns when the host has closed its end.
    pub async fn flush_until_closed(&self) {
        loop {
            self.stalled.notified().await;
            if self.output.when(Interest::WRITABLE, || self.write(&mut self.unsent())).await.is_err() {
                *self.unsent() = Unsent { closed: true, ..Unsent::default() };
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
            }
        }
        Ok(())
    }

    fn unsent(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().expect("nothing panics while it is held")
    }
}
