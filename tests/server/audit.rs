use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::{MetadataExt, OpenOptionsExt, symlink},
};

use nix::sys::{signal::Signal, stat::Mode};

use crate::support::*;

const LOGGED: &str = "audit.path = 'log'";

fn records(scratch: &Scratch) -> Value {
    let log = fs::read_to_string(scratch.root.join("log")).unwrap();
    log.lines().map(|line| serde_json::from_str(line).unwrap_or(Value::Null)).collect()
}

#[test]
fn every_call_is_recorded_however_it_ends_and_no_value_is() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve(LOGGED);
    let sql = "SELECT email FROM customers -- \n{\"event\":\"forged\"}\u{9b}";
    server.error(sql);
    server.query("SELECT email FROM customers");
    server.request("tools/call", json!({ "name": "drop_table" }));
    assert_has(server.call("list_tables", json!("{}")), "arguments must be an object");
    let id = server.start_query(ENDLESS);
    server.cancel(id);
    eventually("the cancellation is logged", || records(&scratch)[5].is_object());
    server.start_query(ENDLESS);
    server.busy_worker();
    signal(server.process.id(), Signal::SIGTERM);
    server.process.wait().unwrap();

    let all = records(&scratch);
    assert_eq!(
        pluck(&all, "outcome"),
        json!([null, "SQL_ERROR", "ok", "INVALID_ARGUMENT", "INVALID_ARGUMENT", "cancelled", "cancelled"])
    );
    assert_eq!(
        (&all[0]["database"], &all[1]["arguments"]["sql"], &all[2]["rows"]),
        (&json!(scratch.db), &json!(sql), &json!(100))
    );
    let log = scratch.root.join("log");
    assert!(!fs::read_to_string(&log).unwrap().contains(['@', '\u{9b}']));
    assert_eq!(fs::metadata(log).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn a_log_is_appended_to_even_after_half_a_line() {
    let scratch = Scratch::shop();
    fs::write(scratch.root.join("log"), "{\"event\":\"start\"}\n{\"eve").unwrap();
    assert_eq!(scratch.run(LOGGED, &["query", "SELECT 1"]).status, 0);
    assert_eq!(pluck(&records(&scratch), "event"), json!(["start", null, "start", "call"]));
}

#[test]
fn the_log_can_be_nothing_else_under_any_name() {
    let scratch = Scratch::shop();
    symlink("data", scratch.root.join("alias")).unwrap();
    symlink("data/test.db-shm", scratch.root.join("dangling")).unwrap();
    fs::hard_link(&scratch.db, scratch.root.join("hard")).unwrap();
    let before = scratch.fingerprint();
    for name in [
        "data/test.db",
        "alias/../data/test.db-journal",
        "dangling",
        "hard",
        "policy.toml",
        "/dev/stdout",
        "no/folder",
    ] {
        let ran = scratch.run("", &["--audit-log", name]);
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{name}");
        assert_has(ran.stderr, "audit log");
    }
    assert_eq!(scratch.fingerprint(), before);
}

#[test]
fn a_call_that_cannot_be_recorded_returns_no_data() {
    let scratch = Scratch::shop();
    nix::unistd::mkfifo(&scratch.root.join("log"), Mode::S_IRWXU).unwrap();
    let reader =
        fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(scratch.root.join("log")).unwrap();
    let mut server = scratch.serve(LOGGED);
    server.query("SELECT 1");
    assert_has(BufReader::new(reader).lines().nth(1).unwrap().unwrap(), "SELECT 1");
    // Another test's child can hold the reading end for an instant, between its fork and its exec.
    eventually("the call fails", || {
        server.call("list_tables", json!({}))["error"]["code"] == "POLICY_DENIED"
    });
    assert_eq!(scratch.run("", &["--audit-log", "/dev/full"]).status, 2);
}
