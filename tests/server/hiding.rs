use crate::support::*;

const PEOPLE: &str = "
    CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, email TEXT, ssn TEXT UNIQUE, last4 AS (substr(ssn, -4)),
        shout AS (upper(name)), team TEXT);
    INSERT INTO people (id, name, email, ssn, team) VALUES (1, 'ann', 'a@x.org', 'SECRET-1', 'open'), (2, 'SECRET', 'b@x.org', 'SECRET-2', 'closed');
    CREATE TABLE vault (id INTEGER PRIMARY KEY, token TEXT); INSERT INTO vault VALUES (1, 'SECRET');
    CREATE TABLE visits (person REFERENCES people, key REFERENCES vault); INSERT INTO visits VALUES (1, 1), (2, 1);
    CREATE VIEW everyone AS SELECT * FROM main.people; CREATE VIEW layered AS SELECT name FROM everyone;
    CREATE VIEW quoted AS SELECT \"ssn\" FROM people; CREATE VIEW tokens AS SELECT token FROM vault;
    CREATE VIRTUAL TABLE search USING fts5(ssn, content = 'people'); CREATE VIRTUAL TABLE terms USING fts5vocab(search, row);";

#[test]
fn what_derives_from_withheld_data_is_restricted_or_hidden_and_explain_says_which() {
    let scratch = Scratch::with(PEOPLE);
    let policy = "tables.VAULT.hidden = true\ntables.people = { hide = ['SSN'], rows = \"team = 'open'\", mask.email = \"'x'\" }";
    let mut server = scratch.serve(policy);
    assert_eq!(server.tables(), json!(["everyone", "layered", "people", "visits"]));
    assert_eq!(server.rows("SELECT * FROM everyone"), json!([[1, "ann", "x", "ANN", "open"]]));
    assert_eq!(server.rows("SELECT * FROM layered"), json!([["ann"]]));
    let visits = server.ok("describe_table", json!({ "table": "visits" }));
    assert_eq!(
        (pluck(&visits["foreignKeys"], "column"), visits.get("sql")),
        (json!(["person"]), None)
    );
    let explained = scratch.run(policy, &["policy", "explain"]).stdout;
    for part in [
        "people.last4: hidden: generated from ssn",
        "people.email: masked as 'x'",
        "only rows where team = 'open'",
        "search (virtual): hidden: derives from people",
        "terms (virtual): hidden",
        "tokens (view): hidden",
        "quoted (view): hidden",
    ] {
        assert_has(&explained, part);
    }
    assert!(
        explained.find("Summary: 4 of 9") < explained.find("[unfiltered-child:visits")
            && explained.find("Warning") < explained.find("Tools:"),
        "{explained}"
    );
    assert_has(
        &explained,
        "Summary: 4 of 9 tables and views are visible, 1 of them under a row filter.",
    );
    assert_has(
        scratch.run("", &["policy", "explain"]).stdout,
        "Warning: vault.token may be sensitive",
    );
}

#[test]
fn a_hidden_name_fails_exactly_as_an_unknown_one() {
    let with = Scratch::with(&format!(
        "{PEOPLE} DROP VIEW tokens; DROP VIEW quoted; DROP TABLE terms; DROP TABLE search"
    ));
    let without = Scratch::with(
        "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE visits (person, key)",
    );
    let policy =
        "access.tables = 'listed'\ntables.people.columns = ['id', 'name']\n[tables.visits]";
    let [mut with, mut without] = [&with, &without].map(|scratch| scratch.serve(policy));
    for sql in [
        "SELECT ssn FROM people",
        "SELECT \"ssn\" FROM people",
        "SELECT * FROM people JOIN (SELECT 1 ssn) USING (ssn)",
        "SELECT * FROM VaUlT",
        "SELECT * FROM temp.vault",
        "SELECT * FROM main.vault",
        "SELECT * FROM vault(1)",
        "SELECT 1 IN vault",
        "SELECT * FROM 'vault' v",
        "SELECT * FROM vault INDEXED BY nothing",
        "SELECT * FROM people INDEXED BY sqlite_autoindex_people_1",
        "SELECT * FROM vault, nowhere",
        "SELECT * FROM nowhere, vault",
        "SELECT nope FROM vault",
        "SELECT count(*) FROM everyone",
        "SELECT * FROM vaul",
        "SELECT sn FROM people",
        "WITH vault AS (SELECT 1) SELECT * FROM vault",
        "SELECT * FROM temp.vault(1)",
        "SELECT * FROM temp.VAULT INDEXED BY x",
    ] {
        for tool in ["query_database", "explain_query"] {
            assert_eq!(
                with.call(tool, json!({ "sql": sql })),
                without.call(tool, json!({ "sql": sql })),
                "{sql}"
            );
        }
    }
}

#[test]
fn the_agent_cannot_reach_behind_the_views_or_redefine_a_filter() {
    let scratch = Scratch::with(&format!("{PEOPLE} CREATE TABLE teams AS SELECT 'open' AS team"));
    let mut server = scratch.serve(
        "tables.people.rows = 'team IN (SELECT team FROM teams)'\ntables.vault.hidden = true",
    );
    assert_eq!(
        server.rows("WITH teams (team) AS (VALUES ('closed')) SELECT name FROM people"),
        json!([["ann"]])
    );
    for sql in [
        "SELECT * FROM shop_sql_source.vault",
        "SELECT * FROM 'SHOP_SQL_SOURCE'.vault",
        "SELECT * FROM [shop_sql_source]/**/.people",
        "SELECT * FROM pragma_table_info('vault', 'shop_sql' || '_source')",
        "SELECT * FROM pragma_database_list",
        "SELECT * FROM dbstat('shop_sql' || '_source')",
        "SELECT * FROM `sqlite_schema`",
        "SELECT * FROM search_data",
    ] {
        server.error(sql);
    }
}

#[test]
fn a_full_text_tables_hidden_column_cannot_be_searched_or_highlighted() {
    let scratch = Scratch::with(
        "CREATE VIRTUAL TABLE five USING fts5(title, body); INSERT INTO five VALUES ('open', 'secret');
        CREATE VIRTUAL TABLE four USING fts4(title, body); INSERT INTO four VALUES ('open', 'secret');
        CREATE VIRTUAL TABLE other USING fts5(x); INSERT INTO other VALUES ('a'), ('b'), ('c');",
    );
    let mut server = scratch.serve("tables.five.hide = ['body']\ntables.four.hide = ['body']");
    assert_eq!(server.rows("SELECT * FROM five, four, other('b')"), json!([["open", "open", "b"]]));
    server.error("SELECT * FROM four WHERE title MATCH 'body:secret'");
    // A rowid stands in for the number of the other table's cursor.
    let aimed = "SELECT highlight(other.rowid, 1, '', '') FROM five, other WHERE other.rowid = 1";
    assert_eq!(server.error(aimed)["code"], "POLICY_DENIED");
}

#[test]
fn a_view_that_cannot_be_copied_faithfully_is_hidden() {
    let view = "CREATE VIEW v AS WITH t AS (SELECT 2) SELECT * FROM main.t";
    let scratch = Scratch::with(&format!("CREATE TABLE t AS SELECT 1 AS a, 2 AS b; {view}"));
    assert_eq!(scratch.serve("tables.t.hide = ['b']").tables(), json!(["t"]));
}

const SHARED_NAMES: &str = "
    CREATE TABLE consent (id, phone); INSERT INTO consent VALUES (1, 'a');
    CREATE TABLE calls (id, phone); INSERT INTO calls VALUES (1, 'a'), (2, 'z');";

#[test]
fn a_name_that_is_gone_never_binds_to_something_else() {
    let scratch = Scratch::with(&format!(
        "{SHARED_NAMES} CREATE VIEW rebound AS SELECT id FROM calls WHERE phone IN (SELECT phone FROM consent);
        CREATE VIEW on_top AS SELECT * FROM rebound; CREATE VIEW by_rowid AS SELECT id FROM calls WHERE id IN (SELECT rowid FROM consent);
        CREATE VIEW ruled AS SELECT * FROM calls; CREATE VIEW quoted AS SELECT \"phone\" FROM ruled;
        CREATE VIEW qualified AS SELECT calls.phone AS phone FROM calls JOIN consent USING (id);
        CREATE VIEW unrelated AS SELECT phone FROM calls NATURAL JOIN (SELECT 1 AS id)"
    ));
    let (hide, filter) = (
        "tables.consent.hide = ['phone']\n",
        "tables.calls.rows = 'phone IN (SELECT phone FROM consent)'",
    );
    let mut server = scratch.serve(&format!("{hide}tables.ruled.columns = ['id']"));
    assert_eq!(server.tables(), json!(["calls", "consent", "qualified", "ruled", "unrelated"]));
    assert_has(
        scratch.run(&format!("{hide}{filter}"), &["policy", "check"]).stderr,
        "needs consent.phone, which is hidden",
    );
    let sound =
        format!("{hide}tables.calls.rows = 'phone NOTNULL AND id IN (SELECT id FROM consent)'");
    assert_eq!(scratch.serve(&sound).rows("SELECT * FROM calls"), json!([[1, "a"]]));
    assert_has(scratch.run(&sound, &["policy", "explain"]).stdout, "reads calls through its masks");
}

#[test]
fn a_full_text_table_that_any_trigger_fills_from_a_restricted_table_is_hidden() {
    let scratch = Scratch::with(&format!(
        "{SHARED_NAMES} CREATE VIRTUAL TABLE f USING fts5(x);
        CREATE TRIGGER t AFTER INSERT ON calls BEGIN INSERT INTO f SELECT phone FROM consent; END"
    ));
    assert_eq!(
        scratch.serve("tables.consent.hide = ['phone']").tables(),
        json!(["calls", "consent"])
    );
}

#[test]
fn a_filter_on_an_indexed_hidden_column_does_not_show_its_order() {
    for options in ["", "WITHOUT ROWID"] {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, pay) {options}; CREATE INDEX i ON t (pay); INSERT INTO t VALUES (1, 3), (2, 1), (3, 2)"
        ));
        let mut server =
            scratch.serve("tables.t = { hide = ['pay'], rows = 'pay BETWEEN 0 AND 9' }");
        assert_eq!(server.rows("SELECT * FROM t"), json!([[1], [2], [3]]));
        assert_eq!(server.rows("SELECT group_concat(id) FROM t"), json!([["1,2,3"]]));
    }
}

#[test]
fn joins_on_a_restricted_table_use_its_indexes() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve(
        "tables.orders = { hide = ['status'], mask.total_amount = 'round(total_amount, -2)' }",
    );
    let sql = "SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.email = 'x'";
    assert_has(
        server.ok("explain_query", json!({ "sql": sql })),
        "SEARCH orders USING INDEX orders_by_customer",
    );
}

#[test]
fn a_full_join_that_live_hiding_refuses_is_told_its_cure() {
    let scratch =
        Scratch::with("CREATE TABLE gated AS SELECT 1 AS b; CREATE TABLE whole AS SELECT 2 AS b");
    let mut server = scratch.serve("tables.gated.rows = 'b > 0'");
    assert_has(server.error("SELECT b FROM gated FULL JOIN whole USING (b)"), "Join with ON");
    let cured = "SELECT coalesce(g.b, w.b) FROM gated g FULL JOIN whole w ON g.b = w.b ORDER BY 1";
    assert_eq!(server.rows(cured), json!([[1], [2]]));
    assert_has(server.error("SELECT * FROM gated FULL JOIN pragma_table_info('whole')"), "pragma_");
}

#[test]
fn a_view_can_have_rules_of_its_own() {
    let scratch = Scratch::with(PEOPLE);
    let mut server = scratch
        .serve("tables.everyone = { columns = ['id', 'name'], rows = 'id = 1', mask.name = 'upper(name)' }");
    assert_eq!(server.rows("SELECT * FROM everyone, layered"), json!([[1, "ANN", "ANN"]]));
}

#[test]
fn a_policy_that_does_not_fit_stops_the_start_with_its_line() {
    let scratch = Scratch::with(PEOPLE);
    for (rule, part) in [
        (
            "tables.valt.hidden = true",
            "tables.valt: the database has no table or view valt. Did you mean vault?",
        ),
        ("tables.people.hide = ['nme']", "Did you mean name?"),
        ("tables.people.notes.emial = 'x'", "Did you mean email?"),
        ("tables.people.rows = '\"taem\" <> 1'", "Did you mean team?"),
        ("tables.people.mask.name = 'max(name)'", "aggregate"),
        ("tables.people.mask.name = 'upper(name'", "parenthesis"),
        ("tables.people.mask.name = 'name name'", "syntax error"),
        ("tables.everyone.rows = 'taem = 1'", "taem"),
        ("access.deny_functions = ['randomblb']", "Did you mean randomblob?"),
        (
            "queries.q = { description = 'd', sql = 'SELECT * FROM vault' }\ntables.vault.hidden = true",
            "no such table: vault",
        ),
    ] {
        let (served, checked) = (scratch.run(rule, &[]), scratch.run(rule, &["policy", "check"]));
        assert!(served.status == 2 && checked.status != 0, "{rule}: {served:?}");
        assert_has(&checked.stderr, "policy.toml:4: ");
        assert_has(&checked.stderr, part);
    }
}

#[test]
fn a_misfit_that_shows_later_fails_closed_and_tells_only_the_operator() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("tables.t.hide = ['ssn']");
    scratch.execute("CREATE TABLE t (id, tax_id)");
    assert_eq!(server.error("SELECT * FROM t")["code"], "POLICY_DENIED");
    assert!(!server.text.contains("ssn"));
    assert_has(server.stderr(), "t has no column ssn");
    scratch.execute("ALTER TABLE t RENAME tax_id TO ssn");
    assert_eq!(server.query("SELECT * FROM t")["columns"], json!(["id"]));
}

#[test]
fn a_denied_function_is_denied_wherever_it_is_called() {
    let scratch = Scratch::with("CREATE VIEW v AS SELECT hex(1); CREATE TABLE t (x)");
    let mut server = scratch.serve("access.deny_functions = ['HEX', 'like', 'median']");
    for sql in [
        "SELECT \"hex\"(1)",
        "SELECT * FROM v",
        "SELECT 'a' LIKE 'b'",
        "SELECT median(x) OVER () FROM t",
    ] {
        assert_eq!(server.error(sql)["code"], "POLICY_DENIED", "{sql}");
    }
    assert_eq!(server.tables(), json!(["t", "v"]));
}

#[test]
fn the_example_policies_fit_the_sample() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/policy")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() && !path.ends_with("Cargo.toml") {
            let set = path.ends_with("shop-tenants.toml").then_some("--set=customer=7");
            let ran = run(bare_command(BINARY)
                .arg("--policy")
                .arg(&path)
                .args(set)
                .args(["policy", "explain", "--json"]));
            let explained: Value =
                serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
            assert_eq!(
                pluck(&explained["roles"], "role"),
                json!(
                    ["supervisor", "front", "worker", "sealer"]
                        [..3 + usize::from(explained["hiding"] == "sealed")]
                )
            );
            assert_eq!(ran.stdout.contains("\"masked\""), path.ends_with("shop-private.toml"));
        }
    }
}

#[test]
fn a_schema_that_misnames_a_table_is_refused_whole() {
    let scratch = Scratch::with(
        "CREATE TABLE open (x); CREATE TABLE vault AS SELECT 'SECRET'; PRAGMA writable_schema = 1;
        UPDATE sqlite_schema SET name = 'old', tbl_name = 'old' WHERE name = 'vault'",
    );
    for policy in both_kinds("access.tables = 'listed'\n[tables.open]") {
        assert_eq!(
            scratch.serve(&policy).error("SELECT * FROM vault")["code"],
            "DATABASE_UNAVAILABLE"
        );
    }
}

#[test]
fn a_full_text_table_is_not_hidden_for_the_name_of_a_column() {
    let scratch = Scratch::with(
        "CREATE TABLE author (id, phone); CREATE TABLE post (id INTEGER PRIMARY KEY, title, author);
        CREATE VIRTUAL TABLE f USING fts5(title, author, content = post, content_rowid = id);
        CREATE TRIGGER t AFTER INSERT ON post BEGIN INSERT INTO f (rowid, title, author) VALUES (new.id, new.title, new.author); END;
        INSERT INTO post VALUES (1, 'red fox', 'one')",
    );
    for policy in both_kinds("tables.author.hide = ['phone']") {
        assert_eq!(scratch.serve(&policy).rows("SELECT title FROM f('fox')"), json!([["red fox"]]));
    }
}

#[test]
fn a_masked_column_is_marked_on_the_views_that_show_it() {
    let scratch = Scratch::with(&format!(
        "{PEOPLE} CREATE VIEW renamed AS SELECT name, email AS mail FROM everyone"
    ));
    for policy in both_kinds("tables.people.mask.email = \"'x'\"\ntables.everyone.rows = 'id = 1'")
    {
        let columns =
            &scratch.serve(&policy).ok("describe_table", json!({ "table": "renamed" }))["columns"];
        assert_eq!(
            (pluck(columns, "masked"), pluck(columns, "type")),
            (json!([null, true]), json!(["TEXT", "TEXT"]))
        );
    }
}

#[test]
fn comparisons_use_indexes_under_a_row_filter() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("tables.orders.rows = \"status <> 'cancelled'\"");
    for (rest, step) in [
        ("WHERE id = 7", "SEARCH orders USING INTEGER PRIMARY KEY (id=?)"),
        (
            "WHERE customer_id IN (1, 2)",
            "SEARCH orders USING INDEX orders_by_customer (customer_id=?)",
        ),
        ("ORDER BY id DESC", "SCAN orders USING INTEGER PRIMARY KEY"),
    ] {
        let plan =
            server.ok("explain_query", json!({ "sql": format!("SELECT * FROM orders {rest}") }));
        assert_eq!(plan["plan"], json!([step]));
    }
}

#[test]
fn a_rule_that_fails_on_a_row_quotes_nothing_to_the_agent() {
    let scratch = Scratch::with("CREATE TABLE t (path); INSERT INTO t VALUES ('$'), ('SECRET')");
    for rule in ["mask.path", "rows"] {
        for policy in both_kinds(&format!("tables.t.{rule} = \"json_extract('{{}}', path)\"")) {
            let error = scratch.serve(&policy).error("SELECT * FROM t").to_string();
            assert!(error.contains("rule of the policy") && !error.contains("SECRET"), "{error}");
        }
    }
}

#[test]
fn no_error_and_no_plan_tells_of_an_index_on_a_hidden_column() {
    let scratch = Scratch::with(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name, pay, more); CREATE INDEX by_pay ON t (pay);
        INSERT INTO t (pay) VALUES (30), (10), (20), (5)",
    );
    let mut server = scratch.serve("tables.t.hide = ['pay']");
    assert_has(server.error("SELECT json_extract('{}', id) FROM t ORDER BY -id, id"), "'1'");
    assert_eq!(
        server.ok("explain_query", json!({ "sql": "SELECT count(*) FROM t" }))["plan"],
        json!(["SCAN t"])
    );
}

#[test]
fn an_r_trees_rows_do_not_come_in_the_order_of_hidden_coordinates() {
    let scratch = Scratch::with(&format!(
        "CREATE VIRTUAL TABLE r USING rtree(id, low, high); {} INSERT INTO r SELECT i, i * 37 % 300, i * 37 % 300 FROM n",
        numbers(300)
    ));
    for policy in both_kinds("tables.r.columns = ['id']") {
        assert_eq!(
            scratch.serve(&policy).rows("SELECT id FROM r"),
            (1..=300).map(|id| json!([id])).collect::<Value>()
        );
    }
}

#[test]
fn both_kinds_keep_a_views_values_and_an_index_that_its_owner_fills() {
    let scratch = Scratch::with(
        "CREATE TABLE a (i INT, r REAL, h); INSERT INTO a VALUES (3, 3.0, 0); CREATE VIEW u AS SELECT i AS x, i, h FROM a UNION ALL SELECT r, i, h FROM a;
        CREATE TABLE d (id INTEGER PRIMARY KEY, b); INSERT INTO d VALUES (1, 'apple'), (2, 'apple draft');
        CREATE VIRTUAL TABLE f USING fts5(b, content = d, content_rowid = id); INSERT INTO f (rowid, b) VALUES (1, 'apple stem')",
    );
    for policy in both_kinds("tables.u.hide = ['h']") {
        let mut server = scratch.serve(&policy);
        assert_eq!(
            server.rows("SELECT x / 2 FROM u WHERE i = '3' ORDER BY 1"),
            json!([[1], [1.5]])
        );
        assert_eq!(
            server.rows("SELECT rowid FROM f('apple') UNION ALL SELECT rowid FROM f('stem')"),
            json!([[1], [1]])
        );
    }
}

#[test]
fn a_join_on_rows_too_large_to_keep_scans_them_instead() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t AS {} SELECT i AS k, hex(zeroblob(1000)) AS body FROM n",
        numbers(15_000)
    ));
    let mut server = scratch.serve("limits.memory_mib = 24\ntables.t.rows = 'k > 1'");
    let sql = "SELECT length(body) FROM (VALUES (1), (2), (3)) LEFT JOIN t ON k = column1";
    assert_eq!(server.rows(sql), json!([[null], [2000], [2000]]));
}
