//! Runs the checks' own queries. They are bounded by SQLite's count of instructions, so that no reply varies with load.

use std::{
    cell::{Cell, OnceCell},
    time::Duration,
};

use rusqlite::{Row, StatementStatus};
use shop_sql_ipc::argument::Argument;
use shop_sql_session::AgentView;
use shop_sql_sqlite::{
    allowance,
    allowance::{Deadline, INSTRUCTIONS_PER_TICK},
    connection::{bind, text},
    error::Error,
};

/// A few milliseconds, to which a share of the query's own instructions is added.
const LEAST_TICKS: u64 = 200;
const SHARE: u64 = 8;
const MOST_TICKS: u64 = 50_000;
const MAX_PROBES: usize = 40;
/// Only very slow instructions meet this.
pub const TIME: Duration = Duration::from_secs(2);

/// What the query's own run has shown.
#[derive(Clone, Copy)]
pub struct Ran<'a> {
    pub instructions: u64,
    /// It gave no row, or one with nothing but zeros and NULLs.
    pub is_a_miss: bool,
    pub has_null: &'a dyn Fn() -> bool,
    pub before_probing: &'a dyn Fn(),
}

impl Ran<'_> {
    /// For a query that has not run, and whose checks nobody waits for.
    pub const NOT: Self =
        Ran { instructions: u64::MAX, is_a_miss: true, has_null: &|| true, before_probing: &|| () };
}

#[derive(PartialEq)]
pub enum Evidence<T = String> {
    Found(T),
    /// There is none, or the probe is no valid SQL.
    Absent,
    /// The table is too large to tell.
    Unsettled,
}

pub struct Probes<'a> {
    pub agent: &'a AgentView,
    pub arguments: &'a [(String, Argument)],
    pub ran: Ran<'a>,
    ticks_left: Cell<u64>,
    count: Cell<usize>,
    deadline: OnceCell<Deadline>,
}

impl<'a> Probes<'a> {
    pub fn new(agent: &'a AgentView, arguments: &'a [(String, Argument)], ran: Ran<'a>) -> Self {
        let ticks = LEAST_TICKS + ran.instructions / INSTRUCTIONS_PER_TICK as u64 / SHARE;
        let (count, deadline) = Default::default();
        Self { agent, arguments, ran, ticks_left: ticks.min(MOST_TICKS).into(), count, deadline }
    }

    /// Goes through the rows of `sql` until `visit` finds what it looks for.
    pub fn search<T>(&self, sql: &str, mut visit: impl FnMut(&Row) -> Option<T>) -> Evidence<T> {
        if self.count.replace(self.count.get() + 1) >= MAX_PROBES
            || !self.agent.holds_its_snapshot()
        {
            return Evidence::Absent;
        }
        let deadline = self.deadline.get_or_init(|| {
            (self.ran.before_probing)();
            Deadline::after(TIME)
        });
        let Ok(mut statement) = self.agent.prepare(sql) else { return Evidence::Absent };
        // Something is always left for the next probe.
        let outcome = allowance::within_ticks(
            deadline.time_left(),
            self.ticks_left.get() * 2 / 3 + 2,
            || {
                bind(&mut statement, self.arguments)?;
                let mut rows = statement.raw_query();
                while let Some(row) = rows.next()? {
                    if let Some(found) = visit(row) {
                        return Ok(Evidence::Found(found));
                    }
                }
                Ok(Evidence::Absent)
            },
        );
        let used = statement.get_status(StatementStatus::VmStep) / INSTRUCTIONS_PER_TICK;
        self.ticks_left.set(self.ticks_left.get().saturating_sub(used as u64));
        outcome.unwrap_or_else(|error| match error {
            Error::AllowanceSpent => Evidence::Unsettled,
            _ => Evidence::Absent,
        })
    }

    /// The first value of `sql`'s first row.
    pub fn first(&self, sql: &str) -> Evidence {
        self.search(sql, |row| Some(text(row, 0).unwrap_or_default()))
    }
}

impl<T> Evidence<T> {
    pub fn found(self) -> Option<T> {
        if let Self::Found(found) = self { Some(found) } else { None }
    }
}
