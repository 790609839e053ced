//! One task: a fresh server on a fresh database, and a conversation that ends in an answer.

use std::{fs, path::Path, process::Stdio};

use anyhow::{Context, Result, bail, ensure};
use rmcp::{RoleClient, ServiceExt, model::CallToolRequestParams, service::Peer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::{
    grading,
    settings::Settings,
    tasks::{Database, Task, make_lab},
};

const SUBMIT: &str = "submit_answer";
const SYSTEM: &str =
    "Do what the user asks with the database tools, then call submit_answer once, by itself.";

#[derive(Default)]
pub struct Record {
    pub steps: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// What the model said and called, and what it was answered.
    pub transcript: Vec<String>,
}

/// Succeeds if the answer is right and the file is unchanged.
pub async fn attempt(task: &Task, settings: &Settings, record: &mut Record) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let database = scratch.path().join("data.db");
    match task.database {
        Database::Shop => drop(fs::copy(&settings.database, &database)?),
        Database::Lab => make_lab(&database)?,
    }
    let (expected, hash_before) = (task.expected(&database)?, hash(&database)?);

    let mut command = Command::new(&settings.server);
    command
        .arg("--db")
        .arg(&database)
        .env_remove("ANTHROPIC_API_KEY")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut process = command.kill_on_drop(true).spawn().context("cannot start the server")?;
    let server =
        ().serve(process.stdout.take().zip(process.stdin.take()).context("its stdio is piped")?)
            .await?;
    let answer = converse(task, settings, &server, record).await;
    server.cancel().await?;
    process.wait().await?;

    ensure!(hash(&database)? == hash_before, "the database was changed");
    let answer = answer?;
    ensure!(
        grading::is_right(&answer, &expected, task.ordered),
        "expected {expected}, got {answer}"
    );
    Ok(())
}

async fn converse(
    task: &Task,
    settings: &Settings,
    server: &Peer<RoleClient>,
    record: &mut Record,
) -> Result<Value> {
    let instructions =
        server.peer_info().and_then(|info| info.instructions.clone()).unwrap_or_default();
    let listed = server.list_all_tools().await?;
    let tools = listed.iter().map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.input_schema }));
    let submit = json!({ "name": SUBMIT, "description": "Ends the task.", "input_schema": task.answer_schema()? });
    let tools: Vec<Value> = tools.chain([submit]).collect();
    let mut messages = vec![json!({ "role": "user", "content": task.question })];
    while record.steps < settings.max_steps {
        let reply =
            settings.model.reply(&format!("{SYSTEM}\n\n{instructions}"), &tools, &messages)?;
        record.steps += 1;
        let cached = [reply.usage.cache_creation_input_tokens, reply.usage.cache_read_input_tokens];
        record.input_tokens += reply.usage.input_tokens + cached.into_iter().flatten().sum::<u64>();
        reply.content.iter().for_each(|block| {
            record.transcript.push(match block["name"].as_str() {
                Some(tool) => format!("> {tool} {}", block["input"]),
                None => format!("> {}", block["text"].as_str().unwrap_or_default()),
            })
        });
        record.output_tokens += reply.usage.output_tokens;
        match reply.stop_reason.as_deref() {
            Some("tool_use" | "end_turn") => {}
            other => bail!("the model stopped with {}", other.unwrap_or("no reason")),
        }
        let (submitted, calls): (Vec<&Value>, Vec<&Value>) = reply
            .content
            .iter()
            .filter(|block| block["type"] == "tool_use")
            .partition(|call| call["name"] == SUBMIT);
        // Also beside an answer, since one of them could be what changes the file.
        let mut results = Vec::new();
        for call in calls {
            let (text, is_error) = run_tool(server, call).await;
            record.transcript.push(format!("< {text}"));
            results.push(json!({ "type": "tool_result", "tool_use_id": call["id"], "content": text, "is_error": is_error }));
        }
        match submitted[..] {
            [] => {}
            [answer] => return Ok(answer["input"].clone()),
            _ => bail!("the model gave several answers"),
        }
        if results.is_empty() {
            results.push(
                json!({ "type": "text", "text": "Give your answer by calling submit_answer." }),
            );
        }
        // The API refuses a turn without content.
        messages.extend(
            (!reply.content.is_empty())
                .then(|| json!({ "role": "assistant", "content": reply.content })),
        );
        messages.push(json!({ "role": "user", "content": results }));
    }
    bail!("no answer in {} steps", settings.max_steps)
}

/// What the model is told, and whether it is an error.
async fn run_tool(server: &Peer<RoleClient>, call: &Value) -> (String, bool) {
    let request = CallToolRequestParams::new(call["name"].as_str().unwrap_or_default().to_owned());
    match server
        .call_tool(request.with_arguments(call["input"].as_object().cloned().unwrap_or_default()))
        .await
    {
        Ok(result) => {
            let text = result
                .content
                .iter()
                .filter_map(|block| Some(block.as_text()?.text.as_str()))
                .collect();
            (text, result.is_error == Some(true))
        }
        Err(cause) => (cause.to_string(), true),
    }
}

fn hash(file: &Path) -> Result<[u8; 32]> {
    Ok(Sha256::digest(fs::read(file)?).into())
}
