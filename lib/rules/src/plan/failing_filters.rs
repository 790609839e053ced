//! Tells whether a row filter can raise an error that depends on the row, as `json_extract()` does
//! for a value that is not JSON.

use std::rc::Rc;

use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind},
    connection::GuardedConnection,
};
use shop_sql_syntax::{
    names::quote_name,
    resolve_query,
    tree::{Expr, ExprKind, QueryTree},
};

use super::rule_sql::rule_query;

/// The operators that give a result for any operands.
const OPERATORS_THAT_NEVER_FAIL: &[&str] = &[
    "AND", "OR", "=", "<>", "<", "<=", ">", ">=", "IS", "IS NOT", "+", "-", "*", "/", "%", "&", "|",
];

/// Whether `filter` may raise an error on some row of `table`. The answer is yes on any doubt.
pub fn may_fail_on_some_row(
    connection: &GuardedConnection,
    catalog: &Catalog,
    table: &str,
    filter: &str,
) -> bool {
    if catalog.find(table).is_none_or(|stored| stored.kind != ObjectKind::Table) {
        return true;
    }
    let sql = rule_query(&quote_name(table), filter);
    let parsed = resolve_query(&sql, &|name| connection.relation_schema(&name.name).map(Rc::new));
    let (Ok(tree), Ok(columns)) = (parsed, connection.stored_columns(table)) else { return true };
    let Some(filter) = &tree.root().arms[0].filter else { return true };
    let has_unknown_name =
        tree.all_subexpressions().any(|node| matches!(node.op, ExprKind::Unknown(_)));
    let reads_generated_column = tree.columns_within(filter).iter().any(|read| {
        columns.iter().any(|column| column.generated && column.name == tree.declared_name(read))
    });
    has_unknown_name || reads_generated_column || !never_fails_by_row(&tree, filter)
}

/// Whether every operation in `expr` either cannot fail, or does not read the row.
fn never_fails_by_row(tree: &QueryTree, expr: &Expr) -> bool {
    if tree.columns_within(expr).is_empty() {
        return true;
    }
    let operation_never_fails = match expr.op {
        ExprKind::Infix(operator) => OPERATORS_THAT_NEVER_FAIL.contains(&operator),
        ExprKind::InQuery(query) => tree.outer_columns(&tree.queries[query]).is_empty(),
        ExprKind::Column(_)
        | ExprKind::Prefix(_)
        | ExprKind::Between
        | ExprKind::InList
        | ExprKind::Collate(_) => true,
        _ => false,
    };
    operation_never_fails && expr.args.iter().all(|operand| never_fails_by_row(tree, operand))
}
