//! Several databases in one server.

use std::{fs, path::PathBuf};

use crate::support::*;

const CRM: &str = "PRAGMA journal_mode = WAL; CREATE TABLE people (id INTEGER PRIMARY KEY, segment TEXT, phone TEXT, seen);
    INSERT INTO people VALUES (1, 'gold', 'SECRET', 1773500966000); CREATE TABLE calls (person_id REFERENCES people (id));
    CREATE VIEW gold AS SELECT id FROM main.people WHERE segment = 'gold'";
const JOIN: &str = "SELECT segment, c.id FROM customers c JOIN crm.people p ON p.id = c.id";
const TOOLS: &str =
    "access.tools = ['summarize_database', 'list_tables', 'describe_table', 'get_database_schema',
    'query_database', 'explain_query', 'profile_table', 'search_values']\n";
const SEALED: &str =
    "access.hiding = 'sealed'\n[databases.crm]\npath = 'crm.db'\ntables.people.hide = ['phone']\n";
const OPEN: &str = "[databases.crm]\npath = 'crm.db'\n";

/// In another folder than the first database.
fn add(scratch: &Scratch, name: &str, script: &str) -> PathBuf {
    let path = scratch.root.join(name);
    connect(&path).execute_batch(script).unwrap();
    path
}

fn shop_and_crm() -> (Scratch, PathBuf) {
    let scratch = Scratch::shop();
    let crm = add(&scratch, "crm.db", CRM);
    (scratch, crm)
}

#[test]
fn every_tool_knows_them_and_a_join_sees_each_commit() {
    for policy in [OPEN, SEALED] {
        let (scratch, crm) = shop_and_crm();
        let mut server = scratch.serve(&format!("{TOOLS}{policy}"));
        assert_eq!(server.rows(JOIN), json!([["gold", 1]]));
        assert_eq!(server.rows("SELECT count(*) FROM crm.gold"), json!([[1]]));
        assert_eq!(
            server.rows("SELECT count(*) FROM crm.gold JOIN customers USING (id)"),
            json!([[1]])
        );
        let listed = server.ok("list_tables", json!({}));
        assert_eq!(listed["tables"][6], json!({ "name": "people", "database": "crm" }));
        assert_eq!(
            pluck(&server.ok("list_tables", json!({ "database": "CRM" }))["tables"], "name"),
            json!(["calls", "gold", "people"])
        );
        assert_has(server.call("list_tables", json!({ "database": "crn" })), "Did you mean crm");
        let summary = server.ok("summarize_database", json!({}));
        assert_eq!(
            (&summary["totalTables"], &summary["tables"][4]),
            (&json!(7), &json!("crm.calls (0 rows): person_id -> crm.people.id"))
        );
        assert_has(
            &server.ok("get_database_schema", json!({}))["relationships"],
            "crm.calls.person_id -> crm.people.id",
        );
        let found = server.ok("search_values", json!({ "text": "GOLD" }));
        assert_eq!(
            (&found["matches"][0]["database"], &found["complete"]),
            (&json!("crm"), &json!(true))
        );
        for (tool, table) in
            [("describe_table", "crm.people"), ("profile_table", "\"crm\".[people]")]
        {
            assert_eq!(server.ok(tool, json!({ "table": table }))["database"], "crm");
        }
        assert_has(server.ok("explain_query", json!({ "sql": JOIN })), "SEARCH");
        assert_has(
            &server.query("SELECT date(seen) FROM crm.people, products")["warnings"],
            "uses crm.people.seen as it is stored",
        );
        let owner = connect(&crm);
        for segment in ["silver", "tin"] {
            owner.execute("UPDATE people SET segment = ?", [segment]).unwrap();
            assert_eq!(server.rows(JOIN), json!([[segment, 1]]));
        }
        // No lock outlives a call.
        assert_eq!(direct(&owner, "PRAGMA wal_checkpoint(TRUNCATE)"), json!([[0, 0, 0]]));
    }
}

#[test]
fn a_hint_looks_in_the_other_databases() {
    let (scratch, _) = shop_and_crm();
    let mut server = scratch.serve(SEALED);
    for (sql, part) in [
        ("SELECT * FROM people", "Did you mean crm.people?"),
        ("SELECT * FROM crm.gold, people", "Did you mean crm.people?"),
        ("SELECT * FROM orders, crm.peple", "Did you mean crm.people?"),
        ("SELECT * FROM crm.orders", "Did you mean orders?"),
        ("SELECT * FROM erp.items", "The databases are: main, crm."),
        ("SELECT p.phone FROM products, crm.people p", "Columns of crm.people: id, segment, seen."),
        ("SELECT * FROM orders, crm.pragma_table_info('people')", "as the last argument"),
        ("ATTACH 'x' AS y", "--attach"),
    ] {
        assert_has(&server.error(sql)["hint"], part);
    }
    assert_has(server.call("describe_table", json!({ "table": "people" })), "crm.people");
}

#[test]
fn one_that_is_missing_locked_or_damaged_spoils_no_other() {
    let (scratch, _) = shop_and_crm();
    fs::write(scratch.root.join("bad.db"), [7; 4096]).unwrap();
    let owner = connect(&add(&scratch, "busy.db", "CREATE TABLE t (x)"));
    owner.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let attach = ["crm.db", "bad.db", "busy.db", "later.db"].map(|name| format!("--attach={name}"));
    let mut server = Server::start(scratch.command("limits.timeout_ms = 3000").args(attach));
    assert_eq!(server.rows(JOIN), json!([["gold", 1]]));
    let listed = server.ok("list_tables", json!({}));
    assert_eq!(listed["tables"].as_array().unwrap().len(), 7);
    assert_has(&listed["warnings"], "bad, busy, later");
    for name in ["bad", "busy", "later"] {
        let error = server.error(&format!("SELECT * FROM orders, {name}.t"));
        assert_eq!(error["code"], "DATABASE_UNAVAILABLE");
        assert_has(&error["message"], &format!("{name}.db: "));
    }
    add(&scratch, "later.db", "CREATE TABLE t AS SELECT 5 AS x");
    fs::remove_file(&scratch.db).unwrap();
    assert_eq!(
        server.rows("SELECT x, id, value FROM later.t, crm.gold, generate_series(1, 1)"),
        json!([[5, 1, 1]])
    );
}

#[test]
fn sixty_four_are_listed_and_searched_in_pages_and_ten_are_joined() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 'needle' AS x");
    let names: Vec<String> = (10..74).map(|n| format!("d{n}")).collect();
    let mut command = scratch.command(&format!("{TOOLS}limits.max_reply_bytes = 1000"));
    for name in &names {
        command.arg("--attach").arg(add(
            &scratch,
            &format!("{name}.db"),
            "CREATE TABLE t AS SELECT 'needle' AS x; CREATE TABLE u (y)",
        ));
    }
    let mut server = Server::start(&mut command);
    for tool in ["list_tables", "summarize_database", "get_database_schema"] {
        let all = server.all_pages(tool, json!({}), "tables");
        let distinct: std::collections::HashSet<String> =
            all.as_array().unwrap().iter().map(Value::to_string).collect();
        assert_eq!((all.as_array().unwrap().len(), distinct.len()), (129, 129), "{tool}");
    }
    let next = json!({ "offset": server.ok("list_tables", json!({}))["nextOffset"] });
    let second_page = server.ok("list_tables", next.clone())["tables"][0].clone();
    fs::rename(&scratch.db, scratch.root.join("away")).unwrap();
    assert_eq!(server.ok("list_tables", next)["tables"][0], second_page);
    fs::rename(scratch.root.join("away"), &scratch.db).unwrap();
    let (mut found, mut offset) = (0, json!(0));
    while !offset.is_null() {
        let page = server.ok("search_values", json!({ "text": "needle", "offset": offset }));
        found += page["matches"].as_array().unwrap().len();
        offset = page["nextOffset"].clone();
    }
    assert_eq!(found, 65);
    let join = |count: usize| format!("SELECT count(*) FROM {}.t", names[..count].join(".t, "));
    assert_eq!(server.rows(&join(10)), json!([[1]]));
    assert_has(server.error(&join(11)), "at most ten");
    let too_many = (0..65).map(|n| format!("--attach=d{n}.db"));
    assert_has(run(scratch.command("").args(too_many)).stderr, "at most 64");
}

#[test]
fn other_encodings_and_other_programs_files_are_joined_rightly_or_not_at_all() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 1 AS id");
    add(&scratch, "wide.db", "PRAGMA encoding = 'UTF-16le'; CREATE TABLE t AS SELECT 'é' AS x");
    add(
        &scratch,
        "my fork.db",
        "PRAGMA journal_mode = WAL; CREATE TABLE docs (id INTEGER PRIMARY KEY, e, body); INSERT INTO docs VALUES (1, 0, 0), (2, 0, 0);
        CREATE INDEX di ON docs (e) WHERE 0; PRAGMA writable_schema = 1;
        UPDATE sqlite_schema SET sql = 'CREATE INDEX di ON docs (libsql_vector_idx(e))' WHERE name = 'di'",
    );
    let mut server =
        Server::start(scratch.command("").args(["--attach", "wide.db", "--attach", "my fork.db"]));
    assert_eq!(server.rows("SELECT x FROM wide.t"), json!([["é"]]));
    assert_has(server.error("SELECT * FROM t, wide.t"), "another text encoding");
    assert_eq!(server.rows("SELECT (SELECT count(*) FROM \"my fork\".docs) FROM t"), json!([[2]]));
    assert_eq!(server.ok("describe_table", json!({ "table": "my fork.docs" }))["rowCount"], 2);
}

#[test]
fn bad_input_stops_the_start_and_names_the_cure() {
    let (scratch, crm) = shop_and_crm();
    fs::hard_link(&crm, scratch.root.join("twin.db")).unwrap();
    for (policy, words, part) in [
        ("", "--attach main=crm.db", "reserved"),
        ("", "--attach Unrestricted=crm.db", "NAME="),
        ("", "--attach crm.db --attach CRM=other.db", "is taken"),
        ("", "--db crm.db", "--attach"),
        ("", "--attach data", "is a folder"),
        ("", "--attach crm.db --attach twin.db", "one file"),
        ("", "--attach log=data/test.db-wal", "side file"),
        ("", "--attach crm.db --audit-log crm.db-shm", "side file"),
        ("tables.orders.hidden = true", "--attach crm.db", "[databases.NAME]"),
        (OPEN, "--attach other.db", "[databases.NAME]"),
        (&format!("{OPEN}tables.people.hidden = true"), "", "only when sealed"),
        (
            &format!("{SEALED}tables.peple.hidden = true"),
            "",
            "policy.toml:7: databases.crm.tables.peple",
        ),
        (&format!("{OPEN}tables.people = ['phone']"), "", "not a list"),
        (
            &format!("{OPEN}[queries.q]\ndescription = 'd'\nsql = 'SELECT nope FROM crm.people'"),
            "",
            "queries.q.sql",
        ),
    ] {
        let ran = run(scratch.command(policy).args(words.split_whitespace()));
        assert!(ran.status == 2 && ran.stderr.contains(part), "{policy} {words}: {ran:?}");
    }
}

#[test]
fn a_file_that_gets_a_second_name_is_unavailable_under_both() {
    let (scratch, crm) = shop_and_crm();
    let mut server = scratch.serve(&format!("{SEALED}[databases.spare]\npath = 'spare.db'"));
    assert_eq!(server.rows(JOIN), json!([["gold", 1]]));
    fs::hard_link(&crm, scratch.root.join("spare.db")).unwrap();
    for sql in ["SELECT * FROM spare.people", JOIN] {
        assert_has(server.error(sql), "another database");
    }
    fs::remove_file(scratch.root.join("spare.db")).unwrap();
    std::os::unix::fs::symlink(&crm, scratch.root.join("spare.db")).unwrap();
    assert_eq!(server.error("SELECT * FROM spare.people")["code"], "DATABASE_UNAVAILABLE");
    assert_eq!(server.rows("SELECT count(*) FROM orders"), json!([[750]]));
}

#[test]
fn the_reviewer_s_commands_and_the_log_cover_each() {
    let (scratch, _) = shop_and_crm();
    let named = format!(
        "[queries.q]\ndescription = 'd'\nsql = '{JOIN}'\n[[tests]]\nname = 'n'\nsql = '{JOIN}'\nrows = [['gold', 1]]"
    );
    let policy = format!("{SEALED}{named}");
    let printed = |policy: &str, words: &str| {
        scratch.run(policy, &words.split(' ').collect::<Vec<_>>()).stdout
    };
    assert_has(printed(&policy, "policy check"), "1 of 1 tests passed");
    let explained = printed(&policy, "policy explain");
    assert!(
        explained.contains("crm.people.phone: hidden") && explained.contains("; read-only, under"),
        "{explained}"
    );
    assert_has(printed(OPEN, "policy check"), "sensitive-column:crm.people.phone");
    assert_has(printed(OPEN, "verify"), "Real query (database crm): works");
    assert_has(scratch.run("", &["--attach", "gone.db", "schema"]).stderr, "unavailable: gone");
    assert_has(printed(OPEN, "schema"), "crm.people (1 row)");
    assert_has(
        printed(OPEN, "schema --format mermaid"),
        "\"crm#46;people\" |o--o{ \"crm#46;calls\"",
    );
    for (old, new, part) in [("", OPEN, "gains the database"), (SEALED, OPEN, "`crm.people.phone`")]
    {
        fs::write(scratch.root.join("old.toml"), completed(old)).unwrap();
        let compared = printed(new, "policy diff old.toml");
        assert!(compared.contains("WIDENS") && compared.contains(part), "{compared}");
    }
    let export =
        scratch.command(&policy).args(["policy", "export", "--database", "crm"]).output().unwrap();
    let export = String::from_utf8_lossy(&export.stdout);
    assert!(export.contains("segment") && !export.contains("SECRET") && !export.contains("orders"));

    fs::write(scratch.root.join("new.toml"), printed("", "--attach crm.db policy init")).unwrap();
    let check = "--db data/test.db --policy new.toml policy check --strict".split(' ');
    assert_has(run(bare_command(BINARY).current_dir(&scratch.root).args(check)).stdout, "as crm\n");

    let mut server = Server::start(scratch.command(&policy).args(["--audit-log", "log"]));
    assert_eq!(server.ok("q", json!({}))["rows"], json!([["gold", 1]]));
    assert_has(
        fs::read_to_string(scratch.root.join("log")).unwrap(),
        r#""tables":["crm.people","customers"]"#,
    );
}

#[test]
fn attachments_add_up_on_both_sides_of_the_command() {
    let (scratch, _) = shop_and_crm();
    connect(&scratch.root.join("other.db"))
        .execute_batch("CREATE TABLE t AS SELECT 5 AS x")
        .unwrap();
    let sql = "SELECT DISTINCT x FROM crm.people, other.t";
    assert_eq!(
        scratch
            .run("", &["--attach=crm.db", "query", sql, "--format=csv", "--attach=other.db"])
            .stdout,
        "x\n5\n"
    );
}

#[test]
fn only_a_server_with_several_speaks_of_databases() {
    let (scratch, _) = shop_and_crm();
    for (policy, several) in [("", false), (OPEN, true)] {
        let mut server = Server::without_handshake(&mut scratch.command(policy));
        assert_eq!(server.handshake()["instructions"].to_string().contains("crm.table"), several);
        assert_eq!(
            server.request("tools/list", json!({})).to_string().contains("this database's"),
            several
        );
    }
}
