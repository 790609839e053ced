//! Finds the least and the greatest value of a profiled column, where grouping the profiled rows
//! does not give the true ones.

use std::time::Duration;

use shop_sql_messages::replies::{ColumnEncodingKind, ColumnProfile, ResultCell};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{allowance, error::Result};
use shop_sql_syntax::names::quote_name;

use super::rows::ProfiledRows;
use crate::{
    context::ToolContext,
    reply::cells::{row_to_preview_cells, value_to_preview_cell},
};

/// The ways of storing dates and numbers in which the stored values do not sort in their true
/// order.
const STORAGE_KINDS_THAT_SORT_WRONGLY: [ColumnEncodingKind; 4] = [
    ColumnEncodingKind::DateText,
    ColumnEncodingKind::Mixed,
    ColumnEncodingKind::MixedTimes,
    ColumnEncodingKind::NumberText,
];

/// If a column's stored values do not sort in their true order, as with numbers kept as text,
/// replaces the range in its profile with the range of the converted values. If the small sample
/// behind its `storage` gave no note, a note says how many values that range leaves out.
pub fn correct_range_of_converted_values(
    context: &ToolContext,
    rows: &ProfiledRows,
    profile: &mut ColumnProfile,
) -> Result<()> {
    let Some(value) = conversion_for_sorting(profile) else { return Ok(()) };
    let sql = format!(
        "SELECT min(v), max(v), count(v) FROM (SELECT {value} AS v FROM {} LIMIT {})",
        rows.from_clause, rows.row_count
    );
    let converted_count: i64;
    (profile.min, profile.max, converted_count) =
        context.agent_view.compile_for_tool(&sql)?.query_row([], |row| {
            let cell = |index: usize| row.get_ref(index).map(value_to_preview_cell);
            Ok((cell(0)?, cell(1)?, row.get(2)?))
        })?;
    let left_out = rows.row_count.saturating_sub(profile.nulls + converted_count as u64);
    if let Some(storage) = &mut profile.storage
        && storage.note.is_none()
        && left_out > 0
    {
        let at_least = if rows.is_whole_table { "" } else { "at least " };
        storage.add_note(&format!(
            "min and max leave out {at_least}{left_out} of its values, which the conversion cannot read."
        ));
    }
    Ok(())
}

/// Gives each column's profile the least and greatest value of the whole table, as far as that can
/// be done within `time`.
///
/// Three quarters of the time go to one scan for all the columns. If that scan does not finish, the
/// last quarter is divided among queries for single columns, which are instant on an indexed
/// column.
pub fn widen_ranges_to_whole_table(
    context: &ToolContext,
    table: &VisibleTable,
    profiles: &mut [ColumnProfile],
    time: Duration,
) {
    let table_name = quote_name(&table.name);
    let values: Vec<String> = profiles.iter().map(sortable_value_sql).collect();
    let ranges: Vec<String> =
        values.iter().map(|value| format!("min({value}), max({value})")).collect();
    let sql = format!("SELECT {} FROM {table_name}", ranges.join(", "));
    if let Some(cells) = read_one_row_if_quick(context, &sql, time * 3 / 4) {
        for (profile, min_and_max) in profiles.iter_mut().zip(cells.chunks(2)) {
            set_exact_range(profile, min_and_max);
        }
        return;
    }
    let time_per_column = time / 4 / profiles.len().max(1) as u32;
    for (profile, value) in profiles.iter_mut().zip(&values) {
        let sql = format!(
            "SELECT (SELECT min({value}) FROM {table_name}), (SELECT max({value}) FROM {table_name})"
        );
        if let Some(min_and_max) = read_one_row_if_quick(context, &sql, time_per_column) {
            set_exact_range(profile, &min_and_max);
        }
    }
}

/// Puts the whole table's least and greatest value into a column's profile, and marks them as
/// exact.
fn set_exact_range(profile: &mut ColumnProfile, min_and_max: &[ResultCell<'static>]) {
    if let [min, max] = min_and_max {
        profile.min = min.clone();
        profile.max = max.clone();
        profile.exact_range = true;
    }
}

/// The cells of a query's first row, or `None` if the query fails, takes longer than `time`, or
/// loses the connection's snapshot.
fn read_one_row_if_quick(
    context: &ToolContext,
    sql: &str,
    time: Duration,
) -> Option<Vec<ResultCell<'static>>> {
    let view = context.agent_view;
    let outcome = allowance::run_with_time_limit(time, || -> Result<_> {
        Ok(view.compile_for_tool(sql)?.query_row([], row_to_preview_cells)?)
    });
    match outcome {
        Ok(cells) if view.is_in_transaction() => Some(cells),
        _ => None,
    }
}

/// The SQL expression for a column's values in a form that sorts in their true order: a conversion
/// if one is needed, and otherwise the column's quoted name.
fn sortable_value_sql(profile: &ColumnProfile) -> String {
    conversion_for_sorting(profile).unwrap_or_else(|| quote_name(&profile.name))
}

/// The SQL expression that converts a column's values so that they sort in their true order.
/// Returns `None` if they already do, or if no conversion is known.
fn conversion_for_sorting(profile: &ColumnProfile) -> Option<String> {
    let storage = profile.storage.as_ref()?;
    if !STORAGE_KINDS_THAT_SORT_WRONGLY.contains(&storage.kind) {
        return None;
    }
    storage.sql.clone()
}
