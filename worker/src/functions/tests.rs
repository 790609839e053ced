use rusqlite::types::Value::{self, Integer, Null, Real, Text};

fn evaluate(sql: &str) -> rusqlite::Result<Value> {
    // SQLite must be configured before its first use in this process.
    crate::connection::tests::settings();
    let db = rusqlite::Connection::open_in_memory()?;
    super::register(&db)?;
    db.query_row(sql, [], |row| row.get(0))
}

fn over(values: &str, expression: &str) -> rusqlite::Result<Value> {
    evaluate(&format!("SELECT {expression} FROM (SELECT value AS x FROM json_each('[{values}]'))"))
}

#[test]
fn scalar_functions_follow_sqlites_documentation() {
    for (expression, expected) in [
        ("ceil(3)", Integer(3)),
        ("ceil(' 1.2 ')", Real(2.0)),
        ("trunc(-1.7)", Real(-1.0)),
        ("floor('1x')", Null),
        ("sqrt(-1)", Null),
        ("sqrt('inf')", Null),
        ("sqrt(x'34')", Null),
        ("ln(0)", Null),
        ("log(1000)", Real(3.0)),
        ("log(2, 8)", Real(3.0)),
        ("log(1, 8)", Null),
        ("mod(-7.5, 2)", Real(-1.5)),
        ("mod(1, 0)", Null),
        ("exp(1000)", Real(f64::INFINITY)),
        ("degrees(pi())", Real(180.0)),
        ("casefold('Straße ΟΔΟΣ')", Text("strasse οδοσ".into())),
        ("'Щука' REGEXP '(?i)^щ\\w+$'", Integer(1)),
        ("'abc' REGEXP '^\\w{1,255}$'", Integer(1)),
        ("NULL REGEXP 'a'", Null),
        ("printf('%.*c', 99999, 'a') REGEXP '^(a*)*b'", Integer(0)),
    ] {
        assert_eq!(evaluate(&format!("SELECT {expression}")).unwrap(), expected, "{expression}");
    }
}

#[test]
fn aggregates_skip_nulls_and_keep_their_precision() {
    for (values, expression, expected) in [
        ("4, null, 1, 3, 2", "median(x)", Real(2.5)),
        ("1, 2, 3, 4", "percentile(x, 25)", Real(1.75)),
        ("1, 2, 3, 4", "percentile_cont(x, 1)", Real(4.0)),
        ("1, 2, 3, 4", "percentile_disc(x, 0.5)", Real(2.0)),
        ("1, 1, 1, 4", "median(DISTINCT x)", Real(2.5)),
        ("null", "median(x)", Null),
        ("", "stddev_pop(x)", Null),
        ("5", "stddev(x)", Null),
        ("5", "var_pop(x)", Real(0.0)),
        ("1000000000000004, 1000000000000007, 1000000000000013, 1000000000000016", "variance(x)", Real(30.0)),
        ("0.1, 0.1, 0.1", "stddev_samp(x)", Real(0.0)),
    ] {
        assert_eq!(over(values, expression).unwrap(), expected, "{expression} of {values}");
    }
}

#[test]
fn what_cannot_be_computed_is_an_error() {
    for (values, expression, part) in [
        ("1, \"a\"", "median(x)", "not numeric"),
        ("1, \"a\"", "stddev(x)", "not numeric"),
        ("1, 9e999", "median(x)", "Inf"),
        ("1", "percentile(x, 101)", "between"),
        ("1, 2", "percentile(x, x * 10)", "same"),
        ("1", "x REGEXP '('", "invalid REGEXP"),
    ] {
        let error = over(values, expression).unwrap_err().to_string();
        assert!(error.contains(part), "{expression}: {error}");
    }
}

#[test]
fn a_sliding_window_equals_the_aggregate_of_its_frame_even_after_an_outlier() {
    let values = "3, 1e15, 2.5, null, 2.5, -4, 0.1, 7, 7, null, null, null, 1";
    for function in ["median(x)", "percentile_disc(x, 0.3)", "var_samp(x)", "stddev_pop(x)"] {
        let sql = format!(
            "WITH v AS (SELECT key AS k, value AS x FROM json_each('[{values}]')),
                w AS (SELECT k AS at, {function} OVER (ORDER BY k ROWS 2 PRECEDING) AS slid FROM v)
            SELECT sum(slid IS (SELECT {function} FROM v WHERE k BETWEEN at - 2 AND at)) FROM w"
        );
        assert_eq!(evaluate(&sql).unwrap(), Integer(13), "{function}");
    }
}
