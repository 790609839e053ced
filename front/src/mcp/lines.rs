//! Splits the input into lines, holding no more of one than the limit.

use tokio::task::coop::consume_budget;

use crate::stream::Stream;

const MIN_LIMIT_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// This much is kept of each end of an over-long line, since its id may be there.
const ENDS_KEPT_BYTES: usize = 1024;

pub struct Lines {
    pub input: Stream,
    pub limit: usize,
    chunk: Box<[u8]>,
    /// The part of `chunk` that has been read and not yet used.
    unused: std::ops::Range<usize>,
    line: Line,
    ended: bool,
}

#[derive(Default)]
pub struct Line {
    /// Only the two ends, if it is too long.
    pub bytes: Vec<u8>,
    pub too_long: bool,
}

impl Lines {
    pub fn new(input: Stream, max_sql_bytes: usize) -> Self {
        // JSON can spell one byte of SQL in six.
        let limit = MIN_LIMIT_BYTES.max(8 * max_sql_bytes);
        Self {
            input,
            limit,
            chunk: vec![0; CHUNK_BYTES].into(),
            unused: 0..0,
            line: Line::default(),
            ended: false,
        }
    }

    /// None at the end of input. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Line> {
        while !self.ended {
            // A file is always ready, and would keep every other task from running.
            consume_budget().await;
            if self.unused.is_empty() {
                self.unused = 0..self.input.read(&mut self.chunk).await.unwrap_or(0);
                self.ended = self.unused.is_empty();
            }
            let rest = &self.chunk[self.unused.clone()];
            let newline = rest.iter().position(|&byte| byte == b'\n');
            self.line.bytes.extend_from_slice(&rest[..newline.unwrap_or(rest.len())]);
            self.unused.start += newline.map_or(rest.len(), |at| at + 1);
            let length = self.line.bytes.len();
            if length > self.limit {
                self.line.bytes.drain(ENDS_KEPT_BYTES..length - ENDS_KEPT_BYTES);
                self.line.too_long = true;
            }
            if newline.is_some() || self.ended {
                return Some(std::mem::take(&mut self.line));
            }
        }
        None
    }
}
