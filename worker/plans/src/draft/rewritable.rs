//! Which trees can be rewritten: those in which a part keeps its meaning when a plan moves it.

use shop_sql_syntax::tree::{Expr, ExprKind, QueryTree, ResolvedQuery};

/// A statement with more subqueries than this runs as written.
const MAX_QUERIES: usize = 200;
/// The functions whose result depends on how often they are called, or that change how their
/// argument compares.
const UNPLANNED_FUNCTIONS: [&str; 5] = ["random", "randomblob", "likely", "unlikely", "likelihood"];

/// Returns whether every name in a tree is known, and each expression depends only on its own rows.
pub fn is_rewritable(tree: &QueryTree) -> bool {
    if tree.is_approximate || tree.queries.len() > MAX_QUERIES {
        return false;
    }
    if tree.sources.iter().any(|source| source.columns.is_none()) {
        return false;
    }
    let is_unplanned = |node: &Expr| match &node.op {
        ExprKind::Unknown(_) => true,
        ExprKind::Column(column) => {
            let source = &tree.sources[column.source];
            column.position.is_none() && (source.query.is_some() || source.is_with_clause)
        }
        _ => node.is_call_of(&UNPLANNED_FUNCTIONS),
    };
    !tree.all_subexpressions().any(is_unplanned)
        && !tree.queries.iter().any(|query| has_outer_aggregate(tree, query))
}

/// Returns whether a query has an aggregate of only an outer query's columns. Such an aggregate belongs
/// to that outer query.
fn has_outer_aggregate(tree: &QueryTree, query: &ResolvedQuery) -> bool {
    let nodes = tree.expressions(query).flat_map(Expr::subexpressions);
    nodes.filter(|node| node.is_aggregate()).any(|aggregate| {
        let columns = tree.columns_within(aggregate);
        !columns.is_empty() && columns.iter().all(|column| !query.sources.contains(&column.source))
    })
}
