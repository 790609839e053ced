//! Runs a correlated subquery only once for the same outer values. SQLite runs it for every outer row.
//!
//! The subquery stays where it is, and still runs the first time that it meets some values. So it gives
//! the same results and the same errors.
//!
//! # An example
//!
//! ```text
//! … WHERE total > (SELECT avg(total) FROM orders WHERE shop = o.shop)
//!
//! … WHERE total > (SELECT +value FROM result(o.shop,
//!                   (SELECT (SELECT 1 FROM append((SELECT avg(total) FROM …))) FROM missing(o.shop))))
//! ```
//!
//! `missing`, `append` and `result` are temporary tables. `missing` has a row only for new outer values,
//! so only then does the subquery run, and hand its result to `append`.

mod cache;
mod outer_values;

use std::{collections::BTreeSet, sync::Arc};

use shop_sql_sqlite::connection::ROW_COLLECTOR;
use shop_sql_syntax::{
    SubqueryWrapper,
    tree::{Expr, ExprKind, QueryId, QueryRole, WrittenName},
};

use self::{
    cache::{HitCounter, cache_tables},
    outer_values::outer_values_of,
};
use crate::{
    comparison::{Comparison, comparison_of, is_rowid},
    costs::{CACHE_COST, FOUND_ROW_COST, SCANNED_ROW_COST},
    draft::{TemporaryColumn, result_name},
    editing::{is_list, queries_in_use, sources_of},
    failure::query_can_fail,
    outer_rows::{OuterRows, RepeatedWork},
    outer_sample::subquery_as_expression,
    planner::{Demand, Planner},
    private_index::IndexDesign,
    source_rows::estimate_rows_of_source,
    steps::Plan,
};

/// The name of the only column of a cache's tables.
const VALUE_COLUMN: &str = "shop_sql_value";
/// The most outer values that a cached subquery may depend on.
const MAX_OUTER_VALUES: usize = 8;
/// The caches of one plan share this part of its memory.
const MEMORY_DIVISOR: usize = 3;
/// For how many outer rows a subquery is tried, to find its cost.
const TRIED_ROWS: u64 = 8;
/// The most work, in ticks, for counting how often outer values repeat.
const MAX_COUNTING_TICKS: u64 = 150;
/// The functions that ignore whether a value is marked as JSON. The cache would lose that mark.
const JSON_READERS: [&str; 4] = ["json_extract", "json_type", "json_valid", "json_array_length"];

/// The cache adds little to a subquery that costs this much, even if no values repeat.
const HIGH_COST: f64 = 20.0 * CACHE_COST;

/// A correlated subquery that can be cached.
struct CacheableSubquery {
    query: QueryId,
    /// The values from outer rows that decide its result.
    outer_values: Vec<Expr>,
    /// How its result compares.
    comparison: Comparison,
}

/// Caches each correlated subquery of the draft where that is safe and pays. `plan` is SQLite's plan for
/// the whole statement, and `designs` are the indexes that the subqueries will get.
pub fn cache_subqueries(planner: &mut Planner, plan: &Plan, designs: &[IndexDesign]) {
    let tree = &planner.draft.tree;
    let heeds_json_mark = |node: &Expr| {
        node.as_call().is_some_and(|call| call.name.starts_with("json") || call.name == "subtype")
            && !node.is_call_of(&JSON_READERS)
    };
    if tree.all_subexpressions().any(heeds_json_mark) {
        return;
    }
    let mut chosen = Vec::new();
    for query in queries_in_use(tree) {
        let Some(subquery) = as_cacheable(planner, query) else { continue };
        if planner.is_forced() || cache_pays(planner, plan, designs, &subquery) {
            chosen.push(subquery);
        }
    }
    let max_bytes = planner.bytes_left / MEMORY_DIVISOR / chosen.len().max(1);
    for subquery in chosen {
        // A subquery whose cache cannot be made stays as it is.
        let _ = add_cache(planner, &subquery, max_bytes);
    }
}

/// Returns what a cache needs to know of a query, if it is a correlated subquery of an expression, and
/// has one column.
fn as_cacheable(planner: &Planner, id: QueryId) -> Option<CacheableSubquery> {
    let draft = &planner.draft;
    let query = &draft.tree.queries[id];
    let outer_values = outer_values_of(&draft.tree, id);
    if outer_values.is_empty() || outer_values.len() > MAX_OUTER_VALUES {
        return None;
    }
    let comparison = match (query.role, &query.arms[..]) {
        // SQLite may turn `EXISTS` into a join, and then test the conditions in another order.
        (QueryRole::Exists, _) if !query_can_fail(&draft.tree, draft.root_id()) => {
            Comparison::COMPUTED_VALUE
        }
        (QueryRole::Values, [arm]) if arm.results.len() == 1 => {
            comparison_of(planner, &arm.results[0].expr)?
        }
        _ => return None,
    };
    if is_list(&draft.tree, id) {
        // The cache fails on a list that is too long, and an export that has begun cannot start again.
        let could_end_export = planner.options.demand == Demand::AllRows && query.limit.is_empty();
        // The cache reads a list as a table, whose expressions SQLite may evaluate on other rows.
        if could_end_export || query_can_fail(&draft.tree, id) {
            return None;
        }
    }
    Some(CacheableSubquery { query: id, outer_values, comparison })
}

/// Returns whether a subquery's outer values repeat often enough for what one run of it costs.
fn cache_pays(
    planner: &Planner,
    plan: &Plan,
    designs: &[IndexDesign],
    subquery: &CacheableSubquery,
) -> bool {
    let value_sources: BTreeSet<_> = subquery.outer_values.iter().flat_map(sources_of).collect();
    let work = RepeatedWork { query: subquery.query, source: None, value_sources: &value_sources };
    let Some(outer_rows) = OuterRows::find(planner, plan, &work) else { return false };
    let is_unique_for_each_row = |value: &Expr| {
        value.as_column().is_some_and(|column| {
            matches!(&outer_rows.arm.from[..], [only] if only.source == column.source)
                && is_rowid(planner, column)
        })
    };
    if subquery.outer_values.iter().any(is_unique_for_each_row) {
        return false;
    }
    let stops_at_first_row = planner.draft.tree.queries[subquery.query].role == QueryRole::Exists;
    let cost = match designs.iter().find(|design| design.query == subquery.query) {
        Some(_) if stops_at_first_row => return false,
        Some(design) => CACHE_COST + design.rows_per_look_up * FOUND_ROW_COST,
        // Outer rows that are slow to find leave nothing to try. A long scan is then reason enough.
        None if has_long_scan(planner, plan, subquery.query) => HIGH_COST,
        None => {
            let subquery_sql = subquery_as_expression(planner, subquery.query);
            let first_rows = outer_rows.rows_after(TRIED_ROWS, 0);
            first_rows.instructions_of(&subquery_sql, HIGH_COST).unwrap_or(0.0)
        }
    };
    if cost >= HIGH_COST || cost <= CACHE_COST {
        return cost >= HIGH_COST;
    }
    let collecting = format!("{ROW_COLLECTOR}({})", outer_values_sql(planner, subquery));
    let sql = outer_rows.statement(&collecting);
    let counted = planner.session.collect_sample(&sql, HitCounter::default(), MAX_COUNTING_TICKS);
    counted
        .is_some_and(|(counter, _)| counter.hits as f64 * cost > counter.rows as f64 * CACHE_COST)
}

/// Returns whether a subquery scans a table, or another subquery, whose rows make it costly.
fn has_long_scan(planner: &Planner, plan: &Plan, subquery: QueryId) -> bool {
    let tree = &planner.draft.tree;
    let mut sources = Vec::from_iter(tree.queries[subquery].sources.clone());
    // The length of a list such as `json_each(tags)` is known only from a trial.
    sources.retain(|&source| tree.sources[source].arguments.is_none());
    let scans = plan.first_loops_over(&sources).into_iter().filter(|read| read.is_full_scan());
    scans
        .filter_map(|scan| estimate_rows_of_source(planner, scan.source))
        .any(|rows| rows * SCANNED_ROW_COST >= HIGH_COST)
}

/// Writes a subquery's outer values, with commas between them.
fn outer_values_sql(planner: &Planner, subquery: &CacheableSubquery) -> String {
    let printer = planner.draft.printer();
    subquery.outer_values.iter().map(|value| printer.operand(value)).collect::<Vec<_>>().join(", ")
}

/// Adds the three tables of a cache, and has the draft print the subquery inside their use.
fn add_cache(planner: &mut Planner, subquery: &CacheableSubquery, max_bytes: usize) -> Option<()> {
    let declared = subquery.comparison.as_declared_column();
    let columns = vec![TemporaryColumn { name: VALUE_COLUMN.into(), declared }.definition_sql()];
    let [missing, append, result] = cache_tables(max_bytes);
    let value_count = subquery.outer_values.len();
    let missing = planner.add_table(columns.clone(), value_count, Arc::new(missing), 0)?;
    let append = planner.add_table(columns.clone(), 1, Arc::new(append), 0)?;
    let result = planner.add_table(columns, value_count + 1, Arc::new(result), max_bytes)?;

    let column = ExprKind::Unknown(WrittenName { qualifier: None, name: VALUE_COLUMN.into() });
    let value = planner.draft.tree.to_sql(&subquery.comparison.read_from(Expr::new(column, [])));
    let (before_subquery, after_subquery) = if is_list(&planner.draft.tree, subquery.query) {
        (String::new(), format!(" AS list CROSS JOIN {append}(list.{})", result_name(0)))
    } else {
        (format!("{append}("), ")".to_owned())
    };
    let values = outer_values_sql(planner, subquery);
    planner.draft.wrapped_subqueries.push(SubqueryWrapper {
        query: subquery.query,
        before: format!(
            "(SELECT {value} FROM {result}({values}, (SELECT (SELECT 1 FROM {before_subquery}"
        ),
        after: format!("{after_subquery}) FROM {missing}({values}))))"),
    });
    planner.explanation.push(format!("CACHE A CORRELATED SUBQUERY IN {result}"));
    Some(())
}
