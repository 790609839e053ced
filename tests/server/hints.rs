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
        (
            "SELECT [count(\"id\")], \"nope\" FROM (SELECT count(\"id\") FROM orders)",
            "single quotes",
        ),
        ("SELECT * FROM notes('e-mail')", "punctuation"),
        ("SELECT * FROM notes WHERE notes MATCH 'a@b'", "punctuation"),
        ("SELECT * FROM broken", "A view"),
        ("SELECT gruop FROM broken_up", "Did you mean \"group\"?"),
        ("SELECT meidan(price) FROM products", "median()"),
        ("SELECT 1 FROM orders WHERE count(*) > 1", "HAVING"),
        ("SELECT generate_series(1, 3)", "SELECT value FROM"),
        ("SELECT str_to_date('1', '%d')", "strptime"),
        ("SELECT 0x00112233445566778899", "x'00ff'"),
        ("SELECT x'0011-2233'", "x'00ff'"),
        ("SELECT json_array(x'ffff')", "JSONB"),
        ("SELECT json(CAST(jsonb('[1]') AS TEXT))", "JSONB"),
        ("PRAGMA main.table_info(\"orders\");", "SELECT * FROM pragma_table_info('orders')"),
        ("PRAGMA user_version = 3", "No setting"),
    ] {
        let error = server.error(sql);
        assert!(error["hint"].as_str().is_some_and(|hint| hint.contains(part)), "{sql}\n{error}");
    }
}

#[test]
fn a_position_counts_characters_of_the_sql_as_sent() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for (sql, position) in [
        ("/* 魚 */ SELECT nope", 15),
        ("SELECT \"id\", '🐟', \"nope\" FROM orders", 18),
        ("SELECT 1; x", 10),
    ] {
        assert_eq!(server.error(sql)["position"], position, "{sql}");
    }
}

#[test]
fn a_name_that_needs_quotes_gets_them_unless_it_is_hidden() {
    let scratch = Scratch::with(
        "CREATE TABLE [Order Details] ([Unit Price], [e-mail], [2nd], [Net Pay]); CREATE TABLE [Pay Slips] (x);
        CREATE TABLE [Line Items] (x)",
    );
    for policy in
        both_kinds("tables.'Pay Slips'.hidden = true\ntables.'Order Details'.hide = ['Net Pay']")
    {
        let mut server = scratch.serve(&policy);
        for (sql, name) in [
            ("SELECT * FROM order details", "Order Details"),
            ("SELECT * FROM Line Items", "Line Items"),
            ("SELECT d.Unit Price FROM [Order Details] d", "Unit Price"),
            ("SELECT 1 FROM [Order Details] WHERE Unit Price > 1", "Unit Price"),
            ("SELECT e-mail FROM [Order Details]", "e-mail"),
            ("SELECT 2nd FROM [Order Details]", "2nd"),
        ] {
            assert_eq!(
                server.error(sql)["hint"],
                format!("Put the name in double quotes: \"{name}\"."),
                "{sql}"
            );
        }
        for sql in ["SELECT * FROM Pay Slips", "SELECT Net Pay FROM [Order Details]"] {
            assert!(!server.error(sql)["hint"].to_string().contains("Pay"), "{sql}");
        }
    }
}

#[test]
fn no_function_is_suggested_that_has_another_job_or_that_the_query_does_not_call() {
    let scratch = Scratch::with("CREATE VIEW v AS SELECT meidan(1) AS x");
    let mut server = scratch.serve("access.deny_functions = ['randomblob']");
    for sql in ["SELECT covar_pop(1, 2)", "SELECT log1p(1)", "SELECT randmoblob(1)"] {
        assert_eq!(server.error(sql)["hint"], Value::Null, "{sql}");
    }
    assert_has(
        &server.error("SELECT * FROM v")["hint"],
        "Query the tables behind it: CREATE VIEW v",
    );
}

#[test]
fn the_query_that_is_suggested_for_a_pragma_runs() {
    use shop_sql_syntax::pragma::{DESCRIBING_PRAGMAS, REPORTING_PRAGMAS, SETTING_PRAGMAS};

    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for name in [DESCRIBING_PRAGMAS, REPORTING_PRAGMAS, SETTING_PRAGMAS].concat() {
        let error = server.error(&format!("PRAGMA {name}"));
        let (_, sql) = error["hint"].as_str().unwrap().split_once(": ").unwrap();
        assert!(server.rows(sql.trim_end_matches('.')).is_array(), "{sql}");
    }
}

/// Sales whose columns `id` and `type` are also columns of `json_each`.
const SALES: &str = "CREATE TABLE sales (id INTEGER PRIMARY KEY, type, year, amount, day, tags);
    INSERT INTO sales VALUES (1, 'a', 2025, 10, '2025-01-31', 'x,y'), (2, 'a', 2026, 30, '2026-09-01', 'y'),
        (3, 'b', 2026, 5, NULL, NULL), (4, 'b', NULL, NULL, NULL, NULL)";

#[test]
fn the_query_in_a_hint_gives_what_the_other_dialect_would() {
    let scratch = Scratch::with(SALES);
    let mut server = scratch.serve("");
    let pivoted = json!([["a", 10, 30], ["b", null, 5]]);
    let tag_counts = json!([["x", 1], ["y", 2]]);
    #[rustfmt::skip]
    let cases = [
        ("PIVOT sales ON year IN (2025, 2026) USING sum(amount) GROUP BY type ORDER BY type", pivoted.clone()),
        ("SELECT * FROM (SELECT type, year, amount FROM sales) s PIVOT (sum(amount) FOR year IN ([2025], [2026])) AS p ORDER BY p.type", pivoted),
        ("WITH s AS (SELECT type, amount FROM sales) SELECT b, first FROM s PIVOT (max(amount) FOR type IN ('a' AS first, 'b'))", json!([[5, 30]])),
        ("SELECT sum(amount), type, max(1, 2), rank() OVER (ORDER BY type) FROM sales GROUP BY ALL ORDER BY ALL DESC", json!([[40, "a", 2, 1], [5, "b", 2, 2]])),
        ("SELECT count(*) FROM (SELECT (SELECT max(id) FROM sales) + year, count(*) FROM sales GROUP BY ALL) GROUP BY ALL", json!([[3]])),
        ("SELECT id, unnest(string_split(tags, ',')) AS tag FROM sales WHERE type = 'a' ORDER BY id, tag", json!([[1, "x"], [1, "y"], [2, "y"]])),
        ("SELECT u.tag, count(id) FROM sales s CROSS JOIN LATERAL unnest(string_to_array(tags, ',')) AS u(tag) GROUP BY ALL ORDER BY tag", tag_counts.clone()),
        ("SELECT tag, count(*) FROM sales, UNNEST(split(tags, ',')) tag GROUP BY tag", tag_counts),
        ("SELECT unnest(ARRAY[1, 2])", json!([[1], [2]])),
        ("SELECT count(DISTINCT type, year), count(DISTINCT (type, year)) FROM sales", json!([[3, 4]])),
        ("SELECT count(DISTINCT a, b) FROM (VALUES ('a,b', 'c'), ('a', 'b,c')) t(a, b)", json!([[2]])),
        ("SELECT type, arg_max(id, amount), min_by(id, amount), max(id) FROM sales GROUP BY ALL", json!([["a", 2, 1, 2], ["b", 3, 3, 4]])),
        ("SELECT monthname(day), to_char(day, 'Mon') FROM sales WHERE id < 4", json!([["January", "Jan"], ["September", "Sep"], [null, null]])),
        ("SELECT DATE_TRUNC(day, MONTH) FROM sales -- the first\nLIMIT 1", json!([["2025-01-01"]])),
        ("SELECT t.b FROM sales JOIN (VALUES (2, 'two')) AS t (a, b) ON a = id", json!([["two"]])),
        ("SELECT n FROM (SELECT count(*) FROM sales) sales(n)", json!([[4]])),
    ];
    for (sql, expected) in cases {
        let error = server.error(sql);
        let mended = error["hint"].as_str().and_then(|hint| hint.split_once("Send this query: "));
        let (_, mended) = mended.unwrap_or_else(|| panic!("{sql}\n{error}"));
        assert_eq!(server.rows(mended), expected, "{sql}\n{mended}");
        // No start of such a query may upset the rewriting.
        for end in 0..sql.len() {
            shop_sql_syntax::mend::mend_query(&sql[..end], &|_| Some(Vec::new()));
            shop_sql_syntax::mend::mend_query(&sql[end..], &|_| Some(Vec::new()));
        }
    }
}

#[test]
fn a_query_that_cannot_be_mended_gets_the_general_form() {
    let scratch = Scratch::with(SALES);
    let mut server = scratch.serve("");
    for (sql, part) in [
        ("PIVOT sales ON year USING sum(amount)", "FILTER (WHERE k = 'a')"),
        ("SELECT * FROM sales GROUP BY ALL", "GROUP BY 1, 2"),
        ("SELECT * FROM sales, unnest(tags)", "json_each(t.tags)"),
        ("SELECT arg_max(id, amount) FILTER (WHERE id > 1) FROM sales", "json_group_array"),
        ("SELECT try_cast(tags AS INTEGER) FROM sales", "to_number"),
        ("SELECT median(tags) FROM sales", "to_number"),
        ("SELECT date_trunc(day, 'month') FROM sales", "unit first"),
    ] {
        let hint = server.error(sql)["hint"].to_string();
        assert!(hint.contains(part) && !hint.contains("Send this query"), "{sql}\n{hint}");
    }
}

#[test]
fn a_mended_query_tells_of_nothing_that_is_withheld() {
    let with_secret = Scratch::with(SALES);
    let without = Scratch::with(&format!("{SALES}; ALTER TABLE sales DROP COLUMN tags"));
    for policy in both_kinds("tables.sales.hide = ['tags']") {
        for sql in [
            "SELECT * FROM sales PIVOT (sum(amount) FOR year IN (2025))",
            "SELECT tags, count(*) FROM sales GROUP BY ALL",
        ] {
            assert_eq!(with_secret.serve(&policy).error(sql), without.serve("").error(sql));
        }
    }
}

#[test]
fn date_trunc_reads_the_clock_and_other_forms_under_any_policy() {
    let scratch = Scratch::with(SALES);
    for mut server in every_way(&scratch, "sales") {
        let sql = "SELECT date_trunc('year', 'now') = date('now', 'start of year'),
            date_trunc('month', day || ' 23:30-02:00') FROM sales WHERE id = 1";
        assert_eq!(server.rows(sql), json!([[1, "2025-02-01"]]));
    }
}
