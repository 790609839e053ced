//! Judges whether a table is scanned so often that an index on it pays.

use std::collections::BTreeSet;

use shop_sql_syntax::tree::{ExprKind, JoinKind, QueryId, QueryRole, SelectArm, SourceId};

use crate::{
    editing::{has_subquery, sources_of},
    planner::Planner,
    session::run_trial,
    steps::Plan,
};

/// An index pays from about this many scans of its table.
const MIN_SCANS: u64 = 6;
/// The outer rows are counted up to this many.
const MAX_COUNTED_ROWS: u64 = 2000;
/// The most outer rows for which a subquery that can stop early is tried.
const MAX_TRIED_ROWS: u64 = 16;
/// About how many rows a scan passes in one tick.
const SCANNED_ROWS_PER_TICK: f64 = 250.0;
/// About how many rows an index finds in the time of one tick.
const FOUND_ROWS_PER_TICK: f64 = 30.0;

/// A table that is scanned for the rows that match values of other sources.
pub struct RepeatedScan<'a> {
    /// The query that scans the table, and its arm.
    pub query: QueryId,
    pub arm: &'a SelectArm,
    pub source: SourceId,
    pub table_rows: f64,
    /// The share of the table's rows that one look-up in an index would find.
    pub share_per_look_up: f64,
    /// Whether each scan reads only the rows before, or those after, some rowid.
    pub is_open_range: bool,
    /// The sources that the values come from.
    pub value_sources: BTreeSet<SourceId>,
}

impl RepeatedScan<'_> {
    /// Returns whether, under `plan`, the scans would together take longer than building an index.
    pub fn costs_more_than_index(&self, planner: &Planner, plan: &Plan) -> Option<bool> {
        let draft = &planner.draft;
        let ticks_per_scan = (self.table_rows / SCANNED_ROWS_PER_TICK) as u64;
        let (outer_rows_sql, is_in_subquery) = self.outer_rows_sql(planner, plan)?;
        let mut counting = planner
            .session
            .compile(&draft.statement_around(&format!("SELECT 1{outer_rows_sql}")))?;
        let outer = run_trial(&mut counting, MAX_COUNTED_ROWS, (ticks_per_scan / 2).max(200));
        if outer.rows < MIN_SCANS {
            // Outer rows that are slow to find are likely to be more than those that were found.
            return Some(outer.ran_out_of_ticks && outer.rows >= 2);
        }
        let query = &draft.tree.queries[self.query];
        let is_list =
            draft.tree.all_subexpressions().any(|node| node.op == ExprKind::InQuery(self.query));
        let gives_one_row = query.role == QueryRole::Values && !is_list;
        let can_stop_early =
            query.role == QueryRole::Exists || gives_one_row && !self.arm.is_grouped();
        if !can_stop_early && !self.is_open_range {
            return Some(true);
        }
        if !is_in_subquery {
            return Some(false);
        }

        // The subquery is tried for the last of the counted rows, with their share of the work that an
        // index would take. The first rows are no guide, since their matches tend to come first.
        let tried_rows = (outer.rows / MIN_SCANS).min(MAX_TRIED_ROWS);
        let skipped_rows = outer.rows - tried_rows;
        let building_ticks = MIN_SCANS * ticks_per_scan * tried_rows / outer.rows;
        let found_rows = self.table_rows * self.share_per_look_up * tried_rows as f64;
        let ticks = 2 + building_ticks + (found_rows / FOUND_ROWS_PER_TICK) as u64;
        let keyword = if query.role == QueryRole::Exists { "EXISTS " } else { "" };
        let sql = format!(
            "SELECT {keyword}({}){outer_rows_sql} LIMIT {tried_rows} OFFSET {skipped_rows}",
            draft.printer().query_sql(query)
        );
        let mut trial = planner.session.compile(&draft.statement_around(&sql))?;
        Some(run_trial(&mut trial, u64::MAX, ticks).ran_out_of_ticks)
    }

    /// Returns whether, under `plan`, the values come from loops around the table's own.
    pub fn has_outer_rows(&self, planner: &Planner, plan: &Plan) -> bool {
        self.outer_rows_sql(planner, plan).is_some()
    }

    /// Writes `FROM` and `WHERE` clauses that give about one row for each scan. Also returns whether
    /// those are rows of an outer query, as opposed to the outer loops of the table's own join.
    fn outer_rows_sql(&self, planner: &Planner, plan: &Plan) -> Option<(String, bool)> {
        let draft = &planner.draft;
        let first_source = *self.value_sources.first()?;
        let has_values = |arm: &&SelectArm| arm.from.iter().any(|join| join.source == first_source);
        let (outer_query, outer_arm) = draft
            .tree
            .queries
            .iter()
            .find_map(|query| Some((query, query.arms.iter().find(has_values)?)))?;
        if let Some(ExprKind::Number(limit)) = outer_query.limit.first().map(|limit| &limit.op)
            && limit.parse().is_ok_and(|limit: u64| limit < MIN_SCANS)
            && outer_query.order.is_empty()
        {
            return None;
        }
        let is_in_subquery = outer_arm.from.iter().all(|join| join.source != self.source);
        let mut outer_sources = BTreeSet::new();
        for join in &outer_arm.from {
            let has_values = self.value_sources.contains(&join.source);
            let is_outside = is_in_subquery || self.is_outer_loop(planner, plan, join.source);
            if has_values && !is_outside {
                return None;
            }
            if has_values || is_outside && join.kind != JoinKind::Left {
                outer_sources.insert(join.source);
            }
        }
        let printer = draft.printer();
        let listed: Vec<String> =
            outer_sources.iter().map(|&source| printer.aliased_source_sql(source)).collect();
        let is_indexed = |kind: &ExprKind| matches!(kind, ExprKind::Literal(_));
        let conditions = outer_arm.conditions().filter(|condition| {
            !has_subquery(condition)
                && !is_indexed(&condition.op)
                && sources_of(condition).is_subset(&outer_sources)
        });
        Some((
            format!(" FROM {}{}", listed.join(", "), draft.where_sql(conditions)),
            is_in_subquery,
        ))
    }

    /// Returns whether another source of the table's join is read outside the table's loop. A list
    /// such as `json_each` counts in either place, since one of the two is read again and again.
    fn is_outer_loop(&self, planner: &Planner, plan: &Plan, other: SourceId) -> bool {
        let tree = &planner.draft.tree;
        if let Some(arguments) = &tree.sources[other].arguments
            && arguments.iter().all(|argument| tree.columns_within(argument).is_empty())
        {
            return true;
        }
        // SQLite may have merged a subquery into the join, so that only its tables have loops.
        let last_inner_loop = || {
            let inner_sources = tree.queries[tree.sources[other].query?].sources.clone();
            inner_sources.filter_map(|source| plan.position_of(source)).max()
        };
        match (plan.position_of(other).or_else(last_inner_loop), plan.position_of(self.source)) {
            (Some(other_position), Some(own_position)) => other_position < own_position,
            _ => false,
        }
    }
}
