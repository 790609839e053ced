//! One call, on one reading of the database.

use std::{
    cell::RefCell,
    time::{Duration, Instant, UNIX_EPOCH},
};

use shop_sql_lexer::{gate::OneQuery, stored::stored_sources, token::tokens};
use shop_sql_wire::{
    call::{Answer, Call, MAX_LOGGED_NAME_BYTES, Reply, Request},
    failure::{Code, cut},
    policy::Policy,
    replies::to_json,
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
    pub request: &'a Request,
    /// The key `asOf` after a comma, or nothing.
    as_of: String,
    warnings: RefCell<Vec<String>>,
}

impl<'a> Job<'a> {
    pub fn new(
        settings: &'a Settings,
        reading: &'a Reading,
        request: &'a Request,
        deadline: Instant,
    ) -> Self {
        let policy = &settings.policy;
        let mut as_of = String::new();
        if let Some((copy, _)) = reading.copy().filter(|_| policy.sealed.max_age_ms > 0) {
            as_of = format!(r#","asOf":"{}""#, humantime::format_rfc3339_millis(UNIX_EPOCH + copy.as_of));
        }
        Self {
            settings,
            policy,
            session: reading.session,
            reading,
            deadline,
            request,
            as_of,
            warnings: RefCell::default(),
        }
    }

    /// Call before the reply is fitted. Warnings may take two fifths of it, and the rest are dropped.
    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
            if to_json(&*warnings).len() > self.policy.limits.max_reply_bytes * 2 / 5 {
                warnings.pop();
            }
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    /// The keys that every reply gets, after a comma. A page lists the warnings itself, after its own.
    fn extra_keys(&self) -> String {
        let warnings = self.warnings.borrow();
        match self.request.call {
            Call::Query { .. } | Call::Named { .. } | Call::AllRows { .. } => self.as_of.clone(),
            _ if warnings.is_empty() => self.as_of.clone(),
            _ => format!(r#"{},"warnings":{}"#, self.as_of, to_json(&*warnings)),
        }
    }

    /// A tool's answer, with those keys.
    pub fn completed(&self, mut answer: Answer) -> Answer {
        answer.json.insert_str(answer.json.len() - "}".len(), &self.extra_keys());
        answer
    }

    pub fn table(&self, name: &str) -> Result<&Table> {
        let found = match (self.session.visible_table(name)?, as_written_in_sql(name)) {
            (None, Some(unquoted)) => self.session.visible_table(&unquoted)?,
            (exact, _) => exact,
        };
        found.ok_or_else(|| {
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
        self.policy.limits.max_reply_bytes - self.extra_keys().len()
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

/// The name in `"Order Details"`, `[Orders]` or `main.Orders`.
fn as_written_in_sql(name: &str) -> Option<String> {
    match tokens(name).take(4).collect::<Vec<_>>()[..] {
        [table] => Some(table.name()?.into_owned()),
        [schema, dot, table] if schema.names("main") && dot.is(".") => Some(table.name()?.into_owned()),
        [schema, dot, ..] if schema.names("main") && dot.is(".") => Some(name[dot.end()..].into()),
        _ => None,
    }
}
