//! The check `integer-division`: a division of whole numbers that drops a remainder, unless the
//! query is plainly after whole numbers.
//!
//! ```sql
//! -- 0 for any share below the whole.
//! SELECT sum(status = 'returned') / count(*) FROM orders;
//! ```

use shop_sql_syntax::tree::{Expr, ExprKind};

use super::{
    check_names::INTEGER_DIVISION_CHECK,
    context::{CheckContext, suggest_replacement},
    probes::ProbeResult,
    sites::{ExprSite, SqlClause},
    values::time_argument_index,
};
use crate::advice::stored_as::ValueKind;

/// The largest `n` for which `(x + n) / d` or `(x - n) / d` is taken to sort `x` into buckets on
/// purpose.
const MAX_BUCKET_OFFSET: f64 = 99.0;
/// The largest `d` for which `(x + n) / d` or `(x - n) / d` is taken to sort `x` into buckets on
/// purpose.
const MAX_BUCKET_WIDTH: f64 = 100.0;

/// Warns of each division of two integers that drops a remainder which the author probably wanted.
pub fn check_integer_division(context: &CheckContext) {
    for site in context.sites_without_warning() {
        if site.expr.op != ExprKind::Infix("/")
            || site.expr.args.iter().any(|side| context.value_kind(side) == ValueKind::Real)
            || wants_whole_quotient(context, site)
        {
            continue;
        }
        let dividend = context.operand_sql(&site.expr.args[0]);
        let divisor = context.operand_sql(&site.expr.args[1]);
        let drops_remainder =
            format!("typeof({dividend} / {divisor}) = 'integer' AND {dividend} % {divisor} <> 0");
        let spelt_out =
            format!("concat({dividend}, ' / ', {divisor}, ' gives ', {dividend} / {divisor})");
        if let ProbeResult::Found(example) =
            context.find_example(site, &spelt_out, &drops_remainder)
        {
            let evidence = format!("divides whole numbers and drops the remainder: {example}");
            let fix = suggest_replacement(&format!("1.0 * {dividend} / {divisor}"));
            context.warn(INTEGER_DIVISION_CHECK, site.expr, &evidence, &fix);
        }
    }
}

/// Whether the SQL around a division shows that its author wants the remainder dropped.
fn wants_whole_quotient(context: &CheckContext, division: &ExprSite) -> bool {
    let divisor = &division.expr.args[1];
    if division.parent_expr().is_some_and(|parent| discards_fraction(context, parent)) {
        return true;
    }
    if division.ancestors().any(|ancestor| time_argument_index(ancestor.expr).is_some()) {
        return true;
    }
    if context.constant_value(divisor).is_some() && computes_bucket(context, division) {
        return true;
    }
    let takes_the_remainder =
        |node: &Expr| node.op == ExprKind::Infix("%") && node.args[1] == *divisor;
    context
        .tree
        .expressions(division.scope.query)
        .flat_map(Expr::subexpressions)
        .any(takes_the_remainder)
}

/// Whether an expression would drop the fraction of its operand anyway, as `CAST(x AS INTEGER)`
/// does.
fn discards_fraction(context: &CheckContext, expr: &Expr) -> bool {
    if expr.is_call_of(&["printf", "format"]) {
        let format = context.constant_text(&expr.args[0]);
        return !format.is_some_and(|format| format.contains('f'));
    }
    match &expr.op {
        ExprKind::Cast(type_name) => type_name.to_ascii_uppercase().contains("INT"),
        ExprKind::Infix("%") => true,
        _ => expr.is_call_of(&["floor", "trunc", "substr"]),
    }
}

/// Whether a division by a constant looks meant to give the number of a bucket, such as a decade, a
/// quarter of a year or the middle row.
fn computes_bucket(context: &CheckContext, division: &ExprSite) -> bool {
    let dividend = &division.expr.args[0];
    let divisor = &division.expr.args[1];
    let is_constant_up_to =
        |expr: &Expr, most: f64| context.constant_number(expr).is_some_and(|number| number <= most);

    let mut grouping_nodes = division.scope.select.groups.iter().flat_map(Expr::subexpressions);
    let is_grouped_by =
        division.clause == SqlClause::GroupBy || grouping_nodes.any(|node| node == division.expr);
    // `seconds % 3600 / 60` gives the minutes, and a difference of `%Y%m%d` dates by 10000 the
    // years.
    let extracts_a_field = dividend.op == ExprKind::Infix("%")
        || dividend.subexpressions().any(|node| node.op == ExprKind::Text("%Y%m%d".into()));
    // `(month + 2) / 3` gives the quarter.
    let has_offset = matches!(dividend.op, ExprKind::Infix("+" | "-"))
        && is_constant_up_to(&dividend.args[1], MAX_BUCKET_OFFSET)
        && is_constant_up_to(divisor, MAX_BUCKET_WIDTH);
    // `row_count / 2 + 1` gives the middle row.
    let counts_from_one = division.parent_expr().is_some_and(|parent| {
        parent.op == ExprKind::Infix("+") && is_constant_up_to(&parent.args[1], 1.0)
    });
    // `year / 10 * 10` gives the decade.
    let is_multiplied_back = division
        .ancestors()
        .any(|outer| outer.expr.op == ExprKind::Infix("*") && outer.expr.args.contains(divisor));

    is_grouped_by || extracts_a_field || has_offset || counts_from_one || is_multiplied_back
}
