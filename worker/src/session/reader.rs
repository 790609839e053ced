//! Gives a job its session: on the sample, a sealed copy or the file, and on the connection of the
//! last call while that provably shows the same.

use std::{
    fs::File,
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use shop_sql_wire::{policy::Policy, supervision::SealedCopy};

use super::{
    agent::Session,
    copies::{self, OpenCopy},
    kept::{Kept, Opened},
    opening::Opener,
};
use crate::{
    error::Result,
    settings::{Settings, Source},
    storage::{Broker, Files, Snapshot, Version, on_one_snapshot},
};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reader<'a> {
    settings: &'a Settings,
    opener: Opener,
    broker: Broker,
    sample: Option<Session>,
    copy: Option<OpenCopy>,
    kept: Option<Kept>,
}

/// What a job reads from.
pub struct Reading<'a> {
    pub session: &'a Session,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Sample,
    Copy(&'a OpenCopy),
    File { snapshot: &'a Snapshot, broker: &'a Broker, fingerprint: u64 },
}

impl Reading<'_> {
    /// Fails if what has been read so far may be torn.
    pub fn recheck(&self) -> Result<()> {
        match self.origin {
            Origin::File { snapshot, broker, .. } => snapshot.recheck(broker),
            Origin::Sample | Origin::Copy(_) => Ok(()),
        }
    }

    /// Equal in two readings only if they see the same data.
    pub fn version(&self) -> Option<Version> {
        match self.origin {
            Origin::Sample => Some(Version::Sample),
            Origin::Copy(copy) => Some(Version::Copy(copy.about.digest)),
            Origin::File { snapshot, .. } => snapshot.settled_version(),
        }
    }

    /// Differs between two readings if the data has changed in between.
    pub fn fingerprint(&self) -> u64 {
        match self.origin {
            Origin::Sample => 0,
            Origin::Copy(copy) => copy.about.digest,
            Origin::File { fingerprint, .. } => fingerprint,
        }
    }

    pub fn copy(&self) -> Option<(SealedCopy, &File)> {
        match self.origin {
            Origin::Copy(copy) => Some((copy.about, &copy.file)),
            Origin::Sample | Origin::File { .. } => None,
        }
    }

    fn run<T>(self, job: impl FnOnce(&Reading) -> Result<T>) -> Result<T> {
        let outcome = job(&self);
        self.session.stand_ins.end_call();
        outcome
    }
}

/// How long to wait for a lock. It is short of the deadline, so that the error names the lock.
pub fn lock_patience(time_left: Duration) -> Duration {
    LOCK_PATIENCE.min(time_left * 4 / 5)
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings, supervisor: OwnedFd, key: Option<&[u8]>) -> Self {
        let (opener, broker) = (Opener::new(settings, key), Broker::for_worker(supervisor));
        Self { settings, opener, broker, sample: None, copy: None, kept: None }
    }

    /// Runs `job` on what the agent sees.
    pub fn read<T>(&mut self, deadline: Instant, job: impl FnMut(&Reading) -> Result<T>) -> Result<T> {
        if !self.settings.policy.seals() {
            return self.read_database(deadline, job);
        }
        let copy = copies::current(self.copy.take(), &self.broker, &self.opener, deadline)?;
        let outcome = Reading { session: &copy.session, origin: Origin::Copy(&copy) }.run(job);
        self.copy = Some(copy).filter(|copy| copy.session.holds_its_snapshot());
        outcome
    }

    pub fn check_fit(&mut self, deadline: Instant) -> Result<()> {
        match self.settings.policy.seals() && !self.settings.reviewing {
            true => copies::check_fit(&self.broker, deadline),
            // Opening a session is the check.
            false => self.read_database(deadline, |_| Ok(())),
        }
    }

    /// Runs `job` on the database itself, behind the rules. The supervisor refuses that to a sealed worker.
    pub fn read_database<T>(
        &mut self,
        deadline: Instant,
        mut job: impl FnMut(&Reading) -> Result<T>,
    ) -> Result<T> {
        if let Source::Sample(bytes) = self.settings.source {
            let session =
                self.sample.take().map_or_else(|| self.opener.on_database(Files::sample(bytes)), Ok)?;
            let outcome = Reading { session: &session, origin: Origin::Sample }.run(job);
            self.sample = Some(session).filter(Session::holds_its_snapshot);
            return outcome;
        }
        let (first, mut reusable) = self.kept.take().and_then(|kept| kept.resume(&self.broker)).unzip();
        let timeout = Duration::from_millis(self.settings.policy.limits.timeout_ms);
        let patience = lock_patience(deadline.saturating_duration_since(Instant::now()).min(timeout));
        on_one_snapshot(&self.broker, patience, first, |snapshot| {
            self.kept = None;
            let opened = match reusable.take() {
                Some(opened) => opened,
                None => Opened::new(self.opener.on_database(snapshot.files())?)?,
            };
            let origin =
                Origin::File { snapshot, broker: &self.broker, fingerprint: snapshot.fingerprint()? };
            let outcome = Reading { session: &opened.session, origin }.run(&mut job);
            self.kept = Kept::after(snapshot, opened);
            outcome
        })
    }

    /// For a reviewer: runs `job` on the database behind another policy's rules.
    pub fn read_under<T>(
        &mut self,
        policy: Policy,
        deadline: Instant,
        job: impl FnMut(&Reading) -> Result<T>,
    ) -> Result<T> {
        self.read_through(self.opener.under(policy), deadline, job)
    }

    /// The same, with that policy's own variables.
    pub fn read_through<T>(
        &mut self,
        other: Opener,
        deadline: Instant,
        job: impl FnMut(&Reading) -> Result<T>,
    ) -> Result<T> {
        let own = std::mem::replace(&mut self.opener, other);
        (self.sample, self.kept) = (None, None);
        let outcome = self.read_database(deadline, job);
        (self.opener, self.sample, self.kept) = (own, None, None);
        outcome
    }

    /// Whether it keeps memory or disk space in use that `let_go_of_the_stale` might free.
    pub fn holds_a_file(&self) -> bool {
        self.copy.is_some() || self.kept.is_some()
    }

    pub fn let_go_of_the_stale(&mut self) {
        self.copy.take_if(|copy| !copies::is_newest(copy, &self.broker));
        self.kept.take_if(|kept| !kept.has_current_files(&self.broker));
    }
}
