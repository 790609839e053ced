//! The tool `profile_table`: for each column its NULLs, its distinct values, its range and its most
//! frequent values. SQLite does the grouping, so values compare as they do in the agent's queries.
//!
//! A table that is too large to profile whole is profiled from a sample of its rows. That profile
//! is sent as a provisional answer, and the columns' ranges are then widened to the whole table's,
//! as far as there is time.

mod ranges;
mod rows;
mod spread;

use rusqlite::types::ValueRef;
use shop_sql_messages::{
    call::CallAnswer,
    json::to_json,
    replies::{ColumnProfile, ResultCell, TableProfile},
};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{catalog::TableColumn, error::Result};
use shop_sql_syntax::names::quote_name;

use self::{
    ranges::{correct_range_of_converted_values, widen_ranges_to_whole_table},
    rows::{MAX_COMPARED_BYTES, ProfiledRows, choose_rows_to_profile},
};
use super::describe::columns_or_error_with_hint;
use crate::{
    advice::table_facts,
    context::ToolContext,
    reply::{
        cells::value_to_preview_cell,
        paging::{PageStart, describe_until_full, fullest_page, nothing_fits_error},
    },
    time_shares::{PROFILE_EXACT_RANGES, PROFILE_PAGE},
};

/// How many of a column's most frequent values its profile lists, at most.
const MAX_FREQUENT_VALUES: usize = 10;

/// Profiles one page of a table's columns, from the column at `offset` on.
pub fn profile_table(
    context: &ToolContext,
    table: &VisibleTable,
    offset: u64,
) -> Result<CallAnswer> {
    let page_deadline = PROFILE_PAGE.deadline_before(context.deadline);
    let columns = computable_columns(context, table)?;
    let rows = choose_rows_to_profile(context, table, &columns)?;
    let start = PageStart::new(offset, columns.len());
    let mut storage_by_column = table_facts::storage_by_column(context.agent_view, table)?;
    let mut profiles = describe_until_full(
        start.first_item..columns.len(),
        context.byte_budget(),
        page_deadline,
        |profile| to_json(profile).len(),
        |position| {
            let name = &columns[position].name;
            let mut profile = profile_column(context, &rows, name, rows.has_long_value[position])?;
            profile.storage = storage_by_column.remove(name);
            correct_range_of_converted_values(context, &rows, &mut profile)?;
            Ok(profile)
        },
    )?;

    let fit_page = |profiles: &[ColumnProfile]| -> Result<CallAnswer> {
        let byte_budget = context.byte_budget();
        let page = fullest_page(profiles.len(), byte_budget, |column_count| {
            to_json(&TableProfile {
                table: table.name.as_str().into(),
                database: context.attached_name().map(Into::into),
                scanned_rows: rows.row_count,
                complete: rows.is_whole_table,
                columns: profiles[..column_count].into(),
                more: start.next_page_after(column_count),
            })
        });
        Ok(page.ok_or_else(|| nothing_fits_error("column", byte_budget))?.into_answer())
    };
    if !rows.is_whole_table {
        let time = PROFILE_EXACT_RANGES.duration_before(context.deadline);
        context.send_provisional_answer(fit_page(&profiles)?, time * 2)?;
        widen_ranges_to_whole_table(context, table, &mut profiles, time);
    }
    fit_page(&profiles)
}

/// A table's visible columns, without the generated ones that cannot be computed here, each of
/// which gets a warning. Such a column needs a function that only the database's own program has.
fn computable_columns(context: &ToolContext, table: &VisibleTable) -> Result<Vec<TableColumn>> {
    let mut computable = Vec::new();
    for column in columns_or_error_with_hint(context, table)? {
        if column.generated {
            let sql =
                format!("SELECT {} FROM {}", quote_name(&column.name), quote_name(&table.name));
            if context.agent_view.compile_for_tool(&sql).is_err() {
                let name = &column.name;
                context.add_warning(format!("{name} cannot be computed here, and is left out."));
                continue;
            }
        }
        computable.push(column);
    }
    Ok(computable)
}

/// Profiles one column over the chosen rows: its NULLs, its number of distinct values, its least
/// and greatest value, and its most frequent values.
fn profile_column(
    context: &ToolContext,
    rows: &ProfiledRows,
    column_name: &str,
    has_long_value: bool,
) -> Result<ColumnProfile> {
    let sql = value_counts_sql(rows, column_name, has_long_value);
    let mut statement = context.agent_view.compile_for_tool(&sql)?;
    let mut groups = statement.raw_query();
    let mut profile = ColumnProfile { name: column_name.into(), ..ColumnProfile::default() };
    while let Some(group) = groups.next()? {
        let mut value = value_to_preview_cell(group.get_ref(0)?);
        let count = group.get::<_, i64>(1)? as u64;
        if let ValueRef::Integer(whole_length @ 1..) = group.get_ref(2)?
            && let ResultCell::TruncatedText { bytes, .. } | ResultCell::Blob { bytes, .. } =
                &mut value
        {
            *bytes = whole_length as usize;
        }
        add_value_to_profile(&mut profile, value, count);
    }
    // A value that occurs once is worth listing only where it completes a short vocabulary.
    let is_short_vocabulary = profile.distinct <= MAX_FREQUENT_VALUES as u64
        && profile.top.iter().any(|&(_, count)| count > 1);
    if !is_short_vocabulary {
        profile.top.retain(|&(_, count)| count > 1);
    }
    Ok(profile)
}

/// The SQL that gives each distinct value of a column in ascending order, with how often it occurs.
/// A third column has the whole length of a value that was too long to compare whole, and else 0.
fn value_counts_sql(rows: &ProfiledRows, column_name: &str, has_long_value: bool) -> String {
    let column = quote_name(column_name);
    let mut selected = format!("{column} AS v, 0 AS n");
    let mut grouping = "v";
    if has_long_value {
        let is_long = format!("octet_length({column}) > {MAX_COMPARED_BYTES}");
        let value = format!("iif({is_long}, substr({column}, 1, {MAX_COMPARED_BYTES}), {column})");
        selected = format!("{value} AS v, iif({is_long}, octet_length({column}), 0) AS n");
        grouping = "v, n";
    }
    let values = format!("SELECT {selected} FROM {} LIMIT {}", rows.from_clause, rows.row_count);
    format!("SELECT v, count(*), n FROM ({values}) GROUP BY {grouping} ORDER BY {grouping}")
}

/// Adds one distinct value, which occurs `count` times, to a column's profile. Values must be added
/// in ascending order.
fn add_value_to_profile(profile: &mut ColumnProfile, value: ResultCell<'static>, count: u64) {
    if value == ResultCell::Null {
        profile.nulls = count;
        return;
    }
    if profile.distinct == 0 {
        profile.min = value.clone();
    }
    profile.distinct += 1;
    let rank = profile.top.partition_point(|&(_, other_count)| other_count >= count);
    if rank < MAX_FREQUENT_VALUES {
        profile.top.insert(rank, (value.clone(), count));
        profile.top.truncate(MAX_FREQUENT_VALUES);
    }
    profile.max = value;
}
