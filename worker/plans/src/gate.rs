//! Decides cheaply whether a query is worth planning, so that a small one pays next to nothing.

use rusqlite::Statement;
use shop_sql_syntax::{
    possible_table_names,
    token::{Token, tokens},
    tree::TableName,
};

use crate::{
    planner::Demand,
    sampling::SampledTable,
    session::{Session, run_trial},
};

/// A query that reads only tables with fewer rows than this runs as written.
const MIN_TABLE_ROWS: f64 = 500.0;
/// A query that reads only tables with fewer rows than this is planned only if it repeats a scan.
const MIN_LARGE_TABLE_ROWS: f64 = 5000.0;
/// A query that gives the rows that its caller needs within this many ticks runs as written.
const QUICK_QUERY_TICKS: u64 = 30;
/// A query that gives the rows that its caller needs within this many ticks is a mere look-up.
const LOOK_UP_TICKS: u64 = 2;
/// How many rows a trial run asks of a query that is read in pages. The number ignores the page's size
/// and offset, so that every page gets the same plan.
const FIRST_ROWS: u64 = 10;
/// The keywords that show a grouping, a join or the removal of duplicates.
const KEYWORDS_OF_PLANNED_SHAPES: [&str; 3] = ["GROUP", "JOIN", "DISTINCT"];
/// The functions that show a grouping or a list.
const FUNCTIONS_OF_PLANNED_SHAPES: [&str; 8] =
    ["count", "sum", "avg", "total", "min", "max", "json_each", "generate_series"];

/// Returns whether a query may have a shape that is planned, reads a large table, and is not quick.
pub fn is_worth_planning(
    session: &Session,
    sql: &str,
    as_written: &mut Statement,
    demand: Demand,
) -> bool {
    let Some(table_rows) = rows_of_largest_table(session, sql) else { return false };
    if table_rows < MIN_TABLE_ROWS {
        return false;
    }
    let wanted_rows = match demand {
        Demand::FirstRows => FIRST_ROWS,
        Demand::AllRows => u64::MAX,
    };
    // Each test costs more than the one before it.
    let mut outlasts = |ticks| run_trial(as_written, wanted_rows, ticks).ran_out_of_ticks;
    if !outlasts(LOOK_UP_TICKS) || !has_step_to_improve(session, sql, table_rows) {
        return false;
    }
    outlasts(QUICK_QUERY_TICKS)
}

/// Estimates the rows of the largest table that a query names. Returns `None` if the query cannot have
/// a shape that is planned. A view, or a table without a rowid, has no cheap estimate and is infinite.
fn rows_of_largest_table(session: &Session, sql: &str) -> Option<f64> {
    let mut names = possible_table_names(sql);
    names.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    names.dedup();
    let mut tables = Vec::new();
    for name in names {
        match session.database.find_relation(&name) {
            Some(relation) if relation.view_query.is_some() => return Some(f64::INFINITY),
            Some(relation) => tables.push((name, relation)),
            None => {}
        }
    }
    if !may_have_planned_shape(sql) {
        return None;
    }
    let mut largest = 0.0;
    for (name, relation) in tables {
        let table = SampledTable::open(session, &name, &relation.columns);
        largest = table.map_or(f64::INFINITY, |table| table.rowid_span()).max(largest);
        if largest >= MIN_LARGE_TABLE_ROWS {
            break;
        }
    }
    Some(largest)
}

/// Returns whether SQLite's plan for a query has a b-tree for `GROUP BY` or `DISTINCT`. It reads no row.
pub fn sorts_to_group(session: &Session, sql: &str) -> bool {
    let is_view = |name: &TableName| {
        session.database.find_relation(name).is_some_and(|relation| relation.view_query.is_some())
    };
    let may_group = tokens(sql).any(|token| token.is("GROUP") || token.is("DISTINCT"))
        || possible_table_names(sql).iter().any(is_view);
    if !may_group {
        return false;
    }
    let lines = session.database.plan_lines(sql).unwrap_or_default();
    lines.iter().any(|line| line.ends_with("FOR GROUP BY") || line.contains("DISTINCT"))
}

/// Returns whether SQLite's plan for a query sorts to aggregate, goes through an index, or reads more
/// than one source. A single pass over one table cannot be bettered. With small tables, only repeats can.
fn has_step_to_improve(session: &Session, sql: &str, table_rows: f64) -> bool {
    let lines = session.database.plan_lines(sql).unwrap_or_default();
    if table_rows < MIN_LARGE_TABLE_ROWS {
        let scans = lines.iter().filter(|line| line.trim_start().starts_with("SCAN ")).count();
        return scans > 1 || lines.iter().any(|line| line.contains("CORRELATED"));
    }
    lines.len() > 1 || lines.iter().any(|line| line.contains(" USING INDEX "))
}

/// Returns whether a query's words allow for a grouping, a join or a subquery.
fn may_have_planned_shape(sql: &str) -> bool {
    let all: Vec<Token> = tokens(sql).collect();
    let has_subquery = all.iter().filter(|token| token.is("SELECT")).count() > 1;
    let has_keyword =
        all.iter().any(|token| KEYWORDS_OF_PLANNED_SHAPES.iter().any(|word| token.is(word)));
    let has_call = all.windows(2).any(|pair| {
        pair[1].is("(") && FUNCTIONS_OF_PLANNED_SHAPES.iter().any(|name| pair[0].is(name))
    });
    let after_from = all.iter().skip_while(|token| !token.is("FROM"));
    let has_comma_join = after_from
        .take_while(|token| !token.is("WHERE") && !token.is("ORDER"))
        .any(|token| token.is(","));
    has_subquery || has_keyword || has_call || has_comma_join
}
