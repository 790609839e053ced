//! Calls a tool on behalf of a person's command, and fetches all the pages of a reply. Errors and
//! warnings are worded for that person.

use std::{collections::BTreeSet, future::pending};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use shop_sql_config::Tool;
use shop_sql_messages::failure::FailureCode;

use super::wording::{describe_failure_for_person, reword_for_person};
use crate::calls::{CallDispatcher, CallOutcome, parse_reply_json};

/// Calls a built-in tool once, and returns the JSON text of its reply.
pub async fn call_tool_for_json(
    calls: &CallDispatcher,
    tool: Tool,
    arguments: Value,
) -> Result<String, String> {
    let outcome = calls.call_tool(tool.name(), arguments, pending()).await;
    reply_json_or_error_text(tool, outcome).await
}

/// Returns the JSON text of a call's reply, or the call's error in words for a person. Never
/// returns if the call was cancelled.
pub async fn reply_json_or_error_text(tool: Tool, outcome: CallOutcome) -> Result<String, String> {
    match outcome {
        CallOutcome::Answered(answer) => Ok(answer.json),
        CallOutcome::Failed(failure) => Err(describe_failure_for_person(&failure)),
        CallOutcome::NotOffered => Err(format!(
            "{}: The policy leaves out {}.",
            FailureCode::PolicyDenied.name(),
            tool.name()
        )),
        // A signal has cancelled the call. The code that handles the signal ends the process and
        // sets the exit status, so this command only waits.
        CallOutcome::Cancelled => pending().await,
    }
}

/// All the pages of one tool's reply, with the warnings that they held.
pub struct AllReplyPages<ReplyPage> {
    /// The pages of the reply, in order. There is at least one.
    pub pages: Vec<ReplyPage>,
    /// Each distinct warning from any page of the reply, sorted, and worded for a person.
    pub warnings: Vec<String>,
}

/// The keys that any tool's reply may have, whatever else it holds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommonReplyKeys {
    /// The `offset` argument for the reply's next page, or `None` on the last page.
    next_offset: Option<u64>,
    #[serde(default)]
    warnings: Vec<String>,
}

/// Calls a tool again and again, each time with the last reply's `nextOffset`, and returns all the
/// pages.
pub async fn fetch_all_pages<ReplyPage: DeserializeOwned>(
    calls: &CallDispatcher,
    tool: Tool,
    mut arguments: Value,
) -> Result<AllReplyPages<ReplyPage>, String> {
    let mut pages = Vec::new();
    let mut distinct_warnings = BTreeSet::new();
    let mut offset = 0;
    loop {
        let json = call_tool_for_json(calls, tool, arguments.clone()).await?;
        pages.push(parse_reply_json(&json)?);
        let common_keys: CommonReplyKeys = parse_reply_json(&json)?;
        distinct_warnings.extend(common_keys.warnings);
        match common_keys.next_offset {
            // The worker is not trusted, and an offset that does not advance would repeat a page
            // for ever.
            Some(next_offset) if next_offset > offset => offset = next_offset,
            _ => break,
        }
        arguments["offset"] = offset.into();
    }
    let warnings = distinct_warnings.iter().map(|warning| reword_for_person(warning)).collect();
    Ok(AllReplyPages { pages, warnings })
}

/// Merges the pages of a tool's reply into one JSON object. Arrays under the same key are joined,
/// any other key keeps its first value, and the paging keys are dropped.
pub fn merge_json_pages(pages: Vec<Map<String, Value>>) -> Value {
    let mut merged = Map::new();
    for (key, value) in pages.into_iter().flatten() {
        if key == "hasMore" || key == "nextOffset" {
            continue;
        }
        match (merged.get_mut(&key), value) {
            (None, value) => {
                merged.insert(key, value);
            }
            (Some(Value::Array(earlier_items)), Value::Array(items)) => earlier_items.extend(items),
            (Some(_), _) => {}
        }
    }
    merged.into()
}
