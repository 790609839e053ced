//! `integer-division`: a remainder that is dropped, unless the query is plainly after whole numbers.

use shop_sql_syntax::tree::{Expr, Op};

use super::{
    exam::{Exam, instead},
    sites::{Clause, Site},
    values::time_argument,
};
use crate::advice::stored_as::Shape;

pub fn check(exam: &Exam) {
    for site in exam.sites().filter(|site| site.expr.op == Op::Infix("/")) {
        if site.expr.args.iter().any(|side| exam.shape(side) == Shape::Real)
            || wants_whole_numbers(exam, site)
        {
            continue;
        }
        let [one, other] = [0, 1].map(|at| exam.operand(&site.expr.args[at]));
        let drops = format!("typeof({one} / {other}) = 'integer' AND {one} % {other} <> 0");
        let sum = format!("concat({one}, ' / ', {other}, ' gives ', {one} / {other})");
        if let Some(sum) = exam.example(site, &sum, &drops).found() {
            let evidence = format!("divides whole numbers and drops the remainder: {sum}");
            exam.doubt(
                "integer-division",
                site.expr,
                &evidence,
                &instead(&format!("1.0 * {one} / {other}")),
            );
        }
    }
}

fn wants_whole_numbers(exam: &Exam, site: &Site) -> bool {
    let (dividend, divisor) = (&site.expr.args[0], &site.expr.args[1]);
    let is_constant = |expr: &Expr| exam.constant(expr).is_some();
    let is_small =
        |expr: &Expr, most: f64| exam.constant_number(expr).is_some_and(|number| number <= most);
    let is_shifted =
        |expr: &Expr| matches!(expr.op, Op::Infix("+" | "-")) && is_small(&expr.args[1], 99.0);
    let is_a_group = |expr: &Expr| {
        site.arm.select.groups.iter().any(|term| term.nodes().any(|node| node == expr))
    };
    let drops_it_anyway = |outer: &Expr| match &outer.op {
        Op::Cast(declared) => declared.to_ascii_uppercase().contains("INT"),
        Op::Infix("%") => true,
        _ if outer.calls(&["printf", "format"]) => {
            !exam.constant_text(&outer.args[0]).is_some_and(|format| format.contains('f'))
        }
        _ => outer.calls(&["floor", "trunc", "substr"]),
    };
    // These take the seconds out of a duration, or the years out of a difference of dates.
    let takes_a_part = dividend.op == Op::Infix("%")
        || dividend.nodes().any(|node| node.op == Op::Text("%Y%m%d".into()));
    let undoes_it =
        |outer: &Site| outer.expr.op == Op::Infix("*") && outer.expr.args.contains(divisor);
    let keeps_the_remainder = |node: &Expr| node.op == Op::Infix("%") && node.args[1] == *divisor;
    // These make a decade, a quarter or the middle row.
    let makes_a_bucket = site.clause == Clause::Group
        || is_a_group(site.expr)
        || takes_a_part
        || is_shifted(dividend) && is_small(divisor, 100.0)
        || site
            .parent_expr()
            .is_some_and(|parent| parent.op == Op::Infix("+") && is_small(&parent.args[1], 1.0))
        || site.around().any(undoes_it);
    site.parent_expr().is_some_and(drops_it_anyway)
        || site.around().any(|outer| time_argument(outer.expr).is_some())
        || is_constant(divisor) && makes_a_bucket
        || exam.tree.expressions(site.arm.query).flat_map(Expr::nodes).any(keeps_the_remainder)
}
