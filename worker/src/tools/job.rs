//! One call, on one reading of the database.

use std::time::{Duration, Instant, UNIX_EPOCH};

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
    /// Keys that every reply gets, as JSON that starts with a comma.
    extra_keys: String,
}

impl<'a> Job<'a> {
    pub fn new(settings: &'a Settings, reading: &'a Reading, deadline: Instant) -> Self {
        let policy = &settings.policy;
        let mut extra_keys = String::new();
        if let Some((copy, _)) = reading.copy().filter(|_| policy.sealed.max_age_ms > 0) {
            extra_keys =
                format!(r#","asOf":"{}""#, humantime::format_rfc3339_millis(UNIX_EPOCH + copy.as_of));
        }
        Self { settings, policy, session: reading.session, reading, deadline, extra_keys }
    }

    /// A tool's answer, with the keys that every reply gets.
    pub fn completed(&self, mut answer: Answer) -> Answer {
        answer.json.insert_str(answer.json.len() - "}".len(), &self.extra_keys);
        answer
    }

    pub fn table(&self, name: &str) -> Result<&Table> {
        self.session.visible_table(name)?.ok_or_else(|| {
            let mut failure =
                Code::TableNotFound.because(format!("TABLE_NOT_FOUND: Table \"{name}\" does not exist."));
            failure.hint = self.session.hint_for_table(name);
            failure.into()
        })
    }

    /// The bytes that a tool may use.
    pub fn budget(&self) -> usize {
        self.policy.limits.max_reply_bytes - self.extra_keys.len()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Gives the front an answer to fall back on, before work that could hang or kill this worker.
    pub fn offer(&self, answer: Answer, patience: Duration) -> Result<()> {
        self.reading.recheck()?;
        let answer = self.completed(answer);
        Ok(replies::send(&Reply::Provisional { answer, patience_ms: patience.as_millis() as u64 })?)
    }
}
