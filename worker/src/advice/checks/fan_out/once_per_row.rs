//! Writes the other reading of a fan-out, in which the aggregate takes each counted row only once.

use std::ptr;

use shop_sql_messages::replies::ColumnEncodingKind;

use super::{counted_rows::summed_columns, suspect::SuspectAggregate};
use crate::advice::checks::{context::CheckContext, readings::OtherReading};

/// Rewrites an aggregate as SQL to paste, so that it takes the rows of each of its repeated `terms`
/// only once. Returns `None` if the query cannot name a key of those rows, or if no such rewrite is
/// safe.
pub fn cure_sql(context: &CheckContext, terms: &[SuspectAggregate]) -> Option<String> {
    let mut keys = Vec::new();
    for term in terms {
        keys.push(context.sql_list(term.counted_rows.key_in_query.as_ref()?));
    }
    aggregate_sql(context, terms, &keys)
}

/// Compares the query with its reading that takes the rows of each of the `terms` only once. If the
/// query cannot name a key of those rows, its subqueries are made to pass one on.
pub fn compare(context: &CheckContext, terms: &[SuspectAggregate]) -> OtherReading {
    let aggregate = terms[0].site.expr;
    if let Some(sql) = cure_sql(context, terms) {
        return context.compare_with_reading_through_views(&[(aggregate, sql)], &[]);
    }
    // Two terms could need two different forms of one subquery.
    let [term] = terms else { return OtherReading::Unknown };
    let rows = &term.counted_rows;
    match aggregate_sql(context, terms, &[rows.identity_sql.join(", ")]) {
        Some(sql) => context
            .compare_with_reading_through_views(&[(aggregate, sql)], &rows.source_replacements),
        None => OtherReading::Unknown,
    }
}

/// Rewrites an aggregate with `sum_once`, `avg_once` or `DISTINCT`. `keys` has the SQL that tells
/// apart the rows of each of the `terms`.
fn aggregate_sql(
    context: &CheckContext,
    terms: &[SuspectAggregate],
    keys: &[String],
) -> Option<String> {
    let SuspectAggregate { site, call, aggregated_value, .. } = terms[0];
    if call.window.is_some() {
        return None;
    }
    let filter = match &call.filter {
        Some(filter) => format!(" FILTER (WHERE {})", context.sql_of(filter)),
        None => String::new(),
    };
    if terms[0].is_sum() {
        let sum = sum_sql(context, terms, keys, &filter);
        // Unlike a sum, a total is always a real number.
        let is_total = site.expr.is_call_of(&["total"]);
        return Some(if is_total { format!("coalesce(1.0 * {sum}, 0.0)") } else { sum });
    }

    // A condition on another table could give one row two values.
    let summed = summed_columns(aggregated_value);
    let reads_only_counted_rows = aggregated_value
        .columns()
        .all(|read| summed.iter().any(|column| column.source == read.source));
    let (key, value) = (&keys[0], context.sql_of(aggregated_value));
    match call.name.as_str() {
        "count" if *key == value => Some(format!("count(DISTINCT {key}){filter}")),
        "count" if reads_only_counted_rows => {
            Some(format!("coalesce(sum_once(({value}) IS NOT NULL, {key}){filter}, 0)"))
        }
        "avg" if reads_only_counted_rows => {
            Some(format!("avg_once({}, {key}){filter}", number_sql(context, &terms[0])))
        }
        _ => None,
    }
}

/// Rewrites a sum as one `sum_once` for each of its repeated `terms`, and a plain sum of any others.
fn sum_sql(
    context: &CheckContext,
    terms: &[SuspectAggregate],
    keys: &[String],
    filter: &str,
) -> String {
    let site = terms[0].site;
    let argument = &site.expr.args[0];
    if ptr::eq(argument, terms[0].aggregated_value) {
        return format!("sum_once({}, {}){filter}", number_sql(context, &terms[0]), keys[0]);
    }
    let has_other_terms = argument.split_at_operator("+").len() > terms.len();
    if !has_other_terms && keys.iter().all(|key| *key == keys[0]) {
        return format!("sum_once({}, {}){filter}", context.sql_of(argument), keys[0]);
    }
    let mut sums = Vec::new();
    if has_other_terms {
        let zeros: Vec<_> = terms.iter().map(|term| (term.aggregated_value, "0".into())).collect();
        sums.push(context.sql_replacing(site.expr, &zeros));
    }
    for (term, key) in terms.iter().zip(keys) {
        sums.push(format!("sum_once({}, {key}){filter}", number_sql(context, term)));
    }
    format!("({})", sums.join(" + "))
}

/// Prints an aggregated value for `sum_once` or `avg_once`, which refuse text that is no number.
fn number_sql(context: &CheckContext, term: &SuspectAggregate) -> String {
    let value = context.sql_of(term.aggregated_value);
    let Some(column) = context.table_column(term.aggregated_value) else { return value };
    match context.column_traits(&column).storage.as_ref().map(|storage| storage.kind) {
        Some(ColumnEncodingKind::Mixed | ColumnEncodingKind::NumberText) => {
            format!("to_number({value})")
        }
        _ => value,
    }
}
