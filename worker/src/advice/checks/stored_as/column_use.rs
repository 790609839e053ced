//! Works out what a query does with a column: whether it compares, sorts, adds or tests its values.

use shop_sql_syntax::tree::{Expr, ExprKind};

use crate::advice::checks::{
    context::CheckContext,
    sites::{ExprSite, SqlClause, is_range_comparison},
    values::{range_frame_order, time_argument_index},
};

/// The kind of operation that a query applies to a column's values.
#[derive(Clone, Copy, PartialEq)]
pub enum ColumnOperation {
    /// The column is compared by order: with `<`, `<=`, `>`, `>=` or `BETWEEN`.
    RangeComparison,
    /// The column is compared for equality: with `=`, `<>`, `IS` or `IN`.
    EqualityComparison,
    /// Rows are sorted by the column, in the `ORDER BY` of a query or of a window.
    Sort,
    /// The column is an argument of `min` or `max`.
    MinOrMax,
    /// The column is the argument of `avg`.
    Average,
    /// The column is read as a number: by `+`, `-`, `*`, `/`, `sum`, `total`, `round` or a `CAST`.
    Arithmetic,
    /// The column is used as a condition by itself, as in `WHERE is_paid`.
    TruthTest,
    /// The column gives the time to a date function, such as `date` or `strftime`.
    DateFunction,
}

/// One place where a query does something with a column's values.
pub struct ColumnUse<'a> {
    /// The reference to the column, and where it stands in the query.
    pub column_site: &'a ExprSite<'a>,
    /// What the query does with the column there.
    pub operation: ColumnOperation,
    /// The expression that does the operation, such as the comparison or the call. For a sort or a
    /// truth test, that is the column itself, with any `CAST` around it.
    pub operation_site: &'a ExprSite<'a>,
}

/// Whether an expression is an addition, a subtraction, a multiplication or a division.
fn is_arithmetic(expr: &Expr) -> bool {
    matches!(expr.op, ExprKind::Infix("+" | "-" | "*" | "/"))
}

/// Returns the `CAST` directly around a column, or the column itself if there is none.
fn with_enclosing_cast<'a>(column_site: &'a ExprSite<'a>) -> &'a ExprSite<'a> {
    match column_site.parent.as_deref() {
        Some(parent) if matches!(parent.expr.op, ExprKind::Cast(_)) => parent,
        _ => column_site,
    }
}

/// Returns the call of a date function to which a column gives the time, directly or through
/// arithmetic as in `date(created / 1000, 'unixepoch')`.
fn date_function_reading<'a>(column_site: &'a ExprSite<'a>) -> Option<&'a ExprSite<'a>> {
    let mut argument = column_site;
    let mut outer = column_site.parent.as_deref()?;
    while is_arithmetic(outer.expr) {
        argument = outer;
        outer = outer.parent.as_deref()?;
    }
    let time = &outer.expr.args[time_argument_index(outer.expr)?];
    argument.is_same_node(time).then_some(outer)
}

impl<'a> ColumnUse<'a> {
    /// Works out what the query does with the column at `column_site`. Returns `None` if the query
    /// only passes the column on, or does something that is not a `ColumnOperation`.
    pub fn classify(column_site: &'a ExprSite<'a>) -> Option<Self> {
        let used_for =
            |operation, operation_site| Some(Self { column_site, operation, operation_site });
        if let Some(call) = date_function_reading(column_site) {
            return used_for(ColumnOperation::DateFunction, call);
        }
        let operand = with_enclosing_cast(column_site);
        let Some(parent_site) = operand.parent.as_deref() else {
            let is_cast = !operand.is_same_node(column_site.expr);
            return match operand.clause {
                SqlClause::OrderBy => used_for(ColumnOperation::Sort, operand),
                SqlClause::OnOrWhere | SqlClause::Having => {
                    used_for(ColumnOperation::TruthTest, operand)
                }
                _ if is_cast => used_for(ColumnOperation::Arithmetic, operand),
                _ => None,
            };
        };

        let parent = parent_site.expr;
        if let Some(call) = parent.as_call() {
            let window_order = call.window.as_ref().map_or(&[][..], |window| &window.order);
            if window_order.iter().any(|sort| operand.is_same_node(&sort.expr)) {
                // A `RANGE` frame needs a number to sort by, which the check `time` sees to.
                if range_frame_order(parent).is_some() {
                    return None;
                }
                return used_for(ColumnOperation::Sort, operand);
            }
            // The column may stand in another clause of the call, such as `FILTER` or
            // `PARTITION BY`.
            if !parent.args.iter().any(|argument| operand.is_same_node(argument)) {
                return None;
            }
        }
        let is_truth_test = match parent.op {
            ExprKind::Prefix("NOT") | ExprKind::Infix("AND" | "OR") => true,
            ExprKind::Case { has_base: false } => parent
                .args
                .chunks_exact(2)
                .any(|when_and_then| operand.is_same_node(&when_and_then[0])),
            _ => false,
        };
        if is_truth_test {
            used_for(ColumnOperation::TruthTest, operand)
        } else if is_range_comparison(parent) {
            used_for(ColumnOperation::RangeComparison, parent_site)
        } else if parent.is_comparison() {
            used_for(ColumnOperation::EqualityComparison, parent_site)
        } else if parent.is_call_of(&["min", "max"]) {
            used_for(ColumnOperation::MinOrMax, parent_site)
        } else if parent.is_call_of(&["avg"]) {
            used_for(ColumnOperation::Average, parent_site)
        } else if is_arithmetic(parent) || parent.is_call_of(&["sum", "total", "round"]) {
            used_for(ColumnOperation::Arithmetic, parent_site)
        } else {
            None
        }
    }

    /// Returns the `CAST` directly around the column, or the column itself if there is none.
    pub fn column_with_cast(&self) -> &'a Expr {
        with_enclosing_cast(self.column_site).expr
    }

    /// Whether a `CAST` stands directly around the column.
    pub fn is_cast(&self) -> bool {
        !self.column_site.is_same_node(self.column_with_cast())
    }

    /// Whether the column is sorted by, or is an argument of `min` or `max`.
    pub fn ranks_values(&self) -> bool {
        matches!(self.operation, ColumnOperation::Sort | ColumnOperation::MinOrMax)
    }

    /// Returns the operands with which the column is compared here. Any other operation has none.
    pub fn compared_operands(&self) -> Vec<&'a Expr> {
        let operation = self.operation_site.expr;
        if !operation.is_comparison() {
            return Vec::new();
        }
        let holds_this_use = |operand: &Expr| {
            operand.subexpressions().any(|node| self.column_site.is_same_node(node))
        };
        operation.args.iter().filter(|operand| !holds_this_use(operand)).collect()
    }

    /// Whether `expr` reads the same column as this use does, anywhere within it.
    pub fn same_column_is_read_by(&self, expr: &Expr) -> bool {
        expr.subexpressions().any(|node| node == self.column_site.expr)
    }

    /// Whether this use is sound however the column is stored. It is if the query first tests the
    /// column, as the SQL in this check's fixes does, or if the use is a plain look-up.
    pub fn is_safe_for_any_storage(&self, context: &CheckContext) -> bool {
        if self.is_guarded_by_test_of_column() {
            return true;
        }
        if !self.operation_site.expr.is_comparison() {
            return false;
        }
        let others = self.compared_operands();
        if others.iter().any(|other| self.same_column_is_read_by(other)) {
            return true;
        }
        // Two kinds of equality test give the right rows however the column's values are encoded: a
        // join to another column, and a look-up of a number above 1 that found rows. The numbers 0
        // and 1 are left out, because the query may mean them as booleans.
        let is_lookup = |other: &&Expr| {
            let is_above_one = context.constant_number(other).is_some_and(|number| number > 1.0);
            other.as_column().is_some() || (is_above_one && !context.query_found_nothing())
        };
        self.operation == ColumnOperation::EqualityComparison && others.iter().all(is_lookup)
    }

    /// Whether this use stands in a branch of a `CASE` or an `iif` whose first condition reads the
    /// same column.
    fn is_guarded_by_test_of_column(&self) -> bool {
        if self.operation == ColumnOperation::TruthTest {
            return false;
        }
        for ancestor in self.operation_site.ancestors() {
            if matches!(ancestor.expr.op, ExprKind::Case { .. })
                || ancestor.expr.is_call_of(&["if", "iif"])
            {
                let condition = &ancestor.expr.args[0];
                let is_in_condition =
                    condition.subexpressions().any(|node| self.operation_site.is_same_node(node));
                if !is_in_condition && self.same_column_is_read_by(condition) {
                    return true;
                }
            }
        }
        false
    }
}
