//! The outer rows of some work that SQLite repeats: the rows for each of which it runs a correlated
//! subquery, or an inner loop of a join. They only decide whether a plan pays, so they are approximate.

use std::collections::BTreeSet;

use shop_sql_syntax::tree::{
    Expr, ExprKind, JoinKind, QueryId, QueryRole, QueryTree, ResolvedQuery, SelectArm, SourceId,
};

use crate::{
    editing::{
        has_subquery, is_look_up, join_with, position_in_from, queries_in_use, queries_within,
        reads_only, sources_of,
    },
    outer_sample::OuterSample,
    planner::Planner,
    sampling::SAMPLE_ROWS,
    session::{Trial, run_trial},
    steps::{Plan, alias_of},
};

/// The rows of a query with a smaller `LIMIT` than this are too few to plan for.
const MIN_LIMIT: u64 = 6;

/// A subquery that ends within this many ticks is run while the outer rows are counted.
const QUICK_SUBQUERY_TICKS: u64 = 5;

/// The most ticks that `rows_at_places` may take to find its rows.
const MAX_SAMPLING_TICKS: u64 = 50;

/// Some work that SQLite repeats.
pub struct RepeatedWork<'a> {
    /// The query in which the work is done.
    pub query: QueryId,
    /// The source whose loop is the work, unless the work is a whole subquery.
    pub source: Option<SourceId>,
    /// The sources whose values the work depends on.
    pub value_sources: &'a BTreeSet<SourceId>,
}

/// The outer rows of some repeated work.
pub struct OuterRows<'a> {
    planner: &'a Planner<'a>,
    /// The `SELECT` that reads the rows.
    pub arm: &'a SelectArm,
    /// Those of that `SELECT`'s sources that are read outside the work.
    pub sources: BTreeSet<SourceId>,
    /// Whether the work is in a subquery of that `SELECT`, as opposed to a loop of its own join.
    pub are_around_subquery: bool,
    /// Those of the `SELECT`'s conditions that read only `sources` and are quick to test.
    conditions: Vec<&'a Expr>,
}

impl<'a> OuterRows<'a> {
    /// Finds the outer rows of some work under SQLite's plan. Returns `None` if the work's values do
    /// not come from loops around it, or if a `LIMIT` leaves very few rows.
    pub fn find(planner: &'a Planner<'a>, plan: &Plan, work: &RepeatedWork) -> Option<Self> {
        let tree = &planner.draft.tree;
        // Sources are numbered from the outside in, so this one belongs to the nearest query.
        let nearest_source = *work.value_sources.last()?;
        let (query, arm) = queries_in_use(tree).into_iter().find_map(|query| {
            let query = &tree.queries[query];
            let has_values = |arm: &&SelectArm| position_in_from(arm, nearest_source).is_some();
            Some((query, query.arms.iter().find(has_values)?))
        })?;
        let own_loop = work.source.filter(|&source| position_in_from(arm, source).is_some());
        let selects_rows = arm
            .conditions()
            .flat_map(Expr::subexpressions)
            .filter_map(Expr::subquery)
            .any(|subquery| queries_within(tree, subquery).contains(&work.query));
        let is_sorted_by_loops = query.role == QueryRole::Statement && !plan.sorts_result;
        if stops_after_few_rows(query, arm, is_sorted_by_loops)
            && !selects_rows
            && !planner.is_forced()
        {
            return None;
        }
        let mut sources = BTreeSet::new();
        for join in &arm.from {
            let has_values = work.value_sources.contains(&join.source);
            let is_outside =
                own_loop.is_none_or(|own| is_outer_loop(planner, plan, join.source, own));
            if has_values && !is_outside {
                return None;
            }
            if has_values || is_outside && join.kind != JoinKind::Left {
                sources.insert(join.source);
            }
        }
        let conditions = arm
            .conditions()
            .filter(|condition| {
                sources_of(condition).is_subset(&sources) && is_quick_to_test(planner, condition)
            })
            .collect();
        Some(Self { planner, arm, sources, are_around_subquery: own_loop.is_none(), conditions })
    }

    /// Writes `FROM` and `WHERE` clauses that give the outer rows, or those that also meet `condition`.
    fn rows_sql(&self, condition: Option<&Expr>) -> String {
        let draft = &self.planner.draft;
        let printer = draft.printer();
        let sources: Vec<String> =
            self.sources.iter().map(|&source| printer.aliased_source_sql(source)).collect();
        let conditions = condition.into_iter().chain(self.conditions.iter().copied());
        format!(" FROM {}{}", sources.join(", "), draft.where_sql(conditions))
    }

    /// Writes a statement that selects `results_sql` for each row.
    pub fn statement(&self, results_sql: &str) -> String {
        self.planner.draft.statement_around(&format!("SELECT {results_sql}{}", self.rows_sql(None)))
    }

    /// Counts up to `max_rows` of the rows, within `ticks`. Returns `None` if the rows cannot be read
    /// by themselves, since they depend on a query further out.
    pub fn count(&self, max_rows: u64, ticks: u64) -> Option<Trial> {
        let mut statement = self.planner.session.compile(&self.statement("1"))?;
        Some(run_trial(&mut statement, max_rows, ticks))
    }

    /// Returns whether some of the rows come from a subquery, which may be slow to give its first.
    pub fn come_from_subquery(&self) -> bool {
        self.sources.iter().any(|&source| self.planner.draft.tree.sources[source].query.is_some())
    }

    /// Estimates from samples how many rows the largest stored table among the sources gives.
    pub fn estimate_from_samples(&self) -> f64 {
        let draft = &self.planner.draft;
        let rows_of = |&source: &SourceId| -> Option<f64> {
            let table = self.planner.sampled_table(source)?;
            let own = self
                .arm
                .conditions()
                .filter(|condition| is_plain_condition(condition) && reads_only(condition, source));
            let share = match join_with("AND", own.cloned()) {
                Some(all) => {
                    table.share_meeting(&alias_of(source), &draft.printer().operand(&all))?
                }
                None => 1.0,
            };
            Some(table.row_count()? * share)
        };
        self.sources.iter().filter_map(rows_of).fold(0.0, f64::max)
    }

    /// Picks the `row_count` rows that follow `skipped_rows` others.
    pub fn rows_after(&self, row_count: u64, skipped_rows: u64) -> OuterSample<'a> {
        let rows_sql = format!("{} LIMIT {row_count} OFFSET {skipped_rows}", self.rows_sql(None));
        OuterSample { planner: self.planner, rows_sql, row_count }
    }

    /// Picks about `row_count` rows from all over a stored table, or else as `rows_after` does. The first
    /// rows are no guide, since their matches tend to come first and to be few.
    pub fn typical_rows(&self, row_count: u64, skipped_rows: u64) -> OuterSample<'a> {
        // More places are needed if the conditions leave few of the table's rows.
        self.rows_at_places(row_count, row_count as u32)
            .or_else(|| self.rows_at_places(row_count, SAMPLE_ROWS))
            .unwrap_or_else(|| self.rows_after(row_count, skipped_rows))
    }

    /// Picks up to `wanted_rows` outer rows, among those that have one of `places` rowids spread over a
    /// stored table. Returns `None` if fewer than half as many are found.
    fn rows_at_places(&self, wanted_rows: u64, places: u32) -> Option<OuterSample<'a>> {
        let planner = self.planner;
        let is_sampled_sql = self.sources.iter().find_map(|&source| {
            Some(planner.sampled_table(source)?.is_sampled_sql(&alias_of(source), places))
        })?;
        // A literal is printed as it stands.
        let is_sampled = Expr::new(ExprKind::Literal(is_sampled_sql), []);
        let rows_sql = format!("{} LIMIT {wanted_rows}", self.rows_sql(Some(&is_sampled)));
        let mut sample = OuterSample { planner, rows_sql, row_count: wanted_rows };
        let mut statement = planner.session.compile(&sample.statement("1"))?;
        let found = run_trial(&mut statement, wanted_rows, MAX_SAMPLING_TICKS);
        sample.row_count = found.rows;
        (found.rows * 2 >= wanted_rows && !found.ran_out_of_ticks).then_some(sample)
    }
}

/// Returns whether a condition has no subquery, and is not the look-up in a private index.
pub fn is_plain_condition(condition: &Expr) -> bool {
    !has_subquery(condition) && !is_look_up(condition)
}

/// Returns whether a condition is plain, or has only subqueries that run once and quickly, as in
/// `id = (SELECT max(id) FROM orders)`.
fn is_quick_to_test(planner: &Planner, condition: &Expr) -> bool {
    let draft = &planner.draft;
    let is_quick = |subquery: QueryId| {
        let sql = draft.statement_around(&draft.printer().query_sql(&draft.tree.queries[subquery]));
        let Some(mut statement) = planner.session.compile(&sql) else { return false };
        !run_trial(&mut statement, u64::MAX, QUICK_SUBQUERY_TICKS).ran_out_of_ticks
    };
    let mut subqueries = condition.subexpressions().filter_map(Expr::subquery);
    !is_look_up(condition)
        && subqueries.all(|subquery| !draft.is_correlated(subquery) && is_quick(subquery))
}

/// Returns whether a small `LIMIT` ends a query before it has read all of its rows.
/// `is_sorted_by_loops` is whether SQLite is known to need no sort for the query's `ORDER BY`.
fn stops_after_few_rows(query: &ResolvedQuery, arm: &SelectArm, is_sorted_by_loops: bool) -> bool {
    let Some(ExprKind::Number(limit)) = query.limit.first().map(|limit| &limit.op) else {
        return false;
    };
    let needs_sort = !query.order.is_empty() && !is_sorted_by_loops;
    !needs_sort && !arm.is_grouped() && limit.parse().is_ok_and(|limit: u64| limit < MIN_LIMIT)
}

/// Returns whether, of two sources of one join, `other` is read outside the loop over `own`. A list
/// such as `json_each` counts in either place, if SQLite may move it there.
pub fn is_outer_loop(planner: &Planner, plan: &Plan, other: SourceId, own: SourceId) -> bool {
    let tree = &planner.draft.tree;
    if let Some(arguments) = &tree.sources[other].arguments
        && arguments.iter().all(|argument| tree.columns_within(argument).is_empty())
        && !must_come_after(tree, other, own)
    {
        return true;
    }
    match (plan.positions_for(tree, other).last(), plan.positions_for(tree, own).first()) {
        (Some(other_position), Some(own_position)) => other_position < own_position,
        _ => false,
    }
}

/// Returns whether a `CROSS JOIN` or an outer join keeps the loop over `later` inside that over `earlier`.
fn must_come_after(tree: &QueryTree, later: SourceId, earlier: SourceId) -> bool {
    let mut arms = tree.queries.iter().flat_map(|query| &query.arms);
    arms.any(|arm| match (position_in_from(arm, earlier), position_in_from(arm, later)) {
        (Some(earlier), Some(later)) if earlier < later => arm.from[later].kind != JoinKind::Inner,
        _ => false,
    })
}
