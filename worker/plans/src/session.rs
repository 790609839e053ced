//! Runs the statements by which a plan is chosen and its tables are filled.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    time::Duration,
};

use rusqlite::{Statement, StatementStatus};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_sqlite::{
    allowance::{self, INSTRUCTIONS_PER_TICK},
    connection::{RowSink, bind_named_arguments, with_row_sink},
};

use crate::database::VisibleDatabase;

/// The most work, in ticks, that one reading of a sample may take.
const SAMPLE_TICKS: u64 = 1500;
/// A time limit that is never reached. Only ticks limit a plan's trials, so that the choice of a
/// plan does not depend on the clock.
const NO_TIME_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// A database, with the arguments of the query that is being planned.
pub struct Session<'a> {
    /// The database as the agent sees it.
    pub database: &'a dyn VisibleDatabase,
    arguments: &'a [(String, ParameterValue)],
    /// Whether rows may be read to choose a plan. If not, there are no samples.
    may_sample: bool,
    instructions_executed: Cell<u64>,
    /// The results of `sample_integers`, by their SQL.
    samples: RefCell<HashMap<String, Option<Vec<i64>>>>,
}

/// How far a statement got within a limit on its work.
pub struct Trial {
    /// How many rows it gave.
    pub rows: u64,
    /// Whether it was stopped by the limit. If not, it ended, failed, or gave all the rows wanted.
    pub ran_out_of_ticks: bool,
}

impl<'a> Session<'a> {
    /// Starts the planning of a query that has these arguments.
    pub fn new(
        database: &'a dyn VisibleDatabase,
        arguments: &'a [(String, ParameterValue)],
        may_sample: bool,
    ) -> Self {
        Self {
            database,
            arguments,
            may_sample,
            instructions_executed: Cell::new(0),
            samples: RefCell::default(),
        }
    }

    /// How many of SQLite's instructions `collect_rows` has run. Samples and trials are not counted.
    pub fn instructions_executed(&self) -> u64 {
        self.instructions_executed.get()
    }

    /// Compiles a query, and binds the arguments to it.
    pub fn compile(&self, sql: &str) -> Option<Statement<'a>> {
        let mut statement = self.database.compile(sql)?;
        // An argument can be missing only where a query is explained, and is then NULL.
        let _ = bind_named_arguments(&mut statement, self.arguments);
        Some(statement)
    }

    /// Returns whether the database's texts are in UTF-8.
    pub fn is_utf8(&self) -> bool {
        self.read_integers("SELECT length(CAST('a' AS BLOB))").is_some_and(|length| length == [1])
    }

    /// Runs a small query, and returns the integers of all its rows in one list.
    pub fn sample_integers(&self, sql: &str) -> Option<Vec<i64>> {
        self.sample_within(sql, SAMPLE_TICKS)
    }

    /// Runs a query for at most `ticks`, and returns the integers of all its rows in one list. Returns
    /// `None` if the query fails or takes longer, or if this session may read no samples.
    pub fn sample_within(&self, sql: &str, ticks: u64) -> Option<Vec<i64>> {
        if !self.may_sample {
            return None;
        }
        if let Some(known) = self.samples.borrow().get(sql) {
            return known.clone();
        }
        let integers = allowance::run_with_time_and_tick_limit(NO_TIME_LIMIT, ticks, || {
            self.read_integers(sql)
        });
        self.samples.borrow_mut().insert(sql.into(), integers.clone());
        integers
    }

    fn read_integers(&self, sql: &str) -> Option<Vec<i64>> {
        let mut statement = self.compile(sql)?;
        let column_count = statement.column_count();
        let mut integers = Vec::new();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().ok()? {
            for column in 0..column_count {
                integers.push(row.get(column).ok()?);
            }
        }
        Some(integers)
    }

    /// Runs a query that calls the row collector, and returns the sink once it has all the rows.
    pub fn collect_rows<S: RowSink>(&self, sql: &str, sink: S) -> Option<S> {
        let mut statement = self.compile(sql)?;
        let (sink, outcome) = with_row_sink(sink, || statement.raw_query().next().map(drop));
        let instructions = instructions_executed(&statement);
        self.instructions_executed.set(self.instructions_executed() + instructions);
        outcome.ok().map(|()| sink)
    }

    /// Runs a query that calls the row collector for at most `ticks`. Returns the sink, and whether
    /// it has all the rows.
    pub fn collect_sample<S: RowSink>(&self, sql: &str, sink: S, ticks: u64) -> Option<(S, bool)> {
        let mut statement = self.compile(sql)?;
        let (sink, trial) = with_row_sink(sink, || run_trial(&mut statement, 1, ticks));
        Some((sink, trial.rows == 1))
    }

    /// Runs a query for at most `ticks`, and returns how many instructions that took. A query that
    /// was stopped counts as having taken all of them.
    pub fn count_instructions(&self, sql: &str, ticks: u64) -> Option<u64> {
        let mut statement = self.compile(sql)?;
        if run_trial(&mut statement, u64::MAX, ticks).ran_out_of_ticks {
            return Some(ticks * INSTRUCTIONS_PER_TICK as u64);
        }
        Some(instructions_executed(&statement))
    }
}

/// How many instructions SQLite's virtual machine has executed for a statement.
pub fn instructions_executed(statement: &Statement) -> u64 {
    // SQLite keeps an unsigned count, and hands it out as a signed integer.
    u64::from(statement.get_status(StatementStatus::VmStep) as u32)
}

/// Runs a statement until it has given `wanted_rows` or has used `ticks`, and then rewinds it.
pub fn run_trial(statement: &mut Statement, wanted_rows: u64, ticks: u64) -> Trial {
    allowance::run_with_time_and_tick_limit(NO_TIME_LIMIT, ticks, || {
        let mut cursor = statement.raw_query();
        let mut rows = 0;
        while rows < wanted_rows {
            match cursor.next() {
                Ok(Some(_)) => rows += 1,
                Ok(None) => break,
                Err(_) => return Trial { rows, ran_out_of_ticks: allowance::is_allowance_spent() },
            }
        }
        Trial { rows, ran_out_of_ticks: false }
    })
}
