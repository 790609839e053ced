//! The real processes beside files that are synced, mounted or replicated. The simulation in
//! `tests/simulation/` tries far more histories, but on the readers alone.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    os::unix::fs::FileExt,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};
use rusqlite::config::DbConfig;

use crate::{choosing_the_database::assert_unavailable, support::*};

/// No rules, and rules under each kind of hiding.
fn policies(rules: &str) -> [String; 3] {
    let [live, sealed] = both_kinds(rules);
    [String::new(), live, sealed]
}

#[test]
fn a_checkpoint_beside_a_generated_column_puts_no_hidden_text_into_the_copy() {
    let secrets = |count| {
        format!(
            "{} INSERT INTO secrets SELECT NULL, printf('SECRET %.200c', 's') FROM n",
            numbers(count)
        )
    };
    let scratch = Scratch::with(&format!(
        "PRAGMA journal_mode = WAL; CREATE TABLE unrelated (x, y AS (x + 1));
        CREATE TABLE notes (id INTEGER PRIMARY KEY, body); CREATE TABLE secrets (id INTEGER PRIMARY KEY, body);
        {} INSERT INTO notes SELECT i, printf('public %.200c', 'p') FROM n; {}",
        numbers(90),
        secrets(30)
    ));
    let owner = connect(&scratch.db);
    owner.execute_batch("CREATE TABLE later (x); PRAGMA wal_checkpoint").unwrap();
    let_files_settle();
    let slow = format!("{} SELECT max(i) FROM n", numbers(3_000_000));
    let mut server = scratch.serve(&format!(
        "{SEALED}tables.secrets.hidden = true\ntables.notes.rows = 'id <> 20 OR ({slow})'"
    ));
    let id = server.start_query("SELECT substr(body, 1, 6), count(*) FROM notes GROUP BY 1");
    eventually("the sealer is at the slow row", || {
        server.sealers().into_iter().any(|pid| cpu_ticks(pid) >= 10)
    });
    let sealer = server.sealers()[0];
    signal(sealer, Signal::SIGSTOP);
    let change = format!(
        "DELETE FROM notes WHERE id BETWEEN 37 AND 72; {}; PRAGMA wal_checkpoint",
        secrets(72)
    );
    owner.execute_batch(&change).unwrap();
    signal(sealer, Signal::SIGCONT);
    // The state from before the commit shows that the race took place, and that no rerun was needed.
    assert_eq!(server.body(id)["rows"], json!([["public", 90]]));
}

#[test]
fn an_r_tree_with_rows_can_be_sealed_beside_rules_and_be_read_by_one() {
    let scratch = Scratch::with(
        "CREATE VIRTUAL TABLE geo USING rtree(id, low, high); INSERT INTO geo VALUES (1, 1, 2), (2, 5, 9);
        CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT); INSERT INTO users VALUES (1, 'a@b.example'), (2, 'c@d.example');
        CREATE TABLE visits (id INTEGER PRIMARY KEY, note TEXT); INSERT INTO visits VALUES (1, 'ab'), (2, 'cd')",
    );
    let mut server = scratch.serve(&format!(
        "{SEALED}tables.users = {{ mask.email = 'email_domain(email)', rows = 'id IN (SELECT id FROM geo WHERE high < 3)' }}
        tables.visits = {{ mask.note = 'substr(note, 2)', rows = 'id IN (SELECT id FROM users)' }}"
    ));
    let sql = "SELECT email, note, high FROM users JOIN geo USING (id) JOIN visits USING (id)";
    assert_eq!(server.rows(sql), json!([["b.example", "b", 2.0]]));
    scratch.execute("UPDATE geo SET low = 0, high = 5 - 2 * id");
    assert_eq!(server.rows(sql), json!([["d.example", "d", 1.0]]));
}

#[test]
fn a_commit_that_swaps_two_tables_pages_and_keeps_the_cookie_shows_no_hidden_table() {
    for mode in ["WAL", "DELETE"] {
        for policy in both_kinds("tables.secrets.hidden = true") {
            let scratch = Scratch::new();
            let owner = connect(&scratch.db);
            let schema = "CREATE TABLE notes (body); CREATE TABLE secrets (body); INSERT INTO notes VALUES ('old')";
            owner.execute_batch(&format!("PRAGMA journal_mode = {mode}; {schema}")).unwrap();
            let_files_settle();
            let mut server = scratch.serve(&policy);
            assert_eq!(server.rows("SELECT * FROM notes"), json!([["old"]]));
            let sync = "PRAGMA writable_schema = ON; BEGIN; UPDATE notes SET body = 'SECRET'; INSERT INTO secrets VALUES ('new');
                UPDATE sqlite_schema SET rootpage = 5 - rootpage; COMMIT";
            owner.execute_batch(sync).unwrap();
            assert_eq!(server.rows("SELECT * FROM notes"), json!([["new"]]), "{mode} {policy}");
        }
    }
}

#[test]
fn a_live_database_whose_log_is_elsewhere_is_refused_until_its_owner_closes_it() {
    for policy in policies("tables.t.hide = ['pin']") {
        let (real, mounted) =
            (Scratch::with("PRAGMA journal_mode = WAL; CREATE TABLE t (x, pin)"), Scratch::new());
        fs::hard_link(&real.db, &mounted.db).unwrap();
        let_files_settle();
        let mut server = mounted.serve(&policy);
        assert_eq!(server.rows("SELECT x FROM t"), json!([]));
        let owner = connect(&real.db);
        owner.execute_batch("INSERT INTO t VALUES (1, 0)").unwrap();
        assert_unavailable(&mut server, "Mount or name the folder");
        drop(owner);
        assert_eq!(server.rows("SELECT x FROM t"), json!([[1]]));
    }
}

#[test]
fn two_readers_of_a_closed_wal_database_do_not_take_each_other_for_its_owner() {
    let scratch = Scratch::with("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS x");
    let mut server = scratch.serve("limits.timeout_ms = 600000");
    server.start_query(&format!("SELECT x, ({ENDLESS}) FROM t"));
    server.busy_worker();
    assert_eq!(server.rows("SELECT x FROM t"), json!([[1]]));
}

fn write_lock(file: &File, bytes: Range<i64>) -> io::Result<()> {
    let (l_start, l_len) = (bytes.start, bytes.end - bytes.start);
    let lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start, l_len, l_pid: 0 };
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock))?;
    Ok(())
}

/// Litestream writes a replica in place under the exclusive lock, with a header that says WAL.
#[test]
fn a_long_query_on_a_replica_keeps_no_other_caller_out() {
    const PENDING_BYTE: Range<i64> = 0x4000_0000..0x4000_0001;
    const SHARED_BYTES: Range<i64> = 0x4000_0002..0x4000_0200;
    let database =
        |x| Scratch::with(&format!("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT {x} AS x"));
    let (replica, next) = (database(1), database(2));
    let mut server = replica.serve("limits.timeout_ms = 600000");
    let long_query = server.start_query(&format!("SELECT x, ({ENDLESS}) FROM t"));
    server.busy_worker();

    let writer = File::options().write(true).open(&replica.db).unwrap();
    write_lock(&writer, PENDING_BYTE).unwrap();
    assert!(write_lock(&writer, SHARED_BYTES).is_err(), "the long query holds no lock");
    assert_eq!(server.rows("SELECT x FROM t"), json!([[1]]));

    // A read that begins while the writer waits takes no lock, so it cannot make that wait longer.
    let later_query =
        server.start_query(&format!("SELECT CASE x WHEN 1 THEN ({ENDLESS}) ELSE x END FROM t"));
    server.cancel(long_query);
    eventually("the writer gets its lock", || write_lock(&writer, SHARED_BYTES).is_ok());
    writer.write_all_at(&fs::read(&next.db).unwrap(), 0).unwrap();
    drop(writer);
    assert_eq!(server.body(later_query)["rows"], json!([[2]]));
}

/// SQLite keeps its cached pages for as long as the change counter is the same.
#[test]
fn a_file_copied_over_with_the_same_change_counter_is_read_anew() {
    let database = |columns| {
        Scratch::with(&format!(
            "CREATE TABLE t ({columns}); INSERT INTO t (v, pin) VALUES ('shown', 'SECRET')"
        ))
    };
    for policy in both_kinds("tables.t.hide = ['pin']") {
        let (scratch, next) = (database("v, pin"), database("pin, v"));
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT * FROM t"), json!([["shown"]]));
        fs::copy(&next.db, &scratch.db).unwrap();
        assert_eq!(server.rows("SELECT * FROM t"), json!([["shown"]]));
    }
}

#[test]
fn a_kept_connection_follows_the_owner_out_of_wal_mode_and_back() {
    let scratch = Scratch::with("PRAGMA journal_mode = WAL; CREATE TABLE t0 (x)");
    let mut server = scratch.serve("");
    assert_eq!(server.tables(), json!(["t0"]));
    for (round, mode) in (1..).zip(["DELETE", "WAL", "DELETE"]) {
        scratch.execute(&format!(
            "PRAGMA journal_mode = {mode}; ALTER TABLE t{} RENAME TO t{round}",
            round - 1
        ));
        assert_eq!(server.tables(), json!([format!("t{round}")]));
    }
}

#[test]
fn a_new_log_beside_the_same_index_file_is_opened() {
    let scratch = Scratch::with("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 0 AS x");
    let (owner, mut server) = (connect(&scratch.db), scratch.serve(""));
    owner.execute_batch("UPDATE t SET x = 1; PRAGMA wal_checkpoint").unwrap();
    assert_eq!(server.rows("SELECT x FROM t"), json!([[1]]));
    // The worker is stopped, since it would close a deleted file when it is idle.
    let worker = server.workers()[0];
    signal(worker, Signal::SIGSTOP);
    owner.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    drop(owner);
    fs::remove_file(scratch.side_file("-wal")).unwrap();
    let owner = connect(&scratch.db);
    owner.execute_batch("UPDATE t SET x = 2").unwrap();
    let id = server.start_query("SELECT x FROM t");
    let_files_settle();
    signal(worker, Signal::SIGCONT);
    assert_eq!(server.body(id)["rows"], json!([[2]]));
}

/// The index of a log has a region for about every 4,000 frames, and a kept connection copies only
/// the regions that have changed.
#[test]
fn a_kept_connection_follows_a_long_log_and_the_next_log_of_the_same_length() {
    let table = |name| {
        format!("CREATE TABLE {name} AS {} SELECT 0 AS x, zeroblob(400) FROM n;", numbers(5000))
    };
    let scratch = Scratch::with(&format!(
        "PRAGMA page_size = 512; PRAGMA journal_mode = WAL; {}{}",
        table("a"),
        table("b")
    ));
    let (owner, mut server) = (connect(&scratch.db), scratch.serve(""));
    owner.execute_batch("PRAGMA wal_autocheckpoint = 0").unwrap();
    for (change, sums) in [
        ("UPDATE a SET x = 1", [5000, 0]),
        ("PRAGMA wal_checkpoint(RESTART); UPDATE b SET x = 1", [5000, 5000]),
        ("UPDATE a SET x = 0 WHERE rowid = 7", [4999, 5000]),
        ("UPDATE b SET x = 0 WHERE rowid > 1", [4999, 1]),
    ] {
        owner.execute_batch(change).unwrap();
        assert_eq!(
            server.rows("SELECT (SELECT sum(x) FROM a), (SELECT sum(x) FROM b)"),
            json!([sums])
        );
    }
}
