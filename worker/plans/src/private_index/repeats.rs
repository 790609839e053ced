//! Finds the rows that SQLite would read again and again, and judges whether an index on them pays.

use shop_sql_syntax::tree::{QueryId, QueryRole, SelectArm, SourceId};

use super::{
    design::{CopiedColumn, IndexDesign},
    keys::{Key, KeyFinder},
    order::ignores_order_of_rows,
    sizes::{estimate_bytes_of_copy, estimate_rows_of_source, share_per_look_up},
};
use crate::{
    editing::{
        has_subquery, is_inner_join, is_list, position_in_from, queries_in_use, queries_within,
        sources_of_query,
    },
    failure::query_can_fail,
    outer_rows::{OuterRows, RepeatedWork, is_outer_loop},
    planner::{Choice, Planner},
    sampling::SampledTable,
    steps::{Access, Loop, Plan, alias_of},
};

/// An index pays from about this many scans of its rows.
const MIN_SCANS: u64 = 6;
/// An index pays only if the scans would together read at least this many rows.
const MIN_SCANNED_ROWS: f64 = 40_000.0;
/// Fewer rows than this are scanned as quickly as they are looked up.
const MIN_INDEXED_ROWS: f64 = 20.0;
/// The outer rows are counted up to this many.
const MAX_COUNTED_ROWS: u64 = 2000;
/// The most outer rows for which a subquery is tried.
const MAX_TRIED_ROWS: u64 = 16;
/// An index of rowids is no quicker than a scan if a look-up finds more than this share of the rows.
const MAX_SHARE_FOR_ROWIDS: f64 = 1.0 / 30.0;
/// A copy is no quicker than a scan if a look-up finds more than this share of the rows.
const MAX_SHARE_FOR_COPY: f64 = 1.0 / 5.0;
/// The share of the rows that a look-up is taken to find if they cannot be sampled.
const ASSUMED_SHARE: f64 = 1e-4;
/// Where rowids would do, a copy is made only if it has at most this many columns.
const MAX_COLUMNS_WORTH_COPYING: usize = 5;

// Rough costs, in SQLite's instructions.
const SCANNED_ROW_COST: f64 = 4.0;
const LOOK_UP_COST: f64 = 50.0;
const FOUND_ROW_COST: f64 = 20.0;

/// Designs an index wherever one is safe and pays. `plan` is SQLite's plan for the whole statement.
pub fn design_indexes(planner: &Planner, plan: &Plan) -> Vec<IndexDesign> {
    let mut designs = Vec::new();
    for query in queries_in_use(&planner.draft.tree) {
        for (position, arm) in planner.draft.tree.queries[query].arms.iter().enumerate() {
            let place = ArmInPlan { planner, plan, query, position, arm };
            let earlier_designs = designs.len();
            for join in &arm.from {
                designs.extend(place.design_for(&[join.source]));
            }
            if designs.len() == earlier_designs {
                designs.extend(place.design_for_whole_join());
            }
        }
    }
    designs
}

/// One arm of the draft, and SQLite's plan for the whole statement.
struct ArmInPlan<'a> {
    planner: &'a Planner<'a>,
    plan: &'a Plan,
    query: QueryId,
    /// The arm's position in its query.
    position: usize,
    arm: &'a SelectArm,
}

impl ArmInPlan<'_> {
    /// Designs one index for all the rows of a join in a correlated subquery. That helps where only an
    /// inner loop of the join depends on the outer row.
    fn design_for_whole_join(&self) -> Option<IndexDesign> {
        let tree = &self.planner.draft.tree;
        let is_plain_join = self.arm.from.len() > 1
            && self.arm.from.iter().all(is_inner_join)
            && !tree.expressions(&tree.queries[self.query]).any(has_subquery);
        if !is_plain_join || !self.planner.draft.is_correlated(self.query) {
            return None;
        }
        let sources = self.sources_in_order_of_loops()?;
        // Without the outer row's conditions, a second scan could multiply the rows.
        let is_looked_up =
            |&source: &SourceId| self.loops_of(source).iter().all(|read| !read.is_full_scan());
        if !sources[1..].iter().all(is_looked_up) && !self.planner.is_forced() {
            return None;
        }
        self.design_for(&sources)
    }

    /// Designs an index for the rows of these sources, which are in the order of their loops.
    fn design_for(&self, sources: &[SourceId]) -> Option<IndexDesign> {
        let (planner, first_source) = (self.planner, sources[0]);
        let tree = &planner.draft.tree;
        let first_loop = *self.loops_of(first_source).first()?;
        let can_be_read_alone = |&source: &SourceId| match tree.sources[source].query {
            Some(subquery) => !planner.draft.is_correlated(subquery),
            None => planner.draft.stored_table(source).is_some(),
        };
        if !sources.iter().all(can_be_read_alone) {
            return None;
        }
        let is_outer = |other: SourceId| {
            position_in_from(self.arm, other).is_none()
                || is_outer_loop(planner, self.plan, other, first_source)
        };
        let finder = KeyFinder { planner, sources, is_outer: &is_outer };
        let mut design = IndexDesign::find(&finder, self.query, self.position, &first_loop.access)?;
        if self.is_looked_up_already(&design, first_loop) {
            return None;
        }

        // The two forms, as far as they are safe.
        let ignores_order = ignores_order_of_rows(planner, self.query, self.arm);
        let table = match (sources, planner.draft.stored_table(first_source)) {
            ([_], Some((name, columns))) => SampledTable::open(&planner.session, name, columns),
            _ => None,
        };
        let can_hold_rowids =
            table.is_some() && (ignores_order || first_loop.access == Access::Table);
        let mut copied_columns = design.columns_to_copy(planner);
        let is_filled_alike =
            copied_columns.as_deref().is_some_and(|columns| self.is_filled_alike(&design, columns));
        let has_failing_subquery = sources
            .iter()
            .filter_map(|&source| tree.sources[source].query)
            .any(|subquery| query_can_fail(tree, subquery));
        if !is_filled_alike && (!ignores_order || has_failing_subquery) {
            copied_columns = None;
        }
        if !can_hold_rowids && copied_columns.is_none() {
            return None;
        }
        if !ignores_order && sources.len() == 1 && self.arm.from.len() > 2 {
            design.order_of_loops = self.order_of_loops_around(&design);
        }

        let value_sources = design.value_sources();
        let work = RepeatedWork {
            query: self.query,
            source: Some(first_source),
            value_sources: &value_sources,
        };
        let outer_rows = OuterRows::find(planner, self.plan, &work)?;
        if let Choice::Forced { prefers_copies } = planner.options.choice {
            design.copied_columns = copied_columns.filter(|_| prefers_copies || !can_hold_rowids);
            design.has_few_outer_rows = first_source.is_multiple_of(2);
            return Some(design);
        }

        let rows = estimate_rows_of_source(planner, first_source)?;
        let share = match &table {
            Some(table) => share_per_look_up(planner, table, &design)?,
            None => ASSUMED_SHARE,
        };
        design.rows_per_look_up = rows * share;
        let reads_all_rows = is_filled_alike
            || first_loop.is_full_scan()
            || first_loop.access == Access::AutomaticIndex;
        let outer_count =
            self.outer_count_if_index_pays(&outer_rows, &design, rows, reads_all_rows)?;
        design.has_few_outer_rows =
            outer_count * share < 0.5 && outer_count < MAX_COUNTED_ROWS as f64;

        let is_copy_better = |columns: &Vec<CopiedColumn>| {
            let Some(table) = table.as_ref().filter(|_| can_hold_rowids) else { return true };
            let kept_share = if design.has_few_outer_rows { outer_count * share } else { 1.0 };
            columns.len() <= MAX_COLUMNS_WORTH_COPYING
                && estimate_bytes_of_copy(planner, table, &design, columns)
                    .is_some_and(|bytes| bytes * kept_share <= planner.bytes_left as f64 / 2.0)
        };
        design.copied_columns = copied_columns.filter(is_copy_better);
        let max_share =
            if design.copied_columns.is_some() { MAX_SHARE_FOR_COPY } else { MAX_SHARE_FOR_ROWIDS };
        (share <= max_share).then_some(design)
    }

    /// Returns the loops that give a source's rows to this arm.
    fn loops_of(&self, source: SourceId) -> Vec<&Loop> {
        let positions = self.plan.positions_for(&self.planner.draft.tree, source);
        positions.into_iter().map(|position| &self.plan.loops[position]).collect()
    }

    /// Lists the arm's sources in the order of their loops. Returns `None` if one has no loop.
    fn sources_in_order_of_loops(&self) -> Option<Vec<SourceId>> {
        let mut positioned = Vec::new();
        for join in &self.arm.from {
            let positions = self.plan.positions_for(&self.planner.draft.tree, join.source);
            positioned.push((*positions.first()?, join.source));
        }
        positioned.sort_unstable();
        Some(positioned.into_iter().map(|(_, source)| source).collect())
    }

    /// Lists the arm's sources in the order of their loops, unless an index would have to come before
    /// a list that gives its values.
    fn order_of_loops_around(&self, design: &IndexDesign) -> Vec<SourceId> {
        let order = self.sources_in_order_of_loops().unwrap_or_default();
        let value_sources = design.value_sources();
        let mut later = order.iter().skip_while(|&&source| source != design.sources[0]);
        if later.any(|source| value_sources.contains(source)) { Vec::new() } else { order }
    }

    /// Returns whether SQLite already finds the rows by their rowid, by a stored index on all the keys,
    /// or by an automatic index on any of them.
    fn is_looked_up_already(&self, design: &IndexDesign, first_loop: &Loop) -> bool {
        if first_loop.is_full_scan() || first_loop.is_open_range {
            return false;
        }
        let is_used = |key: &Key| {
            let origin = self.planner.draft.tree.origin_column(&key.own).map(|(_, column)| column);
            let mut names =
                origin.into_iter().chain(key.own.as_column()).map(|column| &column.written.name);
            names.any(|name| {
                first_loop.key_columns.iter().any(|used| used.eq_ignore_ascii_case(name))
            })
        };
        match (&first_loop.access, &design.alternatives[..]) {
            (Access::AutomaticIndex, [keys]) => keys.iter().any(is_used),
            (Access::AutomaticIndex, _) => false,
            (Access::Index { .. } | Access::Other, [keys]) => keys.iter().all(is_used),
            _ => true,
        }
    }

    /// Returns whether a copy would be filled by the loops that SQLite now runs for each outer row. The
    /// copy then has the rows in the same order, and SQLite gains nothing from the outer row's values.
    fn is_filled_alike(&self, design: &IndexDesign, columns: &[CopiedColumn]) -> bool {
        let tree = &self.planner.draft.tree;
        let mut read_sources = Vec::new();
        for &source in &design.sources {
            match tree.sources[source].query {
                None => read_sources.push(source),
                Some(subquery) => {
                    for inner in queries_within(tree, subquery) {
                        read_sources.extend(sources_of_query(&tree.queries[inner]));
                    }
                    // SQLite may build an index on a subquery's rows, which has an order of its own.
                    let own_loop = self.plan.position_of(source).map(|at| &self.plan.loops[at]);
                    if own_loop.is_some_and(|own_loop| !own_loop.is_full_scan()) {
                        return false;
                    }
                }
            }
        }
        let alias = alias_of(design.sources[0]);
        let sql = design.filling_sql(self.planner, &design.alternatives[0], Some(columns), &alias);
        let Some(filling) = self.planner.sqlite_plan(&sql) else { return false };
        read_sources.retain(|&source| tree.sources[source].query.is_none());
        let (now, then) =
            (self.plan.first_loops_over(&read_sources), filling.first_loops_over(&read_sources));
        now.len() == then.len() && now.iter().zip(then).all(|(now, then)| now.reads_like(then))
    }

    /// Returns about how many outer rows there are, if reading `rows` rows for each of them would take
    /// longer than an index. `reads_all_rows` is whether SQLite's loops ignore the outer values.
    fn outer_count_if_index_pays(
        &self,
        outer_rows: &OuterRows,
        design: &IndexDesign,
        rows: f64,
        reads_all_rows: bool,
    ) -> Option<f64> {
        if rows < MIN_INDEXED_ROWS {
            return None;
        }
        let scan_cost = rows * SCANNED_ROW_COST;
        let ticks_of_half_a_scan = (scan_cost / 2000.0) as u64;
        let guess = reads_all_rows.then_some(MAX_COUNTED_ROWS as f64);
        // Outer rows that cannot be counted depend on a query further out, which repeats them.
        let Some(counted) = outer_rows.count(MAX_COUNTED_ROWS, ticks_of_half_a_scan.max(200))
        else {
            return guess;
        };
        if counted.ran_out_of_ticks && counted.rows < MIN_SCANS {
            // Outer rows that are slow to find are likely to be more than those that were found.
            let are_likely_many = counted.rows >= 2
                || outer_rows.come_from_subquery()
                || outer_rows.estimate_from_samples() >= MIN_SCANS as f64;
            return guess.filter(|_| are_likely_many);
        }
        let mut outer_count = counted.rows as f64;
        if counted.rows == MAX_COUNTED_ROWS || counted.ran_out_of_ticks {
            outer_count = outer_rows.estimate_from_samples().max(MAX_COUNTED_ROWS as f64);
        }
        if counted.rows < MIN_SCANS || outer_count * rows < MIN_SCANNED_ROWS {
            return None;
        }
        if reads_all_rows && !self.can_stop_early() {
            return Some(outer_count);
        }
        if !outer_rows.are_around_subquery {
            // A join that reads the rows after or before some rowid reads half of them.
            let is_half_scan = self.loops_of(design.sources[0])[0].is_open_range;
            return (reads_all_rows || is_half_scan).then_some(outer_count);
        }

        // The subquery is tried for the last of the counted rows. The first rows are no guide, since
        // their matches tend to come first.
        let cost_with_index = MIN_SCANS as f64 * scan_cost / outer_count
            + LOOK_UP_COST
            + design.rows_per_look_up * FOUND_ROW_COST;
        let tried_rows = (counted.rows / MIN_SCANS).min(MAX_TRIED_ROWS);
        let skipped_rows = counted.rows - tried_rows;
        let cost =
            outer_rows.instructions_per_run(self.query, skipped_rows, tried_rows, cost_with_index);
        cost.is_none_or(|cost| cost > cost_with_index).then_some(outer_count)
    }

    /// Returns whether the arm is a subquery that ends at its first row.
    fn can_stop_early(&self) -> bool {
        let tree = &self.planner.draft.tree;
        let query = &tree.queries[self.query];
        let gives_one_row = query.role == QueryRole::Values && !is_list(tree, self.query);
        query.role == QueryRole::Exists || gives_one_row && !self.arm.is_grouped()
    }
}
