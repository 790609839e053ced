use crate::support::*;

#[test]
fn each_kind_of_mistake_gets_its_hint() {
    let scratch = Scratch::shop();
    scratch.execute("CREATE VIRTUAL TABLE notes USING fts5(body); CREATE VIEW broken AS SELECT * FROM gone; CREATE TABLE broken_up ([group])");
    let mut server = scratch.serve("");
    for (sql, part) in [
        ("SELECT o.totl_amount FROM orders o", "Did you mean total_amount?"),
        ("SELECT country FROM customers", "id, first_name, last_name"),
        ("SELECT category FROM order_items", "is in: products"),
        ("SELECT c.status FROM customers c JOIN orders o", "orders has a column status"),
        ("SELECT c.status FROM customers c JOIN orders o", "Columns of customers: id, first_name"),
        ("SELECT * FROM OrderItems", "order_items"),
        ("SELECT * FROM invoices", "customers, notes"),
        ("SELECT id FROM orders o JOIN customers AS c ON c.id = customer_id", "o.id or c.id"),
        ("SELECT * FROM orders WHERE status = \"new\"", "'new'"),
        ("SELECT * FROM orders WHERE status = ‘new’", "curly"),
        ("SELECT * FROM customers WHERE last_name = 'O\\'Brien'", "backslash"),
        ("```sql\nSELECT 1;\n```", "code fence"),
        ("SELECT EXTRACT(YEAR FROM order_date) FROM orders", "strftime"),
        ("SELECT YEAR(order_date) FROM orders", "strftime"),
        ("SELECT NOW()", "datetime('now')"),
        ("SELECT * FROM orders WHERE order_date > CURRENT_DATE - INTERVAL '7 days'", "modifier"),
        ("SELECT DATE_SUB(order_date, INTERVAL 7 DAY) FROM orders", "modifier"),
        ("SELECT * FROM orders WHERE order_date > DATE '2026-01-01'", "'2026-01-31'"),
        ("SELECT TOP 5 * FROM orders", "LIMIT"),
        ("SELECT TOP (5) id FROM orders", "LIMIT"),
        ("SELECT * FROM orders FETCH FIRST 5 ROWS ONLY", "LIMIT"),
        ("SELECT * FROM customers WHERE email NOT ILIKE 'a%'", "Use LIKE"),
        ("SELECT sum(total_amount)::numeric(9, 2) FROM orders", "CAST"),
        ("SELECT table_name FROM information_schema.tables", "list_tables"),
        ("DESCRIBE orders", "describe_table"),
        ("SELECT LEFT(email, 3) FROM customers", "substr"),
        ("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price) FROM products", "column first"),
        ("SELECT DATEADD(day, 1, order_date) FROM orders", "modifier"),
        ("SELECT * FROM order", "Did you mean orders?"),
        ("SELECT * FROM customers WHERE last_name = 'O'Brien'", "Double a quote"),
        ("(SELECT 1) UNION (SELECT 2)", "parentheses"),
        ("SELECT 1 FROM products WHERE name = \"27\"\"\"", "single quotes"),
        ("SELECT [count(\"id\")], \"nope\" FROM (SELECT count(\"id\") FROM orders)", "single quotes"),
        ("SELECT * FROM notes('e-mail')", "punctuation"),
        ("SELECT * FROM notes WHERE notes MATCH 'a@b'", "punctuation"),
        ("SELECT * FROM broken", "A view"),
        ("SELECT gruop FROM broken_up", "Did you mean \"group\"?"),
        ("SELECT meidan(price) FROM products", "median()"),
        ("SELECT 1 FROM orders WHERE count(*) > 1", "HAVING"),
    ] {
        let error = server.error(sql);
        assert!(error["hint"].as_str().is_some_and(|hint| hint.contains(part)), "{sql}\n{error}");
    }
}

#[test]
fn a_position_counts_characters_of_the_sql_as_sent() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for (sql, position) in
        [("/* 魚 */ SELECT nope", 15), ("SELECT \"id\", '🐟', \"nope\" FROM orders", 18), ("SELECT 1; x", 10)]
    {
        assert_eq!(server.error(sql)["position"], position, "{sql}");
    }
}
