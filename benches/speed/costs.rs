//! What a policy and a live writer cost, each against a baseline in the same run.

use std::{
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;

use crate::{
    contender::{Contender, Kind},
    data,
    team::OverHttp,
};

const FILTER: &str = "status <> 'cancelled'";
const UNDER_A_FILTER: [(&str, &str); 7] = [
    ("By key", "SELECT total_amount FROM {} WHERE id = 77778"),
    ("By index", "SELECT count(*) FROM {} WHERE customer_id = 100042"),
    ("Last ten", "SELECT id FROM {} ORDER BY id DESC LIMIT 10"),
    (
        "Small join",
        "SELECT count(status) FROM order_items i JOIN {} o ON o.id = order_id WHERE i.id BETWEEN 5000 AND 5010",
    ),
    ("Bare scan", "SELECT count(total_amount) FROM {}"),
    ("Grouped scan", "SELECT count(*), substr(order_date, 1, 7) FROM {} GROUP BY 2"),
    (
        "Unindexed join",
        "SELECT count(*) FROM products p CROSS JOIN {} o ON o.total_amount = p.price",
    ),
];
const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT count(*) FROM t0 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";

pub fn report(orders: u64) {
    println!("| Median, ms | Measured | Baseline | Ratio |\n|---|--:|--:|--:|");
    hiding(&data::shop(orders));
    let folder = tempfile::tempdir().expect("there is room for scratch files");
    following(&data::shop(orders), orders, folder.path());
    after_each_commit(folder.path());
    many_tables(folder.path());
    owners_commits(folder.path());
    many_databases(folder.path());
    reviewing(folder.path());
    if Kind::installed().contains(&Kind::Toolbox) {
        let db = data::shop(1000);
        let mut servers = [OverHttp::team(&db, folder.path()), OverHttp::toolbox(&db)];
        let times = medians(&mut servers, |_, server| server.point_query());
        row("Point query over HTTP with a token, against Toolbox without", times[0], times[1]);
    }
}

/// A sale, a cancellation and then a look-up, under filters on both large tables.
fn following(shop: &Path, orders: u64, folder: &Path) {
    let policy = format!(
        "version = 2\nlimits.timeout_ms = 600000\ntables.orders.rows = \"{FILTER}\"\n\
         tables.order_items.rows = 'order_id IN (SELECT id FROM orders)'"
    );
    for (mode, name) in [("WAL", "WAL"), ("DELETE", "rollback")] {
        let db = folder.join(format!("{name}.db"));
        std::fs::copy(shop, &db).expect("there is room for a copy");
        let owner = Connection::open(&db).expect("it opens");
        owner
            .execute_batch(&format!("PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF"))
            .expect("it runs");
        let started = Instant::now();
        let mut server = Contender::under(&policy, &db);
        server.query("SELECT 4200 + 42", None, "4242");
        let first = started.elapsed();
        let after_a_commit = (1..=21).map(|n| {
            let (new, old) = (orders + n, orders / 22 * n);
            let commit = format!(
                "BEGIN; INSERT INTO orders VALUES ({new}, 7, '2026-01-01', 'shipped', 5);
                INSERT INTO order_items VALUES (NULL, {new}, 1, 4242, 5);
                UPDATE orders SET status = 'cancelled' WHERE id = {old}; COMMIT"
            );
            owner.execute_batch(&commit).expect("it commits");
            server.query(
                &format!("SELECT sum(quantity) FROM order_items WHERE order_id IN ({new}, {old})"),
                None,
                "4242",
            )
        });
        let name = format!("Sealed, a call after a commit in {name} mode, against the first copy");
        row(&name, median(after_a_commit.collect()), first);
    }
}

fn many_databases(folder: &Path) {
    let mut policy = String::from("version = 2\n");
    for number in 0..=64 {
        let db = folder.join(format!("d{number}.db"));
        owner_of(&db, 1).execute_batch("INSERT INTO t0 (c0) VALUES ('found')").expect("it commits");
        if number > 0 {
            policy += &format!("databases.d{number}.path = {db:?}\n");
        }
    }
    let first = folder.join("d0.db");
    let mut servers =
        ["version = 2", &policy, &policy].map(|policy| Contender::under(policy, &first));
    thread::sleep(Duration::from_millis(200));
    let times = medians(&mut servers, |at, server| {
        server.query(
            &format!("SELECT c0 FROM {}t0 WHERE id = 1", if at == 2 { "d64." } else { "" }),
            None,
            "found",
        )
    });
    row("Point query with 64 databases attached, against none", times[1], times[0]);
    row("The same in the last of them", times[2], times[0]);
}

/// `policy init`, and `policy check` of its draft, against a search for a text that is not there.
fn reviewing(folder: &Path) {
    for (name, tables, columns, rows) in
        [("2,000 tables", 2000, 8, 200), ("6,000 columns", 4, 1500, 500)]
    {
        let db = folder.join(format!("review-{tables}.db"));
        fill_for_review(&db, tables, columns, rows);
        let run = |arguments: &[&str]| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_shop-sql-mcp"));
            let output = command.arg("--db").arg(&db).args(arguments).output().expect("it starts");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            output.stdout
        };
        let policy = folder.join("draft.toml");
        std::fs::write(&policy, run(&["policy", "init"])).expect("the folder is writable");
        let policy = policy.to_str().expect("the path is UTF-8");
        let mut commands: [&[&str]; 3] = [
            &["search", "nowhere"],
            &["policy", "init"],
            &["--policy", policy, "policy", "check", "--strict"],
        ];
        let times = medians(&mut commands, |_, arguments| timed(|| _ = run(arguments)));
        row(&format!("`policy init` on {name}, against a search"), times[1], times[0]);
        row(&format!("`policy check` on {name}, against a search"), times[2], times[0]);
    }
}

/// Makes a database of words, numbers and dates, with email addresses in every fifth table.
fn fill_for_review(db: &Path, tables: usize, columns: usize, rows: usize) {
    let values = [
        "iif(n % 3, 'shipped', 'pending')",
        "n * 7919 % 100000",
        "'large blue widget, lot ' || n",
        "datetime(1700000000 + n * 86413, 'unixepoch')",
        "n * 1.25",
    ];
    let mut script = String::from("PRAGMA synchronous = OFF; BEGIN;");
    for table in 0..tables {
        let mut results: Vec<String> = (0..columns)
            .map(|column| format!("{} AS c{column}", values[column % values.len()]))
            .collect();
        if table % 5 == 0 {
            results[0] = "'user' || n || '@example.com' AS email".into();
        }
        script += &format!(
            "CREATE TABLE t{table} AS WITH RECURSIVE numbers(n) AS \
             (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows}) SELECT {} FROM numbers;",
            results.join(", ")
        );
    }
    let owner = Connection::open(db).expect("the folder is writable");
    owner.execute_batch(&(script + "COMMIT")).expect("it runs");
}

fn row(name: &str, measured: Duration, baseline: Duration) {
    let [measured, baseline] = [measured, baseline].map(|time| time.as_secs_f64() * 1e3);
    println!("| {name} | {measured:.2} | {baseline:.2} | {:.3} |", measured / baseline);
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Takes turns between the contenders for a second, and at least three times.
fn medians<Timed>(
    contenders: &mut [Timed],
    mut time: impl FnMut(usize, &mut Timed) -> Duration,
) -> Vec<Duration> {
    let (mut times, started) = (vec![Vec::new(); contenders.len()], Instant::now());
    while times[0].len() < 3 || started.elapsed() < Duration::from_secs(1) {
        for (at, contender) in contenders.iter_mut().enumerate() {
            times[at].push(time(at, contender));
        }
    }
    times.into_iter().map(median).collect()
}

fn hiding(db: &Path) {
    let policy = |hiding: &str| {
        format!(
            "version = 2\naccess = {{ tables = 'all', hiding = '{hiding}' }}\nlimits.timeout_ms = 600000\ntables.orders.rows = \"{FILTER}\""
        )
    };
    let mut servers = vec![Contender::start(Kind::Ours, db), Contender::under(&policy("live"), db)];
    let sealing = timed(|| {
        servers.push(Contender::under(&policy("sealed"), db));
        servers[2].query("SELECT 4200 + 42", None, "4242");
    });
    let vacuum = format!("ATTACH '{}' AS shop; VACUUM shop INTO ':memory:'", db.display());
    let plain = timed(|| {
        Connection::open_in_memory()
            .and_then(|copier| copier.execute_batch(&vacuum))
            .expect("it copies")
    });
    row("Sealing, against `VACUUM INTO`", sealing, plain);
    for (name, sql) in UNDER_A_FILTER {
        let (by_hand, ruled) = (
            sql.replace("{}", &format!("(SELECT * FROM orders WHERE {FILTER})")),
            sql.replace("{}", "orders"),
        );
        let expected = data::first_column(db, &by_hand, 1).remove(0);
        let times = medians(&mut servers, |at, server| {
            server.query(if at == 0 { &by_hand } else { &ruled }, None, &expected)
        });
        row(&format!("{name}, live"), times[1], times[0]);
        row(&format!("{name}, sealed"), times[2], times[0]);
    }
}

/// The owner of a new WAL database with this many tables.
fn owner_of(db: &Path, tables: u32) -> Connection {
    let columns: String = (0..15).map(|column| format!(", c{column} TEXT")).collect();
    let table = |n| {
        format!(
            "CREATE TABLE t{n} (id INTEGER PRIMARY KEY {columns}); CREATE INDEX i{n} ON t{n} (c2);"
        )
    };
    let schema: String = (0..tables).map(table).collect();
    let owner = Connection::open(db).expect("the folder is writable");
    owner
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; BEGIN; {schema} COMMIT"
        ))
        .expect("it runs");
    owner
}

fn commit_and_query(owner: &Connection, server: &mut Contender) -> Duration {
    let id: i64 = owner
        .query_row("INSERT INTO t0 (c0) VALUES ('found') RETURNING id", [], |row| row.get(0))
        .expect("it commits");
    server.query(&format!("SELECT c0 FROM t0 WHERE id = {id}"), None, "found")
}

fn after_each_commit(folder: &Path) {
    let db = folder.join("300.db");
    let owner = owner_of(&db, 300);
    let kinds =
        Kind::installed().into_iter().filter(|kind| ![Kind::Rusqlite, Kind::DuckDb].contains(kind));
    let mut servers: Vec<Contender> = kinds.map(|kind| Contender::start(kind, &db)).collect();
    let times = medians(&mut servers, |_, server| commit_and_query(&owner, server));
    if let Some(&best_peer) = times[1..].iter().min() {
        row(
            "Point query after each commit, 300 tables, against the best peer",
            times[0],
            best_peer,
        );
    }
}

fn many_tables(folder: &Path) {
    let mut starts = Vec::new();
    for tables in [1000, 10_000] {
        let db = folder.join(format!("{tables}.db"));
        let owner = owner_of(&db, tables);
        let start = || {
            Contender::under(
                "version = 2\naccess = { tables = 'listed', hiding = 'live' }\n[tables.t0]",
                &db,
            )
        };
        starts.push(median(
            vec![(); 3]
                .into_iter()
                .map(|()| timed(|| _ = commit_and_query(&owner, &mut start())))
                .collect(),
        ));
        if tables == 1000 {
            let times = medians(&mut [start(), Contender::start(Kind::Ours, &db)], |_, server| {
                commit_and_query(&owner, server)
            });
            row("The same with 1,000 tables, a policy against none", times[0], times[1]);
        }
    }
    row("Start under a policy, 10,000 tables against 1,000", starts[1], starts[0]);
}

fn owners_commits(folder: &Path) {
    let commits = |db: &Path| {
        thread::sleep(Duration::from_millis(300));
        let commit = |_| {
            let script = "PRAGMA synchronous = OFF; INSERT INTO t0 (c0) VALUES (randomblob(20000))";
            timed(|| {
                Connection::open(db)
                    .and_then(|owner| owner.execute_batch(script))
                    .expect("it commits")
            })
        };
        median((0..1000).map(commit).collect::<Vec<_>>().split_off(950))
    };
    let [served, read] = ["served.db", "read.db"].map(|name| folder.join(name));
    drop([&served, &read].map(|db| owner_of(db, 1)));
    let mut server = Contender::start(Kind::Ours, &served);
    server.begin(ENDLESS);
    let beside_the_server = commits(&served);
    drop(server);
    let reader = Connection::open(&read).expect("the file opens");
    let stop = reader.get_interrupt_handle();
    let reading = thread::spawn(move || reader.execute_batch(ENDLESS));
    row(
        "The owner's commit during a query, against beside a plain reader",
        beside_the_server,
        commits(&read),
    );
    stop.interrupt();
    reading.join().expect("it does not panic").expect_err("it was interrupted");
}
