//! Lifts an expression on one column out of its query, so that a probe can run it on the whole
//! table.

use std::ptr;

use shop_sql_syntax::{
    names::quote_name,
    tree::{Expr, ExprKind},
};

use crate::advice::checks::{context::CheckContext, sites::ExprSite, values::TableColumn};

/// How many of a table's first rows are searched for a similar value, if the query was a look-up.
const ROWS_SEARCHED_AFTER_LOOK_UP: usize = 2000;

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

    /// Whether the column's table has so few rows that its sample has read them all.
    pub fn is_in_small_table(&self, context: &CheckContext) -> bool {
        context.column_traits(&self.column).spellings.covers_whole_column
    }
}

/// Returns the SQL of the rows of a column's table in which to search for a similar value: all of
/// them, or only the first if the checked query was a look-up.
pub fn rows_to_search(context: &CheckContext, column: &TableColumn) -> String {
    let table = column.table.quoted_name();
    if context.probes.query_was_look_up() {
        return format!("(SELECT * FROM {table} LIMIT {ROWS_SEARCHED_AFTER_LOOK_UP})");
    }
    table
}

/// Whether the query was a look-up, in which another condition than that of `site` gives the primary
/// key of the row. The table's other rows are then of no concern, and must not be scanned.
pub fn is_about_one_row(context: &CheckContext, site: &ExprSite) -> bool {
    if !context.probes.query_was_look_up() {
        return false;
    }
    let sources = context.sources_read_by(site.expr);
    let own_term = site.outermost_expr();
    for term in site.scope.select.conditions().filter(|term| !ptr::eq(*term, own_term)) {
        let (ExprKind::Infix("=") | ExprKind::InList, [key, values @ ..]) =
            (&term.op, &term.args[..])
        else {
            continue;
        };
        let is_own_key = key.as_column().is_some_and(|column| sources.contains(&column.source))
            && context.table_column(key).is_some_and(|column| column.is_primary_key());
        if is_own_key && values.iter().all(|value| context.constant_value(value).is_some()) {
            return true;
        }
    }
    false
}
