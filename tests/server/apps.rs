//! Files as other programs write them, and the traps in how they store values.

use crate::support::*;

/// With no rules, and under each kind of hiding with a rule on `ruled`.
fn every_way(scratch: &Scratch, ruled: &str) -> Vec<Server> {
    let rule = format!(
        "access.tools = ['query_database', 'describe_table', 'list_tables', 'profile_table', 'get_database_schema']\ntables.{ruled}.rows = '1'"
    );
    [String::new()].into_iter().chain(both_kinds(&rule)).map(|policy| scratch.serve(&policy)).collect()
}

fn edited(script: &str, change: &str) -> Scratch {
    Scratch::with(&format!("{script}; PRAGMA writable_schema = 1; UPDATE sqlite_schema SET {change}"))
}

#[test]
fn an_index_that_only_its_program_can_fill_is_never_used() {
    for mode in ["DELETE", "WAL"] {
        let scratch = edited(
            &format!("PRAGMA journal_mode = {mode}; CREATE TABLE docs (id INTEGER PRIMARY KEY, body TEXT UNIQUE, e F32_BLOB(2)); CREATE TABLE other (x);
            INSERT INTO docs VALUES (1, 'a', x'00'), (2, 'b', x'01'); CREATE INDEX di ON docs (e) WHERE 0; CREATE INDEX kept ON docs (lower(body)); ANALYZE"),
            "sql = 'CREATE INDEX di ON docs (libsql_vector_idx(e))' WHERE name = 'di'",
        );
        for mut server in every_way(&scratch, "other").into_iter().chain(every_way(&scratch, "docs")) {
            assert_eq!(
                server.rows("SELECT count(*), (SELECT group_concat(id) FROM docs) FROM docs"),
                json!([[2, "1,2"]])
            );
            let described = server.ok("describe_table", json!({ "table": "docs" }));
            assert_eq!(
                (&described["rowCount"], pluck(&described["indexes"], "name")),
                (&json!(2), json!(["kept", "sqlite_autoindex_docs_1"]))
            );
        }
    }
}

#[test]
fn no_row_is_missed_in_a_b_tree_that_is_in_another_programs_order() {
    let scratch = Scratch::new();
    let owner = connect(&scratch.db);
    owner.create_collation("unicase", |a, b| b.to_lowercase().cmp(&a.to_lowercase())).unwrap();
    owner
        .execute_batch(&format!(
            "PRAGMA encoding = 'UTF-16'; PRAGMA page_size = 512; PRAGMA journal_mode = WAL;
            CREATE TABLE tags (tag TEXT PRIMARY KEY COLLATE unicase, n INT UNIQUE) WITHOUT ROWID; CREATE INDEX by_n ON tags (n);
            CREATE TABLE decks (id INTEGER PRIMARY KEY, name TEXT COLLATE unicase UNIQUE, code TEXT UNIQUE DEFAULT 'x', tag REFERENCES tags, big AS (id * 2) STORED);
            CREATE TABLE named (name TEXT COLLATE unicase PRIMARY KEY, n); CREATE INDEX by_name ON decks (name); CREATE VIEW v AS SELECT name FROM decks;
            {} INSERT INTO tags SELECT 'T' || i, i FROM n; INSERT INTO decks SELECT n, tag, n, tag FROM tags; INSERT INTO named SELECT * FROM tags",
            numbers(500)
        ))
        .unwrap();
    for mut server in every_way(&scratch, "decks") {
        for sql in [
            "SELECT n FROM tags WHERE tag = 't77'",
            "SELECT n FROM tags WHERE n = 77 AND tag > ''",
            "SELECT id FROM decks WHERE name = 't77'",
            "SELECT big / 2 FROM decks WHERE code = '77'",
            "SELECT n FROM named WHERE name IN (SELECT name FROM v WHERE name = 't77')",
            "SELECT count(*) - 423 FROM tags JOIN decks ON decks.name = tags.tag",
        ] {
            assert_eq!(server.rows(sql), json!([[77]]), "{sql}");
        }
        let page = server.query("SELECT tag FROM tags ORDER BY tag LIMIT 1");
        assert_eq!(page["rows"], json!([["T1"]]));
        assert_has(&page["warnings"], "tags.tag has the collation unicase");
        assert_eq!(
            pluck(
                &server.ok("describe_table", json!({ "table": "decks" }))["foreignKeys"],
                "referencesTable"
            ),
            json!(["tags"])
        );
    }
    let mut server = scratch.serve("");
    for n in 501..504 {
        owner.execute("INSERT INTO tags VALUES (?1, ?1)", [n]).unwrap();
        assert_eq!(server.rows(&format!("SELECT n FROM tags WHERE tag = '{n}'")), json!([[n]]));
    }
}

#[test]
fn what_needs_another_program_costs_only_itself_and_says_where_the_data_is() {
    let scratch = edited(
        "CREATE TABLE ok AS SELECT 1 AS x; CREATE TABLE r (x UNIQUE) /*R*/; INSERT INTO r VALUES (2); CREATE INDEX i ON ok (x);
        CREATE TABLE odd (x /*O*/); CREATE VIEW m AS SELECT 1; CREATE VIEW v AS SELECT upper(x) FROM ok;
        CREATE TABLE g (a, b AS (upper(a))); INSERT INTO g VALUES (3); CREATE VIRTUAL TABLE f USING fts4(b, tokenize=porter); INSERT INTO f VALUES ('fox')",
        "sql = CASE name WHEN 'r' THEN 'CREATE TABLE r (x UNIQUE) RANDOM ROWID' WHEN 'i' THEN 'CREATE INDEX i ON ok USING fts (x)'
            WHEN 'm' THEN 'CREATE MATERIALIZED VIEW m AS SELECT 1' WHEN 'odd' THEN 'CREATE TABLE odd (x INT[] ^)'
            ELSE replace(replace(sql, 'upper', 'app_fn'), 'porter', 'app_tok') END",
    );
    for mut server in every_way(&scratch, "ok") {
        assert_eq!(server.rows("SELECT ok.x, r.x, a FROM ok, r, g"), json!([[1, 2, 3]]));
        assert_has(server.error("SELECT * FROM odd"), "syntax that only the database's own program knows");
        assert!(!server.ok("get_database_schema", json!({})).to_string().contains("backup"));
    }
    let mut server = scratch.serve("");
    assert_eq!(server.tables(), json!(["f", "g", "m", "odd", "ok", "r", "v"]));
    for (table, part) in
        [("f", "f_content"), ("g", "other than b"), ("v", "SELECT app_fn(x) FROM ok"), ("m", "MATERIALIZED")]
    {
        assert_has(&server.error(&format!("SELECT * FROM {table}"))["hint"], part);
    }
    assert_has(server.call("profile_table", json!({ "table": "v" })), "SELECT app_fn(x) FROM ok");
    assert_eq!(pluck(&server.ok("profile_table", json!({ "table": "g" }))["columns"], "name"), json!(["a"]));
}

#[test]
fn a_column_that_only_its_program_can_compute_fails_alike_under_every_policy() {
    // The last three have the names of functions of ours or SQLite's, which take other arguments.
    for (function, options) in
        [("app_fn", ""), ("app_fn", "WITHOUT ROWID"), ("levenshtein", ""), ("mode", ""), ("random", "")]
    {
        let scratch = edited(
            &format!(
                "CREATE TABLE other (x); CREATE TABLE g (b AS (upper(a)), a PRIMARY KEY, c AS (b || '!'), d, e AS (a + 1),
                    kept AS (upper(d)) STORED, UNIQUE (b), UNIQUE (d)) {options};
                CREATE INDEX i ON g (upper(d)); INSERT INTO g VALUES (1, 'x'), (2, 'y')"
            ),
            &format!("sql = replace(sql, 'upper', '{function}')"),
        );
        for mut server in every_way(&scratch, "other").into_iter().chain(every_way(&scratch, "g")) {
            for sql in ["SELECT * FROM g", "SELECT a FROM g WHERE c > ''"] {
                let error = server.error(sql);
                assert_eq!(error["message"], format!("unknown function: {function}()"));
                assert_has(&error["hint"], "other than b, c.");
            }
            assert_eq!(server.rows("SELECT a, d, e, kept FROM g WHERE d = 'y'"), json!([[2, "y", 3, "Y"]]));
            let profile = server.ok("profile_table", json!({ "table": "g" }));
            assert_eq!(pluck(&profile["columns"], "name"), json!(["a", "d", "e", "kept"]));
        }
    }
}

#[test]
fn a_row_filter_holds_in_a_table_that_sqlite_cannot_parse_as_it_is() {
    let calling = |call: &str| {
        edited(
            "CREATE TABLE t (n, g AS (upper(n)), vip AS (n <> \"pub\")); INSERT INTO t VALUES ('pub'), ('vip')",
            &format!("sql = replace(sql, 'upper(n)', '{call}')"),
        )
    };
    let descending_key = edited(
        "CREATE TABLE t (vip INTEGER PRIMARY KEY DESC, n COLLATE NOCASE); INSERT INTO t VALUES (0, 'pub'), (1, 'vip')",
        "sql = replace(sql, 'NOCASE', 'unicase')",
    );
    let calls = ["lower(n, 1)", "app_fn(n) || lower(n, 1)", "changes()", "redact(n)"];
    for scratch in calls.map(calling).iter().chain([&descending_key]) {
        assert_eq!(scratch.serve("").rows("SELECT n, vip FROM t"), json!([["pub", 0], ["vip", 1]]));
        for policy in both_kinds("tables.t.rows = 'vip IS NOT 1'") {
            assert_eq!(scratch.serve(&policy).rows("SELECT n, vip FROM t"), json!([["pub", 0]]));
            let checked = scratch.run(&policy, &["policy", "check"]);
            assert_eq!(checked.status, 0, "{checked:?}");
        }
    }
}

#[test]
fn a_late_column_that_cannot_be_computed_leaves_a_wide_table_readable() {
    let columns: Vec<String> = (0..70).map(|at| format!("c{at} DEFAULT {at}")).collect();
    let scratch = edited(
        &format!("CREATE TABLE t ({}, z AS (upper(c0))); INSERT INTO t DEFAULT VALUES", columns.join(", ")),
        "sql = replace(sql, 'upper', 'app_fn')",
    );
    for mut server in every_way(&scratch, "t") {
        assert_eq!(server.rows("SELECT c1, c62, c69 FROM t"), json!([[1, 62, 69]]));
        assert_has(server.error("SELECT z FROM t"), "app_fn");
    }
}

#[test]
fn the_tables_that_a_fork_keeps_for_itself_are_hidden_with_their_source() {
    let scratch = edited(
        "CREATE TABLE t (n, e); CREATE INDEX i ON t (upper(e)); CREATE TABLE i_shadow AS SELECT 'secret';
        CREATE TABLE __turso_internal_dbsp_state_v1_v AS SELECT 'secret';
        CREATE INDEX eye ON t (n); CREATE TABLE eye_shadow AS SELECT 'plain'",
        "sql = replace(sql, 'upper', 'libsql_vector_idx')",
    );
    for policy in both_kinds("tables.t.hide = ['e']") {
        let mut server = scratch.serve(&policy);
        assert_eq!(server.tables(), json!(["eye_shadow", "t"]));
        for table in ["i_shadow", "__turso_internal_dbsp_state_v1_v"] {
            assert_has(server.error(&format!("SELECT * FROM {table}")), "no such table");
        }
    }
    assert_eq!(scratch.serve("").rows("SELECT * FROM i_shadow"), json!([["secret"]]));
}

#[test]
fn text_that_only_its_program_can_uncompress_costs_only_its_table() {
    let scratch = edited(
        "CREATE TABLE other AS SELECT 1; CREATE VIRTUAL TABLE f USING fts4(b, compress=upper, uncompress=upper); INSERT INTO f VALUES ('fox')",
        "sql = replace(sql, 'upper', 'app_zip')",
    );
    for mut server in every_way(&scratch, "other").into_iter().chain(every_way(&scratch, "f")) {
        assert_eq!(server.error("SELECT b FROM f")["message"], "unknown function: app_zip()");
        assert_eq!(server.rows("SELECT * FROM other"), json!([[1]]));
    }
}

#[test]
fn a_full_text_table_that_cannot_be_searched_says_so() {
    let script = "CREATE TABLE other (x); CREATE VIRTUAL TABLE f USING fts5(b, tokenize=porter); INSERT INTO f VALUES ('fox')";
    let (foreign, ruled) = (edited(script, "sql = replace(sql, 'porter', 'app_tok')"), Scratch::with(script));
    for mut server in every_way(&foreign, "other").into_iter().chain(every_way(&ruled, "f").split_off(1)) {
        for search in ["f WHERE f MATCH 'fox'", "f WHERE b MATCH 'fox'", "F('fox')"] {
            assert_has(&server.error(&format!("SELECT b FROM {search}"))["hint"], "LIKE");
        }
        assert_has(&server.error("SELECT bb FROM f")["hint"], "Did you mean b");
        assert_eq!(server.rows("SELECT b FROM f WHERE b LIKE '%fox%'"), json!([["fox"]]));
    }
}

#[test]
fn an_index_on_a_program_s_own_function_is_not_taken_for_one_on_ours() {
    let scratch = edited(
        "CREATE TABLE t (name); INSERT INTO t VALUES ('José'); CREATE INDEX i ON t (upper(name))",
        "sql = replace(sql, 'upper', 'unaccent')",
    );
    for mut server in every_way(&scratch, "t") {
        assert_eq!(server.rows("SELECT name FROM t WHERE unaccent(name) = 'Jose'"), json!([["José"]]));
    }
}

#[test]
fn the_sql_that_is_offered_reads_each_kind_and_gives_null_for_a_stand_in() {
    let (when, unix) = ("2026-03-14 15:09:26", 1_773_500_966_i64);
    let time = json!(when);
    let cases = [
        ("unix_seconds", "mtime", unix.to_string(), &time),
        ("unix_milliseconds", "started", format!("{unix}123"), &time),
        ("unix_microseconds", "\"last visit\"", format!("{unix}123456"), &time),
        ("unix_nanoseconds", "ts", format!("{unix}123456789"), &time),
        ("julian_day", "updated", format!("julianday('{when}')"), &time),
        ("webkit_microseconds", "visit_time", format!("({unix} + 11644473600) * 1000000"), &time),
        ("core_data_seconds", "ZCREATIONDATE", format!("{unix} - 978307200 + 0.25"), &time),
        ("date_text", "sent", "'Sat, 14 Mar 2026 16:09:26 +0100'".into(), &time),
        ("number_text", "speed", "'91.5'".into(), &json!(91.5)),
        ("mixed", "gust", "22".into(), &json!(22)),
        ("json", "prefs", "'[1, 2]'".into(), &json!("[1,2]")),
        ("jsonb", "doc", "jsonb('[1, 2]')".into(), &json!("[1,2]")),
    ];
    let table = |(kind, name, value, _): &(&str, &str, String, _)| {
        format!("CREATE TABLE {kind} ({name}); INSERT INTO {kind} VALUES ({value}), (''), (NULL);")
    };
    let scratch = Scratch::with(&cases.iter().map(table).collect::<String>());
    for mut server in every_way(&scratch, "mixed") {
        for (kind, name, _, expected) in &cases {
            let storage =
                server.ok("describe_table", json!({ "table": kind }))["columns"][0]["storage"].clone();
            assert_eq!(
                storage,
                server.ok("profile_table", json!({ "table": kind }))["columns"][0]["storage"]
            );
            assert_eq!(storage["kind"], *kind);
            assert_eq!(
                server.rows(&format!("SELECT {} FROM {kind}", storage["sql"].as_str().unwrap())),
                json!([[expected], [null], [null]])
            );
            let warnings = server.query(&format!("SELECT max({name}) FROM {kind}"))["warnings"].to_string();
            assert_eq!(warnings.contains(name.trim_matches('"')), !kind.starts_with("json"), "{warnings}");
        }
    }
}

#[test]
fn early_dates_and_a_column_of_two_date_forms_are_read_whole() {
    let scratch = Scratch::with(
        "CREATE TABLE people (dob INT, joined TEXT); CREATE TABLE other (x);
        INSERT INTO people VALUES (-631152000, '2026-03-14'), (86400, '14/05/2026'), (1100000000, '2026-06-01T10:00:00')",
    );
    for mut server in every_way(&scratch, "people") {
        let columns = server.ok("describe_table", json!({ "table": "people" }))["columns"].take();
        let [dob, joined] = [0, 1].map(|at| columns[at]["storage"]["sql"].as_str().unwrap());
        assert_eq!(
            server.rows(&format!("SELECT date({dob}), date({joined}) FROM people ORDER BY 1")),
            json!([["1950-01-01", "2026-03-14"], ["1970-01-02", "2026-05-14"], ["2004-11-09", "2026-06-01"]])
        );
        assert_has(&server.query("SELECT max(joined) FROM people")["warnings"], "people.joined");
    }
}

#[test]
fn a_reply_warns_where_it_could_mislead_and_only_there() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t AS {} SELECT i, iif(i = 40123, '14/03/2026', '2026-03-14') AS day, iif(i < 49990, i, '') AS late FROM n;
        CREATE VIEW v AS SELECT late FROM t",
        numbers(50_000)
    ));
    let mut server = scratch.serve("");
    for (sql, part) in [
        ("SELECT avg(late) FROM v", "v.late holds text"),
        ("SELECT * FROM t LIMIT 1", "t.late holds text"),
        ("SELECT count(*) FROM t WHERE day > DATE(date('now'), 'start of week')", "date() gave NULL"),
        ("SELECT strftime('%Y', day) AS y, count(*) FROM t GROUP BY y", "strftime() gave NULL"),
        ("SELECT 13442732464404493", "written as a string"),
        (
            "SELECT count(*), max(i), date(NULL), date(), date(min(day), '+1 day') IS 0, 'late' FROM t WHERE i < 9",
            "",
        ),
    ] {
        let page = server.query(sql);
        assert!(
            page["warnings"].to_string().contains(part) && page.get("warnings").is_some() != part.is_empty(),
            "{sql}: {page}"
        );
    }
    for tool in ["query_database", "explain_query", "list_tables"] {
        assert_has(&server.ok(tool, json!({ "sql": "SELECT 1", "databse": "x" }))["warnings"], "databse");
    }
}

#[test]
fn a_rule_must_say_how_to_compare_a_column_of_another_program_s_collation() {
    let scratch = edited(
        "CREATE TABLE t (owner TEXT COLLATE NOCASE); INSERT INTO t VALUES ('alice'), ('ALICE')",
        "sql = replace(sql, 'NOCASE', 'unicase')",
    );
    for rule in
        ["owner = 'alice'", "'alice' = (t.owner)", "owner NOT IN ('bob')", "max(owner, 'a') = 'alice'"]
    {
        for policy in both_kinds(&format!("tables.t.rows = \"{rule}\"")) {
            let ran = scratch.run(&policy, &["query", "SELECT * FROM t"]);
            assert!(ran.status == 2 && ran.stderr.contains("COLLATE BINARY"), "{rule}: {ran:?}");
        }
    }
    for policy in both_kinds(
        "tables.t = { rows = \"owner COLLATE BINARY = 'alice'\", mask.owner = \"substr(owner, 1, 2) || owner\" }",
    ) {
        assert_eq!(scratch.serve(&policy).rows("SELECT * FROM t"), json!([["alalice"]]));
    }
}

#[test]
fn a_warning_is_about_the_column_that_the_query_reads() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE runs AS {} SELECT 1773500966000 + i AS started, iif(i % 1000 = 777, 1773500966000, NULL) AS cancelled_at,
            '$1,' || (100 + i % 900) || '.50' AS price FROM n;
        CREATE TABLE jobs AS SELECT '2026-03-14 15:09:26' AS started; CREATE VIEW renamed AS SELECT started AS t FROM runs;
        CREATE VIEW readable AS SELECT datetime(started / 1000, 'unixepoch') AS started FROM runs",
        numbers(5000)
    ));
    for mut server in every_way(&scratch, "runs") {
        for (sql, part) in [
            ("SELECT max(t) FROM renamed", "datetime(t / 1000"),
            ("SELECT max(cancelled_at) FROM runs", "unix_milliseconds"),
            ("SELECT count(*) FROM jobs WHERE started > '2026-03-14T00:00:00'", "like '2026-03-14 15:09:26'"),
            ("SELECT count(*) FROM jobs WHERE started > '2026-03-14 00:00:00'", ""),
            ("SELECT max(started) FROM readable", ""),
            ("SELECT max(j.started) FROM jobs j, runs", ""),
        ] {
            let warnings =
                server.query(sql).get("warnings").map(|all| all.to_string().replace("nullif(t + 0, 0)", "t"));
            assert!(
                warnings.is_some() != part.is_empty() && warnings.iter().all(|all| all.contains(part)),
                "{sql}: {warnings:?}"
            );
        }
        let price =
            server.ok("describe_table", json!({ "table": "runs" }))["columns"][2]["storage"]["sql"].clone();
        assert_eq!(
            server.rows(&format!("SELECT max({}) FROM runs", price.as_str().unwrap())),
            json!([[1999.5]])
        );
    }
    let mut server = scratch.serve("");
    server.query("SELECT max(started) FROM runs");
    scratch.execute("UPDATE runs SET started = started / 1000");
    eventually("the judgement follows the data", || {
        server.query("SELECT max(started) FROM runs").to_string().contains("unix_seconds")
    });
}

#[test]
fn a_likely_join_repeats_no_row_and_a_search_reads_json_escapes() {
    let scratch = Scratch::with(
        r#"CREATE TABLE orders (tenant, id, PRIMARY KEY (tenant, id)); INSERT INTO orders VALUES (1, 1), (2, 1);
        CREATE TABLE visits (id INTEGER PRIMARY KEY, who, raw); INSERT INTO visits VALUES (1, '"M\u00fcller"', x'00');
        CREATE TABLE lines (visit_id INTEGER PRIMARY KEY, order_id, visits); INSERT INTO lines VALUES (1, 1, 1)"#,
    );
    let mut server = scratch.serve("access.tools = ['get_database_schema', 'search_values']");
    assert_eq!(
        server.ok("get_database_schema", json!({}))["likely_relationships"],
        json!(["lines.visit_id -> visits.id"])
    );
    assert_eq!(server.ok("search_values", json!({ "text": "muller" }))["matches"][0]["column"], "who");
    assert_has(&server.ok("search_values", json!({ "text": "zebra" }))["warnings"], "BLOB");
}

#[test]
fn a_profile_of_a_large_table_sees_all_over_it() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, kind, {}); {} INSERT INTO t (id, kind) SELECT i, iif(i > 90000, 'late', 'early') FROM n",
        (0..398).map(|n| format!("c{n}")).collect::<Vec<_>>().join(", "),
        numbers(100_000)
    ));
    scratch.execute("CREATE VIEW keyless AS SELECT * FROM t");
    let mut server = scratch.serve("limits.timeout_ms = 600000\nlimits.max_reply_bytes = 600");
    for table in ["t", "keyless"] {
        let profile = server.ok("profile_table", json!({ "table": table }));
        let rest = server.ok("profile_table", json!({ "table": table, "offset": 1 }));
        let [id, kind] = [&profile["columns"][0], &rest["columns"][0]];
        assert_eq!(
            json!([profile["complete"], id["max"], id["exactRange"], kind["top"][1][0]]),
            json!([false, 100_000, true, "late"])
        );
    }
}
