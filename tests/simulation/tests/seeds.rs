//! The fixed seeds that every run of the tests simulates.

use std::process::Command;

fn assert_seeds_pass(first: u64, count: u64) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shop-sql-simulation"));
    let output = command.args([first.to_string(), count.to_string()]).output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{stdout}{stderr}");
    let totals: serde_json::Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    for race in [
        "actions_during_calls",
        "torn_reads",
        "paused_writes",
        "kills",
        "background_copies",
        "background_runs_given_up",
        "commits_during_background_runs",
    ] {
        assert!(totals[race].as_u64() > Some(0), "there were no {race}: {totals}");
    }
}

#[test]
fn no_read_is_torn_stale_or_leaks_in_the_first_seeds() {
    assert_seeds_pass(0, 100);
}

#[test]
fn no_read_is_torn_stale_or_leaks_in_the_next_seeds() {
    assert_seeds_pass(100, 100);
}
