//! The check `misread`: SQL that SQLite takes to mean something else than its author did.
//!
//! ```sql
//! -- HAVING tests the table's column quantity, and not the sum.
//! SELECT product_id, sum(quantity) AS quantity FROM order_items GROUP BY 1 HAVING quantity > 9;
//! -- customers has no customer_id, so the subquery selects the order's own.
//! SELECT * FROM orders WHERE customer_id IN (SELECT customer_id FROM customers);
//! -- Near the minimum, because the median is percentile(price, 50).
//! SELECT percentile(price, 0.5) FROM products;
//! -- Not rounded, because SQLite has no DECIMAL.
//! SELECT CAST(price AS DECIMAL(10, 1)) FROM products;
//! -- Never true, because every number sorts before every text.
//! SELECT customer_id FROM orders GROUP BY 1 HAVING count(*) > '5';
//! ```

mod counted_condition;
mod precedence;

use shop_sql_sqlite::catalog::Affinity;
use shop_sql_syntax::tree::{ColumnRef, Expr, ExprKind, ResultColumn, ResultNaming, SourceId};

use super::{
    check_names::MISREAD_CHECK,
    context::{CheckContext, suggest_replacement},
    probe_sql::short_literal_sql,
    probes::ProbeResult,
    sites::{ExprSite, SqlClause, is_range_comparison},
    values::compared_pairs,
};
use crate::advice::stored_as::ValueKind;

/// A probe reads this many rows to see whether grouping by a column differs from grouping by the
/// alias of the same name.
const GROUPING_SAMPLE_ROWS: usize = 2000;

/// Warns where SQLite resolves a name, a type or a comparison otherwise than the query's author
/// meant.
pub fn check_misread_sql(context: &CheckContext) {
    for site in context.sites_without_warning() {
        check_shadowed_alias(context, site);
        check_unqualified_column_in_subquery(context, site);
        check_percentile_of_fraction(context, site);
        check_cast_to_unknown_type(context, site);
        counted_condition::check_counted_condition(context, site);
        precedence::check_alternatives_split_by_and(context, site);
        precedence::check_chained_comparison(context, site);
        check_text_against_number(context, site);
    }
}

/// Warns of a name in `GROUP BY`, `HAVING` or `ORDER BY` that is both a table's column and a
/// result's alias, where SQLite takes the column and that changes the result.
fn check_shadowed_alias(context: &CheckContext, site: &ExprSite) {
    let ExprKind::Column(column) = &site.expr.op else { return };
    if column.written.qualifier.is_some() {
        return;
    }
    let is_shadowed = |output: &&ResultColumn| {
        output.naming == ResultNaming::Alias
            && output.name.eq_ignore_ascii_case(&column.written.name)
            && output.expr != *site.expr
    };
    let Some(aliased) = site.scope.select.results.iter().find(is_shadowed) else { return };
    let aliased_sql = context.operand_sql(&aliased.expr);

    let (clause, changes_result) = match site.clause {
        SqlClause::Having => ("HAVING", alias_changes_term(context, site, &aliased_sql)),
        SqlClause::OrderBy => ("ORDER BY", alias_changes_term(context, site, &aliased_sql)),
        SqlClause::GroupBy
            if site.parent.is_none() && !aliased.expr.subexpressions().any(Expr::is_aggregate) =>
        {
            ("GROUP BY", alias_changes_groups(context, site, &aliased_sql))
        }
        _ => return,
    };
    if changes_result {
        let evidence =
            format!("in {clause} means the table's column, and not the result of that name");
        context.warn(MISREAD_CHECK, site.expr, &evidence, &suggest_replacement(&aliased_sql));
    }
}

/// Probes whether a term of `HAVING` or `ORDER BY` has another value for some group, once
/// `aliased_sql` stands in place of the column at `site`.
fn alias_changes_term(context: &CheckContext, site: &ExprSite, aliased_sql: &str) -> bool {
    if !site.is_evaluated_per_group() {
        return false;
    }
    let term = site.outermost_expr();
    let with_alias = context.sql_replacing(term, &[(site.expr, aliased_sql.into())]);
    let differs = format!("({}) IS NOT ({with_alias})", context.sql_of(term));
    context.find_example_group(site, "1", &differs).is_found()
}

/// Probes whether grouping by the column at `site` splits a group that grouping by `aliased_sql`
/// would keep whole.
fn alias_changes_groups(context: &CheckContext, site: &ExprSite, aliased_sql: &str) -> bool {
    let select = site.scope.select;
    let use_alias = [(site.expr, aliased_sql.to_owned())];
    let meant_terms: Vec<String> =
        select.groups.iter().map(|term| context.sql_replacing(term, &use_alias)).collect();
    let first_rows = format!(
        "SELECT {} AS split, json_array({}) AS whole{} LIMIT {GROUPING_SAMPLE_ROWS}",
        context.sql_of(site.expr),
        meant_terms.join(", "),
        context.row_source_sql(select)
    );
    let probe =
        format!("SELECT 1 FROM ({first_rows}) GROUP BY whole HAVING min(split) <> max(split)");
    context.probe_in_scope(&site.scope, &probe).is_found()
}

/// Warns of a column name without a table in a subquery, which SQLite resolves to the outer query
/// where the inner was meant, or to the inner where the outer was meant.
fn check_unqualified_column_in_subquery(context: &CheckContext, site: &ExprSite) {
    let ExprKind::Column(column) = &site.expr.op else { return };
    let Some(outer) = &site.scope.outer_site else { return };
    let Some(first_join) = site.scope.select.from.first() else { return };
    if column.written.qualifier.is_some() {
        return;
    }
    let is_subquery_result = site.clause == SqlClause::ResultColumns
        && site.parent.is_none()
        && matches!(outer.expr.op, ExprKind::InQuery(_) | ExprKind::Scalar(_));
    let belongs_to_outer_query = !site.scope.query.sources.contains(&column.source);
    let inner_columns_are_known = context.tree.sources[first_join.source].columns.is_some();
    if is_subquery_result && belongs_to_outer_query && inner_columns_are_known {
        warn_of_selected_outer_column(context, site.expr, first_join.source);
    }
    if let Some(equality) = site.parent_expr()
        && equality.op == ExprKind::Infix("=")
        && equality.args[0] == equality.args[1]
    {
        check_column_compared_with_itself(context, equality, column, outer);
    }
}

/// Warns that a subquery selects a column of the outer row, because its own table `inner_source`
/// has no column of that name. If the outer column is a foreign key to that table, the fix names
/// the key.
fn warn_of_selected_outer_column(context: &CheckContext, selected: &Expr, inner_source: SourceId) {
    let evidence = format!(
        "is no column of {}, so the subquery selects the outer row's own value",
        context.source_display_name(inner_source)
    );
    let meant_key = context
        .table_column(selected)
        .and_then(|column| context.referenced_column(&column))
        .and_then(|key| context.column_passing_on(inner_source, &key));
    let fix = match meant_key {
        Some(key) => suggest_replacement(&context.sql_of(&key)),
        None => "Select a column of the subquery's table.".into(),
    };
    context.warn(MISREAD_CHECK, selected, &evidence, &fix);
}

/// Warns of `x = x` in a subquery, if a table of the outer query also has a column `x`, which one
/// side was meant to be.
fn check_column_compared_with_itself(
    context: &CheckContext,
    equality: &Expr,
    column: &ColumnRef,
    outer: &ExprSite,
) {
    let name = &column.written.name;
    let has_column_of_that_name = |&source: &SourceId| {
        let names = context.tree.sources[source].columns.as_deref().unwrap_or_default();
        names.iter().any(|other| other.eq_ignore_ascii_case(name))
    };
    let mut outer_sources = outer.scope.select.from.iter().map(|join| join.source);
    let Some(meant_source) = outer_sources.find(has_column_of_that_name) else { return };
    let fixed = format!(
        "{} = {}",
        context.qualified_column_sql(column.source, name),
        context.qualified_column_sql(meant_source, name)
    );
    let evidence = "compares the subquery's column with itself";
    context.warn(MISREAD_CHECK, equality, evidence, &suggest_replacement(&fixed));
}

/// Warns of `percentile(x, 0.95)`, because that function takes a percentage and not a fraction.
fn check_percentile_of_fraction(context: &CheckContext, site: &ExprSite) {
    if !site.expr.is_call_of(&["percentile"]) {
        return;
    }
    let Some(argument) = site.expr.args.get(1) else { return };
    let Some(fraction) = context.constant_number(argument) else { return };
    if 0.0 < fraction && fraction < 1.0 {
        // Rounding to six decimals makes 0.07 give 7, and not 7.000000000000001.
        let percentage = (fraction * 1e8).round() / 1e6;
        let fixed = context.sql_replacing(site.expr, &[(argument, percentage.to_string())]);
        let evidence = "is near the least value, since percentile() counts from 0 to 100";
        context.warn(MISREAD_CHECK, site.expr, evidence, &suggest_replacement(&fixed));
    }
}

/// Warns of a `CAST` to a type such as `DECIMAL(10, 2)`, `STRING` or `BOOLEAN`. SQLite takes any
/// type that it does not know for a numeric one.
fn check_cast_to_unknown_type(context: &CheckContext, site: &ExprSite) {
    let ExprKind::Cast(declared) = &site.expr.op else { return };
    let declared = declared.to_ascii_uppercase().replace(' ', "");
    let (type_name, type_arguments) = declared.split_once('(').unwrap_or((&declared, ""));
    let precision_and_scale = type_arguments.trim_end_matches(')').split_once(',');
    let value = context.sql_of(&site.expr.args[0]);
    let fixed = match (type_name, precision_and_scale) {
        ("DECIMAL" | "NUMERIC" | "NUMBER", Some((_, scale))) => format!("round({value}, {scale})"),
        ("STRING" | "JSON" | "JSONB" | "UUID", _) => format!("CAST({value} AS TEXT)"),
        ("BOOL" | "BOOLEAN", _) => {
            format!("(lower({value}) NOT IN ('0', 'f', 'false', 'n', 'no'))")
        }
        _ => return,
    };
    let cast = context.sql_of(site.expr);
    let example =
        context.find_example(site, &short_literal_sql(&cast), &format!("{cast} IS NOT {fixed}"));
    if let ProbeResult::Found(wrong_value) = example {
        let evidence = format!("gives {wrong_value}, since SQLite has no such type");
        context.warn(MISREAD_CHECK, site.expr, &evidence, &suggest_replacement(&fixed));
    }
}

/// Warns of a comparison of text with a number that goes wrong for some row, as `'10' > 9` does.
/// Only the first suspect pair of operands is probed.
fn check_text_against_number(context: &CheckContext, site: &ExprSite) {
    let suspect_pair = compared_pairs(site.expr)
        .into_iter()
        .find(|(subject, other)| may_compare_text_with_number(context, site.expr, subject, other));
    let Some((subject, _)) = suspect_pair else { return };

    let comparison = site.expr_with_not();
    let value = context.sql_of(subject);
    let as_number = format!("CAST({value} AS NUMERIC)");
    let fixed = context.sql_replacing(comparison, &[(subject, as_number.clone())]);
    let goes_wrong =
        format!("({value}) = {as_number} AND ({}) IS NOT ({fixed})", context.sql_of(comparison));
    let example = context.find_example(site, &short_literal_sql(&value), &goes_wrong);
    if let ProbeResult::Found(example) = example {
        let evidence = format!("compares text with a number, and goes wrong for {example}");
        context.warn(MISREAD_CHECK, comparison, &evidence, &suggest_replacement(&fixed));
    }
}

/// Whether a comparison may meet text on one side and a number on the other, without SQLite
/// converting the text to a number. Only a `subject` that is not a constant is considered.
fn may_compare_text_with_number(
    context: &CheckContext,
    comparison: &Expr,
    subject: &Expr,
    other: &Expr,
) -> bool {
    let subject_affinity = operand_affinity(context, subject);
    if subject_affinity == Affinity::Numeric
        || operand_affinity(context, other) == Affinity::Numeric
        || context.constant_value(subject).is_some()
    {
        return false;
    }
    let is_from_json = subject.without_wrappers().op == ExprKind::Infix("->>")
        || subject.without_wrappers().is_call_of(&["json_extract"]);
    let other_is_quoted_number =
        context.constant_text(other).is_some() && context.constant_number(other).is_some();
    if other_is_quoted_number {
        subject_affinity == Affinity::None
            && (is_from_json || context.value_kind(subject).is_number())
    } else if subject_affinity == Affinity::Text {
        // Beside a column of text the number becomes text, which only an order or a leading zero
        // shows.
        (is_range_comparison(comparison) || context.query_found_nothing())
            && context.value_kind(other).is_number()
    } else {
        context.value_kind(other).is_number()
            && (is_from_json || context.value_kind(subject) == ValueKind::Text)
    }
}

/// Returns the type affinity that SQLite gives an operand of a comparison. Only a column and a
/// `CAST` have one.
fn operand_affinity(context: &CheckContext, operand: &Expr) -> Affinity {
    match &operand.without_alias().op {
        ExprKind::Cast(type_name) => Affinity::from_declared_type(type_name),
        _ => context.table_column(operand).map_or(Affinity::None, |column| column.affinity()),
    }
}
