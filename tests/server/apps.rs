//! Schemas with things that only the database's own program has.

use crate::support::*;

fn edited(script: &str, change: &str) -> Scratch {
    Scratch::with(&format!(
        "{script}; PRAGMA writable_schema = 1; UPDATE sqlite_schema SET {change}"
    ))
}

#[test]
fn an_index_that_only_its_program_can_fill_is_never_used() {
    for mode in ["DELETE", "WAL"] {
        let scratch = edited(
            &format!("PRAGMA journal_mode = {mode}; CREATE TABLE docs (id INTEGER PRIMARY KEY, body TEXT UNIQUE, e F32_BLOB(2)); CREATE TABLE other (x);
            INSERT INTO docs VALUES (1, 'a', x'00'), (2, 'b', x'01'); CREATE INDEX di ON docs (e) WHERE 0; CREATE INDEX kept ON docs (lower(body)); ANALYZE"),
            "sql = 'CREATE INDEX di ON docs (libsql_vector_idx(e))' WHERE name = 'di'",
        );
        for mut server in
            every_way(&scratch, "other").into_iter().chain(every_way(&scratch, "docs"))
        {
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
        assert_has(
            server.error("SELECT * FROM odd"),
            "syntax that only the database's own program knows",
        );
        assert!(!server.ok("get_database_schema", json!({})).to_string().contains("backup"));
    }
    let mut server = scratch.serve("");
    assert_eq!(server.tables(), json!(["f", "g", "m", "odd", "ok", "r", "v"]));
    for (table, part) in [
        ("f", "f_content"),
        ("g", "other than b"),
        ("v", "SELECT app_fn(x) FROM ok"),
        ("m", "MATERIALIZED"),
    ] {
        assert_has(&server.error(&format!("SELECT * FROM {table}"))["hint"], part);
    }
    assert_has(server.call("profile_table", json!({ "table": "v" })), "SELECT app_fn(x) FROM ok");
    assert_eq!(
        pluck(&server.ok("profile_table", json!({ "table": "g" }))["columns"], "name"),
        json!(["a"])
    );
}

#[test]
fn a_column_that_only_its_program_can_compute_fails_alike_under_every_policy() {
    // The last three have the names of functions of ours or SQLite's, which take other arguments.
    for (function, options) in [
        ("app_fn", ""),
        ("app_fn", "WITHOUT ROWID"),
        ("levenshtein", ""),
        ("mode", ""),
        ("random", ""),
    ] {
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
            assert_eq!(
                server.rows("SELECT a, d, e, kept FROM g WHERE d = 'y'"),
                json!([[2, "y", 3, "Y"]])
            );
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
        &format!(
            "CREATE TABLE t ({}, z AS (upper(c0))); INSERT INTO t DEFAULT VALUES",
            columns.join(", ")
        ),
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
        CREATE TABLE turso_cdc AS SELECT 'secret'; CREATE INDEX eye ON t (n); CREATE TABLE eye_shadow AS SELECT 'plain'",
        "sql = replace(sql, 'upper', 'libsql_vector_idx')",
    );
    for policy in both_kinds("tables.t.hide = ['e']") {
        let mut server = scratch.serve(&policy);
        assert_eq!(server.tables(), json!(["eye_shadow", "t"]));
        for table in ["i_shadow", "turso_cdc", "__turso_internal_dbsp_state_v1_v"] {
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
    let (foreign, ruled) =
        (edited(script, "sql = replace(sql, 'porter', 'app_tok')"), Scratch::with(script));
    for mut server in
        every_way(&foreign, "other").into_iter().chain(every_way(&ruled, "f").split_off(1))
    {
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
        assert_eq!(
            server.rows("SELECT name FROM t WHERE unaccent(name) = 'Jose'"),
            json!([["José"]])
        );
    }
}

#[test]
fn a_rule_must_say_how_to_compare_a_column_of_another_program_s_collation() {
    let scratch = edited(
        "CREATE TABLE t (owner TEXT COLLATE NOCASE); INSERT INTO t VALUES ('alice'), ('ALICE')",
        "sql = replace(sql, 'NOCASE', 'unicase')",
    );
    for rule in [
        "owner = 'alice'",
        "'alice' = (t.owner)",
        "owner NOT IN ('bob')",
        "max(owner, 'a') = 'alice'",
    ] {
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
fn a_guessed_collation_is_followed_through_views_and_generated_columns() {
    let scratch = edited(
        "CREATE TABLE t (id, n COLLATE NOCASE, vip AS (n = 'é'), top AS (vip + 0), kept AS (n = 'é') STORED); INSERT INTO t VALUES (1, 'É');
        CREATE VIEW renamed AS SELECT id, n AS m FROM t; CREATE VIEW chosen AS SELECT id FROM t WHERE n = 'é'; CREATE TABLE other (id);
        CREATE VIEW sorted AS SELECT abs(id) AS id, n name FROM t ORDER BY n",
        "sql = replace(sql, 'NOCASE', 'unicase')",
    );
    for rule in [
        "tables.t.rows = 'NOT top'",
        "tables.other.rows = \"id NOT IN (SELECT id FROM renamed WHERE m = 'é')\"",
        "tables.other.rows = 'id NOT IN chosen'",
        "views.v.sql = \"SELECT id, n AS m FROM t WHERE m <> 'é'\"",
    ] {
        for policy in both_kinds(rule) {
            let ran = scratch.run(&policy, &["query", "SELECT 1"]);
            assert!(ran.status == 2 && ran.stderr.contains("COLLATE BINARY"), "{rule}: {ran:?}");
        }
    }
    for rule in [
        "tables.t.rows = 'NOT kept AND id IN (SELECT id FROM unrestricted.sorted)'",
        "tables.chosen.rows = 'id = 1'",
        "views.v.sql = 'SELECT n AS m FROM t ORDER BY m COLLATE NOCASE'",
    ] {
        for policy in both_kinds(rule) {
            assert_eq!(scratch.serve(&policy).rows("SELECT id FROM t"), json!([[1]]), "{rule}");
        }
    }
    for mut server in every_way(&scratch, "other").into_iter().chain(every_way(&scratch, "t")) {
        assert_has(
            &server.query("SELECT max(m) FROM renamed")["warnings"],
            "t.n has the collation unicase",
        );
    }
}

#[test]
fn a_key_in_another_program_s_order_neither_loses_rows_nor_shifts_columns() {
    let scratch = Scratch::new();
    let owner = connect(&scratch.db);
    for name in ["down", "back"] {
        owner.create_collation(name, |a, b| b.cmp(a)).unwrap();
    }
    owner
        .execute_batch(
            "CREATE TABLE one (k INTEGER PRIMARY KEY COLLATE down) WITHOUT ROWID; INSERT INTO one VALUES ('a'), ('b'), ('c');
            CREATE TABLE twice (k, secret, shown, PRIMARY KEY (k COLLATE down, k COLLATE back)) WITHOUT ROWID;
            INSERT INTO twice VALUES ('k', 'secret', 'shown')",
        )
        .unwrap();
    for mut server in every_way(&scratch, "one") {
        assert_eq!(
            server.rows("SELECT k FROM one WHERE k IN ('a', 'c') ORDER BY k"),
            json!([["a"], ["c"]])
        );
        assert_has(server.error("SELECT shown FROM twice"), "own program");
    }
}

#[test]
fn values_that_a_fork_encodes_come_with_a_warning_and_decide_no_rule() {
    let scratch = edited(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, price INT, paid REAL, a ANY) STRICT; INSERT INTO t VALUES (1, 4200, 1, '5');
        CREATE TABLE other (x); CREATE VIEW v AS SELECT price AS p FROM t",
        "sql = replace(replace(sql, 'price INT', 'price cents'), 'REAL', 'boolean')",
    );
    for mut server in every_way(&scratch, "other").into_iter().chain(every_way(&scratch, "t")) {
        assert_has(&server.query("SELECT * FROM t")["warnings"], "t.price has the type cents");
        assert_has(&server.query("SELECT p FROM v")["warnings"], "t.price has the type cents");
        let plain = server.query("SELECT id, paid, a = 5 FROM t");
        assert_eq!(plain["rows"], json!([[1, 1, 0]]));
        assert!(!plain.to_string().contains("has the type"), "{plain}");
    }
    for policy in both_kinds("tables.t.rows = 'price > 100'") {
        let ran = scratch.run(&policy, &["query", "SELECT * FROM t"]);
        assert!(ran.status == 2 && ran.stderr.contains("can decode"), "{ran:?}");
    }
    for policy in both_kinds("tables.t.mask.price = 'iif(price IS NULL, NULL, 0)'") {
        assert_eq!(scratch.serve(&policy).rows("SELECT price FROM t"), json!([[0]]));
    }
    for policy in both_kinds("tables.t = { rows = 'paid', hide = ['price'] }") {
        assert!(!scratch.serve(&policy).query("SELECT * FROM t").to_string().contains("cents"));
    }
}

#[test]
fn notes_on_shown_columns_do_not_crowd_out_a_wrong_comparison() {
    let scratch = edited(
        "CREATE TABLE t (a INT, b INT, c INT, d INT, e INT, score TEXT) STRICT;
        INSERT INTO t (score) VALUES ('9'), ('10.5'), ('8')",
        "sql = replace(sql, ' INT,', ' cents,')",
    );
    let page =
        scratch.serve("").ok("query_database", json!({ "sql": "SELECT *, score > 9.5 FROM t" }));
    assert_has(&page["warnings"][0], "score > 9.5");
    assert_has(&page["warnings"][4], "the type cents");
}
