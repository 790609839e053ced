//! The sealed copy follows the database's commits.

use std::fs;

use fastrand::Rng;
use nix::sys::signal::Signal;

use crate::support::*;

fn shop() -> String {
    format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, tenant INT, pin TEXT, note TEXT, code INT UNIQUE);
        CREATE TABLE items (uuid TEXT PRIMARY KEY, order_id INT, qty INT); CREATE INDEX by_order ON items (order_id);
        CREATE TABLE stock (shop TEXT COLLATE NOCASE, item INT, n INT, pin, PRIMARY KEY (shop, item DESC)) WITHOUT ROWID;
        CREATE TABLE pairs (a INT, b TEXT, tenant INT, PRIMARY KEY (a, b)); CREATE TABLE log (what, pin);
        CREATE TABLE tags (name TEXT PRIMARY KEY, uses INT) WITHOUT ROWID; CREATE TABLE plain (v); CREATE TABLE vault (x);
        {n} INSERT INTO orders SELECT i, i % 2, 'SECRET', printf('%.*c', iif(i % 200, 20, 1500), 'n'), i FROM n;
        {n} INSERT INTO items SELECT printf('%x', i * 2654435761 % 4294967296), i, 1 FROM n;
        {n} INSERT INTO stock SELECT 's' || (i % 3), i, i, 'SECRET' FROM n;
        {n} INSERT INTO pairs SELECT i * 7 % 100, 'b' || i, i % 2 FROM n; {n} INSERT INTO tags SELECT 't' || i, i FROM n;
        {n} INSERT INTO plain SELECT i FROM n; INSERT INTO log VALUES ('start', 'SECRET');",
        n = numbers(1200)
    )
}

const RULES: &str = "access.hiding = 'sealed'
    tables.orders = { hide = ['pin'], rows = 'tenant = 1' }
    tables.items.rows = 'EXISTS (SELECT 1 FROM orders WHERE orders.id = items.order_id)'
    tables.stock = { hide = ['pin'], mask.n = 'n / 10' }
    tables.pairs.rows = 'tenant = 1'
    tables.log.hide = ['pin']
    tables.vault.hidden = true
    views.totals.sql = 'SELECT qty, count(*) AS n FROM items GROUP BY 1'";

/// Each table of the copy, and what it must hold.
const SHOWN: [(&str, &str); 8] = [
    ("orders", "SELECT id, tenant, note, code FROM orders WHERE tenant = 1"),
    ("items", "SELECT items.* FROM items JOIN orders ON id = order_id AND tenant = 1"),
    ("stock", "SELECT shop, item, n / 10 FROM stock"),
    ("pairs", "SELECT * FROM pairs WHERE tenant = 1"),
    ("log", "SELECT what FROM log"),
    ("tags", "SELECT * FROM tags"),
    ("plain", "SELECT * FROM plain"),
    (
        "totals",
        "SELECT qty, count(*) FROM items JOIN orders ON id = order_id AND tenant = 1 GROUP BY 1",
    ),
];

const VISIBLE_CHANGES: &[&str] = &[
    "UPDATE orders SET tenant = 1 - tenant WHERE id = #",
    "UPDATE orders SET note = substr(note, 2) || 'z', tenant = 1 WHERE id = # / 200 * 200",
    "DELETE FROM orders WHERE id BETWEEN # AND # + 90",
    "INSERT OR IGNORE INTO orders VALUES (-#, 1, 'SECRET', 'a', NULL)",
    "BEGIN; UPDATE orders SET code = -code WHERE id IN (1, 901); UPDATE orders SET code = 902 + code WHERE code IN (-1, -901); COMMIT",
    "UPDATE OR IGNORE items SET uuid = 'u#', qty = # % 5 WHERE order_id = #",
    "INSERT OR REPLACE INTO items VALUES ('#', # / 2 * 2 + 1, 2)",
    "DELETE FROM items WHERE order_id BETWEEN # AND # + 20",
    "UPDATE stock SET shop = upper(shop), n = n + 10 WHERE item = #",
    "DELETE FROM stock WHERE item % 97 = # % 97",
    "UPDATE OR IGNORE pairs SET a = # % 100, tenant = 1 WHERE b = 'b#'",
    "DELETE FROM pairs WHERE a = # % 100",
    "INSERT INTO log VALUES (#, 'SECRET')",
    "UPDATE OR IGNORE tags SET name = 'x#' WHERE name = 't#'",
    "DELETE FROM plain WHERE v BETWEEN # AND # + 5",
    "INSERT INTO plain VALUES (printf('%.*c', #, 'p'))",
];
const WITHHELD_CHANGES: &[&str] = &[
    "UPDATE orders SET pin = printf('LATER%.*c', #, 'x') WHERE id % 50 = # % 50",
    "INSERT OR IGNORE INTO orders VALUES (5000 + #, 0, 'LATER', 'LATER', NULL)",
    "INSERT OR IGNORE INTO items VALUES ('LATER#', 5000 + #, 9)",
    "UPDATE stock SET pin = 'LATER#' WHERE item > #",
    "INSERT OR IGNORE INTO pairs VALUES (# % 100, 'LATER#', 0)",
    "UPDATE log SET pin = 'LATER#'",
    "INSERT INTO vault VALUES ('LATER' || zeroblob(# * 20))",
];
const CHORES: &[&str] = &[
    "PRAGMA wal_checkpoint(TRUNCATE)",
    "PRAGMA wal_checkpoint",
    "VACUUM",
    "CREATE INDEX IF NOT EXISTS by_qty ON items (qty)",
    "ALTER TABLE vault RENAME x TO y; ALTER TABLE vault RENAME y TO x",
    "BEGIN; DELETE FROM orders; ROLLBACK",
];

fn pick(random: &mut Rng, changes: &[&str]) -> String {
    random.choice(changes).unwrap().replace('#', &random.u32(1..=1200).to_string())
}

/// In the order in which the copy holds its rows.
fn rows_of(server: &mut Server, table: &str) -> Vec<Value> {
    server.rows(&format!("SELECT * FROM {table}")).as_array().unwrap().clone()
}

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_cached_key(Value::to_string);
    rows
}

#[test]
fn after_any_run_of_changes_the_copy_holds_what_a_fresh_one_does() {
    for seed in 0..seeds(3) {
        let mut random = Rng::with_seed(seed);
        let mode = ["journal_mode = WAL", "journal_mode = DELETE", "auto_vacuum = FULL"]
            [seed as usize % 3];
        let scratch = Scratch::with(&format!("PRAGMA page_size = 1024; PRAGMA {mode}; {}", shop()));
        let (owner, mut server) = (connect(&scratch.db), scratch.serve(RULES));
        for _ in 0..20 {
            let kinds =
                [VISIBLE_CHANGES, VISIBLE_CHANGES, VISIBLE_CHANGES, WITHHELD_CHANGES, CHORES];
            let batch: Vec<String> = (0..random.usize(1..5))
                .map(|_| pick(&mut random.fork(), kinds[random.usize(..5)]))
                .collect();
            owner.execute_batch(&batch.join(";")).unwrap();
            for (table, meaning) in SHOWN {
                let expected = sorted(direct(&owner, meaning).as_array().unwrap().clone());
                assert!(
                    sorted(rows_of(&mut server, table)) == expected,
                    "seed {seed}: {table} after {batch:?}"
                );
            }
        }
        let mut fresh = scratch.serve(RULES);
        for (table, _) in SHOWN {
            assert!(
                rows_of(&mut server, table) == rows_of(&mut fresh, table),
                "seed {seed}: the order of {table}"
            );
        }
    }
}

/// The sealed files that the supervisor holds, from the smallest.
fn sealed_bytes(server: &Server) -> Vec<Vec<u8>> {
    let links = fs::read_dir(format!("/proc/{}/fd", server.process.id()))
        .unwrap()
        .map(|link| link.unwrap().path());
    let copies = links.filter(|link| {
        fs::read_link(link).is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:"))
    });
    let mut all: Vec<Vec<u8>> = copies.map(|link| fs::read(link).unwrap()).collect();
    all.sort_by_key(Vec::len);
    all
}

#[test]
fn histories_that_differ_only_in_withheld_data_give_the_same_rows_and_no_withheld_byte() {
    let scratches =
        [(); 2].map(|()| Scratch::with(&format!("PRAGMA journal_mode = WAL; {}", shop())));
    let mut servers =
        scratches.each_ref().map(|scratch| Server::start(inspectable(&mut scratch.command(RULES))));
    let owners = scratches.each_ref().map(|scratch| connect(&scratch.db));
    let (mut shared, mut own) = (Rng::with_seed(1), Rng::with_seed(2));
    for round in 0..15 {
        let change = pick(&mut shared, VISIBLE_CHANGES);
        for owner in &owners {
            owner
                .execute_batch(&format!("{}; {change}", pick(&mut own, WITHHELD_CHANGES)))
                .unwrap();
        }
        for (table, _) in SHOWN {
            let [one, other] = servers.each_mut().map(|server| rows_of(server, table));
            assert!(one == other, "{table} in round {round}");
        }
        let bytes = sealed_bytes(&servers[0]).concat();
        let holds = |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        assert!(holds("start") && !holds("LATER") && !holds("SECRET"), "round {round}");
    }
}

#[test]
fn a_commit_writes_a_few_pages_and_a_withheld_one_writes_none() {
    let scratch = Scratch::with(&shop());
    let mut server = Server::start(inspectable(&mut scratch.command(RULES)));
    server.query("SELECT 1");
    let first = sealed_bytes(&server);
    scratch.execute("UPDATE orders SET pin = 'LATER'; INSERT INTO vault VALUES (1)");
    server.query("SELECT 1");
    assert!(sealed_bytes(&server) == first);
    scratch.execute("UPDATE orders SET note = 'changed' WHERE id = 7");
    assert_eq!(server.rows("SELECT note FROM orders WHERE id = 7"), json!([["changed"]]));
    let [changes, base] = &sealed_bytes(&server)[..] else {
        panic!("the copy has no file of changes")
    };
    assert!(
        *base == first[0] && changes.len() < base.len() / 8,
        "{} of {}",
        changes.len(),
        base.len()
    );
}

#[test]
fn a_sealer_that_dies_is_replaced_once() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 1 AS quick");
    let mut server = scratch.serve(&format!(
        "{SEALED}limits.timeout_ms = 600000\ntables.t.rows = 'CASE WHEN quick THEN 1 ELSE ({ENDLESS}) END'"
    ));
    let kill_the_sealer = |server: &Server, least_ticks: u64| {
        let mut found = None;
        eventually("a sealer is at work", || {
            found = server.sealers().into_iter().find(|&pid| cpu_ticks(pid) >= least_ticks);
            found.is_some()
        });
        signal(found.unwrap(), Signal::SIGKILL);
        eventually("it has ended", || !is_alive(found.unwrap()));
    };
    server.query("SELECT 1");
    kill_the_sealer(&server, 0);
    scratch.execute("UPDATE t SET quick = 2");
    assert_eq!(server.rows("SELECT * FROM t"), json!([[2]]));
    scratch.execute("UPDATE t SET quick = 0");
    let_files_settle();
    let id = server.start_query("SELECT 1");
    kill_the_sealer(&server, 20);
    kill_the_sealer(&server, 20);
    assert_eq!(server.body(id)["error"]["code"], "WORKER_FAILED");
    scratch.execute("UPDATE t SET quick = 3");
    assert_eq!(server.rows("SELECT * FROM t"), json!([[3]]));
}

#[test]
fn a_copy_that_is_too_large_is_not_tried_again_until_the_file_changes() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 1 AS pin, zeroblob(3000000) AS b");
    let_files_settle();
    let mut server = scratch.serve(&format!("{SEALED}sealed.max_mib = 2\ntables.t.hide = ['pin']"));
    // The supervisor's count of its ended children's page faults shows whether another sealer has run.
    let faults = |server: &Server| {
        eventually("no sealer is left", || server.sealers().is_empty());
        std::thread::sleep(std::time::Duration::from_millis(300));
        fs::read_to_string(format!("/proc/{}/stat", server.process.id()))
            .unwrap()
            .split(' ')
            .nth(10)
            .map(String::from)
    };
    assert_has(server.error("SELECT 1"), "sealed.max_mib");
    let before = faults(&server);
    assert_has(server.error("SELECT 1"), "sealed.max_mib");
    assert_eq!(faults(&server), before);
    scratch.execute("UPDATE t SET b = 1");
    assert_eq!(server.rows("SELECT * FROM t"), json!([[1]]));
}

#[test]
fn a_rule_that_looks_rows_up_by_a_column_without_an_index_gets_one_in_the_copy() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE a AS {n} SELECT i AS code, i % 2 AS tenant FROM n; CREATE TABLE b AS {n} SELECT i AS code FROM n",
        n = numbers(60_000)
    ));
    // Without it, the rule would read 900 million rows.
    let mut server = scratch.serve(&format!(
        "{SEALED}tables.a.rows = 'tenant = 1'\ntables.b.rows = '(SELECT max(tenant) FROM a WHERE a.code = b.code)'"
    ));
    assert_eq!(server.rows("SELECT count(*) FROM b"), json!([[30_000]]));
}

#[test]
fn a_commit_under_a_rule_that_reads_a_large_table_leaves_the_base_as_it_is() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE a (id INTEGER PRIMARY KEY, tenant); CREATE TABLE b (id INTEGER PRIMARY KEY, a_id INT); CREATE INDEX i ON b (a_id);
        {n} INSERT INTO a SELECT i, i % 7 > 0 FROM n; {n} INSERT INTO b SELECT i, i FROM n",
        n = numbers(120_000)
    ));
    // As one slice, the differences would not fit in an eighth of this memory.
    let rules = format!(
        "{SEALED}limits.memory_mib = 24\ntables.a.rows = 'tenant'\ntables.b.rows = 'a_id IN (SELECT id FROM a)'"
    );
    let mut server = Server::start(inspectable(&mut scratch.command(&rules)));
    server.query("SELECT 1");
    let first = sealed_bytes(&server);
    scratch.execute("UPDATE a SET tenant = 0 WHERE id = 50");
    assert_eq!(server.rows("SELECT id FROM b WHERE a_id IN (50, 51)"), json!([[51]]));
    assert!(sealed_bytes(&server)[1..] == first);
}

#[test]
fn hundreds_of_tables_keep_their_rows_their_indexes_and_their_rules() {
    let table = |n| {
        format!(
            "CREATE TABLE t{n} (id INTEGER PRIMARY KEY AUTOINCREMENT, v UNIQUE, w); CREATE INDEX i{n} ON t{n} (w); INSERT INTO t{n} VALUES (1, {n}, 0);"
        )
    };
    let scratch = Scratch::with(&format!(
        "BEGIN; {} CREATE VIRTUAL TABLE t8words USING fts4(content=t1); CREATE VIEW v AS SELECT v FROM t2; COMMIT",
        (0..600).map(table).collect::<String>()
    ));
    let mut server = scratch.serve(&format!(
        "{SEALED}tables.t599.hide = ['w']\ntables.t0.rows = 'id IN (SELECT id FROM t300)'"
    ));
    let sql = "SELECT a.v, b.v, c.v, v.v FROM t0 a, t450 b INDEXED BY i450, t599 c, v";
    assert_eq!(server.rows(sql), json!([[0, 450, 599, 2]]));
    scratch.execute("DELETE FROM t300");
    assert_eq!(server.rows(sql), json!([]));
}

#[test]
fn a_rule_that_searches_a_full_text_table_sees_all_of_its_index() {
    for (mode, module) in [("WAL", "fts5"), ("WAL", "fts4"), ("DELETE", "fts5")] {
        let scratch = Scratch::new();
        let owner = connect(&scratch.db);
        let script = format!(
            "PRAGMA journal_mode = {mode}; CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3);
            CREATE VIRTUAL TABLE f USING {module}(v); CREATE VIRTUAL TABLE g USING {module}(v); INSERT INTO f VALUES ('secret');
            CREATE TABLE m (id INTEGER PRIMARY KEY, v TEXT)"
        );
        owner.execute_batch(&script).unwrap();
        let mut server = scratch.serve(&format!(
            "{SEALED}tables.m.mask.v = 'substr(v, 1, 1)'\ntables.t.rows = \"id NOT IN (SELECT rowid FROM f WHERE f MATCH 'secret')\""
        ));
        assert_eq!(server.rows("SELECT * FROM t"), json!([[2], [3]]), "{mode} {module}");
        let commit = format!(
            "INSERT INTO f VALUES ('secret'); INSERT INTO g VALUES ('x'); {} INSERT INTO m SELECT i, i FROM n",
            numbers(300)
        );
        owner.execute_batch(&commit).unwrap();
        assert_eq!(server.rows("SELECT * FROM t"), json!([[3]]), "{mode} {module}");
    }
}

#[test]
fn a_table_that_could_not_be_copied_comes_back_once_its_rows_are_mended() {
    let scratch = Scratch::with(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, j); CREATE TABLE z (x); INSERT INTO t VALUES (1, '{}'), (2, 'bad');
        ALTER TABLE t ADD a AS (j ->> 'a')",
    );
    let mut server = scratch.serve(&format!("{SEALED}tables.z.hidden = true"));
    assert_has(server.error("SELECT id FROM t"), "could not be copied");
    scratch.execute("DELETE FROM t WHERE id = 2");
    assert_eq!(server.rows("SELECT id FROM t"), json!([[1]]));
}
