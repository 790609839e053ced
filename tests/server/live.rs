//! Databases that another program is using.

use std::{
    env, fs,
    path::Path,
    process::{Child, Stdio},
    sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    thread,
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::signal::Signal,
};
use rusqlite::Connection;

use crate::{choosing_the_database::assert_unavailable, support::*};

const ACCOUNTS: u64 = 20_000;
/// A rollback-mode owner that never pauses can be read only under a lock.
const WITH_LOCK: &str = "limits.lock_ms = 500";
const AUDIT: &str = "SELECT sum(balance), (SELECT n FROM clock) FROM account";

fn bank(mode: &str) -> Scratch {
    Scratch::with(&format!(
        "PRAGMA journal_mode = {mode}; CREATE TABLE account (id INTEGER PRIMARY KEY, balance, padding);
        {} INSERT INTO account SELECT i, 100, zeroblob(60) FROM n; CREATE TABLE clock AS SELECT 0 AS n; CREATE TABLE t (x)",
        numbers(ACCOUNTS)
    ))
}

/// Moves money between far-apart pages, so that a torn read shows in the sum.
fn transfer(db: &Connection) {
    db.execute_batch("PRAGMA wal_autocheckpoint = 5; PRAGMA cache_size = 2; BEGIN IMMEDIATE")
        .unwrap();
    for amount in [7, -7, 3, -3] {
        db.execute(
            "UPDATE account SET balance = balance + ? WHERE id = ?",
            [amount, fastrand::i64(1..=ACCOUNTS as i64)],
        )
        .unwrap();
    }
    db.execute_batch("UPDATE clock SET n = n + 1; COMMIT").unwrap();
}

fn pause() {
    thread::sleep(Duration::from_micros(fastrand::u64(..5000)));
}

/// Reads while `write` runs again and again, and demands a balanced and current state each time.
fn assert_never_torn_or_stale(scratch: &Scratch, policy: &str, mut write: impl FnMut() + Send) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (committed, stop, mut server) =
        (AtomicI64::new(0), AtomicBool::new(false), scratch.serve(policy));
    thread::scope(|scope| {
        let (_stop, mut reads) = (Stop(&stop), 0);
        let writer = scope.spawn(|| {
            while !stop.load(SeqCst) {
                write();
                committed.fetch_add(1, SeqCst);
                pause();
            }
        });
        while !writer.is_finished() && (reads < 120 || committed.load(SeqCst) < 40) {
            let known = committed.load(SeqCst);
            let row = &server.rows(AUDIT)[0];
            assert!(
                row[0] == 100 * ACCOUNTS && row[1].as_i64().unwrap() >= known,
                "{row} after {known} commits"
            );
            reads += 1;
            pause();
        }
    });
}

#[test]
fn a_writer_that_stays_in_any_journal_mode() {
    for mode in ["WAL", "DELETE", "TRUNCATE", "PERSIST", "MEMORY", "OFF"] {
        let scratch = bank(mode);
        let db = connect(&scratch.db);
        db.pragma_update(None, "journal_mode", mode).unwrap();
        assert_never_torn_or_stale(
            &scratch,
            if mode == "WAL" { "" } else { WITH_LOCK },
            move || transfer(&db),
        );
    }
}

#[test]
fn a_rollback_mode_writer_with_no_busy_timeout_that_pauses_now_and_then() {
    for policy in [String::new(), format!("{SEALED}tables.account.hide = ['padding']")] {
        let scratch = bank("DELETE");
        let db = connect(&scratch.db);
        db.busy_timeout(Duration::ZERO).unwrap();
        let mut pauses_ms = [0, 0, 25, 0, 150].into_iter().cycle();
        assert_never_torn_or_stale(&scratch, &policy, move || {
            thread::sleep(Duration::from_millis(pauses_ms.next().unwrap()));
            transfer(&db);
        });
    }
}

#[test]
fn a_writer_that_comes_and_goes() {
    for policy in ["", "tables.account.hide = ['padding']"] {
        let scratch = bank("WAL");
        assert_never_torn_or_stale(&scratch, policy, || transfer(&connect(&scratch.db)));
    }
}

#[test]
fn a_writer_that_vacuums_checkpoints_and_changes_the_schema_and_the_mode() {
    let scratch = bank("WAL");
    let chores = [
        "VACUUM",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "CREATE TABLE more AS SELECT * FROM account",
        "DROP TABLE more",
        "PRAGMA journal_mode = DELETE",
        "VACUUM",
        "PRAGMA journal_mode = WAL",
    ];
    let mut chores = chores.iter().cycle();
    assert_never_torn_or_stale(&scratch, WITH_LOCK, || {
        let (db, chore) = (connect(&scratch.db), chores.next().unwrap());
        // A change of mode does not wait for readers.
        eventually(chore, || db.execute_batch(chore).is_ok());
        transfer(&db);
    });
}

#[test]
fn a_file_that_is_renamed_over() {
    let (scratch, next) = (bank("DELETE"), bank("DELETE"));
    assert_never_torn_or_stale(&scratch, WITH_LOCK, || {
        transfer(&connect(&next.db));
        fs::copy(&next.db, scratch.side_file(".new")).unwrap();
        fs::rename(scratch.side_file(".new"), &scratch.db).unwrap();
    });
}

/// Not a test: the body of the process that the tests below kill.
#[test]
#[ignore = "run by other tests"]
fn writer_process() {
    let path = env::var_os("WRITER_DATABASE").expect("only `start_writer` runs this");
    let db = connect(path.as_ref());
    loop {
        transfer(&db);
    }
}

fn start_writer(db: &Path) -> Child {
    let mut command = bare_command(env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "live::writer_process"]).env("WRITER_DATABASE", db);
    command.stdout(Stdio::null()).spawn().unwrap()
}

#[test]
fn a_writer_that_keeps_crashing() {
    let scratch = bank("WAL");
    assert_never_torn_or_stale(&scratch, "", || {
        transfer(&connect(&scratch.db));
        let mut writer = start_writer(&scratch.db);
        thread::sleep(Duration::from_millis(fastrand::u64(5..40)));
        writer.kill().unwrap();
        writer.wait().unwrap();
        pause();
    });
}

/// Stops the worker between reading the first account and the last, and lets `meddle` run then.
fn first_and_last_around(scratch: &Scratch, meddle: impl FnOnce()) -> Value {
    balances_around(scratch, [1, ACCOUNTS], meddle)
}

fn balances_around(scratch: &Scratch, [first, last]: [u64; 2], meddle: impl FnOnce()) -> Value {
    let mut server = scratch.serve("");
    let balance = |id| format!("(SELECT balance FROM account WHERE id = {id})");
    let slow = format!("({} SELECT max(i) FROM n)", numbers(3_000_000));
    let id = server.start_query(&format!("SELECT {}, {slow}, {}", balance(first), balance(last)));
    let worker = server.busy_worker();
    signal(worker, Signal::SIGSTOP);
    meddle();
    signal(worker, Signal::SIGCONT);
    let body = server.body(id);
    json!([body["rows"][0][0], body["rows"][0][2], body["error"]])
}

#[test]
fn a_writer_that_arrives_and_checkpoints_in_mid_query_causes_a_rerun() {
    let scratch = bank("WAL");
    let meddle = || scratch.execute("UPDATE account SET balance = 5; PRAGMA wal_checkpoint");
    assert_eq!(first_and_last_around(&scratch, meddle), json!([5, 5, null]));
}

/// A program trusts the index, and does not rebuild it, if anyone had it in use at the moment it looked.
#[test]
fn a_writer_that_trusts_an_abandoned_index_and_overwrites_the_log_causes_a_rerun() {
    for index_lacks_the_last_commit in [false, true] {
        let (live, crashed) = (bank("WAL"), Scratch::new());
        let owner = connect(&live.db);
        let copy = |suffix| fs::copy(live.side_file(suffix), crashed.side_file(suffix)).unwrap();
        // No sample of the table reads the second account's page early.
        let ids = [777, 12_345];
        let set = |balance| {
            // The first page is the same in the lost commit and in the one that overwrites it.
            let first =
                format!("UPDATE account SET balance = {} WHERE id = 1", i32::min(balance, 2));
            format!(
                "BEGIN; {first}; UPDATE account SET balance = {balance} WHERE id IN (777, 12345); COMMIT"
            )
        };
        owner.execute_batch(&set(1)).unwrap();
        if index_lacks_the_last_commit {
            copy("-shm");
            owner.execute_batch(&set(2)).unwrap();
        } else {
            // The next commit starts the log anew.
            owner.execute_batch("PRAGMA wal_checkpoint").unwrap();
            copy("-shm");
        }
        copy("");
        copy("-wal");
        let meddle = || {
            let shm = fs::File::open(crashed.side_file("-shm")).unwrap();
            let in_use = libc::flock {
                l_type: libc::F_RDLCK as _,
                l_whence: 0,
                l_start: 128,
                l_len: 1,
                l_pid: 0,
            };
            fcntl(&shm, FcntlArg::F_OFD_SETLK(&in_use)).unwrap();
            crashed.execute(&set(5));
        };
        assert_eq!(balances_around(&crashed, ids, meddle), json!([5, 5, null]));
    }
}

#[test]
fn a_file_overwritten_in_mid_query_causes_a_rerun_even_if_it_shrinks() {
    for change in ["", "; DELETE FROM account WHERE id BETWEEN 2 AND 19999; VACUUM"] {
        let (scratch, next) = (bank("DELETE"), bank("DELETE"));
        next.execute(&format!("UPDATE account SET balance = 5 {change}"));
        assert_eq!(
            first_and_last_around(&scratch, || drop(fs::copy(&next.db, &scratch.db))),
            json!([5, 5, null])
        );
    }
}

#[test]
fn a_wal_database_overwritten_in_mid_query_causes_a_rerun() {
    let (scratch, next) = (bank("WAL"), bank("WAL"));
    next.execute("UPDATE account SET balance = 5");
    assert_eq!(
        first_and_last_around(&scratch, || drop(fs::copy(&next.db, &scratch.db))),
        json!([5, 5, null])
    );
}

#[test]
fn a_file_renamed_over_in_mid_query_leaves_that_query_its_snapshot() {
    for mode in ["DELETE", "WAL"] {
        let (scratch, next) = (bank(mode), bank(mode));
        next.execute("UPDATE account SET balance = 5");
        assert_eq!(
            first_and_last_around(&scratch, || fs::rename(&next.db, &scratch.db).unwrap()),
            json!([100, 100, null])
        );
    }
}

/// What a crash at this moment would leave.
fn copy_files(from: &Scratch, suffixes: &[&str]) -> Scratch {
    let to = Scratch::new();
    for suffix in suffixes {
        // Not in this process, where closing the file would release the writer's locks.
        assert_eq!(
            run(bare_command("cp").arg(from.side_file(suffix)).arg(to.side_file(suffix))).status,
            0
        );
    }
    to
}

#[test]
fn what_a_wal_writer_left_is_read_without_touching_it() {
    let source = bank("WAL");
    let writer = connect(&source.db);
    writer
        .execute_batch(
            "UPDATE clock SET n = 42; PRAGMA cache_size = 2; BEGIN; UPDATE account SET balance = 0",
        )
        .unwrap();
    for (suffixes, clock) in
        [(&[""][..], 0), (&["", "-shm"], 0), (&["", "-wal"], 42), (&["", "-wal", "-shm"], 42)]
    {
        let left = copy_files(&source, suffixes);
        let before = left.fingerprint();
        assert_eq!(left.serve("").rows(AUDIT), json!([[100 * ACCOUNTS, clock]]));
        assert_eq!(left.fingerprint(), before);
    }
}

#[test]
fn a_hot_journal_is_named_until_its_owner_recovers_it() {
    let source = bank("DELETE");
    let writer = connect(&source.db);
    writer.execute_batch("PRAGMA cache_size = 2; BEGIN; UPDATE account SET balance = 0").unwrap();
    let left = copy_files(&source, &["", "-journal"]);
    let mut server = left.serve("");
    assert_unavailable(&mut server, "hot journal");
    left.execute("SELECT * FROM clock");
    assert_eq!(server.rows(AUDIT), json!([[100 * ACCOUNTS, 0]]));
}

#[test]
fn a_lock_is_named_and_none_is_held_between_calls() {
    let scratch = bank("DELETE");
    let (mut server, writer) = (scratch.serve("limits.timeout_ms = 3000"), connect(&scratch.db));
    let_files_settle();
    server.query("SELECT * FROM account");
    writer
        .execute_batch("PRAGMA busy_timeout = 0; INSERT INTO t VALUES (1); BEGIN EXCLUSIVE")
        .unwrap();
    assert_unavailable(&mut server, "locked");
}

#[test]
fn an_idle_server_lets_a_wal_writer_clean_up() {
    let scratch = bank("WAL");
    let (mut server, writer) = (scratch.serve(""), connect(&scratch.db));
    transfer(&writer);
    let_files_settle();
    server.query("SELECT * FROM account");
    drop(writer);
    assert_eq!(scratch.fingerprint().len(), 1);
}

#[test]
fn a_kept_connection_notices_every_change() {
    let changes: [fn(&Scratch, &Scratch); 3] = [
        |scratch, _| scratch.execute("UPDATE clock SET n = 1"),
        |scratch, next| fs::rename(&next.db, &scratch.db).unwrap(),
        |scratch, next| drop(fs::copy(&next.db, &scratch.db)),
    ];
    let cases: Vec<_> = ["DELETE", "WAL"]
        .iter()
        .flat_map(|mode| changes.map(|change| (bank(mode), bank(mode), change)))
        .collect();
    let_files_settle();
    for (scratch, next, change) in cases {
        next.execute("UPDATE clock SET n = 1");
        let mut server = scratch.serve("");
        assert_eq!(server.rows("SELECT n FROM clock"), json!([[0]]));
        change(&scratch, &next);
        assert_eq!(server.rows("SELECT n FROM clock"), json!([[1]]));
    }
}

#[test]
fn utf16_is_read_with_or_without_hidden_data() {
    for encoding in ["UTF-16le", "UTF-16be"] {
        let scratch = Scratch::with(&format!(
            "PRAGMA encoding = '{encoding}'; CREATE TABLE щ (a, b); INSERT INTO щ VALUES ('魚🐟', 1)"
        ));
        assert_eq!(
            scratch.serve("").rows("SELECT *, casefold('É') FROM щ"),
            json!([["魚🐟", 1, "é"]])
        );
        assert_eq!(
            scratch.serve("tables.'щ'.hide = ['b']").rows("SELECT * FROM щ"),
            json!([["魚🐟"]])
        );
    }
}
