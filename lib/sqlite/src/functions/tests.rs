use std::collections::BTreeSet;

use rusqlite::types::Value::{self, Integer, Null, Real, Text};
use shop_sql_syntax::functions::{
    FUNCTIONS,
    FunctionProvider::{Added, Bundled, Reimplemented, ToolsOnly},
    SqlFunction,
};

fn evaluate(sql: &str) -> rusqlite::Result<Value> {
    // SQLite must be configured before its first use in this process.
    crate::connection::initialize_sqlite(99 << 20, false);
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
        ("'é' REGEXP '^\\p{Alphabetic}$'", Integer(1)),
        ("round(asinh(1e308), 6)", Real(709.889356)),
        ("round(acosh(1.0000001) * 1e16)", Real(4472135919037.0)),
        ("atanh(2)", Null),
        ("casefold(1e20) = CAST(1e20 AS TEXT)", Integer(1)),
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
        (
            "1000000000000004, 1000000000000007, 1000000000000013, 1000000000000016",
            "variance(x)",
            Real(30.0),
        ),
        ("0.1, 0.1, 0.1", "stddev_samp(x)", Real(0.0)),
        ("1, 2, null, 4", "corr(1 - 2 * x, x)", Real(-1.0)),
        ("1, 2, 3", "corr(x = 2, x)", Real(0.0)),
        ("1, 2, 3", "corr(5, x)", Null),
        ("1, 2, 3, 4", "round(corr(x * x, x), 9)", Real(0.984374039)),
        ("1e15, 1000000000000001, 1000000000000003", "regr_slope(x / 2.0 + 7, x)", Real(0.5)),
        ("1e15, 1000000000000001, 1000000000000003", "regr_intercept(x / 2.0 + 7, x)", Real(7.0)),
        ("3, 3", "regr_slope(x, x)", Null),
        ("3, 2, null, null, null, 3, 2, 1", "mode(x)", Integer(2)),
        ("1, 2, 2.0, \"a\", \"a\"", "mode(x)", Integer(2)),
        ("\"b\", \"a\"", "mode(x)", Text("a".into())),
        ("null", "mode(x)", Null),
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
        ("1", "corr(x, 'a')", "not numeric"),
        ("1", "regexp_extract(x, '(a)', 2)", "no group 2"),
        ("1", "regexp_replace(x, 'a', '${b}')", "no group b"),
        (
            "1",
            "regexp_replace(printf('%.*c', 99, 'a'), 'a', printf('%.*c', 999999, 'b'))",
            "64 MiB",
        ),
        ("1", r"regexp_replace(x, '(1)', '\2')", "no group 2"),
        ("1", "convert_tz('2026-01-01', 'UTC', 'Mars/Olympus')", "Mars/Olympus"),
        ("1", "convert_tz('2026-01-01', 'UTC+2', 'UTC')", "UTC+2"),
        ("1", "convert_tz(x, 'UTC', 'UTC')", "as text"),
        ("1", "to_number(x, ';')", "decimal mark"),
        ("1", "to_number(x, NULL)", "decimal mark"),
        ("1", "date_trunc('decade', NULL)", "'quarter'"),
        ("1", "date_trunc('2026-01-01', 'month')", "first argument"),
        ("1", "split_part(x, ',', 0)", "from 1"),
        ("1", "levenshtein(printf('%.*c', 10001, 'a'), printf('%.*c', 10000, 'b'))", "too long"),
        ("1", "strptime(x, 'YYYY-MM-DD')", "this format"),
        ("1", "strptime(x, '%m/%d')", "this format"),
        ("1", "uncompress('plain')", "not whole"),
        ("1", "uncompress(x'789ccbcb2f49')", "not whole"),
        ("1", "uncompress(x'')", "not whole"),
        ("1", "(SELECT 1 FROM generate_series(1))", "whole numbers"),
        ("1", "(SELECT 1 FROM generate_series(1, 2, 0))", "not 0"),
        ("1", "(SELECT 1 FROM generate_series('2026-01-01', '2026-02-01'))", "whole numbers"),
    ] {
        let error = over(values, expression).unwrap_err().to_string();
        assert!(error.contains(part), "{expression}: {error}");
    }
}

#[test]
fn a_sliding_window_equals_the_aggregate_of_its_frame_even_after_an_outlier() {
    let values = "3, 1e15, 2.5, null, 2.5, -4, 0.1, 7, 7, null, null, null, 1";
    for function in [
        "median(x)",
        "percentile_disc(x, 0.3)",
        "var_samp(x)",
        "stddev_pop(x)",
        "mode(x)",
        "corr(x, x > 2)",
    ] {
        let sql = format!(
            "WITH v AS (SELECT key AS k, value AS x FROM json_each('[{values}]')),
                w AS (SELECT k AS at, {function} OVER (ORDER BY k ROWS 2 PRECEDING) AS slid FROM v)
            SELECT sum(slid IS (SELECT {function} FROM v WHERE k BETWEEN at - 2 AND at)) FROM w"
        );
        assert_eq!(evaluate(&sql).unwrap(), Integer(13), "{function}");
    }
}

#[test]
fn text_is_taken_apart_and_read() {
    for (expression, expected) in [
        ("regexp_extract('order 66', '[0-9]+')", Some("66")),
        ("regexp_extract('a=1', '(?<key>.)=(.)', 'key')", Some("a")),
        ("regexp_extract('a', '(b)?a', 1)", None),
        ("regexp_replace('a1b2', '([0-9])', '$1_x${1}$$$')", Some("a1_x1$$b2_x2$$")),
        ("regexp_replace('é', '', '-')", Some("-é-")),
        (
            r"regexp_replace('red mug', '(?<a>\w+) (\w+)', '\2 \1 \g<a>\\1\n')",
            Some(r"mug red red\1\n"),
        ),
        ("strptime('2016-07-04 12:00 America/New_York', '%F %R %Q')", Some("2016-07-04 16:00:00")),
        ("strptime('2016-01-04 Asia/Tokyo', '%F %Q')", Some("2016-01-03 15:00:00")),
        ("strptime('2016-07-04 12:00 Mars/Olympus', '%F %R %Q')", None),
        ("convert_tz('2026-01-15 23:30:00.9', 'UTC', 'Europe/Paris')", Some("2026-01-16 00:30:00")),
        (
            "convert_tz('2026-07-15T23:30Z', 'Asia/Tokyo', 'europe/paris')",
            Some("2026-07-16 01:30:00"),
        ),
        ("convert_tz('2026-07-15 23:30:00 -02:00', 'UTC', '+05:30')", Some("2026-07-16 07:00:00")),
        ("convert_tz('2026-07-15', '+0200', '-03')", Some("2026-07-14 19:00:00")),
        ("convert_tz('2026-03-29 02:30:00', 'Europe/Paris', 'UTC')", Some("2026-03-29 01:30:00")),
        ("convert_tz('2026-10-25 02:30:00', 'Europe/Paris', 'Z')", Some("2026-10-25 00:30:00")),
        (
            "convert_tz('9999-12-31 23:59:59', 'UTC', 'America/New_York')",
            Some("9999-12-31 18:59:59"),
        ),
        ("convert_tz('15.07.2026', 'UTC', 'UTC')", None),
        (
            "split_part('a,,b', ',', 3) || split_part('a,b', ',', -2) || split_part('a', ',', 2)",
            Some("ba"),
        ),
        (r#"string_split('a,"b\",', ',')"#, Some(r#"["a","\"b\\\"",""]"#)),
        ("string_split('é::b:c', '::')", Some(r#"["é","b:c"]"#)),
        ("string_split('ab', '') || string_split('', ',')", Some(r#"["ab"][""]"#)),
        ("string_split(1.5, '.')", Some(r#"["1","5"]"#)),
        ("string_split(NULL, ',')", None),
        ("split_part('a,b', '', 1)", Some("a,b")),
        ("split_part('a', ',', NULL)", None),
        ("unaccent('São Łódź Ærø Straße Đà e' || char(769))", Some("Sao Lodz AEro Strasse Da e")),
        ("unaccent('한글 が हिंदी ά')", Some("한글 が हिंदी α")),
        ("levenshtein('kitten', 'sitting') || levenshtein('é', 'e')", Some("31")),
        ("strptime('8/21/2015', '%m/%d/%Y')", Some("2015-08-21")),
        ("strptime('21 Aug 2015 3:04 PM', '%d %b %Y %I:%M %p')", Some("2015-08-21 15:04:00")),
        ("strptime('2015-08-21T00:30:00.25+0200', '%FT%T%.f%z')", Some("2015-08-20 22:30:00.25")),
        ("strptime('March 2026', '%B %Y')", Some("2026-03-01")),
        ("strptime('7.05', '%H.%M')", Some("07:05:00")),
        ("strptime(20150821, '%Y%m%d')", Some("2015-08-21")),
        ("strptime('2015-08-21 10:00+02:00', '%F %R%z')", Some("2015-08-21 08:00:00")),
        ("strptime('2015-08-21 10:00Z', '%F %R%z')", Some("2015-08-21 10:00:00")),
        ("strptime('1/1/0001', '%m/%d/%Y')", Some("0001-01-01")),
        ("strptime('8/21/15', '%m/%d/%Y')", None),
        ("strptime('2/30/2015', '%m/%d/%Y')", None),
        ("strptime('', '%m/%d/%Y')", None),
    ] {
        let expected = expected.map_or(Null, |text| Text(text.into()));
        assert_eq!(evaluate(&format!("SELECT {expression}")).unwrap(), expected, "{expression}");
    }
}

#[test]
fn to_number_reads_what_is_wholly_a_number() {
    for (arguments, expected) in [
        ("' -7 '", Integer(-7)),
        ("'+007'", Integer(7)),
        ("'−7'", Integer(-7)),
        ("'7.0'", Real(7.0)),
        ("'.5'", Real(0.5)),
        ("'1.5E-3'", Real(0.0015)),
        ("'$1,200.50'", Real(1200.5)),
        ("'-$5'", Integer(-5)),
        ("'$-5'", Integer(-5)),
        ("'-5 €'", Integer(-5)),
        ("'($1,200)'", Integer(-1200)),
        ("'$ (1,200)'", Integer(-1200)),
        ("'₹1,20,00,000'", Integer(12_000_000)),
        ("'1’200.5'", Real(1200.5)),
        ("'R$ 1.163,65', ','", Real(1163.65)),
        ("'1\u{202f}200,5\u{a0}€', ','", Real(1200.5)),
        ("'1.200', ','", Integer(1200)),
        ("1.5, ','", Real(1.5)),
        ("'-9,223,372,036,854,775,808'", Integer(i64::MIN)),
        ("'9223372036854775808'", Real(2_f64.powi(63))),
    ] {
        let sql = format!("SELECT to_number({arguments})");
        assert_eq!(evaluate(&sql).unwrap(), expected, "{arguments}");
    }
    let texts = "|NA|5+|5-|-|.|$|()|e5|1e|inf|nan|1e999|0x10|--5|(-5)|-$-5|$5€|75%|50¢|USD 5|163,65|\
        0,125|1,2,3|1234,567|,123|1,,234|1,234,56|123,45,678|1,234 567|1.2.3|1.200,50|1 2|2026-03-14";
    let quoted = texts.split('|').map(|text| format!("'{text}'"));
    for arguments in quoted.chain(["NULL", "x'35'", "'1.5', ','", "'1e1.5', ','"].map(String::from))
    {
        assert_eq!(
            evaluate(&format!("SELECT to_number({arguments})")).unwrap(),
            Null,
            "{arguments}"
        );
    }
}

#[test]
fn date_trunc_agrees_with_sqlites_modifiers_on_every_form_of_time() {
    let times = "'2026-08-15'|'2026-03-02'|'2026-01-04 23:59:59.9999'|'2026-08-15T10:42:07Z'|\
        '2026-08-15 10:42'|'2026-01-01 00:30:00+02:00'|'2026-12-31 24:00:00'|'2026-02-30'|\
        '2026-01-01 10:00:60'|'2026-01-01 10:00:00.'|'10:42'|2461000.25|'2461000'|'-0044-03-15'|\
        '0000-01-01'|'9999-12-31 23:59:59'|CAST('2026-08-15' AS BLOB)|1773500966|'2026-13-01'|\
        '15/08/2026'|''|NULL";
    for time in times.split('|') {
        for (unit, expected) in [
            ("YEAR", "date(t, 'start of year')"),
            ("quarter", "date(t, 'start of month', -((strftime('%m', t) - 1) % 3) || ' months')"),
            ("month", "date(t, 'start of month')"),
            ("week", "date(t, '-6 days', 'weekday 1')"),
            ("day", "date(t)"),
            ("hour", "substr(t, 1, length(t) - 5) || '00:00'"),
            ("minute", "substr(t, 1, length(t) - 2) || '00'"),
        ] {
            assert_eq!(
                evaluate(&format!("SELECT date_trunc('{unit}', {time})")).unwrap(),
                evaluate(&format!("SELECT {expected} FROM (SELECT datetime({time}) AS t)"))
                    .unwrap(),
                "{unit} of {time}"
            );
        }
    }
    assert_eq!(evaluate("SELECT date_trunc('year', 'now') LIKE '2%-01-01'").unwrap(), Integer(1));
}

#[test]
fn a_series_counts_either_way_and_stops_at_the_end_of_the_range() {
    for (source, expected) in [
        ("generate_series(1, 10, 3)", "[1,4,7,10]"),
        ("generate_series(5, 0, -2)", "[5,3,1]"),
        ("generate_series(2, 1)", "[]"),
        ("generate_series(1, NULL)", "[]"),
        ("generate_series(1, 5.0) WHERE value = 2 OR value > 4", "[2,5]"),
        ("generate_series(1, n), (SELECT 1 AS n UNION SELECT 2)", "[1,1,2]"),
        ("generate_series(9223372036854775806, 9223372036854775807, 5)", "[9223372036854775806]"),
    ] {
        let sql = format!("SELECT json_group_array(value) FROM {source}");
        assert_eq!(evaluate(&sql).unwrap(), Text(expected.into()), "{source}");
    }
}

#[test]
fn gzip_and_zlib_are_read_up_to_a_limit() {
    use std::io::{Read, repeat};

    use flate2::{Compression, read};

    let uncompressed = |encoder: &mut dyn Read, copies: usize| {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        evaluate(&format!("SELECT CAST(uncompress(x'{}') AS TEXT)", hex.repeat(copies)))
    };
    let (note, level) = (&b"note"[..], Compression::default());
    assert_eq!(
        uncompressed(&mut read::ZlibEncoder::new(note, level), 1).unwrap(),
        Text("note".into())
    );
    assert_eq!(
        uncompressed(&mut read::GzEncoder::new(note, level), 2).unwrap(),
        Text("notenote".into())
    );
    let bomb = uncompressed(&mut read::GzEncoder::new(repeat(0).take(1 << 20), level), 65);
    assert!(bomb.unwrap_err().to_string().contains("64 MiB"));
}

/// The names of a connection's functions that meet a condition on `pragma_function_list`.
fn function_names(db: &rusqlite::Connection, condition: &str) -> BTreeSet<String> {
    let sql = format!("SELECT name FROM pragma_function_list WHERE {condition}");
    let mut statement = db.prepare(&sql).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn listed_names(is_wanted: fn(&SqlFunction) -> bool) -> BTreeSet<String> {
    FUNCTIONS
        .iter()
        .filter(|function| is_wanted(function))
        .map(|function| function.name.into())
        .collect()
}

#[test]
fn the_list_of_functions_agrees_with_what_is_registered() {
    crate::connection::initialize_sqlite(99 << 20, false);
    let db = rusqlite::Connection::open_in_memory().unwrap();
    let bundled = function_names(&db, "true");
    let from_extensions = function_names(&db, "NOT builtin");
    super::register(&db).unwrap();

    assert_eq!(listed_names(|_| true).len(), FUNCTIONS.len(), "a function is listed twice");
    assert_eq!(
        &function_names(&db, "NOT builtin") - &from_extensions,
        listed_names(|function| matches!(function.provider, Added | Reimplemented | ToolsOnly)),
    );
    assert_eq!(&listed_names(|function| function.provider == Bundled) - &bundled, BTreeSet::new());
    assert!(listed_names(|function| function.provider == Added).is_disjoint(&bundled));

    let window_only = "'row_number', 'rank', 'dense_rank', 'percent_rank', 'cume_dist', 'ntile', \
        'lag', 'lead', 'first_value', 'last_value', 'nth_value'";
    assert_eq!(
        function_names(&db, &format!("type <> 's' AND name NOT IN ({window_only})")),
        listed_names(|function| function.is_aggregate),
    );
}
