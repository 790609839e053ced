//! Decides cheaply whether a query is worth planning, so that a small one pays next to nothing.

use rusqlite::Statement;
use shop_sql_syntax::{
    possible_table_names,
    token::{Token, tokens},
};

use crate::{
    database::Relation,
    planner::Demand,
    sampling::SampledTable,
    session::{Session, run_trial},
};

/// A query that reads only tables with fewer rows than this runs as written.
const MIN_TABLE_ROWS: f64 = 5000.0;
/// A query that gives the rows that its caller needs within this many ticks runs as written.
const QUICK_QUERY_TICKS: u64 = 30;
/// A query that gives the rows that its caller needs within this many ticks is a mere look-up.
const LOOK_UP_TICKS: u64 = 2;
/// How many rows a trial run asks of a query that is read in pages. The number ignores the page's size
/// and offset, so that every page gets the same plan.
const FIRST_ROWS: u64 = 10;
/// The words that show a grouping, a join or a list. A query with none of them, no subquery and no view
/// runs as written.
const WORDS_OF_PLANNED_SHAPES: [&str; 10] =
    ["GROUP", "JOIN", "count", "sum", "avg", "total", "min", "max", "json_each", "generate_series"];

/// Returns whether a query may have a shape that is planned, reads a large table, and is not quick.
pub fn is_worth_planning(
    session: &Session,
    sql: &str,
    as_written: &mut Statement,
    demand: Demand,
) -> bool {
    let mut names = possible_table_names(sql);
    names.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    names.dedup();
    let mut tables = Vec::new();
    let mut reads_view = false;
    for name in names {
        match session.database.find_relation(&name) {
            Some(relation) if relation.view_query.is_some() => reads_view = true,
            Some(relation) => tables.push((name, relation)),
            None => {}
        }
    }
    if !reads_view {
        if !may_have_planned_shape(sql) {
            return false;
        }
        // A table without a rowid has no cheap estimate of its size.
        let may_be_large = |(name, relation): &(_, Relation)| {
            SampledTable::open(session, name, &relation.columns)
                .is_none_or(|table| table.rowid_span() >= MIN_TABLE_ROWS)
        };
        if !tables.iter().any(may_be_large) {
            return false;
        }
    }
    let wanted_rows = match demand {
        Demand::FirstRows => FIRST_ROWS,
        Demand::AllRows => u64::MAX,
    };
    // Each test costs more than the one before it.
    let mut outlasts = |ticks| run_trial(as_written, wanted_rows, ticks).ran_out_of_ticks;
    if !outlasts(LOOK_UP_TICKS) || !has_step_to_improve(session, sql) {
        return false;
    }
    outlasts(QUICK_QUERY_TICKS)
}

/// Returns whether SQLite's plan for a query sorts to aggregate, goes through an index, or reads more
/// than one source. A single pass over one table cannot be bettered.
fn has_step_to_improve(session: &Session, sql: &str) -> bool {
    let lines = session.database.plan_lines(sql).unwrap_or_default();
    lines.len() > 1 || lines.iter().any(|line| line.contains(" USING INDEX "))
}

/// Returns whether a query's words allow for a grouping, a join or a subquery.
fn may_have_planned_shape(sql: &str) -> bool {
    let all: Vec<Token> = tokens(sql).collect();
    let has_subquery = all.iter().filter(|token| token.is("SELECT")).count() > 1;
    let has_word = all.windows(2).any(|pair| {
        let is_in_use = pair[0].is("JOIN") || pair[1].is("BY") || pair[1].is("(");
        is_in_use && WORDS_OF_PLANNED_SHAPES.iter().any(|word| pair[0].is(word))
    });
    has_subquery || has_word
}
