//! Which expressions can make a query fail.
//!
//! A plan may keep some rows from a condition that SQLite would have tested on them. If that
//! condition fails on one of those rows, the plan would hide the query's error.

use shop_sql_syntax::tree::{Expr, ExprKind};

/// The functions that give a value for any arguments, short of the limit on a value's size.
const FUNCTIONS_THAT_CANNOT_FAIL: &str = "ceil coalesce concat date datetime exp floor format if ifnull iif \
    instr julianday length ln log log10 lower ltrim max min nullif pow power printf replace round rtrim \
    sign sqrt strftime substr substring time to_number trim typeof unixepoch upper";

/// Returns whether an operator or a call can fail by itself, whatever its operands do.
pub fn operation_can_fail(node: &Expr) -> bool {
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

/// Returns whether any part of an expression can fail.
pub fn can_fail(expr: &Expr) -> bool {
    expr.subexpressions().any(operation_can_fail)
}
