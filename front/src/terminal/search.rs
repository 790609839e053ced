//! The command `search`, which prints the columns whose stored values contain a text.

use std::collections::HashMap;

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{ColumnMatch, ValueSearchReply};
use shop_sql_syntax::names::qualified_name;

use super::{cells::cell_as_text, tool_calls::fetch_all_pages};
use crate::{
    calls::CallDispatcher,
    output::{CommandResult, EXIT_SUCCESS, table::TextTable},
};

/// The most matching values that the command `search` collects as examples for one column.
const MAX_EXAMPLE_VALUES: usize = 5;

/// Runs the command `search`, and returns a text table with one line for each column whose values
/// contain `text`.
pub async fn run_search_command(
    calls: &CallDispatcher,
    text: &str,
) -> Result<CommandResult, String> {
    let reply =
        fetch_all_pages::<ValueSearchReply>(calls, Tool::SearchValues, json!({ "text": text }))
            .await?;
    let mut remarks = reply.warnings;
    let is_complete = reply.pages.last().is_some_and(|page| page.complete);
    let mut matches: Vec<ColumnMatch> = Vec::new();
    let mut positions = HashMap::new();
    for page in reply.pages {
        for mut found in page.matches {
            found.table = qualified_name(found.database.as_deref(), &found.table);
            let column = (found.table.clone(), found.column.clone());
            if let Some(&position) = positions.get(&column) {
                merge_column_match(&mut matches[position], found);
            } else {
                positions.insert(column, matches.len());
                matches.push(found);
            }
        }
    }
    if matches.is_empty() {
        let searched = if is_complete { "stored value" } else { "value that could be searched" };
        remarks.push(format!("No {searched} holds that text."));
        return Ok(CommandResult { text: String::new(), remarks, status: EXIT_SUCCESS });
    }
    let mut table = TextTable::new(["table", "column", "rows", "values"]);
    table.align_right(2);
    for found in matches {
        let values: Vec<String> = found.values.iter().map(cell_as_text).collect();
        table.add_row([found.table, found.column, found.rows.to_string(), values.join(", ")]);
    }
    Ok(CommandResult { text: table.to_string(), remarks, status: EXIT_SUCCESS })
}

/// Merges a matching column into an earlier entry for the same column. A large table is searched
/// over several pages, and each of its columns should still get one line.
fn merge_column_match(earlier: &mut ColumnMatch, found: ColumnMatch) {
    earlier.rows = earlier.rows.saturating_add(found.rows);
    for value in found.values {
        if earlier.values.len() < MAX_EXAMPLE_VALUES && !earlier.values.contains(&value) {
            earlier.values.push(value);
        }
    }
}
