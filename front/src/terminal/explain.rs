//! The command `explain`, which prints a query's plan without running the query.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::Plan;

use super::tool_calls::call_tool_for_json;
use crate::{
    calls::{Calls, read_reply},
    output::{Printed, SUCCESS, inert::inert},
};

/// Runs the command `explain`, and returns SQLite's plan for `sql` with one step on each line.
pub async fn run_explain_command(calls: &Calls, sql: &str) -> Result<Printed, String> {
    let json = call_tool_for_json(calls, Tool::ExplainQuery, json!({ "sql": sql })).await?;
    let reply: Plan = read_reply(&json)?;
    let text = reply.plan.iter().map(|step| inert(step) + "\n").collect();
    Ok(Printed { text, remarks: Vec::new(), status: SUCCESS })
}
