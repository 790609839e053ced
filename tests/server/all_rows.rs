//! `query --all`.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    process::Stdio,
};

use nix::{pty::openpty, sys::signal::Signal};

use crate::{
    support::*,
    terminal::{on_a_terminal, read_until},
};

const ENDLESS_ROWS: &str = "SELECT value FROM generate_series(1, 1e18)";

fn all(scratch: &Scratch, policy: &str, sql: &str, flags: &[&str]) -> Ran {
    scratch.run(policy, &[&["query", sql, "--all", "--format"], flags].concat())
}

fn last_call(scratch: &Scratch) -> Value {
    let log = fs::read_to_string(scratch.root.join("audit.jsonl")).unwrap();
    let mut records = log.lines().rev().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.find(|record| record["event"] == "call").unwrap()
}

#[test]
fn values_are_spelt_as_in_a_page() {
    let scratch = Scratch::shop();
    let odd =
        "SELECT '=1' AS \"@a\", '+\"x\",' AS \"b,\", char(13, 10), -5, -9007199254740993 AS big, 0.1, 1e300, -9e999,
        NULL, '', x'00ff', '魚'";
    for sql in [odd, "VALUES (NULL), ('')", "SELECT 1 WHERE 0", "SELECT * FROM products"] {
        for flags in [&["csv"][..], &["csv", "--raw"], &["jsonl"], &["table"]] {
            let page = scratch.run("", &[&["query", sql, "--format"], flags].concat());
            let whole = all(&scratch, "", sql, flags);
            assert_eq!((whole.status, whole.stdout), (0, page.stdout), "{sql} {flags:?}");
            assert_eq!(whole.stderr.contains("--raw"), sql == odd && flags == ["csv"]);
            assert_eq!(whole.stderr.contains("as a string"), sql == odd && flags[0] != "csv");
        }
        let [page, whole] = [
            scratch.run("", &["query", sql, "--format", "json"]),
            all(&scratch, "", sql, &["json"]),
        ]
        .map(|ran| serde_json::from_str::<Value>(&ran.stdout).unwrap());
        for key in ["columns", "rows", "totalRows"] {
            assert_eq!(whole[key], page[key]);
        }
    }
}

#[test]
fn every_row_and_every_byte_arrives() {
    let scratch = Scratch::shop();
    let sql = "SELECT value, iif(value = 9, printf('%.*c', 200000, '魚'), '+55') AS t FROM generate_series(1, 30000)";
    let long = "魚".repeat(200_000);
    let rows: String =
        (1..=30000).map(|n| format!("{n},{}\n", if n == 9 { &long } else { "+55" })).collect();
    assert!(all(&scratch, "", sql, &["csv", "--raw"]).stdout == format!("value,t\n{rows}"));
    let table = all(&scratch, "", sql, &["table"]).stdout;
    assert!(
        table.lines().count() == 30002 && table.contains(&long) && table.ends_with("30000  +55\n")
    );

    let invalid = "SELECT CAST(x'61ff' AS TEXT) AS t";
    let raw =
        scratch.command("").args(["query", invalid, "--all", "--raw", "--format", "csv"]).output();
    assert_eq!(raw.unwrap().stdout, b"t\na\xff\n");
    assert_has(all(&scratch, "", invalid, &["csv"]).stderr, "U+FFFD");
}

#[test]
fn the_policy_its_budget_and_the_audit_log_apply() {
    let scratch = Scratch::shop();
    let logged = ["jsonl", "--audit-log", "audit.jsonl"];
    for policy in both_kinds("tables.orders = { rows = 'id <= 300', columns = ['id'] }") {
        let ran = all(&scratch, &policy, "SELECT * FROM orders", &logged);
        assert!(
            ran.stdout.starts_with("[\"id\"]\n[1]\n") && ran.stdout.ends_with("[300]\n"),
            "{ran:?}"
        );
        let call = last_call(&scratch);
        assert_eq!(
            json!([call["outcome"], call["rows"], call["tables"]]),
            json!(["ok", 300, ["orders"]])
        );
        assert!(call["bytes"].as_u64().unwrap() >= ran.stdout.len() as u64);
    }
    let ran = all(&scratch, "limits.session_bytes = 500000", ENDLESS_ROWS, &logged);
    assert!(ran.status == 1 && (1..=500_000).contains(&ran.stdout.len()), "{}", ran.stderr);
    assert_has(ran.stderr, "not complete");
    let call = last_call(&scratch);
    assert_eq!(
        json!([call["outcome"], call["rows"]]),
        json!(["POLICY_DENIED", ran.stdout.lines().count() - 1])
    );
    let denied = all(&scratch, "access.tools = ['list_tables']", "SELECT 1", &["csv"]);
    assert_eq!((denied.status, denied.stdout.as_str()), (1, ""));
}

#[test]
fn the_timeout_is_for_a_wait_without_rows_and_a_reader_may_leave() {
    let scratch = Scratch::shop();
    let policy = "limits.timeout_ms = 1500";
    assert_has(all(&scratch, policy, ENDLESS, &["csv"]).stderr, "QUERY_TIMEOUT");

    let mut command = scratch.command(policy);
    command.args(["query", ENDLESS_ROWS, "--all", "--format", "csv", "--audit-log", "audit.jsonl"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next();
    let_files_settle();
    assert_eq!(lines.nth(199_999).unwrap().unwrap(), "200000");
    drop(lines);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    assert_eq!(last_call(&scratch)["outcome"], "cancelled");
}

#[test]
fn a_file_that_is_overwritten_midway_fails_and_repeats_no_row() {
    let scratch = Scratch::shop();
    // With too little memory for a private copy, it reads the file itself.
    scratch.execute("CREATE TABLE pad AS SELECT zeroblob(40000000)");
    let mut command = scratch.command("limits.memory_mib = 32");
    command
        .args(["query", "SELECT value FROM orders, generate_series(id * 1000, id * 1000 + 999)"]);
    command.args(["--all", "--format", "csv"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut text).unwrap();
    File::options().write(true).open(&scratch.db).unwrap().write_all_at(b"SQLite", 0).unwrap();
    stdout.read_to_string(&mut text).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), text.matches("value").count()), (Some(1), 1));
    assert_has(String::from_utf8_lossy(&output.stderr), "DATABASE_UNAVAILABLE");
}

#[test]
fn a_terminal_gets_inert_rows_or_else_the_progress() {
    let scratch = Scratch::shop();
    for (format, shown) in [("csv", "\\u{9b}\\u{1b}"), ("jsonl", "\\u009b\\u001b")] {
        let mut command = scratch.command("");
        command.args(["query", "SELECT char(155, 27)", "--all", "--raw", "--format", format]);
        let (mut child, mut screen) = on_a_terminal(command);
        read_until(&mut screen, shown);
        assert!(child.wait().unwrap().success());
    }
    let terminal = openpty(None, None).unwrap();
    let mut command = scratch.command("");
    command.args(["query", ENDLESS_ROWS, "--all", "--format", "csv"]);
    let mut child = command.stdout(Stdio::null()).stderr(terminal.slave).spawn().unwrap();
    let mut screen = terminal.master.into();
    read_until(&mut screen, "rows written");
    signal(child.id(), Signal::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
