//! Gives a job its session: on the sample, a sealed copy or the file, and on the connection of the
//! last call while that provably shows the same.

use std::time::{Duration, Instant};

use shop_sql_engine::{
    error::Result,
    storage::{Broker, Files, on_one_snapshot},
};
use shop_sql_policy::Policy;

use super::{
    agent::Session,
    copies::{
        OpenCopy, {self},
    },
    kept::{Kept, Opened},
    opening::Opener,
    reading::{Origin, Reading},
};
use crate::settings::{Settings, Source};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reader<'a> {
    pub settings: &'a Settings,
    pub(super) opener: Opener,
    pub(super) broker: Broker,
    sample: Option<Session>,
    pub(super) copy: Option<OpenCopy>,
    kept: Option<Kept>,
}

/// How long to wait for a lock. It is short of the deadline, so that the error names the lock.
pub fn lock_patience(time_left: Duration) -> Duration {
    LOCK_PATIENCE.min(time_left * 4 / 5)
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings, broker: Broker, key: Option<&[u8]>) -> Self {
        Self { settings, opener: Opener::new(settings, key), broker, sample: None, copy: None, kept: None }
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

    /// Returns how many tables the policy leaves out by not naming them. A sealer tells the operator that itself.
    pub fn check_fit(&mut self, deadline: Instant) -> Result<usize> {
        match self.settings.policy.seals() && !self.settings.reviewing {
            true => copies::check_fit(&self.broker, deadline).map(|()| 0),
            // Opening a session is the check.
            false => self.read_database(deadline, |reading| reading.session.unnamed_tables()),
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
        on_one_snapshot(&self.broker, self.patience(deadline), first, |snapshot| {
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

    pub(super) fn patience(&self, deadline: Instant) -> Duration {
        let timeout = Duration::from_millis(self.settings.policy.limits.timeout_ms);
        lock_patience(deadline.saturating_duration_since(Instant::now()).min(timeout))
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

    pub fn let_go(&mut self) {
        (self.copy, self.kept) = (None, None);
    }

    pub fn let_go_of_the_stale(&mut self) {
        self.copy.take_if(|copy| !copies::is_newest(copy, &self.broker));
        self.kept.take_if(|kept| !kept.has_current_files(&self.broker));
    }
}
