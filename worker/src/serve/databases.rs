//! A worker's readers, one for each database. A reader opens nothing before a call needs it.

use std::{collections::VecDeque, iter, os::fd::OwnedFd};

use shop_sql_messages::call::{Call, Reply, Request};
use shop_sql_session::{Errand, Reader, Reading, read_together};
use shop_sql_sqlite::{allowance::Deadline, error::Result, storage::Broker};

use crate::{context::ToolContext, reply::pipe, settings::Settings};

/// The most databases that stay open between calls. Each open one holds file descriptors and a
/// parsed schema.
const MAX_OPEN_DATABASES: usize = 16;

/// The readers of all the databases that a worker serves.
pub struct DatabaseReaders<'a> {
    /// The settings of the whole worker, which are also those of the main database.
    pub settings: &'a Settings,
    /// The reader of each database, at the index that is the database's number.
    readers: Vec<Reader>,
    /// The numbers of the databases that may be open, with the most recently used first.
    recently_used: VecDeque<usize>,
}

/// A request from the front, with the deadline of the work that is being done for it.
#[derive(Clone, Copy)]
pub struct TimedRequest<'a> {
    /// The front's request that is being answered.
    pub request: &'a Request,
    /// When the request, or the present step of it, must be done.
    pub deadline: Deadline,
}

impl TimedRequest<'_> {
    /// What a database's reader must know about this request: its deadline, whether it streams
    /// rows, and where to report progress.
    fn read_options(self) -> Errand {
        Errand {
            deadline: self.deadline,
            streams: matches!(self.request.call, Call::AllRows { .. }),
            on_progress: report_copy_progress,
        }
    }
}

/// Tells the front how many MiB have been written of the sealed copy that the call is waiting for.
fn report_copy_progress(mib: u64) {
    // If the front has gone, sending the answer will find that out.
    let _ = pipe::send_to_front(&Reply::Copying { mib });
}

impl<'a> DatabaseReaders<'a> {
    /// Makes a reader for the main database and for each attached one, without opening any.
    pub fn new(settings: &'a Settings, supervisor: OwnedFd, pseudonym_key: Option<&[u8]>) -> Self {
        let broker = Broker::new(supervisor);
        let serves_agent = !settings.reviewing;
        let mut readers = Vec::new();
        for (number, own) in (0..).zip(iter::once(settings).chain(&settings.attached)) {
            let rules = own.build_rules(pseudonym_key);
            readers.push(Reader::new(
                own.source.clone(),
                rules,
                broker.about(number),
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
        work: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        self.mark_used_and_close_oldest(number);
        work(&mut self.readers[number])
            .map_err(|error| error.naming(|| self.settings.of_database(number).source.name()))
    }

    /// Marks a database as the most recently used, and closes the least recently used one if more
    /// than `MAX_OPEN_DATABASES` could otherwise be open.
    fn mark_used_and_close_oldest(&mut self, number: usize) {
        self.recently_used.retain(|&other| other != number);
        self.recently_used.push_front(number);
        if self.recently_used.len() > MAX_OPEN_DATABASES {
            for oldest in self.recently_used.split_off(MAX_OPEN_DATABASES) {
                self.readers[oldest].let_go();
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
        let settings = self.settings.of_database(number);
        self.with_reader(number, |reader| {
            reader.read(timed.read_options(), |reading: &Reading| {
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
        let outcome = read_together(&mut readers, timed.read_options(), |reading: &Reading| {
            work(ToolContext::new(settings, reading, timed.request, timed.deadline))
        });
        outcome.map_err(|error| {
            let names = numbers.iter().map(|&number| settings.of_database(number).source.name());
            error.naming(|| names.collect::<Vec<_>>().join(" or "))
        })
    }

    /// Whether any reader has a database file or a sealed copy open, and so keeps disk space or
    /// memory in use.
    pub fn has_open_files(&self) -> bool {
        self.recently_used.iter().any(|&number| self.readers[number].holds_a_file())
    }

    /// Closes each open database file that has been replaced or deleted, and each sealed copy that
    /// has a newer one, so that their disk space or memory is freed.
    pub fn close_stale_files(&mut self) {
        for reader in &mut self.readers {
            reader.let_go_of_the_stale();
        }
    }
}
