//! Finds a comparison that SQLite would make differently on the copy, or behind a filtering table,
//! than on the real tables. `affinity.rs` explains how that comes about.

use shop_sql_syntax::tree::{Expr, ExprKind, QueryTree};

use super::{
    affinity::{ComparisonAffinity, ComparisonOperand, TableAndColumn},
    operands::OperandInference,
};

/// Finds a comparison in `tree` that could give another answer on what the agent sees than on the
/// real tables, and returns the column whose changed affinity is the cause.
pub fn find_changed_comparison(
    tree: &QueryTree,
    inference: &OperandInference,
) -> Option<TableAndColumn> {
    for node in tree.all_subexpressions() {
        let right_rows = rows_compared_with_first_operand(node, inference);
        if right_rows.is_empty() {
            continue;
        }
        let left_row = inference.row_operands(&node.args[0]);
        for right_row in &right_rows {
            for (left, right) in left_row.iter().zip(right_row) {
                if !left.converts_alike_when_served(right) {
                    return left.changed_column.clone().or_else(|| right.changed_column.clone());
                }
            }
        }
    }
    None
}

/// The rows with which `expr` compares its first operand. A single value counts as a row of one,
/// and the list is empty if `expr` is no comparison.
fn rows_compared_with_first_operand(
    expr: &Expr,
    inference: &OperandInference,
) -> Vec<Vec<ComparisonOperand>> {
    let mut rows = Vec::new();
    match expr.op {
        ExprKind::InQuery(query) => rows.push(inference.result_operands(query).to_vec()),
        ExprKind::InList => {
            for item in &expr.args[1..] {
                let mut row = inference.row_operands(item);
                // SQLite ignores the affinity of a list's items, unless they are rows or
                // subqueries.
                if row.len() == 1 && !matches!(item.op, ExprKind::Scalar(_)) {
                    row[0] = ComparisonOperand::new(ComparisonAffinity::None, row[0].may_be_number);
                }
                rows.push(row);
            }
        }
        ExprKind::Case { has_base: true } => {
            for when_and_then in expr.args[1..].chunks_exact(2) {
                rows.push(inference.row_operands(&when_and_then[0]));
            }
        }
        _ if expr.is_comparison() => {
            for operand in &expr.args[1..] {
                rows.push(inference.row_operands(operand));
            }
        }
        _ => {}
    }
    rows
}
