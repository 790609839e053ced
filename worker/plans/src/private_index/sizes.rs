//! Estimates the sizes that decide whether an index pays, and whether it fits in memory.

use shop_sql_syntax::tree::{Expr, ExprKind};

use super::{
    design::{CopiedColumn, IndexDesign},
    index::BYTES_PER_ENTRY,
};
use crate::{
    editing::join_with, planner::Planner, row_store::BYTES_PER_VALUE, sampling::SampledTable,
    steps::alias_of,
};

/// Estimates the share of a table's rows that one look-up finds.
pub fn share_per_look_up(
    planner: &Planner,
    table: &SampledTable,
    design: &IndexDesign,
) -> Option<f64> {
    let printer = planner.draft.printer();
    let mut share = 0.0;
    for keys in &design.alternatives {
        let own_sql: Vec<String> = keys.iter().map(|key| printer.operand(&key.own)).collect();
        let mut can_match = vec!["1".to_owned()];
        for (key, sql) in keys.iter().zip(&own_sql) {
            if !key.null_matches {
                can_match.push(format!("{sql} IS NOT NULL"));
            }
        }
        let (alias, keys_sql) = (alias_of(design.sources[0]), own_sql.join(", "));
        let can_match_sql = can_match.join(" AND ");
        let by_pairs = table.share_with_equal_values(&alias, &keys_sql, &can_match_sql)?;
        // Evenly spread rows have no equal keys if a table is stored in the order of those keys.
        let groups = table.group_count(&alias, &keys_sql, table.row_count()?)?;
        let by_groups = table.share_meeting(&alias, &can_match_sql)? / groups.max(1.0);
        share += by_pairs.max(by_groups);
    }
    Some(share)
}

/// Estimates how much memory a copy of a table's rows would take.
pub fn estimate_bytes_of_copy(
    planner: &Planner,
    table: &SampledTable,
    design: &IndexDesign,
    columns: &[CopiedColumn],
) -> Option<f64> {
    let (printer, alias) = (planner.draft.printer(), alias_of(design.sources[0]));
    let mut lengths = Vec::new();
    for copied in columns {
        let column = printer.operand(&Expr::new(ExprKind::Column(copied.original.clone()), []));
        lengths
            .push(format!("iif(typeof({column}) IN ('text', 'blob'), octet_length({column}), 0)"));
    }
    let fixed_bytes = BYTES_PER_ENTRY + columns.len() * BYTES_PER_VALUE;
    let bytes_per_row = fixed_bytes as f64 + table.average_of(&alias, &lengths.join(" + "))?;
    let share_kept = match join_with("AND", design.filter.iter().cloned()) {
        Some(filter) => table.share_meeting(&alias, &printer.operand(&filter))?,
        None => 1.0,
    };
    Some(table.row_count()? * share_kept * bytes_per_row)
}
