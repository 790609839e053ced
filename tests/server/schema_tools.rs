use crate::support::*;

#[test]
fn a_table_is_described_as_sqlite_enforces_it() {
    let create = "CREATE TABLE \"Line item\" (id INTEGER PRIMARY KEY, x, y TEXT NOT NULL DEFAULT 'a', z AS (x + 1), FOREIGN KEY (x, y) REFERENCES PARENT)";
    let scratch = Scratch::with(&format!(
        "CREATE TABLE parent (a, b, PRIMARY KEY (b, a)); {create}; CREATE UNIQUE INDEX i ON \"Line item\" (y, -x) WHERE x > 0"
    ));
    let expected = json!({
        "table": "Line item",
        "columns": [
            { "name": "id", "type": "INTEGER", "nullable": false, "primaryKey": true },
            { "name": "x", "type": "", "nullable": true, "primaryKey": false },
            { "name": "y", "type": "TEXT", "nullable": false, "primaryKey": false, "default": "'a'" },
            { "name": "z", "type": "", "nullable": true, "primaryKey": false, "generated": true },
        ],
        "foreignKeys": [
            { "column": "x", "referencesTable": "parent", "referencesColumn": "b", "key": 1 },
            { "column": "y", "referencesTable": "parent", "referencesColumn": "a", "key": 1 },
        ],
        "indexes": [{ "name": "i", "columns": ["y", "<expression>"], "unique": true, "partial": true }],
        "rowCount": 0,
        "sql": create,
    });
    assert_eq!(scratch.serve("").ok("describe_table", json!({ "table": "LINE ITEM" })), expected);
}

#[test]
fn one_bad_object_never_fails_the_others() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE fine (x); INSERT INTO fine VALUES (1); CREATE VIEW broken AS SELECT * FROM gone;
        CREATE VIEW endless AS {ENDLESS}; CREATE VIEW failing AS SELECT json('{{'); CREATE VIEW stuck AS SELECT {ONE_LONG_STEP};
        PRAGMA writable_schema = 1;
        INSERT INTO sqlite_schema VALUES ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING vec0(v)')"
    ));
    let mut server = scratch.serve("limits.timeout_ms = 4000");
    let tables = &server.ok("get_database_schema", json!({}))["tables"];
    assert_eq!(
        pluck(tables, "name"),
        json!(["broken", "endless", "failing", "fine", "stuck", "vectors"])
    );
    assert_eq!(pluck(tables, "row_count"), json!([null, null, null, 1, null, null]));
    assert_has(&tables[0]["unavailable"], "gone");
    assert_has(&tables[5]["unavailable"], "vec0");
    assert_eq!(server.ok("describe_table", json!({ "table": "endless" }))["rowCount"], Value::Null);
}

#[test]
fn two_thousand_columns_are_paged() {
    let names: Vec<String> = (0..2000).map(|n| format!("measurement_{n}")).collect();
    let scratch = Scratch::with(&format!(
        "CREATE TABLE wide ({}); INSERT INTO wide DEFAULT VALUES; CREATE TABLE z (x)",
        names.join(", ")
    ));
    let mut server = scratch.serve("");
    for tool in ["describe_table", "profile_table"] {
        assert_eq!(
            pluck(&server.all_pages(tool, json!({ "table": "wide" }), "columns"), "name"),
            json!(names)
        );
    }
    assert_eq!(
        pluck(&server.all_pages("get_database_schema", json!({}), "tables"), "truncated"),
        json!([true, null])
    );
    assert_eq!(
        server.ok("list_tables", json!({ "filter": "MENT_1999" })),
        json!({ "tables": [{ "name": "wide" }] })
    );
}

#[test]
fn a_profile_is_exact_or_says_that_it_is_not() {
    let scratch = Scratch::with(
        "CREATE TABLE t (v); INSERT INTO t VALUES ('b'), ('b'), (1), (NULL), (x'00');
        CREATE VIEW endless AS WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    );
    let mut server = scratch.serve("");
    let blob = json!({ "blob": "00", "bytes": 1 });
    let column = json!({ "name": "v", "nulls": 1, "distinct": 3, "min": 1, "max": blob, "top": [["b", 2], [1, 1], [blob, 1]] });
    let expected = json!({ "table": "t", "scannedRows": 5, "complete": true, "columns": [column] });
    assert_eq!(server.ok("profile_table", json!({ "table": "t" })), expected);
    let partial = server.ok("profile_table", json!({ "table": "endless" }));
    assert_eq!(
        (&partial["complete"], &partial["columns"][0]["max"]),
        (&json!(false), &partial["scannedRows"])
    );
}

#[test]
fn a_plan_is_indented_by_depth() {
    let sql =
        "SELECT * FROM customers WHERE id IN (SELECT customer_id FROM orders WHERE status = 'new')";
    let plan = &Scratch::shop().serve("").ok("explain_query", json!({ "sql": sql }))["plan"];
    assert_has(&plan[0], "\"SEARCH customers");
    assert_has(&plan[2], "\"  SCAN orders");
}

#[test]
fn a_collation_that_only_the_owner_has_leaves_a_table_usable() {
    let scratch = Scratch::with(
        "CREATE TABLE t (name COLLATE NOCASE, ssn); CREATE INDEX i ON t (name); INSERT INTO t VALUES ('a', 1);
        PRAGMA writable_schema = 1; UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'LOCALIZED')",
    );
    for policy in ["", "tables.t.hide = ['ssn']", "tables.t.rows = 'ssn = 1'"] {
        let mut server = scratch.serve(policy);
        assert_eq!(server.rows("SELECT name FROM t"), json!([["a"]]), "{policy}");
        assert_eq!(
            server.ok("get_database_schema", json!({}))["tables"][0]["row_count"],
            1,
            "{policy}"
        );
        assert_eq!(server.ok("profile_table", json!({ "table": "t" }))["columns"][0]["min"], "a");
    }
}

#[test]
fn a_name_that_is_not_utf8_is_named_as_the_cause() {
    let scratch = Scratch::with(
        "CREATE TABLE t (id, nomX); PRAGMA writable_schema = 1;
        UPDATE sqlite_schema SET sql = replace(sql, 'X', CAST(x'e9' AS TEXT))",
    );
    let mut server = scratch.serve("");
    assert_has(server.error("SELECT * FROM t"), "is not UTF-8");
    assert_eq!(server.rows("SELECT count(id) FROM t"), json!([[0]]));
}

#[test]
fn a_partial_profile_takes_every_column_from_the_same_rows_even_through_a_view() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (up, down, padding); {} INSERT INTO t SELECT i, -i, zeroblob(200) FROM n;
        CREATE INDEX i ON t (down); CREATE VIEW v AS SELECT * FROM t",
        numbers(20_000)
    ));
    let profile =
        scratch.serve("limits.memory_mib = 16").ok("profile_table", json!({ "table": "v" }));
    assert_eq!((&profile["complete"], &profile["columns"][1]["max"]), (&json!(false), &json!(-1)));
}

#[test]
fn a_likely_join_is_found_among_many_numbered_tables_and_follows_the_schema() {
    let numbered: String =
        (0..40).map(|n| format!("CREATE TABLE old_shop_{n} (id INTEGER PRIMARY KEY);")).collect();
    let scratch = Scratch::with(&format!(
        "{numbered} CREATE TABLE sales (shop_id); INSERT INTO sales VALUES (17), (18)"
    ));
    let mut server = scratch.serve("");
    let mut likely_joins = || {
        server.ok("get_database_schema", json!({ "filter": "sales" }))["likely_relationships"]
            .clone()
    };
    assert_eq!(likely_joins(), Value::Null);
    scratch.execute(
        "CREATE TABLE shops (id INTEGER PRIMARY KEY); INSERT INTO shops VALUES (17), (18)",
    );
    assert_eq!(likely_joins(), json!(["sales.shop_id -> shops.id"]));
}
