//! The other half of the proof: the sandbox still lets the roles do their work. Each query is this program,
//! started afresh, so it meets the same C library, kernel and file system as a server would.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use shop_sql_config::{Config, LandlockNeed};
use shop_sql_ipc::verification::Query;

use super::scene::scratch_folder;
use crate::setup::DATABASE_VARIABLES;

/// An allocator makes other system calls for a block of megabytes. The rule makes a sealer ask for one,
/// and the query makes a worker grow one and the front receive it.
const RULE: &str = "id <= 10 AND (SELECT length(hex(zeroblob(4000000)))) > 0";
const LARGE: &str = "SELECT count(random()) AS n, datetime('now', 'localtime') > '' AS clock, \
                     group_concat(hex(zeroblob(300000)), '') AS large FROM orders";
const LARGE_BYTES: usize = 10 * 2 * 300_000;
/// A worker opens the database before any query.
const NO_ROW_OF_IT: &str = "SELECT 1 AS n";

pub fn run_all(config: &Config, sample: &[u8]) -> io::Result<Vec<Query>> {
    let scratch = scratch_folder()?;
    let (shop, policy) = (scratch.path().join("shop.db"), scratch.path().join("policy.toml"));
    fs::write(&shop, sample)?;
    let landlock = match config.policy.sandbox.landlock {
        LandlockNeed::Required => "required",
        LandlockNeed::BestEffort => "best-effort",
    };
    let run = |name: &str, database: &PathBuf, rules: &str, sql, expected: &str| {
        fs::write(&policy, format!("version = 2\nsandbox.landlock = '{landlock}'\n{rules}"))?;
        let error = why_not(database, &policy, sql, expected)?;
        Ok::<_, io::Error>(Query { name: name.into(), ok: error.is_none(), error })
    };
    let large = format!("n,clock,large\n10,1,{}", "0".repeat(LARGE_BYTES));
    let mut queries = Vec::new();
    for hiding in ["live", "sealed"] {
        let rules = format!("access.hiding = '{hiding}'\ntables.orders.rows = '{RULE}'");
        queries.push(run(hiding, &shop, &rules, LARGE, &large)?);
    }
    if let Some(database) = &config.database {
        queries.push(run("database", database, "", NO_ROW_OF_IT, "n\n1")?);
    }
    for (name, file) in &config.attached {
        queries.push(run(&format!("database {name}"), &file.path, "", NO_ROW_OF_IT, "n\n1")?);
    }
    Ok(queries)
}

/// None if the query gives the `expected` lines of CSV.
fn why_not(
    database: &Path,
    policy: &Path,
    sql: &str,
    expected: &str,
) -> io::Result<Option<String>> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--db").arg(database).arg("--policy").arg(policy);
    command.args(["query", "--all", "--format", "csv", sql]).stdin(Stdio::null());
    for variable in DATABASE_VARIABLES {
        command.env_remove(variable);
    }
    let output = command.output()?;
    Ok(if !output.status.success() {
        Some(format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status))
    } else if !String::from_utf8_lossy(&output.stdout).lines().eq(expected.lines()) {
        Some("The answer was wrong.".into())
    } else {
        None
    })
}
