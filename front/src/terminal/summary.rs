//! The command `summarize`, which prints what the tool `summarize_database` tells the agent.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::DatabaseSummary;

use super::tool_calls::fetch_all_pages;
use crate::{
    calls::CallDispatcher,
    output::{CommandResult, EXIT_SUCCESS, inert::escape_for_terminal},
};

/// Runs the command `summarize`, and returns the database's name, the terms that the policy
/// defines, and one line for each table.
pub async fn run_summarize_command(calls: &CallDispatcher) -> Result<CommandResult, String> {
    let reply =
        fetch_all_pages::<DatabaseSummary>(calls, Tool::SummarizeDatabase, json!({})).await?;
    let mut lines = Vec::new();
    for page in &reply.pages {
        if let Some(database) = &page.database {
            lines.push(match &database.description {
                Some(description) => format!("{} -- {description}", database.file),
                None => database.file.clone(),
            });
        }
        for definition in page.definitions.iter() {
            lines.push(format!("\"{}\" means: {}", definition.name, definition.description));
            if let Some(sql) = &definition.sql {
                lines.extend(sql.lines().map(|line| format!("  {line}")));
            }
        }
        lines.extend(page.tables.iter().cloned());
    }
    let text = lines.iter().map(|line| escape_for_terminal(line) + "\n").collect();
    Ok(CommandResult { text, remarks: reply.warnings, status: EXIT_SUCCESS })
}
