//! The sealed copy: what it holds, when it is made, and what happens when that fails.

use std::{
    fs,
    os::unix::fs::FileExt,
    sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;

use crate::support::*;

const PINS: &str = "CREATE TABLE t (v, pin); INSERT INTO t VALUES (0, 0);";

fn sealed(rules: &str) -> String {
    format!("{SEALED}{rules}")
}

/// Its sealer runs for as long as `t.pin` is 0.
fn slow_policy(more: &str) -> String {
    sealed(&format!("tables.t.rows = 'CASE WHEN pin THEN 1 ELSE ({ENDLESS}) END'\n{more}"))
}

fn open_export(scratch: &Scratch, policy: &str) -> (Vec<u8>, rusqlite::Connection) {
    let (bytes, path) = (scratch.export(policy), scratch.root.join("copy.db"));
    fs::write(&path, &bytes).unwrap();
    let copy = connect(&path);
    assert_eq!(direct(&copy, "PRAGMA integrity_check"), json!([["ok"]]));
    (bytes, copy)
}

#[test]
fn the_copy_is_a_good_database_with_nothing_withheld_in_any_byte() {
    let scratch = Scratch::with(
        "CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name VARCHAR(9) NOT NULL COLLATE NOCASE UNIQUE, /* SECRET */
            email TEXT UNIQUE DEFAULT 'SECRET', SECRET_pay INT CHECK (SECRET_pay <> 7), team, shout AS (upper(name)));
        CREATE INDEX SECRET_index ON people (SECRET_pay, team); CREATE INDEX one ON people (email = 'SECRET@x'); CREATE TABLE people_visible_1 (x);
        CREATE INDEX few ON people (team) WHERE name = 'SECRET';
        INSERT INTO people VALUES (1, 'ann', 'SECRET@x', 1, 'a'), (2, 'SECRET', 'SECRET@y', 2, 'b'), (3, 'cy', 'SECRET2@x', 3, 'a');
        CREATE TABLE SECRET_table (x); CREATE TRIGGER t AFTER INSERT ON people BEGIN INSERT INTO SECRET_table VALUES (1); END;
        CREATE TABLE visits (person REFERENCES people, note DEFAULT (1 + 1)); CREATE INDEX noted ON visits (abs(note)) WHERE person > 0;
        INSERT INTO visits VALUES (1, 'SECRET'), (3, 4); DELETE FROM visits WHERE person = 1;
        CREATE TABLE typed (k TEXT PRIMARY KEY, v ANY) STRICT, WITHOUT ROWID; INSERT INTO typed VALUES ('a', '5');
        CREATE TABLE odd (k INTEGER PRIMARY KEY DESC); INSERT INTO odd VALUES ('text');
        CREATE VIEW names AS SELECT name -- not SECRET_pay\n FROM people;
        CREATE VIRTUAL TABLE boxes USING rtree(id, low, high, +label); INSERT INTO boxes VALUES (4, 0.1, 2, 'l');
        CREATE VIRTUAL TABLE own USING fts5(x); INSERT INTO own VALUES ('SECRET'), ('kept'); DELETE FROM own WHERE rowid = 1;
        CREATE VIRTUAL TABLE old USING fts4(x); INSERT INTO old VALUES ('kept'); CREATE VIRTUAL TABLE words USING fts5vocab(own, row);
        CREATE VIRTUAL TABLE bare USING fts5(x, content = ''); INSERT INTO bare (rowid, x) VALUES (8, 'kept');
        CREATE VIRTUAL TABLE found USING fts5(name, email, content = people, content_rowid = id); INSERT INTO found (found) VALUES ('rebuild');
        CREATE VIRTUAL TABLE paid USING fts5(SECRET_pay, content = people); ANALYZE",
    );
    let policy = sealed(
        "tables.SECRET_table.hidden = true
        tables.people = { hide = ['SECRET_pay'], mask.email = 'email_domain(email)', rows = \"team = 'a'\" }
        queries.q = { description = 'd', sql = \"SELECT rowid FROM found('cy')\" }",
    );
    let (bytes, copy) = open_export(&scratch, &policy);
    assert!(!String::from_utf8_lossy(&bytes).to_uppercase().contains("SECRET"));
    let mut server = scratch.serve(&policy);
    assert_eq!(server.ok("q", json!({}))["rows"], json!([[3]]));
    for (sql, expected) in [
        ("SELECT * FROM people WHERE name = 'ANN'", json!([[1, "ann", "x", "a", "ANN"]])),
        (
            "SELECT type, \"notnull\", pk FROM pragma_table_info('people') LIMIT 3",
            json!([["INTEGER", 0, 1], ["VARCHAR(9)", 1, 0], ["TEXT", 0, 0]]),
        ),
        (
            "SELECT i.name, l.\"unique\" FROM pragma_index_list('people') l, pragma_index_info(l.name) i ORDER BY 1",
            json!([["email", 0], ["name", 1], ["team", 0]]),
        ),
        ("SELECT \"table\" FROM pragma_foreign_key_list('visits')", json!([["people"]])),
        ("SELECT stat FROM sqlite_stat1 WHERE idx = 'sqlite_autoindex_people_1'", json!([["2 1"]])),
        (
            "SELECT rowid, note FROM visits INDEXED BY noted WHERE abs(note) = 4 AND person > 0",
            json!([[2, 4]]),
        ),
        ("SELECT v, odd.k FROM typed, odd", json!([["5", "text"]])),
        ("SELECT * FROM names", json!([["ann"], ["cy"]])),
        ("SELECT id, label FROM boxes WHERE low < 1", json!([[4, "l"]])),
        (
            "SELECT own.rowid, old.rowid, bare.rowid, term FROM own('kept'), old, bare('kept'), words WHERE old MATCH 'kept'",
            json!([[2, 1, 8, "kept"]]),
        ),
        (
            "SELECT rowid, highlight(found, 1, '[', ']') FROM found('x')",
            json!([[1, "[x]"], [3, "[x]"]]),
        ),
    ] {
        assert_eq!((server.rows(sql), direct(&copy, sql)), (expected.clone(), expected), "{sql}");
    }
    assert_eq!(server.error("SELECT * FROM paid")["message"], "no such table: paid");
}

#[test]
fn one_object_that_cannot_be_copied_as_it_is_spoils_no_other() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE torn AS SELECT 1; {PINS} CREATE TABLE loose (a /**/, b); INSERT INTO loose VALUES (NULL, 1);
        CREATE TABLE docs (body); CREATE INDEX by_key ON docs (body ->> 'k'); INSERT INTO docs VALUES ('{{}}');
        PRAGMA writable_schema = 1; UPDATE sqlite_schema SET sql = replace(sql, '/**/', 'NOT NULL');
        INSERT INTO sqlite_schema VALUES ('table', 'vec', 'vec', 0, 'CREATE VIRTUAL TABLE vec USING vec0(x)')"
    ));
    fs::File::options()
        .write(true)
        .open(&scratch.db)
        .unwrap()
        .write_all_at(&[0xff; 64], 4096)
        .unwrap();
    let mut server =
        scratch.serve(&sealed("tables.t.hide = ['pin']\ntables.docs.mask.body = \"'no JSON'\""));
    assert_eq!(server.rows("SELECT * FROM t, loose, docs"), json!([[0, null, 1, "no JSON"]]));
    assert_eq!(server.error("SELECT count(*) FROM torn")["code"], "DATABASE_UNAVAILABLE");
    assert_eq!(server.error("SELECT * FROM vec")["message"], "no such module: vec0");
}

#[test]
fn a_call_sees_every_commit_unless_the_policy_allows_an_older_copy() {
    for mode in ["WAL", "DELETE"] {
        let scratch = Scratch::with(&format!("PRAGMA journal_mode = {mode}; {PINS}"));
        let mut current = scratch.serve(&sealed("tables.t.hide = ['pin']"));
        let mut patient =
            scratch.serve(&sealed("tables.t.hide = ['pin']\nsealed.max_age_ms = 3600000"));
        let first = patient.query("SELECT v FROM t");
        humantime::parse_rfc3339(first["asOf"].as_str().unwrap()).unwrap();
        let mut owner = None;
        for round in 1..40 {
            // First a writer that comes and goes, then one that stays.
            let db = owner.take().filter(|_| round > 20).unwrap_or_else(|| connect(&scratch.db));
            db.execute("UPDATE t SET v = ?", [round]).unwrap();
            owner = (round >= 20).then_some(db);
            thread::sleep(Duration::from_millis(if round % 10 == 0 { 150 } else { 0 }));
            let page = current.query("SELECT v FROM t");
            assert_eq!((&page["rows"], page.get("asOf")), (&json!([[round]]), None));
        }
        assert_eq!(patient.query("SELECT v FROM t"), first);
        assert_eq!(patient.ok("list_tables", json!({}))["asOf"], first["asOf"]);
    }
}

#[test]
fn an_unchanged_database_is_sealed_once_unless_a_rule_reads_the_clock() {
    let scratch = Scratch::with(&format!("PRAGMA journal_mode = WAL; {PINS}"));
    let_files_settle();
    let mut servers = ["random()", "unixepoch('subsec')"]
        .map(|mask| scratch.serve(&sealed(&format!("tables.t.mask.v = \"{mask}\""))));
    let before = servers.each_mut().map(|server| server.rows("SELECT v FROM t"));
    // A visitor that only reads changes nothing.
    direct(&connect(&scratch.db), "SELECT * FROM t");
    thread::sleep(Duration::from_millis(1100));
    let after = servers.each_mut().map(|server| server.rows("SELECT v FROM t"));
    assert!(before[0] == after[0] && before[1] != after[1]);
}

#[test]
fn sealing_delays_no_handshake_reports_progress_and_outlives_its_call() {
    let scratch = Scratch::with(PINS);
    let_files_settle();
    let mut server = scratch.serve(&slow_policy("limits.timeout_ms = 1500"));
    let sealers = server.sealers();
    assert_eq!(sealers.len(), 1);
    let cancelled = server.start_query("SELECT 1");
    server.cancel(cancelled);
    let call = json!({ "name": "list_tables", "_meta": { "progressToken": 1 } });
    let id = server.send("tools/call", call);
    assert_eq!(server.body(id)["error"]["code"], "QUERY_TIMEOUT");
    assert_eq!(server.notifications[0]["method"], "notifications/progress");
    assert_eq!(server.sealers(), sealers);
}

#[test]
fn a_sealer_that_keeps_failing_is_started_ever_less_often() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 'SECRET' AS path");
    let_files_settle();
    let mut server = scratch.serve(&sealed("tables.t.mask.path = \"json_extract('{}', path)\""));
    for _ in 0..300 {
        assert_eq!(server.error("SELECT 1")["code"], "POLICY_DENIED");
    }
    let told = server.stderr().matches("a rule of t fails").count();
    assert!((1..20).contains(&told), "{told}");
}

#[test]
fn a_copy_past_its_limit_is_refused_with_the_cures() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t AS {} SELECT zeroblob(100000) AS v, 1 AS pin FROM n",
        numbers(15)
    ));
    let policy = |mib: u8| sealed(&format!("tables.t.hide = ['pin']\nsealed.max_mib = {mib}"));
    let error = scratch.serve(&policy(1)).error("SELECT 1");
    assert_eq!(error["code"], "RESOURCE_LIMIT");
    assert_has(&error["hint"], "sealed.max_mib");
    assert_eq!(scratch.run(&policy(1), &["policy", "check"]).status, 1);
    assert_has(
        scratch.run(&policy(2), &["policy", "check"]).stdout,
        "The sealed copy takes 1.5 MiB",
    );
}

#[test]
fn a_sealer_killed_at_random_under_a_live_writer_never_gives_a_torn_or_stale_answer() {
    let scratch = Scratch::with(&format!(
        "PRAGMA journal_mode = WAL; CREATE TABLE account (id INTEGER PRIMARY KEY, balance, pin);
        {} INSERT INTO account SELECT i, 0, 0 FROM n; CREATE TABLE clock AS SELECT 0 AS n",
        numbers(20_000)
    ));
    let mut server = scratch.serve(&sealed("tables.account.hide = ['pin']"));
    let (committed, stop) = (AtomicI64::new(0), AtomicBool::new(false));
    let mut outcomes = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                scratch.execute(
                    "BEGIN IMMEDIATE; UPDATE account SET balance = balance + iif(id = 1, 1, -1) WHERE id IN (1, 20000);
                    UPDATE clock SET n = n + 1; COMMIT",
                );
                committed.fetch_add(1, SeqCst);
                thread::sleep(Duration::from_millis(fastrand::u64(..8)));
            }
        });
        for round in 0..80 {
            let known = committed.load(SeqCst);
            let id = server.start_query(
                "SELECT sum(balance), max(balance), (SELECT n FROM clock) FROM account",
            );
            if round % 2 == 0 {
                thread::sleep(Duration::from_micros(fastrand::u64(..15_000)));
                server.sealers().into_iter().for_each(|sealer| signal(sealer, Signal::SIGKILL));
            }
            outcomes.push((known, server.body(id)));
        }
        stop.store(true, SeqCst);
    });
    let (failed, answered): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|(_, body)| body.get("error").is_some());
    assert!(answered.len() >= 60, "{} failed", failed.len());
    assert!(failed.iter().all(|(_, body)| body["error"]["code"] == "WORKER_FAILED"), "{failed:?}");
    for (known, body) in answered {
        let row = &body["rows"][0];
        assert!(
            row[0] == 0 && row[1] == row[2] && row[2].as_i64().unwrap() >= *known,
            "{row} after {known}"
        );
    }
}
