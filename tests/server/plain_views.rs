//! A policy that only adds `[views]`, and a reviewer's commands, read through plain temporary views.

use crate::support::*;

const NOTES: &str = "
    CREATE TABLE notes (id INTEGER PRIMARY KEY, author TEXT, body TEXT);
    CREATE INDEX notes_by_author ON notes (author);
    INSERT INTO notes VALUES (1, 'ann', 'write to ann@example.org'), (2, 'bob', 'nothing');
    CREATE VIEW objects AS SELECT name FROM sqlite_master;
    CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO search VALUES ('a needle');";

const ONLY_VIEWS: &str = "
    views.plain.sql = 'SELECT id, author FROM notes'
    views.real.sql = 'SELECT id, author, (SELECT max(id) FROM unrestricted.notes) FROM unrestricted.notes'
    views.layered.sql = 'SELECT * FROM plain ORDER BY id DESC'";

#[test]
fn a_look_up_through_a_view_uses_the_tables_index_if_nothing_is_withheld() {
    let scratch = Scratch::with(NOTES);
    for policy in both_kinds(ONLY_VIEWS) {
        let mut server = scratch.serve(&policy);
        for view in ["plain", "real", "layered"] {
            let sql = format!("SELECT id FROM {view} WHERE author = 'bob'");
            let plan = server.ok("explain_query", json!({ "sql": sql })).to_string();
            assert_has(&plan, "INDEX notes_by_author (author=?)");
            assert!(!plan.contains("shop_sql"), "{plan}");
            assert_eq!(server.rows(&sql), json!([[2]]));
        }
        assert_eq!(server.rows("SELECT id FROM layered"), json!([[2], [1]]));
        let described = server.ok("describe_table", json!({ "table": "real" }));
        assert_eq!(
            pluck(&described["columns"], "name"),
            json!(["id", "author", "(SELECT max(id) FROM  notes)"])
        );
    }
}

#[test]
fn a_policy_that_only_adds_views_refuses_nothing_that_no_policy_would() {
    let scratch = Scratch::with(NOTES);
    let named = "queries.shadow = { description = 'd', sql = 'SELECT 1 FROM main.search_data, sqlite_master, plain' }";
    let mut with_views = scratch.serve(&format!("{ONLY_VIEWS}\n{named}"));
    let mut without = scratch.serve("");
    for sql in [
        "SELECT rowid FROM main.notes",
        "SELECT name FROM sqlite_master WHERE name <> 'sqlite_schema'",
        "SELECT * FROM objects",
        "SELECT name FROM pragma_table_info('notes')",
        "SELECT name FROM pragma_database_list WHERE seq = 0",
        "SELECT count(*) FROM dbstat",
        "SELECT highlight(search, 0, '[', ']') FROM search('needle')",
        "SELECT count(*) FROM search_data",
    ] {
        assert_eq!(with_views.rows(sql), without.rows(sql), "{sql}");
    }
}

#[test]
fn only_the_views_may_call_the_rules_functions() {
    let scratch = Scratch::with(NOTES);
    let mut server = scratch.serve(&format!(
        "secrets.key_file = {:?}
        variables.who = {{ type = 'string', default = 'ann' }}
        views.mine.sql = 'SELECT length(pseudonym(author)) AS n, redact(body) AS body FROM notes WHERE author = :who'",
        scratch.key("key", &[7; 32])
    ));
    assert_eq!(server.rows("SELECT * FROM mine"), json!([[32, "write to [email]"]]));
    // SQLite compiles this statement again once the pattern is bound.
    let bound =
        json!({ "sql": "SELECT n FROM mine, notes WHERE author GLOB :p", "params": { "p": "a*" } });
    assert_eq!(server.ok("query_database", bound)["rows"], json!([[32]]));
    for sql in [
        "SELECT pseudonym('ann')",
        "SELECT pseudonym(body) FROM mine",
        "WITH mine AS (SELECT pseudonym('ann')) SELECT * FROM mine",
        "SELECT shop_sql_source_variable('who')",
        "SELECT shop_sql_source_in_view_pseudonym('ann')",
        "SELECT \"SHOP_SQL_SOURCE_IN_VIEW_pseudonym\"('ann')",
    ] {
        server.error(sql);
    }
}

#[test]
fn the_agent_cannot_read_the_sql_of_the_policys_views() {
    let scratch = Scratch::with(NOTES);
    let mut server =
        scratch.serve("views.salted.sql = \"SELECT id FROM notes WHERE author <> 'pepper'\"");
    for table in ["sqlite_temp_master", "sqlite_temp_schema", "temp.sqlite_master"] {
        assert_eq!(server.rows(&format!("SELECT DISTINCT sql FROM {table}")), json!([[null]]));
        let search = format!("SELECT count(*) FROM {table} WHERE sql LIKE '%pepper%'");
        assert_eq!(server.rows(&search), json!([[0]]));
    }
}

#[test]
fn a_with_clause_in_a_view_may_have_the_name_of_a_rule_function() {
    let scratch = Scratch::with(NOTES);
    for keywords in ["AS", "AS MATERIALIZED", "AS NOT MATERIALIZED"] {
        let mut server = scratch.serve(&format!(
            "views.w.sql = 'WITH redact(a) {keywords} (SELECT body FROM notes WHERE id = 1) \
             SELECT redact(a) AS body FROM redact'"
        ));
        assert_eq!(server.rows("SELECT * FROM w"), json!([["write to [email]"]]));
    }
}

#[test]
fn a_view_can_be_joined_with_an_attached_database() {
    let (scratch, other) =
        (Scratch::with(NOTES), Scratch::with("CREATE TABLE t AS SELECT 'bob' AS author"));
    let policy = format!("{ONLY_VIEWS}\ndatabases.other.path = {:?}", other.side_file(""));
    let sql = "SELECT real.id FROM real JOIN other.t USING (author)";
    assert_eq!(scratch.serve(&policy).rows(sql), json!([[2]]));
}

#[test]
fn a_test_beside_the_real_tables_compares_and_sorts_as_the_agent_would() {
    let scratch = Scratch::with(
        "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE, born TEXT, team TEXT);
        INSERT INTO people VALUES (1, 'Zoe', '1990-05-01', 'a'), (2, 'Ann', '1985-01-01', 'a'), (3, 'Cy', '1990-01-01', 'b');
        CREATE TABLE codes AS SELECT CAST(2 AS TEXT) AS code;",
    );
    let mut rules = String::from(
        "tables.people = { hide = ['id'], rows = \"team = 'a'\", mask = { born = 'substr(born, 1, 4)', name = 'upper(name)' } }
        views.sums.sql = 'SELECT 1 + 1 AS two'\n",
    );
    for (sql, rows) in [
        ("SELECT name FROM people WHERE born = 1990", "[['ZOE']]"),
        ("SELECT born FROM people WHERE name = 'ann'", "[['1985']]"),
        ("SELECT name FROM (SELECT name FROM people LIMIT 1) WHERE 1", "[['ANN']]"),
        ("SELECT count(*) FROM sums, codes WHERE two = code", "[[0]]"),
    ] {
        let beside = format!("{sql} AND EXISTS (SELECT 1 FROM unrestricted.people)");
        for sql in [sql, &beside] {
            rules += &format!("[[tests]]\nname = {sql:?}\nsql = {sql:?}\nrows = {rows}\n");
        }
    }
    for policy in both_kinds(&rules) {
        let ran = scratch.run(&policy, &["policy", "check"]);
        assert_has(format!("{ran:?}"), "8 of 8 tests passed");
    }
}

#[test]
fn a_test_can_name_the_real_tables_if_nothing_is_withheld() {
    let test = "[[tests]]\nname = 'all'\nsql = 'SELECT count(*) FROM plain, unrestricted.notes'\nrows = [[4]]";
    let ran = Scratch::with(NOTES).run(&format!("{ONLY_VIEWS}\n{test}"), &["policy", "check"]);
    assert_has(format!("{ran:?}"), "1 of 1 tests passed");
}

#[test]
fn a_reviewers_look_up_through_a_view_uses_the_tables_key_even_under_live_hiding() {
    // The view's condition fails on the first note, which only a scan would meet.
    let rules = "tables.notes.hide = ['body']
        views.v.sql = \"SELECT id FROM unrestricted.notes WHERE json(iif(id = 1, body, '1')) = '1'\"
        [[tests]]
        name = 'seeks'
        sql = 'SELECT id FROM v WHERE id = 2 AND EXISTS (SELECT 1 FROM unrestricted.notes)'
        rows = [[2]]";
    let ran = Scratch::with(NOTES).run(&format!("{LIVE}{rules}"), &["policy", "check"]);
    assert_has(format!("{ran:?}"), "1 of 1 tests passed");
}

#[test]
fn a_reviewer_is_told_that_a_view_passes_on_a_masked_column() {
    let scratch = Scratch::with(
        "CREATE TABLE people (id INTEGER PRIMARY KEY, email TEXT COLLATE NOCASE);
        INSERT INTO people VALUES (1, 'ann@example.org'); CREATE VIEW again AS SELECT * FROM people;",
    );
    let rules =
        "tables.people.mask.email = 'length(email)'\nviews.own.sql = 'SELECT email FROM again'";
    let explained = scratch.run(rules, &["policy", "explain"]).stdout;
    assert!(!explained.contains("may be sensitive"), "{explained}");
}
