//! Lists the columns that a private index must hold if the query is to read the index in place of the
//! table, and says when that could change the result.

use std::ptr;

use shop_sql_syntax::tree::{Expr, ExprKind, SourceId};

use super::design::{CopiedColumn, IndexDesign};
use crate::{
    comparison::comparison_of_column,
    editing::{position_in_from, queries_in_use, selecting_conditions},
    planner::Planner,
};

/// The most columns that a copy has. With the keys, they are the arguments of one function call.
const MAX_COPIED_COLUMNS: usize = 100;

/// Lists the columns that a copy would need. Returns `None` if the rows cannot be copied.
pub fn columns_to_copy(planner: &Planner, design: &IndexDesign) -> Option<Vec<CopiedColumn>> {
    let tree = &planner.draft.tree;
    // A row that two indexes find would come twice.
    if design.alternatives.len() > 1 {
        return None;
    }
    let arm = design.arm(planner);
    // Over no rows, SQLite computes a bare column from the NULLs of a subquery that it has merged.
    let reads_subquery = design.sources.iter().any(|&source| tree.sources[source].query.is_some());
    let mut after_grouping = arm.results.iter().map(|result| &result.expr).chain(&arm.having);
    let is_one_group = arm.is_grouped() && arm.groups.is_empty();
    if reads_subquery
        && is_one_group
        && after_grouping.any(|expr| has_bare_column(expr, &design.sources))
    {
        return None;
    }
    if groups_by_computed_column_beside_extreme(planner, design) {
        return None;
    }
    let mut filter = selecting_conditions(arm, position_in_from(arm, design.sources[0])?);
    filter.retain(|condition| design.filter.contains(condition));

    let mut columns: Vec<CopiedColumn> = Vec::new();
    let queries = queries_in_use(tree).into_iter().map(|query| &tree.queries[query]);
    let expressions = queries.flat_map(|query| tree.expressions(query));
    let parts = expressions.flat_map(|expr| expr.split_at_operator("AND"));
    let remaining = parts.filter(|&part| !filter.iter().any(|&applied| ptr::eq(applied, part)));
    for original in remaining.flat_map(Expr::columns) {
        let is_listed = columns.iter().any(|copied| copied.original == *original);
        if is_listed || !design.sources.contains(&original.source) {
            continue;
        }
        // The first source's columns keep their names, which other look-ups may already use.
        let name = if original.source == design.sources[0] {
            original.written.name.clone()
        } else {
            format!("shop_sql_column_{}", columns.len())
        };
        let comparison = comparison_of_column(planner, original)?;
        columns.push(CopiedColumn { original: original.clone(), name, comparison });
    }
    (columns.len() <= MAX_COPIED_COLUMNS).then_some(columns)
}

/// Returns whether the arm calls `min` or `max`, and groups by a column that an indexed subquery
/// computes. SQLite gives a `GROUP BY` column from the row that has the minimum or maximum, but a
/// `GROUP BY` expression from the group's first row. A copy can turn one into the other, and so give 1
/// in place of 1.0.
fn groups_by_computed_column_beside_extreme(planner: &Planner, design: &IndexDesign) -> bool {
    let tree = &planner.draft.tree;
    let is_computed_column = |term: &Expr| {
        let term = term.without_alias();
        term.as_column().is_some_and(|column| design.sources.contains(&column.source))
            && tree.origin_column(term).is_none()
    };
    let is_extreme = |node: &Expr| node.is_aggregate() && node.is_call_of(&["min", "max"]);
    design.arm(planner).groups.iter().any(is_computed_column)
        && tree
            .expressions(&tree.queries[design.query])
            .flat_map(Expr::subexpressions)
            .any(is_extreme)
}

/// Returns whether an expression may read a column of these sources outside any aggregate.
fn has_bare_column(expr: &Expr, sources: &[SourceId]) -> bool {
    match &expr.op {
        ExprKind::Column(column) => sources.contains(&column.source),
        _ if expr.is_aggregate() => false,
        _ => {
            expr.subquery().is_some()
                || expr.children().any(|child| has_bare_column(child, sources))
        }
    }
}
