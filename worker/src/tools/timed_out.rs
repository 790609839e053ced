//! The reply to the front's question of why a query ran out of time in an earlier worker.

use shop_sql_config::{Policy, Tool};
use shop_sql_messages::{failure::FailureCode, replies::QueryPlanReply};
use shop_sql_sqlite::error::Error;
use shop_sql_syntax::admission::AdmittedQuery;

use super::explain::explain_query;
use crate::{advice::slow_steps::timeout_hint, context::ToolContext};

/// Returns a time-out whose hint names the query's slowest step, without running the query. The
/// plan is taken from the reply of `explain_query`, so the hint can tell no more than that tool.
/// There is no hint if the policy does not offer the tool.
pub fn timeout_with_likely_cause(
    context: &ToolContext,
    whole_policy: &Policy,
    query: &AdmittedQuery,
) -> Error {
    let mut failure = FailureCode::QueryTimeout.with_message("The query ran out of time.");
    if whole_policy.offers_tool(Tool::ExplainQuery)
        && let Ok(answer) = explain_query(context, query)
        && let Ok(QueryPlanReply { plan }) = serde_json::from_str(&answer.json)
    {
        failure.hint = timeout_hint(&plan);
    }
    failure.into()
}
