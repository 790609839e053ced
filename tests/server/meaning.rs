//! A rule or a view means what it would on the real tables, or it is refused.

use std::collections::BTreeMap;

use crate::{
    generated::{Case, STORED_VIEWS},
    support::*,
};

const DOCS: &str = "CREATE TABLE projects (pid INTEGER PRIMARY KEY, tenant INT); INSERT INTO projects VALUES (1, 1), (2, 2);
    CREATE TABLE grants (tenant INT, who TEXT); INSERT INTO grants VALUES (1, 'me');
    CREATE VIEW all_grants AS SELECT * FROM grants; CREATE TABLE only (tenant, note); INSERT INTO only VALUES (1, 'x');
    CREATE TABLE docs (pid INT, tenant INT, body); INSERT INTO docs VALUES (1, 1, 'ours'), (2, 2, 'theirs')";

fn docs(rows: &str) -> String {
    format!(
        "tables.projects.hide = ['tenant']\ntables.grants.hide = ['tenant']\ntables.only.hide = ['note']\ntables.docs.rows = '{rows}'"
    )
}

#[test]
fn a_rule_that_would_not_do_what_it_says_is_refused_with_the_column_and_the_cure() {
    let scratch = Scratch::with(DOCS);
    let hidden = "needs grants.tenant, which is hidden, and a plain name means what the agent sees. To read the real table, write unrestricted.grants";
    for (rows, cause) in [
        ("pid IN (SELECT pid FROM unrestricted.projects NATURAL JOIN grants)", hidden),
        ("tenant IN (VALUES (0) UNION SELECT tenant FROM grants)", hidden),
        (
            "EXISTS (SELECT 1 FROM unrestricted.projects p WHERE p.tenant IN (SELECT p.tenant FROM grants p))",
            hidden,
        ),
        ("tenant IN (SELECT tenant FROM (SELECT * FROM grants))", hidden),
        ("tenant IN (WITH g(t, w) AS (SELECT * FROM grants) SELECT t FROM g)", hidden),
        ("EXISTS (SELECT * FROM grants GROUP BY 1 HAVING count(*) > 1)", hidden),
        ("tenant IN (SELECT tenant FROM all_grants)", "needs all_grants.tenant"),
        ("(pid, body) NOT IN only", "needs only.note"),
        ("pid IN (SELECT rowid FROM grants)", "rowid"),
        ("pid > (SELECT user_version FROM pragma_user_version)", "pragma_"),
        (
            "EXISTS (SELECT 1 FROM unrestricted.grants g WHERE g.tenant = tenant)",
            "compares tenant with itself",
        ),
        (
            "EXISTS (SELECT 1 FROM unrestricted.grants g WHERE abs(g.tenant) IN (abs(tenant), 5))",
            "compares tenant with itself",
        ),
        (
            "EXISTS (SELECT 1 FROM unrestricted.grants g WHERE (g.who, g.tenant) = (body, tenant))",
            "compares tenant with itself",
        ),
        ("pid = (SELECT pid FROM unrestricted.grants)", "compares pid with itself"),
        ("EXISTS (SELECT 1 FROM unrestricted.grants g WHERE g.tenant LIKE tenant)", "with itself"),
        (
            "EXISTS (SELECT 1 FROM unrestricted.grants g WHERE CASE g.tenant WHEN tenant THEN 1 END)",
            "with itself",
        ),
        (
            "EXISTS (SELECT 1 FROM unrestricted.grants g WHERE g.tenant = CAST(tenant AS INT))",
            "with itself",
        ),
        (
            "tenant IN (SELECT x FROM (SELECT pid + 0 AS x FROM unrestricted.grants))",
            "the outer row's own pid",
        ),
        (
            "EXISTS (SELECT 1 FROM (SELECT * FROM grants UNION ALL SELECT * FROM only) WHERE who)",
            "needs",
        ),
        (
            "pid IN (SELECT x FROM (SELECT pid AS x FROM unrestricted.grants))",
            "compares pid with itself",
        ),
        (
            "tenant IN (SELECT pid + 0 FROM unrestricted.grants)",
            "selects only the outer row's own pid",
        ),
        (
            "pid IN (SELECT pid FROM (unrestricted.projects JOIN unrestricted.grants USING (tenant)) AS j)",
            "Write it more plainly",
        ),
    ] {
        for policy in both_kinds(&docs(rows)) {
            let ran = scratch.run(&policy, &["query", "SELECT body FROM docs"]);
            assert!(
                ran.status != 0 && ran.stderr.contains(cause) && ran.stdout.is_empty(),
                "{rows}: {ran:?}"
            );
        }
    }
}

#[test]
fn ordinary_rules_work() {
    let scratch = Scratch::with(DOCS);
    for rows in [
        "tenant IN (SELECT tenant FROM unrestricted.grants)",
        "EXISTS (SELECT * FROM unrestricted.grants g WHERE g.tenant = docs.tenant)",
        "EXISTS (SELECT * FROM projects p, grants WHERE p.pid = docs.pid AND p.pid < 2)",
        "pid IN (SELECT pid FROM (SELECT * FROM projects) WHERE pid < 2)",
        "pid IN (SELECT pid FROM unrestricted.projects JOIN unrestricted.grants USING (tenant))",
        "1 IN (SELECT pid UNION SELECT tenant)",
        "pid IN (SELECT tenant FROM only UNION SELECT docs.tenant FROM only WHERE 0)",
        "pid IN (SELECT pid FROM (SELECT * FROM projects UNION ALL SELECT * FROM projects) WHERE pid < 2)",
        "tenant IN (SELECT unrestricted.tenant FROM only AS unrestricted)",
        "tenant IN (WITH RECURSIVE up(t) AS (SELECT tenant FROM only UNION SELECT t * 1 FROM up) SELECT t FROM up)",
    ] {
        for policy in both_kinds(&docs(rows)) {
            assert_eq!(
                scratch.serve(&policy).rows("SELECT body FROM docs"),
                json!([["ours"]]),
                "{rows}"
            );
        }
    }
}

#[test]
fn a_migration_that_rebinds_a_name_stops_a_running_server_and_any_other_does_not() {
    let rules =
        "tables.docs.rows = 'EXISTS (SELECT * FROM unrestricted.grants g WHERE g.tenant = pid)'";
    for policy in both_kinds(rules) {
        let scratch = Scratch::with(DOCS);
        let mut server = scratch.serve(&policy);
        scratch.execute("CREATE TABLE new (pid)");
        assert_eq!(server.rows("SELECT body FROM docs"), json!([["ours"]]));
        scratch.execute("ALTER TABLE grants ADD since; ALTER TABLE docs ADD since");
        assert_eq!(server.rows("SELECT body FROM docs"), json!([["ours"]]));
        scratch.execute("ALTER TABLE grants ADD pid DEFAULT 1");
        assert_eq!(server.error("SELECT body FROM docs")["code"], "POLICY_DENIED");
        eventually("the operator is told", || {
            server.stderr().contains("a migration has changed what a name in a rule refers to")
        });
        scratch.execute("ALTER TABLE grants DROP pid");
        assert_eq!(server.rows("SELECT body FROM docs"), json!([["ours"]]));
    }
}

#[test]
fn so_does_one_that_rebinds_a_name_inside_a_view_that_a_rule_reads() {
    for policy in both_kinds("tables.docs.rows = 'pid IN unrestricted.mine'") {
        let scratch = Scratch::with(&format!(
            "{DOCS}; CREATE VIEW mine AS SELECT pid FROM projects WHERE tenant IN (SELECT tenant FROM grants)"
        ));
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT body FROM docs"), json!([["ours"]]));
        scratch.execute("DROP TABLE grants; CREATE TABLE grants AS SELECT 1 AS org");
        assert_eq!(server.error("SELECT body FROM docs")["code"], "POLICY_DENIED");
    }
}

#[test]
fn a_list_with_a_collation_or_a_row_value_loses_no_row() {
    let scratch = Scratch::with(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, email TEXT UNIQUE, name); INSERT INTO users VALUES (1, 'A@x.org', 'a'), (2, 'b@x.org', 'b');
        CREATE TABLE optout (email TEXT); INSERT INTO optout VALUES ('a@x.org'); CREATE TABLE orders (user_id INT); INSERT INTO orders VALUES (1), (2);
        CREATE VIEW opted AS SELECT id FROM users WHERE email IN (SELECT lower(email COLLATE NOCASE) FROM optout);
        CREATE TABLE pairs (a INT, b TEXT); INSERT INTO pairs VALUES (1, '05'); CREATE TABLE wanted (a INT, n INT); INSERT INTO wanted VALUES (1, 5)",
    );
    for policy in both_kinds(
        "tables.users.mask.name = '1'\ntables.pairs.rows = 'a > 0'\ntables.orders.rows = 'user_id NOT IN opted'",
    ) {
        let mut server = scratch.serve(&policy);
        for (sql, expected) in [
            ("SELECT * FROM orders", 2),
            ("SELECT * FROM opted", 1),
            ("SELECT id FROM users WHERE email IN (SELECT email COLLATE NOCASE FROM optout)", 1),
            (
                "SELECT a FROM (SELECT (a, b) IN (SELECT a, n FROM wanted) AS ok, a FROM pairs) WHERE ok",
                1,
            ),
        ] {
            assert_eq!(server.rows(sql), json!([[expected]]), "{sql} under {policy}");
        }
    }
}

#[test]
fn a_masked_column_keeps_its_values_and_compares_as_what_it_holds() {
    let scratch = Scratch::with(
        "CREATE TABLE t (v, born DATE, n INTEGER, price NUMERIC, pay REAL, k TEXT COLLATE NOCASE); INSERT INTO t VALUES (0, '1950-05-06', 31, 0.5, 20, 'Annex')",
    );
    for (column, mask, declared, value, holds) in [
        ("born", "substr(born, 1, 4)", "TEXT", "'1950'", "born < 1980 AND born = 1950"),
        ("born", "CAST(strftime('%Y', born) AS INT)", "INTEGER", "1950", "born = '1950'"),
        ("born", "CASE WHEN n > 1 THEN born END", "DATE", "'1950-05-06'", "born > '1950-01-01'"),
        ("n", "n / 10 * 10", "INTEGER", "30", "n < '4' = 0"),
        ("n", "printf('%03d', n)", "TEXT", "'031'", "n <> 31"),
        ("n", "NULL", "INTEGER", "NULL", "n IS NULL"),
        ("n", "iif(n > 1, n, 'few')", "", "31", "n <> '31'"),
        ("price", "price * 4", "NUMERIC", "2.0", "price = '2' AND price < '10'"),
        ("pay", "round(pay)", "REAL", "20.0", "pay = '20'"),
        ("pay", "coalesce(NULL + pay, 7)", "INTEGER", "7", "pay = '7'"),
        ("v", "(SELECT max(length(k)) FROM unrestricted.t)", "INTEGER", "5", "v = '5'"),
        ("k", "substr(k, 1, 3)", "TEXT", "'Ann'", "k = 'ann'"),
        ("k", "substr(k, 1, 3) COLLATE BINARY", "TEXT", "'Ann'", "k <> 'ann'"),
    ] {
        let rules = format!(
            "tables.t.mask.{column} = \"{mask}\"\nviews.again.sql = \"SELECT count(*) AS found FROM t WHERE {holds}\""
        );
        for policy in both_kinds(&rules) {
            let mut server = scratch.serve(&policy);
            let rows =
                server.rows(&format!("SELECT quote({column}), {holds}, found FROM t, again"));
            assert_eq!(rows, json!([[value, 1, 1]]), "{policy}");
            let described = server.ok("describe_table", json!({ "table": "t" }));
            let own = described["columns"]
                .as_array()
                .unwrap()
                .iter()
                .find(|own| own["name"] == column)
                .unwrap();
            assert_eq!(own["type"], declared, "{policy}");
        }
    }
}

#[test]
fn a_view_keeps_as_much_of_its_order_as_is_visible() {
    let scratch = Scratch::with(
        "CREATE TABLE e (id, score, pay); INSERT INTO e VALUES (4, 30, 1), (1, 10, 4), (2, 30, 3), (3, NULL, 2);
        CREATE VIEW ranked AS SELECT id, score AS points FROM e ORDER BY score DESC, id DESC",
    );
    for (rules, ids) in [
        ("views.v.sql = 'SELECT id, score FROM e ORDER BY score DESC'", [2, 4, 1, 3]),
        ("views.v.sql = 'SELECT * FROM e ORDER BY -score NULLS LAST, 1 DESC'", [4, 2, 1, 3]),
        (
            "views.v.sql = 'SELECT id, sum(pay) FROM unrestricted.e GROUP BY 1 ORDER BY sum(pay)'",
            [4, 3, 2, 1],
        ),
        ("views.v.sql = 'SELECT id, score FROM unrestricted.e ORDER BY score, pay'", [3, 1, 2, 4]),
        ("views.v.sql = 'SELECT id FROM unrestricted.e ORDER BY pay'", [1, 2, 3, 4]),
        ("views.v.sql = 'SELECT id FROM e ORDER BY score, id'", [3, 1, 2, 4]),
        ("views.v.sql = 'SELECT id FROM e UNION SELECT id FROM e ORDER BY 1 DESC'", [4, 3, 2, 1]),
        ("views.v.sql = 'SELECT id FROM ranked'", [4, 2, 1, 3]),
        ("tables.ranked.rows = 'id > 0'", [4, 2, 1, 3]),
        ("tables.ranked.hide = ['points']", [1, 2, 3, 4]),
    ] {
        for policy in both_kinds(&format!("tables.e.hide = ['pay']\n{rules}")) {
            let view = if rules.starts_with("views") { "v" } else { "ranked" };
            assert_eq!(
                scratch.serve(&policy).rows(&format!("SELECT id FROM {view}")),
                json!(ids.map(|id| [id])),
                "{policy}"
            );
        }
    }
    let nothing_withheld = "views.v.sql = 'SELECT id FROM unrestricted.e ORDER BY pay'";
    assert_eq!(
        scratch.serve(nothing_withheld).rows("SELECT id FROM v"),
        json!([[4], [3], [2], [1]])
    );
}

#[test]
fn a_generated_column_stays_json() {
    let scratch = Scratch::with(
        r#"CREATE TABLE g (id INTEGER PRIMARY KEY, j, pin, tags AS (j ->> '$.a' || ''), list AS (j -> '$.a')); CREATE INDEX i ON g (tags);
        INSERT INTO g VALUES (1, '{"a":[1]}', 0)"#,
    );
    for rules in ["tables.g.hide = ['pin']", "tables.g.rows = 'pin = 0'", "tables.g.hide = ['id']"]
    {
        for policy in both_kinds(rules) {
            let rows = scratch
                .serve(&policy)
                .rows("SELECT json_array(tags, list) FROM g WHERE tags = '[1]'");
            assert_eq!(rows, json!([[r#"["[1]",[1]]"#]]), "{policy}");
        }
    }
}

/// How the columns that the agent gets of `name` differ from those of the oracle's query `truth`, if they do.
fn difference(case: &Case, server: &mut Server, name: &str, truth: &str) -> Option<String> {
    let page = server
        .call("query_database", json!({ "sql": format!("SELECT * FROM {name}"), "limit": 1000 }));
    if let Some(error) = page.get("error") {
        return Some(format!("{name} fails: {error}"));
    }
    if page["hasMore"] == true {
        return None;
    }
    let columns: Vec<String> = page["columns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| format!("`{}`", name.as_str().unwrap()))
        .collect();
    let expected = direct(&case.oracle, &format!("SELECT {} FROM ({truth})", columns.join(", ")));
    let (served, expected) = (comparable(&page["rows"]), comparable(&expected));
    (served != expected).then(|| format!("{name} gives {served:?}, and the oracle {expected:?}"))
}

/// The rows, sorted. 1 and 1.0 are written alike, since SQLite may keep either where it merges rows.
fn comparable(rows: &Value) -> Vec<String> {
    let cell =
        |cell: &Value| cell.as_f64().map_or_else(|| cell.to_string(), |number| number.to_string());
    let row = |row: &Value| row.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ");
    let mut rows: Vec<String> = rows.as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn the_agent_sees_what_an_oracle_on_the_real_tables_gives_or_nothing() {
    const CAUSES: [&str; 7] = [
        "which is hidden",
        "with itself",
        "outer row's own",
        "CAST(",
        "could mean the rowid",
        // The rowid of a restricted table, where no outer query has that name.
        "no such column",
        // A `*` over a table under its plain name and its real one.
        "ambiguous",
    ];
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    let mut faults = Vec::new();
    for seed in 0..seeds(150) {
        let case = Case::new(seed);
        let mut note = |fault: String| {
            faults.push(format!("seed {seed}: {fault}\n{}\n{}", case.rules, case.script))
        };
        let scratch = Scratch::with(&case.script);
        let checked = scratch.run(&case.rules, &["policy", "explain"]);
        if checked.status != 0 {
            match CAUSES.into_iter().find(|cause| checked.stderr.contains(cause)) {
                Some(cause) => *counts.entry(cause).or_default() += 1,
                None => note(checked.stderr),
            }
            continue;
        }
        *counts.entry("rules served").or_default() += 1;
        for (policy, kind) in both_kinds(&case.rules).iter().zip(["live", "sealed"]) {
            let mut server = scratch.serve(policy);
            let shown = server.tables();
            let mut compared = vec![(case.ruled, case.truth.clone())];
            for view in STORED_VIEWS {
                if shown.as_array().unwrap().contains(&json!(view)) {
                    *counts.entry("views shown").or_default() += 1;
                    compared.push((view, format!("SELECT * FROM {view}")));
                } else {
                    *counts.entry("views hidden").or_default() += 1;
                }
            }
            for (name, truth) in compared {
                if let Some(fault) = difference(&case, &mut server, name, &truth) {
                    note(format!("{kind}: {fault}"));
                }
            }
        }
    }
    println!("{counts:?}");
    assert!(faults.is_empty(), "{} faults:\n\n{}", faults.len(), faults.join("\n\n"));
    // Refusing everything must not pass, nor a generator that never reaches a refusal.
    assert!(counts["rules served"] * 3 > seeds(150) * 2, "{counts:?}");
    assert!(counts["views shown"] > counts["views hidden"] * 2, "{counts:?}");
    for cause in ["which is hidden", "CAST(", "could mean the rowid"] {
        assert!(counts.contains_key(cause), "{counts:?}");
    }
}
