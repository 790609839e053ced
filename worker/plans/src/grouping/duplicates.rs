//! Removes duplicate rows by hashing. SQLite inserts every row into a b-tree, or sorts them all.
//!
//! A `SELECT` is grouped by all of its results. Only identical rows share a group, and the groups keep
//! the order of their first rows, as they do under `DISTINCT`.

use shop_sql_syntax::tree::{Expr, ExprKind, QueryId, QueryRole, SelectArm};

use super::{
    drawbacks::{has_too_many_groups, is_filtered_by_key},
    splitting::SplitSelect,
};
use crate::{
    draft::Draft,
    editing::{has_subquery, has_window, is_list},
    partial_reading::{RowsRead, rows_read_of},
    planner::Planner,
    steps::Plan,
};

/// About how many rows the server reads for a page, with those that it reads ahead.
const ROWS_READ_FOR_PAGE: usize = 10_000;

/// Returns a copy of an ungrouped arm that is grouped by its results, if duplicate rows of that arm
/// count for nothing and all of its rows are needed.
pub fn grouped_by_results(draft: &Draft, query_id: QueryId, arm: &SelectArm) -> Option<SelectArm> {
    let tree = &draft.tree;
    let query = &tree.queries[query_id];
    let is_list = is_list(tree, query_id);
    let is_in_set_operation =
        query.arms.len() > 1 && query.arms.iter().all(|arm| arm.operator != "UNION ALL");
    let ignores_duplicates =
        arm.is_distinct || is_in_set_operation || is_list && query.limit.is_empty();

    let ends_at_first_row = matches!(query.role, QueryRole::Exists | QueryRole::Values) && !is_list;
    let is_cut_short = !query.limit.is_empty() && query.order.is_empty();
    let is_recursive = arm.from.iter().any(|join| {
        let source = &tree.sources[join.source];
        source.is_with_clause && source.query.is_none()
    });
    let results: Vec<Expr> = arm.results.iter().map(|result| result.expr.clone()).collect();
    let has_plain_results =
        !results.iter().any(|result| has_window(result) || has_subquery(result));
    let is_sorted_by_results =
        query.order.iter().all(|term| matches!(term.expr.op, ExprKind::Result { .. }));
    if !ignores_duplicates
        || ends_at_first_row
        || is_cut_short
        || is_recursive
        || !has_plain_results
        || !is_sorted_by_results
    {
        return None;
    }
    Some(SelectArm { groups: results, ..arm.clone() })
}

/// Returns whether hashing an arm from `grouped_by_results` is quicker than `arm_plan`, which is
/// SQLite's plan for it.
pub fn hashing_duplicates_pays(
    planner: &Planner,
    query_id: QueryId,
    arm: &SelectArm,
    split: &SplitSelect,
    arm_plan: &Plan,
) -> bool {
    let may_end_early = rows_read_unless_sorted(planner, query_id) == RowsRead::UpToLimit;
    if may_end_early || is_filtered_by_key(&planner.draft, query_id, arm) {
        return false;
    }
    let has_too_many = has_too_many_groups(planner, arm, split, arm_plan);
    if arm.is_distinct {
        return arm_plan.has_b_tree_for_distinct && has_too_many != Some(true);
    }
    // SQLite still puts each group into a b-tree, so hashing pays only if they are known to be few.
    has_too_many == Some(false)
}

/// Returns from how many distinct rows on hashing should give up, since SQLite would stop there too.
pub fn max_distinct_rows(planner: &Planner, query_id: QueryId) -> Option<usize> {
    (rows_read_unless_sorted(planner, query_id) == RowsRead::Page).then_some(ROWS_READ_FOR_PAGE)
}

/// Returns how many of its rows a query must find. A sort needs all of them.
fn rows_read_unless_sorted(planner: &Planner, query_id: QueryId) -> RowsRead {
    let query = &planner.draft.tree.queries[query_id];
    let is_sorted = !query.order.is_empty() || query.arms.len() > 1;
    if is_sorted { RowsRead::All } else { rows_read_of(planner, query_id) }
}
