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
//!
//! A fan-out has two legitimate readings: a price that is looked up for each item sold is meant to
//! be added once for each item. So the warning says when each reading is right, and `once_per_row`
//! writes the other one.

mod counted_rows;
mod once_per_row;
mod repeats;
mod suspect;

use shop_sql_syntax::tree::{Expr, SourceId};

use self::{
    repeats::{Repeats, probe_for_repeats},
    suspect::SuspectAggregate,
};
use super::{
    check_names::FAN_OUT_CHECK, context::CheckContext, readings::OtherReading, sites::ExprSite,
};

/// The aggregates that a repeated row can change.
const AGGREGATES: &[&str] = &["sum", "total", "avg", "count"];
/// An argument such as `a + b + …` is examined term by term if it has at most this many terms.
const MAX_SUMMED_TERMS: usize = 8;

/// Warns of each `sum`, `total`, `avg` and `count` that takes a row several times because of a
/// join, in the query itself or in a view that it reads.
pub fn check_fan_out(context: &CheckContext) {
    for site in context.sites_without_warning() {
        if site.expr.is_call_of(AGGREGATES) {
            check_aggregate(context, site);
        }
    }
    for site in context.calls_in_views(AGGREGATES) {
        check_aggregate(context, &site);
    }
}

/// Warns of one aggregate, if a join repeats its rows and that changes the result.
fn check_aggregate(context: &CheckContext, site: &ExprSite) {
    if context.probes.is_exhausted() {
        return;
    }
    let suspects: Vec<SuspectAggregate> = terms_to_examine(site.expr)
        .into_iter()
        .filter_map(|term| SuspectAggregate::from_keys(context, site, term))
        .collect();
    if suspects.is_empty() {
        return;
    }
    // A probe reads all of a view, of which the query may want one row. The other reading reads only
    // what the query does, so for a view it goes first.
    let mut reading_of_view = None;
    if site.scope.query.is_in_view {
        reading_of_view = Some(once_per_row::compare(context, &suspects));
    }
    if reading_of_view == Some(OtherReading::Same) {
        return;
    }

    let mut repeated_terms = Vec::new();
    let mut first_repeats = None;
    for suspect in suspects {
        if let Some(repeats) = probe_for_repeats(context, &suspect) {
            repeated_terms.push(suspect);
            first_repeats.get_or_insert(repeats);
        }
    }
    let Some(repeats) = first_repeats else { return };
    let may_be_unchanged = site.expr.is_call_of(&["avg"]) && repeats.are_even;
    if may_be_unchanged && repeats.is_complete {
        return;
    }
    let reading =
        reading_of_view.unwrap_or_else(|| once_per_row::compare(context, &repeated_terms));
    match reading {
        OtherReading::Same => {}
        OtherReading::Unknown if may_be_unchanged => {}
        _ => warn_of_repeats(context, &repeated_terms, &repeats, &reading),
    }
}

/// Returns the parts of an aggregate's argument that are examined on their own. In
/// `sum(price + freight)` only the freight may repeat.
fn terms_to_examine(aggregate: &Expr) -> Vec<&Expr> {
    let [argument] = &aggregate.args[..] else { return Vec::new() };
    let terms = argument.split_at_operator("+");
    if aggregate.is_call_of(&["sum", "total"]) && terms.len() <= MAX_SUMMED_TERMS {
        terms
    } else {
        vec![argument]
    }
}

/// Words the warning about an aggregate. `repeats` were seen of the first of its `repeated_terms`.
fn warn_of_repeats(
    context: &CheckContext,
    repeated_terms: &[SuspectAggregate],
    repeats: &Repeats,
    reading: &OtherReading,
) {
    let SuspectAggregate { site, counted_rows, .. } = &repeated_terms[0];
    let counted = source_names(context, &counted_rows.counted_sources);
    let repeating =
        source_names(context, &causes_of_repeats(context, &counted_rows.repeating_sources));
    // A row of one of several counted tables may also come with other rows of the others.
    let is_exact =
        repeats.is_complete && counted_rows.counted_sources.len() == 1 && repeated_terms.len() == 1;
    let bound = if is_exact { "up to" } else { "at least" };
    let view = site.scope.select.from.first().and_then(|join| context.view_around(join.source));
    let place = view.as_ref().map(|view| format!("in the view {view} ")).unwrap_or_default();
    let evidence = format!(
        "{place}counts a row of {counted} {bound} {} times, because it joins several rows of {repeating}",
        repeats.most_times
    );

    let cure = once_per_row::cure_sql(context, repeated_terms);
    let converts_text = cure.as_ref().is_some_and(|sql| sql.contains("to_number("));
    let left_out = if converts_text { ", without any text that spells no number" } else { "" };
    let step = match (cure, view) {
        (Some(sql), None) => format!("in its place write: {sql}"),
        (Some(sql), Some(_)) => {
            format!("copy the view's SQL into the query, and in its place write: {sql}")
        }
        (None, _) => format!(
            "aggregate {repeating} in a subquery before the join, or test for its rows with EXISTS."
        ),
    };
    let fix = format!(
        "That is right if the value is meant once for each joined row, as a price is for each item sold. If each row of {counted} should count once{left_out}{}, {step}",
        reading.clause_with_value()
    );
    context.warn(FAN_OUT_CHECK, site.expr, &evidence, &fix);
}

/// Leaves out each repeating source that the others only look up, as an order's items look up their
/// products.
fn causes_of_repeats(context: &CheckContext, repeating_sources: &[SourceId]) -> Vec<SourceId> {
    let mut causes = repeating_sources.to_vec();
    for select in context.tree.queries.iter().flat_map(|query| &query.arms) {
        let mut fixed: Vec<SourceId> = select.from.iter().map(|join| join.source).collect();
        for join in select.from.iter().rev().filter(|join| repeating_sources.contains(&join.source))
        {
            fixed.retain(|&source| source != join.source);
            if context.multi_row_sources(select, &fixed, &[]).is_empty() {
                causes.retain(|&source| source != join.source);
            } else {
                fixed.push(join.source);
            }
        }
    }
    if causes.is_empty() { repeating_sources.to_vec() } else { causes }
}

/// Names some sources for a warning, each name once: `orders or refunds`.
fn source_names(context: &CheckContext, sources: &[SourceId]) -> String {
    let mut names = Vec::new();
    for &source in sources {
        let name = context.source_display_name(source);
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names.join(" or ")
}
