//! The database's owner loses no commit, and a file that it keeps locked is read at its last commit.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread::{self, sleep},
    time::Duration,
};

use crate::support::*;

fn accounts(mode: &str, rows: u64) -> Scratch {
    Scratch::with(&format!(
        "PRAGMA journal_mode = {mode}; CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, pad);
        {} INSERT INTO t SELECT i, 100, zeroblob(99) FROM n",
        numbers(rows)
    ))
}

/// The default, which must suit an owner with no busy timeout, and the lock that the docs suggest
/// for an owner with a busy timeout of one second.
const LOCKS_AND_BUSY_TIMEOUTS: [(&str, Duration); 2] =
    [("", Duration::ZERO), ("limits.lock_ms = 500", Duration::from_secs(1))];

/// Makes six commits, each of which keeps the sum. One that waits longer than `busy_timeout` fails.
fn commit_a_few(scratch: &Scratch, busy_timeout: Duration) {
    let owner = connect(&scratch.db);
    owner.busy_timeout(busy_timeout).unwrap();
    for id in 1..=6 {
        let transfer =
            format!("UPDATE t SET n = n + iif(id = {id}, 7, -7) WHERE id IN ({id}, 2000 - {id})");
        owner.execute_batch(&transfer).unwrap();
        sleep(Duration::from_millis([30, 150, 250][id % 3]));
    }
}

/// Waits until one of the processes is using the processor.
fn wait_until_busy(processes: impl Fn() -> Vec<u32>) {
    let ticks = || processes().into_iter().map(cpu_ticks).sum::<u64>();
    let before = ticks();
    eventually("the slow read is running", || ticks() >= before + 5);
}

#[test]
fn no_query_and_no_sealer_holds_up_a_commit() {
    let endless_rule = format!("{SEALED}tables.t.rows = 'id < ({ENDLESS})'");
    let reads =
        [("", format!("({ENDLESS})")), ("", ONE_LONG_STEP.into()), (&endless_rule, "1".into())];
    for (lock, busy_timeout) in LOCKS_AND_BUSY_TIMEOUTS {
        for (rules, slow) in &reads {
            let scratch = accounts("DELETE", 2000);
            let mut server = scratch.serve(&format!("limits.timeout_ms = 600000\n{lock}\n{rules}"));
            server.start_query(&format!("SELECT n, {slow} FROM t"));
            let readers = || if rules.is_empty() { server.workers() } else { server.sealers() };
            wait_until_busy(readers);
            commit_a_few(&scratch, busy_timeout);
            wait_until_busy(readers);
        }
    }
}

#[test]
fn a_long_query_beside_commits_gives_one_committed_state() {
    for (lock, busy_timeout) in LOCKS_AND_BUSY_TIMEOUTS {
        let scratch = accounts("DELETE", 2000);
        let mut server = scratch.serve(&format!("limits.timeout_ms = 600000\n{lock}"));
        let id = server.start_query(
            "SELECT sum(a.n + b.value * 0) FROM t a CROSS JOIN generate_series(1, 4000) b",
        );
        server.busy_worker();
        commit_a_few(&scratch, busy_timeout);
        assert_eq!(server.body(id)["rows"], json!([[100 * 2000 * 4000]]));
    }
}

#[test]
fn one_burst_of_commits_late_in_a_long_query_only_has_it_run_again() {
    let scratch = accounts("DELETE", 10);
    let mut server = scratch.serve("limits.timeout_ms = 600000");
    let id = server.start_query(&format!(
        "SELECT CASE n WHEN 100 THEN ({ENDLESS}) ELSE n END FROM t WHERE id = 1"
    ));
    server.busy_worker();
    // This is longer than a read waits for the owner to pause.
    sleep(Duration::from_millis(5200));
    for _ in 0..20 {
        scratch.execute("UPDATE t SET n = 7, pad = random()");
        sleep(Duration::from_millis(10));
    }
    assert_eq!(server.body(id)["rows"], json!([[7]]));
}

#[test]
fn an_export_that_nobody_reads_holds_up_no_commit() {
    for (lock, busy_timeout) in LOCKS_AND_BUSY_TIMEOUTS {
        // Under rules, the worker has a connection open before the export begins.
        for rules in ["", "tables.t.rows = 'id > 0'"] {
            let scratch = accounts("DELETE", 20_000);
            let_files_settle();
            let mut command = scratch.command(&format!("{lock}\n{rules}"));
            command.args([
                "query",
                "SELECT n, hex(pad) FROM t ORDER BY id DESC",
                "--all",
                "--format",
                "csv",
            ]);
            let mut export = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let mut lines =
                BufReader::new(export.stdout.take().unwrap()).lines().skip(1).map(Result::unwrap);
            let first = lines.next();
            commit_a_few(&scratch, busy_timeout);
            assert!(export.try_wait().unwrap().is_none(), "the export ended before the commits");
            let balances: Vec<String> = first
                .into_iter()
                .chain(lines)
                .map(|line| line.split(',').next().unwrap().into())
                .collect();
            assert!(balances == vec!["100"; 20_000], "{lock} {rules}");
            assert!(export.wait().unwrap().success());
        }
    }
}

#[test]
fn where_one_must_lose_it_is_the_agent_and_its_error_has_the_cure() {
    let sealed = format!("{SEALED}tables.t.rows = 'id < ({ENDLESS})'");
    for (lock_ms, busy_timeout, rules) in [(0, 0, ""), (100, 1, ""), (0, 0, &sealed)] {
        let scratch = accounts("DELETE", 400_000);
        let limits =
            format!("limits = {{ timeout_ms = 600000, memory_mib = 32, lock_ms = {lock_ms} }}");
        let mut server = scratch.serve(&format!("{limits}\n{rules}"));
        let id = server.start_query(&format!("SELECT n, ({ENDLESS}) FROM t"));
        let reply = thread::scope(|scope| {
            let call = scope.spawn(move || server.body(id));
            while !call.is_finished() {
                commit_a_few(&scratch, Duration::from_secs(busy_timeout));
            }
            call.join().unwrap()
        });
        assert_eq!(reply["error"]["code"], "DATABASE_UNAVAILABLE");
        assert_has(&reply["error"], "limits.lock_ms");
        assert_has(&reply["error"], "WAL");
    }
}

#[test]
fn a_file_that_its_program_keeps_locked_shows_only_what_is_committed() {
    let spill = format!(
        "BEGIN; UPDATE t SET n = 0; {} INSERT INTO t SELECT NULL, 5, zeroblob(99) FROM n",
        numbers(5000)
    );
    for mode in ["WAL", "DELETE", "TRUNCATE", "PERSIST"] {
        for policy in [String::new(), format!("{SEALED}tables.t.hide = ['pad']")] {
            let scratch = accounts("DELETE", 1000);
            let owner = connect(&scratch.db);
            let start = format!(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {mode}; PRAGMA cache_size = 5"
            );
            owner.execute_batch(&format!("{start}; UPDATE t SET n = 1")).unwrap();
            let mut server = scratch.serve(&format!("limits.timeout_ms = 1500\n{policy}"));
            let mut sum = || {
                let reply = server.call("query_database", json!({ "sql": "SELECT sum(n) FROM t" }));
                reply.pointer("/error/code").unwrap_or(&reply["rows"][0][0]).clone()
            };
            assert_eq!(sum(), 1000, "{mode} {policy}");
            owner.execute_batch(&format!("UPDATE t SET n = 2; {spill}")).unwrap();
            let meanwhile = sum();
            assert!(
                meanwhile == 2000 || mode != "WAL" && meanwhile.is_string(),
                "{meanwhile} in {mode} {policy}"
            );
            owner.execute_batch("ROLLBACK").unwrap();
            eventually("the last commit shows", || {
                let after = sum();
                assert!(after == 2000 || after.is_string(), "{after} in {mode} {policy}");
                after == 2000
            });
        }
    }
}

#[test]
fn a_journal_that_is_older_than_the_last_write_proves_nothing() {
    let scratch = accounts("DELETE", 5000);
    let owner = connect(&scratch.db);
    let start = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = 5; UPDATE t SET n = 1; PRAGMA journal_mode = OFF";
    owner.execute_batch(start).unwrap();
    let_files_settle();
    owner.execute_batch("BEGIN; UPDATE t SET n = 2 WHERE id < 3000").unwrap();
    let error = scratch.serve("limits.timeout_ms = 1000").error("SELECT sum(n) FROM t");
    assert_eq!(error["code"], "DATABASE_UNAVAILABLE");
}

#[test]
fn a_writer_that_keeps_its_lock_and_spills_and_is_killed_never_shows_half_a_commit() {
    let writer = "import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript(f'PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {sys.argv[2]}; PRAGMA cache_size = 5; PRAGMA synchronous = OFF')
for round in range(2000):
    db.executescript('BEGIN; UPDATE t SET n = n + 1; UPDATE t SET n = n - 2 WHERE id % 2;' + ('COMMIT', 'ROLLBACK')[round % 3 == 0])
    time.sleep(round % 4 * 0.04)";
    for (mode, policy) in [("WAL", SEALED), ("WAL", LIVE), ("TRUNCATE", SEALED), ("DELETE", LIVE)] {
        let scratch = accounts("DELETE", 2000);
        let mut server =
            scratch.serve(&format!("{policy}limits.timeout_ms = 2000\ntables.t.hide = ['pad']"));
        let mut owner = Command::new("python3")
            .args(["-c", writer])
            .arg(&scratch.db)
            .arg(mode)
            .spawn()
            .unwrap();
        let mut commits_seen = || {
            let reply = server.call(
                "query_database",
                json!({ "sql": "SELECT sum(n), count(DISTINCT n), max(n) FROM t" }),
            );
            let row = &reply["rows"][0];
            assert!(
                row.is_null() || row[0] == 200_000 && row[1].as_u64() <= Some(2),
                "{reply} in {mode}"
            );
            row[2].as_u64().map_or(0, |most| most - 100)
        };
        eventually("commits show", || commits_seen() > 8);
        owner.kill().and_then(|()| owner.wait()).unwrap();
        commits_seen();
    }
}

#[test]
fn a_file_that_had_tables_is_never_called_empty() {
    for policy in [String::new(), format!("{SEALED}tables.t.hide = ['pad']")] {
        let scratch = accounts("DELETE", 10);
        let (mut server, whole) = (scratch.serve(&policy), fs::read(&scratch.db).unwrap());
        assert_eq!(server.tables(), json!(["t"]));
        fs::write(&scratch.db, "").unwrap();
        let_files_settle();
        assert_eq!(server.call("list_tables", json!({}))["error"]["code"], "DATABASE_UNAVAILABLE");
        fs::write(&scratch.db, whole).unwrap();
        assert_eq!(server.tables(), json!(["t"]));
    }
}
