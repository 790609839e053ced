//! A table of cases for each check.

use super::assert_cases;
use crate::support::*;

#[test]
#[rustfmt::skip]
fn fan_out() {
    assert_cases("fan-out", &[
        ("SELECT «sum(b.total)» FROM bills b JOIN lines l ON l.bill_id = b.id", "sum_once(b.total, b.id)", json!([[600]])),
        ("SELECT «avg(paid)» FROM lines, bills WHERE bill_id = id AND id < 23", "avg_once(paid, bills.id)", json!([[85.0]])),
        ("SELECT «count(f.id)» FROM firms f JOIN bills b ON firm_id = f.id", "count(DISTINCT f.id)", json!([[2]])),
        ("SELECT «count(town)» FROM firms f JOIN bills b ON firm_id = f.id", "coalesce(sum_once((town) IS NOT NULL, f.id), 0)", json!([[2]])),
        ("SELECT «sum(total)» FROM billed", "sum_once(total, billed.id)", json!([[600]])),
        ("WITH w(k, t) AS (SELECT id, total * 2 FROM billed) SELECT «sum(t)» FROM w", "sum_once(t, w.k)", json!([[1200]])),
        ("SELECT «sum(n)» FROM (SELECT firm_id, count(*) AS n FROM bills GROUP BY 1) c JOIN bills USING (firm_id)", "sum_once(n, c.firm_id)", json!([[3]])),
        ("SELECT «sum(qty)» FROM lines l JOIN bills a ON a.id = bill_id JOIN bills b USING (firm_id)", "sum_once(qty, l.rowid)", json!([[11]])),
        ("SELECT (SELECT «sum(total)» FROM billed WHERE id > f.id) FROM firms f WHERE id = 1", "sum_once(total, billed.id)", json!([[600]])),
        ("SELECT «sum(qty + total)» FROM billed", "(sum(qty + 0) + sum_once(total, billed.id))", json!([[611]])),
        ("SELECT «sum(total)» FROM (SELECT DISTINCT b.id, total, qty FROM bills b JOIN lines ON bill_id = id) d", "sum_once(total, d.id)", json!([[600]])),
        ("SELECT sum(total) FROM (SELECT DISTINCT id, total FROM billed)", "", json!([[600]])),
        ("SELECT sum(total) FROM billed WHERE qty = 1", "", json!([[300]])),
        ("SELECT sum(qty * total), count(*), max(total) FROM billed", "", json!([[2600, 5, 300]])),
        ("SELECT sum(CASE WHEN total > 150 THEN 1 ELSE 0 END), sum(total > 150) FROM billed", "", json!([[4, 4]])),
        ("SELECT count(f.id) FROM firms f JOIN bills ON firm_id = f.id GROUP BY f.name", "", json!([[2], [1]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn odd_join() {
    assert_cases("odd-join", &[
        ("SELECT count(*) FROM bills b JOIN firms f ON «f.id = b.id»", "b.firm_id = f.id", json!([[3]])),
        ("SELECT count(*) FROM bills b, firms f WHERE f.agent = 1 AND «1»", "b.firm_id = f.id", json!([[1]])),
        ("SELECT max(wins) FROM players p JOIN teams t ON «p.code = t.code»", "p.code = t.code AND p.season = t.season", json!([[5]])),
        ("SELECT max(wins) FROM players JOIN teams «USING (code)»", "USING (code, season)", json!([[5]])),
        ("SELECT count(f.name) FROM firms f LEFT JOIN bills b «ON firm_id = f.id WHERE b.paid > 90»", "ON firm_id = f.id AND b.paid > 90", json!([[4]])),
        ("SELECT max(b.id), min(b.id) FROM bills b LEFT JOIN firms f ON firm_id = f.id WHERE «f.name <> 'Sud'»", "(f.name <> 'Sud' OR f.id IS NULL)", json!([[22, 4]])),
        ("SELECT «count(*)» FROM firms f LEFT JOIN bills b ON firm_id = f.id GROUP BY f.id", "count(firm_id)", json!([[2], [1], [0], [0]])),
        ("SELECT count(*) FROM firms f LEFT JOIN bills b ON firm_id = f.id WHERE b.id IS NULL", "", json!([[2]])),
        ("SELECT count(*) FROM bills LEFT JOIN firms f ON firm_id = f.id WHERE name = 'Sud'", "", json!([[1]])),
        ("SELECT count(*) FROM bills CROSS JOIN firms", "", json!([[16]])),
        ("SELECT count(*) FROM bills, firms f WHERE f.id = 2", "", json!([[4]])),
        ("SELECT count(*) FROM firms a JOIN firms b ON a.agent = b.id", "", json!([[3]])),
        ("SELECT count(*) FROM players p JOIN teams t ON p.code = t.code AND t.season = p.season + 1", "", json!([[1]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn no_such_value() {
    assert_cases("no-such-value", &[
        ("SELECT id FROM firms WHERE «name = 'Nord'»", "name = 'NORD'", json!([[1]])),
        ("SELECT id FROM firms WHERE «town = 'malaga'»", "town = 'Málaga'", json!([[2]])),
        ("SELECT count(*) FROM firms WHERE «lang = 'Suomi'»", "lang = 'Suomi   '", json!([[2]])),
        ("SELECT count(*) FROM bills WHERE «state NOT IN ('Open', 'cancelled')»", "state NOT IN ('open', 'canceled')", json!([[1]])),
        ("SELECT sum(«CASE state WHEN 'Open' THEN 1 ELSE 0 END») FROM bills", "CASE state WHEN 'open' THEN 1 ELSE 0 END", json!([[2]])),
        ("SELECT sum(«state = 'in progress'») FROM (SELECT * FROM bills)", "state = 'in_progress'", json!([[1]])),
        ("SELECT count(*) FROM firms WHERE «is_open = 'true'»", "is_open = 't'", json!([[3]])),
        ("SELECT count(*) FROM firms WHERE «name = 'Turku'»", "firms.town = 'Turku'", json!([[2]])),
        ("SELECT count(*) FROM firms WHERE «info ->> '$.plan' = 'Free'»", "info ->> '$.plan' = 'free'", json!([[2]])),
        ("SELECT «info ->> '$.Plan'» FROM firms WHERE id = 1", "info ->> '$.plan'", json!([["gold"]])),
        ("SELECT id FROM firms WHERE «town LIKE 'київ%'»", "casefold(unaccent(town)) LIKE casefold(unaccent('київ%'))", json!([[1]])),
        ("SELECT id FROM firms WHERE «lower(town) = 'київ'»", "casefold(unaccent(town)) = casefold(unaccent('київ'))", json!([[1]])),
        ("SELECT count(*) FROM notes WHERE «notes MATCH '天気'»", "instr(casefold(concat_ws(' ', notes.body)), casefold('天気'))", json!([[1]])),
        ("SELECT count(*) FROM firms WHERE name = 'Elsewhere' OR zip = '0151' OR town LIKE 'x%'", "", json!([[0]])),
        ("SELECT count(*) FROM bills WHERE state IN ('canceled', 'cancelled')", "", json!([[1]])),
        ("SELECT fax, count(fax) FROM firms WHERE fax IS NULL", "", json!([[null, 0]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn null() {
    assert_cases("null", &[
        ("SELECT count(*) FROM firms WHERE «id NOT IN (SELECT firm_id FROM bills)»", "id NOT IN (SELECT firm_id FROM bills WHERE firm_id IS NOT NULL)", json!([[2]])),
        ("SELECT count(*) FROM firms WHERE «id NOT IN (1, NULL)»", "id NOT IN (1)", json!([[3]])),
        ("SELECT count(*) FROM bills WHERE «due <> NULL»", "due IS NOT NULL", json!([[3]])),
        ("SELECT id FROM bills «ORDER BY due» LIMIT 1", "ORDER BY due NULLS LAST", json!([[21]])),
        ("SELECT count(*) FROM bills WHERE id NOT IN (SELECT bill_id FROM lines)", "", json!([[1]])),
        ("SELECT id FROM bills ORDER BY due DESC LIMIT 1", "", json!([[4]])),
        ("SELECT id FROM bills ORDER BY due LIMIT 10", "", json!([[23], [21], [22], [4]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn integer_division() {
    assert_cases("integer-division", &[
        ("SELECT «paid / total» * 100 FROM bills WHERE id = 21", "1.0 * paid / total", json!([[35.0]])),
        ("SELECT «count(*) / (SELECT count(*) FROM firms)» FROM lines", "1.0 * count(*) / (SELECT count(*) FROM firms)", json!([[1.25]])),
        ("SELECT id FROM bills WHERE «paid / total» > 0.32", "1.0 * paid / total", json!([[21], [22]])),
        ("SELECT paid / 50 * 50, paid / 60, paid % 60, CAST(paid / 8 AS INT) FROM bills WHERE id = 21", "", json!([[50, 1, 10, 8]])),
        ("SELECT CAST(«paid / total» * 100 AS INT) FROM bills WHERE id = 21", "1.0 * paid / total", json!([[35]])),
        ("SELECT printf('%d:%02d', total / 60, paid % 60 / 7) FROM bills WHERE id = 21", "", json!([["3:01"]])),
        ("SELECT total / 10, (paid + 2) / 3 FROM bills WHERE id = 21", "", json!([[20, 24]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn arbitrary_row() {
    assert_cases("arbitrary-row", &[
        ("SELECT sum(qty) FROM lines WHERE «bill_id = (SELECT id FROM bills WHERE firm_id = 1)»", "bill_id IN (SELECT id FROM bills WHERE firm_id = 1)", json!([[6]])),
        ("SELECT state, count(*) FROM bills WHERE firm_id = 1 «GROUP BY firm_id»", "GROUP BY firm_id, state", json!([["in_progress", 1], ["open", 1]])),
        ("SELECT count(*) FROM (SELECT firm_id FROM bills GROUP BY 1 ORDER BY sum(total) DESC «LIMIT 1»)", "LIMIT 2", json!([[2]])),
        ("SELECT id, max(total) FROM bills", "", json!([[23, 300]])),
        ("SELECT name, count(*) FROM firms f JOIN bills ON firm_id = f.id GROUP BY firm_id", "", json!([["NORD", 2], ["Sud", 1]])),
        ("SELECT (SELECT state FROM bills WHERE firm_id = f.id) FROM firms f WHERE id = 2", "", json!([["canceled"]])),
        ("SELECT town FROM firms WHERE agent > 0 ORDER BY lang DESC LIMIT 1", "", json!([["Turku"]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn time() {
    assert_cases("time", &[
        ("SELECT count(*) FROM bills WHERE «sent BETWEEN '2026-01-01' AND '2026-01-31'»", "date(sent) BETWEEN '2026-01-01' AND '2026-01-31'", json!([[2]])),
        ("SELECT count(*) FROM bills WHERE «'2026-01-02' = sent»", "'2026-01-02' = date(sent)", json!([[1]])),
        ("SELECT count(*) FROM bills WHERE «stamp > '2026-06-09 12:00:00'»", "datetime(stamp) > datetime('2026-06-09 12:00:00')", json!([[1]])),
        ("SELECT id FROM runs ORDER BY «at» DESC LIMIT 1", "datetime(at)", json!([[2]])),
        ("SELECT count(*) FROM bills WHERE «sent >= '2026'»", "CAST(strftime('%Y', sent) AS INTEGER) >= '2026'", json!([[3]])),
        ("SELECT count(*) FROM bills WHERE «strftime('%m', sent) = 1»", "CAST(strftime('%m', sent) AS INTEGER) = 1", json!([[2]])),
        ("SELECT count(*) FROM bills WHERE «due > 2026-02-11»", "due > '2026-02-11'", json!([[2]])),
        ("SELECT count(*) FROM bills WHERE «due BETWEEN '2026-02-01' AND 2026-02-25»", "due BETWEEN '2026-02-01' AND '2026-02-25'", json!([[1]])),
        ("SELECT count(*) FROM bills WHERE «strftime('%m', sent) = '1'»", "CAST(strftime('%m', sent) AS INTEGER) = '1'", json!([[2]])),
        ("SELECT «strftime(sent, '%Y')» FROM bills WHERE id = 21", "strftime('%Y', sent)", json!([["2026"]])),
        ("SELECT «due - date(sent)» FROM bills WHERE id = 21", "(julianday(due) - julianday(date(sent)))", json!([[10.0]])),
        ("SELECT «due + 20» FROM bills WHERE id = 21", "date(julianday(due) + 20)", json!([["2026-02-01"]])),
        ("SELECT «CAST(sent AS DATE)» FROM bills WHERE id = 21", "date(sent)", json!([["2026-01-02"]])),
        ("SELECT «strftime('YYYY-MM', sent)» FROM bills WHERE id = 21", "strftime('%Y-%m', sent)", json!([["2026-01"]])),
        ("SELECT date(due, «'start of week'») FROM bills WHERE id = 22", "'-6 days', 'weekday 1'", json!([["2026-02-16"]])),
        ("SELECT count(*) FROM bills WHERE sent >= '2026-01-02' AND sent < '2026-02-01' AND due <= '2026-02-20'", "", json!([[2]])),
        ("SELECT strftime('%Y', due) - strftime('%Y', sent), date(due) FROM bills WHERE id = 23", "", json!([[null, null]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn misread() {
    assert_cases("misread", &[
        ("SELECT sum(total) AS total FROM bills WHERE firm_id = 1 GROUP BY firm_id HAVING «total» > 250", "sum(total)", json!([[300]])),
        ("SELECT substr(sent, 1, 4) AS sent, count(*) FROM bills GROUP BY «sent»", "substr(sent, 1, 4)", json!([["2025", 1], ["2026", 3]])),
        ("SELECT count(*) FROM bills WHERE firm_id IN (SELECT «firm_id» FROM firms WHERE name = 'Sud')", "firms.id", json!([[1]])),
        ("SELECT count(*) FROM teams t WHERE EXISTS (SELECT 1 FROM players p WHERE «p.season = season»)", "p.season = t.season", json!([[1]])),
        ("SELECT «percentile(total, 0.5)» FROM bills", "percentile(total, 50)", json!([[150.0]])),
        ("SELECT «CAST(total / 3.0 AS DECIMAL(10, 2))» FROM bills WHERE id = 4", "round(total / 3.0, 2)", json!([[3.33]])),
        ("SELECT «CAST(name AS STRING)» FROM firms WHERE id = 2", "CAST(name AS TEXT)", json!([["Sud"]])),
        ("SELECT id FROM firms WHERE «info ->> '$.seats' > 6»", "CAST(info ->> '$.seats' AS NUMERIC) > 6", json!([[2]])),
        ("SELECT id FROM firms WHERE «zip = 150»", "CAST(zip AS NUMERIC) = 150", json!([[1]])),
        ("SELECT bill_id FROM lines GROUP BY 1 HAVING «count(*) > '2'»", "CAST(count(*) AS NUMERIC) > '2'", json!([[21]])),
        ("SELECT sum(total) AS total FROM bills GROUP BY firm_id HAVING sum(total) < 20 ORDER BY total", "", json!([[10]])),
        ("SELECT CAST(total AS DECIMAL(10, 2)) FROM bills WHERE id = '4'", "", json!([[10]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn stored_as() {
    assert_cases("stored-as", &[
        ("SELECT count(*) FROM runs WHERE «started > '2026-04-01'»", "date(datetime(started / 1000, 'unixepoch')) > '2026-04-01'", json!([[2]])),
        ("SELECT count(*) FROM runs WHERE «started > unixepoch('2026-04-01')»", "datetime(started / 1000, 'unixepoch') > datetime(unixepoch('2026-04-01'), 'unixepoch')", json!([[2]])),
        ("SELECT «date(started, 'unixepoch')» FROM runs WHERE id = 1", "date(datetime(started / 1000, 'unixepoch'))", json!([["2026-03-14"]])),
        ("SELECT «max(score)» FROM runs", "max(to_number(score))", json!([[10.5]])),
        ("SELECT «avg(CAST(score AS REAL))» FROM runs", "avg(to_number(score))", json!([[9.75]])),
        ("SELECT «avg(g)» FROM (SELECT gust AS g FROM runs)", "avg(to_number(g))", json!([[6.0]])),
        ("SELECT id FROM runs ORDER BY «day» DESC LIMIT 1", "date(strptime(day, '%d/%m/%Y'))", json!([[2]])),
        ("SELECT count(*) FROM firms WHERE «is_open»", "iif(lower(is_open) IN ('t', 'true', 'y', 'yes'), 1, lower(is_open) IN ('f', 'false', 'n', 'no'), 0)", json!([[3]])),
        ("SELECT count(*) FROM firms WHERE «is_open = 0»", "iif(lower(is_open) IN ('t', 'true', 'y', 'yes'), 1, lower(is_open) IN ('f', 'false', 'n', 'no'), 0) = 0", json!([[1]])),
        ("SELECT score, gust, day, started FROM runs WHERE id = 1", "", json!([["9", 4, "14/03/2026", 1_773_500_966_000_i64]])),
        ("SELECT sum(gust), min(gust), date(max(started) / 1000, 'unixepoch') FROM runs", "", json!([[12.0, 4, "2026-07-09"]])),
        ("SELECT avg(gust), max(gust) FROM runs WHERE gust <> ''", "", json!([[6.0, 8]])),
    ]);
}
