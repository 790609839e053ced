//! Tells whether a row filter can raise an error that depends on the row, as `json_extract()` does
//! for a value that is not JSON.
//!
//! SQLite may test the terms of an `AND` in any order, and an error on another tenant's row would
//! tell of that row. So such a filter must be kept from the rows that other terms withhold.

use std::rc::Rc;

use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind},
    connection::GuardedConnection,
};
use shop_sql_syntax::{
    names::quote_name,
    resolve_query,
    tree::{ColumnRef, Expr, ExprKind, QueryTree},
};

/// The operators that give a result for any operands.
const OPERATORS_THAT_NEVER_FAIL: &[&str] = &[
    "AND", "OR", "=", "<>", "<", "<=", ">", ">=", "IS", "IS NOT", "+", "-", "*", "/", "%", "&", "|",
];

/// What is known of the errors that a row filter can raise.
pub enum FilterRisk {
    /// The filter gives a result for every row.
    NeverFails,
    /// The filter may fail on some row, or nothing is known of it.
    MayFail {
        /// The filter's top-level terms of the form `column = value` that cannot fail. These are the
        /// terms by which a filter can prove a tie.
        safe_equalities: Vec<String>,
    },
}

/// Works out whether `filter`, which is in the language of rules, may fail on some row of `table`.
pub fn risk_of_filter(
    connection: &GuardedConnection,
    catalog: &Catalog,
    table: &str,
    filter: &str,
) -> FilterRisk {
    let nothing_is_known = FilterRisk::MayFail { safe_equalities: Vec::new() };
    if catalog.find(table).is_none_or(|stored| stored.kind != ObjectKind::Table) {
        return nothing_is_known;
    }
    let sql = format!("SELECT 1 FROM {} WHERE ({filter}\n)", quote_name(table));
    let parsed = resolve_query(&sql, &|name| connection.relation_schema(&name.name).map(Rc::new));
    let (Ok(tree), Ok(columns)) = (parsed, connection.stored_columns(table)) else {
        return nothing_is_known;
    };
    if tree.all_subexpressions().any(|node| matches!(node.op, ExprKind::Unknown(_))) {
        return nothing_is_known;
    }

    let is_generated = |read: &&ColumnRef| {
        columns.iter().any(|column| column.generated && column.name == tree.declared_name(read))
    };
    let mut may_fail = false;
    let mut safe_equalities = Vec::new();
    for term in tree.root().arms[0].conditions() {
        if tree.columns_within(term).iter().any(is_generated) || !never_fails_by_row(&tree, term) {
            may_fail = true;
            continue;
        }
        let has_column =
            term.args.iter().any(|operand| operand.without_wrappers().as_column().is_some());
        let is_random =
            term.subexpressions().any(|node| node.is_call_of(&["random", "randomblob"]));
        if term.op == ExprKind::Infix("=") && has_column && !is_random {
            safe_equalities.push(tree.to_sql(term));
        }
    }
    if may_fail { FilterRisk::MayFail { safe_equalities } } else { FilterRisk::NeverFails }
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
