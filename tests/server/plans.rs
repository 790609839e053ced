//! Quicker plans, as the server applies them. `worker/plans/tests` compares their rows at length.

use crate::support::*;

const GROUPED: &str = "SELECT day, count(*), sum(price) FROM sales GROUP BY 1 ORDER BY 2, 1";
const CORRELATED: &str = "SELECT id, (SELECT count(*) FROM sales WHERE home = homes.id) FROM homes";

fn sales() -> Scratch {
    Scratch::with(&format!(
        "CREATE TABLE homes AS {0} SELECT i AS id, 0 AS pin FROM n LIMIT 60;
        CREATE TABLE sales AS {0} SELECT i * 7 % 900 AS home, i % 1201 AS day, i % 97 / 4.0 AS price FROM n;
        CREATE VIEW daily AS SELECT day, sum(price) AS revenue FROM sales GROUP BY day",
        numbers(40_000)
    ))
}

fn plan_of(server: &mut Server, sql: &str) -> String {
    server.ok("explain_query", json!({ "sql": sql }))["plan"].to_string()
}

#[test]
fn pages_and_names_are_sqlites_on_a_file_a_sealed_copy_and_an_attached_file() {
    let scratch = sales();
    let db = connect(&scratch.db);
    let copy = scratch.root.join("other.db");
    std::fs::copy(&scratch.db, &copy).unwrap();
    let sealed = format!("{SEALED}tables.homes.hide = ['pin']");
    let mut with_other = bare_command(BINARY);
    with_other.arg("--db").arg(&scratch.db).arg("--attach").arg(copy);
    for (mut server, schema) in [
        (scratch.serve(""), ""),
        (scratch.serve(&sealed), ""),
        (Server::start(&mut with_other), "other."),
    ] {
        for (sql, step) in [
            (GROUPED, "GROUP BY HASHING"),
            (CORRELATED, "BUILD PRIVATE INDEX"),
            ("SELECT max(revenue) FROM daily", "GROUP BY HASHING"),
        ] {
            let sent = sql.replace("FROM sales", &format!("FROM {schema}sales"));
            assert_has(plan_of(&mut server, &sent), step);
            let rows =
                server.all_pages("query_database", json!({ "sql": sent, "limit": 50 }), "rows");
            assert_eq!(rows, direct(&db, sql), "{sent}");
        }
        assert_eq!(server.query(GROUPED)["columns"], json!(["day", "count(*)", "sum(price)"]));
    }
}

#[test]
fn an_error_is_sqlites_and_a_plan_leaves_nothing_behind() {
    let scratch = sales();
    let mut server = scratch.serve("");
    let overflow = "SELECT day, sum(home * 9000000000000000) FROM sales GROUP BY 1";
    assert_has(&server.error(overflow)["message"], "integer overflow");
    let after_groups = "SELECT json('[' || count(*)) FROM sales GROUP BY day";
    assert_has(&server.error(after_groups)["message"], "malformed JSON");
    server.rows(GROUPED);
    assert_has(&server.error("SELECT * FROM shop_sql_table_0")["message"], "no such table");
    assert_eq!(server.error("SELECT shop_sql_collect(day) FROM sales")["code"], "SQL_ERROR");
}

#[test]
fn every_row_is_written_with_the_querys_own_header() {
    let ran = sales().run("", &["query", "--all", "--format", "csv", GROUPED]);
    let lines: Vec<&str> = ran.stdout.lines().collect();
    assert_eq!((lines[0], lines.len()), ("day,count(*),sum(price)", 1202), "{ran:?}");
}

#[test]
fn every_statement_of_an_export_sees_the_same_present() {
    let sql = "SELECT julianday('now') = max(latest) FROM
        (SELECT max(julianday('now') + 0 * price) AS latest FROM sales GROUP BY day)";
    let ran = sales().run("", &["query", "--all", "--format", "csv", sql]);
    assert_eq!(ran.stdout.lines().last(), Some("1"), "{ran:?}");
}

#[test]
fn grouping_needs_memory_for_the_groups_only() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t AS {} SELECT i % 9 AS k, hex(randomblob(100)) AS v FROM n",
        numbers(400_000)
    ));
    let sql = "SELECT count(m) FROM (SELECT max(v) AS m FROM t GROUP BY k)";
    assert_eq!(scratch.serve("limits.memory_mib = 32").rows(sql), json!([[9]]));
}

#[test]
fn under_live_hiding_groups_keep_their_columns_affinity_and_collation() {
    let script = "CREATE TABLE t (id INTEGER PRIMARY KEY, town TEXT COLLATE NOCASE, code TEXT, size INT, public);
        INSERT INTO t (town, code, size, public) VALUES
            ('b', '10', 10, 1), ('A', '9', 9, 1), ('C', '9', 9, 1), ('b', '10', 7, 1), ('a', '1', 1, 0)";
    let scratch = Scratch::with(script);
    let mut server = scratch.serve(&format!("{LIVE}tables.t.rows = 'public'"));
    let db = connect(&scratch.db);
    for sql in [
        "SELECT town, town = 'a', max(town) FROM t GROUP BY 1",
        "SELECT code, code < 5, size < '8' FROM t GROUP BY code, size",
        "SELECT count(*) FROM (SELECT town FROM t GROUP BY 1) g JOIN (SELECT 'B' AS name) ON town = name",
    ] {
        assert_has(plan_of(&mut server, sql), "GROUP BY HASHING");
        let by_hand = sql.replace("FROM t", "FROM t WHERE public");
        assert_eq!(server.rows(sql), direct(&db, &by_hand), "{sql}");
    }
}
