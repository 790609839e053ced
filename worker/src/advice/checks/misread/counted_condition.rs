//! Finds a `count` that was meant to count only some rows, and counts them all.
//!
//! ```sql
//! -- A false condition is 0, and count() skips only NULL.
//! SELECT count(status = 'new'), count(CASE WHEN status = 'new' THEN 1 ELSE 0 END) FROM orders;
//! ```

use shop_sql_syntax::tree::{Expr, ExprKind};

use crate::advice::checks::{
    check_names::MISREAD_CHECK, context::CheckContext, probe_sql::short_literal_sql,
    probes::ProbeResult, sites::ExprSite,
};

/// Warns if `site` is the argument of a `count`, and is a condition or a `CASE` whose "no" is a value
/// other than NULL.
pub fn check_counted_condition(context: &CheckContext, site: &ExprSite) {
    let Some(count) = site.parent_expr().filter(|parent| parent.is_call_of(&["count"])) else {
        return;
    };
    if !count.args.first().is_some_and(|argument| site.is_same_node(argument)) {
        return;
    }
    let is_distinct = count.as_call().is_some_and(|call| call.is_distinct);
    let Some(meant) = argument_that_is_null_for_no(context, site.expr, is_distinct) else { return };

    let written = context.sql_of(site.expr);
    let is_counted_wrongly = format!("({written}) IS NOT NULL AND {meant} IS NULL");
    let example = context.find_example(site, &short_literal_sql(&written), &is_counted_wrongly);
    let ProbeResult::Found(value) = example else { return };
    let evidence =
        format!("also counts where its argument is {value}, since count() skips only NULL");
    let fixed = context.sql_replacing(count, &[(site.expr, meant)]);
    context.warn_unless_result_is_same(MISREAD_CHECK, count, &evidence, &fixed);
}

/// Rewrites the argument of a `count`, so that it is NULL for the rows that its author did not mean to
/// count. Returns `None` if the argument does not tell such rows apart.
fn argument_that_is_null_for_no(
    context: &CheckContext,
    argument: &Expr,
    is_distinct: bool,
) -> Option<String> {
    if is_condition(argument) && !is_distinct {
        return Some(format!("CASE WHEN {} THEN 1 END", context.sql_of(argument)));
    }
    let (base, branches) = match argument.op {
        ExprKind::Case { has_base: true } => (Some(&argument.args[0]), &argument.args[1..]),
        ExprKind::Case { has_base: false } => (None, &argument.args[..]),
        _ if argument.is_call_of(&["iif", "if"]) => (None, &argument.args[..]),
        _ => return None,
    };
    let (pairs, [otherwise]) = branches.as_chunks::<2>() else { return None };
    let mut kept_pairs = Vec::new();
    for [when, then] in pairs {
        let result = if means_no(then) { "NULL".into() } else { context.sql_of(then) };
        kept_pairs.push(format!(" WHEN {} THEN {result}", context.sql_of(when)));
    }
    let has_no_among_pairs = pairs.iter().any(|[_, then]| means_no(then));
    let is_constant = |value: &Expr| {
        matches!(value.op, ExprKind::Number(_) | ExprKind::Text(_) | ExprKind::Truth(_))
    };
    let only_labels_rows =
        !is_distinct && is_constant(otherwise) && pairs.iter().all(|[_, then]| is_constant(then));
    let ending = if means_no(otherwise) || (only_labels_rows && !has_no_among_pairs) {
        String::new()
    } else if has_no_among_pairs {
        format!(" ELSE {}", context.sql_of(otherwise))
    } else {
        return None;
    };
    let base = base.map(|base| format!(" {}", context.sql_of(base))).unwrap_or_default();
    Some(format!("CASE{base}{}{ending} END", kept_pairs.concat()))
}

/// Whether a result of a `CASE` is one that people write for "no": 0, `FALSE` or an empty text.
fn means_no(value: &Expr) -> bool {
    match &value.op {
        ExprKind::Number(digits) => digits.parse() == Ok(0.0),
        ExprKind::Truth(truth) => !truth,
        ExprKind::Text(text) => text.is_empty(),
        _ => false,
    }
}

/// Whether an expression gives true or false.
fn is_condition(expr: &Expr) -> bool {
    expr.is_comparison()
        || matches!(
            expr.op,
            ExprKind::Prefix("NOT")
                | ExprKind::Exists(_)
                | ExprKind::Infix("AND" | "OR" | "IS" | "IS NOT" | "LIKE" | "GLOB" | "REGEXP")
        )
}
