//! Gives a job its `AgentView`: on the sample, a sealed copy or the file, and on the connection of the
//! last call while that provably shows the same.

use std::time::Duration;

use shop_sql_engine::{
    allowance::Deadline,
    error::Result,
    storage::{Broker, Files, on_one_snapshot},
};

use super::{
    copies::{
        OpenCopy, {self},
    },
    reading::{Origin, Reading},
    resuming::{Kept, Opened},
    source::Source,
};
use crate::agent::{AgentView, RealData, Rules};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reader {
    pub(super) source: Source,
    pub(super) rules: Rules,
    pub(super) broker: Broker,
    sample: Option<AgentView>,
    pub(super) copy: Option<OpenCopy>,
    kept: Option<Kept>,
}

/// How long to wait for a lock. It is short of the deadline, so that the error names the lock.
pub fn lock_patience(time_left: Duration) -> Duration {
    LOCK_PATIENCE.min(time_left * 4 / 5)
}

impl Reader {
    pub fn new(source: Source, rules: Rules, broker: Broker) -> Self {
        Self { source, rules, broker, sample: None, copy: None, kept: None }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Runs `job` on what the agent sees.
    pub fn read<T>(&mut self, deadline: Deadline, job: impl FnMut(&Reading) -> Result<T>) -> Result<T> {
        if !self.rules.policy.seals() {
            return self.read_database(deadline, job);
        }
        let copy = copies::current(self.copy.take(), &self.broker, &self.rules, deadline)?;
        let outcome = Reading { agent: &copy.agent, origin: Origin::Copy(&copy) }.run(job);
        self.copy = Some(copy).filter(|copy| copy.agent.holds_its_snapshot());
        outcome
    }

    /// Returns how many tables the policy leaves out by not naming them. A sealer tells the operator that itself.
    pub fn check_fit(&mut self, deadline: Deadline) -> Result<usize> {
        match self.rules.policy.seals() {
            true => copies::check_fit(&self.broker, deadline).map(|()| 0),
            // Opening the database is the check.
            false => self.read_real(deadline, |real| Ok(real.plan.unnamed_tables)),
        }
    }

    /// For a reviewer. The supervisor refuses it to a sealed worker that serves the agent.
    pub fn read_real<T>(
        &mut self,
        deadline: Deadline,
        mut job: impl FnMut(RealData) -> Result<T>,
    ) -> Result<T> {
        self.read_database(deadline, |reading| job(RealData::behind(reading.agent)))
    }

    /// Runs `job` on the database itself, behind the rules.
    fn read_database<T>(
        &mut self,
        deadline: Deadline,
        mut job: impl FnMut(&Reading) -> Result<T>,
    ) -> Result<T> {
        if let Source::Sample(bytes) = self.source {
            let agent =
                self.sample.take().map_or_else(|| self.rules.on_database(&Files::sample(bytes)), Ok)?;
            let outcome = Reading { agent: &agent, origin: Origin::Sample }.run(job);
            self.sample = Some(agent).filter(AgentView::holds_its_snapshot);
            return outcome;
        }
        let (first, mut reusable) = self.kept.take().and_then(|kept| kept.resume(&self.broker)).unzip();
        on_one_snapshot(&self.broker, self.patience(deadline), first, |snapshot| {
            self.kept = None;
            let opened = match reusable.take() {
                Some(opened) => opened,
                None => Opened::new(self.rules.on_database(&snapshot.files())?)?,
            };
            let origin =
                Origin::File { snapshot, broker: &self.broker, fingerprint: snapshot.fingerprint()? };
            let outcome = Reading { agent: &opened.agent, origin }.run(&mut job);
            self.kept = Kept::after(snapshot, opened);
            outcome
        })
    }

    pub(super) fn patience(&self, deadline: Deadline) -> Duration {
        let timeout = Duration::from_millis(self.rules.policy.limits.timeout_ms);
        lock_patience(deadline.time_left().min(timeout))
    }

    /// As `read_real`, under other rules.
    pub fn read_under<T>(
        &mut self,
        other: Rules,
        deadline: Deadline,
        job: impl FnMut(RealData) -> Result<T>,
    ) -> Result<T> {
        Self::new(self.source.clone(), other, self.broker.clone()).read_real(deadline, job)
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
