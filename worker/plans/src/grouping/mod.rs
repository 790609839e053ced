//! Groups rows by hashing. SQLite sorts all the rows for a `GROUP BY`, or walks an index.
//!
//! One statement reads the ungrouped rows into `Groups`, whose memory grows with the groups and not
//! with the rows. The grouped `SELECT` then becomes a plain one over a table of those groups.

mod drawbacks;
mod duplicates;
mod groups;
mod hazards;
mod sort_key;
mod splitting;
mod stored_value;
mod sum;

use std::sync::Arc;

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::tree::{Expr, ExprKind, QueryId, QueryRole, SelectArm};

use self::{
    drawbacks::{has_too_many_groups, is_filtered_by_key, may_meet_tie, reads_costly_shared_query},
    duplicates::{grouped_by_results, hashing_duplicates_pays, max_distinct_rows},
    groups::Groups,
    hazards::{could_hide_error, has_failing_condition, mixes_affinities},
    splitting::{SplitSelect, split_select},
};
use crate::{
    draft::{Draft, TemporaryColumn},
    editing::has_window,
    join_order::{cheaper_rows_sql, rows_sql_as_written},
    partial_reading::{RowsRead, rows_read_of},
    planner::{Choice, Planner},
    private_index::{IndexDesign, design_hash_joins, rows_sql_with_hash_joins},
    steps::Plan,
};

/// Groups by hashing in each `SELECT` of a query where that is safe and pays. `whole_plan` is SQLite's
/// plan for the whole statement.
pub fn group_by_hashing(planner: &mut Planner, query: QueryId, whole_plan: &Plan) {
    // SQLite leaves out a subquery whose result nothing uses. Under live hiding, its plan does not say so.
    let mut sources = planner.draft.tree.queries[query].sources.clone();
    let is_unused = sources.all(|source| whole_plan.position_of(source).is_none());
    if is_unused && query != planner.draft.root_id() && planner.options.choice != Choice::ByShape {
        return;
    }
    for arm in 0..planner.draft.tree.queries[query].arms.len() {
        // An arm that cannot be planned stays as it is.
        let _ = group_arm_by_hashing(planner, query, arm);
    }
}

/// Collects one arm's groups, and makes the arm read them. Returns `None` if it stays as it is.
fn group_arm_by_hashing(
    planner: &mut Planner,
    query_id: QueryId,
    arm_position: usize,
) -> Option<()> {
    let draft = &planner.draft;
    let query = &draft.tree.queries[query_id];
    let arm = &query.arms[arm_position];
    if draft.is_correlated(query_id) || reads_costly_shared_query(draft, query) {
        return None;
    }
    let grouped_arm =
        if arm.is_grouped() { arm.clone() } else { grouped_by_results(draft, query_id, arm)? };
    let mut split = split_select(planner, query, &grouped_arm)?;
    split.layout.keeps_order_of_first_rows = !arm.is_grouped();
    if !arm.is_grouped() {
        split.layout.max_groups = max_distinct_rows(planner, query_id);
    }
    let is_subquery = query.role != QueryRole::Statement;
    if is_subquery
        && (could_hide_error(draft, query_id, &split) || mixes_affinities(planner, query))
    {
        return None;
    }
    let reading = if arm.is_grouped() {
        choose_how_rows_are_read(planner, query_id, arm_position, &split)?
    } else {
        RowReading::Sql(rows_sql_to_remove_duplicates(
            planner,
            query_id,
            arm_position,
            &grouped_arm,
            &split,
        )?)
    };
    let rows_sql = match reading {
        RowReading::Sql(rows_sql) => rows_sql,
        RowReading::HashJoins(designs) => rows_sql_with_hash_joins(planner, &designs),
    };
    let draft = &planner.draft;
    let statement = draft.statement_around(&collector_sql(draft, &split, &rows_sql));

    let mut groups = Groups::new(split.layout.clone(), planner.bytes_left);
    if planner.fills_tables {
        groups = planner.session.collect_rows(&statement, groups)?.finish()?;
    }
    let columns = split.columns.iter().map(TemporaryColumn::definition_sql).collect();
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

/// Returns SQLite's plan for one arm as it now stands.
fn sqlite_plan_of_arm(planner: &Planner, query_id: QueryId, arm_position: usize) -> Option<Plan> {
    let (query, printer) = (&planner.draft.tree.queries[query_id], planner.draft.printer());
    match &query.arms[..] {
        [_] => planner.sqlite_plan(&printer.query_sql(query)),
        arms => planner.sqlite_plan(&printer.select_arm(&arms[arm_position])),
    }
}

/// Returns the `FROM` and `WHERE` clauses of an arm whose duplicates are best removed by hashing.
/// `grouped_arm` is that arm, grouped by its results.
fn rows_sql_to_remove_duplicates(
    planner: &Planner,
    query_id: QueryId,
    arm_position: usize,
    grouped_arm: &SelectArm,
    split: &SplitSelect,
) -> Option<String> {
    let arm_plan = sqlite_plan_of_arm(planner, query_id, arm_position)?;
    let pays = planner.is_forced()
        || hashing_duplicates_pays(planner, query_id, grouped_arm, split, &arm_plan);
    if !pays || has_failing_condition(&planner.draft.tree.queries[..=query_id]) {
        return None;
    }
    // Other loops would give the rows in another order.
    let rows_sql = rows_sql_as_written(&planner.draft, grouped_arm);
    let collecting = planner.sqlite_plan(&collector_sql(&planner.draft, split, &rows_sql))?;
    collecting.has_same_loops_as(&arm_plan).then_some(rows_sql)
}

/// How the rows of a grouped arm are read.
enum RowReading {
    /// By these `FROM` and `WHERE` clauses.
    Sql(String),
    /// By the arm's own clauses, with some of its tables read through these private indexes.
    HashJoins(Vec<IndexDesign>),
}

/// Returns how an arm's rows are best collected, or `None` if SQLite does as well with the arm as it
/// is written.
fn choose_how_rows_are_read(
    planner: &Planner,
    query_id: QueryId,
    arm_position: usize,
    split: &SplitSelect,
) -> Option<RowReading> {
    let draft = &planner.draft;
    let query = &draft.tree.queries[query_id];
    let arm = &query.arms[arm_position];
    let mut arm_plan = sqlite_plan_of_arm(planner, query_id, arm_position)?;
    // If a grouped `SELECT` calls a window function, SQLite does the grouping in a subquery that it
    // makes itself. The sort for `GROUP BY` is then a nested step of the plan, not an outermost one.
    if arm.results.iter().any(|result| has_window(&result.expr)) {
        arm_plan.sorts_to_aggregate = arm_plan.sorts_to_aggregate_anywhere;
    }
    if !planner.is_forced() {
        let gives_groups_one_by_one =
            !arm.groups.is_empty() && !arm_plan.sorts_to_aggregate && !arm_plan.sorts_result;
        if gives_groups_one_by_one && rows_read_of(planner, query_id) != RowsRead::All {
            return None;
        }
        // SQLite is quick where it sorts nothing, so a hashing that gives up would double the time.
        if !arm_plan.sorts_to_aggregate && may_meet_tie(split) {
            return None;
        }
        if is_filtered_by_key(draft, query_id, arm) {
            return None;
        }
        if has_too_many_groups(planner, arm, split, &arm_plan) == Some(true) {
            return None;
        }
    }
    let query_over = |rows_sql: &str| collector_sql(draft, split, rows_sql);
    // Costs are only estimates, so another order must be clearly cheaper. Where SQLite reads the rows
    // in group order from an index, and so sorts nothing, that order must also pay for the hashing.
    let groups_without_sorting = !arm.groups.is_empty() && !arm_plan.sorts_to_aggregate;
    let max_share_of_cost = if groups_without_sorting { 0.35 } else { 0.7 };
    if let Some(rows_sql) =
        cheaper_rows_sql(planner, arm, &arm_plan, max_share_of_cost, &query_over)
    {
        return Some(RowReading::Sql(rows_sql));
    }
    let hash_joins = design_hash_joins(planner, query_id, arm_position, &arm_plan);
    if !hash_joins.is_empty() {
        return Some(RowReading::HashJoins(hash_joins));
    }
    if !arm_plan.sorts_to_aggregate && !planner.is_forced() {
        return None;
    }
    // Without the grouping SQLite may choose other loops, and so test a condition on other rows.
    let rows_sql = rows_sql_as_written(draft, arm);
    if has_failing_condition(&draft.tree.queries[..=query_id]) {
        let collecting = planner.sqlite_plan(&query_over(&rows_sql))?;
        let both_scan = collecting.is_one_scan() && arm_plan.is_one_scan();
        if !both_scan && !collecting.has_same_loops_as(&arm_plan) {
            return None;
        }
    }
    Some(RowReading::Sql(rows_sql))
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
    draft.replace_by_temporary_table(source, table, split.columns);
}
