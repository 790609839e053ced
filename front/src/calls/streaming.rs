//! Where the rows of `query --all` go, and how many have gone.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use shop_sql_messages::{
    call::Call,
    failure::{Code, Failure},
    streaming::{Part, RowFormat},
};

use super::budget::Budget;
use crate::output::io_cause;

type Write<'a> = &'a (dyn Fn(&Part) -> io::Result<()> + Sync);

pub struct Streaming<'a> {
    format: RowFormat,
    write: Write<'a>,
    rows: AtomicU64,
    bytes: AtomicU64,
    reader_left: AtomicBool,
}

impl<'a> Streaming<'a> {
    pub fn new(format: RowFormat, write: Write<'a>) -> Self {
        Self { format, write, rows: 0.into(), bytes: 0.into(), reader_left: false.into() }
    }

    /// The rows and the bytes that were let out.
    pub fn sent(&self) -> (u64, u64) {
        (self.rows.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// Whether the reader has closed the pipe, as `head` does when it has enough.
    pub fn reader_left(&self) -> bool {
        self.reader_left.load(Relaxed)
    }

    pub(super) fn in_place_of(&self, page: Call) -> Call {
        match page {
            Call::Query { sql, arguments, .. } => {
                Call::AllRows { sql, arguments, format: self.format }
            }
            other => other,
        }
    }

    pub(super) fn pass_on(&self, part: &Part, budget: &Budget) -> Result<(), Failure> {
        budget.spend(part.bytes.len() as u64)?;
        // Counted first, since a write that fails may have let some of it out.
        self.rows.fetch_add(part.rows.min(part.bytes.len() as u64), Relaxed);
        self.bytes.fetch_add(part.bytes.len() as u64, Relaxed);
        (self.write)(part).map_err(|cause| {
            self.reader_left.store(cause.kind() == io::ErrorKind::BrokenPipe, Relaxed);
            Code::ResourceLimit.because(format!("cannot write the output: {}", io_cause(&cause)))
        })
    }
}
