//! Runs probes, the small queries by which the checks confirm a suspicion.
//!
//! The probes of one query share a budget of SQLite's instructions, and not of time, so that no
//! reply varies with the machine's load. The budget is counted in *ticks* of
//! `INSTRUCTIONS_PER_TICK`.

use std::{
    cell::{Cell, OnceCell},
    ops::ControlFlow,
    time::Duration,
};

use rusqlite::{Row, Statement};
use serde_json::Value;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_plans::{Demand, instructions_executed};
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::{
    allowance,
    allowance::{Deadline, INSTRUCTIONS_PER_TICK},
    connection::{bind_named_arguments, encode_row, lossy_text},
    error::{Error, Result},
};

use crate::advice::{quicker_plans::PlannableDatabase, table_finder::TableFinder};

/// A probe that may use fewer ticks than this runs as written, since planning would not pay.
const MIN_TICKS_FOR_QUICKER_PLAN: u64 = 2000;
/// The budget that the probes of even the cheapest query get, in ticks of SQLite's instruction
/// counter. So many ticks take a few milliseconds.
const BASE_BUDGET_TICKS: u64 = 400;
/// The probes' budget grows by this many hundredths of the checked query's own instructions. That is
/// enough to run the query again with a cure in it.
const BUDGET_PERCENT_OF_QUERY: u64 = 125;
/// The largest budget for the probes of one query, in ticks of SQLite's instruction counter.
const MAX_BUDGET_TICKS: u64 = 100_000;
/// The most probes that are run for one query.
const MAX_PROBES_PER_QUERY: usize = 40;
/// No probe is run once those of a query have had this many bytes of SQL. A probe repeats the query's
/// clauses, so those of a long query are slow to compile.
const MAX_SQL_BYTES_PER_QUERY: usize = 40_000;
/// The longest time that all the probes of one query may take. Their budget of instructions ends
/// sooner, unless the instructions are very slow.
pub const PROBE_TIME_LIMIT: Duration = Duration::from_secs(2);

/// What running a query has shown, which the checks use to choose their probes and to size their
/// budget.
#[derive(Clone, Copy)]
pub struct QueryOutcome<'a> {
    /// How many instructions SQLite executed for the query.
    pub sqlite_vm_steps: u64,
    /// Whether the query gave no row, or one row of nothing but zeros and NULLs.
    pub found_nothing: bool,
    /// Tells whether the query's rows may hold a NULL.
    pub may_have_null: &'a dyn Fn() -> bool,
    /// Gives the first rows of the query's result, if the call has kept them.
    pub fetched_rows: &'a dyn Fn() -> Option<FetchedRows>,
    /// A callback that runs once, before the first probe. With it the caller can send the query's
    /// rows ahead, in case a probe hangs.
    pub before_first_probe: &'a dyn Fn(),
}

impl QueryOutcome<'_> {
    /// The outcome to assume for a query that has not run, and whose checks nobody waits for. It
    /// rules out no suspicion, and gives the probes their largest budget.
    pub const NOT_RUN: Self = QueryOutcome {
        sqlite_vm_steps: u64::MAX,
        found_nothing: true,
        may_have_null: &|| true,
        fetched_rows: &|| None,
        before_first_probe: &|| (),
    };
}

/// The first rows of a query's result.
pub struct FetchedRows {
    /// The rows, with their values as a reply holds them.
    pub rows: Vec<Vec<Value>>,
    /// Whether the result has no further row.
    pub is_whole_result: bool,
}

/// What came of a probe, a small query that looks for a row which confirms a suspected mistake.
#[derive(PartialEq)]
pub enum ProbeResult<T = String> {
    /// The probe found such a row, and took this value from it.
    Found(T),
    /// The probe read all its rows and found no such row, or the probe could not be run.
    NotFound,
    /// The probe used up its instructions or its time before it could tell.
    OutOfBudget,
}

impl<T> ProbeResult<T> {
    /// Whether the probe found the row that it looked for.
    pub fn is_found(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Whether the probe found such a row, or could not read all its rows.
    pub fn may_be_found(&self) -> bool {
        !matches!(self, Self::NotFound)
    }
}

/// Runs the checks' own small queries with the agent's rights, and keeps count of their shared
/// budget.
pub struct ProbeRunner<'a> {
    /// The database as the agent sees it under the policy.
    pub database: &'a AgentVisibleDatabase,
    /// The same database, for the quicker plan that a long probe may get.
    plannable: PlannableDatabase<'a>,
    /// The values of the checked query's parameters, by name. Each probe is bound to them too.
    pub arguments: &'a [(String, ParameterValue)],
    /// What running the checked query has shown.
    pub query_outcome: QueryOutcome<'a>,
    /// The budget that remains for further probes, in ticks of SQLite's instruction counter.
    ticks_left: Cell<u64>,
    /// How many probes the checks have asked for so far.
    probes_requested: Cell<usize>,
    /// How many bytes of SQL the probes have had so far.
    sql_bytes_compiled: Cell<usize>,
    /// The time by which all probes must end. The first probe sets it.
    deadline: OnceCell<Deadline>,
}

impl<'a> ProbeRunner<'a> {
    /// Makes a runner of probes whose budget grows with the cost of the checked query.
    pub fn new(
        tables: TableFinder<'a>,
        arguments: &'a [(String, ParameterValue)],
        query_outcome: QueryOutcome<'a>,
    ) -> Self {
        let query_ticks = query_outcome.sqlite_vm_steps / INSTRUCTIONS_PER_TICK as u64;
        let budget = BASE_BUDGET_TICKS + query_ticks * BUDGET_PERCENT_OF_QUERY / 100;
        Self {
            database: tables.agent,
            plannable: PlannableDatabase(tables),
            arguments,
            query_outcome,
            ticks_left: Cell::new(budget.min(MAX_BUDGET_TICKS)),
            probes_requested: Cell::new(0),
            sql_bytes_compiled: Cell::new(0),
            deadline: OnceCell::new(),
        }
    }

    /// Whether no further probe will be run, so that a check need not prepare one.
    pub fn is_exhausted(&self) -> bool {
        self.probes_requested.get() >= MAX_PROBES_PER_QUERY
            || self.sql_bytes_compiled.get() >= MAX_SQL_BYTES_PER_QUERY
    }

    /// Whether the checked query did so little work that it cannot have read more than a few rows.
    pub fn query_was_look_up(&self) -> bool {
        self.query_outcome.sqlite_vm_steps < INSTRUCTIONS_PER_TICK as u64
    }

    /// Runs the probe `sql`, and passes each of its rows to `visit` until `visit` breaks with a
    /// value.
    pub fn scan_rows<T>(
        &self,
        sql: &str,
        visit: impl FnMut(&Row) -> ControlFlow<T>,
    ) -> ProbeResult<T> {
        // A third of the budget is left for later probes, and even the last probe gets a little.
        let allowed_ticks = self.ticks_left.get() * 2 / 3 + 2;
        self.run(sql, allowed_ticks, visit).unwrap_or(ProbeResult::NotFound)
    }

    /// Runs a probe that may have to read all that the query read, and so may use nearly all the budget
    /// that is left. Returns `None` if the probe cannot be run.
    pub fn scan_to_the_end<T>(
        &self,
        sql: &str,
        visit: impl FnMut(&Row) -> ControlFlow<T>,
    ) -> Option<ProbeResult<T>> {
        let kept_for_later = self.ticks_left.get().min(BASE_BUDGET_TICKS) / 3;
        self.run(sql, self.ticks_left.get() - kept_for_later + 2, visit)
    }

    /// Runs another reading of the whole query, which may use all the budget that is left. Returns
    /// `None` if the reading cannot be run, or if less is left than the query itself needed.
    pub fn scan_whole_reading<T>(
        &self,
        sql: &str,
        visit: impl FnMut(&Row) -> ControlFlow<T>,
    ) -> Option<ProbeResult<T>> {
        let steps = self.query_outcome.sqlite_vm_steps;
        let has_run = steps != QueryOutcome::NOT_RUN.sqlite_vm_steps;
        if has_run && self.ticks_left.get() < steps / INSTRUCTIONS_PER_TICK as u64 {
            return None;
        }
        self.run(sql, self.ticks_left.get() + 2, visit)
    }

    /// Runs the probe `sql` for at most `allowed_ticks`, and takes what it used from the budget.
    /// Returns `None` if the probe is one too many, does not compile, or fails.
    fn run<T>(
        &self,
        sql: &str,
        allowed_ticks: u64,
        mut visit: impl FnMut(&Row) -> ControlFlow<T>,
    ) -> Option<ProbeResult<T>> {
        if self.is_exhausted() || !self.database.is_in_transaction() {
            return None;
        }
        self.probes_requested.set(self.probes_requested.get() + 1);
        let deadline = self.deadline.get_or_init(|| {
            (self.query_outcome.before_first_probe)();
            Deadline::after(PROBE_TIME_LIMIT)
        });
        let mut statement = self.database.compile_for_tool(sql).ok()?;
        let mut planned_instructions = 0;
        let outcome =
            allowance::run_with_time_and_tick_limit(deadline.time_left(), allowed_ticks, || {
                bind_named_arguments(&mut statement, self.arguments)?;
                let mut plan = None;
                if allowed_ticks >= MIN_TICKS_FOR_QUICKER_PLAN {
                    plan = self.plannable.prepare(
                        sql,
                        self.arguments,
                        &mut statement,
                        Demand::FirstRows,
                    );
                }
                let Some(mut plan) = plan else { return visit_rows(&mut statement, &mut visit) };
                let result = visit_rows(&mut plan.statement, &mut visit);
                planned_instructions =
                    plan.instructions_executed + instructions_executed(&plan.statement);
                result
            });
        let used_ticks = (planned_instructions + instructions_executed(&statement))
            / INSTRUCTIONS_PER_TICK as u64;
        self.ticks_left.set(self.ticks_left.get().saturating_sub(used_ticks));
        self.sql_bytes_compiled.set(self.sql_bytes_compiled.get() + sql.len());

        match outcome {
            Ok(result) => Some(result),
            Err(Error::AllowanceSpent) => Some(ProbeResult::OutOfBudget),
            Err(_) => None,
        }
    }

    /// Runs the probe `sql`, and returns the first column of its first row. A value that is not
    /// text is returned as an empty string.
    pub fn first_value(&self, sql: &str) -> ProbeResult {
        self.scan_rows(sql, |row| ControlFlow::Break(lossy_text(row, 0).unwrap_or_default()))
    }
}

/// Encodes the first `count` values of a probe's row as bytes, by which rows can be compared and
/// hashed.
pub fn encode_first_columns(row: &Row, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_row(row, count, &mut bytes);
    bytes
}

/// Runs a statement, and passes each of its rows to `visit` until `visit` breaks with a value.
fn visit_rows<T>(
    statement: &mut Statement,
    mut visit: impl FnMut(&Row) -> ControlFlow<T>,
) -> Result<ProbeResult<T>> {
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        let step = visit(row);
        if let ControlFlow::Break(found) = step {
            return Ok(ProbeResult::Found(found));
        }
    }
    Ok(ProbeResult::NotFound)
}
