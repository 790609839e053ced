//! Lifts an expression on one column out of its query, so that a probe can run it on the whole
//! table.

use shop_sql_syntax::{
    names::quote_name,
    tree::{Expr, ExprKind},
};

use crate::advice::checks::{context::CheckContext, values::TableColumn};

/// An expression that reads exactly one column of one table, such as `lower(c.city)`.
pub struct SingleColumnExpr {
    /// The table's column that the expression reads.
    pub column: TableColumn,
    /// The expression as SQL in parentheses, for use in a `SELECT` on the column's table alone.
    pub sql: String,
}

impl SingleColumnExpr {
    /// Rewrites `expr` to run on its column's table. Returns `None` unless `expr` reads one column
    /// once, and has no aggregate and no subquery.
    pub fn from_expr(context: &CheckContext, expr: &Expr) -> Option<Self> {
        let column_nodes: Vec<&Expr> =
            expr.subexpressions().filter(|node| matches!(node.op, ExprKind::Column(_))).collect();
        let [column_node] = column_nodes[..] else { return None };
        if expr.subexpressions().any(|node| node.is_aggregate() || node.subquery().is_some()) {
            return None;
        }
        let column = context.table_column(column_node)?;
        let unqualified = (column_node, quote_name(&column.declaration().name));
        let sql = format!("({})", context.sql_replacing(expr, &[unqualified]));
        Some(Self { column, sql })
    }
}
