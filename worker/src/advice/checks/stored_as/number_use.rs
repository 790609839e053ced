//! Works out where a query reads a value as a number, and what it then does with that number.

use std::ptr;

use shop_sql_sqlite::catalog::has_real_affinity;
use shop_sql_syntax::tree::{Expr, ExprKind};

use crate::advice::checks::{
    context::CheckContext,
    lost_values::{is_aggregate_or_window_call, reads_several_rows},
    sites::{ExprSite, SqlClause},
};

/// The functions that read their first argument as a number, and report no error if it is none.
/// `median` and the other added aggregates fail on such a value, so they need no warning.
const NUMBER_READING_FUNCTIONS: &[&str] = &["sum", "total", "avg", "round", "abs", "to_number"];
/// The aggregates whose result is the same for integers as for equal real numbers.
const REAL_VALUED_AGGREGATES: &[&str] = &["avg", "median", "stddev", "variance", "percentile"];

/// One place where a query reads a value as a number.
pub struct NumberUse<'a> {
    /// The operator, the `CAST` or the call that reads the value.
    pub reader: &'a ExprSite<'a>,
    /// The operand that gives the value.
    pub operand: &'a Expr,
    /// The whole computation that the number goes into, up to its aggregate. For `a` in
    /// `avg(a * b) > 5`, that is `avg(a * b)`.
    pub computation: &'a ExprSite<'a>,
}

/// Returns those operands of an expression that it reads as numbers.
fn operands_read_as_numbers(expr: &Expr) -> &[Expr] {
    match &expr.op {
        ExprKind::Infix("+" | "-" | "*" | "/" | "%") | ExprKind::Prefix("-") => &expr.args,
        ExprKind::Cast(type_name) if is_number_type(type_name) => &expr.args,
        _ if expr.is_call_of(NUMBER_READING_FUNCTIONS) => expr.args.get(..1).unwrap_or_default(),
        _ => &[],
    }
}

/// Whether a `CAST` to this type is meant to give a number. One to `DATE` or `BOOLEAN` also does,
/// which is another mistake.
fn is_number_type(type_name: &str) -> bool {
    let type_name = type_name.to_ascii_uppercase();
    ["INT", "REAL", "FLOA", "DOUB", "NUM", "DEC"].iter().any(|part| type_name.contains(part))
}

/// Returns the whole computation into which the number that `reader` gives goes.
fn enclosing_computation<'a>(reader: &'a ExprSite<'a>) -> &'a ExprSite<'a> {
    let mut computation = reader;
    while let Some(parent) = computation.parent.as_deref() {
        let is_operand = |operands: &[Expr]| operands.iter().any(|it| computation.is_same_node(it));
        let goes_on = is_operand(operands_read_as_numbers(parent.expr))
            || (is_aggregate_or_window_call(parent.expr) && is_operand(&parent.expr.args));
        if !goes_on || is_aggregate_or_window_call(computation.expr) {
            break;
        }
        computation = parent;
    }
    computation
}

impl<'a> NumberUse<'a> {
    /// Lists the operands that the expression at `reader` reads as numbers, and that `may_be_text`.
    pub fn all_at(reader: &'a ExprSite<'a>, may_be_text: impl Fn(&Expr) -> bool) -> Vec<Self> {
        let operands = operands_read_as_numbers(reader.expr).iter();
        operands
            .filter(|operand| may_be_text(operand))
            .map(|operand| Self { reader, operand, computation: enclosing_computation(reader) })
            .collect()
    }

    /// Whether the reader is `to_number`, which gives NULL where the others give some number.
    pub fn is_by_to_number(&self) -> bool {
        self.reader.expr.is_call_of(&["to_number"])
    }

    /// Returns SQL for the number that the reader makes of its operand.
    pub fn reading_sql(&self, context: &CheckContext) -> String {
        if self.is_by_to_number() || matches!(self.reader.expr.op, ExprKind::Cast(_)) {
            context.sql_of(self.reader.expr)
        } else {
            format!("CAST({} AS NUMERIC)", context.sql_of(self.operand))
        }
    }

    /// Whether the query shows that it expects text which is no number: it tests the reading, or it
    /// sorts by the number and then by the text, as one sorts house numbers.
    pub fn expects_other_text(&self, context: &CheckContext) -> bool {
        if self.is_by_to_number() {
            return context.allows_for_null(self.reader);
        }
        let is_compared_with_itself = |outer: &ExprSite| {
            matches!(outer.expr.op, ExprKind::Infix("=" | "<>" | "IS" | "IS NOT"))
                && outer.expr.args.contains(self.operand)
        };
        let mut order = self.reader.scope.query.order.iter();
        let is_natural_sort = self.reader.clause == SqlClause::OrderBy
            && order.any(|sort| sort.expr.without_wrappers() == self.operand);
        is_natural_sort || self.reader.ancestors().take(2).any(is_compared_with_itself)
    }

    /// Returns the SQL condition under which it matters that a word such as `'NA'` is read as 0, and
    /// not left out.
    pub fn word_matters_sql(&self, context: &CheckContext) -> String {
        let computation = self.computation;
        let falls_back_on_zero = |expr: &Expr| {
            let last = expr.args.last().and_then(|last| context.constant_number(last));
            expr.is_call_of(&["coalesce", "ifnull", "nullif"]) && last == Some(0.0)
        };
        let adds_nothing = computation.expr.is_call_of(&["sum", "total"])
            || falls_back_on_zero(self.operand)
            || computation.parent_expr().is_some_and(falls_back_on_zero);
        if self.is_by_to_number() || adds_nothing {
            return "0".into();
        }
        match computation.parent.as_deref() {
            // A NULL meets no comparison, so a 0 differs from it only where it meets one.
            Some(parent) if parent.expr.is_comparison() && !reads_several_rows(parent.expr) => {
                context.sql_of(parent.expr_with_not())
            }
            _ if reads_several_rows(computation.expr) => "1".into(),
            // A division by 0 gives NULL already.
            _ => format!("({}) IS NOT NULL", context.sql_of(computation.expr)),
        }
    }

    /// Whether only the greatest numbers count, among which a stray 0 is seldom found.
    pub fn seeks_greatest(&self) -> bool {
        let mut order = self.reader.scope.query.order.iter();
        self.computation.expr.is_call_of(&["max"])
            || order.any(|sort| sort.descending && ptr::eq(&sort.expr, self.computation.expr))
    }

    /// Returns the part of the query to replace, and the SQL for it, so that the computation uses the
    /// SQL `number` in place of its own reading of the operand.
    pub fn replacement(&self, number: String) -> (&'a Expr, String) {
        let reader = self.reader.expr;
        let is_needless_cast = matches!(&reader.op, ExprKind::Cast(name) if has_real_affinity(name))
            && self.reader.parent_expr().is_some_and(|it| it.is_call_of(REAL_VALUED_AGGREGATES));
        if self.is_by_to_number() || is_needless_cast {
            return (reader, number);
        }
        // A sum of stray text is a real number, and a cure must not make its division a whole one.
        let is_divided = self.reader.parent_expr().is_some_and(|it| it.op == ExprKind::Infix("/"));
        if reader.is_call_of(&["sum"]) && is_divided {
            return (self.operand, format!("1.0 * {number}"));
        }
        (self.operand, number)
    }
}
