//! Estimates how long SQLite's plan for an inner join of stored tables takes.
//!
//! SQLite guesses that every condition keeps few rows, and that all rows cost the same. Here the
//! conditions are tried on samples, and a row that is far from the last one costs more. The unit is
//! about a nanosecond, but only the ratio of two costs is used.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_syntax::tree::{ColumnRef, Expr, SourceId};

use crate::{
    comparison::is_rowid,
    editing::{join_with, reads_only, sides_of_equality},
    planner::Planner,
    sampling::SampledTable,
    steps::{Access, Loop, Plan, alias_of},
};

/// The cost of the next row in a scan of a table.
const SCANNED_ROW: f64 = 60.0;
/// The cost of the next entry in an index.
const INDEX_ENTRY: f64 = 30.0;
/// The cost of a look-up that lands next to the one before it.
const NEARBY_LOOK_UP: f64 = 100.0;
/// The cost of each row of a table when SQLite builds an automatic index on it.
const AUTOMATIC_INDEX_ROW: f64 = 200.0;
/// The share of the rows that a condition is taken to keep if no sampled row meets it.
const MIN_SHARE_KEPT: f64 = 0.0015;

/// Returns the cost of a look-up at any place in a table of this many rows. It grows as the table
/// outgrows the processor's caches.
fn scattered_look_up(table_rows: f64) -> f64 {
    if table_rows < 30_000.0 {
        150.0
    } else if table_rows < 300_000.0 {
        350.0
    } else {
        700.0
    }
}

/// The tables of one join, with their estimated sizes.
pub struct JoinedTables<'a> {
    pub planner: &'a Planner<'a>,
    pub tables: BTreeMap<SourceId, (SampledTable<'a>, f64)>,
}

/// What one loop does for each row of the loops around it.
struct LoopEstimate {
    cost: f64,
    /// How many rows it gives that meet their table's own conditions.
    rows: f64,
    /// Whether, over the whole join, it visits its table in the order of the rowids.
    is_in_rowid_order: bool,
}

impl JoinedTables<'_> {
    /// Estimates the cost of a plan that applies `conditions`. Returns `None` for a plan that does
    /// anything but one loop for each table.
    pub fn cost_of(&self, plan: &Plan, conditions: &[Expr]) -> Option<f64> {
        let loops: Vec<&Loop> =
            plan.loops.iter().filter(|found| found.is_outermost_query).collect();
        if loops.len() != self.tables.len() {
            return None;
        }
        let mut read_in_order = BTreeSet::new();
        let mut outer_rows = 1.0;
        let mut cost = 0.0;
        for (position, table_loop) in loops.into_iter().enumerate() {
            let source = table_loop.source;
            let &(_, table_rows) = self.tables.get(&source)?;
            let mut estimate = if self.is_look_up_by_join(table_loop, conditions) {
                self.estimate_look_up(table_loop, conditions, &read_in_order)?
            } else {
                self.estimate_range(table_loop, conditions, position == 0)?
            };
            if table_loop.access == Access::AutomaticIndex {
                cost += table_rows * AUTOMATIC_INDEX_ROW;
            } else if plan.bloom_filtered.contains(&source) {
                cost += table_rows * SCANNED_ROW;
                estimate.cost =
                    INDEX_ENTRY + estimate.cost * self.share_kept(source, conditions)?;
            }
            cost += outer_rows * estimate.cost;
            outer_rows *= estimate.rows;
            if estimate.is_in_rowid_order {
                read_in_order.insert(source);
            }
        }
        Some(cost)
    }

    /// Estimates the share of a table's rows that meet those of `conditions` that read only it.
    pub fn share_kept<'e>(
        &self,
        source: SourceId,
        conditions: impl IntoIterator<Item = &'e Expr>,
    ) -> Option<f64> {
        let own = conditions.into_iter().filter(|condition| reads_only(condition, source));
        let Some(all) = join_with("AND", own.cloned()) else { return Some(1.0) };
        let condition_sql = self.planner.draft.printer().operand(&all);
        let share = self.tables[&source].0.share_meeting(&alias_of(source), &condition_sql)?;
        Some(share.max(MIN_SHARE_KEPT))
    }

    /// Returns whether a loop finds its rows by a value from another table.
    fn is_look_up_by_join(&self, table_loop: &Loop, conditions: &[Expr]) -> bool {
        let is_given_by_own_condition = |key: &String| {
            conditions.iter().any(|condition| {
                reads_only(condition, table_loop.source)
                    && condition.columns().any(|column| self.is_key(column, key))
            })
        };
        !table_loop.key_columns.iter().all(is_given_by_own_condition)
    }

    /// Returns whether `column` is the one that a plan calls `key`.
    fn is_key(&self, column: &ColumnRef, key: &str) -> bool {
        column.written.name.eq_ignore_ascii_case(key)
            || key == "rowid" && is_rowid(self.planner, column)
    }

    /// Estimates a loop that reads a whole table, or the part that the table's own conditions select.
    fn estimate_range(
        &self,
        table_loop: &Loop,
        conditions: &[Expr],
        is_first: bool,
    ) -> Option<LoopEstimate> {
        let source = table_loop.source;
        let table_rows = self.tables[&source].1;
        let on_keys = conditions.iter().filter(|condition| {
            condition
                .columns()
                .all(|column| table_loop.key_columns.iter().any(|key| self.is_key(column, key)))
        });
        let visited_rows = table_rows * self.share_kept(source, on_keys)?;
        let (row_cost, is_clustered) = self.cost_of_each_row(table_loop)?;
        Some(LoopEstimate {
            cost: visited_rows * row_cost,
            rows: table_rows * self.share_kept(source, conditions)?,
            is_in_rowid_order: is_first && is_clustered,
        })
    }

    /// Estimates a loop that finds its rows by a value from another table.
    fn estimate_look_up(
        &self,
        table_loop: &Loop,
        conditions: &[Expr],
        read_in_order: &BTreeSet<SourceId>,
    ) -> Option<LoopEstimate> {
        let source = table_loop.source;
        let (table, table_rows) = &self.tables[&source];
        let keys_ascend = conditions.iter().flat_map(sides_of_equality).any(|(own, other)| {
            let (Some(own), Some(other)) = (own.as_column(), other.as_column()) else {
                return false;
            };
            own.source == source
                && self.is_key(own, &table_loop.key_columns[0])
                && read_in_order.contains(&other.source)
                && self.tables[&other.source].0.ascends_by(&other.written.name)
        });
        let look_up = if keys_ascend { NEARBY_LOOK_UP } else { scattered_look_up(*table_rows) };
        let (row_cost, is_clustered) = self.cost_of_each_row(table_loop)?;
        let (found_rows, cost) = match &table_loop.access {
            Access::Table => (1.0, look_up),
            Access::Index { name, .. } => {
                let found_rows = table.rows_per_key(name, &table_loop.key_columns)?;
                (found_rows, look_up + found_rows * row_cost)
            }
            Access::AutomaticIndex | Access::Other => return None,
        };
        Some(LoopEstimate {
            cost,
            rows: found_rows * self.share_kept(source, conditions)?,
            is_in_rowid_order: keys_ascend && is_clustered,
        })
    }

    /// Returns the cost of each further row of a loop, and whether its rows lie side by side.
    fn cost_of_each_row(&self, table_loop: &Loop) -> Option<(f64, bool)> {
        let (table, table_rows) = &self.tables[&table_loop.source];
        match &table_loop.access {
            Access::Table => Some((SCANNED_ROW, true)),
            Access::AutomaticIndex | Access::Index { is_covering: true, .. } => {
                Some((INDEX_ENTRY, false))
            }
            Access::Index { name, .. } if table.is_clustered_by(name)? => {
                Some((NEARBY_LOOK_UP, true))
            }
            Access::Index { .. } => Some((scattered_look_up(*table_rows), false)),
            Access::Other => None,
        }
    }
}
