//! Calls a tool for a person, and reads its reply. Errors are worded for that person.

use std::{collections::BTreeSet, future::pending};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use shop_sql_config::Tool;
use shop_sql_messages::{failure::Code, replies::More};

use super::wording::{for_a_person, in_words};
use crate::calls::{Calls, Outcome, read_reply};

/// The reply's JSON.
pub async fn call(calls: &Calls, tool: Tool, arguments: Value) -> Result<String, String> {
    reply(tool, calls.call(tool.name(), arguments, pending()).await).await
}

pub async fn reply(tool: Tool, outcome: Outcome) -> Result<String, String> {
    match outcome {
        Outcome::Answered(answer) => Ok(answer.json),
        Outcome::Failed(failure) => Err(in_words(&failure)),
        Outcome::NotOffered => {
            Err(format!("{}: The policy leaves out {}.", Code::PolicyDenied.name(), tool.name()))
        }
        // A signal is ending the process, and sets its status.
        Outcome::Cancelled => pending().await,
    }
}

#[derive(Deserialize)]
pub struct Warned<Reply> {
    #[serde(flatten)]
    pub reply: Reply,
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// Each warning once, in words for a person.
pub fn remarks<'a>(warnings: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let distinct: BTreeSet<&String> = warnings.into_iter().collect();
    distinct.into_iter().map(|warning| for_a_person(warning)).collect()
}

/// Every page of a listing: at least one.
pub async fn pages<Reply: DeserializeOwned>(
    calls: &Calls,
    tool: Tool,
    mut arguments: Value,
    more: fn(&Reply) -> More,
) -> Result<Vec<Reply>, String> {
    let mut pages = Vec::new();
    let mut offset = 0;
    loop {
        let page = read_reply(&call(calls, tool, arguments.clone()).await?)?;
        let next = more(&page).next_offset;
        pages.push(page);
        match next {
            Some(next) if next > offset => offset = next,
            _ => return Ok(pages),
        }
        arguments["offset"] = offset.into();
    }
}

/// The same pages as one reply, with their lists joined.
pub async fn whole(calls: &Calls, tool: Tool, arguments: Value) -> Result<Value, String> {
    let more = |page: &Map<String, Value>| More::deserialize(page).unwrap_or_default();
    let mut whole = Map::new();
    for (key, value) in pages(calls, tool, arguments, more).await?.into_iter().flatten() {
        match (whole.get_mut(&key), value) {
            (Some(Value::Array(all)), Value::Array(next)) => all.extend(next),
            (None, value) if key != "hasMore" && key != "nextOffset" => {
                drop(whole.insert(key, value))
            }
            _ => {}
        }
    }
    Ok(whole.into())
}
