//! The command `profile`, which prints statistics for each column of a table.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{ColumnProfile, Profile};
use shop_sql_syntax::names::in_database;

use super::{cells::cell_as_text, tool_calls::fetch_all_pages, wording::describe_column_encoding};
use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, inert::inert, table::Table},
};

/// Runs the command `profile`, and returns a text table with one line of statistics for each column
/// of the table `table_name`.
pub async fn run_profile_command(calls: &Calls, table_name: &str) -> Result<Printed, String> {
    let arguments = json!({ "table": table_name });
    let pages = fetch_all_pages::<Profile>(calls, Tool::ProfileTable, arguments).await?.pages;

    let mut table = Table::new(["column", "nulls", "distinct", "min", "max", "most frequent"]);
    table.align_right(1);
    table.align_right(2);
    let mut remarks = Vec::new();
    for column in pages.iter().flat_map(|page| page.columns.iter()) {
        if let Some(encoding) = &column.storage {
            let remark = format!("{} is {}", column.name, describe_column_encoding(encoding));
            remarks.push(inert(&remark));
        }
        table.row([
            column.name.clone(),
            column.nulls.to_string(),
            column.distinct.to_string(),
            cell_as_text(&column.min),
            cell_as_text(&column.max),
            most_frequent_values_as_text(column),
        ]);
    }

    // The heading claims to cover all rows only if every page of columns does.
    let (page, coverage) = match pages.iter().find(|page| !page.complete) {
        Some(sampled_page) => (sampled_page, "a part of its rows"),
        None => (&pages[0], "all rows"),
    };
    let name = inert(&in_database(page.database.as_deref(), &page.table));
    let text = format!("{name} ({coverage}: {})\n{table}", page.scanned_rows);
    Ok(Printed { text, remarks, status: SUCCESS })
}

/// Returns a column's most frequent values with their counts, as in `new (12), paid (7)`.
fn most_frequent_values_as_text(column: &ColumnProfile) -> String {
    let mut entries = Vec::new();
    for (value, count) in &column.top {
        entries.push(format!("{} ({count})", cell_as_text(value)));
    }
    entries.join(", ")
}
