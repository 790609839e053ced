//! `query_database`'s `params`, and the functions that need more of a connection than a name.

use crate::support::*;

#[test]
fn values_are_bound_from_text_or_an_object() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    let values =
        json!({ "a": "O'Brien", ":b": 9007199254740993_i64, "c": 0.5, "d": true, "e": null });
    for params in [values.to_string().into(), values] {
        let arguments =
            json!({ "sql": "SELECT :a, :b - 9007199254740992, :c, :d, :e, :a", "params": params });
        assert_eq!(
            server.ok("query_database", arguments)["rows"],
            json!([["O'Brien", 1, 0.5, 1, null, "O'Brien"]])
        );
    }
    for params in ["", "null", "{}"] {
        let arguments =
            json!({ "sql": "SELECT 1", "params": params, "limit": "null", "includeTotal": "null" });
        assert_eq!(server.ok("query_database", arguments)["limit"], 100);
    }
}

#[test]
fn a_value_that_is_missing_unused_or_nested_is_named() {
    let scratch = Scratch::shop();
    let mut server = scratch.serve("");
    for (sql, params, part) in [
        ("SELECT :least", json!({ "laest": 1 }), "Did you mean laest?"),
        ("SELECT @a", json!({ "a": 1 }), "write :name"),
        ("SELECT ':a'", json!({ "a": 1 }), "holds no :a"),
        ("SELECT :a", json!({ "a": [1] }), "json_each(:a)"),
        ("SELECT :a", json!({ "a": { "blob": "00" } }), "unhex(:a)"),
        ("SELECT :a", json!({ "a": u64::MAX }), "too large"),
        ("SELECT :a", json!({ "a": 1, ":a": 2 }), "both"),
        ("SELECT ?", json!([1]), "JSON object"),
        ("SELECT :a", json!("{a: 1}"), "not JSON"),
    ] {
        let error =
            &server.call("query_database", json!({ "sql": sql, "params": params }))["error"];
        assert_eq!(error["code"], "INVALID_ARGUMENT", "{sql}");
        assert_has(error, part);
    }
}

#[test]
fn rows_read_ahead_serve_only_the_same_values() {
    let scratch = Scratch::shop();
    let_files_settle();
    let mut server = scratch.serve("");
    let mut page = |add: i64, offset: u64| {
        let sql = "SELECT id + :add FROM orders ORDER BY id";
        let arguments =
            json!({ "sql": sql, "params": { "add": add }, "limit": 1, "offset": offset });
        server.ok("query_database", arguments)["rows"][0][0].clone()
    };
    assert_eq!([page(0, 0), page(1000, 1), page(0, 1)], [1, 1002, 2]);
}

#[test]
fn a_series_works_under_each_kind_of_hiding_and_in_a_stored_view() {
    let scratch = Scratch::with(
        "CREATE TABLE t (n, secret); INSERT INTO t VALUES (2, 0), (3, 0), (9, 1);
        CREATE VIEW v AS SELECT value FROM t, generate_series(1, n)",
    );
    for policy in both_kinds("tables.t = { hide = ['secret'], rows = 'NOT secret' }") {
        let mut server = scratch.serve(&policy);
        assert_eq!(server.rows("SELECT sum(value) FROM t, generate_series(1, n)"), json!([[9]]));
        assert_eq!(server.rows("SELECT sum(value) FROM v"), json!([[9]]));
    }
}
