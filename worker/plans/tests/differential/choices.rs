//! Which queries get a plan when none is forced, and which shapes never get one.

use fastrand::Rng;
use shop_sql_plans::{Choice, Demand, PlanOptions};

use crate::plain::{FORCED, FORCED_WITH_ROWIDS, Plain, USUAL};

fn shop() -> Plain {
    Plain::with(
        "CREATE TABLE homes (id INTEGER PRIMARY KEY, town TEXT);
        CREATE TABLE sales (id INTEGER PRIMARY KEY, home INT, buyer INT, day INT, price REAL);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000)
        INSERT INTO sales SELECT i, i * 7919 % 20011, i * 31 % 5003, i % 400, i % 97 / 4.0 FROM n;
        INSERT INTO homes SELECT id, 't' || (id % 50) FROM sales LIMIT 20000;
        CREATE TABLE rates (low, high, rate); INSERT INTO rates VALUES (0, 9, 1), (9, 99, 2);
        CREATE INDEX by_home ON sales (home); ANALYZE",
    )
}

#[test]
fn a_plan_is_chosen_where_it_pays_and_only_there() {
    let shop = shop();
    let every_row = PlanOptions { demand: Demand::AllRows, ..USUAL };
    let by_shape = PlanOptions { choice: Choice::ByShape, ..USUAL };
    for (sql, options, expected) in [
        (
            "WITH daily AS (SELECT day, sum(price) s FROM sales GROUP BY 1)
            SELECT day FROM daily WHERE s = (SELECT max(s) FROM daily)",
            USUAL,
            "HASHING",
        ),
        ("SELECT DISTINCT day FROM sales ORDER BY 1", USUAL, "HASHING"),
        ("SELECT DISTINCT day FROM sales LIMIT 500", every_row, ""),
        ("SELECT * FROM (SELECT DISTINCT day FROM sales) LIMIT 5", by_shape, ""),
        ("SELECT count(*) FROM (SELECT DISTINCT day FROM sales) LIMIT 5", by_shape, "HASHING"),
        ("SELECT * FROM (SELECT home, sum(price) s FROM sales GROUP BY 1) WHERE s > 290 LIMIT 50", USUAL, ""),
        ("SELECT s FROM homes JOIN (SELECT day, sum(price) s FROM sales GROUP BY 1) ON day = id WHERE id = 7", USUAL, ""),
        ("SELECT home, max(day), price FROM sales GROUP BY 1 ORDER BY 2, 1", USUAL, ""),
        ("SELECT s.id FROM sales s CROSS JOIN json_each('[1, 2, 3, 4, 5, 6, 7]') j ON buyer = value", every_row, ""),
        ("SELECT sum((SELECT rate FROM rates WHERE price + day / 999.0 BETWEEN low AND high)) FROM sales", USUAL, ""),
        ("SELECT (SELECT count(*) FROM sales WHERE buyer = h.id) FROM homes h ORDER BY id DESC LIMIT 1", USUAL, ""),
        ("SELECT (SELECT count(*) FROM sales WHERE buyer = h.id) FROM homes h WHERE id = (SELECT max(id) FROM homes)", USUAL, ""),
        (
            "WITH m AS (SELECT day % 12 k, group_concat(buyer) g FROM sales GROUP BY 1)
            SELECT a.k, b.k FROM m a LEFT JOIN m b ON b.k + 1 = a.k + 0",
            USUAL,
            "",
        ),
        ("SELECT count(*) FROM homes WHERE id NOT IN (SELECT buyer FROM sales)", USUAL, "HASHING"),
        ("SELECT count(*) FROM homes WHERE id NOT IN (SELECT id + 9 FROM sales)", USUAL, ""),
        ("SELECT day, sum(price) FROM sales WHERE home = 5 GROUP BY 1", by_shape, "HASHING"),
        ("SELECT home, sum(price) FROM sales GROUP BY 1 ORDER BY 2, 1", by_shape, ""),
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
    // SQLite gives a page of these rows long before it has read them all.
    let many_rows = "SELECT DISTINCT buyer, day FROM sales";
    assert!(shop.by_plan(many_rows, by_shape).is_none());
    assert!(shop.by_plan(many_rows, PlanOptions { demand: Demand::AllRows, ..by_shape }).is_some());

    let many_groups = "SELECT buyer, count(*) FROM sales GROUP BY 1";
    assert!(shop.by_plan(many_groups, USUAL).is_some());
    assert!(shop.by_plan(many_groups, PlanOptions { max_bytes: 100_000, ..USUAL }).is_none());
}

#[test]
fn no_usual_shape_scans_a_table_for_each_outer_row() {
    let shop = Plain::with(
        "CREATE TABLE sales (id INTEGER PRIMARY KEY, buyer INT, shop INT, time TEXT, price REAL, refunds INT);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
        INSERT INTO sales SELECT i, i * 7919 % 1499, i % 3, datetime('2024-01-01', (i * 7) || ' minutes'),
            i * 31 % 977 / 4.0, iif(i % 50 = 0, i - 7, NULL) FROM n;
        CREATE TABLE buyers (id INT, email TEXT, partner INT, PRIMARY KEY (email)) WITHOUT ROWID;
        INSERT INTO buyers SELECT id, 'B' || id, id * 3 FROM sales LIMIT 1500;
        CREATE VIEW dear AS SELECT * FROM sales WHERE price > 50",
    );
    let (index, cache) = ("BUILD PRIVATE INDEX", "CACHE A CORRELATED SUBQUERY");
    for (sql, expected) in [
        ("SELECT count(*) FROM sales a WHERE price > (SELECT avg(price) FROM sales WHERE shop = a.shop)", cache),
        ("SELECT count(*) FROM sales a WHERE id IN (SELECT id FROM sales WHERE shop = a.shop ORDER BY price, id LIMIT 3)", cache),
        ("SELECT count(*) FROM sales a WHERE price = (SELECT max(price) FROM sales WHERE date(time) = date(a.time))", cache),
        ("SELECT sum((SELECT count(*) FROM sales WHERE time < date(a.time))) FROM sales a", cache),
        ("SELECT sum((SELECT count(*) FROM sales WHERE refunds = a.id)) FROM sales a", index),
        ("SELECT sum((SELECT count(*) FROM dear WHERE buyer = b.id)) FROM buyers b", index),
        ("SELECT sum((SELECT count(*) FROM buyers WHERE partner IS a.id)) FROM sales a", index),
        ("SELECT count(*) FROM buyers a JOIN buyers b ON lower(a.email) = 'b' || (b.id + 1)", index),
        ("SELECT count(*) FROM buyers b LEFT JOIN sales s ON s.buyer = b.id OR s.refunds = b.partner", index),
        ("SELECT count(*) FROM buyers b FULL JOIN sales s ON s.buyer = b.partner", index),
        (
            "WITH spent AS (SELECT buyer, shop, sum(price) s FROM sales GROUP BY 1, 2)
            SELECT count(*) FROM spent a WHERE s > (SELECT min(s) FROM spent WHERE buyer / 2 = a.buyer)",
            index,
        ),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
            SELECT sum((SELECT count(*) FROM sales WHERE buyer = i)) FROM n",
            index,
        ),
    ] {
        let plan = shop.explain(sql, USUAL);
        assert!(plan.contains(expected), "{sql}\n{plan}");
        let (rows, instructions) = shop.by_plan_with_instructions(sql, USUAL).unwrap();
        assert!(instructions < 2_000_000, "{instructions} instructions for {sql}\n{plan}");
        assert_eq!(rows, shop.as_written(sql), "{sql}");
    }
}

#[test]
fn a_narrow_range_gets_an_index_and_a_wide_one_gets_none() {
    let log = Plain::with(
        "CREATE TABLE events (id INTEGER PRIMARY KEY, kind INT, second INT, time TEXT, address INT, amount REAL);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO events SELECT i, i % 3, i * 60, datetime('2024-01-01', i || ' hours'), i * 7919 % 100003,
            i * 31 % 977 / 4.0 FROM n;
        CREATE TABLE networks (low INT, high INT, country INT);
        INSERT INTO networks SELECT id * 50 - 50, id * 50 - 1, id % 20 FROM events LIMIT 2001;
        CREATE TABLE indexed_networks AS SELECT * FROM networks; CREATE INDEX by_low ON indexed_networks (low, high);
        CREATE TABLE prices (kind INT, first TEXT, last TEXT, price REAL);
        INSERT INTO prices SELECT kind, time, iif(id < 4990, datetime(time, '3 hours'), NULL), amount FROM events;
        CREATE TABLE indexed_prices AS SELECT * FROM prices; CREATE INDEX by_first ON indexed_prices (kind, first, last, price);
        CREATE TABLE terms AS SELECT second - 90 started, second ended FROM events; CREATE INDEX by_end ON terms (ended);
        CREATE VIEW all_events AS SELECT * FROM events",
    );
    let every_row = PlanOptions { demand: Demand::AllRows, ..USUAL };
    for sql in [
        "SELECT (SELECT count(*) FROM events WHERE second BETWEEN a.second - 180 AND a.second) FROM events a",
        "SELECT (SELECT max(amount) FROM events WHERE time > datetime(a.time, '-2 hours') AND time <= a.time) FROM events a",
        "SELECT (SELECT count(*) FROM all_events WHERE second BETWEEN a.second - 180 AND a.second) FROM events a",
        "SELECT (SELECT country FROM networks WHERE address BETWEEN low AND high) FROM events",
        "SELECT country, count(*) FROM events JOIN networks ON address BETWEEN low AND high GROUP BY 1",
        "SELECT country, count(*) FROM events CROSS JOIN indexed_networks ON address BETWEEN low AND high GROUP BY 1",
        "SELECT id, country FROM events LEFT JOIN indexed_networks ON address >= low AND address <= high ORDER BY 2, 1",
        "SELECT sum(price) FROM events e JOIN prices p
            ON p.kind = e.kind AND first <= time AND (last IS NULL OR last > time)",
        "SELECT e.kind, sum(price) FROM events e JOIN prices p ON p.kind = e.kind AND time BETWEEN first AND last GROUP BY 1",
        "SELECT id, price FROM events e CROSS JOIN indexed_prices p ON p.kind = e.kind AND time BETWEEN first AND last ORDER BY 1, 2",
        "SELECT count(*) FROM events e CROSS JOIN indexed_prices p ON p.kind = e.kind AND time BETWEEN first AND last GROUP BY e.kind",
        "SELECT count(*) FROM events a JOIN events b ON a.id < b.id AND a.address <= b.address + 60 AND b.address <= a.address + 60",
    ] {
        let plan = log.explain(sql, every_row);
        assert!(plan.contains("BUILD PRIVATE INDEX"), "{sql}\n{plan}");
        let (rows, instructions) = log.by_plan_with_instructions(sql, every_row).unwrap();
        assert!(instructions < 2_000_000, "{instructions} instructions for {sql}\n{plan}");
        assert_eq!(rows, log.as_written(sql), "{sql}");
    }
    for sql in [
        "SELECT (SELECT count(*) FROM events WHERE second BETWEEN a.second AND a.second + 150000) FROM events a",
        // The range is wide in a view, or only for the later rows.
        "SELECT (SELECT count(*) FROM all_events WHERE second BETWEEN a.second - 150000 AND a.second) FROM events a",
        "SELECT (SELECT count(*) FROM events WHERE second BETWEEN a.id AND a.second) FROM events a",
        // These are quick as written. In the first two, the stored index `by_end` finds few rows for
        // each event. The next two reach their `LIMIT` long before an index would be built.
        "SELECT count(*) FROM events CROSS JOIN terms ON started <= second AND ended > second WHERE id > 4800",
        "SELECT kind, count(*) FROM events CROSS JOIN terms ON started <= second AND ended > second WHERE id > 4800 GROUP BY 1",
        "SELECT 5 IN (SELECT kind FROM events WHERE second BETWEEN a.id - 5000 AND a.id + 300 LIMIT 3) FROM events a",
        "SELECT a.id, b.id FROM events a JOIN events b ON b.address BETWEEN a.address AND a.address + 300 LIMIT 20",
        // The range is wide beside an equality, has only one bound, or compares by `NOCASE`.
        "SELECT b.id FROM events a JOIN events b ON a.kind = b.kind AND b.second BETWEEN a.second AND a.second + 150000",
        "SELECT (SELECT count(*) FROM events WHERE second < a.second) FROM events a",
        "SELECT (SELECT count(*) FROM events WHERE time COLLATE NOCASE BETWEEN a.time AND a.time) FROM events a",
    ] {
        let plan = log.explain(sql, every_row);
        assert!(!plan.contains("BUILD PRIVATE INDEX"), "{sql}\n{plan}");
    }

    // Bounds need all the rows in memory, whereas an equality needs only those that are looked up.
    let few_look_ups = "SELECT (SELECT count(*) FROM events WHERE id % 90 = a.id AND second BETWEEN a.address AND a.address + 999)
        FROM events a WHERE id < 30";
    let plan = log.explain(few_look_ups, every_row);
    assert!(plan.contains("ON events (id % 90)"), "{plan}");
}

#[test]
fn a_full_cache_still_gives_each_result() {
    let plain = Plain::with(
        "CREATE TABLE t (a, b); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
        INSERT INTO t SELECT i % 50, i FROM n",
    );
    let sql = "SELECT b IN (SELECT b FROM t WHERE a >= o.a ORDER BY a, b LIMIT 2) FROM t o";
    let small = PlanOptions { max_bytes: 3000, ..FORCED };
    assert_eq!(plain.by_plan(sql, small), Some(plain.as_written(sql)));
}

#[test]
fn no_cache_fails_once_an_export_has_begun() {
    let plain = Plain::with(
        "CREATE TABLE t (a); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
        INSERT INTO t SELECT i FROM n",
    );
    let small_export = PlanOptions { max_bytes: 3000, demand: Demand::AllRows, ..FORCED };
    for sql in [
        "SELECT a IN (SELECT a FROM t WHERE a <= o.a) FROM t o",
        "SELECT (SELECT group_concat(a) FROM t WHERE a <= o.a) FROM t o",
    ] {
        let by_plan = plain.by_plan(sql, small_export);
        assert!(by_plan.is_none_or(|rows| rows == plain.as_written(sql)), "{sql}");
    }
}

/// An index hashes a number and its text alike, which is sound only if the text has all the digits.
#[test]
fn sqlite_turns_a_real_into_text_without_loss() {
    let plain = Plain::with("");
    let mut random = Rng::with_seed(1);
    let mut check = plain.db.prepare("SELECT CAST(CAST(?1 AS TEXT) AS REAL) = ?1").unwrap();
    for real in (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|real| real.is_finite())
    {
        assert!(check.query_row([real], |row| row.get::<_, bool>(0)).unwrap(), "{real:e}");
    }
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
        "SELECT a, count(*) FROM t WHERE likely(b) GROUP BY a",
    ] {
        assert!(plain.as_written(sql).is_ok() && plain.by_plan(sql, FORCED).is_none(), "{sql}");
    }
}

#[test]
fn a_rowid_leaves_the_collation_to_the_other_column() {
    let plain = Plain::with(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT COLLATE NOCASE, b TEXT COLLATE RTRIM);
        INSERT INTO t VALUES (1, 'x', '1 '), (2, 'X', '2')",
    );
    for sql in [
        "SELECT id FROM t GROUP BY id UNION SELECT a FROM t",
        "SELECT x.id, (SELECT count(*) FROM t WHERE CAST(id AS TEXT) = x.b) FROM t x",
    ] {
        assert!(
            plain.by_plan(sql, FORCED).is_none_or(|rows| rows == plain.as_written(sql)),
            "{sql}"
        );
    }
}

#[test]
fn a_computed_key_keeps_its_spelling_beside_a_maximum() {
    let plain = Plain::with("CREATE TABLE t (id INT, a); INSERT INTO t VALUES (1, NULL), (2, 2.0)");
    for join in ["FULL JOIN", "CROSS JOIN"] {
        let sql = format!(
            "SELECT y.k, max(y.id) FROM t x {join} (SELECT id, ifnull(a, 2) k FROM t) y ON y.id + 0 = x.id GROUP BY 1"
        );
        assert!(
            plain.by_plan(&sql, FORCED).is_none_or(|rows| rows == plain.as_written(&sql)),
            "{sql}"
        );
    }
}

#[test]
fn an_index_keeps_the_order_of_two_loops() {
    let plain = Plain::with("CREATE TABLE t (id INT, a); INSERT INTO t VALUES (1, 0), (2, 0)");
    let sql = "SELECT (SELECT group_concat(i.id) FROM t i JOIN t j ON j.a + 0 >= i.a + 0 WHERE j.a + 0 = x.a) FROM t x";
    for options in [FORCED, FORCED_WITH_ROWIDS] {
        assert_eq!(plain.by_plan(sql, options), Some(plain.as_written(sql)));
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
