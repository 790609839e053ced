//! Chooses the rows from which a table is profiled: all of them if that is quick and fits in
//! memory, and otherwise a sample.

use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{
    allowance,
    catalog::{ObjectKind, TableColumn},
    error::{Error, Result},
};
use shop_sql_syntax::names::quote_name;

use super::spread::spread_sample_from_clause;
use crate::{
    advice::samples::table_scan_sql, context::ToolContext, time_shares::PICKING_PROFILED_ROWS,
};

/// The most cells, that is rows times columns, that one profile covers. Grouping so many takes
/// about a second.
const MAX_PROFILED_CELLS: usize = 2_000_000;
/// The most bytes of a value that a profile compares. A longer value is told from others by this
/// much of its start, and by its length.
pub const MAX_COMPARED_BYTES: usize = 1 << 20;
/// The values of one profiled column may take the worker's memory limit divided by this number.
const COLUMN_MEMORY_DIVISOR: usize = 8;
/// The bytes that SQLite is taken to need for each row that it sorts, besides the row's value.
const SORT_OVERHEAD_BYTES_PER_ROW: usize = 16;
/// A sample from all over a table aims at this percentage of the rows that can be profiled. It is a
/// little less than all, so that the sample's last rows are reached.
const SPREAD_SAMPLE_TARGET_PERCENT: u64 = 90;
/// A sample from all over a table is used only if it has at least this percentage of the rows that
/// could be read from the table's start. Otherwise those first rows are profiled.
const SPREAD_SAMPLE_MIN_PERCENT: u64 = 5;
/// How many more columns a profile's queries name than the table's listed indexes have. This covers
/// the rowid, and the indexes that a sealed copy adds.
const COLUMNS_NAMED_BEYOND_INDEXES: usize = 64;

/// The rows of a table from which its profile is computed.
pub struct ProfiledRows {
    /// The SQL that follows `FROM` in a query for these rows.
    pub from_clause: String,
    /// How many rows are profiled, counted from the first that `from_clause` gives.
    pub row_count: u64,
    /// Whether these are all the table's visible rows.
    pub is_whole_table: bool,
    /// For each column, whether one of its values is longer than `MAX_COMPARED_BYTES`.
    pub has_long_value: Vec<bool>,
}

/// Chooses the rows from which to profile a table: all of them if possible, or else a sample from
/// all over the table, or else as many of its first rows as possible.
pub fn choose_rows_to_profile(
    context: &ToolContext,
    table: &VisibleTable,
    columns: &[TableColumn],
) -> Result<ProfiledRows> {
    let all_rows =
        table_scan_sql(&quote_name(&table.name), &columns_to_name(context, table, columns)?);
    let first_rows = take_rows_within_limits(context, all_rows.clone(), columns)?;
    if first_rows.is_whole_table {
        return Ok(first_rows);
    }
    let wanted_rows = first_rows.row_count * SPREAD_SAMPLE_TARGET_PERCENT / 100;
    let time = PICKING_PROFILED_ROWS.duration_before(context.deadline);
    let Some(from_clause) =
        spread_sample_from_clause(context, table, columns, &all_rows, wanted_rows, time)?
    else {
        return Ok(first_rows);
    };
    let sample = take_rows_within_limits(context, from_clause, columns)?;
    if sample.row_count * 100 < first_rows.row_count * SPREAD_SAMPLE_MIN_PERCENT {
        return Ok(first_rows);
    }
    Ok(ProfiledRows { is_whole_table: false, ..sample })
}

/// The columns that each query of a profile names, so that SQLite reads the table itself and no
/// index. More columns than all the indexes have are enough, and naming all of a wide table's in the
/// query for each would take time that grows with their number squared.
fn columns_to_name(
    context: &ToolContext,
    table: &VisibleTable,
    columns: &[TableColumn],
) -> Result<Vec<TableColumn>> {
    if table.kind != ObjectKind::Table || columns.len() <= COLUMNS_NAMED_BEYOND_INDEXES {
        return Ok(columns.to_vec());
    }
    let indexes = context.agent_view.indexes(table)?;
    let indexed: usize = indexes.iter().map(|index| index.columns.len()).sum();
    let stored = columns.iter().filter(|column| !column.generated);
    Ok(stored.take(indexed + COLUMNS_NAMED_BEYOND_INDEXES).cloned().collect())
}

/// Finds how many of the rows that `from_clause` gives can be profiled quickly and within memory.
/// The result's `is_whole_table` says whether that is all of those rows.
fn take_rows_within_limits(
    context: &ToolContext,
    from_clause: String,
    columns: &[TableColumn],
) -> Result<ProfiledRows> {
    // Asking only for a value's length does not make SQLite read a long value.
    let lengths: Vec<String> = columns
        .iter()
        .map(|column| format!("octet_length({})", quote_name(&column.name)))
        .collect();
    let sql = format!("SELECT {} FROM {from_clause}", lengths.join(", "));
    let mut statement = context.agent_view.compile_for_tool(&sql)?;
    let max_rows = (MAX_PROFILED_CELLS / columns.len().max(1)) as u64;
    let max_bytes = context.policy.limits.memory_bytes() as usize / COLUMN_MEMORY_DIVISOR;
    let mut rows = ProfiledRows {
        from_clause,
        row_count: 0,
        is_whole_table: false,
        has_long_value: vec![false; columns.len()],
    };
    let mut cursor = statement.raw_query();
    let mut bytes = 0;
    let time = PICKING_PROFILED_ROWS.duration_before(context.deadline) * 2;
    let outcome = allowance::run_with_time_limit(time, || {
        loop {
            let Some(lengths) = cursor.next()? else {
                rows.is_whole_table = true;
                return Ok(());
            };
            if rows.row_count == max_rows || bytes > max_bytes || allowance::is_allowance_spent() {
                return Ok(());
            }
            rows.row_count += 1;
            // Columns are sorted one at a time, so the longest value bounds what a row costs.
            let mut longest = 0;
            for position in 0..columns.len() {
                let length = lengths.get_ref(position)?.as_i64().unwrap_or(0) as usize;
                if length > MAX_COMPARED_BYTES {
                    rows.has_long_value[position] = true;
                }
                longest = longest.max(length.min(MAX_COMPARED_BYTES));
            }
            bytes += SORT_OVERHEAD_BYTES_PER_ROW + longest;
        }
    });
    match outcome {
        Ok(()) | Err(Error::AllowanceSpent) => Ok(rows),
        Err(error) => Err(error),
    }
}
