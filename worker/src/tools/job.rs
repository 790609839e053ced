//! One call, on one reading of the database.

use std::time::{Duration, Instant};

use shop_sql_wire::{
    call::{Answer, Reply},
    failure::Code,
    policy::Policy,
};

use crate::{
    error::Result,
    replies,
    session::{Reading, Session, Table},
    settings::Settings,
};

pub struct Job<'a> {
    pub settings: &'a Settings,
    pub policy: &'a Policy,
    pub session: &'a Session,
    pub reading: &'a Reading<'a>,
    pub deadline: Instant,
}

impl Job<'_> {
    pub fn table(&self, name: &str) -> Result<&Table> {
        self.session.visible_table(name)?.ok_or_else(|| {
            let mut failure =
                Code::TableNotFound.because(format!("TABLE_NOT_FOUND: Table \"{name}\" does not exist."));
            failure.hint = self.session.hint_for_table(name);
            failure.into()
        })
    }

    pub fn budget(&self) -> usize {
        self.policy.limits.max_reply_bytes
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Gives the front an answer to fall back on, before work that could hang or kill this worker.
    pub fn offer(&self, answer: Answer, patience: Duration) -> Result<()> {
        self.reading.recheck()?;
        Ok(replies::send(&Reply::Provisional { answer, patience_ms: patience.as_millis() as u64 })?)
    }
}
