//! A rule compares a computed column, and reads a name such as `oid`, as it would on the real tables, or it is refused.

use crate::support::*;

/// Person 2 has opted out. `people.code` is text, while the JSON has a number.
const PEOPLE: &str = r#"CREATE TABLE people (code TEXT, number INT, loose, email TEXT, note);
    INSERT INTO people VALUES ('1', 1, 1, 'a@x.org', 'ok'), ('2', 2, 2, 'b@x.org', 'opted out');
    CREATE TABLE requests (payload TEXT, person, email TEXT); INSERT INTO requests VALUES ('{"person":2}', 0, 'B@x.org');
    CREATE TABLE strict (person ANY) STRICT; INSERT INTO strict VALUES (2);
    CREATE VIEW parsed AS SELECT payload ->> 'person' AS person, lower(email) AS email FROM requests;
    CREATE VIEW again AS SELECT * FROM parsed"#;

/// Each way to have a computed column `person` without a type, with the name by which a rule reads it.
const COMPUTED: [(&str, &str); 6] = [
    ("v", "views.v.sql = \"SELECT payload ->> 'person' AS person FROM unrestricted.requests\""),
    ("v", "views.v.sql = 'SELECT person FROM unrestricted.again'"),
    ("parsed", "tables.parsed.rows = '1'"),
    ("again", "tables.parsed.rows = '1'"),
    ("requests", "tables.requests.mask.person = \"payload ->> 'person'\""),
    ("parsed", "tables.parsed.mask.person = 'coalesce(person, 0)'"),
];

/// Filters that exclude the row whose `@` equals `person` in the table `#`.
const EXCLUSIONS: [&str; 15] = [
    "@ NOT IN (SELECT person FROM #)",
    "@ <> (SELECT person FROM #)",
    "@ < (SELECT person COLLATE BINARY FROM #)",
    "(@, 1) NOT IN (SELECT person, 1 FROM #)",
    "(@, 1) <> (SELECT person, 1 FROM #)",
    "NOT EXISTS (SELECT 1 FROM # WHERE person IS @)",
    "NOT EXISTS (SELECT 1 FROM # WHERE @ BETWEEN person AND person)",
    "NOT EXISTS (SELECT 1 FROM # WHERE CASE @ WHEN person THEN 1 END)",
    "NOT EXISTS (SELECT person AS p FROM # WHERE p = @)",
    "NOT EXISTS (SELECT 1 FROM # WHERE (person, 1) IN (VALUES (@, 1)))",
    "NOT EXISTS (SELECT 1 FROM (SELECT @ AS person) JOIN # USING (person))",
    "NOT EXISTS (SELECT 1 FROM (SELECT @ AS person) NATURAL JOIN #)",
    "@ NOT IN (SELECT 7 UNION SELECT person FROM #)",
    "@ NOT IN (WITH w(p) AS (SELECT person FROM #) SELECT * FROM w)",
    "NOT EXISTS (WITH RECURSIVE r(p, hit) AS (SELECT person, 0 FROM # UNION SELECT p, p = @ FROM r) SELECT 1 FROM r WHERE hit)",
];

fn excluding(filter: &str, column: &str, (table, rules): (&str, &str)) -> String {
    format!("{rules}\ntables.people.rows = \"{}\"", filter.replace('@', column).replace('#', table))
}

#[track_caller]
fn assert_refused(scratch: &Scratch, rules: &str, cause: &str) {
    for policy in both_kinds(rules) {
        let ran = scratch.run(&policy, &["query", "SELECT 1"]);
        assert!(ran.status != 0 && ran.stderr.contains(cause), "{policy}\n{ran:?}");
    }
}

#[track_caller]
fn assert_rows(scratch: &Scratch, rules: &str, sql: &str, expected: Value) {
    for policy in both_kinds(rules) {
        assert_eq!(scratch.serve(&policy).rows(sql), expected, "{policy}");
    }
}

/// Each exclusion with the first kind of computed column, and each kind with the first exclusion.
fn exclusions_and_kinds() -> Vec<(&'static str, (&'static str, &'static str))> {
    let exclusions = EXCLUSIONS.map(|filter| (filter, COMPUTED[0]));
    let kinds = COMPUTED.map(|kind| (EXCLUSIONS[0], kind));
    [&exclusions[..], &kinds[1..]].concat()
}

#[test]
fn comparing_text_with_a_computed_column_that_may_be_a_number_is_refused() {
    let scratch = Scratch::with(PEOPLE);
    for (filter, kind) in exclusions_and_kinds() {
        assert_refused(&scratch, &excluding(filter, "code", kind), "write CAST(person AS TEXT)");
    }
}

#[test]
fn comparing_a_number_with_a_computed_column_excludes_the_row() {
    let scratch = Scratch::with(PEOPLE);
    for (filter, kind) in exclusions_and_kinds() {
        assert_rows(
            &scratch,
            &excluding(filter, "number", kind),
            "SELECT note FROM people",
            json!([["ok"]]),
        );
    }
}

#[test]
fn a_cast_cures_the_comparison_and_what_converts_alike_needs_none() {
    let scratch = Scratch::with(PEOPLE);
    let typed =
        ("v", "views.v.sql = 'SELECT CAST(person AS TEXT) AS person FROM unrestricted.parsed'");
    let lowered = ("v", "views.v.sql = 'SELECT lower(email) AS email FROM unrestricted.requests'");
    for (filter, kind) in [
        ("code NOT IN (SELECT CAST(person AS TEXT) FROM #)", COMPUTED[0]),
        ("code NOT IN (SELECT CAST(person AS NUMERIC) FROM #)", COMPUTED[0]),
        ("code NOT IN (SELECT person FROM #)", typed),
        ("code NOT IN (SELECT person + 0 FROM #)", COMPUTED[0]),
        ("loose NOT IN (SELECT person FROM #)", COMPUTED[0]),
        ("NOT EXISTS (SELECT 1 FROM # WHERE code IN (person, 7))", COMPUTED[0]),
        ("email NOT IN (SELECT email FROM #)", lowered),
        (
            "email NOT IN (SELECT email FROM #)",
            ("v", "views.v.sql = 'SELECT email FROM unrestricted.again'"),
        ),
        ("email NOT IN (SELECT email FROM #)", ("again", "tables.parsed.rows = '1'")),
        ("code NOT IN (SELECT person FROM #)", ("unrestricted.parsed", "tables.parsed.rows = '1'")),
        ("code NOT IN (SELECT person FROM #)", ("again", "tables.requests.rows = '1'")),
        (
            "code NOT IN (SELECT person FROM #)",
            ("requests", "tables.requests.mask.person = 'length(email) - 5'"),
        ),
    ] {
        assert_rows(
            &scratch,
            &excluding(filter, "", kind),
            "SELECT note FROM people",
            json!([["ok"]]),
        );
    }
}

#[test]
fn a_column_without_a_type_converts_nothing_through_a_view_either() {
    let scratch = Scratch::with(PEOPLE);
    let rules = excluding(
        EXCLUSIONS[0],
        "code",
        ("v", "views.v.sql = 'SELECT person FROM unrestricted.strict'"),
    );
    assert_rows(&scratch, &rules, "SELECT note FROM people", json!([["ok"], ["opted out"]]));
}

#[test]
fn a_number_that_reaches_computed_text_by_another_way_is_noticed() {
    let scratch = Scratch::with(PEOPLE);
    let text = ("v", "views.v.sql = 'SELECT lower(email) AS person FROM unrestricted.requests'");
    for filter in [
        "code NOT IN (SELECT * FROM (SELECT person FROM v UNION SELECT 2))",
        "code NOT IN (SELECT person FROM v FULL JOIN strict USING (person))",
    ] {
        assert_refused(&scratch, &excluding(filter, "", text), "write CAST(person AS TEXT)");
    }
}

#[test]
fn a_stored_view_that_would_compare_differently_is_hidden() {
    let scratch = Scratch::with(&format!(
        "{PEOPLE}; CREATE VIEW by_code AS SELECT note FROM people WHERE code NOT IN (SELECT person FROM again);
        CREATE VIEW by_number AS SELECT note FROM people WHERE number NOT IN (SELECT person FROM again)"
    ));
    for policy in both_kinds("tables.parsed.rows = '1'") {
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT * FROM by_number"), json!([["ok"]]));
        assert_has(server.error("SELECT * FROM by_code"), "no such table");
        assert_has(scratch.run(&policy, &["policy", "explain"]).stdout, "compares parsed.person");
    }
}

#[test]
fn a_migration_that_changes_a_comparison_stops_a_running_server() {
    for policy in both_kinds(&excluding(EXCLUSIONS[0], "number", COMPUTED[0])) {
        let scratch = Scratch::with(PEOPLE);
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT note FROM people"), json!([["ok"]]));
        scratch.execute("ALTER TABLE people DROP number; ALTER TABLE people RENAME code TO number");
        assert_eq!(server.error("SELECT note FROM people")["code"], "POLICY_DENIED");
    }
}

/// `#` is a name of the rowid, which a column of `docs` has taken.
const DOCS: &str = "CREATE TABLE docs (# INT, body); INSERT INTO docs VALUES (1, 'ours'), (2, 'theirs');
    CREATE TABLE members (org INT); INSERT INTO members VALUES (1);
    CREATE TABLE keyed (org INT, pin, PRIMARY KEY (pin)) WITHOUT ROWID; INSERT INTO keyed VALUES (1, 'p');
    CREATE VIEW ruled AS SELECT org FROM members; CREATE VIEW plain AS SELECT org FROM members;
    CREATE VIEW ours AS SELECT body FROM docs WHERE EXISTS (SELECT 1 FROM ruled WHERE org = #)";
const MEMBERS: &str = "views.mine.sql = 'SELECT org FROM unrestricted.members'\ntables.ruled.rows = '1'\ntables.keyed.hide = ['pin']\n";

#[test]
fn a_name_that_a_rowid_of_the_copy_could_capture_is_refused() {
    for name in ["oid", "ROWID", "_rowid_"] {
        let scratch = Scratch::with(&DOCS.replace('#', name));
        for filter in [
            "EXISTS (SELECT 1 FROM mine WHERE org = #)",
            "EXISTS (SELECT 1 FROM ruled WHERE org = #)",
            "EXISTS (SELECT 1 FROM keyed WHERE org = #)",
            "EXISTS (SELECT 1 FROM mine AS docs WHERE org = docs.#)",
            "EXISTS (SELECT 1 FROM mine WHERE EXISTS (SELECT 1 FROM plain WHERE org = #))",
            "EXISTS (SELECT docs.# AS # FROM mine WHERE org = #)",
        ] {
            let rules = format!("{MEMBERS}tables.docs.rows = '{}'", filter.replace('#', name));
            assert_refused(&scratch, &rules, &format!("{name} could mean the rowid of"));
        }
        for policy in both_kinds(MEMBERS) {
            assert_has(scratch.serve(&policy).error("SELECT * FROM ours"), "no such table");
        }
    }
}

#[test]
fn a_name_of_the_rowid_that_has_one_meaning_works() {
    let scratch = Scratch::with(&DOCS.replace('#', "oid"));
    for filter in [
        "oid IN mine",
        "rowid = 1",
        "EXISTS (SELECT 1 FROM mine WHERE org = docs.oid)",
        "EXISTS (SELECT 1 FROM plain WHERE org = oid)",
        "EXISTS (SELECT 1 FROM unrestricted.keyed WHERE org = oid)",
        "oid IN (SELECT rowid FROM members)",
        "oid IN (SELECT org AS oid FROM mine ORDER BY oid LIMIT 1)",
    ] {
        let rules = format!("{MEMBERS}tables.docs.rows = '{filter}'");
        assert_rows(&scratch, &rules, "SELECT body FROM docs", json!([["ours"]]));
    }
}

#[test]
fn a_stored_view_that_selects_a_rowid_keeps_the_real_name_of_that_column() {
    let scratch = Scratch::with(
        "CREATE TABLE docs (id INT, org INT, body); INSERT INTO docs VALUES (1, 1, 'ours'), (2, 2, 'theirs');
        CREATE TABLE orgs (id INTEGER PRIMARY KEY); INSERT INTO orgs VALUES (1); CREATE TABLE other (x); INSERT INTO other VALUES (1);
        CREATE VIEW whole AS SELECT oid FROM orgs; CREATE VIEW joined AS SELECT orgs.oid FROM orgs, other;
        CREATE VIEW hinted AS SELECT likely(id) FROM orgs",
    );
    for view in ["whole", "joined", "hinted"] {
        let rules = format!(
            "tables.other.rows = '1'\ntables.docs.rows = 'EXISTS (SELECT 1 FROM {view} WHERE id = org)'"
        );
        assert_rows(&scratch, &rules, "SELECT body FROM docs", json!([["ours"]]));
    }
}

#[test]
fn a_full_text_table_with_an_unknown_tokenizer_keeps_its_rowids() {
    let rules = "tables.docs.rows = 'id NOT IN (SELECT rowid FROM blocked)'";
    for policy in both_kinds(rules) {
        let scratch = Scratch::with(
            "CREATE TABLE docs (id INT); INSERT INTO docs VALUES (1), (7), (9);
            CREATE VIRTUAL TABLE blocked USING fts5(why, tokenize = porter); INSERT INTO blocked (rowid, why) VALUES (7, 'x');
            PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'porter', 'own')",
        );
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT id FROM docs"), json!([[1], [9]]), "{policy}");
        scratch.execute("UPDATE blocked_content SET id = 9");
        assert_eq!(server.rows("SELECT id FROM docs"), json!([[1], [7]]), "{policy}");
    }
}
