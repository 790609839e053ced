//! A policy's own tests, `--against`, and `policy init`.

use std::fs;

use crate::support::*;

#[test]
fn a_policys_tests_run_as_the_agent_and_quote_no_value() {
    let scratch = Scratch::with(
        "CREATE TABLE t (tenant, v, pin); INSERT INTO t VALUES (7, 'SECRET', 1), (7, NULL, 2), (9, 2.0, 3)",
    );
    let cases = [
        ("SELECT DISTINCT tenant FROM t", "rows = [[7]]", true),
        ("SELECT count(*) FROM t WHERE tenant <> :tenant", "rows = [[0]]", true),
        ("SELECT v FROM t", "rows = [[{}], ['SECRET']]", true),
        ("SELECT 2.0, 1, 0.5", "rows = [[2, true, 0.5]]", true),
        ("SELECT v FROM t WHERE 0", "rows = []", true),
        ("SELECT pin FROM t", "error = 'SQL_ERROR'", true),
        ("DELETE FROM t", "error = 'READ_ONLY_VIOLATION'", true),
        (ENDLESS, "error = 'QUERY_TIMEOUT'", true),
        ("SELECT v FROM t ORDER BY v DESC", "rows = [[{}], ['SECRET']]", false),
        ("SELECT v FROM t", "rows = [[{}]]", false),
        ("SELECT 7", "rows = [[7], [7]]", false),
        ("SELECT v FORM t", "error = 'SQL_ERROR'", false),
        ("SELECT 7", "rows = [['7']]", false),
        ("SELECT 7, 8", "rows = [[7]]", false),
        ("SELECT v FROM t", "error = 'SQL_ERROR'", false),
        ("SELECT json_extract('{}', v) FROM t", "rows = []", false),
    ];
    let tests = cases
        .map(|(sql, outcome, _)| format!("[[tests]]\nname = 'n'\nsql = \"{sql}\"\n{outcome}\n"))
        .concat();
    let rules =
        "access.tools = []\nlimits.timeout_ms = 2000\nvariables.tenant = { type = 'integer', default = 7 }
        tables.t = { hide = ['pin'], rows = 'tenant = :tenant' }\n";
    for policy in both_kinds(&format!("{rules}{tests}")) {
        let ran = scratch.run(&policy, &["policy", "check", "--json"]);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(
            (ran.status, pluck(&report["tests"], "passed")),
            (1, json!(cases.map(|case| case.2))),
            "{report}"
        );
        assert!(!ran.stdout.contains("SECRET"));
    }
}

#[test]
fn a_mistake_in_a_test_names_its_line() {
    let scratch = Scratch::shop();
    for (keys, part) in [
        ("", "policy.toml:8: tests.2: needs `rows` or `error`"),
        (
            "error = 'SQL_EROR'",
            "policy.toml:11: tests.2.error: is not an error code. Did you mean SQL_ERROR?",
        ),
        ("rows = [1]", "policy.toml:11: tests.2.rows: "),
        ("row = []", "policy.toml:11: tests.2.row: unknown key"),
    ] {
        let head = "[[tests]]\nname = 'n'\nsql = 'SELECT 1'\n";
        let ran = scratch.run(&format!("{head}rows = [[1]]\n{head}{keys}"), &["policy", "check"]);
        assert!(ran.status == 2 && ran.stderr.contains(part), "{ran:?}");
    }
}

#[test]
fn against_checks_another_file_than_the_policys_own() {
    let scratch = Scratch::with("CREATE TABLE t (pin)");
    let policy = scratch.root.join("own.toml");
    fs::write(
        &policy,
        "version = 2\ndatabase.path = '/production/only.db'\ntables.t.hidden = true",
    )
    .unwrap();
    let check = |words: &[&str]| {
        run(bare_command(BINARY).arg("--policy").arg(&policy).args(["policy", "check"]).args(words))
    };
    assert_eq!(check(&["--against", scratch.db.to_str().unwrap()]).status, 0);
    assert_has(check(&["--against", SHOP]).stderr, "no table or view t");
    assert_has(check(&["--json"]).stdout, r#""ok":false"#);
}

#[test]
fn init_gives_a_policy_that_passes_strictly_and_can_be_opened_up_by_uncommenting() {
    let scratch = Scratch::with(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, login TEXT UNIQUE, password, prefs, \"odd \"\"name\"\"\n]\u{202e} email\", plan);
        INSERT INTO users VALUES (1, 'ann', 'x', '{\"apiKey\":\"VALUE\"}', 'VALUE', 'free');
        CREATE TABLE \"my posts\" (id INTEGER PRIMARY KEY, user_id REFERENCES users, author REFERENCES users (login), title);
        INSERT INTO \"my posts\" VALUES (1, 1, 'ann', 'red fox');
        CREATE TABLE changes (old); CREATE TRIGGER t AFTER UPDATE ON users BEGIN INSERT INTO changes VALUES (old.password); END;
        CREATE TABLE tokens (key); CREATE VIEW plans AS SELECT plan FROM users; CREATE VIEW logins AS SELECT login FROM users;
        CREATE VIRTUAL TABLE search USING fts5(title, content = 'my posts', content_rowid = id);
        CREATE VIRTUAL TABLE mail USING fts5(body); INSERT INTO mail VALUES ('to VALUE@example.com')",
    );
    let made =
        run(bare_command(BINARY).arg("--db").arg(&scratch.db).args(["policy", "init"])).stdout;
    assert!(!made.contains("VALUE") && !made.contains('\u{202e}'), "{made}");
    let file = scratch.root.join("made.toml");
    let under = |text: &str| {
        fs::write(&file, text).unwrap();
        let mut command = bare_command(BINARY);
        command.arg("--db").arg(&scratch.db).arg("--policy").arg(&file);
        command
    };
    let checked = run(under(&made).args(["policy", "check", "--strict"]));
    assert_eq!(checked.status, 0, "{checked:?}\n{made}");
    let mut server = Server::start(&mut under(&made));
    assert_eq!(server.tables(), json!(["my posts", "plans", "search", "users"]));
    let joined = "SELECT * FROM search('fox') s JOIN \"my posts\" p ON p.id = s.rowid JOIN users ON users.id = user_id";
    assert_eq!(server.rows(joined), json!([["red fox", 1, 1, "red fox", 1, "free"]]));

    scratch.key("shop.key", &[1; 32]);
    let is_ready = |line: &str| {
        ["# [secrets", "# key_file", "# mask.", "  # \""]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let opened: Vec<String> =
        made.lines().map(|line| line.replacen("# ", "", usize::from(is_ready(line)))).collect();
    let mut server = Server::start(&mut under(&opened.join("\n")));
    assert_eq!(
        server.rows("SELECT length(login) FROM users JOIN \"my posts\" ON author = login"),
        json!([[32]])
    );
}
