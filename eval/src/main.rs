//! Has a model answer questions about the sample shop through the real server, and checks each
//! answer against SQLite. docs/eval.md has the settings.

mod attempt;
mod grading;
mod model;
mod tasks;

use std::{env, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};

use crate::{model::Model, tasks::TASKS};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub struct Settings {
    pub model: Model,
    pub max_steps: u32,
    pub server: PathBuf,
    pub database: PathBuf,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn settings() -> Result<Settings> {
    let key = variable("ANTHROPIC_API_KEY").context("set ANTHROPIC_API_KEY")?;
    let base_url = variable("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());
    let max_steps =
        variable("EVAL_MAX_STEPS").map_or(Some(12), |steps| steps.parse().ok().filter(|&steps| steps > 0));
    let server =
        PathBuf::from(variable("EVAL_SERVER").unwrap_or(format!("{CHECKOUT}/target/release/shop-sql-mcp")));
    ensure!(
        server.is_file(),
        "{} is missing: run `cargo build --release`, or set EVAL_SERVER",
        server.display()
    );
    Ok(Settings {
        model: Model::new(&base_url, key, variable("EVAL_MODEL").unwrap_or("claude-sonnet-5".into())),
        max_steps: max_steps.context("EVAL_MAX_STEPS must be a whole number, 1 or more")?,
        server,
        database: format!("{CHECKOUT}/shop.db").into(),
    })
}

/// Whether every task passed.
async fn run() -> Result<bool> {
    let (settings, chosen) = (settings()?, env::args().skip(1).collect::<Vec<_>>());
    let names: Vec<&str> = TASKS.iter().map(|task| task.name).collect();
    for name in &chosen {
        ensure!(
            names.contains(&name.as_str()),
            "there is no task {name:?}; the tasks are {}",
            names.join(", ")
        );
    }
    let (mut passed, mut failed) = (0, 0);
    for task in TASKS.iter().filter(|task| chosen.is_empty() || chosen.iter().any(|name| name == task.name)) {
        let mut cost = attempt::Cost::default();
        let outcome = attempt::attempt(task, &settings, &mut cost).await;
        let (verdict, count) = if outcome.is_ok() { ("PASS", &mut passed) } else { ("FAIL", &mut failed) };
        *count += 1;
        let attempt::Cost { steps, input_tokens, output_tokens } = cost;
        println!(
            "{verdict} {:<22} {steps:>2} steps {input_tokens:>7} tokens in {output_tokens:>6} out",
            task.name
        );
        if let Err(cause) = outcome {
            println!("     {}", format!("{cause:#}").replace(char::is_control, " "));
        }
    }
    println!("{passed} passed, {failed} failed");
    Ok(failed == 0)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run().await {
        Ok(all_passed) => ExitCode::from(u8::from(!all_passed)),
        Err(cause) => {
            eprintln!("shop-sql-eval: {cause:#}");
            ExitCode::from(2)
        }
    }
}
