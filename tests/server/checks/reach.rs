//! Where the checks reach, and where they stop.

use super::{BOOKS, checks_in};
use crate::support::*;

const FAN_OUT: &str = "SELECT sum(b.total) FROM bills b JOIN lines l ON l.bill_id = b.id";

#[test]
fn they_see_bound_values_named_queries_exports_and_attached_databases() {
    let (scratch, other) = (Scratch::with(BOOKS), Scratch::with(BOOKS));
    let mut server = scratch.serve(&format!(
        "databases.b.path = {:?}\nqueries.sales = {{ description = 'd', sql = '{FAN_OUT}' }}",
        other.db
    ));
    let bound =
        json!({ "sql": "SELECT id FROM bills WHERE state = :s", "params": { "s": "Cancelled" } });
    assert_has(&server.ok("query_database", bound)["warnings"], "give :s the value 'canceled'");
    assert_eq!(checks_in(&server.ok("sales", json!({}))), ["fan-out"]);
    for (sql, check) in [
        ("SELECT sum(total) FROM b.billed", "fan-out"),
        ("SELECT sum(x.total) FROM bills x JOIN b.lines ON bill_id = x.id", "fan-out"),
        ("SELECT max(score) FROM firms JOIN b.runs USING (id)", "stored-as"),
        ("SELECT sum(total) FROM b.nameless", "fan-out"),
        ("SELECT count(*) FROM firms WHERE fax > '1'", "no-such-value"),
        ("SELECT date(name) FROM firms", "time"),
    ] {
        assert_eq!(checks_in(&server.query(sql)), [check], "{sql}");
    }
    assert_has(scratch.run("", &["query", FAN_OUT, "--all"]).stderr, "fan-out: ");
}

#[test]
fn at_most_five_come_with_the_gravest_first_and_only_on_the_first_page() {
    let scratch = Scratch::with(BOOKS);
    let divisions: String = (1..=7).map(|n| format!("total / {n}7, ")).collect();
    let sql = format!("SELECT {divisions} (SELECT sum(total) FROM billed) FROM bills");
    let mut server = scratch.serve("");
    let first = checks_in(&server.ok("query_database", json!({ "sql": sql, "limit": 1 })));
    assert_eq!((first.len(), first[0].as_str()), (5, "fan-out"));
    assert_eq!(
        server.ok("query_database", json!({ "sql": sql, "offset": 1 })).get("warnings"),
        None
    );
}

#[test]
fn the_widest_row_leaves_room_to_check_the_condition() {
    let columns: Vec<String> = (0..2000).map(|number| format!("c{number} INT")).collect();
    let scratch = Scratch::with(&format!("CREATE TABLE wide ({})", columns.join(", ")));
    let page = scratch
        .serve("")
        .ok("query_database", json!({ "sql": "SELECT * FROM wide WHERE c1 = NULL" }));
    assert_eq!(checks_in(&page), ["null"]);
}

#[test]
fn on_a_large_table_a_late_repeat_is_found_and_the_first_rows_stand_for_a_sum() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE bills (id INTEGER PRIMARY KEY, total INT, state TEXT); CREATE TABLE lines (bill_id INT REFERENCES bills);
        CREATE TABLE extras (bill_id INTEGER PRIMARY KEY REFERENCES bills);
        {n} INSERT INTO bills SELECT i, i % 7 + 1, iif(i % 9, 'paid', 'canceled') FROM n;
        {n} INSERT INTO lines SELECT min(i, 199990) FROM n; {n} INSERT INTO extras SELECT i FROM n;
        CREATE TABLE events AS {n} SELECT CAST(i / 2 AS INT) AS bill, datetime('2026-01-01', i || ' minutes') AS at FROM n",
        n = numbers(200_000)
    ));
    let mut server = scratch.serve("");
    assert_has(&server.query(FAN_OUT)["warnings"], "up to 11 times");
    for (sql, expected) in [
        (&FAN_OUT.replace("lines", "extras")[..], &[][..]),
        ("SELECT sum(total) / count(*) FROM bills", &["integer-division"]),
        ("SELECT count(*) FROM events WHERE at BETWEEN '2026-05-01' AND '2026-05-10'", &["time"]),
        ("SELECT sum(total) FROM bills LEFT JOIN events ON bill = id", &["fan-out"]),
        ("SELECT count(id) FROM bills JOIN lines ON bill_id = id GROUP BY id LIMIT 1", &[]),
        ("SELECT count(*) FROM bills WHERE state <> 'cancelled'", &["no-such-value"]),
    ] {
        assert_eq!(checks_in(&server.query(sql)), expected, "{sql}");
    }
}

#[test]
fn a_probe_that_would_never_end_costs_the_query_nothing() {
    let scratch = Scratch::with(BOOKS);
    let mut server = scratch.serve("limits.timeout_ms = 600000");
    for slow in [&format!("({ENDLESS})"), ONE_LONG_STEP] {
        let sql = format!(
            "SELECT iif(id > 0, id, {} / id) FROM firms WHERE id = 1",
            slow.replace("9000000", "9000000 + id")
        );
        assert_eq!(server.query(&sql)["rows"], json!([[1]]));
    }
    let doubling: String = (1..=40)
        .map(|n| format!(", t{n} AS MATERIALIZED (SELECT a + a AS a FROM t{})", n - 1))
        .collect();
    let sql = format!("WITH t0 AS (SELECT 1 AS a){doubling} SELECT sum(a) / 3 > 0 FROM t40");
    assert_eq!(server.query(&sql)["rows"], json!([[1]]));
}

#[test]
fn sum_once_counts_each_key_once_and_names_a_missing_key() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    let rows = "(VALUES (1, 'a', 0.1), (1, 'a', 0.1), (1, 'b', 0.2), (NULL, 'c', 0.3))";
    let sql = format!(
        "SELECT sum_once(column1, column2), avg_once(column1, column2), sum_once(column3, column2), sum_once(NULL, 1) FROM {rows}"
    );
    assert_eq!(server.rows(&sql), json!([[2, 1.0, 0.6, null]]));
    assert_has(server.error("SELECT sum_once(id) FROM orders"), "its row's key");
}
