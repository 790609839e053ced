//! Paths that only data of a realistic size reaches, in each confined role.

use crate::support::*;

#[test]
fn every_kind_of_index_with_thousands_of_words_is_sealed_and_searched() {
    let modules = [
        "fts3(body)",
        "fts4(body, prefix='2,4', tokenize=unicode61)",
        "fts4(body, content=docs)",
        "fts5(body, prefix='2 3')",
        "fts5(body, content=docs, tokenize=trigram)",
    ];
    let mut script = format!(
        "CREATE TABLE docs (id INTEGER PRIMARY KEY, body, pin); {} INSERT INTO docs SELECT i, 'word' || i || ' the é' || hex(i * 7919), i FROM n;",
        numbers(20_000)
    );
    for (at, module) in modules.iter().enumerate() {
        script += &format!(
            "CREATE VIRTUAL TABLE f{at} USING {module}; INSERT INTO f{at} (rowid, body) SELECT id, body FROM docs;"
        );
    }
    let scratch = Scratch::with(
        &(script
            + "CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes SELECT id, id, id + 1 FROM docs; CREATE TABLE t (a, pin)"),
    );
    // The last policy makes the sealer build two of them anew.
    for policy in both_kinds("tables.t.hide = ['pin']")
        .into_iter()
        .chain([format!("{SEALED}tables.docs.hide = ['pin']")])
    {
        let mut server = scratch.serve(&policy);
        for (at, module) in modules.iter().enumerate() {
            let counts = format!(
                "SELECT (SELECT count(*) FROM f{at} WHERE f{at} MATCH 'word19999'), (SELECT count(*) FROM f{at} WHERE f{at} MATCH 'wor*')"
            );
            assert_eq!(server.rows(&counts), json!([[1, 20_000]]), "{policy}: {module}");
        }
        assert_eq!(
            server.rows("SELECT count(*) FROM boxes WHERE low >= 10 AND high <= 20"),
            json!([[10]])
        );
        let heavy = "SELECT count(DISTINCT convert_tz(datetime(id * 86400, 'unixepoch', 'localtime'), 'UTC', 'Europe/Paris')), \
                     length(json_group_array(body ORDER BY body DESC)) > 100000, median(id), sum(body REGEXP '\\w{3,40}9 ') FROM docs";
        assert_eq!(server.rows(heavy), json!([[20_000, 1, 10_000.5, 2000]]));
        for (tool, arguments) in [
            ("summarize_database", json!({})),
            ("profile_table", json!({ "table": "f0" })),
            ("search_values", json!({ "text": "word7" })),
        ] {
            server.ok(tool, arguments);
        }
    }
}

#[test]
fn a_table_of_the_most_columns_can_be_read_under_every_rule() {
    let columns: String = (1..2000).map(|at| format!(", c{at}")).collect();
    for (key, rule) in [
        ("k INTEGER PRIMARY KEY", "t.hide = ['k']"),
        ("k INTEGER PRIMARY KEY", "t.rows = 'k > 0'"),
        ("k", "t.rows = 'k > 0'"),
        ("k", "other.rows = '1'"),
    ] {
        let scratch = Scratch::with(&format!(
            "CREATE TABLE other (x); CREATE TABLE t ({key}{columns}); INSERT INTO t (k, c1999) VALUES (1, 1), (2, 1.0), (3, 2)"
        ));
        for policy in both_kinds(&format!("tables.{rule}")) {
            let mut server = scratch.serve(&policy);
            let rows = server.rows("SELECT * FROM t");
            let mut last: Vec<String> = rows
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row.as_array().unwrap().last().unwrap().to_string())
                .collect();
            last.sort();
            assert_eq!(last, ["1", "1.0", "2"], "{policy}");
            assert_eq!(
                server.rows("SELECT count(*) FROM t a RIGHT JOIN t b ON a.c1999 > b.c1999"),
                json!([[3]])
            );
            server.ok("profile_table", json!({ "table": "t" }));
        }
    }
}

#[test]
fn a_wide_table_is_profiled_in_its_own_order_whatever_its_indexes_cover() {
    let names: Vec<String> = (0..200).map(|at| format!("c{at}")).collect();
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (word COLLATE NOCASE, {}); CREATE INDEX most ON t (c0 DESC, word, {});
         INSERT INTO t (word, c0) VALUES ('first', 1), ('FIRST', 2)",
        names.join(", "),
        names[1..100].join(", ")
    ));
    let profile = scratch.serve("").ok("profile_table", json!({ "table": "t" }));
    assert_eq!(profile["columns"][0]["min"], "first");
}
