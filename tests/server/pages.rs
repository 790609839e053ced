use crate::support::*;

fn page(server: &mut Server, sql: &str, limit: i64, offset: u64) -> Value {
    server.ok("query_database", json!({ "sql": sql, "limit": limit, "offset": offset }))
}

#[test]
fn a_plain_page_looks_exactly_like_the_documented_one() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    server.query("SELECT 1 AS z, 2.0 AS a, NULL AS z");
    let expected = r#"{"columns":["z","a","z"],"rows":[[1,2.0,null]],"returnedRows":1,"limit":100,"offset":0,"hasMore":false,"totalRows":1}"#;
    assert_eq!(server.text, expected);
    let mut compat = Server::start(scratch.command("").args(["--compat", "shop-mcp"]));
    page(&mut compat, &format!("{} SELECT i FROM n", numbers(50_000)), 1, 1);
    assert_eq!(
        compat.text,
        r#"{"columns":["i"],"rows":[[2]],"row_count":1,"limit":1,"offset":1,"truncated":true,"total_matching_rows":50000}"#
    );
}

#[test]
fn no_value_is_changed_in_silence() {
    let scratch = Scratch::shop();
    let mut server = Server::start(scratch.command("").env("TZ", "XYZ+4"));
    for (expression, value) in [
        ("9007199254740991", json!(9007199254740991_i64)),
        ("5e-324", json!(5e-324)),
        ("-1e999", json!("-Infinity")),
        ("x'00ff'", json!({ "blob": "00ff", "bytes": 2 })),
        ("'魚' || char(0, 10, 8232)", json!("魚\0\n\u{2028}")),
        ("time('12:00', 'localtime')", json!("08:00:00")),
    ] {
        let page = server.query(&format!("SELECT {expression}, 1"));
        assert_eq!((&page["rows"][0][0], page.get("warnings")), (&value, None));
    }
    let large = server.query("SELECT -9007199254740992");
    assert_eq!(large["rows"][0][0], "-9007199254740992");
    assert_has(&large["warnings"], "written as a string");
    assert_has(&server.query("SELECT CAST(x'ff' AS TEXT)")["warnings"], "UTF-8");
    let cut = server.query("SELECT zeroblob(5000), 1");
    assert_eq!(
        (&cut["rows"][0][0]["bytes"], &cut["rows"][0][0]["truncated"]),
        (&json!(5000), &json!(true))
    );
    assert_has(&cut["warnings"], "substr");
    let lone = server.query("SELECT printf('%.*c', 90000, 'ж')");
    assert_eq!(lone["rows"][0][0]["bytes"], 180_000);
    assert!((39_900..=40_000).contains(&server.text.len()));
}

#[test]
fn any_budget_and_page_size_give_every_row_once() {
    let rows = "INSERT INTO t SELECT i, printf('%.*c', i * i % 89, '\"') FROM n";
    let scratch = Scratch::with(&format!("CREATE TABLE t (i, v); {} {rows}", numbers(300)));
    let expected = direct(&connect(&scratch.db), "SELECT * FROM t");
    // So that later pages come from the read-ahead rows.
    let_files_settle();
    let mut random = fastrand::Rng::with_seed(1);
    for budget in [450, 1000, 5000, 40_000] {
        let (mut server, mut rows) =
            (scratch.serve(&format!("limits.max_reply_bytes = {budget}")), Vec::new());
        let mut offset = 0;
        loop {
            let page = page(&mut server, "SELECT * FROM t", random.i64(0..70), offset);
            assert!(server.text.len() <= budget);
            rows.extend_from_slice(page["rows"].as_array().unwrap());
            if page["hasMore"] == false {
                break;
            }
            offset += page["limit"].as_u64().unwrap();
            assert_eq!(page["nextOffset"], offset);
        }
        assert_eq!(Value::from(rows), expected);
    }
}

#[test]
fn trouble_beyond_the_page_only_leaves_the_total_unknown() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("limits.memory_mib = 64");
    for trouble in ["json('{')", ONE_LONG_STEP, "length(randomblob(200000000))"] {
        let sql =
            format!("{} SELECT CASE WHEN i = 200 THEN {trouble} ELSE i END FROM n", numbers(300));
        let page = server.query(&sql);
        assert_eq!(
            [&page["returnedRows"], &page["hasMore"], &page["totalRows"]],
            [&json!(100), &json!(true), &Value::Null],
            "{trouble}"
        );
    }
    let sql = format!("{} SELECT iif(i = 200, json('{{'), i) FROM n", numbers(300));
    for arguments in
        [json!({ "sql": sql, "offset": 100 }), json!({ "sql": sql, "includeTotal": "true" })]
    {
        assert_eq!(server.call("query_database", arguments)["error"]["code"], "SQL_ERROR");
    }
}

#[test]
fn later_pages_reuse_the_read_ahead_until_the_data_changes() {
    for mode in ["DELETE", "WAL"] {
        let scratch = Scratch::with(&format!(
            "PRAGMA journal_mode = {mode}; CREATE TABLE t (v); {} INSERT INTO t SELECT 1 FROM n",
            numbers(500)
        ));
        let writer = connect(&scratch.db);
        writer.execute_batch("UPDATE t SET v = 2").unwrap();
        let_files_settle();
        // The subquery runs once a query, so it tells a rerun from a stored row.
        let (mut server, sql) = (scratch.serve(""), "SELECT v, (SELECT random() / 4096) FROM t");
        let mut row_at = |offset| page(&mut server, sql, 100, offset)["rows"][0].clone();
        let first = row_at(0);
        assert_eq!(row_at(100), first);
        assert_ne!(row_at(0), first);
        for value in [3, 4, 5] {
            writer.execute("UPDATE t SET v = ?", [value]).unwrap();
            assert_eq!(row_at(99)[0], value);
        }
    }
}

#[test]
fn a_row_or_a_message_never_exceeds_the_budget() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("limits.max_reply_bytes = 400");
    assert_eq!(server.error("SELECT printf('%.*c', 500, 'x'), 1")["code"], "RESOURCE_LIMIT");
    assert_has(&server.error(&format!("SELECT {}", "ж".repeat(3000)))["message"], "[cut]");
    assert!(server.text.len() <= 400);
    let plan = server.ok(
        "explain_query",
        json!({ "sql": vec!["SELECT * FROM orders"; 40].join(" UNION ALL ") }),
    );
    assert_has(plan["plan"].as_array().unwrap().last().unwrap(), "[cut]");
    assert!(server.text.len() <= 400);
}

#[test]
fn nothing_that_depends_on_the_clock_is_reused() {
    let scratch = Scratch::shop();
    scratch.execute(
        "CREATE VIEW ticking AS SELECT id FROM orders WHERE id < unixepoch('subsec') * 1000 % 750",
    );
    let_files_settle();
    let (mut server, sql) = (scratch.serve(""), "SELECT unixepoch('subsec') FROM orders");
    let count = |server: &mut Server| {
        server.ok("describe_table", json!({ "table": "ticking" }))["rowCount"].clone()
    };
    let (first_page, first_count) =
        (page(&mut server, sql, 1, 0)["rows"].clone(), count(&mut server));
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert_eq!(
        page(&mut server, sql, 1, 1)["rows"],
        first_page,
        "the next page has the first one's clock"
    );
    assert_ne!(page(&mut server, sql, 1, 7)["rows"], first_page);
    eventually("the count moves", || count(&mut server) != first_count);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!((now - first_page[0][0].as_f64().unwrap()).abs() < PATIENCE.as_secs_f64());
}

#[test]
fn a_page_follows_on_from_the_last_or_fails_whichever_worker_serves_it() {
    let rules = both_kinds("tables.t.hide = ['pin']");
    for (mode, policy) in [("WAL", ""), ("DELETE", ""), ("WAL", &rules[0]), ("DELETE", &rules[1])] {
        let scratch = Scratch::with(&format!(
            "PRAGMA journal_mode = {mode}; CREATE TABLE t AS {} SELECT i, 0 AS pin FROM n",
            numbers(900)
        ));
        let mut server = scratch.serve(policy);
        let mut first_row = |sql: &str, offset: u32| {
            server
                .workers()
                .into_iter()
                .for_each(|worker| signal(worker, nix::sys::signal::Signal::SIGKILL));
            let page = server.call("query_database", json!({ "sql": sql, "offset": offset }));
            assert_eq!(page.get("warnings"), None);
            page.pointer("/error/code").unwrap_or(&page["rows"][0][0]).clone()
        };
        let sql = "SELECT i FROM t ORDER BY i";
        assert_eq!(first_row(sql, 0), 1);
        scratch.execute("UPDATE t SET pin = 1; DELETE FROM t WHERE i = 101");
        assert_eq!(first_row(sql, 100), 102);
        scratch.execute("DELETE FROM t WHERE i = 5");
        for again in [sql, sql, "select I /* the same */ FROM t\nORDER BY i;"] {
            assert_eq!(first_row(again, 200), "RESULT_CHANGED");
        }
        assert_eq!([first_row(sql, 0), first_row(sql, 100), first_row(sql, 200)], [1, 103, 203]);
    }
}
