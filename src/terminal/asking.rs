//! Calls a tool for a person, and reads its reply. Errors are worded for that person.

use std::future::pending;

use serde::de::DeserializeOwned;
use serde_json::Value;
use shop_sql_wire::{
    failure::{Code, Failure},
    policy::Tool,
    replies::More,
};

use crate::{
    calls::{Calls, Outcome},
    output::inert::inert,
};

/// The reply's JSON.
pub async fn call(calls: &Calls, tool: Tool, arguments: Value) -> Result<String, String> {
    match calls.call(tool.name(), arguments, pending()).await {
        Outcome::Answered(answer) => Ok(answer.json),
        Outcome::Failed(failure) => Err(in_words(&failure)),
        Outcome::NotOffered => {
            Err(format!("{}: The policy leaves out {}.", Code::PolicyDenied.name(), tool.name()))
        }
        // A signal is ending the process, and sets its status.
        Outcome::Cancelled => pending().await,
    }
}

/// A worker is not trusted to have sent the right type.
pub fn read<Reply: DeserializeOwned>(json: &str) -> Result<Reply, String> {
    serde_json::from_str(json).map_err(|cause| format!("unreadable reply: {cause}"))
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
        let page = read(&call(calls, tool, arguments.clone()).await?)?;
        let next = more(&page).next_offset;
        pages.push(page);
        match next {
            Some(next) if next > offset => offset = next,
            _ => return Ok(pages),
        }
        arguments["offset"] = offset.into();
    }
}

fn in_words(Failure { code, message, hint, position }: &Failure) -> String {
    let label = format!("{}: ", code.name());
    // The interface has one message that starts with its own code.
    let mut words = label.clone() + &inert(message.strip_prefix(&label).unwrap_or(message));
    if let Some(at) = position {
        words += &format!(" (at character {})", at.saturating_add(1));
    }
    if let Some(hint) = hint {
        words += &format!("\nhint: {}", inert(hint));
    }
    words
}
