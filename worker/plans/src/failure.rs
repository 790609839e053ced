//! Which expressions can make a query fail.
//!
//! A plan may keep some rows from a condition that SQLite would have tested on them. If that
//! condition fails on one of those rows, the plan would hide the query's error.

use shop_sql_syntax::tree::{ColumnRef, Expr, ExprKind, QueryId, QueryTree, SourceId};

use crate::editing::queries_within;

/// The functions that give a value for any arguments, short of the limit on a value's size.
const FUNCTIONS_THAT_CANNOT_FAIL: &str = "avg ceil coalesce concat count date datetime exp floor format if ifnull iif \
    instr julianday length ln log log10 lower ltrim max min nullif pow power printf replace round rtrim \
    sign sqrt strftime substr substring time to_number total trim typeof unixepoch upper";

/// Returns whether an operator or a call can fail by itself, whatever its operands do.
fn operation_can_fail(node: &Expr) -> bool {
    match &node.op {
        ExprKind::Call(call) => FUNCTIONS_THAT_CANNOT_FAIL.split(' ').all(|name| name != call.name),
        ExprKind::Infix("->" | "->>" | "REGEXP" | "MATCH") => true,
        // A pattern can be too long, and an escape can be more than one character.
        ExprKind::Infix("LIKE" | "GLOB") => {
            node.args[1..].iter().any(|operand| operand.columns().next().is_some())
        }
        _ => node.subquery().is_some(),
    }
}

/// Returns whether a query, or any query inside it, has an operation that can fail.
pub fn query_can_fail(tree: &QueryTree, query: QueryId) -> bool {
    queries_within(tree, query)
        .into_iter()
        .flat_map(|inner| tree.expressions(&tree.queries[inner]))
        .flat_map(Expr::subexpressions)
        .any(is_failing_call)
}

/// Returns whether an expression can fail, or reads a subquery's result that can. SQLite may compute
/// such a result only where it is read.
pub fn can_fail_or_reads_failing_result(tree: &QueryTree, expr: &Expr) -> bool {
    let is_failing_result = |column: &ColumnRef| {
        let mut results = tree.results_behind(column).map(|result| &result.expr);
        results
            .any(|result| !result.is_aggregate() && can_fail_or_reads_failing_result(tree, result))
    };
    can_fail(expr) || expr.columns().any(is_failing_result)
}

/// Returns whether an operator or a call can fail by itself. A subquery does not count.
pub fn is_failing_call(node: &Expr) -> bool {
    node.subquery().is_none() && operation_can_fail(node)
}

/// Returns whether any part of an expression can fail.
pub fn can_fail(expr: &Expr) -> bool {
    expr.subexpressions().any(operation_can_fail)
}

/// Returns whether any of these sources is a subquery that can raise an error.
pub fn has_failing_subquery(tree: &QueryTree, sources: &[SourceId]) -> bool {
    let mut subqueries = sources.iter().filter_map(|&source| tree.sources[source].query);
    subqueries.any(|subquery| query_can_fail(tree, subquery))
}
