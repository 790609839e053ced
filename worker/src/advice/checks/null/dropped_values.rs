//! Finds a NULL operand of `+` or `-` that drops a row's other values from `sum` or `total`.
//!
//! The *other reading* takes such an operand for 0. A difference of two times is left alone, since a
//! span without an end has no length.

use shop_sql_messages::replies::ColumnEncodingKind;
use shop_sql_syntax::{
    names::words_of_name,
    tree::{Expr, ExprKind, SelectArm},
};

use crate::advice::checks::{
    check_names::NULL_CHECK,
    context::{CheckContext, ExprReplacement},
    readings::OtherReading,
    sites::ExprSite,
};

/// The functions that give a point in time, or another row's value of which a change is taken.
const SPAN_FUNCTIONS: &[&str] = &["julianday", "unixepoch", "strftime", "lag", "lead"];
/// The words in a column's name that mark it as one end of a span.
const SPAN_WORDS: &[&str] = &[
    "at",
    "date",
    "timestamp",
    "start",
    "started",
    "begin",
    "end",
    "ended",
    "finish",
    "finished",
    "stop",
];
/// A sum whose argument has more nodes than this is not examined.
const MAX_ARGUMENT_NODES: usize = 200;

/// Warns of a `sum` or a `total` that leaves out a row because one operand of `+` or `-` is NULL.
pub fn check_null_operand_in_sum(context: &CheckContext, site: &ExprSite) {
    if !site.expr.is_call_of(&["sum", "total"]) || context.probes.is_exhausted() {
        return;
    }
    let [argument] = &site.expr.args[..] else { return };
    // The addition may stand in a subquery or a view, whose column is summed.
    let mut select = site.scope.select;
    let mut value = argument;
    while let Some((inner_select, inner_value)) = result_behind(context, value) {
        (select, value) = (inner_select, inner_value);
    }
    let is_in_sum = site.has_first_operand(value);
    if value.subexpressions().count() > MAX_ARGUMENT_NODES || value.columns().count() < 2 {
        return;
    }
    let zeros = nulls_as_zeros(context, value);
    if zeros.is_empty() {
        return;
    }

    let (written, cured) = (context.sql_of(value), context.sql_replacing(value, &zeros));
    let mut is_dropped = format!("({written}) IS NULL AND ({cured}) <> 0");
    let is_shown = if is_in_sum {
        if let Some(filter) = site.expr.as_call().and_then(|call| call.filter.as_ref()) {
            is_dropped += &format!(" AND {}", context.operand_sql(filter));
        }
        probe_for_row(context, site, value, &is_dropped)
    } else {
        probe_for_row(
            context,
            site,
            argument,
            &format!("{} IS NULL", context.operand_sql(argument)),
        )
    };
    if !is_shown {
        return;
    }
    let (about, cure) = if is_in_sum {
        (site.expr, context.sql_replacing(site.expr, &zeros))
    } else {
        (value, cured)
    };
    let reading = context.compare_with_reading_through_views(&zeros, &[]);
    let is_harmful = match reading {
        OtherReading::Same => false,
        OtherReading::Differs { .. } => true,
        OtherReading::Unknown => {
            let probe =
                format!("SELECT 1{} AND {is_dropped} LIMIT 1", context.row_source_sql(select));
            is_in_sum || context.probes.first_value(&probe).is_found()
        }
    };
    if !is_harmful {
        return;
    }

    let mut evidence =
        String::from("leaves out a row's other values where an operand of + or - is NULL");
    let mut step = "in its place write";
    if !is_in_sum {
        evidence = format!(
            "is NULL where an operand is, so {} leaves out that row's other values",
            context.sql_of(site.expr)
        );
    }
    if let Some(view) = select.from.first().and_then(|join| context.view_around(join.source)) {
        evidence = format!("in the view {view} {evidence}");
        step = "copy the view's SQL into the query, and in its place write";
    }
    let fix = format!(
        "That is right if such a row should not count. If the NULL means 0{}, {step}: {cure}",
        reading.clause_with_value()
    );
    context.warn(NULL_CHECK, about, &evidence, &fix);
}

/// If `expr` is a column of a subquery or a view with one `SELECT`, returns that `SELECT` and the
/// expression that gives the column.
fn result_behind<'a>(context: &CheckContext<'a>, expr: &Expr) -> Option<(&'a SelectArm, &'a Expr)> {
    let column = expr.as_column()?;
    let query = &context.tree.queries[context.tree.sources[column.source].query?];
    let [select] = &query.arms[..] else { return None };
    Some((select, &select.results.get(column.position?)?.expr))
}

/// Probes for a row that reaches the sum at `site` and meets `condition`, which is about `value`.
fn probe_for_row(context: &CheckContext, site: &ExprSite, value: &Expr, condition: &str) -> bool {
    // A window function may sum the results of aggregates.
    if value.subexpressions().any(Expr::is_aggregate) {
        return context.find_example_group(site, "1", condition).is_found();
    }
    let probe =
        format!("SELECT 1{} AND {condition} LIMIT 1", context.row_source_sql(site.scope.select));
    context.finds_row_anywhere(&site.scope, &probe)
}

/// Returns replacements that read as 0 each operand of `+` or `-` whose NULL would make `expr` NULL.
fn nulls_as_zeros<'e>(context: &CheckContext, expr: &'e Expr) -> Vec<ExprReplacement<'e>> {
    let mut zeros = Vec::new();
    if !is_addition(expr) {
        for operand in operands_passing_on_null(expr) {
            zeros.extend(nulls_as_zeros(context, operand));
        }
        return zeros;
    }
    if expr.op == ExprKind::Infix("-") && expr.args.iter().any(|side| is_end_of_span(context, side))
    {
        return zeros;
    }
    for operand in &expr.args {
        let inner = nulls_as_zeros(context, operand);
        if is_addition(operand) || !can_be_null(context, operand) {
            zeros.extend(inner);
        } else {
            zeros.push((
                operand,
                format!("coalesce({}, 0)", context.sql_replacing(operand, &inner)),
            ));
        }
    }
    zeros
}

/// Whether `expr` is a `+` or a `-` of two operands.
fn is_addition(expr: &Expr) -> bool {
    matches!(expr.op, ExprKind::Infix("+" | "-"))
}

/// Returns the operands of `expr` whose values, and so whose NULLs, it passes on. A divisor is left
/// out, since 0 is no cure for it.
fn operands_passing_on_null(expr: &Expr) -> Vec<&Expr> {
    let branches = match expr.op {
        ExprKind::Infix("*") => return expr.args.iter().collect(),
        ExprKind::Infix("/") | ExprKind::Prefix("-" | "+") | ExprKind::Cast(_) => &expr.args[..1],
        ExprKind::Call(_) if expr.is_call_of(&["round"]) => &expr.args[..1],
        ExprKind::Case { has_base: true } => &expr.args[1..],
        ExprKind::Case { has_base: false } => &expr.args[..],
        ExprKind::Call(_) if expr.is_call_of(&["iif", "if"]) => &expr.args[..],
        _ => &[],
    };
    // A condition is followed by its value, and an `ELSE` value stands alone.
    branches.chunks(2).filter_map(<[Expr]>::last).collect()
}

/// Whether an operand can be NULL, as far as the declarations of its columns tell.
fn can_be_null(context: &CheckContext, operand: &Expr) -> bool {
    match operand.op {
        ExprKind::Infix(_) | ExprKind::Prefix(_) | ExprKind::Cast(_) => {
            operand.args.iter().any(|part| can_be_null(context, part))
        }
        _ => context.constant_value(operand).is_none() && context.may_be_null(operand),
    }
}

/// Whether an operand of `-` seems to be a point in time or a neighbouring row's value.
fn is_end_of_span(context: &CheckContext, operand: &Expr) -> bool {
    operand.subexpressions().any(|node| {
        let computed_by = result_behind(context, node).map_or(node, |(_, result)| result);
        computed_by.subexpressions().any(|part| part.is_call_of(SPAN_FUNCTIONS))
            || is_time_column(context, node)
    })
}

/// Whether `expr` is a column whose name or whose values show it to hold points in time.
fn is_time_column(context: &CheckContext, expr: &Expr) -> bool {
    let Some(column) = context.table_column(expr) else { return false };
    let words = words_of_name(&column.declaration().name);
    if words.iter().any(|word| SPAN_WORDS.contains(&word.as_str())) {
        return true;
    }
    matches!(
        context.column_traits(&column).storage.as_ref().map(|storage| storage.kind),
        Some(
            ColumnEncodingKind::UnixSeconds
                | ColumnEncodingKind::UnixMilliseconds
                | ColumnEncodingKind::UnixMicroseconds
                | ColumnEncodingKind::UnixNanoseconds
                | ColumnEncodingKind::JulianDay
                | ColumnEncodingKind::WebkitMicroseconds
                | ColumnEncodingKind::CoreDataSeconds
        )
    )
}
