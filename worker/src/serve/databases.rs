//! A worker's readers, one for each database. A reader opens nothing before a call needs it.

use std::{collections::VecDeque, iter, os::fd::OwnedFd};

use shop_sql_messages::call::{CallReply, CallRequest, WorkerCall};
use shop_sql_session::{CurrentRead, DatabaseReader, ReadOptions, read_several_databases};
use shop_sql_sqlite::{allowance::Deadline, error::Result, storage::SupervisorClient};

use crate::{context::ToolContext, reply::pipe, settings::WorkerSettings};

/// The most databases that stay open between calls. Each open one holds file descriptors and a
/// parsed schema.
const MAX_OPEN_DATABASES: usize = 16;

/// The readers of all the databases that a worker serves.
pub struct DatabaseReaders<'a> {
    /// The settings of the whole worker, which are also those of the main database.
    pub settings: &'a WorkerSettings,
    /// The reader of each database, at the index that is the database's number.
    readers: Vec<DatabaseReader>,
    /// The numbers of the databases that may be open, with the most recently used first.
    recently_used: VecDeque<usize>,
}

/// A request from the front, with the deadline of the work that is being done for it.
#[derive(Clone, Copy)]
pub struct TimedRequest<'a> {
    /// The front's request that is being answered.
    pub request: &'a CallRequest,
    /// When the request, or the present step of it, must be done.
    pub deadline: Deadline,
}

impl TimedRequest<'_> {
    /// What a database's reader must know about this request: its deadline, whether it streams
    /// rows, and where to report progress.
    fn read_options(self) -> ReadOptions {
        ReadOptions {
            deadline: self.deadline,
            streams_rows: matches!(self.request.call, WorkerCall::AllRows { .. }),
            on_copy_progress: report_copy_progress,
        }
    }
}

/// Tells the front how many MiB have been written of the sealed copy that the call is waiting for.
fn report_copy_progress(mib: u64) {
    // If the front has gone, sending the answer will find that out.
    let _ = pipe::send_to_front(&CallReply::CopyProgress { mib });
}

impl<'a> DatabaseReaders<'a> {
    /// Makes a reader for the main database and for each attached one, without opening any.
    pub fn new(
        settings: &'a WorkerSettings,
        supervisor: OwnedFd,
        pseudonym_key: Option<&[u8]>,
    ) -> Self {
        let supervisor_client = SupervisorClient::new(supervisor);
        let serves_agent = !settings.serves_reviewer;
        let mut readers = Vec::new();
        for (number, own) in (0..).zip(iter::once(settings).chain(&settings.attached)) {
            let rules = own.build_rules(pseudonym_key);
            readers.push(DatabaseReader::new(
                own.source.clone(),
                rules,
                supervisor_client.for_database(number),
                serves_agent,
            ));
        }
        Self { settings, readers, recently_used: VecDeque::new() }
    }

    /// The number of databases that the worker serves, including the main one.
    pub fn database_count(&self) -> usize {
        self.readers.len()
    }

    /// Runs `work` with the reader of the database with this number. If `work` fails by the
    /// database's fault, the error gets the database's name.
    pub fn with_reader<T>(
        &mut self,
        number: usize,
        work: impl FnOnce(&mut DatabaseReader) -> Result<T>,
    ) -> Result<T> {
        self.mark_used_and_close_oldest(number);
        work(&mut self.readers[number]).map_err(|error| {
            error.with_database_name(|| {
                self.settings.for_database_number(number).source.display_name()
            })
        })
    }

    /// Marks a database as the most recently used, and closes the least recently used one if more
    /// than `MAX_OPEN_DATABASES` could otherwise be open.
    fn mark_used_and_close_oldest(&mut self, number: usize) {
        self.recently_used.retain(|&other| other != number);
        self.recently_used.push_front(number);
        if self.recently_used.len() > MAX_OPEN_DATABASES {
            for oldest in self.recently_used.split_off(MAX_OPEN_DATABASES) {
                self.readers[oldest].close_files();
            }
        }
    }

    /// Runs `work` on what the agent may see of the database with this number.
    pub fn read_as_agent<T>(
        &mut self,
        number: usize,
        timed: TimedRequest,
        mut work: impl FnMut(ToolContext) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings.for_database_number(number);
        self.with_reader(number, |reader| {
            reader.read_as_agent(timed.read_options(), |reading: &CurrentRead| {
                work(ToolContext::new(settings, reading, timed.request, timed.deadline))
            })
        })
    }

    /// Runs `work` on one connection that has what the agent may see of several databases. Each of
    /// those databases must just have been read alone.
    pub fn read_several_as_agent<T>(
        &mut self,
        numbers: &[usize],
        timed: TimedRequest,
        mut work: impl FnMut(ToolContext) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings;
        let mut readers = Vec::new();
        for (number, reader) in self.readers.iter_mut().enumerate() {
            if numbers.contains(&number) {
                readers.push(reader);
            }
        }
        let outcome =
            read_several_databases(&mut readers, timed.read_options(), |reading: &CurrentRead| {
                work(ToolContext::new(settings, reading, timed.request, timed.deadline))
            });
        outcome.map_err(|error| {
            let names = numbers
                .iter()
                .map(|&number| settings.for_database_number(number).source.display_name());
            error.with_database_name(|| names.collect::<Vec<_>>().join(" or "))
        })
    }

    /// Whether any reader has a database file or a sealed copy open, and so keeps disk space or
    /// memory in use.
    pub fn has_open_files(&self) -> bool {
        self.recently_used.iter().any(|&number| self.readers[number].has_open_files())
    }

    /// Closes each open database file that has been replaced or deleted, and each sealed copy that
    /// has a newer one, so that their disk space or memory is freed.
    pub fn close_stale_files(&mut self) {
        for reader in &mut self.readers {
            reader.close_outdated_files();
        }
    }
}
