//! The command `profile`, which prints statistics for each column of a table.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{ColumnProfile, TableProfile};
use shop_sql_syntax::names::qualified_name;

use super::{cells::cell_as_text, tool_calls::fetch_all_pages, wording::describe_column_encoding};
use crate::{
    calls::CallDispatcher,
    output::{CommandResult, EXIT_SUCCESS, inert::escape_for_terminal, table::TextTable},
};

/// Runs the command `profile`, and returns a text table with one line of statistics for each column
/// of the table `table_name`.
pub async fn run_profile_command(
    calls: &CallDispatcher,
    table_name: &str,
) -> Result<CommandResult, String> {
    let arguments = json!({ "table": table_name });
    let pages = fetch_all_pages::<TableProfile>(calls, Tool::ProfileTable, arguments).await?.pages;

    let mut table = TextTable::new(["column", "nulls", "distinct", "min", "max", "most frequent"]);
    table.align_right(1);
    table.align_right(2);
    let mut remarks = Vec::new();
    for column in pages.iter().flat_map(|page| page.columns.iter()) {
        if let Some(encoding) = &column.storage {
            let remark = format!("{} is {}", column.name, describe_column_encoding(encoding));
            remarks.push(escape_for_terminal(&remark));
        }
        table.add_row([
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
    let name = escape_for_terminal(&qualified_name(page.database.as_deref(), &page.table));
    let text = format!("{name} ({coverage}: {})\n{table}", page.scanned_rows);
    Ok(CommandResult { text, remarks, status: EXIT_SUCCESS })
}

/// Returns a column's most frequent values with their counts, as in `new (12), paid (7)`.
fn most_frequent_values_as_text(column: &ColumnProfile) -> String {
    let mut entries = Vec::new();
    for (value, count) in &column.top {
        entries.push(format!("{} ({count})", cell_as_text(value)));
    }
    entries.join(", ")
}
