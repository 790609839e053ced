//! A plan is made from a query's tree, and so must keep the meaning of each way to write a query.

use crate::plain::{FORCED, Plain};

fn shop_with_archive() -> Plain {
    Plain::with(
        "CREATE TABLE orders (id, g, qty); INSERT INTO orders VALUES (1, 1, 1), (2, 1, 1), (3, 2, 1), (4, 3, 1);
        ATTACH ':memory:' AS old; CREATE TABLE old.orders AS SELECT id, g, 100 AS qty FROM orders;
        CREATE TABLE s1 AS SELECT id AS k, 1 AS v FROM orders; CREATE TABLE s2 AS SELECT id AS k, 100 AS v FROM orders;
        CREATE TABLE wanted (g); INSERT INTO wanted VALUES (1), (3);
        CREATE VIEW recent AS SELECT * FROM orders WHERE id > 1",
    )
}

#[test]
fn each_usual_spelling_gets_a_plan_and_sqlites_rows() {
    let shop = shop_with_archive();
    for sql in [
        "SELECT g, sum(old.orders.qty) FROM orders JOIN old.orders USING (id, g) GROUP BY 1",
        "SELECT (SELECT sum(qty) FROM orders WHERE main.orders.g = old.orders.g) FROM old.orders",
        "SELECT (SELECT sum(v) FROM s1 WHERE k = id), (SELECT sum(v) FROM s2 WHERE k = id) FROM orders",
        "SELECT g FROM (SELECT g, sum(id) FROM orders GROUP BY g) NATURAL JOIN (SELECT g, count(*) FROM orders GROUP BY g)",
        "SELECT g, row_number() OVER () FROM orders GROUP BY g ORDER BY g DESC",
        "SELECT g, sum(count(*)) OVER w FROM orders GROUP BY g WINDOW w AS (ORDER BY g ROWS 1 PRECEDING)",
        "SELECT g, count(*) FROM orders LEFT JOIN wanted USING (g) GROUP BY g",
        "SELECT g, count(*) FROM recent NATURAL JOIN wanted GROUP BY g",
        "SELECT o.g, count(*) FROM (orders o JOIN s1 ON k = id), wanted w WHERE w.g == o.g GROUP BY 1",
        "SELECT g, count() FROM orders WHERE g IN wanted AND id NOTNULL AND qty IS NOT FALSE GROUP BY g",
        "SELECT g, count(*) n FROM orders WHERE id IS DISTINCT FROM 2 AND id != 0x10 GROUP BY g HAVING n > 0 ORDER BY -n, g",
        "SELECT g, max(id) FROM orders WHERE qty NOT GLOB '9*' AND qty NOT LIKE '9!%' ESCAPE '!' GROUP BY g LIMIT 1, 2",
        "SELECT g, count(*) FROM orders WHERE (g, qty) IN (VALUES (1, 1), (2, 1)) AND CURRENT_DATE > '2000' GROUP BY g",
        "SELECT g FROM orders GROUP BY g EXCEPT VALUES (1), (2)",
        "SELECT column2, count(*) FROM (VALUES (1, 'a'), (2, 'b')) JOIN orders ON g = column1 GROUP BY 1",
        "WITH n(g, name) AS (VALUES (1, 'a'), (2, 'b')) SELECT name, count(*) FROM n JOIN orders USING (g) GROUP BY 1",
        "WITH t AS (SELECT * FROM orders) SELECT g, count(*) FROM t JOIN (VALUES (1), (2)) ON g = column1 GROUP BY 1",
        "SELECT g, row_number() OVER (ORDER BY count(*) DESC) FROM orders GROUP BY g",
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3)
        SELECT (SELECT count(*) FROM orders WHERE g = i) FROM n",
        "WITH unused AS (SELECT 1), t AS (SELECT * FROM orders) SELECT g, sum(qty) FROM t GROUP BY g ORDER BY sum(qty) DESC NULLS LAST, 1",
        "SELECT g, sum(CASE id WHEN 1 THEN 1e0 ELSE -1 END), max(iif(id > 1, \"id\", NULL)) FROM orders GROUP BY [g]",
    ] {
        assert_eq!(shop.by_plan(sql, FORCED), Some(shop.as_written(sql)), "{sql}");
    }
}

#[test]
fn a_query_whose_tree_means_something_else_runs_as_written() {
    let shop = shop_with_archive();
    for sql in [
        "SELECT g, count(*) n FROM orders GROUP BY g HAVING NOT EXISTS (SELECT 1 FROM orders GROUP BY g HAVING count(*) > n)",
        "SELECT g, count(*), 2 AS two FROM orders GROUP BY g ORDER BY +two, g",
        "SELECT g, sum(true) FROM (SELECT g, id AS true FROM orders) GROUP BY g",
        "SELECT g FROM (SELECT g, sum(id) FROM orders GROUP BY g) NATURAL JOIN (SELECT g, sum(id) FROM recent GROUP BY g)",
    ] {
        assert!(shop.as_written(sql).is_ok(), "{sql}");
        assert_eq!(shop.by_plan(sql, FORCED), None, "{sql}");
    }
}
