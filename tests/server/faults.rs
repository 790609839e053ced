use std::{fs, thread, time::Duration};

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn a_worker_killed_at_any_moment_gives_the_answer_or_a_clean_error() {
    let scratch = Scratch::shop();
    let (mut server, mut random, mut answered) =
        (scratch.serve(""), fastrand::Rng::with_seed(3), 0);
    for n in 0..100 {
        let workers = server.workers();
        let id = server.start_query(&format!("SELECT count(*) + {n} FROM orders, products"));
        thread::sleep(Duration::from_micros(random.u64(..2000)));
        workers.into_iter().for_each(|worker| signal(worker, Signal::SIGKILL));
        answered += u32::from(server.body(id)["rows"] == json!([[37500 + n]]));
    }
    // Only the first worker of each call is killed, and the retry gets a new one.
    assert_eq!(answered, 100);
}

#[test]
fn a_call_is_retried_once_and_the_server_recovers() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for _ in 0..3 {
        let id = server.start_query(ENDLESS);
        for _ in 0..2 {
            let worker = server.busy_worker();
            signal(worker, Signal::SIGKILL);
            eventually("it has died", || !is_alive(worker));
        }
        assert_eq!(server.body(id)["error"]["code"], "WORKER_FAILED");
    }
    assert_eq!(server.rows("SELECT 1"), json!([[1]]));
}

#[test]
fn a_corrupt_file_gives_an_answer_or_a_clean_error() {
    let scratch = Scratch::shop();
    let (sound, mut random) = (fs::read(SHOP).unwrap(), fastrand::Rng::with_seed(4));
    let (mut servers, mut refused) =
        (["", "access.tables = 'listed'\n[tables.orders]"].map(|policy| scratch.serve(policy)), 0);
    for round in 0..60 {
        let mut bytes = sound.clone();
        for _ in 0..random.usize(1..40) {
            // The headers of the file and of its pages, and the schema, matter most.
            let at = [
                random.usize(..100),
                random.usize(2000..4096),
                random.usize(..bytes.len() / 4096) * 4096 + random.usize(..30),
            ];
            bytes[at[round % 3]] = random.u8(..);
        }
        fs::write(&scratch.db, bytes).unwrap();
        for server in &mut servers {
            for (tool, arguments) in [
                (
                    "query_database",
                    json!({ "sql": "SELECT * FROM orders WHERE customer_id > 3", "includeTotal": true }),
                ),
                ("get_database_schema", json!({})),
                ("profile_table", json!({ "table": "orders" })),
            ] {
                let code = &server.call(tool, arguments)["error"]["code"];
                let clean =
                    ["DATABASE_UNAVAILABLE", "SQL_ERROR", "TABLE_NOT_FOUND", "POLICY_DENIED"];
                assert!(
                    code.as_str().is_none_or(|code| clean.contains(&code)),
                    "round {round}: {}",
                    server.text
                );
                refused += u32::from(code == "DATABASE_UNAVAILABLE");
            }
        }
    }
    assert!(refused > 50);
    fs::write(&scratch.db, sound).unwrap();
    assert_eq!(servers[0].rows("SELECT count(*) FROM orders"), json!([[750]]));
}

#[test]
fn no_process_outlives_the_host() {
    let scratch = Scratch::shop();
    type End = fn(&mut Server);
    let endings: [(End, Option<i32>); 5] = [
        (|server| drop(server.process.stdin.take()), Some(0)),
        (|server| signal(server.process.id(), Signal::SIGTERM), Some(143)),
        (|server| signal(server.process.id(), Signal::SIGINT), Some(130)),
        (|server| signal(server.process.id(), Signal::SIGKILL), None),
        (|server| signal(server.front(), Signal::SIGKILL), Some(137)),
    ];
    for (end, status) in endings {
        let mut server = scratch.serve("limits.timeout_ms = 600000");
        server.start_query(ENDLESS);
        server.busy_worker();
        let processes = server.processes();
        end(&mut server);
        eventually("all have ended", || !processes.iter().any(|&pid| is_alive(pid)));
        assert_eq!(server.process.wait().unwrap().code(), status);
    }
}

#[test]
fn stopping_and_continuing_every_process_harms_none() {
    let scratch = Scratch::shop();
    let (mut server, writer) = (scratch.serve(""), connect(&scratch.db));
    writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let id = server.start_query("SELECT 1");
    for each in [Signal::SIGSTOP, Signal::SIGCONT] {
        thread::sleep(Duration::from_millis(100));
        server.processes().into_iter().for_each(|pid| signal(pid, each));
    }
    drop(writer);
    assert_eq!(server.body(id)["rows"], json!([[1]]));
    assert!(server.stderr().lines().all(|line| line.contains("rollback-journal mode")));
}
