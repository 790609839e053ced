//! Finds the values from outer rows that alone decide a correlated subquery's result.

use shop_sql_syntax::tree::{Expr, ExprKind, QueryId, QueryTree};

use crate::{
    editing::{has_window, queries_within},
    failure::can_fail,
};

/// Lists the largest expressions in a subquery that read only outer rows. `substr(o.day, 1, 7)` is
/// better than `o.day`, since its values repeat more often.
pub fn outer_values_of(tree: &QueryTree, subquery: QueryId) -> Vec<Expr> {
    let outer_columns = tree.outer_columns(&tree.queries[subquery]);
    let queries = queries_within(tree, subquery).into_iter().map(|inner| &tree.queries[inner]);
    let mut pending: Vec<&Expr> = queries.flat_map(|query| tree.expressions(query)).collect();
    let mut values = Vec::new();
    while let Some(expr) = pending.pop() {
        let reads_only_outer_rows = expr.columns().next().is_some()
            && expr.columns().all(|column| outer_columns.contains(&column));
        if !reads_only_outer_rows || !can_be_computed_first(expr) {
            pending.extend(expr.children());
        } else if !values.contains(expr) {
            values.push(expr.clone());
        }
    }
    values
}

/// Returns whether an expression is a single value that can be computed before its subquery runs.
fn can_be_computed_first(expr: &Expr) -> bool {
    let is_unsuitable = |node: &Expr| {
        node.is_aggregate() || matches!(node.op, ExprKind::Row | ExprKind::Literal(_))
    };
    !can_fail(expr) && !has_window(expr) && !expr.subexpressions().any(is_unsuitable)
}
