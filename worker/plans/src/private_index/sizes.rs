//! Estimates the sizes that decide whether an index pays, and whether it fits in memory.

use shop_sql_syntax::tree::{Expr, ExprKind, SourceId};

use super::{
    bounds::enclose_one_value,
    design::{CopiedColumn, IndexDesign},
    index::BYTES_PER_ENTRY,
    intervals::{BYTES_PER_INTERVAL, IntervalLayout},
    keys::{Key, split_off_bounds},
};
use crate::{
    costs::SCANNED_ROW_COST,
    editing::join_with,
    outer_rows::OuterRows,
    planner::Planner,
    row_store::BYTES_PER_VALUE,
    sampling::{MILLION, SampledTable},
    steps::alias_of,
};

/// The share of the rows that a look-up is taken to find if they cannot be sampled.
const ASSUMED_SHARE: f64 = 1e-4;
/// The share of the rows that is taken to meet two unrelated bounds if the rows cannot be sampled.
const ASSUMED_SHARE_OF_UNRELATED_BOUNDS: f64 = 0.25;
/// For how many outer rows a table's sample is tested against the bounds.
const OUTER_ROWS_FOR_SAMPLE: u64 = 16;
/// For how many outer rows the matches are counted if there is no sample.
const OUTER_ROWS_FOR_COUNT: u64 = 3;
/// Each such count may take as long as this many plain scans.
const MAX_SCANS_FOR_COUNT: f64 = 3.0;

/// Estimates the share of the indexed rows that meet the equalities of one look-up. `table` is those
/// rows, if they can be sampled.
pub fn share_by_equalities(
    planner: &Planner,
    table: Option<&SampledTable>,
    design: &IndexDesign,
) -> Option<f64> {
    let mut share = 0.0;
    for keys in &design.alternatives {
        let (equalities, _) = split_off_bounds(keys);
        if equalities.is_empty() {
            return Some(1.0);
        }
        let Some(table) = table else { return Some(ASSUMED_SHARE) };
        share += share_meeting_equalities(planner, table, design.sources[0], equalities)?;
    }
    Some(share)
}

/// Estimates the share of the `rows` indexed rows that meet the bounds of one look-up. `table` is those
/// rows, if they can be sampled.
pub fn share_by_bounds(
    planner: &Planner,
    table: Option<&SampledTable>,
    design: &IndexDesign,
    rows: f64,
    outer_rows: &OuterRows,
) -> f64 {
    let Some(bounds) = design.bounds() else { return 1.0 };
    let conditions = bounds.each_ref().map(|bound| &bound.condition);
    let measured = match table {
        Some(table) => {
            let both = conditions.map(|condition| planner.draft.printer().operand(condition));
            let sql =
                table.millionths_meeting_sql(&alias_of(design.sources[0]), &both.join(" AND "));
            let sample = outer_rows.typical_rows(OUTER_ROWS_FOR_SAMPLE, 0);
            sample.average_of(&format!("({sql})"), 0.0).map(|millionths| millionths / MILLION)
        }
        None => {
            let sql = design.counting_sql(planner, conditions.into_iter().chain(&design.filter));
            let sample = outer_rows.typical_rows(OUTER_ROWS_FOR_COUNT, 0);
            let max_instructions = MAX_SCANS_FOR_COUNT * rows * SCANNED_ROW_COST;
            sample.average_of(&sql, max_instructions).map(|count| count / rows)
        }
    };
    let assumed =
        if enclose_one_value(bounds) { ASSUMED_SHARE } else { ASSUMED_SHARE_OF_UNRELATED_BOUNDS };
    measured.unwrap_or(assumed)
}

/// Estimates the share of a table's rows that meet some equalities with one outer row.
pub fn share_meeting_equalities(
    planner: &Planner,
    table: &SampledTable,
    source: SourceId,
    keys: &[Key],
) -> Option<f64> {
    let printer = planner.draft.printer();
    let own_sql: Vec<String> = keys.iter().map(|key| printer.operand(&key.own)).collect();
    let mut can_match = vec!["1".to_owned()];
    for (key, sql) in keys.iter().zip(&own_sql) {
        if !key.null_matches {
            can_match.push(format!("{sql} IS NOT NULL"));
        }
    }
    let (alias, keys_sql) = (alias_of(source), own_sql.join(", "));
    let can_match_sql = can_match.join(" AND ");
    let by_pairs = table.share_with_equal_values(&alias, &keys_sql, &can_match_sql)?;
    // Evenly spread rows have no equal keys if a table is stored in the order of those keys.
    let groups = table.group_count(&alias, &keys_sql, table.row_count()?)?;
    let by_groups = table.share_meeting(&alias, &can_match_sql)? / groups.max(1.0);
    Some(by_pairs.max(by_groups))
}

/// Estimates how much memory a copy of a table's rows would take.
pub fn estimate_bytes_of_copy(
    planner: &Planner,
    table: &SampledTable,
    design: &IndexDesign,
    columns: &[CopiedColumn],
) -> Option<f64> {
    let (printer, alias) = (planner.draft.printer(), alias_of(design.sources[0]));
    let column_of =
        |copied: &CopiedColumn| Expr::new(ExprKind::Column(copied.original.clone()), []);
    let mut values: Vec<Expr> = columns.iter().map(column_of).collect();
    let mut fixed_bytes = BYTES_PER_ENTRY;
    if let Some(bounds) = design.bounds() {
        let stored_bounds = &bounds[..IntervalLayout::of(bounds).value_count()];
        values.extend(stored_bounds.iter().map(|bound| bound.own.clone()));
        fixed_bytes += BYTES_PER_INTERVAL;
    }
    fixed_bytes += values.len() * BYTES_PER_VALUE;
    let mut lengths = Vec::new();
    for value in values.iter().map(|value| printer.operand(value)) {
        lengths.push(format!("iif(typeof({value}) IN ('text', 'blob'), octet_length({value}), 0)"));
    }
    let bytes_per_row = fixed_bytes as f64 + table.average_of(&alias, &lengths.join(" + "))?;
    let share_kept = match join_with("AND", design.filter.iter().cloned()) {
        Some(filter) => table.share_meeting(&alias, &printer.operand(&filter))?,
        None => 1.0,
    };
    Some(table.row_count()? * share_kept * bytes_per_row)
}
