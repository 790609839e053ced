//! Small tools that read and change the expressions of a query's tree.

use std::collections::BTreeSet;

use shop_sql_syntax::tree::{Expr, ExprKind, ResolvedQuery, SourceId};

/// Returns an expression's direct subexpressions, including those in a call's clauses.
pub fn children_mut(expr: &mut Expr) -> Vec<&mut Expr> {
    let mut children: Vec<&mut Expr> = expr.args.iter_mut().collect();
    if let ExprKind::Call(call) = &mut expr.op {
        children.extend(&mut call.filter);
        children.extend(call.order.iter_mut().map(|term| &mut term.expr));
        if let Some(window) = &mut call.window {
            children.extend(&mut window.partition);
            children.extend(window.order.iter_mut().map(|term| &mut term.expr));
        }
    }
    children
}

/// Returns the top-level expressions of a query, apart from the arguments of its sources.
pub fn expressions_mut(query: &mut ResolvedQuery) -> Vec<&mut Expr> {
    let mut expressions: Vec<&mut Expr> = Vec::new();
    for arm in &mut query.arms {
        expressions.extend(arm.results.iter_mut().map(|result| &mut result.expr));
        expressions.extend(arm.from.iter_mut().flat_map(|join| &mut join.on));
        expressions.extend(&mut arm.filter);
        expressions.extend(&mut arm.groups);
        expressions.extend(&mut arm.having);
    }
    expressions.extend(query.order.iter_mut().map(|term| &mut term.expr));
    expressions.extend(&mut query.limit);
    expressions
}

/// Joins expressions with `AND` or `OR`. Returns `None` if there are none.
pub fn join_with(operator: &'static str, parts: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    parts.into_iter().reduce(|left, right| Expr::new(ExprKind::Infix(operator), [left, right]))
}

/// Returns the sources whose columns an expression reads outside its subqueries.
pub fn sources_of(expr: &Expr) -> BTreeSet<SourceId> {
    expr.columns().map(|column| column.source).collect()
}

/// Returns whether an expression reads columns of `source`, and of no other.
pub fn reads_only(expr: &Expr, source: SourceId) -> bool {
    sources_of(expr) == BTreeSet::from([source])
}

/// Returns whether an expression holds a subquery.
pub fn has_subquery(expr: &Expr) -> bool {
    expr.subexpressions().any(|node| node.subquery().is_some())
}

/// Returns whether an expression calls a window function.
pub fn has_window(expr: &Expr) -> bool {
    expr.subexpressions().any(|node| node.as_call().is_some_and(|call| call.window.is_some()))
}

/// For an equality, returns its two sides in both orders. Any other expression gives nothing.
pub fn sides_of_equality(expr: &Expr) -> Vec<(&Expr, &Expr)> {
    match (&expr.op, &expr.args[..]) {
        (ExprKind::Infix("="), [left, right]) => vec![(left, right), (right, left)],
        _ => Vec::new(),
    }
}
