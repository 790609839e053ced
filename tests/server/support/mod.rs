mod processes;
mod scratch;
mod server;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

pub use processes::*;
pub use scratch::*;
pub use serde_json::{Value, json};
pub use server::*;

pub const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
/// One SQLite instruction that runs for minutes.
pub const ONE_LONG_STEP: &str =
    "instr(printf('%.*c', 9000000, 'a'), printf('%.*c', 4000000, 'a') || 'b')";
/// Only a hang takes this long, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Each starts a policy.
pub const LIVE: &str = "access.hiding = 'live'\n";
pub const SEALED: &str = "access.hiding = 'sealed'\n";

/// The same rules under each kind of hiding.
pub fn both_kinds(rules: &str) -> [String; 2] {
    [LIVE, SEALED].map(|kind| format!("{kind}{rules}"))
}

/// How many seeds a generated test tries. `SEEDS=1000 cargo test` tries more.
pub fn seeds(usual: u64) -> u64 {
    std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Defines `n(i)`, from 1 to `count`.
pub fn numbers(count: u64) -> String {
    format!("WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

/// A policy's line that makes a sealed copy costly, if the table `ballast (x)` has a row.
pub fn costly_rule() -> String {
    format!("tables.ballast.rows = '({} SELECT max(i) FROM n) > x'", numbers(3_000_000))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        sleep(Duration::from_millis(5));
    }
}

/// Until the server trusts the files' times, and so starts to reuse connections and rows.
pub fn let_files_settle() {
    sleep(Duration::from_millis(150));
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:.2000}");
}

/// One key of each element.
pub fn pluck(array: &Value, key: &str) -> Value {
    array.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
