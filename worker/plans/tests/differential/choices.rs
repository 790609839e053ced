//! Which queries get a plan when none is forced, and which shapes never get one.

use shop_sql_plans::{Demand, PlanOptions};

use crate::plain::{FORCED, Plain, USUAL};

fn shop() -> Plain {
    Plain::with(
        "CREATE TABLE homes (id INTEGER PRIMARY KEY, town TEXT);
        CREATE TABLE sales (id INTEGER PRIMARY KEY, home INT, buyer INT, day INT, price REAL);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000)
        INSERT INTO sales SELECT i, i * 7919 % 20011, i * 31 % 5003, i % 400, i % 97 / 4.0 FROM n;
        INSERT INTO homes SELECT id, 't' || (id % 50) FROM sales LIMIT 20000;
        CREATE INDEX by_home ON sales (home); ANALYZE",
    )
}

#[test]
fn a_plan_is_chosen_where_it_pays_and_only_there() {
    let shop = shop();
    let every_row = PlanOptions { demand: Demand::AllRows, ..USUAL };
    for (sql, options, expected) in [
        ("SELECT day, sum(price) FROM sales GROUP BY 1", USUAL, "HASHING"),
        ("SELECT count(DISTINCT buyer) FROM sales", USUAL, "HASHING"),
        ("SELECT home, sum(price) FROM sales GROUP BY 1 ORDER BY 2, 1", USUAL, "SCAN sales\n"),
        ("SELECT home, sum(price) FROM sales GROUP BY 1", every_row, "SCAN sales\n"),
        ("SELECT home, sum(price) FROM sales GROUP BY 1", USUAL, ""),
        ("SELECT sum(price) FROM sales", USUAL, ""),
        ("SELECT day, rank() OVER (ORDER BY sum(price), day) FROM sales GROUP BY 1", USUAL, "HASHING"),
        (
            "WITH best AS (SELECT day, sum(price) FROM sales GROUP BY 1 ORDER BY 2 DESC, 1)
            SELECT town FROM best JOIN homes ON id = day LIMIT 2, 5",
            USUAL,
            "HASHING",
        ),
        ("SELECT a FROM (SELECT (SELECT total(price) FROM sales) a, (SELECT count(DISTINCT day) FROM sales) b)", USUAL, ""),
        ("SELECT count(*) FROM homes h WHERE EXISTS (SELECT 1 FROM sales WHERE day = h.id % 50)", USUAL, ""),
        (
            "SELECT sum((SELECT count(*) FROM sales s WHERE s.buyer = a.buyer AND s.id > a.id AND abs(day) > 1))
            FROM sales a WHERE a.id < 12",
            USUAL,
            "PRIVATE INDEX",
        ),
        ("SELECT buyer, day, sum(price) FROM sales GROUP BY 1, 2", USUAL, ""),
        ("SELECT day, sum(price) FROM sales WHERE home = 5 GROUP BY 1", USUAL, ""),
        ("SELECT * FROM (SELECT day, sum(price) FROM sales GROUP BY 1) WHERE day = 3", USUAL, ""),
        (
            "SELECT sum((SELECT max(day) FROM sales WHERE buyer = h.id)) FROM homes h WHERE id < 9",
            USUAL,
            "INDEX shop_sql_table_0 ON sales (buyer)",
        ),
        (
            "SELECT sum((SELECT max(day) FROM sales WHERE buyer = h.id)) FROM homes h WHERE id < 3",
            USUAL,
            "",
        ),
        (
            "SELECT count(*) FROM homes h WHERE id < 300 AND NOT EXISTS (SELECT 1 FROM sales WHERE day = h.id)",
            USUAL,
            "",
        ),
    ] {
        let plan = shop.explain(sql, options);
        assert!(plan.contains(expected) && plan.is_empty() == expected.is_empty(), "{sql}\n{plan}");
        if let Some(rows) = shop.by_plan(sql, options) {
            assert_eq!(rows, shop.as_written(sql), "{sql}");
        }
    }
    let many_groups = "SELECT buyer, count(*) FROM sales GROUP BY 1";
    assert!(shop.by_plan(many_groups, USUAL).is_some());
    assert!(shop.by_plan(many_groups, PlanOptions { max_bytes: 100_000, ..USUAL }).is_none());
}

#[test]
fn a_shape_that_is_not_known_to_be_safe_runs_as_written() {
    let plain = Plain::with("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 2), (1, 3), (2, 4)");
    assert!(plain.by_plan("SELECT a, sum(b) FROM t GROUP BY a", FORCED).is_some());
    for sql in [
        "SELECT a, group_concat(b) FROM t GROUP BY a",
        "SELECT a, b FROM t GROUP BY a",
        "SELECT a, sum(random() % 2) FROM t GROUP BY a",
        "SELECT a, (SELECT sum(t.b)) FROM t GROUP BY a",
        "SELECT a, sum(b) FROM t NOT INDEXED GROUP BY a",
        "SELECT a, count(*) FROM t FULL JOIN t u USING (a) GROUP BY a",
        "SELECT a FROM t GROUP BY a EXCEPT VALUES (1), (2)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT 2 FROM n) SELECT i FROM n GROUP BY i",
    ] {
        assert!(plain.as_written(sql).is_ok() && plain.by_plan(sql, FORCED).is_none(), "{sql}");
    }
}

#[test]
fn a_stored_table_is_never_taken_for_a_plans_own_and_utf16_gets_no_plan() {
    for script in ["CREATE TABLE shop_sql_table_0 (c0, c1)", "PRAGMA encoding = 'UTF-16le'"] {
        let plain = Plain::with(&format!("{script}; CREATE TABLE t (a); INSERT INTO t VALUES (1)"));
        assert!(
            plain.by_plan("SELECT a, count(*) FROM t GROUP BY a", FORCED).is_none(),
            "{script}"
        );
    }
}
