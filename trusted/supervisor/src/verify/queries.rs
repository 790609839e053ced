//! Runs real queries for `verify`, to show that the sandbox still lets each process do its work.
//!
//! Each query starts this program afresh, so it meets the same C library, kernel and file system as
//! a server would.

use std::{
    env, fs, io,
    path::Path,
    process::{Command, Stdio},
};

use shop_sql_config::{LandlockSetting, ServerConfig};
use shop_sql_ipc::verification::TestQueryOutcome;

use super::fixture::create_scratch_folder;
use crate::setup::DATABASE_PATH_VARIABLES;

/// A row filter that keeps ten rows, and makes the sealer allocate a block of several megabytes. An
/// allocator makes other system calls for such a block than for a small one.
const LARGE_ALLOCATION_ROW_FILTER: &str =
    "id <= 10 AND (SELECT length(hex(zeroblob(4000000)))) > 0";
/// A query that makes a worker grow a block of several megabytes, and the front receive it. The
/// query also needs random numbers and the local time.
const LARGE_RESULT_SQL: &str = "SELECT count(random()) AS n, \
                                datetime('now', 'localtime') > '' AS clock, \
                                group_concat(hex(zeroblob(300000)), '') AS large FROM orders";
/// The length of the large value in the test query's result: for each of ten rows, two hexadecimal
/// digits for each of 300,000 bytes.
const LARGE_RESULT_VALUE_BYTES: usize = 10 * 2 * 300_000;
/// A query that reads no row of the user's database. It still shows that the database can be
/// opened, because a worker opens the database before any query.
const OPEN_DATABASE_ONLY_SQL: &str = "SELECT 1 AS n";
/// The CSV that `SELECT 1 AS n` must give.
const OPEN_DATABASE_ONLY_CSV: &str = "n\n1";

/// A query that `verify` runs through the real confined processes, with the answer that it must
/// give.
struct SandboxTestQuery<'a> {
    /// The query's label in the report of `verify`.
    name: String,
    /// The path of the database that the query runs on.
    database: &'a Path,
    /// The lines of TOML that are added to the scratch policy under which the query runs.
    policy_rules: String,
    /// The SQL text of the query.
    sql: &'a str,
    /// The lines of CSV that the query must print.
    expected_csv: &'a str,
}

impl<'a> SandboxTestQuery<'a> {
    /// Makes the test that a worker can open one of the user's databases. The test reads no row.
    fn opening_database(name: String, database: &'a Path) -> Self {
        Self {
            name,
            database,
            policy_rules: String::new(),
            sql: OPEN_DATABASE_ONLY_SQL,
            expected_csv: OPEN_DATABASE_ONLY_CSV,
        }
    }
}

/// Runs a large query on a copy of `sample`, under live and under sealed hiding, and then has a
/// worker open each configured database. Returns the outcome of each query.
pub fn run_test_queries(config: &ServerConfig, sample: &[u8]) -> io::Result<Vec<TestQueryOutcome>> {
    let scratch_folder = create_scratch_folder()?;
    let sample_path = scratch_folder.path().join("shop.db");
    let policy_path = scratch_folder.path().join("policy.toml");
    fs::write(&sample_path, sample)?;

    let large_csv = format!("n,clock,large\n10,1,{}", "0".repeat(LARGE_RESULT_VALUE_BYTES));
    let mut tests = Vec::new();
    for hiding in ["live", "sealed"] {
        tests.push(SandboxTestQuery {
            name: hiding.into(),
            database: &sample_path,
            policy_rules: format!(
                "access.hiding = '{hiding}'\ntables.orders.rows = '{LARGE_ALLOCATION_ROW_FILTER}'"
            ),
            sql: LARGE_RESULT_SQL,
            expected_csv: &large_csv,
        });
    }
    if let Some(path) = &config.database {
        tests.push(SandboxTestQuery::opening_database("database".into(), path));
    }
    for (name, file) in &config.attached {
        tests.push(SandboxTestQuery::opening_database(format!("database {name}"), &file.path));
    }

    let landlock = match config.policy.sandbox.landlock {
        LandlockSetting::Required => "required",
        LandlockSetting::BestEffort => "best-effort",
    };
    let mut outcomes = Vec::new();
    for test in tests {
        let policy = format!("version = 2\nsandbox.landlock = '{landlock}'\n{}", test.policy_rules);
        fs::write(&policy_path, policy)?;
        let error = run_query_and_describe_failure(&test, &policy_path)?;
        outcomes.push(TestQueryOutcome { name: test.name, ok: error.is_none(), error });
    }
    Ok(outcomes)
}

/// Runs a test query with this program's own `query` command. Returns `None` if the command prints
/// the expected CSV, and otherwise says what went wrong.
fn run_query_and_describe_failure(
    test: &SandboxTestQuery,
    policy_path: &Path,
) -> io::Result<Option<String>> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--db").arg(test.database).arg("--policy").arg(policy_path);
    command.args(["query", "--all", "--format", "csv", test.sql]).stdin(Stdio::null());
    for variable in DATABASE_PATH_VARIABLES {
        command.env_remove(variable);
    }
    let output = command.output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Ok(Some(format!("{} ({})", stderr.trim(), output.status)));
    }
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !stdout.lines().eq(test.expected_csv.lines()) {
        return Ok(Some("The answer was wrong.".into()));
    }
    Ok(None)
}
