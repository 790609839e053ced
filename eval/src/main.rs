//! Has a model answer questions about two databases through the real server, and checks each
//! answer against SQLite. docs/eval.md has the settings.

mod attempt;
mod grading;
mod model;
mod settings;
mod tasks;

use std::{env, process::ExitCode};

use anyhow::{Result, ensure};

use crate::tasks::TASKS;

/// Whether every task passed.
async fn run() -> Result<bool> {
    let settings = settings::from_environment()?;
    let chosen: Vec<String> = env::args().skip(1).collect();
    let names: Vec<&str> = TASKS.iter().map(|task| task.name).collect();
    for name in &chosen {
        ensure!(
            names.contains(&name.as_str()),
            "there is no task {name:?}; the tasks are {}",
            names.join(", ")
        );
    }
    let (mut passed, mut failed) = (0, 0);
    for task in
        TASKS.iter().filter(|task| chosen.is_empty() || chosen.iter().any(|name| name == task.name))
    {
        let mut record = attempt::Record::default();
        let outcome = attempt::attempt(task, &settings, &mut record).await;
        let (verdict, count) =
            if outcome.is_ok() { ("PASS", &mut passed) } else { ("FAIL", &mut failed) };
        *count += 1;
        let attempt::Record { steps, input_tokens, output_tokens, transcript } = record;
        println!(
            "{verdict} {:<27} {steps:>2} steps {input_tokens:>7} tokens in {output_tokens:>6} out",
            task.name
        );
        // A task that is asked for by name is being studied.
        let transcript = transcript.into_iter().filter(|_| outcome.is_err() || !chosen.is_empty());
        for line in transcript.chain(outcome.as_ref().err().map(|cause| format!("{cause:#}"))) {
            println!("     {:.2000}", line.replace(char::is_control, " "));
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
