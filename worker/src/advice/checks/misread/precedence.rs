//! Finds operators that bind otherwise than their author thought. Parentheses show what was meant, so
//! an expression that has them draws no warning.
//!
//! ```sql
//! -- AND binds first, so every new order counts, of any year.
//! SELECT count(*) FROM orders WHERE status = 'new' OR status = 'paid' AND order_date >= '2026';
//! -- Compares the 0 or 1 of the first test with 5, so it always holds.
//! SELECT count(*) FROM order_items WHERE 1 <= quantity <= 5;
//! ```

use shop_sql_syntax::tree::{Expr, ExprKind};

use crate::advice::checks::{
    check_names::MISREAD_CHECK,
    context::CheckContext,
    sites::{ExprSite, is_range_comparison},
};

/// Warns of alternatives for one column of which an `AND` binds only the first or the last.
pub fn check_alternatives_split_by_and(context: &CheckContext, site: &ExprSite) {
    let is_or = |expr: &Expr| expr.op == ExprKind::Infix("OR");
    let is_part_of_longer_or = !site.expr.is_parenthesized && site.parent_expr().is_some_and(is_or);
    if !is_or(site.expr) || is_part_of_longer_or {
        return;
    }
    let alternatives = operands_as_written(site.expr, "OR");
    let [first, middle @ .., last] = &alternatives[..] else { return };
    let first_terms = terms_unless_parenthesized(first);
    let last_terms = terms_unless_parenthesized(last);
    let (Some((first_test, before)), Some((last_test, after))) =
        (first_terms.split_last(), last_terms.split_first())
    else {
        return;
    };
    let tests = [&[*first_test], middle, &[*last_test]].concat();
    let Some(subject) = subject_of_alternatives(&tests) else { return };
    // If both ends have a condition on the same thing, each alternative has its own on purpose.
    let has_own_conditions = before.iter().any(|one| {
        after
            .iter()
            .any(|other| one.columns().any(|column| other.columns().any(|same| same == column)))
    });
    let others = [before, after].concat();
    let narrows_subject = others.iter().any(|term| term.args.first() == Some(subject));
    if others.is_empty() || has_own_conditions || narrows_subject {
        return;
    }

    let sql_of_term = |term: &&Expr| {
        if is_or(term) { context.operand_sql(term) } else { context.sql_of(term) }
    };
    let either: Vec<String> = tests.iter().map(sql_of_term).collect();
    let mut terms: Vec<String> = before.iter().map(sql_of_term).collect();
    terms.push(format!("({})", either.join(" OR ")));
    terms.extend(after.iter().map(sql_of_term));
    let other_terms: Vec<String> = others.iter().map(sql_of_term).collect();
    let evidence = format!(
        "applies {} to only one alternative, since AND binds before OR. That is right if the others \
         need no such condition",
        other_terms.join(" AND ")
    );
    warn_if_some_row_differs(context, site, &evidence, &terms.join(" AND "));
}

/// Warns of a chain of comparisons such as `1 <= x <= 5`, which SQL reads as `(1 <= x) <= 5`.
pub fn check_chained_comparison(context: &CheckContext, site: &ExprSite) {
    let (ExprKind::Infix(operator), [inner, bound]) = (&site.expr.op, &site.expr.args[..]) else {
        return;
    };
    let (ExprKind::Infix(_), [_, middle]) = (&inner.op, &inner.args[..]) else { return };
    let is_range_chain = is_range_comparison(site.expr) && is_range_comparison(inner);
    // `a = b = 0` can be meant as a test that the two differ.
    let is_equality_chain =
        *operator == "=" && inner.op == ExprKind::Infix("=") && bound.as_column().is_some();
    if inner.is_parenthesized || !(is_range_chain || is_equality_chain) {
        return;
    }
    let second_test = Expr::new(ExprKind::Infix(operator), [middle.clone(), bound.clone()]);
    let fixed = format!("({} AND {})", context.sql_of(inner), context.sql_of(&second_test));
    let evidence = format!(
        "compares the 0 or 1 that {} gives with {}",
        context.sql_of(inner),
        context.sql_of(bound)
    );
    warn_if_some_row_differs(context, site, &evidence, &fixed);
}

/// Warns that the condition at `site` should be `fixed`, if some row meets only one of the two and
/// the result is not known to be the same.
fn warn_if_some_row_differs(context: &CheckContext, site: &ExprSite, evidence: &str, fixed: &str) {
    let differs = format!("(({}) IS TRUE) <> (({fixed}) IS TRUE)", context.sql_of(site.expr));
    if context.find_example(site, "1", &differs).may_be_found() {
        context.warn_unless_result_is_same(MISREAD_CHECK, site.expr, evidence, fixed);
    }
}

/// The operands of a run of one `operator`, such as `a OR b OR c`. An operand in parentheses is not
/// taken apart.
fn operands_as_written<'a>(run: &'a Expr, operator: &'static str) -> Vec<&'a Expr> {
    let mut operands = Vec::new();
    let mut rest = run;
    // SQL's parser nests such a run to the left.
    loop {
        operands.push(&rest.args[1]);
        rest = &rest.args[0];
        if rest.op != ExprKind::Infix(operator) || rest.is_parenthesized {
            operands.push(rest);
            operands.reverse();
            return operands;
        }
    }
}

/// The terms of an `AND` that has no parentheses around it, or else `expr` alone.
fn terms_unless_parenthesized(expr: &Expr) -> Vec<&Expr> {
    if expr.op == ExprKind::Infix("AND") && !expr.is_parenthesized {
        return operands_as_written(expr, "AND");
    }
    vec![expr]
}

/// The one expression that all of `tests` test, if they are alternatives for its value. Tests of order
/// that overlap or touch, as in `a > 1 OR a = 1`, are steps of a sort order and not alternatives.
fn subject_of_alternatives<'a>(tests: &[&'a Expr]) -> Option<&'a Expr> {
    let subject = tests[0].args.first()?;
    let mut range_operators = Vec::new();
    let mut has_equality = false;
    for test in tests {
        match test.op {
            _ if test.args.first() != Some(subject) => return None,
            ExprKind::Infix("=" | "LIKE" | "GLOB") | ExprKind::InList => has_equality = true,
            ExprKind::Infix("IS") | ExprKind::Between => {}
            ExprKind::Infix(operator) if is_range_comparison(test) => {
                range_operators.push(&operator[..1])
            }
            _ => return None,
        }
    }
    let are_alternatives = match range_operators[..] {
        [] => true,
        [_] | ["<", ">"] | [">", "<"] => !has_equality,
        _ => false,
    };
    let reads_row = subject.columns().next().is_some();
    (are_alternatives && reads_row).then_some(subject)
}
