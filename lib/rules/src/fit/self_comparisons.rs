//! Finds a comparison that holds for every row, since a name in it means another column than its author thought.
//!
//! In `org IN (SELECT org FROM members)`, the second `org` means the outer row's column if `members` has none.

use shop_sql_syntax::{
    names::quote_if_needed,
    tree::{ColumnRef, Expr, ExprKind, QueryId, QueryTree},
};

/// Returns a message with its cure if the rule in `tree` compares a column with itself.
pub fn find_self_comparison(tree: &QueryTree) -> Option<String> {
    for comparison in tree.all_subexpressions().filter(|node| compares_first_operand(node)) {
        if let Some(column) = column_on_both_sides(tree, comparison) {
            let name = tree.declared_name(column);
            return Some(format!(
                "it compares {name} with itself, which lets every row through. {}",
                advice_to_qualify(name)
            ));
        }
        if let ExprKind::InQuery(subquery) = comparison.op
            && let Some(column) = outer_column_selected_alone(tree, subquery)
        {
            let name = tree.declared_name(column);
            return Some(format!(
                "its IN (SELECT …) selects only the outer row's own {name}. {}",
                advice_to_qualify(name)
            ));
        }
    }
    None
}

/// The sentences that tell a rule's author to write a table's name before `column`.
fn advice_to_qualify(column: &str) -> String {
    format!(
        "In a subquery, a bare name means the nearest table that has such a column. Write each as table.{}.",
        quote_if_needed(column)
    )
}

/// Whether `expr` compares or matches its first operand with its others, as `=`, `IN`, `LIKE` and `CASE x WHEN` do.
fn compares_first_operand(expr: &Expr) -> bool {
    expr.is_comparison()
        || matches!(
            expr.op,
            ExprKind::Infix("LIKE" | "GLOB" | "REGEXP") | ExprKind::Case { has_base: true }
        )
}

/// Finds a column that `comparison` compares with itself.
fn column_on_both_sides<'a>(tree: &'a QueryTree, comparison: &'a Expr) -> Option<&'a ColumnRef> {
    // A CASE compares its base with each WHEN, and not with the results.
    let stride = if matches!(comparison.op, ExprKind::Case { .. }) { 2 } else { 1 };
    let mut right_rows = Vec::new();
    for operands in comparison.args[1..].chunks_exact(stride) {
        right_rows.extend(operand_rows(tree, &operands[0]));
    }
    if let Some(subquery) = comparison.subquery() {
        right_rows.extend(result_rows(tree, subquery));
    }
    for left_row in operand_rows(tree, &comparison.args[0]) {
        for (left, right) in right_rows.iter().flat_map(|right_row| left_row.iter().zip(right_row))
        {
            let Some(column) = left.columns().next() else { continue };
            if are_same_expression(tree, left, right) || spell_one_column_two_ways(left, right) {
                return Some(column);
            }
        }
    }
    None
}

/// Finds a column of the outer query that the `subquery` of an `IN` selects, with nothing from its own tables.
fn outer_column_selected_alone(tree: &QueryTree, subquery: QueryId) -> Option<&ColumnRef> {
    let subquery = &tree.queries[subquery];
    for arm in subquery.arms.iter().filter(|arm| !arm.from.is_empty()) {
        let parts: Vec<&Expr> = arm
            .results
            .iter()
            .flat_map(|output| parts_through_subqueries(tree, &output.expr))
            .collect();
        let columns: Vec<&ColumnRef> = parts.iter().filter_map(|part| part.as_column()).collect();
        let computes_values =
            parts.iter().any(|part| part.subquery().is_some() || part.is_aggregate());
        let reads_own_table =
            columns.iter().any(|column| subquery.sources.contains(&column.source));
        if computes_values || reads_own_table {
            continue;
        }
        for column in columns {
            // In a compound query, a column that is written with its table is taken to be meant as it stands.
            if subquery.arms.len() == 1 || column.written.qualifier.is_none() {
                return Some(column);
            }
        }
    }
    None
}

/// Lists the parts of `expr`, with each column of a subquery in `FROM` replaced by the parts of what it stands for.
fn parts_through_subqueries<'a>(tree: &'a QueryTree, expr: &'a Expr) -> Vec<&'a Expr> {
    let mut parts = Vec::new();
    for node in expr.subexpressions() {
        let definitions: Vec<&Expr> = match node.as_column() {
            Some(column) => tree.results_behind(column).map(|output| &output.expr).collect(),
            None => Vec::new(),
        };
        // A list of constants has values of its own, so its column stays.
        let has_constant =
            definitions.iter().any(|definition| definition.columns().next().is_none());
        if definitions.is_empty() || has_constant {
            parts.push(node);
            continue;
        }
        for definition in definitions {
            parts.extend(parts_through_subqueries(tree, definition));
        }
    }
    parts
}

/// Whether two expressions each read only the same one column, which one names with its table and the other without.
fn spell_one_column_two_ways(left: &Expr, right: &Expr) -> bool {
    let left_columns: Vec<&ColumnRef> = left.columns().collect();
    let right_columns: Vec<&ColumnRef> = right.columns().collect();
    let ([left], [right]) = (&left_columns[..], &right_columns[..]) else { return false };
    left == right && left.written.qualifier.is_some() != right.written.qualifier.is_some()
}

/// The rows of values that a comparison's operand stands for: one row, or one for each arm of a compound subquery.
fn operand_rows<'a>(tree: &'a QueryTree, operand: &'a Expr) -> Vec<Vec<&'a Expr>> {
    match operand.without_wrappers().op {
        ExprKind::Row => vec![operand.without_wrappers().args.iter().collect()],
        ExprKind::Scalar(query) => result_rows(tree, query),
        _ => vec![vec![operand]],
    }
}

/// The result expressions of `query`, as one row for each of its `SELECT`s.
fn result_rows(tree: &QueryTree, query: QueryId) -> Vec<Vec<&Expr>> {
    let mut rows = Vec::new();
    for arm in &tree.queries[query].arms {
        rows.push(arm.results.iter().map(|output| &output.expr).collect());
    }
    rows
}

/// Whether two expressions apply the same operations to the same columns of the same rows.
fn are_same_expression(tree: &QueryTree, left: &Expr, right: &Expr) -> bool {
    let left = left.without_wrappers();
    let right = right.without_wrappers();
    if let (ExprKind::Column(left), ExprKind::Column(right)) = (&left.op, &right.op) {
        return original_column(tree, left) == original_column(tree, right);
    }
    let mut operand_pairs = left.args.iter().zip(&right.args);
    left.op == right.op
        && left.args.len() == right.args.len()
        && operand_pairs.all(|(left, right)| are_same_expression(tree, left, right))
}

/// Follows `column` through the subqueries that only pass it on, and returns the column that it comes from.
fn original_column<'a>(tree: &'a QueryTree, column: &'a ColumnRef) -> &'a ColumnRef {
    let definitions: Vec<_> = tree.results_behind(column).collect();
    if let [only] = definitions[..]
        && let Some(inner) = only.expr.as_column()
    {
        return original_column(tree, inner);
    }
    column
}
