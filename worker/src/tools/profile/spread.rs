//! Picks a sample of rows from all over a table that is too large to read whole. Which rows are
//! picked depends only on what the agent may see.

use std::time::Duration;

use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{
    allowance,
    catalog::TableColumn,
    error::{Error, Result},
    functions::EVERY_NTH,
    sampling::TableSampler,
};
use shop_sql_syntax::names::quote_name;

use crate::context::ToolContext;

/// The largest `n` for which a sample is taken by scanning the table and keeping every n-th row.
/// Such a sample is the most even, but with a larger `n` the scan is too slow.
const MAX_SCAN_STRIDE: u64 = 12;
/// How many runs of consecutive keys make up the sample of a table that is too large to scan.
const SAMPLED_KEY_RUNS: u64 = 500;

/// The SQL that follows `FROM` in a query for about `wanted_rows` rows from all over a table. Each
/// query that prepares it may take `time_per_query`. Returns `None` if the table is too slow even
/// to be measured. `all_rows` is the SQL for all the rows, which ends in a `WHERE` clause.
pub fn spread_sample_from_clause(
    context: &ToolContext,
    table: &VisibleTable,
    columns: &[TableColumn],
    all_rows: &str,
    wanted_rows: u64,
    time_per_query: Duration,
) -> Result<Option<String>> {
    let mut every_nth_row = None;
    if let Some(row_count) = count_rows_if_quick(context, table, time_per_query)? {
        let stride = row_count.div_ceil(wanted_rows.max(1));
        let stride_to_use = next_stride_without_small_factor(stride);
        every_nth_row = Some(format!("{all_rows} AND {EVERY_NTH}({stride_to_use})"));
        if stride <= MAX_SCAN_STRIDE {
            return Ok(every_nth_row);
        }
    }
    match key_runs_condition(context, table, columns, wanted_rows, time_per_query) {
        Some(condition) => Ok(Some(format!("{all_rows} AND {condition}"))),
        None => Ok(every_nth_row),
    }
}

/// The number of a table's visible rows, or `None` if counting them fails or takes longer than
/// `time`.
fn count_rows_if_quick(
    context: &ToolContext,
    table: &VisibleTable,
    time: Duration,
) -> Result<Option<u64>> {
    let view = context.agent_view;
    let sql = format!("SELECT count(*) FROM {}", quote_name(&table.name));
    let outcome = allowance::run_with_time_limit(time, || -> Result<i64> {
        Ok(view.compile_for_tool(&sql)?.query_row([], |row| row.get(0))?)
    });
    match outcome {
        Ok(count) => Ok(Some(count as u64)),
        Err(Error::AllowanceSpent | Error::Failed(_)) if view.is_in_transaction() => Ok(None),
        Err(error) => Err(error),
    }
}

/// A SQL condition that picks about `wanted_rows` rows, as runs of consecutive integer keys that
/// are evenly spaced over the key's range. Returns `None` if the table has no usable integer key,
/// or if its range is not found within `time`.
fn key_runs_condition(
    context: &ToolContext,
    table: &VisibleTable,
    columns: &[TableColumn],
    wanted_rows: u64,
    time: Duration,
) -> Option<String> {
    let view = context.agent_view;
    let name = quote_name(&table.name);
    let key = view.quoted_rowid_name(table, columns)?;
    let sampler = TableSampler {
        compile: &|sql| view.compile_for_tool(sql),
        table: &name,
        rowid_sql: Some(&key),
    };
    let run_ends = allowance::run_with_time_limit(time, || {
        sampler.rowid_range_ends(SAMPLED_KEY_RUNS as usize)
    })
    .ok()?;
    let run_ends: Vec<String> = run_ends.iter().map(|end| format!("({end})")).collect();
    let run_ends = run_ends.join(", ");
    let last_key_of_run =
        format!("SELECT {key} FROM {name} WHERE {key} <= ends.column1 ORDER BY {key} DESC LIMIT 1");
    let keys_before_last = (wanted_rows / SAMPLED_KEY_RUNS).max(1) - 1;
    Some(format!(
        "{key} IN (SELECT picked.{key} FROM (VALUES {run_ends}) AS ends CROSS JOIN {name} AS picked \
         ON picked.{key} BETWEEN ({last_key_of_run}) - {keys_before_last} AND ({last_key_of_run}))"
    ))
}

/// The first number from `stride` on that 2, 3 and 5 do not divide. Data often repeats every 2, 10
/// or 24 rows, and a stride that shared a factor with that period would see only one phase of it.
fn next_stride_without_small_factor(mut stride: u64) -> u64 {
    while stride > 1 && [2, 3, 5].iter().any(|&factor| stride.is_multiple_of(factor)) {
        stride += 1;
    }
    stride
}
