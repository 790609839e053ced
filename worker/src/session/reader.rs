//! Runs a job on one consistent, current state of the database: waits out locks, reruns the job if
//! the files changed under it, and reuses the connection while they provably have not.

use std::{
    os::fd::OwnedFd,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use shop_sql_wire::policy::Policy;

use super::{agent::Session, opening};
use crate::{
    error::{DatabaseFault, Error, Result},
    settings::{Settings, Source},
    storage::{Broker, Files, SharedLock, Snapshot, Version},
};

/// A rerun holds the lock, so one is enough for any SQLite writer. The rest are for `cp` and `mv`.
const MAX_RERUNS: u32 = 8;
const MAX_PAUSE: Duration = Duration::from_millis(5);
/// A journal also looks hot for an instant while its writer rolls back.
const HOT_JOURNAL_PATIENCE: Duration = Duration::from_millis(100);
const COPY_PATIENCE: Duration = Duration::from_secs(1);

pub struct Reader<'a> {
    settings: &'a Settings,
    policy: Rc<Policy>,
    broker: Broker,
    kept: Option<Kept>,
}

/// A connection between calls. It holds no lock: those belong to a `Snapshot`.
struct Kept {
    session: Session,
    /// The sample has neither, and never changes.
    file_and_version: Option<(Rc<std::fs::File>, Version)>,
}

/// What a job reads from.
pub struct Reading<'a> {
    pub session: &'a Session,
    snapshot: Option<(&'a Snapshot, &'a Broker)>,
}

impl Reading<'_> {
    /// Fails if what has been read so far may be torn.
    pub fn recheck(&self) -> Result<()> {
        self.snapshot.map_or(Ok(()), |(snapshot, broker)| snapshot.recheck(broker))
    }

    /// Equal in two readings only if they see the same data.
    pub fn version(&self) -> Option<Version> {
        self.snapshot.map_or(Some(Version::Sample), |(snapshot, _)| snapshot.settled_version())
    }
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings, supervisor: OwnedFd) -> Self {
        Self {
            settings,
            policy: Rc::new(settings.policy.clone()),
            broker: Broker::new(supervisor),
            kept: None,
        }
    }

    pub fn read<T>(&mut self, patience: Duration, mut job: impl FnMut(&Reading) -> Result<T>) -> Result<T> {
        if let Source::Sample(bytes) = self.settings.source {
            let session = match self.kept.take() {
                Some(kept) => kept.session,
                None => opening::open(Files::sample(bytes), &self.policy)?,
            };
            let outcome = job(&Reading { session: &session, snapshot: None });
            self.kept = session.holds_its_snapshot().then_some(Kept { session, file_and_version: None });
            return outcome;
        }
        let (mut held, mut reruns, mut waited) = (None, 0, Duration::ZERO);
        loop {
            let started = Instant::now();
            let mut being_copied = false;
            let outcome = self.snapshot(held.take()).and_then(|(snapshot, session)| {
                let copy_may_finish = waited < COPY_PATIENCE.min(patience) && snapshot.was_just_written();
                being_copied = copy_may_finish;
                held = Some(snapshot.lock());
                // `cp` empties its target first, and an empty file is a valid database.
                if copy_may_finish && snapshot.is_empty() {
                    return Err(DatabaseFault::NotADatabase.into());
                }
                self.attempt(&snapshot, session, &mut job)
            });
            let worth_waiting = match &outcome {
                Err(Error::Unavailable(DatabaseFault::Changed)) if reruns < MAX_RERUNS => {
                    reruns += 1;
                    continue;
                }
                Err(Error::Unavailable(DatabaseFault::Locked)) => waited < patience,
                Err(Error::Unavailable(DatabaseFault::HotJournal)) => {
                    waited < HOT_JOURNAL_PATIENCE.min(patience)
                }
                Err(Error::Unavailable(DatabaseFault::NotADatabase | DatabaseFault::Damaged(_))) => {
                    being_copied
                }
                _ => false,
            };
            if !worth_waiting {
                return outcome;
            }
            held = None;
            thread::sleep((waited / 4 + Duration::from_micros(200)).min(MAX_PAUSE));
            waited += started.elapsed();
        }
    }

    /// The current state, with the kept connection if it was opened on that very state.
    fn snapshot(&mut self, held: Option<Rc<SharedLock>>) -> Result<(Snapshot, Option<Session>)> {
        if let Some(Kept { session, file_and_version: Some((file, version)) }) = self.kept.take()
            && let Ok(snapshot) =
                SharedLock::take(file).and_then(|lock| Snapshot::inspect(lock, &self.broker))
            && snapshot.settled_version() == Some(version)
        {
            return Ok((snapshot, Some(session)));
        }
        let lock = match held {
            Some(lock) => lock,
            None => SharedLock::take(Rc::new(self.broker.open_database()?))?,
        };
        Ok((Snapshot::inspect(lock, &self.broker)?, None))
    }

    fn attempt<T>(
        &mut self,
        snapshot: &Snapshot,
        session: Option<Session>,
        job: &mut impl FnMut(&Reading) -> Result<T>,
    ) -> Result<T> {
        let opened = session.map_or_else(|| opening::open(snapshot.files(), &self.policy), Ok);
        let (outcome, session) = match opened {
            Ok(session) => {
                (job(&Reading { session: &session, snapshot: Some((snapshot, &self.broker)) }), Some(session))
            }
            Err(error) => (Err(error), None),
        };
        // An error can be the work of a torn read as much as a result can.
        snapshot.recheck(&self.broker)?;
        // An open WAL is never kept: its locks would stop the writer from cleaning up.
        if let (Some(session), Some(version)) = (session, snapshot.settled_version())
            && !snapshot.has_wal()
            && session.holds_its_snapshot()
        {
            self.kept = Some(Kept { session, file_and_version: Some((snapshot.lock().file(), version)) });
        }
        outcome
    }
}
