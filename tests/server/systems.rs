//! Systems that differ from the usual one: the server works there, or `verify` says that it does not.

use std::{fs, process::Command};

use crate::support::*;

/// The exit status, and the real queries.
fn verified(command: &mut Command) -> (i32, Value) {
    let ran = run(command.args(["verify", "--json"]));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(report["ok"], ran.status == 0);
    (ran.status, report["queries"].clone())
}

#[test]
fn verify_fails_where_only_a_real_query_would() {
    let scratch = Scratch::shop();
    // Only a sealer needs this call.
    let (status, queries) =
        verified(faking(&mut scratch.command(""), libc::SYS_pwrite64, vec![], libc::EIO));
    assert_eq!(pluck(&queries, "name"), json!(["live", "sealed", "database"]));
    assert_eq!((status, pluck(&queries, "ok")), (1, json!([true, false, true])), "{queries}");
}

#[test]
fn verify_opens_the_configured_database_and_leaves_no_trace() {
    let scratch = Scratch::new();
    let missing = scratch.run("audit.path = 'log'", &["verify"]);
    assert_eq!(missing.status, 1);
    assert_has(&missing.stdout, "the file does not exist");
    assert_has(&missing.stdout, "FAILED: a real query");
    assert!(scratch.fingerprint().is_empty() && !scratch.root.join("log").exists());

    fs::write(&scratch.db, [0xa7; 8192]).unwrap();
    let (status, queries) = verified(&mut scratch.command(""));
    assert_eq!((status, pluck(&queries, "ok")), (1, json!([true, true, false])));
    assert_has(&queries[2]["error"], "not a SQLite database");
}
