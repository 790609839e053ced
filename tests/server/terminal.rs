use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
};

use nix::{pty::openpty, sys::signal::Signal};

use crate::support::*;

#[test]
fn a_table_is_aligned_inert_and_says_what_was_left_out() {
    let sql = "-- first\nSELECT column1 AS name, column2 AS n FROM (VALUES ('魚' || char(27), 5), (NULL, 100), (x'00', 1), (0, 0))";
    let ran = Scratch::shop().run("", &["query", sql, "--limit", "3"]);
    assert_eq!(
        ran.stdout,
        "name        n\n--------  ---\n魚\\u{1b}    5\nNULL      100\nx'00'       1\n"
    );
    assert_has(ran.stderr, "3 of 4. Continue with --offset 3, or raise --limit");
    assert_has(
        Scratch::shop()
            .run("limits.max_reply_bytes = 999", &["query", "SELECT * FROM orders"])
            .stderr,
        "max_reply_bytes",
    );
    assert_eq!(Scratch::shop().run("", &["query", "--json"]).status, 2);
}

#[test]
fn a_shortened_page_is_told_in_flags_and_keeps_its_other_warnings() {
    let policy = "limits.max_reply_bytes = 999\nlimits.max_cell_bytes = 9";
    for compat in [&[][..], &["--compat", "shop-mcp"]] {
        let ran = Scratch::shop()
            .run(policy, &[&["query", "SELECT email FROM customers"], compat].concat());
        let [cut, left_out] = ran.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{ran:?}") };
        assert_has(cut, "substr(");
        let shown = ran.stdout.lines().count() - 2;
        assert_has(
            left_out,
            &format!(
                "{shown} of 150. Continue with --offset {shown}, or raise limits.max_reply_bytes"
            ),
        );
    }
}

#[test]
fn a_mistake_in_the_policys_sql_stops_every_command() {
    for words in [
        &[][..],
        &["query", "SELECT 1"],
        &["schema"],
        &["policy", "check"],
        &["policy", "explain"],
        &["verify"],
    ] {
        let ran = Scratch::shop().run("tables.orders.rows = '1) OR (1'", words);
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{words:?}");
        assert_has(ran.stderr, "policy.toml:4: tables.orders.rows: closes a parenthesis");
    }
}

#[test]
fn csv_keeps_text_from_becoming_a_formula() {
    let sql = "SELECT '=1' AS \"@a\", ' +1' AS b, char(9) AS c, -5 AS d, -9007199254740993 AS e, 'x\ny' AS f, NULL AS g";
    let ran = Scratch::shop().run("", &["query", sql, "--format", "csv"]);
    assert_eq!(ran.stdout, "'@a,b,c,d,e,f,g\n'=1,' +1,'\t,-5,-9007199254740993,\"x\ny\",\n");
}

/// What a page, `--all` and a named query each print as CSV.
fn csv_by_every_route(scratch: &Scratch, sql: &str, flags: &[&str]) -> [Ran; 3] {
    let policy = format!("queries.q = {{ description = 'A query', sql = {sql:?} }}");
    let routes = [&["query", sql][..], &["query", sql, "--all"], &["run", "q"]];
    routes.map(|route| scratch.run(&policy, &[route, &["--format", "csv"], flags].concat()))
}

#[test]
fn csv_tells_an_empty_text_from_null() {
    let scratch = Scratch::shop();
    for (sql, expected, has_empty_line) in [
        ("SELECT '' AS a, NULL AS b, '' AS ``", "a,b,\"\"\n\"\",,\"\"\n", false),
        ("SELECT NULL AS a, NULL AS b", "a,b\n,\n", false),
        ("SELECT '' AS a", "a\n\"\"\n", false),
        ("SELECT NULL AS a UNION ALL SELECT ''", "a\n\n\"\"\n", true),
    ] {
        for flags in [&[][..], &["--raw"]] {
            for ran in csv_by_every_route(&scratch, sql, flags) {
                assert_eq!(ran.stdout, expected, "{sql} {flags:?}");
                assert_eq!(ran.stderr.contains("empty line"), has_empty_line, "{sql}: {ran:?}");
            }
        }
    }
}

#[test]
fn csv_leaves_a_number_alone_and_escapes_what_only_starts_like_one() {
    let scratch = Scratch::shop();
    let numbers = ["-4", "+1.5e3", "-.5", "+5.", "-1E-7", "-007"].map(|text| (text, ""));
    let formulas = [
        "-4+A1", "-", "+.", "-1e", "-e5", "--4", "-1.2.3", "-inf", "+NaN", "-0x1F", " -4", "-4 ",
        "=4", "-٤",
    ];
    for (text, prefix) in numbers.into_iter().chain(formulas.map(|text| (text, "'"))) {
        let as_value = (format!("SELECT '{text}' AS a"), format!("a\n{prefix}{text}\n"));
        let as_name = (format!("SELECT 1 AS `{text}`"), format!("{prefix}{text}\n1\n"));
        for (sql, expected) in [as_value, as_name] {
            for ran in csv_by_every_route(&scratch, &sql, &[]) {
                assert_eq!(ran.stdout, expected);
                assert_eq!(ran.stderr.contains("--raw"), !prefix.is_empty(), "{sql}: {ran:?}");
            }
        }
    }
}

#[test]
fn schema_shows_what_the_policy_shows_across_pages() {
    let (scratch, policy) =
        (Scratch::shop(), "limits.max_reply_bytes = 1500\ntables.customers.hide = ['phone']");
    let all = scratch.run(policy, &["schema"]).stdout;
    assert!(
        all.contains("products (50 rows)")
            && all.contains("references orders(id)")
            && !all.contains("phone"),
        "{all}"
    );
    assert_has(scratch.run(policy, &["schema", "ORDERS"]).stdout, "orders_by_customer");
    let missing = scratch.run(policy, &["schema", "order\u{1b}"]);
    assert!(
        missing.status == 1
            && missing.stderr.contains("Did you mean orders?")
            && !missing.stderr.contains('\u{1b}')
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not() {
    let (scratch, (reader, writer)) = (Scratch::shop(), std::io::pipe().unwrap());
    drop(reader);
    let ran = run(scratch.command("").arg("schema").stdout(writer));
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    assert_eq!(
        run(scratch.command("").arg("schema").stdout(File::create("/dev/full").unwrap())).status,
        1
    );
}

pub fn on_a_terminal(mut command: Command) -> (Child, File) {
    let terminal = openpty(None, None).unwrap();
    let side = || terminal.slave.try_clone().unwrap();
    (command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap(), terminal.master.into())
}

pub fn read_until(screen: &mut File, text: &str) {
    let mut seen = Vec::new();
    while !seen.ends_with(text.as_bytes()) {
        let mut byte = [0];
        screen
            .read_exact(&mut byte)
            .unwrap_or_else(|_| panic!("no {text:?} in {}", String::from_utf8_lossy(&seen)));
        seen.extend(byte);
    }
}

#[test]
fn an_export_is_never_written_to_a_terminal() {
    let scratch = Scratch::shop();
    let mut command = scratch.command("");
    command.args(["policy", "export"]);
    let (mut child, mut screen) = on_a_terminal(command);
    read_until(&mut screen, "stdout is a terminal");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn on_a_terminal_the_server_says_that_it_waits_and_still_serves() {
    let scratch = Scratch::shop();
    let (mut child, mut screen) = on_a_terminal(scratch.command(""));
    read_until(&mut screen, "waiting for an MCP host");
    screen.write_all(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n\x04").unwrap();
    read_until(&mut screen, "\"result\":{}");
    assert!(child.wait().unwrap().success());
}

#[test]
fn on_a_terminal_the_server_claims_to_serve_only_what_it_can_read() {
    let scratch = Scratch::new();
    let greeting = |policy: &str| {
        let (mut child, screen) = on_a_terminal(scratch.command(policy));
        let lines = std::io::BufRead::lines(std::io::BufReader::new(&screen)).map(Result::unwrap);
        let mut text = String::new();
        for line in lines {
            text += &line;
            if line.contains("waiting for an MCP host") {
                break;
            }
        }
        (&screen).write_all(b"\x04").unwrap();
        assert!(child.wait().unwrap().success());
        text
    };
    for cause in ["does not exist", "not a SQLite database"] {
        for policy in both_kinds("tables.t.hide = ['b']") {
            let text = greeting(&policy);
            assert!(text.contains(cause) && !text.contains("serving"), "{text}");
        }
        std::fs::write(&scratch.db, [0xa7; 8192]).unwrap();
    }
    std::fs::write(&scratch.db, "").unwrap();
    assert_has(greeting(""), format!("serving {}", scratch.db.display()).as_str());
}

#[test]
fn a_slow_query_spins_until_it_is_interrupted() {
    let scratch = Scratch::shop();
    let mut command = scratch.command("");
    command.args(["query", ENDLESS]);
    let (mut child, mut screen) = on_a_terminal(command);
    read_until(&mut screen, "Ctrl-C stops it");
    signal(child.id(), Signal::SIGINT);
    read_until(&mut screen, "\r\x1b[K");
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn sql_comes_from_stdin_as_an_editor_saves_it() {
    let scratch = Scratch::shop();
    let with = |bytes: &[u8], command: &str| {
        let file = scratch.root.join("query.sql");
        std::fs::write(&file, bytes).unwrap();
        run(scratch
            .command("limits.max_sql_bytes = 99")
            .args([command, "-"])
            .stdin(File::open(file).unwrap()))
    };
    assert_eq!(with(b"\xef\xbb\xbf-- one\r\nSELECT 7 AS n;\r\n", "query").stdout, "n\n-\n7\n");
    assert_eq!(with(b"SELECT * FROM orders", "explain").stdout, "SCAN orders\n");
    for (bytes, cause) in [
        (&b"\xff\xfeS\0"[..], "UTF-16"),
        (b"SELECT '\xe9'", "byte 9"),
        (&[b' '; 100], "max_sql_bytes"),
        (b"", "empty"),
    ] {
        let ran = with(bytes, "query");
        assert_eq!(ran.status, 1);
        assert_has(ran.stderr, cause);
    }
}

#[test]
fn hints_name_commands_and_flags() {
    let scratch = Scratch::shop();
    for (sql, part) in [
        ("SHOW TABLES", "`schema TABLE`"),
        ("EXPLAIN SELECT 1", "`explain`"),
        ("SELECT :a", "with --param.\n"),
    ] {
        let stderr = scratch.run("", &["query", sql]).stderr;
        assert!(
            stderr.contains(part) && !stderr.contains("_table") && !stderr.contains("_query"),
            "{stderr}"
        );
    }
    let suggests_db =
        |words: &[&str]| run(bare_command(BINARY).args(words)).stderr.contains("put --db before");
    assert!(suggests_db(&[SHOP]) && suggests_db(&["query", "gone.sqlite3", "SELECT 1"]));
    assert!(!suggests_db(&["--db", SHOP, "qeury"]));
}

#[test]
fn a_profile_and_the_schema_as_json_join_their_pages() {
    let (scratch, policy) =
        (Scratch::shop(), "limits.max_reply_bytes = 1500\ntables.customers.hide = ['phone']");
    let profile = scratch.run(policy, &["profile", "orders"]).stdout;
    assert!(
        profile.starts_with("orders (all rows: 750)") && profile.contains("cancelled ("),
        "{profile}"
    );
    let as_json = |words: &[&str]| -> Value {
        serde_json::from_str(&scratch.run(policy, &[words, &["--format", "json"]].concat()).stdout)
            .unwrap()
    };
    let schema = as_json(&["schema"]);
    assert_eq!(
        pluck(&schema["tables"], "name"),
        json!(["customers", "order_items", "orders", "products"])
    );
    assert_eq!(
        (schema["relationships"].as_array().unwrap().len(), schema.get("hasMore")),
        (3, None)
    );
    assert_eq!(as_json(&["schema", "orders"])["rowCount"], 750);
}

#[test]
fn a_search_prints_a_line_for_each_column() {
    let scratch = Scratch::with(
        "CREATE TABLE bands (name, secret); INSERT INTO bands VALUES ('Mötley Crüe', 'motley')",
    );
    let policy = "access.tools = ['search_values']\ntables.bands.hide = ['secret']";
    let found = scratch.run(policy, &["search", "MOTLEY"]).stdout;
    assert!(found.contains("Mötley Crüe") && !found.contains("secret"), "{found}");
    let nothing = scratch.run(policy, &["search", "abba"]);
    assert!(
        nothing.stdout.is_empty() && nothing.stderr.contains("No stored value"),
        "{}",
        nothing.stderr
    );
}

#[test]
fn a_diagram_shows_what_the_agent_sees_and_keeps_names_as_text() {
    let scratch = Scratch::with(
        "CREATE TABLE \"a\"\"<b>\" (pk INTEGER PRIMARY KEY, [unit price] DECIMAL(9, 2), vault_id REFERENCES vault);
        CREATE TABLE c (a_id INT NOT NULL REFERENCES \"A\"\"<b>\"); CREATE TABLE vault (id PRIMARY KEY); CREATE TABLE far (x)",
    );
    let expected = r#"erDiagram
    "a#34;#60;b#62;" {
        INTEGER _pk PK "pk"
        DECIMAL unit_price "unit price"
        ANY vault_id
    }
    "c" {
        INT a_id FK
    }
    "a#34;#60;b#62;" ||--o{ "c" : "a_id"
"#;
    let diagram = |words: &[&str]| {
        scratch.run("tables.vault.hidden = true", &[words, &["--format", "mermaid"]].concat())
    };
    assert_eq!(diagram(&["schema", "C"]).stdout, expected);
    let all = diagram(&["schema"]).stdout;
    assert!(all.contains("\"far\"") && !all.contains("\"vault\""), "{all}");
}
