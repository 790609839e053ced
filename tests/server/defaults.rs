//! What a user gets without choosing anything.

use std::{
    fs,
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    process::Stdio,
};

use crate::support::*;

const PEOPLE: &str = "CREATE TABLE people (id INTEGER PRIMARY KEY, name, pin); INSERT INTO people VALUES (1, 'one', 'SECRET');";
const HIDE_PIN: &str = "tables.people.hide = ['pin']\n";

/// Each kind of policy, with nothing added by the tests.
fn as_written(rules: &str) -> [String; 3] {
    ["version = 1\n", "version = 2\n", "version = 2\naccess.hiding = 'live'\n"]
        .map(|head| format!("{head}{rules}"))
}

fn under_ulimit(scratch: &Scratch, limit: &str, words: &str) -> Ran {
    let script = format!("ulimit {limit}; exec {BINARY} --db data/test.db {words}");
    run(bare_command("sh").args(["-c", &script]).current_dir(&scratch.root))
}

#[test]
fn a_table_that_is_added_later_stays_hidden_under_a_policy_that_withholds() {
    for policy in as_written(HIDE_PIN) {
        let scratch = Scratch::with(&format!("{PEOPLE} CREATE TABLE other (x)"));
        let mut server = scratch.serve(&policy);
        scratch.execute("CREATE TABLE people_history AS SELECT * FROM people");
        assert_eq!(server.tables(), json!(["people"]));
        assert_eq!(
            server.error("SELECT * FROM people_history")["message"],
            "no such table: people_history"
        );
        assert_eq!(server.stderr().matches("left out").count(), 1, "{}", server.stderr());
        assert_has(scratch.run(&policy, &["policy", "check"]).stdout, "2 tables are left out");
        assert_eq!(
            scratch
                .serve(&format!("{policy}access.tables = 'all'"))
                .tables()
                .as_array()
                .unwrap()
                .len(),
            3
        );
    }
}

#[test]
fn a_policy_shows_the_tables_that_it_names_and_those_that_they_need() {
    let scratch = Scratch::with(&format!(
        "{PEOPLE} CREATE TABLE in_rule (id); CREATE TABLE real_only (id); CREATE TABLE in_view (x); CREATE TABLE deep (x);
         CREATE VIEW inner_view AS SELECT x FROM deep; CREATE VIEW outer_view AS SELECT x FROM main.inner_view;
         CREATE TABLE shadowed (x); CREATE TABLE tested (x); CREATE TABLE behind_hidden (x); CREATE VIEW gone AS SELECT x FROM behind_hidden;
         CREATE TABLE notes (body); CREATE VIRTUAL TABLE search USING fts5(body, content = notes);
         CREATE TRIGGER log AFTER UPDATE ON people BEGIN INSERT INTO other_search VALUES (1); INSERT INTO tested VALUES (old.pin); END;
         CREATE VIRTUAL TABLE other_search USING fts5(body)"
    ));
    let rules =
        "tables.people.rows = 'id IN (SELECT id FROM in_rule UNION SELECT id FROM unrestricted.real_only)'
        tables.gone.hidden = true
        tables.other_search = {}
        views.v.sql = 'WITH shadowed AS (SELECT x FROM in_view) SELECT x FROM shadowed'
        queries.q = { description = 'd', sql = 'SELECT * FROM outer_view, search' }
        tests = [{ name = 't', sql = 'SELECT * FROM tested', error = 'SQL_ERROR' }]";
    for policy in as_written(rules) {
        let shown = [
            "deep",
            "in_rule",
            "in_view",
            "inner_view",
            "notes",
            "outer_view",
            "people",
            "search",
            "v",
        ];
        assert_eq!(scratch.serve(&policy).tables(), json!(shown));
    }
}

#[test]
fn a_rule_in_one_database_closes_the_others_too() {
    let scratch = Scratch::with(PEOPLE);
    connect(&scratch.root.join("crm.db"))
        .execute_batch("CREATE TABLE leads (x); CREATE TABLE people (pin)")
        .unwrap();
    let rules = "databases.crm.path = 'crm.db'\nqueries.q = { description = 'd', sql = 'SELECT x FROM crm.leads, people' }";
    let mut server = scratch.serve(&format!("version = 2\n{HIDE_PIN}{rules}"));
    assert_eq!(server.tables(), json!(["people", "leads"]));
    assert_has(server.stderr(), "1 table of crm is left out");
}

#[test]
fn removing_the_last_rule_widens() {
    let scratch = Scratch::with(PEOPLE);
    fs::write(scratch.root.join("old.toml"), "version = 2\ntables.people.rows = '1'").unwrap();
    let ran = scratch.run("version = 2", &["policy", "diff", "old.toml"]);
    assert_has(ran.stdout, "`access.tables`: It was \"named\", and is now \"all\". Every table");
}

#[test]
fn accepting_a_finding_that_does_not_exist_fails_only_a_strict_check() {
    let scratch = Scratch::with(PEOPLE);
    let policy = "version = 1\ntables.people.columns = ['id']\nreview.accept.'ordered-by-hidden-key:people' = 'known'";
    assert_eq!(scratch.run(policy, &["policy", "check"]).status, 0);
    let ran = scratch.run(policy, &["policy", "check", "--strict"]);
    assert_eq!(ran.status, 1);
    assert_has(ran.stdout, "review.accept.\"ordered-by-hidden-key:people\": matches no finding");
}

#[test]
fn no_order_and_no_counter_tells_of_what_is_withheld() {
    let worlds = [
        ("(1, 'b', 1), (2, 'a', 1.0), (3, 'a', 1)", ""),
        ("(3, 'b', 1), (2, 'a', 1.0), (1, 'a', 1)", "CREATE TABLE more (x)"),
    ];
    for table in ["(k INTEGER PRIMARY KEY, name, n)", "(k PRIMARY KEY, name, n) WITHOUT ROWID"] {
        for rule in ["hide = ['k']", "mask.k = '7'"] {
            let rules =
                format!("tables.t.{rule}\nviews.v.sql = 'SELECT name, n FROM unrestricted.t'");
            for policy in as_written(&rules) {
                let [one, other] = worlds.map(|(rows, more)| {
                    let scratch = Scratch::with(&format!("CREATE TABLE t {table}; CREATE INDEX i ON t (name); INSERT INTO t VALUES {rows}; {more}"));
                    let mut server = scratch.serve(&policy);
                    [
                        "SELECT *, total_changes(), changes(), last_insert_rowid() FROM t",
                        "SELECT group_concat(n) FROM t WHERE name = 'a'",
                        "SELECT n FROM t ORDER BY name DESC",
                        "SELECT * FROM t a RIGHT JOIN v b ON a.name > b.name",
                        "SELECT * FROM v",
                    ]
                    .map(|sql| server.rows(sql).to_string())
                });
                assert_eq!(one, other, "{table}\n{policy}");
            }
        }
    }
}

#[test]
fn options_add_up_on_every_side_and_none_replaces_another() {
    let scratch = Scratch::with("CREATE TABLE t (tenant); INSERT INTO t VALUES (1), (2)");
    let policy = "variables.a = { type = 'integer', default = 2 }\nvariables.b.type = 'integer'\ntables.t.rows = 'tenant = :a + :b'";
    let ran = scratch
        .run(policy, &["--set", "a=1", "query", "SELECT * FROM t", "--format=csv", "--set=b=0"]);
    assert_eq!(ran.stdout, "tenant\n1\n");
    assert_has(
        scratch.run(policy, &["--set=a=5", "policy", "--set=b=6", "explain"]).stdout,
        "a = 5\nVariable: b = 6",
    );
    for twice in [
        "--set=b=1",
        "--policy=policy.toml",
        "--db=data/test.db",
        "--audit-log=b",
        "--compat=shop-mcp",
    ] {
        let ran = scratch.run(
            policy,
            &["--set=b=0", "--audit-log=a", "--compat=shop-mcp", "query", "SELECT 1", twice],
        );
        assert_eq!(ran.status, 2, "{twice}");
        assert_has(ran.stderr, twice.split('=').next().unwrap());
    }
    assert_has(run(bare_command(BINARY).args(["--db /srv/shop.db"])).stderr, "two arguments");
}

#[test]
fn a_key_that_others_can_write_is_refused() {
    let scratch = Scratch::with(PEOPLE);
    for mode in [0o620, 0o602] {
        fs::set_permissions(scratch.key("key", &[1; 32]), fs::Permissions::from_mode(mode))
            .unwrap();
        for policy in ["secrets.key_file = 'key'", "audit = { path = 'log', key_file = 'key' }"] {
            assert_has(scratch.run(policy, &["query", "SELECT 1"]).stderr, "can read or write it");
        }
    }
}

#[test]
fn an_export_is_logged_before_its_first_row_and_an_emptied_log_fails() {
    let scratch = Scratch::shop();
    let sql = numbers(90_000_000) + " SELECT i AS exported FROM n";
    let mut export = scratch
        .command("audit.path = 'log'")
        .args(["query", "--all", &sql])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    export.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let log = fs::read_to_string(scratch.root.join("log")).unwrap();
    export.kill().and_then(|()| export.wait()).unwrap();
    let record: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert_eq!((&record["event"], &record["arguments"]["sql"]), (&json!("export"), &json!(sql)));

    assert_eq!(scratch.run("", &["audit", "verify", "log"]).status, 0);
    fs::write(scratch.root.join("log"), "\n").unwrap();
    assert_eq!(scratch.run("", &["audit", "verify", "log"]).status, 1);
}

#[test]
fn no_record_is_glued_to_another_servers_half_line() {
    let scratch = Scratch::shop();
    let (mut server, log) = (scratch.serve("audit.path = 'log'"), scratch.root.join("log"));
    for foreign in ["{\"event\":\"call\",\"ti", "{\"event\":\"whole\"}\n"] {
        fs::File::options().append(true).open(&log).unwrap().write_all(foreign.as_bytes()).unwrap();
        server.query("SELECT 1");
    }
    let log = fs::read_to_string(log).unwrap();
    let parses: Vec<bool> =
        log.lines().map(|line| serde_json::from_str::<Value>(line).is_ok()).collect();
    assert_eq!(parses, [true, false, true, true, true]);
}

#[test]
fn the_summary_names_the_file_on_its_first_page() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("database.description = 'In euros'");
    assert_eq!(
        server.ok("summarize_database", json!({}))["database"],
        json!({ "file": "test.db", "description": "In euros" })
    );
    assert_eq!(server.ok("summarize_database", json!({ "offset": 1 })).get("database"), None);
}

#[test]
fn a_file_of_another_kind_is_named_with_its_cure() {
    let scratch = Scratch::new();
    let utf16: Vec<u8> = "\u{feff}Имя;Цена\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, words) in [
        (&b"id,total\n1,5\n"[..], ".import"),
        (&utf16, ".import"),
        (b"begin,[end]\n1,2\n", ".import"),
        (b"PGDMP\x01\x0e", "pg_restore"),
        (b"\xef\xbb\xbfPRAGMA foreign_keys=OFF;\nBEGIN", "sqlite3 new.db < FILE"),
        (b"\x1f\x8b\x08\0", "gunzip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x93\x02\xfe\x11\x07 salt and pages", "encrypted"),
    ] {
        fs::write(&scratch.db, bytes).unwrap();
        let_files_settle();
        for policy in ["", "version = 2\naccess.tables = 'listed'"] {
            let message = scratch.serve(policy).error("SELECT 1")["message"].to_string();
            assert_has(&message, words);
            assert_eq!(message.contains("encrypted"), words == "encrypted");
        }
    }
}

#[test]
fn a_url_each_failed_attachment_and_a_low_limit_are_named() {
    let scratch = Scratch::shop();
    for url in ["sqlite:///srv/shop.db", "file:shop.db?mode=ro"] {
        assert_has(
            run(bare_command(BINARY).args(["--db", url, "schema"])).stderr,
            "looks like a URL",
        );
    }
    fs::write(scratch.root.join("b.db"), "a,b\n").unwrap();
    let attached = ["--attach=a.db", "--attach=b.db"];
    let listed = scratch.run("", &[&attached[..], &["schema"]].concat()).stderr;
    assert!(listed.contains("does not exist") && listed.contains("looks like CSV"), "{listed}");
    assert_has(
        scratch.run("", &[attached[0], "query", "SELECT * FROM leads"]).stderr,
        "a.db: the file does not exist",
    );

    fs::write(scratch.root.join("sealed.toml"), "version = 2\ntables.orders.rows = '1'").unwrap();
    assert_has(under_ulimit(&scratch, "-n 12", "schema").stderr, "ulimit -n");
    assert_eq!(
        under_ulimit(&scratch, "-n 20", "--policy sealed.toml --audit-log log schema").status,
        0
    );
    for words in ["--policy sealed.toml schema", "--audit-log log2 schema", "schema > out"] {
        assert_has(under_ulimit(&scratch, "-f 0", words).stderr, "ulimit -f");
    }
}

#[test]
fn no_name_in_a_query_makes_the_file_look_damaged() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for forged in [
        "* FROM \"shop_sql_unreadable:database disk image is malformed\"",
        "* FROM shop_sql_unreadable",
        "\"shop_sql_unreadable:x\"()",
    ] {
        let error = server.error(&format!("SELECT {forged}"));
        assert_eq!(error["code"], "SQL_ERROR");
        assert_has(&error["message"], "no such");
    }
}

#[test]
fn line_breaks_are_escaped_and_invisible_text_is_pointed_out() {
    let scratch = Scratch::with(
        "CREATE TABLE t AS SELECT 'mug' || char(917608, 917609) AS v, 'a' || char(8232, 8233, 133) AS w",
    );
    let mut server = scratch.serve("");
    assert_eq!(server.rows("SELECT w FROM t"), json!([["a\u{2028}\u{2029}\u{85}"]]));
    assert!(server.text.is_ascii() && !server.text.contains("invisible"), "{}", server.text);
    server.error("SELECT \"\u{2028}\u{e0068}\" FROM t");
    assert!(server.text.is_ascii(), "{}", server.text);

    for (tool, arguments) in [
        ("query_database", json!({ "sql": "SELECT v FROM t" })),
        ("get_database_schema", json!({})),
        ("profile_table", json!({ "table": "t" })),
        ("search_values", json!({ "text": "mug" })),
    ] {
        assert_has(&server.ok(tool, arguments)["warnings"], "invisible");
    }
    for words in [&["--format=table"][..], &["--format=json"], &["--all"]] {
        let ran = scratch.run("", &[&["query", "SELECT v FROM t"], words].concat());
        assert!(ran.stdout.is_ascii() && ran.stderr.contains("invisible"), "{ran:?}");
    }
}

#[test]
fn what_a_host_adds_or_leaves_empty_does_not_fail_a_call() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve(
        "queries.q = { description = 'd', sql = 'SELECT :least, :text', params.least = { type = 'integer', default = 1 }, \
         params.text = { type = 'string', default = 'x' } }",
    );
    let reply = server.ok("q", json!({ "toolCallId": "c1", "least": "", "text": "", "limit": "" }));
    assert_eq!(reply["rows"], json!([[1, ""]]));
    assert_has(&reply["warnings"], "toolCallId");
    server.ok("q", json!({ "leest": null }));
    assert_has(
        &server.call("q", json!({ "least": "", "leest": 5 }))["error"]["message"],
        "Did you mean least?",
    );
    assert_ne!(
        server.ok("search_values", json!({ "text": "Books", "table": "", "offset": "" }))["matches"],
        json!([])
    );
}

#[test]
fn the_hints_for_other_dialects_lead_to_their_numbers() {
    let scratch = Scratch::with(
        "CREATE TABLE t (a, b, x); INSERT INTO t VALUES (1, NULL, 1), (NULL, 2, 2), (3, 4, 3), (6, 5, 4), (NULL, NULL, NULL)",
    );
    let mut server = scratch.serve("");
    let mut hint = |sql: &str| server.error(sql)["hint"].as_str().unwrap().to_owned();
    let (greatest, within) = (
        hint("SELECT greatest(a, b) FROM t"),
        hint("SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY x) FROM t"),
    );
    let cure = &greatest[greatest.find("(SELECT").unwrap()..greatest.find(", or min").unwrap()];
    assert_eq!(server.rows(&format!("SELECT {cure} FROM t")), json!([[1], [2], [4], [6], [null]]));
    assert_eq!(
        server.rows(within[within.find("SELECT").unwrap()..].trim_end_matches('.')),
        json!([[4]])
    );
    assert_has(within, "max(x) and ORDER BY x DESC");
}
