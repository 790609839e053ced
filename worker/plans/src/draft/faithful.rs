//! Which trees are sure to mean, when they are printed, what their query meant.

use shop_sql_syntax::tree::{Expr, ExprKind, JoinKind, QueryTree, ResolvedQuery, SelectArm};

use crate::editing::keeps_unmatched_right_rows;

/// A statement with more subqueries than this runs as written.
const MAX_QUERIES: usize = 200;
/// The functions whose result depends on how often they are called, or that change how their
/// argument compares.
const UNPLANNED_FUNCTIONS: [&str; 5] = ["random", "randomblob", "likely", "unlikely", "likelihood"];

/// Returns whether the tree, when it is printed, is sure to mean what the query meant.
pub fn is_faithful(tree: &QueryTree) -> bool {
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
        && tree.queries.iter().all(|query| is_faithful_query(tree, query))
}

/// Returns whether one query of a tree, apart from its subqueries, is printed with its meaning.
fn is_faithful_query(tree: &QueryTree, query: &ResolvedQuery) -> bool {
    // The rows of `a EXCEPT VALUES (1), (2)` would be printed as `a EXCEPT … UNION ALL …`.
    let may_regroup_values = query.arms.windows(2).any(|pair| {
        pair[0].from.is_empty()
            && pair[1].from.is_empty()
            && !matches!(pair[0].operator, "" | "UNION ALL")
    });
    // An aggregate of an outer query's columns belongs to that outer query.
    let has_outer_aggregate = tree
        .expressions(query)
        .flat_map(Expr::subexpressions)
        .filter(|node| node.is_aggregate())
        .any(|aggregate| {
            let columns = tree.columns_within(aggregate);
            !columns.is_empty()
                && columns.iter().all(|column| !query.sources.contains(&column.source))
        });
    query.arms.iter().all(has_faithful_joins) && !may_regroup_values && !has_outer_aggregate
}

/// Returns whether an arm's joins are printed with their meaning. A tree lacks the nesting of outer
/// joins, and the value of a column that `USING` merges beside a `RIGHT` or `FULL` join.
fn has_faithful_joins(arm: &SelectArm) -> bool {
    let is_nested = arm.from.iter().any(|join| join.kind == JoinKind::Nested);
    let merges_columns = arm.from.iter().any(|join| !join.merged_columns.is_empty());
    let has_right_join = arm.from.iter().any(keeps_unmatched_right_rows);
    !(is_nested || has_right_join && merges_columns)
}
