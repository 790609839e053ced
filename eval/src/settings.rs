//! The settings, read from the environment.

use std::{env, path::PathBuf};

use anyhow::{Context, Result, ensure};

use crate::model::Model;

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

pub fn from_environment() -> Result<Settings> {
    let key = variable("ANTHROPIC_API_KEY").context("set ANTHROPIC_API_KEY")?;
    let base_url = variable("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());
    let max_steps = variable("EVAL_MAX_STEPS")
        .map_or(Some(12), |steps| steps.parse().ok().filter(|&steps| steps > 0));
    let server = PathBuf::from(
        variable("EVAL_SERVER").unwrap_or(format!("{CHECKOUT}/target/release/shop-sql-mcp")),
    );
    ensure!(
        server.is_file(),
        "{} is missing: run `cargo build --release`, or set EVAL_SERVER",
        server.display()
    );
    Ok(Settings {
        model: Model::new(
            &base_url,
            key,
            variable("EVAL_MODEL").unwrap_or("claude-sonnet-5".into()),
        ),
        max_steps: max_steps.context("EVAL_MAX_STEPS must be a whole number, 1 or more")?,
        server,
        database: format!("{CHECKOUT}/shop.db").into(),
    })
}
