//! Builds an index in memory for a table that SQLite would scan once for each outer row.
//!
//! SQLite makes no automatic index for a correlated subquery, or for a join with a list that it
//! takes to be short. Beside the condition `t.x = value`, this module adds
//! `t._rowid_ IN (SELECT row FROM index(value))`. SQLite then visits only those rows, in the order
//! of their rowids as a scan would, and still tests the condition on each.

mod index;
mod repeats;

use std::sync::Arc;

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::{
    names::quote_name,
    tree::{ColumnRef, Expr, ExprKind, JoinKind, JoinedSource, QueryId, QueryRole, SelectArm},
};

use self::{
    index::{BYTES_PER_ROW, PrivateIndex},
    repeats::RepeatedScan,
};
use crate::{
    comparison::declared_column,
    editing::{has_subquery, join_with, sides_of_equality, sources_of},
    failure::operation_can_fail,
    planner::Planner,
    sampling::{ROWID, SampledTable},
    steps::{Access, Plan, alias_of},
};

/// A table with fewer rows than this gets no index.
const MIN_TABLE_ROWS: f64 = 500.0;
/// Columns get no index unless a sample has this many different values of them. With fewer, each
/// look-up finds so many rows that a scan is quicker.
const MIN_DISTINCT_VALUES: i64 = 30;
/// The most columns that one index has.
const MAX_COLUMNS: usize = 3;

/// Where a source stands in the draft.
#[derive(Clone, Copy)]
struct JoinPlace {
    query: QueryId,
    arm: usize,
    join: usize,
}

/// The statement that fills an index, and the arguments with which the query looks rows up in it.
struct IndexDesign {
    filling_sql: String,
    arguments: Vec<String>,
    /// The table and the columns, for an explanation.
    description: String,
}

/// Adds an index for each table of the draft where that is safe and pays.
pub fn add_private_indexes(planner: &mut Planner) {
    if planner.draft.tree.sources.len() < 2 {
        return;
    }
    let whole_query = planner.draft.printer().query_sql(planner.draft.tree.root());
    let Some(plan) = planner.sqlite_plan(&whole_query) else { return };
    let mut places = Vec::new();
    for query in planner.draft.queries_in_use() {
        for (arm, select) in planner.draft.tree.queries[query].arms.iter().enumerate() {
            places.extend((0..select.from.len()).map(|join| JoinPlace { query, arm, join }));
        }
    }
    // Several subqueries often look up one table by the same columns, and then share an index.
    let mut built: Vec<(String, String)> = Vec::new();
    for place in places {
        let Some(design) = design_index(planner, &plan, place) else { continue };
        let known = built.iter().find(|(filling_sql, _)| *filling_sql == design.filling_sql);
        let table = match known {
            Some((_, table)) => table.clone(),
            None => {
                let Some(table) = build_index(planner, &design) else { continue };
                built.push((design.filling_sql.clone(), table.clone()));
                table
            }
        };
        add_look_up(planner, place, &table, &design);
    }
}

/// Designs an index for the table at `place`, if one is safe and pays.
fn design_index(planner: &Planner, plan: &Plan, place: JoinPlace) -> Option<IndexDesign> {
    let draft = &planner.draft;
    let query = &draft.tree.queries[place.query];
    let arm = &query.arms[place.arm];
    let join = &arm.from[place.join];
    let (name, columns) = draft.stored_table(join.source)?;

    let scan = &plan.loops[plan.position_of(join.source)?];
    let keeps_order_of_rows = match scan.access {
        Access::Table => true,
        Access::Index { is_covering: true, .. } => {
            query.role == QueryRole::Exists || only_counts(arm)
        }
        _ => false,
    };
    if !scan.key_columns.is_empty() || !keeps_order_of_rows || can_fail_on_row(planner, arm, join) {
        return None;
    }
    let matches = matched_columns(arm, join);
    if matches.is_empty() {
        return None;
    }
    let table = SampledTable::open(&planner.session, name, columns)?;
    let column_names: Vec<String> =
        matches.iter().map(|(column, _)| column.written.name.clone()).collect();
    let repeated_scan = RepeatedScan {
        query: place.query,
        arm,
        source: join.source,
        table_rows: table.row_count()?,
        value_sources: matches.iter().flat_map(|(_, value)| sources_of(value)).collect(),
    };
    if planner.options.is_forced {
        // Even a forced index must not change which table is read first.
        repeated_scan.has_outer_rows(planner, plan).then_some(())?;
    } else if repeated_scan.table_rows < MIN_TABLE_ROWS
        || repeated_scan.table_rows > (planner.bytes_left / BYTES_PER_ROW) as f64
        || !repeated_scan.costs_more_than_index(planner, plan)?
        || table.distinct_in_sample(&column_names)? < MIN_DISTINCT_VALUES
    {
        return None;
    }

    let mut indexed = vec![ROWID.to_owned()];
    let mut arguments = Vec::new();
    for (column, value) in matches {
        let affinity = declared_column(planner, column)?.affinity;
        let column_sql = quote_name(&column.written.name);
        let may_hold_numbers_as_text = matches!(affinity, "TEXT" | "BLOB");
        indexed.push(if may_hold_numbers_as_text {
            number_if_it_looks_like_one(&column_sql)
        } else {
            column_sql
        });
        let value_sql = draft.printer().operand(value);
        // A text column compares a number by its text, which may have fewer digits.
        let other_spelling = if affinity == "TEXT" {
            format!("CAST({value_sql} AS TEXT)")
        } else {
            value_sql.clone()
        };
        arguments.push(number_if_it_looks_like_one(&value_sql));
        arguments.push(number_if_it_looks_like_one(&other_spelling));
    }
    Some(IndexDesign {
        filling_sql: format!(
            "SELECT {ROW_COLLECTOR}({}) FROM {} NOT INDEXED",
            indexed.join(", "),
            table.name_sql
        ),
        arguments,
        description: format!("{} ({})", name.name, column_names.join(", ")),
    })
}

/// Writes SQL that converts a text to a number exactly where a comparison with a number would.
fn number_if_it_looks_like_one(value_sql: &str) -> String {
    let number = format!("CAST({value_sql} AS NUMERIC)");
    format!("CASE WHEN {number} = {value_sql} THEN {number} ELSE {value_sql} END")
}

/// Returns whether an arm's only result is a count, which no order of its rows can change.
fn only_counts(arm: &SelectArm) -> bool {
    matches!(&arm.results[..], [only] if only.expr.is_aggregate() && only.expr.is_call_of(&["count"]))
        && arm.groups.is_empty()
}

/// Returns whether a condition can fail on a row of the joined table, which the index would skip.
fn can_fail_on_row(planner: &Planner, arm: &SelectArm, join: &JoinedSource) -> bool {
    let tree = &planner.draft.tree;
    let reads_row =
        |expr: &Expr| tree.columns_within(expr).iter().any(|column| column.source == join.source);
    arm.conditions()
        .flat_map(Expr::subexpressions)
        .any(|node| operation_can_fail(node) && reads_row(node))
}

/// Lists the columns of a joined table that every row must have equal to a value from other sources,
/// each with that value.
fn matched_columns<'a>(
    arm: &'a SelectArm,
    join: &'a JoinedSource,
) -> Vec<(&'a ColumnRef, &'a Expr)> {
    let clauses: Vec<&Expr> = if join.kind == JoinKind::Left {
        join.on.iter().collect()
    } else {
        let inner_joins = arm.from.iter().filter(|other| other.kind != JoinKind::Left);
        inner_joins.flat_map(|other| &other.on).chain(&arm.filter).collect()
    };
    let conditions = clauses.into_iter().flat_map(|clause| clause.split_at_operator("AND"));
    let mut matches = Vec::new();
    for (own, value) in conditions.flat_map(sides_of_equality) {
        let Some(column) = own.as_column().filter(|column| column.source == join.source) else {
            continue;
        };
        let value_sources = sources_of(value);
        let is_plain_value =
            !has_subquery(value) && !value.subexpressions().any(Expr::is_aggregate);
        if is_plain_value && !value_sources.is_empty() && !value_sources.contains(&join.source) {
            matches.push((column, value));
        }
    }
    matches.truncate(MAX_COLUMNS);
    matches
}

/// Builds an index, and returns the name of the temporary table through which SQL reads it.
fn build_index(planner: &mut Planner, design: &IndexDesign) -> Option<String> {
    let mut index = PrivateIndex::new(planner.bytes_left);
    if planner.fills_tables {
        index = planner.session.collect_rows(&design.filling_sql, index)?.finish();
    }
    let bytes = index.bytes();
    let columns = vec!["found_rowid INTEGER".into()];
    let table = planner.add_table(columns, design.arguments.len(), Arc::new(index), bytes)?;
    let heading = format!("BUILD PRIVATE INDEX {table} ON {}", design.description);
    planner.explain_filling(heading, &design.filling_sql);
    Some(table)
}

/// Adds to the draft the condition by which the table at `place` is looked up through an index.
fn add_look_up(planner: &mut Planner, place: JoinPlace, table: &str, design: &IndexDesign) {
    let arm = &mut planner.draft.tree.queries[place.query].arms[place.arm];
    let join = &mut arm.from[place.join];
    planner.draft.indexed_sources.insert(join.source);
    let look_up = format!(
        "({}.{ROWID} IN (SELECT found_rowid FROM {table}({})))",
        alias_of(join.source),
        design.arguments.join(", ")
    );
    // The tree holds the look-up as text. The equality beside it shows which columns it reads.
    let look_up = Expr::new(ExprKind::Literal(look_up), []);
    let clause = if join.kind == JoinKind::Left { &mut join.on } else { &mut arm.filter };
    *clause = join_with("AND", clause.take().into_iter().chain([look_up]));
}
