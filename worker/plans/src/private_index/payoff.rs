//! Judges whether an index in place of repeated scans pays, and which form of it is best.

use shop_sql_sqlite::allowance::INSTRUCTIONS_PER_TICK;
use shop_sql_syntax::tree::QueryRole;

use super::{
    design::{CopiedColumn, IndexDesign},
    sizes::{estimate_bytes_of_copy, share_per_look_up, share_within_bounds},
};
use crate::{
    costs::{FOUND_ROW_COST, LOOK_UP_COST, SCANNED_ROW_COST},
    editing::is_list,
    outer_rows::OuterRows,
    planner::Planner,
    sampling::SampledTable,
    source_rows::estimate_rows_of_source,
    steps::{Access, Loop},
};

/// An index pays from about this many scans of its rows.
const MIN_SCANS: u64 = 6;
/// An index pays only if the scans would together read at least this many rows.
const MIN_SCANNED_ROWS: f64 = 40_000.0;
/// Fewer rows than this are scanned as quickly as they are looked up.
const MIN_INDEXED_ROWS: f64 = 20.0;
/// The outer rows are counted up to this many.
const MAX_COUNTED_ROWS: u64 = 2000;
/// Counting the outer rows may take as long as half a scan, and at least this many ticks.
const MIN_COUNTING_TICKS: u64 = 200;
/// The most outer rows for which a subquery is tried.
const MAX_TRIED_ROWS: u64 = 16;
/// An index of rowids is no quicker than a scan if a look-up finds more than this share of the rows.
const MAX_SHARE_FOR_ROWIDS: f64 = 1.0 / 30.0;
/// A copy is no quicker than a scan if a look-up finds more than this share of the rows.
pub const MAX_SHARE_FOR_COPY: f64 = 1.0 / 5.0;
/// Where rowids would do, a copy is made only if it has at most this many columns.
const MAX_COLUMNS_WORTH_COPYING: usize = 5;

/// The forms of one index that keep the query's result.
pub struct SafeForms<'a> {
    /// The indexed table, if the rows are those of one table that has a rowid.
    pub table: Option<SampledTable<'a>>,
    /// Whether the index may hold rowids.
    pub can_hold_rowids: bool,
    /// The columns of a copy, if the index may hold one.
    pub copied_columns: Option<Vec<CopiedColumn>>,
    /// Whether a copy would be filled by the very loops that SQLite now runs for each outer row.
    pub is_filled_alike: bool,
}

/// Completes a design with the best of its safe forms. Returns `None` if no form pays. `first_loop` is
/// how SQLite now reads the first of the indexed sources.
pub fn keep_if_it_pays(
    planner: &Planner,
    mut design: IndexDesign,
    forms: SafeForms,
    first_loop: &Loop,
    outer_rows: &OuterRows,
) -> Option<IndexDesign> {
    let rows = estimate_rows_of_source(planner, design.sources[0])?;
    if rows < MIN_INDEXED_ROWS {
        return None;
    }
    let share = share_per_look_up(planner, forms.table.as_ref(), &design, outer_rows)?;
    design.rows_per_look_up = rows * share;
    let reads_all_rows = forms.is_filled_alike
        || first_loop.is_full_scan()
        || first_loop.access == Access::AutomaticIndex;
    let reads_needless_rows =
        first_loop.is_open_range || design.has_bound_missed_by(&planner.draft.tree, first_loop);
    let scan = RepeatedScan { rows, reads_all_rows, reads_needless_rows };
    let outer_count = outer_count_if_index_pays(planner, outer_rows, &design, &scan)?;
    design.has_few_outer_rows = design.bounds().is_none()
        && outer_count * share < 0.5
        && outer_count < MAX_COUNTED_ROWS as f64;

    let is_copy_better = |columns: &Vec<CopiedColumn>| {
        let Some(table) = forms.table.as_ref().filter(|_| forms.can_hold_rowids) else {
            return true;
        };
        let kept_share = if design.has_few_outer_rows { outer_count * share } else { 1.0 };
        // An index with bounds holds their values in either form, so a copy adds little to its size.
        let share_of_memory = if design.bounds().is_some() { 0.8 } else { 0.5 };
        let max_bytes = planner.bytes_left as f64 * share_of_memory;
        columns.len() <= MAX_COLUMNS_WORTH_COPYING
            && estimate_bytes_of_copy(planner, table, &design, columns)
                .is_some_and(|bytes| bytes * kept_share <= max_bytes)
    };
    design.copied_columns = forms.copied_columns.filter(is_copy_better);
    let max_share =
        if design.copied_columns.is_some() { MAX_SHARE_FOR_COPY } else { MAX_SHARE_FOR_ROWIDS };
    // If SQLite looks the rows up too, the index gains only by its bounds.
    let share_of_rows_now_read =
        share_within_bounds(planner, forms.table.as_ref(), &design, outer_rows)
            .filter(|_| !first_loop.is_full_scan())
            .unwrap_or(share);
    (share_of_rows_now_read <= max_share).then_some(design)
}

/// What SQLite now reads for each outer row.
struct RepeatedScan {
    /// About how many rows the scanned source has.
    rows: f64,
    /// Whether SQLite's loops ignore the outer values.
    reads_all_rows: bool,
    /// Whether SQLite's look-up finds far more rows than match. It does so if it reads all the rows
    /// after or before some value, or ignores a bound.
    reads_needless_rows: bool,
}

/// Returns about how many outer rows there are, if a scan for each would take longer than an index.
fn outer_count_if_index_pays(
    planner: &Planner,
    outer_rows: &OuterRows,
    design: &IndexDesign,
    scan: &RepeatedScan,
) -> Option<f64> {
    let scan_cost = scan.rows * SCANNED_ROW_COST;
    let ticks_of_half_a_scan = (scan_cost / 2.0 / f64::from(INSTRUCTIONS_PER_TICK)) as u64;
    let counting_ticks = ticks_of_half_a_scan.max(MIN_COUNTING_TICKS);
    let guess = scan.reads_all_rows.then_some(MAX_COUNTED_ROWS as f64);
    // Outer rows that cannot be counted depend on a query further out, which repeats them.
    let Some(counted) = outer_rows.count(MAX_COUNTED_ROWS, counting_ticks) else { return guess };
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
    if counted.rows < MIN_SCANS || outer_count * scan.rows < MIN_SCANNED_ROWS {
        return None;
    }
    if scan.reads_all_rows && !can_stop_early(planner, design) {
        return Some(outer_count);
    }
    if !outer_rows.are_around_subquery {
        return (scan.reads_all_rows || scan.reads_needless_rows).then_some(outer_count);
    }

    // The subquery is tried for the last of the counted rows. The first rows are no guide, since
    // their matches tend to come first.
    let cost_with_index = MIN_SCANS as f64 * scan_cost / outer_count
        + LOOK_UP_COST
        + design.rows_per_look_up * FOUND_ROW_COST;
    let tried_rows = (counted.rows / MIN_SCANS).min(MAX_TRIED_ROWS);
    let skipped_rows = counted.rows - tried_rows;
    let cost =
        outer_rows.instructions_per_run(design.query, skipped_rows, tried_rows, cost_with_index);
    cost.is_none_or(|cost| cost > cost_with_index).then_some(outer_count)
}

/// Returns whether the arm that reads an index is a subquery that ends at its first row.
fn can_stop_early(planner: &Planner, design: &IndexDesign) -> bool {
    let tree = &planner.draft.tree;
    let query = &tree.queries[design.query];
    let gives_one_row = query.role == QueryRole::Values && !is_list(tree, design.query);
    query.role == QueryRole::Exists || gives_one_row && !design.arm(planner).is_grouped()
}
