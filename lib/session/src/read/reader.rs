//! Gives a job its `AgentView`: on the sample, a sealed copy or the file, and on the connection of the
//! last call while that provably shows the same.

use shop_sql_rules::{Rules, Served, Source};
use shop_sql_sqlite::{
    allowance::Deadline,
    connection::{ParsedSchema, Paused},
    error::{Error, Result},
    storage::{Broker, Changes, Files, ReadLimits, Snapshot, on_one_snapshot},
};

use super::{
    copies::{self, OpenCopy},
    reading::{Origin, Reading},
};
use crate::agent::{AgentView, RealData};

pub struct Reader {
    pub(super) source: Source,
    pub(super) rules: Rules,
    pub(super) broker: Broker,
    /// It serves the agent, so its rules must keep the meaning that they had at the start.
    is_pinned: bool,
    sample: Option<AgentView>,
    pub(super) copy: Option<OpenCopy>,
    kept: Option<(AgentView, Paused)>,
}

/// What a reader must know of the call that it serves.
#[derive(Clone, Copy)]
pub struct Errand {
    pub deadline: Deadline,
    /// It lets its rows out as it goes.
    pub streams: bool,
    /// While the call waits for a new sealed copy, this is told how many MiB that has so far.
    pub on_progress: fn(u64),
}

impl Reader {
    pub fn new(source: Source, rules: Rules, broker: Broker, is_pinned: bool) -> Self {
        Self { source, rules, broker, is_pinned, sample: None, copy: None, kept: None }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Runs `job` on what the agent sees.
    pub fn read<T>(&mut self, call: Errand, job: impl FnMut(&Reading) -> Result<T>) -> Result<T> {
        if !self.rules.policy.seals() {
            return self.read_database(self.rules.read_limits(call.deadline, call.streams), job);
        }
        let copy = copies::current(
            self.copy.take(),
            &self.broker,
            &self.rules,
            call.deadline,
            call.on_progress,
        )?;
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
        self.read_database(self.rules.read_limits(deadline, false), |reading| {
            job(RealData::behind(reading.agent))
        })
    }

    /// Runs `job` on the database itself, behind the rules.
    fn read_database<T>(
        &mut self,
        limits: ReadLimits,
        mut job: impl FnMut(&Reading) -> Result<T>,
    ) -> Result<T> {
        if let Source::Sample(bytes) = self.source {
            let agent = self.sample.take().map_or_else(
                || AgentView::on_database(&self.rules, &Files::sample(bytes), None),
                Ok,
            )?;
            let outcome = Reading { agent: &agent, origin: Origin::Sample }.run(job);
            self.sample = Some(agent).filter(AgentView::holds_its_snapshot);
            return outcome;
        }
        let (mut first, mut reusable) = (None, None);
        if let Some((agent, paused)) = self.kept.take()
            && let Some(resumed) = paused.resume(&agent.base.connection, &self.broker, limits)
        {
            if resumed.changes != Changes::None {
                agent.count_a_change();
            }
            (first, reusable) = (Some(resumed.snapshot), Some((agent, resumed.schema)));
        }
        let broker = self.broker.clone();
        let outcome = on_one_snapshot(&broker, limits, first, |snapshot| {
            self.kept = None;
            let (agent, schema) = match reusable.take() {
                Some((agent, schema)) if agent.base.connection.reads(&snapshot.files()) => {
                    (agent, schema)
                }
                _ => self.open(snapshot)?,
            };
            let origin = Origin::File { snapshot, broker: &self.broker };
            let outcome = Reading { agent: &agent, origin }.run(&mut job);
            self.kept = Paused::after(snapshot, &agent.base.connection, schema)
                .map(|paused| (agent, paused));
            outcome
        });
        if matches!(outcome, Err(Error::Unavailable(_))) {
            // The connection may have cached pages of a torn read.
            self.kept = None;
        }
        outcome
    }

    /// Opens a new connection to a snapshot, behind the rules.
    fn open(&self, snapshot: &Snapshot) -> Result<(AgentView, ParsedSchema)> {
        let served = self.is_pinned.then_some(Served { snapshot, broker: &self.broker });
        let agent = AgentView::on_database(&self.rules, &snapshot.files(), served)?;
        let schema = ParsedSchema::of(&agent.base.connection)?;
        Ok((agent, schema))
    }

    /// As `read_real`, under other rules.
    pub fn read_under<T>(
        &mut self,
        other: Rules,
        deadline: Deadline,
        job: impl FnMut(RealData) -> Result<T>,
    ) -> Result<T> {
        Self::new(self.source.clone(), other, self.broker.clone(), false).read_real(deadline, job)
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
        self.kept.take_if(|(_, pause)| !pause.has_current_files(&self.broker));
    }
}
