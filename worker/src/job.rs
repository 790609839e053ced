//! One call, on one reading of the database.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, UNIX_EPOCH},
};

use shop_sql_config::{Policy, lookup};
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::{
    call::{Answer, Call, MAX_LOGGED_NAME_BYTES, Reply, Request},
    failure::cut,
    invisible,
    json::to_json,
};
use shop_sql_rules::Table;
use shop_sql_session::{AgentView, Reading};
use shop_sql_sqlite::{allowance::Deadline, error::Result};
use shop_sql_syntax::{admission::OneQuery, names::in_database, tables_in, tree::TableName};

use crate::{
    advice::{
        checks,
        checks::{Doubt, Ran},
        known::Known,
        likely_joins::{LikelyJoin, Parents},
    },
    reply::{cells::INVISIBLE, pipe},
    settings::Settings,
};

/// This many names fit a frame, however small the reply budget is.
const NAMES_PER_FRAME: usize = 200;

pub struct Job<'a> {
    pub settings: &'a Settings,
    pub policy: &'a Policy,
    pub agent: &'a AgentView,
    pub reading: &'a Reading<'a>,
    pub deadline: Deadline,
    pub request: &'a Request,
    pub role: Role<'a>,
    /// The key `asOf` after a comma, or nothing.
    as_of: String,
    warnings: RefCell<Vec<String>>,
}

/// What a job does in a call on several databases.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Alone,
    /// It runs a query across them. Its tables have been looked at, each in its own database.
    Join(&'a [Rc<Known>]),
    /// Its answer is a part of a listing, which needs `reserved` bytes besides, and which `whole` makes of it.
    Part {
        reserved: usize,
        /// The likely joins between the databases.
        across: &'a [LikelyJoin],
        whole: &'a dyn Fn(&Answer) -> Result<Answer>,
    },
}

impl<'a> Job<'a> {
    /// The database's name is given unless it is `main`.
    pub fn database(&self) -> Option<&'a str> {
        self.policy.attached_as.as_deref()
    }

    /// A table's name as replies give it in running text.
    pub fn full_name(&self, table: &str) -> String {
        in_database(self.database(), table)
    }

    pub fn new(
        settings: &'a Settings,
        reading: &'a Reading,
        request: &'a Request,
        deadline: Deadline,
    ) -> Self {
        let policy = &settings.policy;
        let mut as_of = String::new();
        if let Some(moment) = reading.as_of().filter(|_| policy.sealed.max_age_ms > 0) {
            as_of =
                format!(r#","asOf":"{}""#, humantime::format_rfc3339_millis(UNIX_EPOCH + moment));
        }
        Self {
            settings,
            policy,
            agent: reading.agent,
            reading,
            deadline,
            request,
            role: Role::Alone,
            as_of,
            warnings: RefCell::default(),
        }
    }

    pub fn in_role(self, role: Role<'a>) -> Self {
        Self { role, ..self }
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

    pub fn doubts(&self, sql: &str, arguments: &[(String, Argument)], ran: Ran) -> Vec<Doubt> {
        let joined = if let Role::Join(joined) = self.role { joined } else { &[] };
        checks::doubts(self.agent, joined, sql, arguments, ran)
    }

    pub fn warn_of_doubts(&self, sql: &str, arguments: &[(String, Argument)], ran: Ran) {
        for warning in self.doubts(sql, arguments, ran).iter().map(Doubt::to_string) {
            let has_invisible = invisible::is_in(&warning);
            self.warn(warning);
            has_invisible.then(|| self.warn(INVISIBLE.into()));
        }
    }

    /// Within its own database, and from there to another.
    pub fn likely_joins(&self, parents: &Parents, table: &Table) -> Result<Vec<LikelyJoin>> {
        let known = Known::of(self.agent, table)?;
        let mut all = parents.likely_joins(self.agent, self.deadline, &known, false)?;
        if let Role::Part { across, .. } = self.role {
            all.extend(across.iter().filter(|join| join.table == known.name()).cloned());
        }
        Ok(all)
    }

    /// The keys that every reply gets, after a comma. A page lists the warnings itself, after its own.
    fn extra_keys(&self) -> String {
        let warnings = self.warnings.borrow();
        match self.gives_rows() || warnings.is_empty() {
            true => self.as_of.clone(),
            false => format!(r#"{},"warnings":{}"#, self.as_of, to_json(&*warnings)),
        }
    }

    fn gives_rows(&self) -> bool {
        matches!(self.request.call, Call::Query { .. } | Call::Named { .. } | Call::AllRows { .. })
    }

    /// Whether the answer still fits, once there is a warning of any invisible characters in it.
    fn fits_with_its_warning(&self, answer: &Answer) -> bool {
        if self.gives_rows() || !invisible::is_in(&answer.json) {
            return true;
        }
        self.warn(INVISIBLE.into());
        answer.json.len() <= self.budget()
    }

    /// What `tool` answers, with those keys.
    pub fn answer(&self, mut tool: impl FnMut() -> Result<Answer>) -> Result<Answer> {
        let answer = tool()?;
        Ok(self.completed(if self.fits_with_its_warning(&answer) { answer } else { tool()? }))
    }

    fn completed(&self, mut answer: Answer) -> Answer {
        answer.json.insert_str(answer.json.len() - "}".len(), &self.extra_keys());
        answer
    }

    /// Tells the front what this call reads, if there is an audit log. Call it before any answer is offered.
    pub fn report_reads(&self, names: impl FnOnce() -> Vec<String>) -> Result<()> {
        if !self.settings.reports_reads {
            return Ok(());
        }
        let tables = self.agent.tables_behind(names());
        let names: Vec<String> =
            tables.iter().map(|name| cut(&self.full_name(name), MAX_LOGGED_NAME_BYTES)).collect();
        Ok(names
            .chunks(NAMES_PER_FRAME)
            .try_for_each(|names| pipe::send(&Reply::Reads(names.into())))?)
    }

    /// The same, for a query that has compiled.
    pub fn report_reads_of(&self, query: &OneQuery) -> Result<()> {
        self.report_reads(|| self.own_sources(query))
    }

    /// The names in a query that can mean this database's tables.
    pub fn own_sources(&self, query: &OneQuery) -> Vec<String> {
        if matches!(self.role, Role::Join(_)) {
            return Vec::new();
        }
        let is_own = |table: &TableName| match (self.database(), &table.database) {
            (Some(own), named) => {
                named.as_ref().is_some_and(|named| named.eq_ignore_ascii_case(own))
            }
            (None, named) => {
                named.as_ref().is_none_or(|named| lookup(&self.policy.databases, named).is_none())
            }
        };
        tables_in(query.text()).into_iter().filter(is_own).map(|table| table.name).collect()
    }

    /// The bytes that a tool may use.
    pub fn budget(&self) -> usize {
        let reserved = if let Role::Part { reserved, .. } = self.role { reserved } else { 0 };
        self.policy.limits.max_reply_bytes.saturating_sub(self.extra_keys().len() + reserved)
    }

    /// Gives the front an answer to fall back on, before work that could hang or kill this worker.
    pub fn offer(&self, answer: Answer, patience: Duration) -> Result<()> {
        if !self.fits_with_its_warning(&answer) {
            return Ok(());
        }
        self.reading.confirm()?;
        let mut answer = self.completed(answer);
        if let Role::Part { whole, .. } = self.role {
            answer = whole(&answer)?;
        }
        Ok(pipe::send(&Reply::Provisional { answer, patience_ms: patience.as_millis() as u64 })?)
    }
}
