//! The mistakes that `policy check` finds, and the sound policies in which it must find none.

use crate::support::*;

const FIRM: &str = "
    CREATE TABLE cust (id INTEGER PRIMARY KEY, tenant INT, email TEXT, remark TEXT);
    INSERT INTO cust VALUES (1, 7, 'one@example.com', 'call +44 20 7946 0001'), (2, 7, 'two@example.com', 'ok'), (3, 9, 'no-at-sign', 'ok');
    CREATE TABLE optout (email TEXT); INSERT INTO optout VALUES ('two@example.com');
    CREATE TABLE sale (id INTEGER PRIMARY KEY, cust_id INT REFERENCES cust, amount INT); INSERT INTO sale VALUES (1, 1, 10), (2, 3, 40);
    CREATE TABLE refund (sale_id REFERENCES sale); CREATE TABLE logins AS SELECT 'x' AS pwd, 1 AS role, jsonb('[1, \"one@example.com\"]') AS doc;
    CREATE TABLE inbox (line); CREATE TABLE history (line); CREATE TABLE tally (n);
    CREATE TRIGGER a AFTER UPDATE OF email ON cust BEGIN INSERT INTO inbox VALUES (old.email); INSERT INTO tally VALUES (old.id * 2); END;
    CREATE TRIGGER b AFTER INSERT ON inbox BEGIN INSERT INTO history VALUES (new.line); END;
    CREATE VIEW mailable AS SELECT id FROM cust WHERE email NOT IN (SELECT email FROM optout);
    CREATE VIEW cards AS SELECT id, c.email AS contact FROM cust c WHERE tenant = 7;";

/// The subjects of the findings with this id.
fn subjects(scratch: &Scratch, policy: &str, id: &str) -> String {
    let ran = scratch.run(policy, &["policy", "check", "--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(
        report["ok"] == true
            && !["one@", "7946", "no-at-sign"].iter().any(|value| ran.stdout.contains(value)),
        "{ran:?}"
    );
    let found = report["findings"].as_array().unwrap().iter().filter(|finding| finding["id"] == id);
    found.map(|finding| finding["subject"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_mistake_is_found_and_its_cure_is_not() {
    let scratch = Scratch::with(FIRM);
    scratch.key("k", &[1; 32]);
    let filtered = "tables.cust.rows = 'tenant = 7'\n";
    let child = |rule: &str| format!("{filtered}tables.sale.rows = '{rule}'");
    let masked =
        |rule: &str| format!("tables.optout.mask.email = \"'*'\"\ntables.cust.rows = '{rule}'");
    let by_key = "secrets.key_file = 'k'\ntables.cust.mask = { id = 'pseudonym(id)', email = 'pseudonym(email)', remark = 'redact(remark)' }";
    let cases: &[(&str, &str, &str)] = &[
        ("sensitive-column", "", "cust.email cust.remark logins.pwd logins.doc optout.email"),
        ("sensitive-column", by_key, "logins.pwd logins.doc optout.email"),
        (
            "sensitive-column",
            "access.tables = 'listed'\nviews.v.sql = 'SELECT email AS e FROM unrestricted.optout'",
            "v.e",
        ),
        (
            "weak-mask",
            "tables.cust.mask.email = \"'***' || substr(email, instr(email, '@'))\"",
            "cust.email",
        ),
        ("weak-mask", "tables.cust.mask.email = \"'***@' || email_domain(email)\"", ""),
        ("weak-mask", by_key, ""),
        ("filter-passes-all", "tables.cust.rows = 'tenant = 7 OR 9'", "cust"),
        ("filter-passes-all", &child("EXISTS (SELECT 1 FROM cust WHERE cust_id > 0)"), "sale"),
        (
            "filter-passes-all",
            "tables.cust.rows = 'nullif(tenant, 9)'\ntables.tally.rows = '1'",
            "",
        ),
        ("rule-reads-restricted", &masked("email NOT IN (SELECT email FROM optout)"), "cust"),
        ("rule-reads-restricted", &masked("email NOT IN unrestricted.optout"), ""),
        (
            "rule-reads-restricted",
            &child("cust_id NOT IN (SELECT id FROM cust WHERE id > 1 AND 1)"),
            "sale",
        ),
        (
            "rule-reads-restricted",
            &child("NOT (amount > 1 AND EXISTS (SELECT 1 FROM cust))"),
            "sale",
        ),
        (
            "rule-reads-restricted",
            &child("(SELECT count(*) FROM cust c WHERE c.id = cust_id) = 0"),
            "sale",
        ),
        (
            "rule-reads-restricted",
            &child(
                "amount NOT IN (1) AND cust_id IS NOT NULL AND cust_id IN (SELECT id FROM cust)",
            ),
            "",
        ),
        (
            "rule-reads-restricted",
            &child("0 = (SELECT count(*) FROM cust c WHERE c.id = cust_id)"),
            "sale",
        ),
        ("rule-reads-restricted", &child("(cust_id IN (SELECT id FROM cust)) IS NOT 1"), "sale"),
        (
            "rule-reads-restricted",
            &child("(SELECT id FROM cust c WHERE c.id = cust_id) IS NULL"),
            "sale",
        ),
        (
            "rule-reads-restricted",
            &child("(SELECT tenant FROM cust c WHERE c.id = cust_id) = 7"),
            "",
        ),
        (
            "rule-reads-restricted",
            &masked("id IN (SELECT c.id FROM unrestricted.cust c JOIN optout USING (email))"),
            "cust",
        ),
        ("rule-reads-restricted", &child("iif(cust_id IN (SELECT id FROM cust), 0, 1)"), "sale"),
        (
            "rule-reads-restricted",
            &child("(SELECT count(*) FROM cust c WHERE c.id = cust_id) > 0"),
            "",
        ),
        (
            "rule-reads-restricted",
            "tables.optout.rows = '0'\ntables.sale.rows = 'cust_id IN mailable'",
            "sale",
        ),
        ("unfiltered-child", filtered, "sale"),
        ("unfiltered-child", &format!("{filtered}tables.sale.hidden = true"), "refund"),
        (
            "sensitive-column",
            "access.tables = 'listed'\ntables.logins.mask = { pwd = 'redact(pwd)', role = 'pwd' }",
            "logins.pwd logins.role logins.doc",
        ),
        (
            "sensitive-column",
            "access.tables = 'listed'\nviews.v.sql = 'SELECT pwd AS p FROM unrestricted.logins'",
            "v.p",
        ),
        ("unfiltered-child", &child("cust_id IN (SELECT id FROM cust)"), "refund"),
        ("view-bypassed", "tables.cards.hide = ['contact']", "cards.contact"),
        ("view-bypassed", "tables.cards.hide = ['contact']\ntables.cust.mask.email = '1'", ""),
        ("view-on-masked", "tables.cust.mask.email = '1'", "mailable"),
        ("copied-by-trigger", "tables.cust.hide = ['email']", "history inbox"),
        ("copied-by-trigger", &format!("{filtered}tables.inbox.hidden = true"), "history tally"),
        ("copied-by-trigger", "tables.cust.hide = ['remark']", ""),
        (
            "unexpectedly-hidden",
            "access.tables = 'listed'\n[tables.mailable]\n[tables.cust]",
            "mailable",
        ),
        ("open-to-new", "tables.cust.hide = ['email']\ntables.sale.columns = ['id']", "* cust"),
        ("open-to-new", "tables.cust.description = 'withholds nothing'", ""),
    ];
    for (id, rules, expected) in cases {
        for policy in both_kinds(rules) {
            assert_eq!(subjects(&scratch, &policy, id), *expected, "{id} under {policy}");
        }
    }
}

#[test]
fn of_a_large_table_a_sample_is_read_from_all_over_and_the_output_says_so() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE log AS {} SELECT iif(i > 59000, 'from a@example.com', 'ok') AS line FROM n; CREATE VIEW endless AS {ENDLESS}",
        numbers(60_000)
    ));
    let out = scratch.run("", &["policy", "check"]).stdout;
    assert_has(&out, "sensitive-column:log.line");
    assert_has(&out, "Only a sample of the rows was looked at in: endless, log.");
}

#[test]
fn a_draft_names_a_table_that_only_its_first_round_had_to_sample() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE log AS {} SELECT 'ok' AS line FROM n; CREATE TABLE other (id, email)",
        numbers(6000)
    ));
    let ran = scratch.run("", &["policy", "init"]);
    assert_has(ran.stderr, "only a sample of the rows was looked at in: log.");
}

#[test]
fn a_draft_judges_a_column_anew_once_its_foreign_key_leads_to_a_table_that_is_left_out() {
    let tables = "CREATE TABLE parent (id TEXT PRIMARY KEY); CREATE TABLE child (n, link REFERENCES parent);
        INSERT INTO parent VALUES ('9fK2mQx7Lp0ZbV3nR8sT1wYc'); INSERT INTO child SELECT 1, id FROM parent;";
    let unreadable = format!("{tables} ALTER TABLE parent ADD broken AS (json(id))");
    for (script, line) in
        [(tables, "\n  \"link\",\n"), (&unreadable, "# \"link\",  # may be sensitive: some value")]
    {
        assert_has(Scratch::with(script).run("", &["policy", "init"]).stdout, line);
    }
}

#[test]
fn a_copy_is_found_of_any_sampled_values_of_a_sensitive_column() {
    // The source is sensitive by its values, by its name while it is hidden, or as a key.
    for (column, value, policy) in [
        ("a", "'user' || i || '@example.com'", ""),
        ("password", "'plum' || i", "tables.source.hide = ['password']"),
        ("salt", "'plum' || i", "tables.source.hide = ['salt']"),
    ] {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE source AS {} SELECT i, iif(i = 1, {value}, 'pear' || i) AS {column} FROM n;
             CREATE TABLE other AS SELECT {column} AS b FROM source WHERE i > 900",
            numbers(1000)
        ));
        let report = scratch.run(policy, &["policy", "check"]).stdout;
        assert_has(
            report,
            &format!("other.b may be sensitive: it holds the values of source.{column}"),
        );
    }
}

#[test]
fn strict_fails_on_an_open_finding_and_on_an_acceptance_that_matches_nothing() {
    let scratch = Scratch::with("CREATE TABLE t (id, \"Pass\u{1b}word secret\")");
    let accept = "review.accept.\"sensitive-column:T.pass\\u001bword secret\" = 'It is empty'\n";
    let stale = format!("{accept}review.accept.'weak-mask:t.id' = 'Gone'");
    for (policy, status, part) in [
        ("\n[tables.T]", 1, "policy.toml:5]"),
        (accept, 0, "Accepted: sensitive-column:t.Pass\\u{1b}word secret: It is empty"),
        (&stale, 1, "policy.toml:5: review.accept.\"weak-mask:t.id\": matches no finding"),
    ] {
        let ran = scratch.run(policy, &["policy", "check", "--strict"]);
        assert!(ran.status == status && ran.stdout.contains(part), "{ran:?}");
        assert_eq!(scratch.run(policy, &["policy", "check"]).status, 0);
    }
    assert_has(
        scratch.run(accept, &["policy", "check", "--json"]).stdout,
        r#""accepted":"It is empty""#,
    );
}

#[test]
fn a_rule_that_fails_on_a_row_fails_the_check_and_is_not_quoted() {
    let scratch = Scratch::with("CREATE TABLE t AS SELECT 'SECRET' AS path");
    for policy in both_kinds("tables.t.mask.path = \"json_extract('{}', path)\"") {
        let ran = scratch.run(&policy, &["policy", "check"]);
        assert!(ran.status == 1 && !format!("{ran:?}").contains("SECRET"), "{ran:?}");
    }
}

#[test]
fn generated_columns_are_judged_by_their_values_and_one_that_fails_hides_no_other_finding() {
    let unknown_function =
        "ALTER TABLE t ADD broken AS (lower(a)); ALTER TABLE t ADD c AS (a || '@example.com');
        PRAGMA writable_schema = 1; UPDATE sqlite_schema SET sql = replace(sql, 'lower', 'app_fn')";
    let error_in_a_row =
        "ALTER TABLE t ADD broken AS (json(a)); ALTER TABLE t ADD c AS (a || '@example.com')";
    for columns in [unknown_function, error_in_a_row] {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE t AS SELECT 'ann' AS a, 'bob@example.com' AS b; {columns}"
        ));
        let report = scratch.run("", &["policy", "check"]).stdout;
        let is_reported = |column: &str| report.contains(&format!("t.{column} may be sensitive"));
        assert_eq!(
            ["a", "b", "broken", "c"].map(is_reported),
            [false, true, false, true],
            "{report}"
        );
    }
}
