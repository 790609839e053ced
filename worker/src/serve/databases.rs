//! A worker's readers, one for each database. None opens anything before a call needs it.

use std::{collections::VecDeque, os::fd::OwnedFd};

use shop_sql_messages::call::{Call, Reply, Request};
use shop_sql_session::{Errand, Reader, Reading, read_together};
use shop_sql_sqlite::{allowance::Deadline, error::Result, storage::Broker};

use crate::{job::Job, reply::pipe, settings::Settings};

/// Each connection that is kept between calls holds descriptors and a parsed schema.
const MAX_KEPT: usize = 16;

pub struct Databases<'a> {
    /// These are the server's settings, which are also those of `main`.
    pub settings: &'a Settings,
    readers: Vec<Reader>,
    /// The numbers of those that may hold a file, latest first.
    recent: VecDeque<usize>,
}

/// The call that is being answered.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub request: &'a Request,
    pub deadline: Deadline,
}

impl Asked<'_> {
    fn errand(self) -> Errand {
        // If the front has gone, the answer's own write finds that out.
        let on_progress = |mib| drop(pipe::send(&Reply::Copying { mib }));
        Errand {
            deadline: self.deadline,
            streams: matches!(self.request.call, Call::AllRows { .. }),
            on_progress,
        }
    }
}

impl<'a> Databases<'a> {
    pub fn new(settings: &'a Settings, supervisor: OwnedFd, key: Option<&[u8]>) -> Self {
        let broker = Broker::new(supervisor);
        let all = (0..).zip([settings].into_iter().chain(&settings.attached));
        let readers = all
            .map(|(number, own)| {
                Reader::new(
                    own.source.clone(),
                    own.rules(key),
                    broker.about(number),
                    !settings.reviewing,
                )
            })
            .collect();
        Self { settings, readers, recent: VecDeque::new() }
    }

    pub fn count(&self) -> usize {
        self.readers.len()
    }

    /// An error of `work` that is the database's fault names it.
    pub fn with_reader<T>(
        &mut self,
        number: usize,
        work: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        self.recent.retain(|&other| other != number);
        self.recent.push_front(number);
        for oldest in self.recent.split_off(MAX_KEPT.min(self.recent.len())) {
            self.readers[oldest].let_go();
        }
        work(&mut self.readers[number])
            .map_err(|error| error.naming(|| self.settings.of_database(number).source.name()))
    }

    /// Runs `work` on what the agent sees of one database.
    pub fn read<T>(
        &mut self,
        number: usize,
        asked: Asked,
        mut work: impl FnMut(Job) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings.of_database(number);
        let job =
            |reading: &Reading| work(Job::new(settings, reading, asked.request, asked.deadline));
        self.with_reader(number, |reader| reader.read(asked.errand(), job))
    }

    /// The same on several at once, each of which has just been read alone.
    pub fn read_together<T>(
        &mut self,
        numbers: &[usize],
        asked: Asked,
        mut work: impl FnMut(Job) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings;
        let wanted =
            self.readers.iter_mut().enumerate().filter(|(number, _)| numbers.contains(number));
        let mut readers: Vec<&mut Reader> = wanted.map(|(_, reader)| reader).collect();
        let job =
            |reading: &Reading| work(Job::new(settings, reading, asked.request, asked.deadline));
        read_together(&mut readers, asked.errand(), job).map_err(|error| {
            let paths = numbers.iter().map(|&number| settings.of_database(number).source.name());
            error.naming(|| paths.collect::<Vec<_>>().join(" or "))
        })
    }

    /// Whether it keeps memory or disk space in use that `let_go_of_the_stale` might free.
    pub fn holds_a_file(&self) -> bool {
        self.recent.iter().any(|&number| self.readers[number].holds_a_file())
    }

    pub fn let_go_of_the_stale(&mut self) {
        self.readers.iter_mut().for_each(Reader::let_go_of_the_stale);
    }
}
