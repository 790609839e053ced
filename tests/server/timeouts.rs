//! The hint of a time-out names the step of the plan that is the likely cause.

use crate::support::*;

const TABLES: &str = "CREATE TABLE a (id INTEGER PRIMARY KEY, x INT, secret INT);
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 60000)
    INSERT INTO a SELECT i, i, i FROM n; CREATE TABLE b AS SELECT id, x FROM a;
    CREATE INDEX by_secret ON a (secret, x);";
const LIMIT: &str = "limits.timeout_ms = 1000\n";
const CROSS_JOIN: &str = "SELECT sum(a.x * b.x % 7) FROM b CROSS JOIN a";

fn hint_of_timeout(server: &mut Server, arguments: Value) -> String {
    let reply = server.call("query_database", arguments);
    assert_eq!(reply["error"]["code"], "QUERY_TIMEOUT", "{reply}");
    reply["error"]["hint"].as_str().unwrap().into()
}

#[test]
fn the_hint_names_the_step_that_repeats_and_suggests_no_index() {
    let scratch = Scratch::with(TABLES);
    let mut server = scratch.serve(LIMIT);
    for (sql, step, cause) in [
        ("SELECT sum(a.x * b.x % :n) FROM a CROSS JOIN b", "\"SCAN b\"", "cross join"),
        (
            "SELECT sum((SELECT sum(b.x) FROM b WHERE b.x % a.x < :n)) FROM a",
            "\"SCAN b\"",
            "correlated",
        ),
        (
            "SELECT sum(a.x % :n) FROM b CROSS JOIN a WHERE a.id > b.id",
            "\"SEARCH a USING INTEGER PRIMARY KEY (rowid>?)\"",
            "range",
        ),
        (
            "WITH RECURSIVE n(i) AS (SELECT :n UNION ALL SELECT i FROM n) SELECT sum(i) FROM n",
            "\"RECURSIVE STEP\"",
            "has an end",
        ),
        (
            "SELECT sum(length(randomblob(1000000 * :n))) FROM b WHERE x > (SELECT 0 FROM b)",
            "\"SCAN b\"",
            "Compute less",
        ),
    ] {
        let hint = hint_of_timeout(&mut server, json!({ "sql": sql, "params": { "n": 7 } }));
        assert_has(&hint, step);
        assert_has(&hint, cause);
        assert!(!hint.contains("index"), "{hint}");
    }
}

#[test]
fn the_hint_quotes_only_what_explain_query_shows() {
    let scratch = Scratch::with(TABLES);
    for policy in both_kinds("tables.a.hide = ['secret']") {
        let mut server = scratch.serve(&format!("limits.timeout_ms = 3000\n{policy}"));
        let plan = server.call("explain_query", json!({ "sql": CROSS_JOIN }));
        let inner_loop = plan["plan"][1].as_str().unwrap();
        let hint = hint_of_timeout(&mut server, json!({ "sql": CROSS_JOIN }));
        assert_has(&hint, &format!("\"{inner_loop}\""));
        assert!(!hint.contains("secret"), "{hint}");
    }
}

#[test]
fn a_policy_without_explain_query_shows_no_step() {
    let scratch = Scratch::with(TABLES);
    let mut server = scratch.serve(&format!("{LIMIT}access.tools = ['query_database']"));
    let hint = hint_of_timeout(&mut server, json!({ "sql": CROSS_JOIN }));
    assert!(!hint.contains("SCAN") && !hint.contains("index"), "{hint}");
}
