//! Groups rows by hashing. SQLite sorts all the rows for a `GROUP BY`, or walks an index.
//!
//! One statement reads the ungrouped rows into `Groups`, whose memory grows with the groups and not
//! with the rows. The grouped `SELECT` then becomes a plain one over a table of those groups.

mod groups;
mod key_set;
mod sort_key;
mod splitting;
mod stored_value;
mod sum;

use std::sync::Arc;

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::tree::{
    ColumnRef, Expr, JoinKind, QueryId, QueryRole, ResolvedQuery, RowSource, SelectArm,
};

use self::{
    groups::Groups,
    splitting::{SplitSelect, split_select},
};
use crate::{
    draft::{Draft, result_name},
    editing::{has_subquery, has_window},
    failure::operation_can_fail,
    join_order::{cheaper_rows_sql, rows_sql_as_written},
    planner::{Demand, Planner},
    steps::alias_of,
};

/// Groups by hashing in each `SELECT` of the draft where that is safe and pays, the innermost first.
pub fn group_by_hashing(planner: &mut Planner) {
    for query in planner.draft.queries_in_use() {
        for arm in 0..planner.draft.tree.queries[query].arms.len() {
            // An arm that cannot be planned stays as it is.
            let _ = group_arm_by_hashing(planner, query, arm);
        }
    }
}

fn group_arm_by_hashing(
    planner: &mut Planner,
    query_id: QueryId,
    arm_position: usize,
) -> Option<()> {
    let draft = &planner.draft;
    let query = &draft.tree.queries[query_id];
    let arm = &query.arms[arm_position];
    if !arm.is_grouped() || draft.is_correlated(query_id) {
        return None;
    }
    let split = split_select(planner, query, arm)?;
    if query.role != QueryRole::Statement && could_hide_error(draft, query_id, &split) {
        return None;
    }
    let rows_sql = choose_rows_sql(planner, query_id, arm, &split)?;
    let statement = draft.statement_around(&collector_sql(draft, &split, &rows_sql));

    let mut groups = Groups::new(split.layout.clone(), planner.bytes_left);
    if planner.fills_tables {
        groups = planner.session.collect_rows(&statement, groups)?.finish()?;
    }
    let mut columns = Vec::new();
    for (position, column) in split.columns.iter().enumerate() {
        let name = result_name(position);
        columns.push(format!("{name} {} COLLATE {}", column.affinity, column.collation.name()));
    }
    let bytes = groups.bytes;
    let table = planner.add_table(columns, 0, Arc::new(groups), bytes)?;
    planner.explain_filling(format!("GROUP BY HASHING INTO {table}"), &statement);
    read_groups_in_place_of_rows(&mut planner.draft, query_id, arm_position, &table, split);
    Some(())
}

/// Returns whether a subquery, once it is no longer grouped, might skip an expression that fails.
/// SQLite computes every result of a grouped subquery, and tests outer conditions on its keys before
/// it groups. In a plain subquery it does either only where it must.
fn could_hide_error(draft: &Draft, query_id: QueryId, split: &SplitSelect) -> bool {
    let calls_what_can_fail = |node: &Expr| node.subquery().is_none() && operation_can_fail(node);
    let has_failing_result =
        split.results.iter().flat_map(Expr::subexpressions).any(calls_what_can_fail);
    let outer_arms = draft.tree.queries[query_id + 1..].iter().flat_map(|query| &query.arms);
    let has_failing_condition = outer_arms
        .flat_map(SelectArm::conditions)
        .flat_map(Expr::subexpressions)
        .any(|node| calls_what_can_fail(node) && reads_only_keys(draft, node, query_id));
    // A subquery with a window function is always computed whole.
    has_failing_result && !split.results.iter().any(has_window) || has_failing_condition
}

/// Writes the query that collects the rows which `rows_sql`, from `FROM` on, reads.
fn collector_sql(draft: &Draft, split: &SplitSelect, rows_sql: &str) -> String {
    let printer = draft.printer();
    let arguments: Vec<String> = split.arguments.iter().map(|expr| printer.operand(expr)).collect();
    format!("SELECT {ROW_COLLECTOR}({}){rows_sql}", arguments.join(", "))
}

/// Returns the `FROM` and `WHERE` clauses that the rows are best collected with. Returns `None` if
/// SQLite does as well with the arm as it is written.
fn choose_rows_sql(
    planner: &Planner,
    query_id: QueryId,
    arm: &SelectArm,
    split: &SplitSelect,
) -> Option<String> {
    let draft = &planner.draft;
    let query = &draft.tree.queries[query_id];
    let grouped_sql = match &query.arms[..] {
        [_] => draft.printer().query_sql(query),
        _ => draft.printer().select_arm(arm),
    };
    let as_written = planner.sqlite_plan(&grouped_sql)?;
    if !planner.options.is_forced {
        let gives_groups_one_by_one =
            !arm.groups.is_empty() && !as_written.sorts_to_aggregate && !as_written.sorts_result;
        let may_need_few_groups = !query.limit.is_empty()
            || query_id == draft.root_id() && planner.options.demand == Demand::FirstRows;
        if gives_groups_one_by_one && may_need_few_groups
            || is_filtered_by_key(draft, query_id, arm)
        {
            return None;
        }
    }
    let query_over = |rows_sql: &str| collector_sql(draft, split, rows_sql);
    if let Some(rows_sql) = cheaper_rows_sql(planner, arm, &as_written, &query_over) {
        return Some(rows_sql);
    }
    let pays = as_written.sorts_to_aggregate || planner.options.is_forced;
    pays.then(|| rows_sql_as_written(draft, arm))
}

/// Returns whether a `HAVING` clause, or a condition of an outer query, tests only the keys of the
/// arm's groups. SQLite applies such a condition before it groups, and so may group far fewer rows.
fn is_filtered_by_key(draft: &Draft, query_id: QueryId, arm: &SelectArm) -> bool {
    let mut having = arm.having.iter().flat_map(|having| having.split_at_operator("AND"));
    if having.any(|condition| !has_aggregate(condition)) {
        return true;
    }
    if draft.shared_queries.contains(&query_id) {
        return false;
    }
    let outer_queries: &[ResolvedQuery] = &draft.tree.queries[query_id + 1..];
    let outer_arms = outer_queries.iter().flat_map(|query| &query.arms);
    let mut conditions = outer_arms.flat_map(|outer_arm| {
        let outer_joins = outer_arm.from.iter().filter(|join| join.kind == JoinKind::Left);
        let keeps_unmatched_rows: Vec<&Expr> = outer_joins.flat_map(|join| &join.on).collect();
        outer_arm.conditions().filter(move |condition| !keeps_unmatched_rows.contains(condition))
    });
    conditions
        .any(|condition| !has_subquery(condition) && reads_only_keys(draft, condition, query_id))
}

/// Returns whether `expr` reads columns, and all of them come from results of the query that hold no
/// aggregate.
fn reads_only_keys(draft: &Draft, expr: &Expr, query_id: QueryId) -> bool {
    let is_key = |column: &ColumnRef| {
        let is_own = draft.tree.sources[column.source].query == Some(query_id);
        draft.tree.results_behind(column).any(|result| {
            !has_aggregate(&result.expr)
                && (is_own || reads_only_keys(draft, &result.expr, query_id))
        })
    };
    expr.columns().next().is_some() && expr.columns().all(is_key)
}

fn has_aggregate(expr: &Expr) -> bool {
    expr.subexpressions().any(Expr::is_aggregate)
}

/// Turns a grouped arm of the draft into a plain one that reads the table of its groups.
fn read_groups_in_place_of_rows(
    draft: &mut Draft,
    query_id: QueryId,
    arm_position: usize,
    table: &str,
    split: SplitSelect,
) {
    let query = &mut draft.tree.queries[query_id];
    for (term, expr) in query.order.iter_mut().zip(split.order) {
        term.expr = expr;
    }
    let arm = &mut query.arms[arm_position];
    for (result, expr) in arm.results.iter_mut().zip(split.results) {
        result.expr = expr;
    }
    arm.from.truncate(1);
    arm.filter = split.having;
    arm.groups.clear();
    arm.having = None;

    let source = arm.from[0].source;
    draft.tree.sources[source] = RowSource { name: alias_of(source), ..RowSource::default() };
    draft.replaced_sources.retain(|(replaced, _)| *replaced != source);
    // The `LIMIT` keeps the groups a subquery, on which SQLite can build an index for a join.
    draft.replaced_sources.push((source, format!("(SELECT * FROM {table} LIMIT -1)")));
    draft.written_names[source] = "groups".into();
    draft.group_columns.insert(source, split.columns);
}
