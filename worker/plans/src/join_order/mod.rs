//! Chooses how the rows of a grouped `SELECT` are read, where SQLite's choice would be slow.
//!
//! SQLite cannot know that a walk of an index will visit most of a table, in an order that is ten
//! times dearer than a scan. So each large table is tried as the outermost loop, scanned, with the
//! others looked up from it. That changes the order of the rows, which is why only rows that go into
//! `grouping` are read so.

mod cost;

use std::collections::BTreeMap;

use shop_sql_syntax::tree::{Expr, JoinKind, SelectArm, SourceId};

use self::cost::JoinedTables;
use crate::{
    comparison::is_rowid,
    draft::Draft,
    editing::{has_window, join_with, reads_only, sides_of_equality, sources_of},
    failure::can_fail,
    planner::Planner,
    steps::{Plan, alias_of},
};

/// A join of more tables than this keeps SQLite's order.
const MAX_TABLES: usize = 12;
/// A plan that costs less than this, about 30 ms, is not worth the samples that other plans need.
const MIN_COST: f64 = 3e7;
/// Only a table with at least this many rows is tried as the outermost loop.
const MIN_SCANNED_ROWS: f64 = 10_000.0;

/// Writes an arm's `FROM` and `WHERE` clauses as they are.
pub fn rows_sql_as_written(draft: &Draft, arm: &SelectArm) -> String {
    draft.printer().joins_sql(arm) + &draft.where_sql(&arm.filter)
}

/// Returns `FROM` and `WHERE` clauses that give the arm's rows, in any order, for at most a share of
/// the cost of the plan `as_written`. `query_over` makes a whole query of such clauses.
pub fn cheaper_rows_sql(
    planner: &Planner,
    arm: &SelectArm,
    as_written: &Plan,
    max_share_of_cost: f64,
    query_over: &dyn Fn(&str) -> String,
) -> Option<String> {
    let draft = &planner.draft;
    if let Some(inner) = only_subquery_of(draft, arm) {
        let results = draft.printer().results_sql(inner);
        let alias = alias_of(arm.from[0].source);
        let around = |rows_sql: &str| format!(" FROM (SELECT {results}{rows_sql}) AS {alias}");
        let inner_sql = cheaper_rows_sql(planner, inner, as_written, max_share_of_cost, &|sql| {
            query_over(&around(sql))
        })?;
        return Some(around(&inner_sql));
    }

    let tables = joined_tables(planner, arm)?;
    let mut conditions: Vec<Expr> = arm.conditions().cloned().collect();
    let mut lowest_cost = f64::INFINITY;
    if !planner.is_forced() {
        let cost_as_written =
            tables.cost_of(as_written, &conditions).filter(|cost| *cost >= MIN_COST)?;
        lowest_cost = cost_as_written * max_share_of_cost;
    }
    conditions.extend(implied_conditions(&conditions));

    let printer = draft.printer();
    let listed: Vec<String> =
        arm.from.iter().map(|join| printer.aliased_source_sql(join.source)).collect();
    let mut candidates = Vec::new();
    if !planner.is_forced() {
        candidates.push(listed.join(", "));
    }
    for (&first, (_, rows)) in &tables.tables {
        if *rows < MIN_SCANNED_ROWS && !planner.is_forced() {
            continue;
        }
        let mut joins = format!("{} NOT INDEXED", printer.aliased_source_sql(first));
        for source in look_up_order(&tables, first, &conditions)? {
            joins += &format!(" CROSS JOIN {}", printer.aliased_source_sql(source));
        }
        candidates.push(joins);
    }

    let mut cheapest = None;
    for joins in candidates {
        let rows_sql = format!(" FROM {joins}{}", draft.where_sql(&conditions));
        let plan = planner.sqlite_plan(&query_over(&rows_sql))?;
        if let Some(cost) = tables.cost_of(&plan, &conditions).filter(|cost| *cost < lowest_cost) {
            lowest_cost = cost;
            cheapest = Some(rows_sql);
        }
    }
    cheapest
}

/// If an arm reads all the rows of one subquery that only joins and filters, returns that subquery's arm.
fn only_subquery_of<'a>(draft: &'a Draft, arm: &SelectArm) -> Option<&'a SelectArm> {
    let ([join], None) = (&arm.from[..], &arm.filter) else { return None };
    let query_id = draft.tree.sources[join.source].query?;
    let query = &draft.tree.queries[query_id];
    let [inner] = &query.arms[..] else { return None };
    let has_window = draft.tree.expressions(query).any(has_window);
    let depends_on_order =
        has_window || inner.is_distinct || inner.is_grouped() || !query.limit.is_empty();
    (!depends_on_order && !draft.with_clauses.contains_key(&query_id)).then_some(inner)
}

/// Returns the tables of an arm that is an inner join of stored tables, and whose conditions can be
/// tested in any order. A `CROSS JOIN` is its author's choice of an order, and is kept.
fn joined_tables<'a>(planner: &'a Planner<'a>, arm: &SelectArm) -> Option<JoinedTables<'a>> {
    if arm.from.len() > MAX_TABLES || arm.conditions().any(can_fail) {
        return None;
    }
    let mut tables = BTreeMap::new();
    for join in &arm.from {
        if join.kind != JoinKind::Inner || planner.draft.indexed_sources.contains(&join.source) {
            return None;
        }
        let table = planner.sampled_table(join.source)?;
        let rows = table.row_count()?;
        tables.insert(join.source, (table, rows));
    }
    Some(JoinedTables { planner, tables })
}

/// Derives conditions on single tables from each `OR` that reads several. `(a.x = 1 AND b.y = 2) OR
/// (a.x = 3 AND b.y = 4)` implies `a.x = 1 OR a.x = 3`, which can be tested before `b` is read.
fn implied_conditions(conditions: &[Expr]) -> Vec<Expr> {
    let mut implied = Vec::new();
    for condition in conditions {
        let (branches, sources) = (condition.split_at_operator("OR"), sources_of(condition));
        if branches.len() < 2 || sources.len() < 2 {
            continue;
        }
        for source in sources {
            let own_part = |branch: &&Expr| {
                let parts = branch.split_at_operator("AND").into_iter();
                join_with("AND", parts.filter(|part| reads_only(part, source)).cloned())
            };
            let own_parts: Option<Vec<Expr>> = branches.iter().map(own_part).collect();
            implied.extend(own_parts.and_then(|parts| join_with("OR", parts)));
        }
    }
    implied
}

/// Orders the tables other than `first`. Each step takes a table that is joined to an earlier one:
/// by its rowid if possible, then the one whose conditions keep least, then the smallest.
fn look_up_order(
    tables: &JoinedTables,
    first: SourceId,
    conditions: &[Expr],
) -> Option<Vec<SourceId>> {
    let mut order = vec![first];
    while order.len() < tables.tables.len() {
        let mut ranked = Vec::new();
        for (&source, (_, rows)) in
            tables.tables.iter().filter(|(source, _)| !order.contains(source))
        {
            let mut joined_columns = Vec::new();
            for (own, other) in conditions.iter().flat_map(sides_of_equality) {
                let other_sources = sources_of(other);
                if !other_sources.is_empty()
                    && other_sources.iter().all(|read| order.contains(read))
                {
                    joined_columns.extend(own.as_column().filter(|column| column.source == source));
                }
            }
            let is_by_rowid = joined_columns.iter().any(|column| is_rowid(tables.planner, column));
            let thousandths_kept = (tables.share_kept(source, conditions)? * 1000.0) as u32;
            ranked.push((
                joined_columns.is_empty(),
                !is_by_rowid,
                thousandths_kept,
                *rows as u64,
                source,
            ));
        }
        let (.., best) = ranked.into_iter().min()?;
        order.push(best);
    }
    Some(order.split_off(1))
}
