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
/// A query that gives what is wanted of it within this many ticks runs as written.
const QUICK_QUERY_TICKS: u64 = 30;
/// The words of which a query over plain tables needs one, or a second `SELECT`, to have a plan.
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
        Demand::FirstRows => 1,
        Demand::AllRows => u64::MAX,
    };
    run_trial(as_written, wanted_rows, QUICK_QUERY_TICKS).ran_out_of_ticks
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
