//! What the checks `fan-out`, `odd-join` and `null` say is true, and they leave right queries alone.

use super::checks_in;
use crate::support::*;

const FILMS: &str = "
    CREATE TABLE films (id INTEGER PRIMARY KEY, cost INT, fee INT, started_at INT, ended_at INT);
    INSERT INTO films VALUES (1, 1000, NULL, 5, NULL), (2, 234, 6, 1, 4), (3, 50, 1, 2, 3);
    CREATE TABLE copies (film_id INT REFERENCES films, shop INT); INSERT INTO copies VALUES (1, 1), (1, 1), (1, 2), (2, 1);
    CREATE VIEW stock AS SELECT f.id, sum(cost) AS worth, count(*) AS n FROM films f JOIN copies ON film_id = f.id GROUP BY f.id;
    CREATE VIEW outlays AS SELECT id, cost + fee AS outlay FROM films;
    CREATE TABLE film_details (id INTEGER PRIMARY KEY, plot TEXT); INSERT INTO film_details VALUES (1, 'a'), (2, 'b');
    CREATE TABLE actors (id INTEGER PRIMARY KEY); INSERT INTO actors VALUES (1), (2);
    CREATE TABLE genres (genre_id INTEGER PRIMARY KEY); CREATE TABLE towns (town_id INTEGER PRIMARY KEY);
    CREATE TABLE roles (film INT REFERENCES films, actor INT REFERENCES actors); INSERT INTO roles VALUES (1, 2);
    CREATE TABLE notes (target_type TEXT, target_id INT); INSERT INTO notes VALUES ('App\\Film', 1), ('App\\Actor', 1), ('App\\Actor', 2);
    CREATE TABLE log (content_type_id INT, object_id INT); INSERT INTO log VALUES (7, 1), (8, 1);
    CREATE TABLE sales (film_id INT, film_type TEXT); INSERT INTO sales VALUES (1, 'film'), (1, 'short');
    CREATE TABLE ids (dashed TEXT PRIMARY KEY, word TEXT, number); INSERT INTO ids VALUES ('3F2A-9C1E', 'ab', 7);
    CREATE TABLE refs (plain TEXT, bytes BLOB, padded TEXT, word TEXT, zeros TEXT, digits, other TEXT);
    INSERT INTO refs VALUES ('3f2a9c1e', x'3f2a9c1e', 'ab  ', 'AB', '007', '7', 'XY')";

/// Each query must draw one warning, of `check`, that holds the given words. If a part of the query
/// stands between `«` and `»`, the SQL that ends the warning is pasted there. The query must then
/// draw nothing, and give the value that the warning quoted.
#[track_caller]
fn assert_warned(schema: &str, check: &str, cases: &[(&str, &str)]) {
    let scratch = Scratch::with(schema);
    let mut server = scratch.serve("");
    let mut faults = Vec::new();
    for (marked, words) in cases {
        let page = server.query(&marked.replace(['«', '»'], ""));
        let warning = page["warnings"][0].as_str().unwrap_or_default();
        if checks_in(&page) != [check] || !warning.contains(words) {
            faults.push(format!("{marked}: {}", page["warnings"]));
            continue;
        }
        let [before, _, after] = marked.split(['«', '»']).collect::<Vec<_>>()[..] else {
            continue;
        };
        let (_, cure) = warning.rsplit_once(": ").unwrap();
        let mended = server.query(&[before, cure, after].concat());
        let quoted = format!("which gives {}", mended["rows"][0][0]);
        if mended.get("warnings").is_some() || !warning.contains(&quoted) {
            faults.push(format!("{marked}: {warning} led to {mended}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// No query may draw a warning.
#[track_caller]
fn assert_quiet(schema: &str, queries: &[&str]) {
    let scratch = Scratch::with(schema);
    let mut server = scratch.serve("");
    for sql in queries {
        assert_eq!(server.query(sql).get("warnings"), None, "{sql}");
    }
}

#[test]
#[rustfmt::skip]
fn a_fan_out_gives_both_readings_however_it_is_written() {
    assert_warned(FILMS, "fan-out", &[
        ("SELECT «sum(cost)» FROM copies JOIN films ON id = film_id", "up to 3 times, because it joins several rows of copies. That is right if"),
        ("SELECT «total(cost)» / 4 FROM copies, films WHERE id = film_id", "which gives 308.5"),
        ("SELECT «sum(cost + id)» FROM copies JOIN films ON id = film_id", "which gives 1237"),
        ("SELECT «sum(cost)» FROM (SELECT * FROM films WHERE cost > 60) f JOIN (SELECT * FROM copies WHERE shop = 1) ON id = film_id", "up to 2 times"),
        ("SELECT sum(v) FROM (SELECT cost AS v FROM films JOIN copies ON id = film_id UNION ALL SELECT 1 UNION ALL SELECT cost FROM films)", "which gives 2519"),
        ("SELECT worth FROM stock WHERE id = 1", "in the view stock counts a row of films up to 3 times"),
        ("SELECT max(w) FROM (SELECT worth AS w FROM stock)", "which gives 1000"),
    ]);
}

#[test]
fn a_repeat_that_changes_nothing_draws_nothing() {
    assert_quiet(
        FILMS,
        &[
            "SELECT worth FROM stock WHERE id = 2",
            "SELECT n FROM (SELECT * FROM stock)",
            "SELECT sum(cost) > 0 FROM copies JOIN films ON id = film_id",
            "SELECT count(id) FROM copies JOIN films ON id = film_id GROUP BY cost",
            "SELECT sum(cost) FROM (SELECT cost FROM films UNION ALL SELECT cost FROM films)",
        ],
    );
}

/// Tables of 100,000 rows, in which only the last rows repeat a key or hold a NULL.
fn large_tables() -> String {
    format!(
        "CREATE TABLE pay (id INTEGER PRIMARY KEY, amount INT, tip INT); {n} INSERT INTO pay SELECT i, 1, nullif(i, 100000) FROM n;
        CREATE TABLE kinds (pay_id INT, kind INT, PRIMARY KEY (pay_id, kind)); {n} INSERT INTO kinds SELECT i, i % 7 FROM n;
        CREATE TABLE late AS {n} SELECT min(i, 99961) AS pay_id FROM n;
        CREATE TABLE early AS {n} SELECT iif(i > 99952, 99999, (i + 1) / 2) AS pay_id FROM n",
        n = numbers(100_000)
    )
}

#[test]
#[rustfmt::skip]
fn large_tables_are_read_as_far_as_the_query_read_them() {
    let schema = large_tables();
    assert_warned(&schema, "fan-out", &[
        ("SELECT sum(amount) FROM pay JOIN late ON pay_id = id", "up to 40 times"),
        ("SELECT sum(amount) FROM pay JOIN early ON pay_id = id", "at least 2 times"),
        ("SELECT sum(amount) FROM pay JOIN early ON pay_id = id WHERE tip > 99000", "up to 48 times"),
    ]);
    assert_warned(&schema, "null", &[
        ("SELECT count(*) FROM (SELECT 0 AS v) WHERE v NOT IN (SELECT tip FROM pay)", "holds a NULL"),
        ("SELECT sum(amount + tip) FROM pay", "coalesce(tip, 0)"),
    ]);
    assert_quiet(&schema, &[
        "SELECT kind, sum(amount), avg(amount) FROM pay JOIN kinds ON pay_id = id GROUP BY 1",
        "SELECT sum(kind) FROM kinds, pay WHERE (id = pay_id AND kind = 1 AND tip > 9) OR (pay_id = id AND kind = 2)",
    ]);
}

#[test]
#[rustfmt::skip]
fn a_null_operand_is_reported_where_it_drops_values_from_a_sum() {
    assert_warned(FILMS, "null", &[
        ("SELECT «sum(cost + fee)» FROM films", "which gives 1291"),
        ("SELECT «total(2 * (cost - fee))» FROM films", "which gives 2554"),
        ("SELECT «sum(CASE WHEN id < 3 THEN cost + fee ELSE 0 END)» FROM films", "which gives 1240"),
        ("WITH w AS (SELECT «cost + fee» AS v FROM films) SELECT sum(v) FROM w", "which gives 1291"),
        ("SELECT sum(outlay) FROM outlays", "in the view outlays"),
    ]);
    assert_quiet(FILMS, &[
        "SELECT avg(cost + fee), min(cost + fee), max(cost - fee), count(cost + fee) FROM films",
        "SELECT sum(cost + fee) FROM films WHERE id > 1",
        "SELECT sum(outlay) FROM outlays WHERE id > 1",
        "SELECT sum(ended_at - started_at), sum(fee + 1), sum(cost * fee) FROM films",
    ]);
}

#[test]
#[rustfmt::skip]
fn an_id_with_two_spellings_is_respelt() {
    assert_warned(FILMS, "odd-join", &[
        ("SELECT count(*) FROM ids JOIN refs ON «plain = dashed»", "plain = lower(replace(dashed, '-', ''))"),
        ("SELECT count(*) FROM ids, refs WHERE «dashed = bytes»", "hex(bytes)"),
        ("SELECT count(*) FROM ids i JOIN refs ON «i.word = padded»", "trim(padded)"),
        ("SELECT count(*) FROM ids JOIN refs «USING (word)»", "two spellings"),
        ("SELECT count(*) FROM ids JOIN refs ON «number = zeros»", "CAST(zeros AS INTEGER)"),
        ("SELECT count(digits) + 1 FROM ids LEFT JOIN refs ON «number = digits»", "CAST(digits AS INTEGER)"),
        ("SELECT count(*) FROM ids WHERE NOT EXISTS (SELECT 1 FROM refs WHERE «plain = dashed»)", "two spellings"),
    ]);
    assert_quiet(FILMS, &["SELECT count(*) FROM ids i JOIN refs ON i.word = other"]);
}

#[test]
#[rustfmt::skip]
fn a_join_of_ids_of_different_things_is_reported() {
    assert_warned(FILMS, "odd-join", &[
        ("SELECT count(*) FROM films JOIN notes ON «target_id = id»", "target_type = 'App\\Film'"),
        ("SELECT count(*) FROM films JOIN log ON object_id = id", "7 and 8"),
        ("SELECT count(*) FROM films JOIN actors USING (id)", "through roles"),
        ("SELECT count(*) FROM genres JOIN towns ON town_id = genre_id", "share their ids"),
        ("SELECT count(*) FROM copies JOIN roles ON film_id = actor", "no declared key"),
    ]);
    assert_quiet(FILMS, &[
        "SELECT count(*) FROM films JOIN film_details USING (id)",
        "SELECT count(*) FROM copies JOIN film_details ON id = film_id",
        "SELECT count(*) FROM copies JOIN roles ON film_id = film",
        "SELECT count(*) FROM films JOIN sales ON film_id = id",
        "SELECT count(*) FROM films JOIN (SELECT * FROM notes WHERE target_type LIKE '%Film') ON target_id = id",
    ]);
}
