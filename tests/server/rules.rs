//! What a rule can say: the real tables, the policy's own views, variables and the masking functions.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

const FIRM: &str = "
    CREATE TABLE cust (id INTEGER PRIMARY KEY, tenant, email TEXT, remark TEXT);
    INSERT INTO cust VALUES (1, 7, 'a@b@One.ORG', 'call +44 20 7946 0001'), (2, 7, 'two@x.org', NULL), (3, 'x'' OR 1', 'none', 'ok');
    CREATE TABLE optout AS SELECT 'two@x.org' AS email;
    CREATE TABLE sale (cust_id, amount); INSERT INTO sale VALUES (1, 10), (1, 20), (3, 40);";

#[test]
fn rules_and_views_read_the_real_tables_and_the_agent_cannot() {
    let scratch = Scratch::with(&format!("{FIRM} CREATE VIEW sneaky AS SELECT * FROM optout"));
    for policy in both_kinds(
        "access.tables = 'listed'
        tables.cust.rows = 'email NOT IN (SELECT unrestricted.optout.email FROM \"Unrestricted\".optout)'
        views.takings = { description = 'Of two sales or more', sql = 'SELECT cust_id, sum(amount) FROM unrestricted.sale GROUP BY 1 HAVING count(*) >= 2; -- done' }
        views.best.sql = 'SELECT id FROM cust JOIN takings ON cust_id = id'",
    ) {
        let mut server = scratch.serve(&policy);
        let listed = json!([{ "name": "best", "type": "view" }, { "name": "cust" }, { "name": "takings", "type": "view", "description": "Of two sales or more" }]);
        assert_eq!(server.ok("list_tables", json!({}))["tables"], listed);
        assert_eq!(server.rows("SELECT id FROM cust"), json!([[1], [3]]));
        assert_eq!(server.rows("SELECT * FROM best, takings"), json!([[1, 1, 30]]));
        // Neither moved inside the view, where it would fail on a withheld group, nor redefined.
        assert_eq!(server.rows("SELECT count(*) FROM takings WHERE json(iif(cust_id = 3, '{', 1))"), json!([[1]]));
        assert_eq!(server.rows("WITH cust (id) AS (VALUES (9)) SELECT * FROM best"), json!([[1]]));
        assert_eq!(server.error("SELECT * FROM unrestricted.optout")["message"], "no such table: unrestricted.optout");
    }
}

#[test]
fn a_view_needs_no_copy_where_nothing_is_withheld() {
    let scratch = Scratch::with(FIRM);
    let policy = format!("{SEALED}views.v.sql = 'SELECT max(amount) AS most FROM sale'");
    assert_eq!(scratch.serve(&policy).rows("SELECT most FROM v"), json!([[40]]));
    assert_has(scratch.run(&policy, &["policy", "explain"]).stdout, "Hiding: none");
}

#[test]
fn a_variable_is_a_value_and_never_sql() {
    let scratch = Scratch::with(FIRM);
    for policy in both_kinds(
        "variables.who.type = 'string'\nvariables.least = { type = 'number', default = 0.5 }\ntables.cust.rows = 'tenant = :who AND id > :least'",
    ) {
        for (value, expected) in [("who=x' OR 1", json!([[3]])), ("who=' OR ''='", json!([]))] {
            assert_eq!(
                Server::start(scratch.command(&policy).args(["--set", value]))
                    .rows("SELECT id FROM cust"),
                expected
            );
        }
        for (words, part) in [
            ("", "who has no value"),
            ("--set who", "NAME=VALUE"),
            ("--set who=", "is empty"),
            ("--set who=1 --set who=2", "twice"),
            ("--set who=1 --set hwo=2", "no such variable"),
            ("--set who=1 --set least=nan", "takes a number"),
        ] {
            let ran = scratch.run(&policy, &words.split_whitespace().collect::<Vec<_>>());
            assert!(ran.status == 2 && ran.stderr.contains(part), "{ran:?}");
        }
    }
}

#[test]
fn the_masking_functions_give_their_stated_values() {
    // RFC 4231's sixth case, whose key is long enough here.
    let scratch = Scratch::with(&format!(
        "PRAGMA encoding = 'UTF-16'; {FIRM} CREATE TABLE t (v); INSERT INTO t VALUES ('Test Using Larger Than Block-Size Key - Hash Key First'),
        (NULL), (12), ('12'), (x'3132'), (1e100), (CAST(1e100 AS TEXT)), (0.1 + 0.2), (CAST(0.1 + 0.2 AS TEXT))"
    ));
    scratch.key("k", &[0xaa; 131]);
    for policy in both_kinds(
        "secrets.key_file = 'k'\ntables.t.mask.v = 'pseudonym(v)'\ntables.cust.mask = { email = 'email_domain(email)', remark = 'redact(remark)' }",
    ) {
        let mut server = scratch.serve(&policy);
        assert_eq!(
            server.rows("SELECT * FROM t LIMIT 2"),
            json!([["60e431591ee0b67f0d8a26aacbf5b77f"], [null]])
        );
        assert_eq!(
            server.rows("SELECT count(*) FROM t GROUP BY v ORDER BY 1"),
            json!([[1], [1], [2], [2], [3]])
        );
        assert_eq!(
            server.rows("SELECT email, remark FROM cust"),
            json!([["one.org", "call [phone]"], ["x.org", null], [null, "ok"]])
        );
    }
}

#[test]
fn the_agent_cannot_call_them_by_any_route() {
    let scratch = Scratch::with(&format!(
        "{FIRM} CREATE VIEW guess AS SELECT \"pseudonym\"(cust_id) AS p FROM sale; CREATE VIEW ruled AS SELECT * FROM guess;
        CREATE TABLE g (a, b AS (lower(a))); INSERT INTO g VALUES (1);
        PRAGMA writable_schema = 1; UPDATE sqlite_schema SET sql = replace(sql, 'lower', 'pseudonym')"
    ));
    scratch.key("k", &[1; 32]);
    for policy in both_kinds(
        "secrets.key_file = 'k'\ntables.cust.mask.email = 'pseudonym(email)'\ntables.ruled.rows = '1'",
    ) {
        let mut server = scratch.serve(&policy);
        for sql in [
            "SELECT * FROM guess",
            "SELECT * FROM ruled",
            "SELECT b FROM g",
            "SELECT shop_sql_source_variable('x')",
        ] {
            server.error(sql);
        }
    }
    let scratch = Scratch::with(FIRM);
    scratch.key("k", &[1; 32]);
    for policy in both_kinds("secrets.key_file = 'k'\ntables.cust.mask.email = 'pseudonym(email)'")
    {
        let mut server = scratch.serve(&policy);
        for sql in [
            "SELECT pseudonym(1)",
            "SELECT id FROM cust WHERE email = (SELECT [pseudonym]('none'))",
        ] {
            assert_eq!(server.error(sql)["message"], "no such function: pseudonym");
        }
    }
}

#[test]
fn a_key_must_be_long_private_and_nothing_else() {
    let scratch = Scratch::with(FIRM);
    let start = |key: &str| {
        scratch
            .run(&format!("secrets.key_file = '{key}'\naudit.path = 'log'"), &["query", "SELECT 1"])
    };
    scratch.key("short", &[1; 31]);
    fs::set_permissions(scratch.key("open", &[1; 32]), fs::Permissions::from_mode(0o644)).unwrap();
    fs::hard_link(&scratch.db, scratch.root.join("linked")).unwrap();
    for (key, part) in [
        ("short", "32 bytes"),
        ("open", "chmod 600"),
        ("missing", "No such file"),
        ("data", "regular file"),
        ("linked", "is the database"),
        ("data/test.db-wal", "side file"),
        ("log", "is the key"),
        ("policy.toml", "is the policy file"),
    ] {
        let ran = start(key);
        assert!(ran.status == 2 && ran.stderr.contains(part), "{key}: {ran:?}");
    }
    let key = scratch.key("data/k", &[1; 32]);
    let mut server = scratch.serve("secrets.key_file = 'data/k'");
    fs::rename(key, scratch.side_file("-wal")).unwrap();
    assert_has(server.error("SELECT * FROM cust"), "or key");
}

#[test]
fn a_mistake_in_a_rule_stops_the_start_with_its_line() {
    let scratch = Scratch::with(FIRM);
    for (rule, part) in [
        ("tables.cust.rows = 'tenant = :tenant'", "declared as variables.name"),
        ("tables.cust.mask.email = 'pseudonym(email)'", "secrets.key_file"),
        ("tables.cust.rows = 'id IN (SELECT id FROM cust)'", "unrestricted.cust"),
        (
            "tables = { cust.rows = 'id IN (SELECT cust_id FROM sale)', sale.rows = 'cust_id IN (SELECT id FROM cust)' }",
            "circular",
        ),
        ("tables = { cust.rows = 'email IN optout', optout.hidden = true }", "unrestricted.NAME"),
        ("views.sale.sql = 'SELECT 1'", "already has"),
        ("views.v.sql = 'DELETE FROM sale'", "DELETE is not allowed"),
        ("views.v.sql = 'SELECT \"amuont\" FROM sale'", "no such column: amuont"),
        ("views.v.sql = 'SELECT * FROM v'", "views.v"),
        ("variables.x = { type = 'integer', default = 1.5 }", "variable's type"),
    ] {
        for policy in both_kinds(rule) {
            let ran = scratch.run(&policy, &[]);
            assert!(
                ran.status == 2
                    && ran.stderr.contains("policy.toml:4: ")
                    && ran.stderr.contains(part),
                "{policy}: {ran:?}"
            );
        }
    }
}
