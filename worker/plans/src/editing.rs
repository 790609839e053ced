//! Small tools that read and change a query's tree.

use std::collections::BTreeSet;

use shop_sql_syntax::tree::{
    Expr, ExprKind, JoinKind, JoinedSource, QueryId, QueryTree, ResolvedQuery, SelectArm, SourceId,
};

/// Lists the queries that the statement reaches, each after the queries inside it.
pub fn queries_in_use(tree: &QueryTree) -> BTreeSet<QueryId> {
    queries_within(tree, tree.queries.len() - 1)
}

/// Lists a query and all the queries that it reaches, each after the queries inside it.
pub fn queries_within(tree: &QueryTree, outermost: QueryId) -> BTreeSet<QueryId> {
    let mut reached = BTreeSet::from([outermost]);
    for (id, query) in tree.queries[..=outermost].iter().enumerate().rev() {
        if !reached.contains(&id) {
            continue;
        }
        let nodes = tree.expressions(query).flat_map(Expr::subexpressions);
        reached.extend(nodes.filter_map(Expr::subquery));
        reached.extend(sources_of_query(query).filter_map(|source| tree.sources[source].query));
    }
    reached
}

/// Returns whether a query follows `IN`.
pub fn is_list(tree: &QueryTree, query: QueryId) -> bool {
    tree.all_subexpressions().any(|node| node.op == ExprKind::InQuery(query))
}

/// Lists the sources in a query's own `FROM` clauses.
pub fn sources_of_query(query: &ResolvedQuery) -> impl Iterator<Item = SourceId> {
    query.arms.iter().flat_map(|arm| &arm.from).map(|join| join.source)
}

/// Returns whether a source is joined by `RIGHT JOIN` or `FULL JOIN`.
pub fn keeps_unmatched_right_rows(join: &JoinedSource) -> bool {
    matches!(join.kind, JoinKind::Right | JoinKind::Full)
}

/// Returns whether a source is the first of its `FROM` clause, or is joined by an inner join.
pub fn is_inner_join(join: &JoinedSource) -> bool {
    matches!(join.kind, JoinKind::Inner | JoinKind::Cross)
}

/// Returns whether only its own `ON` clause selects rows of a joined source. If not, the `WHERE`
/// clause and the `ON` clauses of all the inner joins do.
fn is_selected_by_own_clause(arm: &SelectArm, join: &JoinedSource) -> bool {
    !is_inner_join(join) || arm.from.iter().any(keeps_unmatched_right_rows)
}

/// Returns the position of a source in an arm's `FROM` clause.
pub fn position_in_from(arm: &SelectArm, source: SourceId) -> Option<usize> {
    arm.from.iter().position(|join| join.source == source)
}

/// Lists the conditions that a row of the source at `position` must meet to be joined with others.
pub fn selecting_conditions(arm: &SelectArm, position: usize) -> Vec<&Expr> {
    let mut clauses: Vec<&Expr> = Vec::new();
    if is_selected_by_own_clause(arm, &arm.from[position]) {
        clauses.extend(&arm.from[position].on);
    } else {
        clauses
            .extend(arm.from.iter().filter(|join| is_inner_join(join)).flat_map(|join| &join.on));
        clauses.extend(&arm.filter);
    }
    clauses.into_iter().flat_map(|clause| clause.split_at_operator("AND")).collect()
}

/// Returns the clauses that `selecting_conditions` reads, in the same order.
pub fn selecting_clauses_mut(arm: &mut SelectArm, position: usize) -> Vec<&mut Option<Expr>> {
    if is_selected_by_own_clause(arm, &arm.from[position]) {
        return vec![&mut arm.from[position].on];
    }
    let inner_joins = arm.from.iter_mut().filter(|join| is_inner_join(join));
    inner_joins.map(|join| &mut join.on).chain([&mut arm.filter]).collect()
}

/// Adds a condition to the end of an `ON` or `WHERE` clause.
pub fn add_condition(clause: &mut Option<Expr>, condition: Expr) {
    *clause = join_with("AND", clause.take().into_iter().chain([condition]));
}

/// Makes the condition that looks rows up in a private index. The tree holds it as a literal, which is
/// printed as it stands. The keys' conditions beside it show which columns it reads.
pub fn look_up_condition(condition_sql: &str) -> Expr {
    Expr::new(ExprKind::Literal(format!("({condition_sql})")), [])
}

/// Returns whether a condition may come from `look_up_condition`.
pub fn is_look_up(condition: &Expr) -> bool {
    matches!(condition.op, ExprKind::Literal(_))
}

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
