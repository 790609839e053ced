//! Whether the order in which a `SELECT` reads its rows can show, and how to keep that order.

use shop_sql_syntax::tree::{Expr, ExprKind, JoinKind, QueryId, QueryRole, SelectArm, SourceId};

use crate::{
    comparison::comparison_of,
    draft::Collation,
    editing::{add_condition, has_window, is_inner_join, is_list},
    planner::Planner,
};

/// Returns whether no order of an arm's rows can change the statement's result, apart from the last
/// digits of a sum.
pub fn ignores_order_of_rows(planner: &Planner, query_id: QueryId, arm: &SelectArm) -> bool {
    let tree = &planner.draft.tree;
    let query = &tree.queries[query_id];
    if query.arms.len() > 1 || tree.expressions(query).any(has_window) {
        return false;
    }
    if arm.is_grouped() {
        let results = arm.results.iter().map(|result| &result.expr);
        let mut after_grouping =
            results.chain(&arm.having).chain(query.order.iter().map(|term| &term.expr));
        return arm.groups.is_empty()
            && after_grouping.all(|expr| is_made_of_unordered_aggregates(planner, expr));
    }
    query.role == QueryRole::Exists && !arm.is_distinct
        || is_list(tree, query_id) && query.limit.is_empty() && !arm.is_distinct
}

/// Returns whether reading an arm's rows in another order could only reorder the statement's result,
/// among rows that `ORDER BY` leaves tied. No aggregate, window or unsorted `LIMIT` then depends on it.
pub fn only_orders_the_result(planner: &Planner, query_id: QueryId, arm: &SelectArm) -> bool {
    let tree = &planner.draft.tree;
    let query = &tree.queries[query_id];
    let combines_rows = query.arms.len() > 1
        || arm.is_grouped()
        || arm.is_distinct
        || tree.expressions(query).any(has_window);
    let takes_first_rows = !query.limit.is_empty() && query.order.is_empty();
    query.role == QueryRole::Statement && !combines_rows && !takes_first_rows
}

/// Returns whether an expression reads rows only through aggregates that ignore their order.
fn is_made_of_unordered_aggregates(planner: &Planner, expr: &Expr) -> bool {
    if !expr.is_aggregate() {
        let reads_rows = matches!(expr.op, ExprKind::Column(_)) || expr.subquery().is_some();
        return !reads_rows
            && expr.children().all(|child| is_made_of_unordered_aggregates(planner, child));
    }
    if expr.is_call_of(&["count"]) {
        return true;
    }
    // A table's column with one of these affinities has a single spelling for equal values.
    let stored_column = expr.args.first().filter(|argument| {
        argument
            .as_column()
            .is_some_and(|column| planner.draft.stored_table(column.source).is_some())
    });
    let Some(comparison) = stored_column.and_then(|column| comparison_of(planner, column)) else {
        return false;
    };
    let has_one_spelling =
        comparison.affinity != Some("BLOB") && comparison.collation == Some(Collation::Binary);
    // A sum of integers can overflow in one order and not in another.
    let is_real = comparison.affinity == Some("REAL");
    has_one_spelling
        && (expr.is_call_of(&["min", "max"])
            || is_real && expr.is_call_of(&["sum", "total", "avg"]))
}

/// Makes SQLite read the sources of an inner join in this order, whatever the index does to its
/// estimates. An outer join leaves it little choice anyway.
pub fn fix_order_of_loops(arm: &mut SelectArm, order: &[SourceId]) {
    if !arm.from.iter().all(is_inner_join) || order.len() != arm.from.len() {
        return;
    }
    for join in &mut arm.from {
        join.kind = JoinKind::Cross;
        if let Some(condition) = join.on.take() {
            add_condition(&mut arm.filter, condition);
        }
    }
    arm.from.sort_by_key(|join| order.iter().position(|&source| source == join.source));
}
