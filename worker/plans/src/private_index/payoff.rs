//! Judges whether an index in place of repeated scans pays, and which form of it is best.

use super::{
    design::{CopiedColumn, IndexDesign},
    repeated_scan::{MAX_COUNTED_ROWS, RepeatedScan, gives_rows_before_index_is_built},
    sizes::{estimate_bytes_of_copy, share_by_bounds, share_by_equalities},
};
use crate::{
    costs::{FOUND_ROW_COST, LOOK_UP_COST, SCANNED_ROW_COST},
    outer_rows::OuterRows,
    planner::Planner,
    sampling::SampledTable,
    source_rows::estimate_rows_of_source,
    steps::{Access, Loop, Plan},
};

/// Building an index takes about as long as this many scans of its rows.
const SCANS_TO_BUILD: u64 = 6;
/// The same for an index with bounds, whose rows are sorted by their values.
const SCANS_TO_BUILD_WITH_BOUNDS: u64 = 20;
/// An index pays only if the scans would together read at least this many rows.
const MIN_SCANNED_ROWS: f64 = 40_000.0;
/// Fewer rows than this are scanned as quickly as they are looked up.
const MIN_INDEXED_ROWS: f64 = 20.0;
/// An index of rowids is no quicker than a scan if a look-up finds more than this share of the rows.
const MAX_SHARE_FOR_ROWIDS: f64 = 1.0 / 30.0;
/// A copy is no quicker than a scan if a look-up finds more than this share of the rows.
const MAX_SHARE_FOR_COPY: f64 = 1.0 / 5.0;
/// Where rowids would do, a copy is made only if it has at most this many columns.
const MAX_COLUMNS_WORTH_COPYING: usize = 5;
/// The cost of each row that SQLite's automatic index finds, and that a bound then rejects.
const REJECTED_ROW_COST: f64 = 2.0 * SCANNED_ROW_COST;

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

/// Completes a design with its cost and the best of its safe forms. Returns `None` if no form pays.
/// `plan` is SQLite's plan, and `first_loop` is how that reads the first of the indexed sources.
pub fn keep_if_it_pays(
    planner: &Planner,
    plan: &Plan,
    mut design: IndexDesign,
    forms: SafeForms,
    first_loop: &Loop,
    outer_rows: &OuterRows,
) -> Option<IndexDesign> {
    let rows = estimate_rows_of_source(planner, design.sources[0])?;
    if rows < MIN_INDEXED_ROWS {
        return None;
    }
    let has_bounds = design.bounds().is_some();
    let scans_to_build = if has_bounds { SCANS_TO_BUILD_WITH_BOUNDS } else { SCANS_TO_BUILD };
    let build_cost = scans_to_build as f64 * rows * SCANNED_ROW_COST;
    let has_automatic_index = first_loop.access == Access::AutomaticIndex;
    let reads_all_rows = forms.is_filled_alike || first_loop.is_full_scan() || has_automatic_index;
    let scan = RepeatedScan::count(planner, outer_rows, rows, reads_all_rows, scans_to_build)?;
    if !scan.is_guessed() && scan.outer_count * rows < MIN_SCANNED_ROWS {
        return None;
    }
    let cost_without_rows = build_cost / scan.outer_count + LOOK_UP_COST;
    // Samples of the rows take milliseconds, and are needless if even an index that finds no row loses.
    let may_well_lose = has_bounds || !reads_all_rows;
    if may_well_lose && !scan.costs_more_than(&design, cost_without_rows) {
        return None;
    }

    let table = forms.table.as_ref();
    let share_of_equalities = share_by_equalities(planner, table, &design)?;
    let share = share_of_equalities * share_by_bounds(planner, table, &design, rows, outer_rows);
    design.rows_per_look_up = rows * share;
    let cost_per_outer_row = cost_without_rows + design.rows_per_look_up * FOUND_ROW_COST;
    design.cost = cost_per_outer_row * scan.outer_count;
    let share_looked_up = scan.outer_count * share;
    design.has_few_outer_rows =
        !has_bounds && share_looked_up < 0.5 && scan.outer_count < MAX_COUNTED_ROWS as f64;
    let kept_share = if design.has_few_outer_rows { share_looked_up } else { 1.0 };
    design.copied_columns = choose_form(planner, &design, forms, kept_share)?.into_columns();

    let max_share =
        if design.copied_columns.is_some() { MAX_SHARE_FOR_COPY } else { MAX_SHARE_FOR_ROWIDS };
    if share > max_share {
        return None;
    }
    let is_quicker = if has_bounds && has_automatic_index {
        // A trial would build no automatic index, so this one's cost is estimated.
        rows * share_of_equalities * REJECTED_ROW_COST > cost_per_outer_row
    } else {
        scan.costs_more_than(&design, cost_per_outer_row)
    };
    let comes_too_late =
        || has_bounds && gives_rows_before_index_is_built(planner, plan, &design, build_cost);
    (is_quicker && !comes_too_late()).then_some(design)
}

/// What an index holds for each row.
enum Form {
    Rowid,
    Copy(Vec<CopiedColumn>),
}

impl Form {
    fn into_columns(self) -> Option<Vec<CopiedColumn>> {
        match self {
            Self::Rowid => None,
            Self::Copy(columns) => Some(columns),
        }
    }
}

/// Chooses the form of an index that will keep `kept_share` of its rows. Returns `None` if the index has
/// bounds and would not fit in memory, since an index on its equalities alone may still fit.
fn choose_form(
    planner: &Planner,
    design: &IndexDesign,
    forms: SafeForms,
    kept_share: f64,
) -> Option<Form> {
    let Some(table) = &forms.table else { return forms.copied_columns.map(Form::Copy) };
    let has_bounds = design.bounds().is_some();
    // An index with bounds holds their values in either form, so a copy adds little to its size.
    let share_of_memory = if has_bounds { 0.8 } else { 0.5 };
    let fits = |columns: &[CopiedColumn]| {
        estimate_bytes_of_copy(planner, table, design, columns)
            .is_some_and(|bytes| bytes * kept_share <= planner.bytes_left as f64 * share_of_memory)
    };
    if !forms.can_hold_rowids {
        return forms.copied_columns.filter(|columns| !has_bounds || fits(columns)).map(Form::Copy);
    }
    match forms.copied_columns {
        Some(columns) if columns.len() <= MAX_COLUMNS_WORTH_COPYING && fits(&columns) => {
            Some(Form::Copy(columns))
        }
        _ => (!has_bounds || fits(&[])).then_some(Form::Rowid),
    }
}
