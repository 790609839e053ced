use crate::support::*;

#[test]
fn every_refusal_has_its_code_and_changes_nothing() {
    let scratch = Scratch::shop();
    let (mut server, before) = (scratch.serve(""), scratch.fingerprint());
    let (many, long) = ("SELECT 1;".repeat(9000), format!("SELECT '{}'", "x".repeat(100_000)));
    let writes = [
        "DELETE FROM orders",
        "dElEtE nonsense",
        "\u{feff}DROP TABLE orders",
        "; ; UPDATE orders SET status = 'new'",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "WITH a AS (SELECT 1), b AS (SELECT 2) REPLACE INTO orders DEFAULT VALUES",
        "VACUUM INTO 'data/copy.db'",
        "ATTACH 'data/new.db' AS n",
        "CREATE TEMP VIEW v AS SELECT 1",
        "PRAGMA journal_mode = WAL",
        "EXPLAIN SELECT 1",
        "END",
        "SELECT LOAD_EXTENSION('x')",
        "SELECT * FROM pragma_optimize",
    ];
    for (code, statements) in [
        ("READ_ONLY_VIOLATION", &writes[..]),
        (
            "MULTIPLE_STATEMENTS",
            &["SELECT 1; PRAGMA query_only = 0", "SELECT ';' /* ; */; x", &many],
        ),
        ("INVALID_ARGUMENT", &["", ";", "/* */", "SELECT 1\0", "SELECT :a", "SELECT $a(')", &long]),
        (
            "SQL_ERROR",
            &[
                "SELEC 1",
                "SELECT \"totl\" FROM orders",
                "SELECT abs(-9223372036854775807 - 1)",
                "WITH",
            ],
        ),
    ] {
        for sql in statements {
            assert_eq!(server.error(sql)["code"], code, "{sql:.80}");
            assert_eq!(scratch.fingerprint(), before, "{sql:.80}");
        }
    }
    assert_eq!(server.rows("SELECT count(*) FROM orders"), json!([[750]]));
}

const AWKWARD: &str = r#"
    CREATE TABLE t (id INTEGER PRIMARY KEY, replace TEXT, "a b" TEXT); INSERT INTO t VALUES (1, 'a;b', '--'), (2, 'drop', NULL);
    CREATE TABLE keyed (k PRIMARY KEY, v) WITHOUT ROWID; INSERT INTO keyed VALUES ('k', 1);
    CREATE VIEW old AS SELECT id FROM main.t WHERE replace = "drop";
    CREATE VIRTUAL TABLE five USING fts5(body); INSERT INTO five VALUES ('red fox');
    CREATE VIRTUAL TABLE words USING fts5vocab(five, row);
    CREATE VIRTUAL TABLE four USING fts4(body); INSERT INTO four VALUES ('red fox');
    CREATE VIRTUAL TABLE boxes USING rtree(id, lo, hi, +label); INSERT INTO boxes VALUES (7, 1, 3, 'x');
    CREATE TABLE secret (x);"#;

#[test]
fn every_valid_read_gives_what_sqlite_gives_with_or_without_hidden_data() {
    let scratch = Scratch::with(AWKWARD);
    let anywhere = [
        "-- first\nselect replace, [a b], `id` from t /* ; */ ; -- last",
        "SELECT 1 /* never closed",
        "WITH replace AS (SELECT 1 AS end) SELECT end FROM replace",
        "VALUES (1, 'DELETE'), (2, ';') UNION SELECT 3, '?'",
        "WITH x(a) AS NOT MATERIALIZED (VALUES (1)) SELECT a \"b\" FROM x ORDER BY \"b\"",
        "SELECT * FROM old",
        "SELECT \"count(*)\" FROM (SELECT count(*) FROM t)",
        "SELECT 1_000, '{\"a\":1}' ->> '$.a', 0x10, rowid FROM t",
        "SELECT highlight(five, 0, '<', '>'), bm25(five) FROM five('fox')",
        "SELECT * FROM words",
        "SELECT * FROM keyed",
        "SELECT snippet(four) FROM four WHERE four MATCH 'fox'",
        "SELECT * FROM boxes WHERE lo < 2",
        "SELECT \"max(\"\"id\"\")\" FROM (SELECT max(\"id\") FROM t)",
        "SELECT fullkey FROM json_tree('[[1]]')",
        "SELECT * FROM t a FULL JOIN keyed b ON v = id",
    ];
    let unrestricted = [
        "SELECT name FROM sqlite_master",
        "SELECT count(*) FROM dbstat",
        "SELECT * FROM main.t",
        "SELECT * FROM pragma_user_version",
        "SELECT m.name, p.name FROM sqlite_schema m, pragma_table_info(m.name) p",
        "SELECT * FROM pragma_integrity_check",
        "SELECT rtreecheck('boxes')",
        "SELECT name, type FROM pragma_table_list ORDER BY 1",
    ];
    let db = connect(&scratch.db);
    for (policy, statements) in [
        ("", [&anywhere[..], &unrestricted].concat()),
        ("tables.secret.hidden = true", anywhere.to_vec()),
    ] {
        let mut server = scratch.serve(policy);
        for sql in statements {
            assert_eq!(server.rows(sql), direct(&db, sql), "{sql}");
        }
    }
}

#[test]
fn a_sort_larger_than_the_memory_limit_is_right_if_it_compresses() {
    let sql = format!(
        "{} SELECT i FROM n ORDER BY printf('%0500d', i * 7919 % 100003) LIMIT -1 OFFSET 99990",
        numbers(100_000)
    );
    let scratch = Scratch::shop();
    // Unoptimised, the compression can outlast the default timeout.
    let mut server = scratch.serve("limits.memory_mib = 32\nlimits.timeout_ms = 600000");
    assert_eq!(server.rows(&sql), direct(&connect(&scratch.db), &sql));
}

#[test]
fn random_values_differ_between_workers() {
    let scratch = Scratch::shop();
    assert_ne!(
        scratch.serve("").rows("SELECT random()"),
        scratch.serve("").rows("SELECT random()")
    );
}
