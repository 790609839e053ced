//! Beside a running application, a host that stops reading, and tight limits.

use std::{
    fs,
    io::Write,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use nix::sys::resource::{Resource, setrlimit};
use rusqlite::{Connection, OpenFlags};

use crate::{choosing_the_database::assert_unavailable, support::*};

const WAL: &str = "PRAGMA journal_mode = WAL; CREATE TABLE t (v, pin); INSERT INTO t VALUES (0, 0)";

/// The first bytes of the locks that are held on a file.
fn locked_bytes(scratch: &Scratch, suffix: &str) -> Vec<u64> {
    let inode = format!(
        ":{}",
        std::os::unix::fs::MetadataExt::ino(&fs::metadata(scratch.side_file(suffix)).unwrap())
    );
    let all = fs::read_to_string("/proc/locks").unwrap();
    let fields = all.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let ours = fields.filter(|fields| fields[1] == "OFDLCK" && fields[5].ends_with(&inode));
    ours.map(|fields| fields[6].parse().unwrap()).collect()
}

#[test]
fn a_kept_connection_follows_commits_and_schema_changes_and_holds_no_lock() {
    for (mode, policy) in
        [("WAL", ""), ("WAL", "tables.t.hide = ['pin']"), ("DELETE", "tables.t.rows = 'pin = 0'")]
    {
        let scratch = Scratch::with(&WAL.replace("WAL", mode));
        let (mut server, owner) = (scratch.serve(policy), connect(&scratch.db));
        for round in 1..30 {
            owner.execute("INSERT INTO t (v, pin) VALUES (?, 0)", [round]).unwrap();
            let chore = [
                "PRAGMA wal_checkpoint(TRUNCATE)",
                "VACUUM",
                &format!("ALTER TABLE t ADD c{round}"),
                "",
                "",
                "",
            ];
            owner.execute_batch(chore[round as usize % 6]).unwrap();
            assert_eq!(server.rows("SELECT max(v) FROM t"), json!([[round]]));
            let described = server.ok("describe_table", json!({ "table": "t" }));
            assert_eq!(described["rowCount"], round + 1);
            assert_eq!(
                described["columns"].to_string().contains(&format!("c{round}")),
                round % 6 == 2
            );
            assert!(
                locked_bytes(&scratch, "").is_empty()
                    && (mode != "WAL" || locked_bytes(&scratch, "-shm").is_empty())
            );
        }
    }
}

#[test]
fn a_file_overwritten_by_one_with_the_same_schema_cookie_is_read_anew() {
    let scratch = Scratch::with("CREATE TABLE t (v, pin); INSERT INTO t VALUES ('old', 'SECRET')");
    let next = Scratch::with(
        "CREATE TABLE t (pin, v); INSERT INTO t VALUES ('SECRET', 'x'); UPDATE t SET v = 'new'",
    );
    let mut server = scratch.serve("tables.t.hide = ['pin']");
    assert_eq!(server.rows("SELECT * FROM t"), json!([["old"]]));
    fs::copy(&next.db, &scratch.db).unwrap();
    assert_eq!(server.rows("SELECT * FROM t"), json!([["new"]]));
}

#[test]
fn a_writer_that_comes_during_a_query_finds_its_index_in_use_and_causes_no_rerun() {
    let scratch = Scratch::with(WAL);
    let_files_settle();
    let mut server = scratch.serve("limits.timeout_ms = 600000");
    let id = server
        .start_query(&format!("SELECT ({} SELECT max(i) FROM n), v FROM t", numbers(20_000_000)));
    server.busy_worker();
    scratch.execute("UPDATE t SET v = 1");
    eventually("it holds off checkpoints, and keeps the index in use", || {
        locked_bytes(&scratch, "-shm").len() == 2
    });
    scratch.execute("UPDATE t SET v = 2; PRAGMA wal_checkpoint");
    // A second run would see the commits.
    assert_eq!(server.body(id)["rows"], json!([[20_000_000, 0]]));
    assert_eq!(server.rows("SELECT v FROM t"), json!([[2]]));
}

#[test]
fn a_read_that_is_torn_is_given_up_at_once() {
    let (scratch, next) = (
        Scratch::with("CREATE TABLE t AS SELECT 0 AS v"),
        Scratch::with("CREATE TABLE t AS SELECT 1 AS v"),
    );
    let mut server = scratch.serve("limits.timeout_ms = 600000");
    let id = server.start_query(&format!("SELECT CASE WHEN v THEN v ELSE ({ENDLESS}) END FROM t"));
    server.busy_worker();
    fs::copy(&next.db, &scratch.db).unwrap();
    assert_eq!(server.body(id)["rows"], json!([[1]]));
}

#[test]
fn a_finished_page_does_not_wait_for_a_slow_next_row() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("limits.timeout_ms = 600000");
    for slow in [&format!("({ENDLESS})"), ONE_LONG_STEP] {
        let page = server.ok("query_database", json!({ "sql": format!("SELECT 1 UNION ALL SELECT {}", slow.replace("9000000", "9000000 + random() * 0")), "limit": 1 }));
        assert_eq!((&page["rows"], &page["hasMore"]), (&json!([[1]]), &json!(true)));
    }
    assert_eq!(
        server.ok("query_database", json!({ "sql": "SELECT 1", "limit": 1 }))["hasMore"],
        false
    );
}

#[test]
fn calls_pause_while_the_host_does_not_read() {
    let scratch = Scratch::shop();
    let mut command = scratch.command(
        "limits.max_reply_bytes = 1000000\nlimits.timeout_ms = 600000\naudit.path = 'log'",
    );
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines =
        vec![json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello() })];
    let call =
        json!({ "name": "query_database", "arguments": { "sql": "SELECT hex(zeroblob(400000))" } });
    lines.extend(
        (1..=100).map(
            |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call }),
        ),
    );
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    let answered = || {
        fs::read_to_string(scratch.root.join("log"))
            .unwrap_or_default()
            .matches(r#""event":"call""#)
            .count()
    };
    eventually("the outbox is full", || answered() >= 6);
    thread::sleep(Duration::from_secs(4));
    assert!(answered() <= 12, "{}", answered());
    let mut stdout = child.stdout.take().unwrap();
    thread::spawn(move || std::io::copy(&mut stdout, &mut std::io::sink()));
    eventually("the calls go on", || answered() > 12);
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn the_advice_fits_the_lock() {
    let scratch = Scratch::with("CREATE TABLE t (x)");
    let mut server = scratch.serve("limits.timeout_ms = 1000");
    let owner = connect(&scratch.db);
    owner
        .execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY; INSERT INTO t VALUES (1)",
        )
        .unwrap();
    assert_unavailable(&mut server, "close it, or serve a copy of the file");
    drop(owner);
    let owner =
        Connection::open_with_flags_and_vfs(&scratch.db, OpenFlags::default(), c"unix-dotfile")
            .unwrap();
    owner
        .execute_batch(&format!(
            "PRAGMA cache_size = 5; BEGIN; {} INSERT INTO t SELECT zeroblob(99) FROM n",
            numbers(20_000)
        ))
        .unwrap();
    assert_unavailable(&mut server, ".lock folder");
    owner.execute_batch("COMMIT").unwrap();
    assert_eq!(server.rows("SELECT count(*) FROM t"), json!([[20_001]]));
}

#[test]
fn one_huge_cell_or_a_long_chain_of_views_fails_no_tool() {
    let scratch = Scratch::with(
        "CREATE TABLE t (n, b); INSERT INTO t VALUES (1, 'a'), (2, zeroblob(100000000)), (3, 'a')",
    );
    let profile = scratch.serve("").ok("profile_table", json!({ "table": "t" }));
    let column = &profile["columns"][1];
    assert_eq!(
        json!([profile["complete"], column["distinct"], column["max"]["bytes"]]),
        json!([true, 2, 100_000_000])
    );

    let chain: String = (1..=3000).map(|n| format!("INSERT INTO sqlite_schema VALUES ('view', 'v{n}', 'v{n}', 0, 'CREATE VIEW v{n} AS SELECT * FROM v{}');", n - 1)).collect();
    let scratch = Scratch::with(&format!(
        "CREATE TABLE v0 (x); PRAGMA writable_schema = 1; BEGIN; {chain} COMMIT"
    ));
    let mut server = scratch.serve("");
    assert_eq!(server.tables().as_array().unwrap().len(), 3001);
    server.ok("get_database_schema", json!({ "filter": "x" }));
}

#[test]
fn an_idle_worker_lets_go_of_a_file_that_was_replaced() {
    let (scratch, next) = (Scratch::with("CREATE TABLE t (x)"), Scratch::shop());
    let mut server = Server::start(inspectable(&mut scratch.command("")));
    server.query("SELECT * FROM t");
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", server.workers()[0])).unwrap().count();
    assert_eq!(descriptors(), 4);
    fs::rename(&next.db, &scratch.db).unwrap();
    eventually("it is closed", || descriptors() == 3);
}

#[allow(unsafe_code)]
fn limited(command: &mut Command, resource: Resource, limit: u64) -> &mut Command {
    // SAFETY: `setrlimit` is one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit, limit)?)) }
}

#[test]
fn a_memory_error_names_the_limit_that_was_met() {
    let scratch = Scratch::shop();
    let sql = "SELECT length(randomblob(700000000))";
    assert_has(
        scratch.serve("").error(sql),
        "512 MiB of memory allowed. The limit is the policy's limits.memory_mib",
    );
    for (resource, name) in
        [(Resource::RLIMIT_DATA, "RLIMIT_DATA"), (Resource::RLIMIT_AS, "RLIMIT_AS")]
    {
        let mut server = Server::start(limited(&mut scratch.command(""), resource, 200 << 20));
        assert_has(server.error(sql), &format!("200 MiB of memory allowed. The limit is {name}"));
    }
}

#[test]
fn where_only_one_worker_can_be_started_calls_wait_for_it() {
    let scratch = Scratch::shop();
    // The limit counts a user's processes, so this needs a user of its own, and a binary that it can reach.
    let binary = scratch.root.join("server");
    fs::copy(BINARY, &binary).unwrap();
    let mut command = bare_command("unshare");
    command.current_dir("/");
    match nix::unistd::geteuid().is_root() {
        true => {
            fs::set_permissions(&scratch.root, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                .unwrap();
            command.args(["--setuid", &(1_000_000 + std::process::id()).to_string()])
        }
        false => command.arg("--user"),
    };
    let mut server = Server::start(command.args(["prlimit", "--nproc=3"]).arg(binary));
    let slow = format!("{} SELECT max(i) FROM n", numbers(1_000_000));
    for id in [0; 4].map(|_| server.start_query(&slow)) {
        assert_eq!(server.body(id)["rows"], json!([[1_000_000]]));
    }
    assert_eq!(server.workers().len(), 1);
}

#[test]
fn malloc_may_ask_for_huge_pages() {
    let scratch = Scratch::with(WAL);
    for mode in ["1", "2"] {
        let mut command = scratch.command(&format!(
            "{SEALED}limits.max_reply_bytes = 16000000\ntables.t.mask.v = 'length(randomblob(9000000))'"
        ));
        command.env("GLIBC_TUNABLES", format!("glibc.malloc.hugetlb={mode}"));
        let ran =
            run(command.args(["query", "SELECT hex(zeroblob(v / 3)) FROM t", "--format", "csv"]));
        assert!(ran.status == 0 && ran.stdout.len() > 6_000_000, "{}", ran.stderr);
    }
}
