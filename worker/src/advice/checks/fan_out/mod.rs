//! The check `fan-out`: a sum, a mean or a count of one table's values, whose rows a join repeats.
//!
//! ```sql
//! -- An order with three items is added three times.
//! SELECT sum(o.total_amount) FROM orders o JOIN order_items i ON i.order_id = o.id;
//! ```
//!
//! The *counted* rows are those whose values are aggregated, here the orders. A *repeating* source
//! is one of which the keys let a counted row meet several rows, here the items. `counted_rows`
//! finds both from the keys alone, and `repeats` probes whether a row really is repeated.

mod counted_rows;
mod repeats;

use shop_sql_syntax::tree::{Expr, SourceId};

use self::{
    counted_rows::{CountedRows, summed_columns},
    repeats::SuspectAggregate,
};
use super::{
    check_names::FAN_OUT_CHECK,
    context::{CheckContext, suggest_replacement},
    probes::ProbeResult,
    sites::ExprSite,
};

/// Of the terms in `sum(a + b + …)`, at most this many are examined.
const MAX_SUMMED_TERMS: usize = 4;

/// Warns of each `sum`, `total`, `avg` and `count` that takes a row several times because of a
/// join.
pub fn check_fan_out(context: &CheckContext) {
    for site in context.sites_without_warning() {
        if !site.expr.is_call_of(&["sum", "total", "avg", "count"]) {
            continue;
        }
        let [argument] = &site.expr.args[..] else { continue };
        // In `sum(price + freight)`, only the freight may repeat.
        let is_sum = site.expr.is_call_of(&["sum", "total"]);
        let terms = if is_sum { argument.split_at_operator("+") } else { vec![argument] };
        for term in terms.into_iter().take(MAX_SUMMED_TERMS) {
            if let Some(warning) = examine_aggregate(context, site, term) {
                context.warn(FAN_OUT_CHECK, site.expr, &warning.evidence, &warning.fix);
                break;
            }
        }
    }
}

/// The words of a warning about an aggregate whose rows a join repeats.
struct FanOutWarning {
    /// The words that say which table's rows are repeated, and by which other table.
    evidence: String,
    /// The words that say how to aggregate each row only once.
    fix: String,
}

/// Decides whether a join repeats the rows from which an aggregate takes `aggregated_value`. If it
/// does, returns the words for a warning.
fn examine_aggregate(
    context: &CheckContext,
    site: &ExprSite,
    aggregated_value: &Expr,
) -> Option<FanOutWarning> {
    let select = site.scope.select;
    let call = site.expr.as_call()?;
    if call.is_distinct || (call.window.is_some() && site.scope.is_grouped) {
        return None;
    }
    let group_terms = call.window.as_ref().map_or(&select.groups, |window| &window.partition);
    let counted_rows =
        CountedRows::trace(context, select, &summed_columns(aggregated_value), group_terms);
    if counted_rows.identity_sql.is_empty() {
        return None;
    }
    let repeating_source = *counted_rows.repeating_sources.first()?;
    let counted = context.source_display_name(counted_rows.first_counted_source?);
    let repeating = context.source_display_name(repeating_source);
    let aggregate = SuspectAggregate { site, call, aggregated_value, group_terms, counted_rows };

    let evidence = match repeats::probe_most_repeats(context, &aggregate) {
        ProbeResult::Found(times) => format!(
            "counts a row of {counted} up to {times} times, because it joins several rows of {repeating}"
        ),
        ProbeResult::OutOfBudget
            if is_likely_without_proof(context, &aggregate, repeating_source) =>
        {
            format!(
                "can count a row of {counted} several times, because the keys let it join several rows of {repeating}"
            )
        }
        ProbeResult::OutOfBudget | ProbeResult::NotFound => return None,
    };
    let fix = match once_per_row_sql(context, &aggregate) {
        Some(sql) => suggest_replacement(&sql),
        None => format!(
            "Aggregate {repeating} in a subquery before the join, or test for its rows with EXISTS."
        ),
    };
    Some(FanOutWarning { evidence, fix })
}

/// Whether to warn of a fan-out although the tables were too large for a probe to find a repeated
/// row. The declared keys decide, or for a table without any, its first rows.
fn is_likely_without_proof(
    context: &CheckContext,
    aggregate: &SuspectAggregate,
    repeating_source: SourceId,
) -> bool {
    let select = aggregate.site.scope.select;
    // If each group has one counted row, a mean is unchanged, and a count means the rows that it
    // joins.
    if !aggregate.is_sum() && !aggregate.group_terms.is_empty() {
        let varying = context.multi_row_sources(select, &[], aggregate.group_terms);
        let columns = summed_columns(aggregate.aggregated_value);
        if columns.iter().all(|column| !varying.contains(&column.source)) {
            return false;
        }
    }
    let declares_keys = |&source: &SourceId| {
        let table = context.table_by_source[source].as_ref();
        table.is_some_and(|table| !table.unique_keys.is_empty() || !table.foreign_keys.is_empty())
    };
    if aggregate.counted_rows.repeating_sources.iter().all(declares_keys) {
        return true;
    }
    repeats::probe_for_repeated_join_value(context, select, repeating_source)
}

/// Rewrites an aggregate so that it takes each row only once, mostly with `sum_once` or `avg_once`.
/// Returns `None` if the query cannot name a key of those rows, or if no such rewrite is safe.
fn once_per_row_sql(context: &CheckContext, aggregate: &SuspectAggregate) -> Option<String> {
    let SuspectAggregate { site, call, aggregated_value, .. } = *aggregate;
    // A condition on another table could give one row two values.
    let summed = summed_columns(aggregated_value);
    let reads_only_counted_rows = aggregated_value
        .columns()
        .all(|read| summed.iter().any(|column| column.source == read.source));
    if call.window.is_some() || !(aggregate.is_sum() || reads_only_counted_rows) {
        return None;
    }
    let key = context.sql_list(aggregate.counted_rows.key_in_query.as_ref()?);
    let value = context.sql_of(aggregated_value);
    let filter = match &call.filter {
        Some(filter) => format!(" FILTER (WHERE {})", context.sql_of(filter)),
        None => String::new(),
    };
    Some(match call.name.as_str() {
        "count" if key == value => format!("count(DISTINCT {key}){filter}"),
        "count" => format!("coalesce(sum_once(({value}) IS NOT NULL, {key}){filter}, 0)"),
        "avg" => format!("avg_once({value}, {key}){filter}"),
        _ if site.has_first_operand(aggregated_value) => {
            format!("sum_once({value}, {key}){filter}")
        }
        _ => {
            let other_terms = context.sql_replacing(site.expr, &[(aggregated_value, "0".into())]);
            format!("({other_terms} + sum_once({value}, {key}){filter})")
        }
    })
}
