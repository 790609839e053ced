//! Sets a connection up for live hiding: creates the stand-ins and the filtering tables, and
//! narrows what the agent may read.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use shop_sql_rules::plan::{
    Exposure, PlanEntry, PlannedDatabase, RuleResolver, VisibilityPlan, VisibleTableSql,
    reserved_name_for, stand_in_views,
};
use shop_sql_sqlite::{
    catalog::{IndexOrigin, ObjectKind},
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::names::quote_name;

use crate::{
    filtering_table::{FilteringTable, register_filtering_table},
    filtering_tables::FilteringTables,
    unsafe_lists::UnsafeListFinder,
};

/// The number of rows that SQLite itself assumes for a table that was never analysed.
const ROWS_OF_UNANALYSED_TABLE: f64 = 1_048_576.0;
/// The smallest row count that SQLite's planner is told for a table with a row filter, so that
/// plans do not tell of withheld rows.
const MIN_ROW_ESTIMATE_UNDER_FILTER: f64 = 1024.0;
/// The most columns that a restricted table may have and still be read without a filtering table.
/// With more, SQLite's automatic index holds unused columns too, and sorts by them.
const MAX_COLUMNS_WITHOUT_FILTERING_TABLE: usize = 63;

/// Makes the agent's SQL on this connection see only what the plan shows. The connection must have
/// the file under the reserved schema name. Returns the filtering tables, which must be told of
/// each statement and of the end of each call.
pub fn enforce_live_hiding(planned: &mut PlannedDatabase) -> Result<FilteringTables> {
    let filtered_names = create_stand_ins(planned)?;
    let may_meet_unsafe_list = Rc::default();
    let filtering_tables = FilteringTables {
        filtering_tables: create_filtering_tables(planned, &filtered_names, &may_meet_unsafe_list)?,
        unsafe_list_finder: UnsafeListFinder::for_plan(&planned.plan),
        may_meet_unsafe_list,
    };
    // Until the agent's first statement, the filtering tables go by what the rules alone contain.
    filtering_tables.prepare_for_statement("SELECT 1");

    let readable = directly_readable_tables(&planned.plan, &filtered_names);
    let mut denied_functions = planned.policy.access.deny_functions.clone();
    denied_functions
        .extend(planned.plan.functions_that_could_leak().iter().map(|&name| name.into()));
    planned.connection.install_authorizer(readable, denied_functions)?;
    Ok(filtering_tables)
}

/// Puts a temporary view in front of each table and view that is not shown whole. Returns the names
/// of those whose temporary view reads a filtering table.
fn create_stand_ins(planned: &PlannedDatabase) -> Result<HashSet<String>> {
    let mut filtered_names = HashSet::new();
    let views = stand_in_views(&planned.plan, |entry| {
        let mut source = entry.source_before_rules();
        if needs_filtering_table(entry, planned.resolver())? {
            filtered_names.insert(entry.name.clone());
            source = quote_name(&reserved_name_for(&entry.name));
        }
        let mut columns = Vec::new();
        if let Some(restriction) = entry.restriction() {
            columns.extend(restriction.shown_columns().map(|(name, _)| quote_name(name)));
        }
        Ok(Some(format!("AS SELECT {} FROM {source}", columns.join(", "))))
    })?;
    planned.connection.set_temporary_views(&views)?;
    Ok(filtered_names)
}

/// Whether a restricted table or view must be read through a filtering table. A plain view is
/// faster, and it is enough for a table that only has hidden columns, if SQLite has no way to walk
/// the rows in the order of those columns.
fn needs_filtering_table(entry: &PlanEntry, resolver: RuleResolver) -> Result<bool> {
    let Some(restriction) = entry.restriction() else { return Ok(true) };
    let has_mask_or_filter = restriction.masks_and_filter().count() > 0;
    if entry.kind != ObjectKind::Table
        || has_mask_or_filter
        || restriction.columns.len() > MAX_COLUMNS_WITHOUT_FILTERING_TABLE
    {
        return Ok(true);
    }
    let shape = VisibleTableSql::for_entry(entry, resolver)?;
    for index in &shape.indexes {
        let is_the_table_itself = shape.without_rowid && index.origin == IndexOrigin::PrimaryKey;
        // Even an index of hidden columns alone counts, since SQLite walks it for an ORDER BY that
        // names the rowid.
        if !is_the_table_itself && !shape.is_index_visible(index) {
            return Ok(true);
        }
    }
    Ok(shape.is_sorted_by_values)
}

/// Registers a filtering table for each table and view in `filtered_names`. All the filtering
/// tables share the flag `may_meet_unsafe_list`.
fn create_filtering_tables(
    planned: &PlannedDatabase,
    filtered_names: &HashSet<String>,
    may_meet_unsafe_list: &Rc<Cell<bool>>,
) -> Result<Vec<Rc<FilteringTable>>> {
    let mut filtering_tables = Vec::new();
    if filtered_names.is_empty() {
        return Ok(filtering_tables);
    }
    let analysed_rows = planned.connection.row_counts_from_analyze()?;
    // A join index may take a third of the worker's memory, and its offsets have 32 bits.
    let max_join_index_bytes =
        planned.policy.limits.memory_bytes().min(u32::MAX.into()) as usize / 3;
    // A view's shape needs the filtering tables of what the view reads, and those come earlier in
    // this order.
    for entry in planned.plan.shown_entries().filter(|entry| filtered_names.contains(&entry.name)) {
        // A view that cannot be read gets no filtering table, and so it is simply missing.
        let Ok(shape) = catch_sql_error(VisibleTableSql::for_entry(entry, planned.resolver()))?
        else {
            continue;
        };
        let rows = row_estimate_for_planner(&shape, &analysed_rows);
        let filtering_table =
            FilteringTable::new(shape, rows, max_join_index_bytes, Rc::clone(may_meet_unsafe_list));
        let filtering_table = Rc::new(filtering_table);
        register_filtering_table(&planned.connection, Rc::clone(&filtering_table))?;
        filtering_tables.push(filtering_table);
    }
    Ok(filtering_tables)
}

/// The number of rows that SQLite's planner is told that a filtering table has. Under a row filter
/// it is rounded to a power of two, since it counts withheld rows too. `analysed_rows` has the
/// database's statistics, by lower-case table name.
fn row_estimate_for_planner(shape: &VisibleTableSql, analysed_rows: &HashMap<String, f64>) -> f64 {
    let analysed = analysed_rows.get(&shape.name.to_ascii_lowercase());
    let rows = analysed.copied().unwrap_or(ROWS_OF_UNANALYSED_TABLE).max(1.0);
    if shape.row_filter.is_none() {
        return rows;
    }
    rows.max(MIN_ROW_ESTIMATE_UNDER_FILTER).log2().round().exp2()
}

/// The lower-case names of the real tables that the authorizer must let the agent's statements
/// read: those that are shown without a filtering table, and the internal ones.
fn directly_readable_tables(
    plan: &VisibilityPlan,
    filtered_names: &HashSet<String>,
) -> HashSet<String> {
    let mut readable = HashSet::new();
    for entry in plan.entries() {
        let is_shown_table = matches!(entry.exposure, Exposure::Whole | Exposure::Restricted(_));
        let is_shown_without_filtering_table =
            is_shown_table && !filtered_names.contains(&entry.name);
        // A virtual table reads its shadow tables itself, during the agent's statement.
        if is_shown_without_filtering_table || entry.kind.is_internal() {
            readable.insert(entry.name.to_ascii_lowercase());
        }
    }
    readable
}
