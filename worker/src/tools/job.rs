//! One call, on one reading of the database.

use std::time::{Duration, Instant, UNIX_EPOCH};

use shop_sql_lexer::{gate::OneQuery, stored::stored_sources};
use shop_sql_wire::{
    call::{Answer, MAX_LOGGED_NAME_BYTES, Reply},
    failure::{Code, cut},
    policy::Policy,
};

use crate::{
    error::Result,
    replies,
    session::{Reading, Session, Table},
    settings::Settings,
};

/// So many fit a frame, however small the reply budget.
const NAMES_PER_FRAME: usize = 200;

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

    /// As `table`, for a tool that goes on to read it.
    pub fn table_to_read(&self, name: &str) -> Result<&Table> {
        let table = self.table(name)?;
        self.report_reads(|| vec![table.name.clone()])?;
        Ok(table)
    }

    /// Tells the front what this call reads, if there is an audit log. Call it before any answer is offered.
    pub fn report_reads(&self, names: impl FnOnce() -> Vec<String>) -> Result<()> {
        if !self.settings.reports_reads {
            return Ok(());
        }
        let tables = self.session.tables_behind(names())?;
        let names: Vec<String> = tables.iter().map(|name| cut(name, MAX_LOGGED_NAME_BYTES)).collect();
        Ok(names.chunks(NAMES_PER_FRAME).try_for_each(|names| replies::send(&Reply::Reads(names.into())))?)
    }

    /// The same, for a query that has compiled.
    pub fn report_reads_of(&self, query: &OneQuery) -> Result<()> {
        self.report_reads(|| {
            stored_sources(query.text()).into_iter().map(|source| source.name.into_owned()).collect()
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
