//! Finds a quicker plan for a query that SQLite would run badly, with the same result.
//!
//! **Does:** Groups rows by hashing in place of sorting (`grouping`), scans a table where a walk of
//! an index would visit most of it (`join_order`), builds an index in memory for rows that would
//! be scanned again and again (`private_index`), and runs a correlated subquery only once for the
//! same outer values (`subquery_cache`).
//!
//! **Runs in:** The worker, which is confined.
//!
//! **Must not know:** Any policy, file or real connection. It reaches the database only through
//! `VisibleDatabase`, with the rights of the agent's own SQL. So neither the promise that nothing
//! is written, nor the promise that nothing withheld is shown, rests on this crate.
//!
//! # What always holds
//!
//! 1. SQLite evaluates every expression. A plan is only other SQL, over temporary tables.
//! 2. A query stays as it is written unless SQLite compiles its unchanged draft into the same
//!    program. So does a grouping whose result turns out to depend on the order of its rows, or that
//!    needs too much memory.
//! 3. The choice of a plan depends on the query and the data, and never on the clock. Every page of
//!    a result therefore has the same plan.
//! 4. The caller compiles the query as written first, takes the columns' names from that, and runs
//!    that after any error.
//!
//! # An example
//!
//! ```text
//! SELECT status, sum(total) FROM orders GROUP BY status HAVING count(*) > 9
//!
//! first  SELECT shop_sql_collect(status, total) FROM orders
//! then   SELECT column1, column2 FROM shop_sql_table_0 WHERE column3 > 9
//! ```

#![forbid(unsafe_code)]

mod comparison;
mod costs;
mod database;
mod draft;
mod editing;
mod failure;
mod gate;
mod grouping;
mod join_order;
mod key_set;
mod outer_rows;
mod outer_sample;
mod partial_reading;
mod planner;
mod private_index;
mod row_store;
mod sampling;
mod session;
mod source_rows;
mod steps;
mod subquery_cache;

use rusqlite::Statement;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_sqlite::connection::TemporaryTable;

pub use self::{
    database::{Relation, VisibleDatabase},
    planner::{Choice, Demand, PlanOptions},
    session::instructions_executed,
};
use self::{draft::Draft, planner::Planner, session::Session};

/// A compiled statement that gives a query's rows, with the temporary tables that it reads.
pub struct QuickerPlan<'a> {
    /// The statement, with its arguments bound. Its columns do not have the query's names.
    pub statement: Statement<'a>,
    /// How many of SQLite's instructions have been run to fill the plan's tables.
    pub instructions_executed: u64,
    /// The tables, which must outlive the statement.
    _tables: Vec<TemporaryTable<'a>>,
}

/// Prepares a quicker plan for the query `sql`, if there is one. That fills the plan's tables, which
/// is often most of the query's work. `as_written` is the compiled query with its arguments bound.
pub fn prepare_quicker_plan<'a>(
    database: &'a dyn VisibleDatabase,
    sql: &str,
    arguments: &'a [(String, ParameterValue)],
    as_written: &mut Statement,
    options: PlanOptions,
) -> Option<QuickerPlan<'a>> {
    let planner = plan(
        Session::new(database, arguments, options.choice != Choice::ByShape),
        sql,
        as_written,
        options,
        true,
    )?;
    let statement = planner.session.compile(&planner.draft.whole_statement())?;
    if statement.column_count() != as_written.column_count() {
        return None;
    }
    Some(QuickerPlan {
        statement,
        instructions_executed: planner.session.instructions_executed(),
        _tables: planner.tables,
    })
}

/// Returns the steps of the plan that `prepare_quicker_plan` would choose, in the form of SQLite's
/// own plans. It reads samples, and fills no table.
pub fn explain_quicker_plan(
    database: &dyn VisibleDatabase,
    sql: &str,
    as_written: &mut Statement,
    options: PlanOptions,
) -> Option<Vec<String>> {
    let planner = plan(
        Session::new(database, &[], options.choice != Choice::ByShape),
        sql,
        as_written,
        options,
        false,
    )?;
    let last_lines = planner.readable_plan_lines(&planner.draft.whole_statement())?;
    Some([planner.explanation, last_lines].concat())
}

/// Applies each kind of plan wherever it is safe and pays. Returns `None` if none applies.
fn plan<'a>(
    session: Session<'a>,
    sql: &str,
    as_written: &mut Statement,
    options: PlanOptions,
    fills_tables: bool,
) -> Option<Planner<'a>> {
    let is_worth_planning = match options.choice {
        Choice::Measured => gate::is_worth_planning(&session, sql, as_written, options.demand),
        Choice::ByShape => gate::sorts_to_group(&session, sql),
        Choice::Forced { .. } => true,
    };
    if !is_worth_planning {
        return None;
    }
    let draft = Draft::from_query(&session, sql)?;
    let mut planner = Planner::new(session, draft, options, fills_tables);
    if comparison::depends_on_collation_of_rowid(&planner) {
        return None;
    }
    let sqlite_plan =
        planner.sqlite_plan(&planner.draft.printer().query_sql(planner.draft.tree.root()))?;
    // These choices come before any table is filled, so that an explanation makes them alike.
    let mut designs = Vec::new();
    if options.choice != Choice::ByShape {
        designs = private_index::design_indexes(&planner, &sqlite_plan);
        subquery_cache::cache_subqueries(&mut planner, &sqlite_plan, &designs);
    }

    // An inner query comes first, since its rows can fill a table of the query around it.
    let mut builder = private_index::IndexBuilder::default();
    for query in editing::queries_in_use(&planner.draft.tree) {
        for design in designs.iter().filter(|design| design.query == query) {
            builder.add_index(&mut planner, design);
        }
        grouping::group_by_hashing(&mut planner, query, &sqlite_plan);
    }
    (!planner.tables.is_empty()).then_some(planner)
}
