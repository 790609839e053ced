//! Writes the rows of `export_query` to a file that the supervisor creates, within
//! `exports.max_mib`.
//!
//! The file is asked for when the first rows arrive, so a query that does not compile leaves none.
//! It is kept only once the call is logged as a success. On every other path it is emptied.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use shop_sql_ipc::supervision::ExportName;
use shop_sql_messages::{
    failure::{CallFailure, FailureCode},
    streaming::ExportReply,
};
use tokio::sync::watch;

use crate::{output::describe_io_error, supervisor_link::SupervisorLink};

/// What all the exports of one launch share: their folder, and the limit on their bytes.
pub struct Exports {
    supervisor: Arc<SupervisorLink>,
    folder: PathBuf,
    /// The policy's `exports.max_mib`.
    max_mib: u64,
    /// The bytes in the files of all kept and running exports.
    total_bytes: AtomicU64,
}

/// How far one call's export has come, for the progress notifications to a host.
#[derive(Default)]
pub struct ExportProgress {
    rows: AtomicU64,
}

/// The file of one call of `export_query`. Dropping it empties the file, unless it has been kept.
pub struct ExportFile<'a> {
    exports: &'a Exports,
    progress: &'a ExportProgress,
    /// Whether the front is shutting down.
    is_shutting_down: &'a watch::Sender<bool>,
    /// The file, from the first rows until it is kept.
    unfinished: Mutex<Option<UnfinishedFile>>,
}

/// An export's file that is being written.
struct UnfinishedFile {
    name: ExportName,
    file: File,
    /// The bytes that this file has added to the launch's total.
    bytes: u64,
}

impl Exports {
    /// Makes the shared state of a launch that has exported nothing yet.
    pub fn new(supervisor: Arc<SupervisorLink>, folder: PathBuf, max_mib: u64) -> Self {
        Self { supervisor, folder, max_mib, total_bytes: AtomicU64::new(0) }
    }

    /// Fails if `bytes` more would take the launch's exports past `exports.max_mib`.
    fn check_room_for(&self, bytes: u64) -> Result<(), CallFailure> {
        let max_mib = self.max_mib;
        if self.total_bytes.load(Relaxed) + bytes <= max_mib << 20 {
            return Ok(());
        }
        Err(FailureCode::ResourceLimit
            .with_message(format!(
                "The exports of this session would pass the limit of {max_mib} MiB \
                 (exports.max_mib), so no rows were kept."
            ))
            .with_hint("Export fewer rows or columns, or tell the user."))
    }
}

impl ExportProgress {
    /// Returns how many rows have been written to the file, which is 0 for any other tool's call.
    pub fn rows_written(&self) -> u64 {
        self.rows.load(Relaxed)
    }
}

impl<'a> ExportFile<'a> {
    /// Begins an export, without creating its file yet.
    pub fn new(
        exports: &'a Exports,
        progress: &'a ExportProgress,
        is_shutting_down: &'a watch::Sender<bool>,
    ) -> Self {
        Self { exports, progress, is_shutting_down, unfinished: Mutex::default() }
    }

    /// Appends `text`, in which `rows` rows end, to the file. The first call creates the file.
    pub fn append(&self, text: &[u8], rows: u64) -> Result<(), CallFailure> {
        // The front has one thread, so no other export writes between this check and the count.
        let bytes = text.len() as u64;
        self.exports.check_room_for(bytes)?;
        let mut slot = self.lock_unfinished();
        let unfinished = match &mut *slot {
            Some(unfinished) => unfinished,
            None => {
                let (name, file) = self.exports.supervisor.create_export().map_err(file_failure)?;
                slot.insert(UnfinishedFile { name, file, bytes: 0 })
            }
        };
        self.exports.total_bytes.fetch_add(bytes, Relaxed);
        unfinished.bytes += bytes;
        unfinished.file.write_all(text).map_err(file_failure)?;
        self.progress.rows.fetch_add(rows, Relaxed);
        Ok(())
    }

    /// Returns the file's path and size. Fails if the worker has sent nothing, not even a header.
    pub fn describe(&self) -> Result<ExportReply, CallFailure> {
        let Some(unfinished) = &*self.lock_unfinished() else {
            return Err(FailureCode::WorkerFailed.with_message("The worker sent no output."));
        };
        Ok(ExportReply {
            file: self.exports.folder.join(unfinished.name.to_string()).display().to_string(),
            rows: self.progress.rows_written(),
            bytes: unfinished.bytes,
        })
    }

    /// Has the supervisor leave the file as it is.
    pub fn keep(self) -> Result<(), CallFailure> {
        let Some(unfinished) = self.lock_unfinished().take() else { return Ok(()) };
        self.exports.supervisor.keep_export(unfinished.name).map_err(file_failure)
    }

    fn lock_unfinished(&self) -> MutexGuard<'_, Option<UnfinishedFile>> {
        self.unfinished.lock().expect("nothing panics while it is held")
    }
}

impl Drop for ExportFile<'_> {
    fn drop(&mut self) {
        let Some(unfinished) = self.lock_unfinished().take() else { return };
        // A supervisor that is ending answers no request, and empties the file unasked.
        if *self.is_shutting_down.borrow() {
            return;
        }
        let emptied = self.exports.supervisor.discard_export(unfinished.name);
        if emptied.is_ok() {
            self.exports.total_bytes.fetch_sub(unfinished.bytes, Relaxed);
        }
    }
}

/// Returns the failure of an export whose file cannot be created or written, as on a full disk.
fn file_failure(cause: io::Error) -> CallFailure {
    let cause = describe_io_error(&cause);
    FailureCode::ResourceLimit
        .with_message(format!(
            "The export's file cannot be written, so no rows were kept: {cause}."
        ))
        .with_hint("Tell the user to check the export folder and its free space.")
}
