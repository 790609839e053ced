//! The cases in which hashing would be slower than SQLite's own grouping.

use shop_sql_syntax::tree::{ColumnRef, Expr, JoinKind, QueryId, ResolvedQuery, SelectArm};

use super::splitting::SplitSelect;
use crate::{
    draft::Draft,
    editing::{has_subquery, sides_of_equality, sources_of},
    planner::Planner,
    steps::{Plan, alias_of},
};

/// The groups of a smaller table are not estimated, since the sample would cost too much beside it.
const MIN_ROWS_TO_SAMPLE_GROUPS: f64 = 50_000.0;
/// The memory that a group with a short key and one aggregate takes.
const MIN_BYTES_PER_GROUP: f64 = 120.0;

/// Returns whether a query reads a `WITH` clause that is used elsewhere too, and is not just a table of
/// groups. SQLite computes such a clause once, and each statement that collects rows would do so again.
pub fn reads_costly_shared_query(draft: &Draft, query: &ResolvedQuery) -> bool {
    let read_queries =
        draft.tree.sources[query.sources.clone()].iter().filter_map(|source| source.query);
    let is_shared =
        |read: &QueryId| draft.with_clauses.get(read).is_some_and(|with| with.is_shared);
    read_queries.filter(is_shared).any(|shared| {
        let mut joins = draft.tree.queries[shared].arms.iter().flat_map(|arm| &arm.from);
        joins.any(|join| !draft.temporary_columns.contains_key(&join.source))
    })
}

/// Returns whether a sample shows that a scan of one table makes so many groups that sorting is as
/// quick, or that they would not fit in memory. Returns `None` for any other arm.
pub fn has_too_many_groups(
    planner: &Planner,
    arm: &SelectArm,
    split: &SplitSelect,
    plan: &Plan,
) -> Option<bool> {
    let [join] = &arm.from[..] else { return None };
    let is_scan = plan.loops[plan.position_of(join.source)?].key_columns.is_empty();
    if arm.groups.is_empty() || !is_scan {
        return None;
    }
    let table = planner.sampled_table(join.source)?;
    let rows = table.row_count().filter(|rows| *rows >= MIN_ROWS_TO_SAMPLE_GROUPS)?;
    let printer = planner.draft.printer();
    let key_values =
        split.layout.keys.iter().map(|key| printer.operand(&split.arguments[key.argument]));
    let keys_sql = key_values.collect::<Vec<_>>().join(", ");
    let groups = table.group_count(&alias_of(join.source), &keys_sql, rows)?;
    let would_not_fit =
        arm.filter.is_none() && groups * MIN_BYTES_PER_GROUP > planner.bytes_left as f64;
    Some(groups > rows / 2.0 || would_not_fit)
}

/// Returns whether a bare column comes from the same table as a minimum or a maximum, as in `SELECT
/// max(day), total`. Hashing gives up if two rows of any group tie for that day, which is common.
pub fn may_meet_tie(split: &SplitSelect) -> bool {
    let [extreme] = &split.layout.extremes[..] else { return false };
    let sources_of_extreme = sources_of(&split.arguments[extreme.argument]);
    let mut bare_columns = split.layout.bare_columns.iter().map(|&bare| &split.arguments[bare]);
    bare_columns.any(|column| !sources_of(column).is_disjoint(&sources_of_extreme))
}

/// Returns whether a `HAVING` clause, or a condition of an outer query, tests only the keys of the
/// arm's groups. SQLite applies such a condition before it groups, and so may group far fewer rows.
pub fn is_filtered_by_key(draft: &Draft, query_id: QueryId, arm: &SelectArm) -> bool {
    let mut having = arm.having.iter().flat_map(|having| having.split_at_operator("AND"));
    if having.any(|condition| !has_aggregate(condition)) {
        return true;
    }
    if draft.with_clauses.contains_key(&query_id) {
        return false;
    }
    let outer_queries: &[ResolvedQuery] = &draft.tree.queries[query_id + 1..];
    let mut outer_arms = outer_queries.iter().flat_map(|query| &query.arms);
    outer_arms.any(|outer_arm| picks_groups_by_key(draft, outer_arm, query_id))
}

/// Returns whether a condition of an outer arm tests only the keys of a query's groups. In `key = id AND
/// id = 7`, the first condition counts too, since SQLite puts the constant into it.
fn picks_groups_by_key(draft: &Draft, outer_arm: &SelectArm, query_id: QueryId) -> bool {
    let outer_joins = outer_arm.from.iter().filter(|join| join.kind == JoinKind::Left);
    let keeps_unmatched_rows: Vec<&Expr> = outer_joins.flat_map(|join| &join.on).collect();
    let conditions: Vec<&Expr> = outer_arm
        .conditions()
        .filter(|condition| !keeps_unmatched_rows.contains(condition) && !has_subquery(condition))
        .collect();
    let equalities = || conditions.iter().flat_map(|condition| sides_of_equality(condition));
    let is_constant = |column: &Expr| {
        equalities().any(|(left, right)| left == column && right.columns().next().is_none())
    };
    conditions.iter().any(|condition| reads_only_keys(draft, condition, query_id))
        || equalities()
            .any(|(key, other)| reads_only_keys(draft, key, query_id) && is_constant(other))
}

/// Returns whether `expr` reads columns, and all of them come from results of the query that hold no
/// aggregate.
fn reads_only_keys(draft: &Draft, expr: &Expr, query_id: QueryId) -> bool {
    let is_key = |column: &ColumnRef| {
        let is_own = draft.tree.sources[column.source].query == Some(query_id);
        draft.tree.results_behind(column).any(|result| {
            !has_aggregate(&result.expr)
                && (is_own || reads_only_keys(draft, &result.expr, query_id))
        })
    };
    expr.columns().next().is_some() && expr.columns().all(is_key)
}

fn has_aggregate(expr: &Expr) -> bool {
    expr.subexpressions().any(Expr::is_aggregate)
}
