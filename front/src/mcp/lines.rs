//! Splits the host's input into lines. However long a line is, only a bounded part of it is held in
//! memory.

use std::{mem, ops::Range};

use tokio::task::coop::consume_budget;

use crate::stream::AsyncDescriptor;

/// A line of this length is accepted from the host however low the policy's limit on SQL is.
const MIN_LINE_LIMIT_BYTES: usize = 1 << 20;
/// How many bytes a line from the host may have for each byte of SQL that the policy allows. JSON
/// can spell one byte in six, and the rest is room for the message around the SQL.
const LINE_BYTES_PER_SQL_BYTE: usize = 8;
/// The most bytes of the host's input that one `read` takes.
const INPUT_BUFFER_BYTES: usize = 64 << 10;
/// How many bytes are kept from each end of a line that is too long. The request's id may be there,
/// and the error reply needs it.
const OVERLONG_LINE_END_BYTES: usize = 1024;

/// Reads the MCP host's input one line at a time.
pub struct HostLineReader {
    input: AsyncDescriptor,
    max_line_bytes: usize,
    buffer: Box<[u8]>,
    /// The part of `buffer` that has been read from the input, but not yet added to a line.
    unconsumed_range: Range<usize>,
    /// The start of the line whose end has not been read yet.
    unfinished_line: HostInputLine,
    has_input_ended: bool,
}

/// One line of the MCP host's input, without its line feed.
#[derive(Default)]
pub struct HostInputLine {
    /// The line's bytes. If the line is too long, its middle is missing.
    pub bytes: Vec<u8>,
    /// Whether the line was longer than the limit on a message from the host.
    pub is_too_long: bool,
}

impl HostLineReader {
    /// Makes a reader of `input` that accepts lines long enough for a request with `max_sql_bytes`
    /// of SQL.
    pub fn new(input: AsyncDescriptor, max_sql_bytes: usize) -> Self {
        Self {
            input,
            max_line_bytes: MIN_LINE_LIMIT_BYTES.max(LINE_BYTES_PER_SQL_BYTE * max_sql_bytes),
            buffer: vec![0; INPUT_BUFFER_BYTES].into(),
            unconsumed_range: 0..0,
            unfinished_line: HostInputLine::default(),
            has_input_ended: false,
        }
    }

    /// Returns the length of the longest line that is accepted from the host.
    pub fn max_line_bytes(&self) -> usize {
        self.max_line_bytes
    }

    /// Whether the host has closed its end of the input, even if some input is still unread.
    pub fn host_has_hung_up(&self) -> bool {
        self.input.has_hung_up()
    }

    /// Returns the host's next line, or `None` at the end of the input. No input is lost if the
    /// future is dropped before it completes.
    pub async fn next_line(&mut self) -> Option<HostInputLine> {
        while !self.has_input_ended {
            // Input from a regular file is always ready, so without this yield no other task would
            // run.
            consume_budget().await;
            if self.unconsumed_range.is_empty() {
                // A failed read counts as the end of the input.
                let read_bytes = self.input.read(&mut self.buffer).await.unwrap_or(0);
                self.unconsumed_range = 0..read_bytes;
                self.has_input_ended = read_bytes == 0;
            }
            let found_line_feed = self.move_buffered_bytes_into_line();
            if found_line_feed || self.has_input_ended {
                return Some(mem::take(&mut self.unfinished_line));
            }
        }
        None
    }

    /// Moves the buffered input, up to the next line feed, into the unfinished line. Returns
    /// whether there was a line feed. The middle of a line that is too long is discarded.
    fn move_buffered_bytes_into_line(&mut self) -> bool {
        let unconsumed = &self.buffer[self.unconsumed_range.clone()];
        let line_feed_position = unconsumed.iter().position(|&byte| byte == b'\n');
        let line = &mut self.unfinished_line;
        match line_feed_position {
            Some(position) => {
                line.bytes.extend_from_slice(&unconsumed[..position]);
                self.unconsumed_range.start += position + 1;
            }
            None => {
                line.bytes.extend_from_slice(unconsumed);
                self.unconsumed_range.start = self.unconsumed_range.end;
            }
        }
        let length = line.bytes.len();
        if length > self.max_line_bytes {
            line.bytes.drain(OVERLONG_LINE_END_BYTES..length - OVERLONG_LINE_END_BYTES);
            line.is_too_long = true;
        }
        line_feed_position.is_some()
    }
}
