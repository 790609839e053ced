//! `follows`, `policy init --tenant`, and the findings and tests that keep tenants apart.

use crate::support::*;

/// Each row's `label` is its tenant's name. The layout is that of Django's migrations.
const SAAS: &str = "PRAGMA foreign_keys = 0;
    CREATE TABLE orgs (id integer NOT NULL PRIMARY KEY, label, parent_id REFERENCES orgs); INSERT INTO orgs VALUES (1, 'one', NULL), (2, 'two', 1);
    CREATE TABLE carts (org_id bigint NOT NULL REFERENCES orgs, no integer NOT NULL, label, gone, PRIMARY KEY (org_id, no));
    INSERT INTO carts VALUES (1, 5, 'one', 0), (2, 5, 'two', 0), (1, 6, 'one', 1);
    CREATE TABLE lines (id integer NOT NULL PRIMARY KEY, owner NOT NULL, no NOT NULL, label, gone, FOREIGN KEY (owner, no) REFERENCES carts);
    INSERT INTO lines VALUES (1, 1, 5, 'one', 0), (2, 2, 5, 'two', 0), (3, 9, 5, 'nobody', 1);
    CREATE TABLE tags (id integer NOT NULL PRIMARY KEY, org_id bigint NOT NULL, label); INSERT INTO tags VALUES (1, 1, 'one'), (2, 2, 'two');
    CREATE TABLE parcels (id integer NOT NULL PRIMARY KEY, line_id integer NOT NULL REFERENCES lines, tag_id integer REFERENCES tags, label);
    INSERT INTO parcels VALUES (1, 1, NULL, 'one'), (2, 2, 2, 'two'), (3, 1, 2, 'both');
    CREATE TABLE moves (src REFERENCES parcels, dst REFERENCES parcels, label); INSERT INTO moves VALUES (1, NULL, 'one'), (NULL, 2, 'two'), (1, 2, 'both'), (NULL, NULL, 'nobody');
    CREATE TABLE logins (email TEXT PRIMARY KEY, password, org_id bigint REFERENCES orgs); INSERT INTO logins VALUES ('a@one.org', 'x', 1), ('b@two.org', 'x', 2);
    CREATE TABLE visits (who TEXT REFERENCES logins, label); INSERT INTO visits VALUES ('a@one.org', 'one'), ('b@two.org', 'two');
    CREATE TABLE comments (content_type_id, object_id, tag_id REFERENCES tags, label); INSERT INTO comments VALUES (1, 2, 1, 'two');
    CREATE TABLE units (label); INSERT INTO units VALUES ('shared'); CREATE VIEW kept AS SELECT label FROM lines WHERE NOT gone";
const CARTS: &str = "access.tables = 'listed'\nvariables.org = { type = 'integer', default = 1 }\n";

fn labels(server: &mut Server, table: &str) -> String {
    let rows = server.rows(&format!("SELECT DISTINCT label FROM {table} ORDER BY 1"));
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[0].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_row_shows_only_with_its_parent_however_that_is_withheld_and_follows_its_commits() {
    for parents in [
        "tables.carts.rows = 'org_id = :org'\ntables.lines.follows = 'carts'",
        "tables.carts = { rows = 'org_id = :org -- ours', hidden = true }\ntables.lines = { follows = 'CARTS', columns = ['label'] }",
        "tables.carts.rows = 'org_id = :org'\ntables.lines = { follows = ['carts'], mask.id = 'id + (SELECT count(*) FROM parcels)' }",
        "tables.orgs.rows = 'id = :org'\ntables.lines = { follows = { table = 'orgs', columns = ['owner'] }, hidden = true }",
    ] {
        for policy in both_kinds(&format!(
            "{CARTS}{parents}\ntables.parcels = {{ follows = 'lines', rows = 'id < 3' }}"
        )) {
            let scratch = Scratch::with(SAAS);
            let mut server = scratch.serve(&policy);
            assert_eq!(labels(&mut server, "parcels"), "one", "{policy}");
            scratch.execute("UPDATE lines SET owner = 3 - owner WHERE id < 3");
            assert_eq!(labels(&mut server, "parcels"), "two", "{policy}");
        }
    }
}

#[test]
fn a_key_compares_as_a_foreign_key_does() {
    let scratch = Scratch::with(
        "PRAGMA foreign_keys = 0; CREATE TABLE p (k TEXT PRIMARY KEY, mine); INSERT INTO p VALUES ('ab', 1), ('AB', 0), ('07', 1), ('7', 0);
        CREATE TABLE q (k TEXT COLLATE NOCASE PRIMARY KEY, mine); INSERT INTO q VALUES ('ab', 1);
        CREATE TABLE c (k TEXT COLLATE NOCASE REFERENCES p); INSERT INTO c VALUES ('ab'), ('AB'), (NULL), ('dangling');
        CREATE TABLE d (k INT REFERENCES p); INSERT INTO d VALUES (7); CREATE TABLE e (k TEXT REFERENCES q); INSERT INTO e VALUES ('Ab')",
    );
    let rules = "tables = { p.rows = 'mine', q.rows = 'mine', c.follows = 'p', d.follows = 'p', e.follows = 'q' }";
    for policy in both_kinds(rules) {
        let rows = scratch
            .serve(&policy)
            .rows("SELECT k FROM c UNION ALL SELECT k FROM d UNION ALL SELECT k FROM e");
        assert_eq!(rows, json!([["ab"], ["Ab"]]), "{policy}");
    }
}

#[test]
fn a_follows_that_cannot_mean_one_thing_is_refused_with_the_cause() {
    let scratch =
        Scratch::with(&format!("{SAAS}; CREATE TABLE loose (l REFERENCES tags (org_id))"));
    for (rules, cause) in [
        ("lines.follows = 'carts'", "carts has no `tenant`, `rows`,"),
        ("orgs = { follows = 'orgs', rows = 'id = 1' }", "circle"),
        ("units.follows = 'tags'", "declares no foreign key to tags"),
        ("moves.follows = 'parcels'", "several foreign keys"),
        ("lines.follows = 'cart'", "Did you mean carts?"),
        ("lines.follows = { table = 'carts', columns = ['no'] }", "which is (org_id, no)"),
        ("units.follows = { table = 'tags', columns = ['lable'] }", "Did you mean label?"),
        ("loose.follows = 'tags'", "not unique"),
        ("lines.follows = []", "the list is empty"),
        ("lines.follows = { tabel = 'carts' }", "expected a table's name"),
    ] {
        for policy in both_kinds(&format!("tables.tags.rows = 'org_id = 1'\ntables.{rules}")) {
            let ran = scratch.run(&policy, &["query", "SELECT 1"]);
            assert!(ran.status == 2 && ran.stderr.contains(cause), "{rules}: {ran:?}");
        }
    }
}

#[test]
fn init_shows_each_tenant_its_own_rows_and_the_check_finds_only_a_key_that_crosses() {
    let scratch = Scratch::with(SAAS);
    let policy = scratch.run("", &["policy", "init", "--tenant", "ORG_ID"]).stdout;
    let policy = &policy[policy.find("version =").unwrap()..];
    // The parent of the second organisation is the first.
    for (tenant, name, crosses) in [("tenant=1", "one", false), ("tenant=2", "two", true)] {
        let mut server = Server::start(scratch.command(policy).args(["--set", tenant]));
        assert_eq!(
            server.tables(),
            json!(["carts", "kept", "lines", "logins", "orgs", "parcels", "tags", "visits"])
        );
        for table in ["carts", "kept", "lines", "orgs", "parcels", "tags", "visits"] {
            assert_eq!(labels(&mut server, table), name, "{table} under {policy}");
        }
        let checked = scratch.run(policy, &["--set", tenant, "policy", "check", "--strict"]);
        assert_has(&checked.stdout, &format!("{} open and 0 accepted", u8::from(crosses)));
        assert_eq!(checked.stdout.contains("crosses-tenants:orgs.parent_id"), crosses);
    }
    assert_has(
        scratch.run(policy, &["--set", "tenant=1", "policy", "explain"]).stdout,
        "follows carts, by owner, no",
    );
    assert_has(
        scratch.run("", &["policy", "init", "--tenant", "nope"]).stderr,
        "No table has a column nope",
    );
}

#[test]
fn init_never_gives_a_row_to_the_tenant_of_its_author_alone() {
    let scratch = Scratch::with(
        "CREATE TABLE staff (id INTEGER PRIMARY KEY, org INT); CREATE TABLE orders (id INTEGER PRIMARY KEY, org INT);
        CREATE TABLE django_content_type (id INTEGER PRIMARY KEY);
        CREATE TABLE tickets (id INTEGER PRIMARY KEY, order_id NOT NULL REFERENCES orders, last_reply_id REFERENCES replies);
        CREATE TABLE replies (id INTEGER PRIMARY KEY, ticket_id NOT NULL REFERENCES tickets, by NOT NULL REFERENCES staff);
        CREATE TABLE stars (id INTEGER PRIMARY KEY, target_ct REFERENCES django_content_type, target_id, by NOT NULL REFERENCES staff);
        CREATE TABLE edits (star_id NOT NULL REFERENCES stars, by NOT NULL REFERENCES staff);
        CREATE TABLE events (order_id NOT NULL, no, by NOT NULL REFERENCES staff);
        INSERT INTO staff VALUES (1, 1), (2, 2); INSERT INTO orders VALUES (1, 1), (2, 2);
        INSERT INTO tickets VALUES (1, 1, NULL), (2, 2, NULL); INSERT INTO replies VALUES (8, 1, 1), (9, 2, 1)",
    );
    let policy = scratch.run("", &["policy", "init", "--tenant", "org"]).stdout;
    let mut server = Server::start(
        scratch.command(&policy[policy.find("version =").unwrap()..]).args(["--set", "tenant=1"]),
    );
    assert_eq!(server.tables(), json!(["orders", "replies", "staff", "tickets"]), "{policy}");
    assert_eq!(server.rows("SELECT id FROM replies"), json!([[8]]), "{policy}");
}

/// The messages of the findings with this id and subject.
fn found(scratch: &Scratch, rules: &str, finding: &str) -> Vec<String> {
    let ran = scratch
        .run(&format!("{CARTS}secrets.key_file = 'k'\n{rules}"), &["policy", "check", "--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(report["ok"], true, "{ran:?}");
    let is_it = |own: &&Value| {
        format!("{}:{}", own["id"], own["subject"]).replace('"', "").starts_with(finding)
    };
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_it)
        .map(|own| own["message"].as_str().unwrap().into())
        .collect()
}

#[test]
#[rustfmt::skip]
fn each_finding_gives_a_cure_after_which_it_is_gone() {
    let scratch = Scratch::with(&format!(
        "{SAAS}; CREATE TABLE p (k TEXT COLLATE NOCASE PRIMARY KEY); INSERT INTO p VALUES ('ab'); CREATE TABLE c (k TEXT REFERENCES p); INSERT INTO c VALUES ('AB')"
    ));
    scratch.key("k", &[1; 32]);
    // The mistake stands between the marks, and the cure takes its place.
    for (finding, marked, cure) in [
        ("unfiltered-child:lines", "tables.carts.rows = 'org_id = :org'\n[tables.lines]\nrows = 'NOT gone'\n«»", "follows = \"carts\""),
        ("unfiltered-child:lines", "tables.carts.rows = 'org_id = :org'\n[tables.lines]\n«rows = 'no IN (SELECT no FROM carts)'»", "follows = \"carts\""),
        ("unfiltered-child:moves", "tables.parcels.rows = 'id = 1'\n[tables.moves]\nrows = 'dst IN (SELECT id FROM parcels)'\n«»", "follows = { table = \"parcels\", columns = [\"src\"] }"),
        ("unfiltered-child:tags", "tables.carts.rows = 'org_id = :org'\n[tables.tags]\n«»", "tenant = \"org_id\""),
        ("unfiltered-child:tags", "tables.orgs.rows = 'id = :org'\ntables.carts.follows = 'orgs'\n[tables.tags]\n«»", "tenant = \"org_id\""),
        ("unfiltered-child:orgs", "tables.carts.rows = 'org_id = :org'\n[tables.orgs]\n«»", "tenant = \"id\""),
        ("unfiltered-child:parcels", "tables.lines.rows = 'owner = :org'\n[tables.parcels]\nrows = 'line_id IN (SELECT id FROM unrestricted.lines)'\n«»", "follows = \"lines\""),
        ("unfiltered-child:parcels", "tables.lines.rows = 'owner = 1'\n[tables.parcels]\nrows = 'line_id IS NOT NULL'\n«»", "follows = \"lines\""),
        ("shared-pseudonyms:w.p", "tables.lines.mask.id = 'pseudonym(id)'\nviews.w.sql = \"SELECT «pseudonym(+id)» AS p FROM unrestricted.tags\"", "pseudonym(+id, 'tags.id')"),
        ("rule-reads-restricted:lines", "tables.tags.rows = 'id = 1'\ntables.lines.rows = '(SELECT count(*) = 0 FROM «tags» t WHERE t.id = lines.id)'", "unrestricted.tags"),
        ("rule-reads-restricted:lines", "tables.tags.rows = 'id = 1'\ntables.lines.rows = 'id IN (SELECT o.id FROM «tags» t RIGHT JOIN unrestricted.orgs o ON t.id = o.id WHERE coalesce(t.id, 0) = 0)'", "unrestricted.tags"),
        ("key-withheld-on-one-side:visits.who", "tables.logins.mask.email = 'pseudonym(email)'\n[tables.visits]\n«»", "mask.\"who\" = \"pseudonym(who)\""),
        ("key-withheld-on-one-side:c.k", "tables.p.mask.k = 'pseudonym(«k»)'\ntables.c.mask.k = 'pseudonym(«k»)'", "lower(trim(k))"),
        ("shared-pseudonyms:tags.id", "tables.lines.mask.id = 'pseudonym(id)'\ntables.parcels.mask.line_id = 'pseudonym(line_id)'\ntables.tags.mask.id = \"«pseudonym(id)»\"", "pseudonym(id, 'tags.id')"),
        ("bare-outer-name:lines", "tables.lines.rows = 'EXISTS (SELECT 1 FROM unrestricted.tags t WHERE t.org_id = «owner»)'", "lines.owner"),
        ("view-bypassed:kept", "tables.kept.rows = 'label > \"\" || 1'\n[tables.lines]\n«»", ""),
        ("open-to-new:w", "views.w.sql = 'SELECT «*» FROM (SELECT * FROM unrestricted.units)'", ""),
        ("rule-reads-restricted:lines", "tables.tags.mask.label = 'NULL'\ntables.lines.rows = 'id IN (SELECT o.id FROM unrestricted.orgs o JOIN «tags» USING (label))'", "unrestricted.tags"),
        ("rule-reads-restricted:lines", "tables.tags.rows = 'id = 1'\ntables.lines.rows = '(id IN (SELECT id FROM «tags»)) IS NOT 1'", "unrestricted.tags"),
    ] {
        let marked = marked.replace("\"\" || 1", "1");
        let messages = found(&scratch, &marked.replace(['«', '»'], ""), finding);
        assert!(messages.len() == 1 && messages[0].contains(cure), "{marked}: {messages:?}");
        let cure = match finding {
            "view-bypassed:kept" => "rows = 'label > 1'",
            "open-to-new:w" => "label",
            _ => cure,
        };
        let mended: String = marked.split(['«', '»']).enumerate().map(|(at, part)| if at % 2 == 0 { part } else { cure }).collect();
        assert_eq!(found(&scratch, &mended, finding.split(':').next().unwrap()), [""; 0], "{mended}");
    }
}

#[test]
fn a_test_can_fail_and_can_read_what_is_withheld() {
    let scratch = Scratch::with(SAAS);
    let others = "SELECT count(*) FROM tags JOIN unrestricted.tags real USING (id) WHERE real.org_id <> :org";
    for (rows, sql, outcome, failure) in [
        ("org_id = :org", "SELECT org_id FROM tags", "error = 'SQL_ERROR'", ""),
        (
            "org_id = :org",
            "SELECT orgid FROM tags",
            "error = 'SQL_ERROR'",
            "fails on the real tables too: no such column: orgid",
        ),
        ("org_id = :org", "SELECT * FROM units", "error = 'SQL_ERROR'", ""),
        (
            "org_id = :org",
            "SELECT * FROM unit",
            "error = 'SQL_ERROR'",
            "fails on the real tables too",
        ),
        ("org_id = :org", others, "rows = [[0]]", ""),
        ("org_id >= :org", others, "rows = [[0]]", "row 1 is not the expected one"),
    ] {
        let rules = format!(
            "{CARTS}tables.tags = {{ hide = ['org_id'], rows = '{rows}' }}\n[[tests]]\nname = 't'\nsql = '{sql}'\n{outcome}"
        );
        for policy in both_kinds(&rules) {
            let ran = scratch.run(&policy, &["policy", "check"]);
            assert!(
                ran.status == i32::from(!failure.is_empty()) && ran.stdout.contains(failure),
                "{sql}: {ran:?}"
            );
            assert_ne!(scratch.run(&policy, &["query", &others.replace(":org", "1")]).status, 0);
        }
    }
}

#[test]
fn pseudonyms_of_two_kinds_differ_and_the_plain_one_is_neither() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 1 AS a, 1 AS b, 1 AS c, 1 AS d");
    scratch.key("k", &[1; 32]);
    let rules = "secrets.key_file = 'k'
        tables.t.mask = { a = \"pseudonym(a, 'x')\", b = \"pseudonym(b, 'y')\", c = \"pseudonym(c, 'x')\", d = 'pseudonym(d)' }";
    for policy in both_kinds(rules) {
        assert_eq!(
            scratch.serve(&policy).rows("SELECT a = b, a = c, d IN (a, b), length(a) FROM t"),
            json!([[0, 1, 0, 32]])
        );
    }
}

#[test]
fn init_leaves_out_a_setting_by_its_row_s_name_and_keeps_a_shop_s_catalogue() {
    let scratch = Scratch::with(
        "CREATE TABLE options (option_name, option_value); INSERT INTO options VALUES ('theme', 'dark'), ('smtp_password', 'plum');
        CREATE TABLE products (name, price, description); INSERT INTO products VALUES
            ('The very long name of a kettle that we sell', 9.5, 'It boils two litres of water in under three minutes.')",
    );
    let policy = scratch.run("", &["policy", "init"]).stdout;
    let mut server = scratch.serve(&policy[policy.find("version =").unwrap()..]);
    assert_eq!(
        server.query("SELECT * FROM options, products")["columns"],
        json!(["option_name", "name", "price", "description"])
    );
}

/// In a `STRICT` table, `ANY` converts nothing, so the text '1' and the number 1 are two parents.
#[test]
fn a_child_of_a_strict_any_key_follows_only_the_parent_of_its_own_type() {
    let scratch = Scratch::with(
        "CREATE TABLE parents (k ANY PRIMARY KEY, shown INT) STRICT; INSERT INTO parents VALUES ('1', 1), (1, 0), (2, 1);
        CREATE TABLE children (k NUMERIC REFERENCES parents, label); INSERT INTO children VALUES (1, 'withheld'), (2, 'shown')",
    );
    for policy in both_kinds("tables.parents.rows = 'shown'\ntables.children.follows = 'parents'") {
        assert_eq!(labels(&mut scratch.serve(&policy), "children"), "shown", "{policy}");
    }
}
