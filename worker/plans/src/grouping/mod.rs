//! Groups rows by hashing. SQLite sorts all the rows for a `GROUP BY`, or walks an index.
//!
//! One statement reads the ungrouped rows into `Groups`, whose memory grows with the groups and not
//! with the rows. The grouped `SELECT` then becomes a plain one over a table of those groups.

mod drawbacks;
mod groups;
mod hazards;
mod key_set;
mod sort_key;
mod splitting;
mod stored_value;
mod sum;

use std::sync::Arc;

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::tree::{Expr, ExprKind, QueryId, QueryRole, RowSource, SelectArm};

use self::{
    drawbacks::{has_too_many_groups, is_filtered_by_key, reads_costly_shared_query},
    groups::Groups,
    hazards::{could_hide_error, has_failing_condition, mixes_affinities},
    splitting::{SplitSelect, split_select},
};
use crate::{
    draft::{Draft, result_name},
    editing::has_window,
    join_order::{cheaper_rows_sql, rows_sql_as_written},
    planner::{Demand, Planner},
    steps::{Loop, alias_of},
};

/// Groups by hashing in each `SELECT` of the draft where that is safe and pays, the innermost first.
pub fn group_by_hashing(planner: &mut Planner) {
    let Some(whole_plan) = planner.sqlite_plan_of_whole_draft() else { return };
    for query in planner.draft.queries_in_use() {
        // SQLite leaves out a subquery whose result nothing uses.
        let mut sources = planner.draft.tree.queries[query].sources.clone();
        if query != planner.draft.root_id()
            && sources.all(|source| whole_plan.position_of(source).is_none())
        {
            continue;
        }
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
    if !arm.is_grouped() || draft.is_correlated(query_id) || reads_costly_shared_query(draft, query)
    {
        return None;
    }
    let split = split_select(planner, query, arm)?;
    let is_subquery = query.role != QueryRole::Statement;
    if is_subquery
        && (could_hide_error(draft, query_id, &split) || mixes_affinities(planner, query))
    {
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
    let mut as_written = planner.sqlite_plan(&grouped_sql)?;
    // If a grouped `SELECT` calls a window function, SQLite does the grouping in a subquery that it
    // makes itself. The sort for `GROUP BY` is then a nested step of the plan, not an outermost one.
    if arm.results.iter().any(|result| has_window(&result.expr)) {
        as_written.sorts_to_aggregate = as_written.sorts_to_aggregate_anywhere;
    }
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
        if has_too_many_groups(planner, arm, split, &as_written) == Some(true) {
            return None;
        }
    }
    let query_over = |rows_sql: &str| collector_sql(draft, split, rows_sql);
    // Costs are only estimates, so another order must be clearly cheaper. Where SQLite reads the rows
    // in group order from an index, and so sorts nothing, that order must also pay for the hashing.
    let groups_without_sorting = !arm.groups.is_empty() && !as_written.sorts_to_aggregate;
    let max_share_of_cost = if groups_without_sorting { 0.35 } else { 0.7 };
    if let Some(rows_sql) =
        cheaper_rows_sql(planner, arm, &as_written, max_share_of_cost, &query_over)
    {
        return Some(rows_sql);
    }
    if !as_written.sorts_to_aggregate && !planner.options.is_forced {
        return None;
    }
    // Without the grouping SQLite may choose other loops, and so test a condition on other rows.
    let rows_sql = rows_sql_as_written(draft, arm);
    if has_failing_condition(&draft.tree.queries[..=query_id]) {
        let loops = planner.sqlite_plan(&query_over(&rows_sql))?.loops;
        let visits_every_row = |found: &Loop| found.key_columns.is_empty();
        let is_one_scan =
            loops.len() == 1 && loops.iter().chain(&as_written.loops).all(visits_every_row);
        if loops != as_written.loops && !is_one_scan {
            return None;
        }
    }
    Some(rows_sql)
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
    // SQLite never merges a grouped subquery into the query around it, which could drop its order. A
    // `LIMIT` has the same effect on a plain one.
    if query.role == QueryRole::Table && query.limit.is_empty() {
        query.limit.push(Expr::new(ExprKind::Number("-1".into()), []));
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
    draft.replaced_sources.push((source, table.into()));
    draft.written_names[source] = table.into();
    draft.group_columns.insert(source, split.columns);
}
