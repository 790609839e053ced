//! The cases in which hashing could change a query's result or hide its error.

use shop_sql_syntax::tree::{Expr, QueryId, ResolvedQuery, SelectArm};

use super::splitting::SplitSelect;
use crate::{
    comparison::comparison_of, draft::Draft, editing::has_window, failure::is_failing_call,
    planner::Planner,
};

/// Returns whether a subquery, once it is no longer grouped, might skip an expression that fails.
/// SQLite computes every result of a grouped subquery, but only the used ones of a plain subquery. It
/// may also test the conditions of the queries around the two on other rows.
pub fn could_hide_error(draft: &Draft, query_id: QueryId, split: &SplitSelect) -> bool {
    let has_failing_result =
        split.results.iter().flat_map(Expr::subexpressions).any(is_failing_call);
    // A subquery with a window function is always computed whole.
    has_failing_result && !split.results.iter().any(has_window)
        || has_failing_condition(&draft.tree.queries[query_id + 1..])
}

/// Returns whether a condition of one of these queries can fail.
pub fn has_failing_condition(queries: &[ResolvedQuery]) -> bool {
    let arms = queries.iter().flat_map(|query| &query.arms);
    arms.flat_map(SelectArm::conditions).flat_map(Expr::subexpressions).any(is_failing_call)
}

/// Returns whether the arms of a compound query may differ in the affinity of a column. SQLite then
/// derives the column's affinity from the form of the arms' expressions, which a plan changes.
pub fn mixes_affinities(planner: &Planner, query: &ResolvedQuery) -> bool {
    let affinities = |arm: &SelectArm| -> Option<Vec<Option<&str>>> {
        arm.results
            .iter()
            .map(|result| Some(comparison_of(planner, &result.expr)?.affinity))
            .collect()
    };
    query
        .arms
        .windows(2)
        .any(|pair| affinities(&pair[0]).is_none_or(|first| Some(first) != affinities(&pair[1])))
}
