//! Joins by a private index where SQLite's own index would be slow to build or to walk.
//!
//! That changes the order of the rows, which is why only rows that go into `grouping` are joined so.

use shop_sql_syntax::tree::{QueryId, SourceId};

use super::{
    building::{IndexBuilder, look_up_in_copy},
    copying::columns_to_copy,
    design::IndexDesign,
    key_choice::key_choices,
    keys::KeyFinder,
    payoff::{SafeForms, keep_if_it_pays},
    sizes::estimate_bytes_of_copy,
};
use crate::{
    editing::keeps_unmatched_right_rows,
    failure::can_fail_or_reads_failing_result,
    join_order::rows_sql_as_written,
    outer_rows::is_outer_loop,
    planner::{Choice, Planner},
    sampling::SampledTable,
    source_rows::estimate_rows_of_source,
    steps::{Access, Loop, Plan},
};

/// SQLite's automatic index on fewer rows than this is quick enough.
const MIN_ROWS_OF_AUTOMATIC_INDEX: f64 = 20_000.0;
/// A table with fewer rows than this stays in the processor's caches, so a walk of its index is quick.
const MIN_ROWS_OF_WALKED_TABLE: f64 = 100_000.0;
/// A copy is quicker than a stored index if the join visits at least this share of the table's rows.
const MIN_VISITED_SHARE: f64 = 0.3;
/// The most work, in ticks, for counting the outer rows.
const MAX_COUNTING_TICKS: u64 = 1500;

/// Designs a copy for each table of a grouped arm that is better joined through one. `plan` is
/// SQLite's plan for the arm.
pub fn design_hash_joins(
    planner: &Planner,
    query: QueryId,
    arm_position: usize,
    plan: &Plan,
) -> Vec<IndexDesign> {
    let tree = &planner.draft.tree;
    let arm = &tree.queries[query].arms[arm_position];
    let can_fail = arm.conditions().any(|part| can_fail_or_reads_failing_result(tree, part));
    let is_unwanted = matches!(
        planner.options.choice,
        Choice::ByShape | Choice::Forced { prefers_copies: false }
    );
    if can_fail || is_unwanted || arm.from.iter().any(keeps_unmatched_right_rows) {
        return Vec::new();
    }
    let sources = arm.from.iter().map(|join| join.source);
    sources
        .filter_map(|source| design_hash_join(planner, query, arm_position, plan, source))
        .collect()
}

fn design_hash_join(
    planner: &Planner,
    query: QueryId,
    arm_position: usize,
    plan: &Plan,
    source: SourceId,
) -> Option<IndexDesign> {
    planner.draft.stored_table(source)?;
    let table_loop = &plan.loops[plan.position_of(source)?];
    let is_by_rowid = table_loop.access == Access::Table && !table_loop.is_open_range;
    if is_by_rowid || table_loop.is_full_scan() || planner.draft.indexed_sources.contains(&source) {
        return None;
    }
    let is_outer = |other: SourceId| is_outer_loop(planner, plan, other, source);
    let finder = KeyFinder { planner, sources: &[source], is_outer: &is_outer };
    let arm = &planner.draft.tree.queries[query].arms[arm_position];
    key_choices(&finder, arm).into_iter().find_map(|keys| {
        let mut design = IndexDesign::find(&finder, keys, query, arm_position, &table_loop.access)?;
        design.copied_columns = Some(columns_to_copy(planner, &design)?);
        if design.bounds().is_some() {
            keep_if_bounds_pay(planner, plan, design, table_loop)
        } else {
            keep_if_hashing_pays(planner, plan, design, table_loop)
        }
    })
}

/// Keeps a copy that has bounds if SQLite's loop reads many rows outside them.
fn keep_if_bounds_pay(
    planner: &Planner,
    plan: &Plan,
    mut design: IndexDesign,
    table_loop: &Loop,
) -> Option<IndexDesign> {
    if design.is_served_by(&planner.draft.tree, table_loop) {
        return None;
    }
    if planner.is_forced() {
        return Some(design);
    }
    let forms = SafeForms {
        table: planner.sampled_table(table_loop.source),
        can_hold_rowids: false,
        copied_columns: design.copied_columns.take(),
        is_filled_alike: false,
    };
    let outer_rows = design.find_outer_rows(planner, plan)?;
    keep_if_it_pays(planner, plan, design, forms, table_loop, &outer_rows)
}

/// Keeps a copy that has only equalities if SQLite's index would be slow to build or to walk.
fn keep_if_hashing_pays(
    planner: &Planner,
    plan: &Plan,
    design: IndexDesign,
    table_loop: &Loop,
) -> Option<IndexDesign> {
    let is_slow_index = matches!(
        table_loop.access,
        Access::AutomaticIndex | Access::Index { is_covering: false, .. }
    );
    if !is_slow_index {
        return None;
    }
    if planner.is_forced() {
        return Some(design);
    }
    let table = planner.sampled_table(table_loop.source);
    let rows = estimate_rows_of_source(planner, table_loop.source)?;
    let pays = match (&table_loop.access, &table) {
        (Access::AutomaticIndex, _) => rows >= MIN_ROWS_OF_AUTOMATIC_INDEX,
        (Access::Index { name, .. }, Some(table)) if rows >= MIN_ROWS_OF_WALKED_TABLE => {
            let rows_per_key = table.rows_per_key(name, &table_loop.key_columns)?;
            let needed_outer_rows = (rows * MIN_VISITED_SHARE / rows_per_key.max(1.0)) as u64;
            !table.is_clustered_by(name)?
                && has_outer_rows(planner, plan, &design, needed_outer_rows)?
        }
        _ => false,
    };
    let copied_columns = design.copied_columns.as_deref()?;
    let fits = |table: SampledTable| {
        estimate_bytes_of_copy(planner, &table, &design, copied_columns)
            .is_some_and(|bytes| bytes <= planner.bytes_left as f64 / 2.0)
    };
    (pays && table.is_none_or(fits)).then_some(design)
}

/// Returns whether the loops around a table give at least `needed` rows.
fn has_outer_rows(
    planner: &Planner,
    plan: &Plan,
    design: &IndexDesign,
    needed: u64,
) -> Option<bool> {
    let counted = design.find_outer_rows(planner, plan)?.count(needed, MAX_COUNTING_TICKS)?;
    Some(counted.rows >= needed)
}

/// Builds the copies for one arm, and writes `FROM` and `WHERE` clauses that read them. The draft stays
/// as it is, since the arm must keep SQLite's order of rows if its grouping fails.
pub fn rows_sql_with_hash_joins(planner: &mut Planner, designs: &[IndexDesign]) -> String {
    let mut arm = designs[0].arm(planner).clone();
    let mut builder = IndexBuilder::default();
    let mut copies = Vec::new();
    for design in designs {
        if let Some(table) = builder.build(planner, design, &design.alternatives[0]) {
            look_up_in_copy(planner, &mut arm, design);
            copies.push((design.sources[0], table));
        }
    }
    let earlier_count = planner.draft.replaced_sources.len();
    planner.draft.replaced_sources.extend(copies);
    let rows_sql = rows_sql_as_written(&planner.draft, &arm);
    planner.draft.replaced_sources.truncate(earlier_count);
    rows_sql
}
