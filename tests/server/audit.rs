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
        json!([
            null,
            "SQL_ERROR",
            "ok",
            "INVALID_ARGUMENT",
            "INVALID_ARGUMENT",
            "cancelled",
            "cancelled",
            null
        ])
    );
    assert_eq!(all[7]["event"], "stop");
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
    assert_eq!(pluck(&records(&scratch), "event"), json!(["start", null, "start", "call", "stop"]));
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
    let reader = fs::File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(scratch.root.join("log"))
        .unwrap();
    let mut server = scratch.serve(LOGGED);
    server.query("SELECT 1");
    assert_has(BufReader::new(reader).lines().nth(1).unwrap().unwrap(), "SELECT 1");
    // Another test's child can hold the reading end for an instant, between its fork and its exec.
    eventually("the call fails", || {
        server.call("list_tables", json!({}))["error"]["code"] == "POLICY_DENIED"
    });
    assert_eq!(scratch.run("", &["--audit-log", "/dev/full"]).status, 2);
}

#[test]
fn a_deleted_log_stops_the_data() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve(LOGGED);
    fs::rename(scratch.root.join("log"), scratch.root.join("log.1")).unwrap();
    server.query("SELECT 1");
    fs::remove_file(scratch.root.join("log.1")).unwrap();
    assert_eq!(server.error("SELECT 1")["code"], "POLICY_DENIED");
}

#[test]
fn records_say_who_read_how_much() {
    let scratch = Scratch::shop();
    let policy = format!("{LOGGED}\nvariables.tenant.type = 'integer'");
    let mut server = Server::start(scratch.command(&policy).args(["--set", "tenant=7"]));
    server.query("SELECT 'ж'");
    let answered = server.text.len();
    server.error("SELECT nothing");
    drop(server.process.stdin.take());
    server.process.wait().unwrap();
    let all = records(&scratch);
    assert_eq!(pluck(&all, "event"), json!(["start", "call", "call", "stop"]));
    assert_eq!(pluck(&all, "seq"), json!([0, 1, 2, 3]));
    assert_eq!(pluck(&all, "bytes"), json!([null, answered, server.text.len(), null]));
    assert_eq!(
        json!([all[0]["uid"], all[0]["pid"], all[0]["variables"]]),
        json!([nix::unistd::getuid().as_raw(), server.process.id(), { "tenant": 7 }])
    );
}

#[test]
fn records_name_the_visible_tables_that_a_call_read() {
    let rules = "tables.vault.hidden = true
        tables.a.rows = 'id NOT IN (SELECT id FROM unrestricted.vault)'
        views.total.sql = 'SELECT count(*) AS n FROM b, unrestricted.vault'";
    for policy in both_kinds(&format!("{LOGGED}\n{rules}")) {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE a (id); CREATE TABLE B (id); CREATE TABLE vault (id); INSERT INTO a {} SELECT i FROM n;
            CREATE VIEW both AS SELECT 1 FROM a JOIN b USING (id); CREATE VIEW top AS SELECT * FROM both",
            numbers(300)
        ));
        let mut server = scratch.serve(&policy);
        let query = |sql: &str| ("query_database", json!({ "sql": sql }));
        for ((tool, arguments), tables) in [
            (query("SELECT 1"), json!([])),
            (query("SELECT 1 FROM A JOIN b USING (id)"), json!(["B", "a"])),
            (query("SELECT count(*) FROM top"), json!(["B", "a", "both", "top"])),
            (query("SELECT * FROM total"), json!(["B", "total"])),
            (query("WITH a AS (SELECT 1) SELECT * FROM a WHERE 1 IN b"), json!(["B"])),
            (query("SELECT * FROM vault"), json!([])),
            (query("SELECT json('{' || id) FROM a"), json!(["a"])),
            (query("SELECT * FROM a"), json!(["a"])),
            (("query_database", json!({ "sql": "SELECT * FROM a", "offset": 100 })), json!(["a"])),
            (("describe_table", json!({ "table": "b" })), json!(["B"])),
            (("profile_table", json!({ "table": "both" })), json!(["B", "a", "both"])),
            (("get_database_schema", json!({})), json!(["B", "a", "both", "top", "total"])),
            (("list_tables", json!({})), json!([])),
        ] {
            server.call(tool, arguments.clone());
            let all = records(&scratch);
            assert_eq!(
                all.as_array().unwrap().last().unwrap()["tables"],
                tables,
                "{tool} {arguments}"
            );
        }
    }
}

#[test]
fn a_session_ends_at_its_budget_however_many_calls_are_open() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("limits.session_bytes = 3000");
    server.error("SELECT nothing");
    let mut given = server.text.len();
    let open: Vec<u64> =
        (0..40).map(|_| server.start_query("SELECT printf('%.*c', 200, 'a') AS a")).collect();
    let mut one_reply = 0;
    for id in open {
        if server.body(id)["error"]["code"] != "POLICY_DENIED" {
            one_reply = server.text.len();
            given += one_reply;
        }
    }
    assert!(given <= 3000 && given + one_reply > 3000, "{given}");
    assert_eq!(server.error("SELECT 1")["code"], "POLICY_DENIED");
    assert_eq!(server.error("SELEC")["code"], "POLICY_DENIED");
    let ran = scratch.run("limits.session_bytes = 3000", &["query", "SELECT * FROM customers"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
    assert_has(ran.stderr, "POLICY_DENIED");
}
