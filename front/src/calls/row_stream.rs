//! Passes streamed rows from a worker to the output of `query --all` or to an export's file, and
//! counts them.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use shop_sql_messages::{
    call::{CallAnswer, WorkerCall},
    failure::{CallFailure, FailureCode},
    streaming::{OutputChunk, RowFormat},
};

use super::{budget::ReplyByteBudget, export_file::ExportFile, export_reply::export_answer};
use crate::output::describe_io_error;

/// A function that writes one chunk of streamed rows to the command's output.
type RowChunkWriter<'a> = &'a (dyn Fn(&OutputChunk) -> io::Result<()> + Sync);

/// Where the rows of a query that streams go.
enum RowDestination<'a> {
    /// The output of `query --all`, which takes rows in `format`.
    Command { format: RowFormat, chunk_writer: RowChunkWriter<'a> },
    /// The file of a call of `export_query`.
    Export(&'a ExportFile<'a>),
}

/// The stream of all a query's rows to their destination. It counts the rows and the bytes that it
/// lets out, for the audit log.
pub struct RowStream<'a> {
    destination: RowDestination<'a>,
    rows_sent: AtomicU64,
    bytes_sent: AtomicU64,
    reader_has_closed_pipe: AtomicBool,
}

impl<'a> RowStream<'a> {
    /// Makes a stream that asks a worker for rows in `format`, and gives each chunk of them to
    /// `chunk_writer`.
    pub fn new(format: RowFormat, chunk_writer: RowChunkWriter<'a>) -> Self {
        Self::to_destination(RowDestination::Command { format, chunk_writer })
    }

    /// Makes a stream that writes the rows to an export's file.
    pub(super) fn to_export(file: &'a ExportFile<'a>) -> Self {
        Self::to_destination(RowDestination::Export(file))
    }

    fn to_destination(destination: RowDestination<'a>) -> Self {
        Self {
            destination,
            rows_sent: AtomicU64::new(0),
            bytes_sent: AtomicU64::new(0),
            reader_has_closed_pipe: AtomicBool::new(false),
        }
    }

    /// Returns how many rows have been passed to the output, including those of a failed write.
    pub fn rows_sent(&self) -> u64 {
        self.rows_sent.load(Relaxed)
    }

    /// Returns how many bytes have been passed to the output, including those of a failed write.
    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Relaxed)
    }

    /// Whether the program that reads the output has closed the pipe, as `head` does when it has
    /// enough.
    pub fn reader_has_closed_pipe(&self) -> bool {
        self.reader_has_closed_pipe.load(Relaxed)
    }

    /// Turns a call for one page of a query into a call that streams all the query's rows. Returns
    /// any other call unchanged.
    pub(super) fn to_streaming_call(&self, call: WorkerCall) -> WorkerCall {
        match (call, &self.destination) {
            (WorkerCall::Query { sql, arguments, .. }, &RowDestination::Command { format, .. }) => {
                WorkerCall::AllRows { sql, arguments, format }
            }
            (other, _) => other,
        }
    }

    /// Turns the answer that the worker sent after the last row into the call's answer. That of an
    /// export describes the file, in at most `max_reply_bytes`.
    pub(super) fn final_answer(
        &self,
        worker_answer: CallAnswer,
        max_reply_bytes: usize,
    ) -> Result<CallAnswer, CallFailure> {
        match self.destination {
            RowDestination::Command { .. } => Ok(worker_answer),
            RowDestination::Export(file) => {
                export_answer(file.describe()?, &worker_answer, max_reply_bytes)
            }
        }
    }

    /// Counts a chunk of rows against the caller's reply budget, and then writes it to the output.
    pub(super) fn write_chunk(
        &self,
        chunk: &OutputChunk,
        reply_budget: &ReplyByteBudget,
    ) -> Result<(), CallFailure> {
        let bytes = chunk.bytes.len() as u64;
        reply_budget.charge_bytes(bytes)?;
        // The worker's count of rows is not trusted, and each row takes at least one byte.
        let rows = chunk.completed_rows.min(bytes);
        // The chunk is counted before it is written, since a write that fails may have let some of
        // it out.
        self.rows_sent.fetch_add(rows, Relaxed);
        self.bytes_sent.fetch_add(bytes, Relaxed);

        let written = match self.destination {
            RowDestination::Command { chunk_writer, .. } => chunk_writer(chunk),
            RowDestination::Export(file) => return file.append(&chunk.bytes, rows),
        };
        if let Err(cause) = written {
            self.reader_has_closed_pipe.store(cause.kind() == io::ErrorKind::BrokenPipe, Relaxed);
            let message = format!("cannot write the output: {}", describe_io_error(&cause));
            return Err(FailureCode::ResourceLimit.with_message(message));
        }
        Ok(())
    }
}
