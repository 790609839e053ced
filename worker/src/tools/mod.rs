//! The tools. Each turns one reading of the database into the JSON that the agent gets.

mod cells;
mod describe;
mod explain;
mod fitting;
mod listing;
mod page;
mod profile;
mod query;
mod review;
mod sampling;

use std::time::{Duration, Instant};

use shop_sql_lexer::gate;
use shop_sql_wire::{
    call::{Answer, Call, Reply, Request},
    failure::Code,
    policy::Policy,
};

use crate::{
    Settings,
    error::Result,
    reader::{Reader, Reading},
    sql::{Session, catalog::Object},
};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Tools<'a> {
    settings: &'a Settings,
    reader: Reader<'a>,
    read_ahead: query::Store,
}

/// One call, on one reading.
struct Job<'a> {
    settings: &'a Settings,
    policy: &'a Policy,
    session: &'a Session,
    reading: &'a Reading<'a>,
    deadline: Instant,
}

impl<'a> Tools<'a> {
    pub fn new(settings: &'a Settings, reader: Reader<'a>) -> Self {
        Self { settings, reader, read_ahead: query::Store::default() }
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        let Self { settings, reader, read_ahead } = self;
        let time_left = Duration::from_millis(request.time_left_ms.min(settings.policy.limits.timeout_ms));
        let deadline = Instant::now() + time_left;
        // Short of the deadline, so that the error names the lock rather than a timeout.
        let patience = LOCK_PATIENCE.min(time_left * 4 / 5);
        let answered = reader.read(patience, |reading| {
            Job { settings, policy: &settings.policy, session: reading.session, reading, deadline }
                .run(&request.call, read_ahead)
        });
        crate::functions::forget_patterns();
        answered.map_or_else(|error| error.into_reply(settings), Reply::Answer)
    }
}

impl Job<'_> {
    /// Makes every check that the front has made again, since the front may have been taken over.
    fn run(&self, call: &Call, read_ahead: &mut query::Store) -> Result<Answer> {
        let denied = || Code::PolicyDenied.because("The policy does not offer this tool.").into();
        if call.tool().is_some_and(|tool| !self.policy.offers(tool)) {
            return Err(denied());
        }
        let admit = |sql| gate::admit(sql, self.policy.limits.max_sql_bytes);
        match call {
            Call::ListTables { filter, offset } => listing::tables(self, filter.as_deref(), *offset),
            Call::DatabaseSchema { filter, offset } => listing::schema(self, filter.as_deref(), *offset),
            Call::DescribeTable { table, offset } => describe::table(self, self.table(table)?, *offset),
            Call::Profile { table, offset } => profile::table(self, self.table(table)?, *offset),
            Call::Explain { sql } => explain::plan(self, &admit(sql)?),
            Call::Query { sql, paging } => query::page(self, &admit(sql)?, &[], *paging, read_ahead),
            Call::Named { name, arguments, paging } => {
                let sql = &self.policy.queries.get(name).ok_or_else(denied)?.sql;
                query::page(self, &gate::admit_with_placeholders(sql)?, arguments, *paging, read_ahead)
            }
            // Opening the session was the check.
            Call::CheckPolicy => Ok(Answer { json: "{}".into(), rows: 0 }),
            Call::ReviewPolicy if self.settings.reviewing => review::verdicts(self),
            Call::ReviewPolicy => Err(denied()),
        }
    }

    fn table(&self, name: &str) -> Result<&Object> {
        self.session.visible_table(name)?.ok_or_else(|| {
            let mut failure =
                Code::TableNotFound.because(format!("TABLE_NOT_FOUND: Table \"{name}\" does not exist."));
            failure.hint = self.session.hint_for_table(name);
            failure.into()
        })
    }

    fn budget(&self) -> usize {
        self.policy.limits.max_reply_bytes
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Gives the front an answer to fall back on, before work that could hang or kill this worker.
    fn offer(&self, answer: Answer, patience: Duration) -> Result<()> {
        self.reading.recheck()?;
        Ok(crate::send(&Reply::Provisional { answer, patience_ms: patience.as_millis() as u64 })?)
    }
}
