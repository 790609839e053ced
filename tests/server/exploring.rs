//! Finding one's way in an unknown database: the summary, the search, and the joins.

use crate::support::*;

#[test]
fn the_summary_has_every_column_key_join_and_odd_storage() {
    let scratch = Scratch::with(
        "CREATE TABLE p (a, b, PRIMARY KEY (a, b)); CREATE TABLE c (a, b, FOREIGN KEY (a, b) REFERENCES p);
        CREATE TABLE moz_places (id INTEGER PRIMARY KEY, url TEXT); INSERT INTO moz_places VALUES (1, 'x'), (2, 'y');
        CREATE TABLE sizes (id INTEGER PRIMARY KEY); INSERT INTO sizes VALUES (1);
        CREATE TABLE \"my visits\" (place_id INT, size INT, visited INT); INSERT INTO \"my visits\" VALUES (2, 77, 1773500966), (0, 1, 1773500967)",
    );
    let mut server = scratch.serve("tables.sizes = { description = 'Of shirts', notes.id = 'cm' }");
    let lines = json!([
        "c (0 rows): a, b; (a, b) -> p(a, b)",
        "moz_places (2 rows): id INTEGER key, url TEXT",
        "\"my visits\" (2 rows): place_id INT likely -> moz_places.id, size INT, visited INT [unix_seconds: datetime(visited, 'unixepoch')]",
        "p (0 rows): a key, b key",
        "sizes (1 row): id INTEGER key (cm) -- Of shirts",
    ]);
    assert_eq!(
        server.ok("summarize_database", json!({})),
        json!({ "database": { "file": "test.db" }, "totalTables": 5, "tables": lines })
    );
    let schema = server.ok("get_database_schema", json!({}));
    assert_eq!(schema["relationships"], json!(["c(a, b) -> p(a, b)"]));
    assert_eq!(schema["likely_relationships"], json!(["my visits.place_id -> moz_places.id"]));
    assert_eq!(pluck(&schema["tables"][0]["foreign_keys"], "key"), json!([1, 1]));
    for name in ["\"my visits\"", "[my visits]", "main.`my visits`", "main.my visits"] {
        assert_eq!(server.ok("describe_table", json!({ "table": name }))["table"], "my visits");
    }
}

#[test]
fn a_large_schema_drops_its_types_to_fit_one_reply_and_a_larger_one_pages() {
    let columns: Vec<String> = (0..14).map(|n| format!("column_{n} VARCHAR(255)")).collect();
    let tables: String =
        (0..173).map(|n| format!("CREATE TABLE table_{n} ({});", columns.join(", "))).collect();
    let scratch = Scratch::with(&format!("BEGIN; {tables} COMMIT"));
    let summary = scratch.serve("").ok("summarize_database", json!({}));
    assert_eq!((summary["tables"].as_array().unwrap().len(), summary.get("hasMore")), (173, None));
    let mut server = scratch.serve("limits.max_reply_bytes = 9000");
    let paged = server.all_pages("summarize_database", json!({}), "tables");
    assert!(
        paged.as_array().unwrap().len() == 173
            && paged.as_array().unwrap().iter().all(|line| line.to_string().contains("column_13"))
    );
}

#[test]
fn a_search_ignores_case_and_accents_and_has_no_wildcards() {
    let scratch = Scratch::with(
        "CREATE TABLE t (a, n); INSERT INTO t VALUES ('Mötley Crüe', 1984), ('MOTLEY', NULL), ('MOTLEY', x'31393834'), ('Straße 100%', 2);
        CREATE VIEW v AS SELECT a FROM t",
    );
    let mut server = scratch.serve("");
    let mut found = |arguments| server.ok("search_values", arguments)["matches"].clone();
    assert_eq!(
        found(json!({ "text": "motley" })),
        json!([{ "table": "t", "column": "a", "rows": 3, "values": ["Mötley Crüe", "MOTLEY"] }])
    );
    assert_eq!(
        pluck(&found(json!({ "text": "STRASSE 100%", "table": "v" })), "table"),
        json!(["v"])
    );
    assert_eq!(pluck(&found(json!({ "text": "984" })), "values"), json!([[1984]]));
    assert_eq!(found(json!({ "text": "m_tley" })), json!([]));
    assert_eq!(
        server.call("search_values", json!({ "text": "" }))["error"]["code"],
        "INVALID_ARGUMENT"
    );
}

/// Policies that offer the search: one without rules, then a live and a sealed one with a rule on `t`.
fn search_policies() -> [String; 3] {
    let tools = "access.tools = ['search_values']\n";
    let [live, sealed] = both_kinds(&format!("{tools}tables.t.rows = '1'"));
    [tools.into(), live, sealed]
}

#[test]
fn a_search_covers_generated_columns() {
    let scratch = Scratch::with(
        "CREATE TABLE t (a, b, computed AS (a || ' ' || b), kept AS (upper(a || ' ' || b)) STORED);
        INSERT INTO t VALUES ('red', 'kettle')",
    );
    for policy in search_policies() {
        let reply = scratch.serve(&policy).ok("search_values", json!({ "text": "red kettle" }));
        assert_eq!(pluck(&reply["matches"], "column"), json!(["computed", "kept"]), "{policy}");
        assert_eq!(reply["complete"], true, "{policy}");
    }
}

#[test]
fn a_column_that_cannot_be_computed_leaves_a_search_incomplete_and_spoils_no_other() {
    let unknown_function =
        "ALTER TABLE t ADD broken AS (lower(a)); ALTER TABLE t ADD sound AS (upper(a));
        PRAGMA writable_schema = 1; UPDATE sqlite_schema SET sql = replace(sql, 'lower', 'app_fn')";
    let error_in_second_row =
        "ALTER TABLE t ADD broken AS (a ->> 'x'); ALTER TABLE t ADD sound AS (upper(a))";
    let all = search_policies();
    // A row that cannot be computed cannot be sealed either, so no search is reached there.
    for (columns, policies) in [(unknown_function, &all[..]), (error_in_second_row, &all[..2])] {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE t (a); INSERT INTO t VALUES ('[\"kettle\"]'), ('kettle'), ('a kettle'); {columns}"
        ));
        for policy in policies {
            let reply = scratch.serve(policy).ok("search_values", json!({ "text": "kettle" }));
            assert_eq!(
                pluck(&reply["matches"], "column"),
                json!(["a", "sound"]),
                "{policy}: {reply}"
            );
            assert_eq!(pluck(&reply["matches"], "rows"), json!([3, 3]), "{policy}: {reply}");
            assert_eq!(
                (&reply["complete"], reply.get("nextOffset")),
                (&json!(false), None),
                "{policy}"
            );
            assert_has(&reply["warnings"], "t.broken could not be searched");
        }
    }
}

#[test]
fn a_search_covers_each_virtual_table_that_has_values_of_its_own_or_says_that_it_did_not() {
    let unknown_module = "PRAGMA writable_schema = 1;
        INSERT INTO sqlite_schema VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING app(a)')";
    for (script, tables, complete) in [
        (
            "CREATE VIRTUAL TABLE v USING rtree(id, x, y, +a); INSERT INTO v VALUES (1, 0, 1, 'kettle')",
            &["t", "v"][..],
            true,
        ),
        (
            "CREATE VIRTUAL TABLE v USING fts3(a, content=t); INSERT INTO v (a) VALUES ('kettle')",
            &["t", "v"],
            true,
        ),
        (
            "CREATE VIRTUAL TABLE v USING fts5(a, content=t); CREATE VIRTUAL TABLE w USING fts5vocab(v, row)",
            &["t"],
            true,
        ),
        (
            "CREATE VIRTUAL TABLE v USING fts5(a, content=''); INSERT INTO v VALUES ('kettle')",
            &["t"],
            false,
        ),
        (unknown_module, &["t"], false),
    ] {
        let scratch = Scratch::with(&format!("CREATE TABLE t AS SELECT 'kettle' AS a; {script}"));
        let reply = scratch.serve("").ok("search_values", json!({ "text": "kettle" }));
        assert_eq!(pluck(&reply["matches"], "table"), json!(tables), "{script}");
        assert_eq!(reply["complete"], complete, "{script}");
        assert_eq!(reply.get("warnings").is_none(), complete, "{script}: {reply}");
    }
}

#[test]
fn a_search_says_that_it_passed_over_blobs_also_when_it_finds_something() {
    let scratch = Scratch::with(
        "CREATE TABLE t (a); INSERT INTO t VALUES ('kettle'), (CAST('kettle' AS BLOB))",
    );
    assert_has(
        &scratch.serve("").ok("search_values", json!({ "text": "kettle" }))["warnings"],
        "BLOB",
    );
}

#[test]
fn the_last_page_of_a_search_is_not_complete_if_an_earlier_one_left_something_out() {
    let tables: String =
        (0..30).map(|n| format!("CREATE TABLE t{n} AS SELECT 'kettle' AS a;")).collect();
    let sound = Scratch::with(&tables);
    let broken = Scratch::with(&format!(
        "{tables} CREATE TABLE b AS SELECT 'x' AS a; ALTER TABLE b ADD c AS (json(a))"
    ));
    let (also_sound, vanishing) = (Scratch::with(&tables), Scratch::with(&tables));
    let attach = |second: &Scratch| format!("databases.other.path = {:?}", second.db);
    for (first, second, matches, complete) in [
        (&broken, String::new(), 30, false),
        (&broken, attach(&sound), 60, false),
        (&sound, attach(&broken), 60, false),
        (&sound, attach(&also_sound), 60, true),
        (&sound, attach(&vanishing), 30, false),
    ] {
        let mut server = first.serve(&format!("limits.max_reply_bytes = 1000\n{second}"));
        if second == attach(&vanishing) {
            std::fs::remove_file(&vanishing.db).unwrap();
        }
        let mut pages = vec![server.ok("search_values", json!({ "text": "kettle" }))];
        while let Some(offset) = pages[pages.len() - 1].get("nextOffset").cloned() {
            pages.push(server.ok("search_values", json!({ "text": "kettle", "offset": offset })));
        }
        let found: usize = pages.iter().map(|page| page["matches"].as_array().unwrap().len()).sum();
        assert!(pages.len() > 1 && found == matches, "{second}: {pages:?}");
        assert_eq!(pages[pages.len() - 1]["complete"], complete, "{second}: {pages:?}");
    }
}

#[test]
fn a_search_that_runs_out_of_time_or_room_goes_on_where_it_stopped() {
    let small: String =
        (0..9).map(|n| format!("CREATE TABLE s{n} AS SELECT 'a needle' AS x;")).collect();
    let scratch = Scratch::with(&format!(
        "{small} CREATE TABLE big AS {} SELECT 'é needle ' || (i % 2) AS x FROM n",
        numbers(300_000)
    ));
    let mut server = scratch.serve("limits.timeout_ms = 3000\nlimits.max_reply_bytes = 400");
    let (mut offset, mut rows, mut pages) = (json!(0), 0, 0);
    while !offset.is_null() {
        let page = server.ok("search_values", json!({ "text": "needle", "offset": offset }));
        rows += page["matches"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["rows"].as_u64().unwrap())
            .sum::<u64>();
        assert_eq!(page["complete"], page.get("nextOffset").is_none());
        (offset, pages) = (page["nextOffset"].clone(), pages + 1);
    }
    assert!(rows == 300_009 && pages > 1, "{rows} rows on {pages} pages");
}

#[test]
fn the_later_tools_come_with_either_version_and_yield_to_a_named_query() {
    let scratch = Scratch::shop();
    let listed = |mut server: Server| server.request("tools/list", json!({}))["result"].to_string();
    assert_eq!(listed(scratch.serve("version = 1")), listed(scratch.serve("version = 2")));
    let mut command = bare_command(BINARY);
    let tools = listed(Server::start(command.arg("--db").arg(&scratch.db)));
    assert!(tools.contains("summarize_database") && tools.len() < 10_000, "{} bytes", tools.len());
    let handshake = Server::without_handshake(&mut command).handshake();
    let instructions: String =
        handshake["instructions"].as_str().unwrap().chars().take(512).collect();
    assert!(
        instructions.contains("summarize_database") && instructions.contains("database is data")
    );
    let own = "queries.search_values = { description = 'Ours', sql = 'SELECT 1' }";
    assert_eq!(scratch.serve(own).ok("search_values", json!({}))["rows"], json!([[1]]));
}
