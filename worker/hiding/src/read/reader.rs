//! Gives a job its `AgentView`: on the sample, a sealed copy or the file, and on the connection of the
//! last call while that provably shows the same.

use shop_sql_engine::{
    allowance::Deadline,
    connection::{Pause, SchemaMark},
    error::Result,
    storage::{Broker, Files, Terms, on_one_snapshot},
};

use super::{
    copies::{self, OpenCopy},
    reading::{Origin, Reading},
};
use crate::{
    agent::{AgentView, RealData},
    rules::Rules,
    source::Source,
};

pub struct Reader {
    pub(super) source: Source,
    pub(super) rules: Rules,
    pub(super) broker: Broker,
    /// It serves the agent, so its rules must keep the meaning that they had at the start.
    is_pinned: bool,
    sample: Option<AgentView>,
    pub(super) copy: Option<OpenCopy>,
    kept: Option<(AgentView, Pause)>,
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
            return self.read_database(self.rules.terms(call.deadline, call.streams), job);
        }
        let copy =
            copies::current(self.copy.take(), &self.broker, &self.rules, call.deadline, call.on_progress)?;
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
        self.read_database(self.rules.terms(deadline, false), |reading| job(RealData::behind(reading.agent)))
    }

    /// Runs `job` on the database itself, behind the rules.
    fn read_database<T>(&mut self, terms: Terms, mut job: impl FnMut(&Reading) -> Result<T>) -> Result<T> {
        if let Source::Sample(bytes) = self.source {
            let agent = self
                .sample
                .take()
                .map_or_else(|| AgentView::on_database(&self.rules, &Files::sample(bytes), None), Ok)?;
            let outcome = Reading { agent: &agent, origin: Origin::Sample }.run(job);
            self.sample = Some(agent).filter(AgentView::holds_its_snapshot);
            return outcome;
        }
        let resumed = self.kept.take().and_then(|(agent, pause)| {
            let (snapshot, schema, may_have_changed) = pause.resume(&agent.base.connection, &self.broker)?;
            if may_have_changed {
                agent.count_a_change();
            }
            Some((snapshot, (agent, schema)))
        });
        let (first, mut reusable) = resumed.unzip();
        on_one_snapshot(&self.broker, terms, first, |snapshot| {
            self.kept = None;
            let (agent, schema) = match reusable.take() {
                Some(kept) => kept,
                None => {
                    let agent = AgentView::on_database(
                        &self.rules,
                        &snapshot.files(),
                        self.is_pinned.then_some(&self.broker),
                    )?;
                    let schema = SchemaMark::of(&agent.base.connection)?;
                    (agent, schema)
                }
            };
            let origin =
                Origin::File { snapshot, broker: &self.broker, fingerprint: snapshot.fingerprint()? };
            let outcome = Reading { agent: &agent, origin }.run(&mut job);
            self.kept = Pause::after(snapshot, &agent.base.connection, schema).map(|pause| (agent, pause));
            outcome
        })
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
