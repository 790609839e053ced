//! The command `explain`, which prints a query's plan and none of its rows.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::QueryPlanReply;

use super::tool_calls::call_tool_for_json;
use crate::{
    calls::{CallDispatcher, parse_reply_json},
    output::{CommandResult, EXIT_SUCCESS, inert::escape_for_terminal},
};

/// Runs the command `explain`, and returns SQLite's plan for `sql` with one step on each line.
pub async fn run_explain_command(
    calls: &CallDispatcher,
    sql: &str,
) -> Result<CommandResult, String> {
    let json = call_tool_for_json(calls, Tool::ExplainQuery, json!({ "sql": sql })).await?;
    let reply: QueryPlanReply = parse_reply_json(&json)?;
    let text = reply.plan.iter().map(|step| escape_for_terminal(step) + "\n").collect();
    Ok(CommandResult { text, remarks: Vec::new(), status: EXIT_SUCCESS })
}
