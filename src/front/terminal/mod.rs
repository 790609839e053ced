//! The commands for people. They make the calls that an agent would, under the same policy.

mod explain;
mod query;
mod schema;

use std::{
    fs::File,
    future::pending,
    io::{self, IsTerminal, Write},
    os::fd::OwnedFd,
    time::Duration,
};

use serde_json::Value;
use shop_sql_wire::{call::Call, failure::Code, policy::Tool};
use tokio::time::sleep;

use super::calls::{Calls, Outcome};
use crate::{
    cli::{self, Command, FAILURE, PolicyCommand, SUCCESS},
    terminal_text::inert,
};

const SPINNER_DELAY: Duration = Duration::from_millis(400);
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

pub struct Screen {
    stdout: File,
    stdout_is_terminal: bool,
    stderr_is_terminal: bool,
    landlock_abi: Option<u32>,
}

impl Screen {
    /// Call before confinement.
    pub fn new(stdout: OwnedFd, landlock_abi: Option<u32>) -> Self {
        let (stdout_is_terminal, stderr_is_terminal) = (stdout.is_terminal(), io::stderr().is_terminal());
        Self { stdout: stdout.into(), stdout_is_terminal, stderr_is_terminal, landlock_abi }
    }
}

/// A command's result, and remarks on it for stderr.
struct Printed {
    text: String,
    remarks: Vec<String>,
}

pub async fn run(calls: &Calls, command: &Command, screen: Screen) -> i32 {
    let work = async {
        match command {
            Command::Query { sql, format, limit, offset } => {
                query::run(calls, sql, *format, (*limit, *offset), screen.stdout_is_terminal).await
            }
            Command::Schema { table: Some(table) } => schema::one_table(calls, table).await,
            Command::Schema { table: None } => schema::all_tables(calls).await,
            Command::Policy(PolicyCommand::Check) => calls.review(Call::CheckPolicy).await.map(|_| {
                let text =
                    format!("{} fits {}", calls.config.policy_file.name(), calls.config.database_name());
                Printed { text: inert(&text) + "\n", remarks: Vec::new() }
            }),
            Command::Policy(PolicyCommand::Explain { json }) => {
                explain::run(calls, *json, screen.landlock_abi).await
            }
            Command::Verify { .. } => unreachable!("`verify` starts no front"),
        }
    };
    let result = tokio::select! {
        result = work => result,
        never = spin(), if screen.stderr_is_terminal => never,
    };
    match result {
        Ok(Printed { text, remarks }) => {
            let status = cli::print(&screen.stdout, &text, SUCCESS);
            remarks.iter().for_each(|remark| cli::say(remark));
            status
        }
        Err(cause) => {
            cli::say(&cause);
            FAILURE
        }
    }
}

/// The reply's text, and its value.
async fn call(calls: &Calls, tool: Tool, arguments: Value) -> Result<(String, Value), String> {
    match calls.call(tool.name(), arguments, pending()).await {
        Outcome::Answered(answer) => {
            let value =
                serde_json::from_str(&answer.json).map_err(|cause| format!("unreadable reply: {cause}"))?;
            Ok((answer.json, value))
        }
        Outcome::Failed(failure) => {
            let position = failure.position.map(|at| format!(" (at character {})", at.saturating_add(1)));
            let hint = failure.hint.map(|hint| format!("\nhint: {}", inert(&hint))).unwrap_or_default();
            Err(format!(
                "{}: {}{}{hint}",
                failure.code.name(),
                inert(failure.message.trim_start_matches("TABLE_NOT_FOUND: ")),
                position.unwrap_or_default()
            ))
        }
        Outcome::NotOffered => {
            Err(format!("{}: The policy leaves out {}.", Code::PolicyDenied.name(), tool.name()))
        }
        // A signal is ending the process, and sets its status.
        Outcome::Cancelled => pending().await,
    }
}

/// The elements of a reply's array. A worker is not trusted to have sent one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A reply's string or number, and nothing for what is null or missing.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Never returns. Dropping it clears the line.
async fn spin<T>() -> T {
    struct Shown;
    impl Drop for Shown {
        fn drop(&mut self) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
    sleep(SPINNER_DELAY).await;
    let _shown = Shown;
    for frame in ['|', '/', '-', '\\'].iter().cycle() {
        let _ = io::stderr().write_all(format!("\r{frame} working; Ctrl-C stops it").as_bytes());
        sleep(SPINNER_INTERVAL).await;
    }
    unreachable!("the frames repeat")
}
