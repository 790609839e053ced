//! Builds an index in memory for a table that SQLite would scan once for each outer row.
//!
//! SQLite makes no automatic index for a correlated subquery, or for a join with a list that it
//! takes to be short. Beside the condition `t.x = value`, this module adds
//! `t._rowid_ IN (SELECT row FROM index(value))`. SQLite then visits only those rows, in the order
//! of their rowids as a scan would, and still tests the condition on each.

mod index;
mod repeats;

use std::{ptr, sync::Arc};

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::{
    functions::result_type_of,
    names::quote_name,
    tree::{Expr, ExprKind, JoinKind, JoinedSource, QueryId, QueryRole, SelectArm},
};

use self::{
    index::{BYTES_PER_ROW, PrivateIndex},
    repeats::RepeatedScan,
};
use crate::{
    comparison::declared_column,
    editing::{has_subquery, join_with, reads_only, sides_of_equality, sources_of},
    failure::can_fail,
    planner::Planner,
    sampling::{ROWID, SampledTable},
    steps::{Access, Plan, alias_of},
};

/// A table with fewer rows than this gets no index.
const MIN_TABLE_ROWS: f64 = 500.0;
/// Values get no index if a look-up would find more than this share of the rows, since a scan is then
/// as quick.
const MAX_SHARE_PER_LOOK_UP: f64 = 1.0 / 30.0;
/// The most columns that one index has.
const MAX_COLUMNS: usize = 3;

/// Where a source stands in the draft.
#[derive(Clone, Copy)]
struct JoinPlace {
    query: QueryId,
    arm: usize,
    join: usize,
}

/// An equality that every row of a table must meet.
struct Match<'a> {
    condition: &'a Expr,
    /// The side that reads the table: a column, or a text that is computed from its columns.
    own: &'a Expr,
    /// The side that reads other sources.
    value: &'a Expr,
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
    let Some(plan) = planner.sqlite_plan_of_whole_draft() else { return };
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
    let is_scan = scan.key_columns.is_empty() || scan.is_open_range;
    let matches = matched_values(arm, join);
    if !is_scan || !keeps_order_of_rows || matches.is_empty() || could_hide_error(arm, &matches) {
        return None;
    }
    let table = SampledTable::open(&planner.session, name, columns)?;
    let unqualified = |node: &Expr| Some(quote_name(&node.as_column()?.written.name));
    let own_sql: Vec<String> =
        matches.iter().map(|found| draft.tree.to_sql_replacing(found.own, &unqualified)).collect();
    let repeated_scan = RepeatedScan {
        query: place.query,
        arm,
        source: join.source,
        table_rows: table.row_count()?,
        share_per_look_up: table.share_with_equal_values(&own_sql.join(", "))?,
        is_open_range: scan.is_open_range,
        value_sources: matches.iter().flat_map(|found| sources_of(found.value)).collect(),
    };
    if planner.options.is_forced {
        // Even a forced index must not change which table is read first.
        repeated_scan.has_outer_rows(planner, plan).then_some(())?;
    } else if repeated_scan.table_rows < MIN_TABLE_ROWS
        || repeated_scan.table_rows > (planner.bytes_left / BYTES_PER_ROW) as f64
        || repeated_scan.share_per_look_up > MAX_SHARE_PER_LOOK_UP
        || !repeated_scan.costs_more_than_index(planner, plan)?
    {
        return None;
    }

    let mut indexed = vec![ROWID.to_owned()];
    let mut arguments = Vec::new();
    for (&Match { own, value, .. }, column_sql) in matches.iter().zip(own_sql.clone()) {
        let affinity = match own.as_column() {
            Some(column) => declared_column(planner, column)?.affinity,
            None => "TEXT",
        };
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
        description: format!("{} ({})", name.name, own_sql.join(", ").replace('`', "")),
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

/// Returns whether a condition that can fail might be tested on rows which an index would skip.
fn could_hide_error(arm: &SelectArm, matches: &[Match]) -> bool {
    let conditions: Vec<&Expr> = arm.conditions().collect();
    let is_match =
        |condition: &Expr| matches.iter().any(|found| ptr::eq(found.condition, condition));
    // SQLite tests the conditions on a single table in their order, so those after the equalities
    // meet only the matching rows anyway.
    let tested_on_all = match conditions.iter().rposition(|condition| is_match(condition)) {
        Some(last_match) if arm.from.len() == 1 => &conditions[..last_match],
        _ => &conditions[..],
    };
    tested_on_all.iter().any(|condition| !is_match(condition) && can_fail(condition))
        || matches.len() > 1 && matches.iter().any(|found| can_fail(found.value))
}

/// Lists the equalities between a joined table and other sources that every row must meet.
fn matched_values<'a>(arm: &'a SelectArm, join: &'a JoinedSource) -> Vec<Match<'a>> {
    let clauses: Vec<&Expr> = if join.kind == JoinKind::Left {
        join.on.iter().collect()
    } else {
        let inner_joins = arm.from.iter().filter(|other| other.kind != JoinKind::Left);
        inner_joins.flat_map(|other| &other.on).chain(&arm.filter).collect()
    };
    let mut matches = Vec::new();
    for condition in clauses.into_iter().flat_map(|clause| clause.split_at_operator("AND")) {
        for (own, value) in sides_of_equality(condition) {
            let gives_text = own.as_call().is_some_and(|call| result_type_of(&call.name) == "TEXT");
            let can_be_indexed = reads_only(own, join.source)
                && (own.as_column().is_some() || gives_text && !can_fail(own));
            let value_sources = sources_of(value);
            let is_outer_value = !value_sources.is_empty() && !value_sources.contains(&join.source);
            let is_plain_value =
                !has_subquery(value) && !value.subexpressions().any(Expr::is_aggregate);
            if can_be_indexed && is_outer_value && is_plain_value {
                matches.push(Match { condition, own, value });
            }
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
