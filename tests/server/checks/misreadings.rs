//! Counted conditions, operators' precedence and letter case, and what the checks may cost.

use super::*;

const SALES: &str = "CREATE TABLE sales (id INTEGER PRIMARY KEY, shop TEXT, year INT, n INT, channel TEXT, town TEXT);
    INSERT INTO sales VALUES (1, 'n', 2025, 100, 'eShop', 'Århus'), (2, 'n', 2026, 10, 'EShop', 'århus'), (3, 's', 2026, 1, 'post', 'Oslo'),
        (4, 'w', 2026, 7, 'post', 'Oslo'), (5, NULL, 2025, 3, 'eShop', 'Oslo');
    CREATE TABLE stays (state TEXT, stars TEXT); INSERT INTO stays VALUES ('done', '4'), ('done ', '5'), ('open', 'NA'), ('open', '2')";

#[test]
#[rustfmt::skip]
fn a_count_of_a_condition_and_operators_that_bind_otherwise() {
    assert_cases_beside(SALES, "misread", &[
        ("SELECT «count(year = 2025)» FROM sales", "count(CASE WHEN year = 2025 THEN 1 END)", json!([[2]])),
        ("SELECT «count(CASE WHEN n > 5 THEN 1 ELSE 0 END)» FROM sales", "count(CASE WHEN n > 5 THEN 1 END)", json!([[3]])),
        ("SELECT «count(iif(n > 5, 0, 1))» FROM sales", "count(CASE WHEN n > 5 THEN NULL ELSE 1 END)", json!([[2]])),
        ("SELECT «count(CASE shop WHEN 'n' THEN 'yes' ELSE 'no' END)» FROM sales", "count(CASE shop WHEN 'n' THEN 'yes' END)", json!([[2]])),
        ("SELECT year, «count(DISTINCT CASE WHEN n > 5 THEN id ELSE 0 END)» FROM sales GROUP BY 1", "count(DISTINCT CASE WHEN n > 5 THEN id END)", json!([[2025, 1], [2026, 2]])),
        ("SELECT count(n > 0), count(DISTINCT n > 5), count(CASE WHEN n > 5 THEN shop ELSE town END) FROM sales", "", json!([[5, 2, 5]])),
        ("SELECT sum(n) FROM sales WHERE «shop = 'n' OR shop = 's' AND year = 2026»", "(shop = 'n' OR shop = 's') AND year = 2026", json!([[11]])),
        ("SELECT sum(n) FROM sales WHERE «year = 2025 AND shop = 'n' OR shop = 's' OR shop LIKE 'w%'»", "year = 2025 AND (shop = 'n' OR shop = 's' OR shop LIKE 'w%')", json!([[100]])),
        ("SELECT sum(n) FROM sales WHERE «shop IS NULL OR shop = 's' AND year = 2026»", "(shop IS NULL OR shop = 's') AND year = 2026", json!([[1]])),
        ("SELECT sum(n) FROM sales WHERE shop = 'n' OR (shop = 's' AND year = 2026)", "", json!([[111]])),
        ("SELECT sum(n) FROM sales WHERE year = 2025 AND shop = 'n' OR shop = 's' AND year = 2026", "", json!([[101]])),
        ("SELECT sum(n) FROM sales WHERE year > 2025 OR year = 2025 AND id > 2", "", json!([[21]])),
        ("SELECT sum(n) FROM sales WHERE shop = 's' OR shop = 'n' AND year = 2026", "", json!([[11]])),
        ("SELECT min(n) FROM sales WHERE shop = 'n' OR shop = 's' AND year = 2026", "", json!([[1]])),
        ("SELECT count(*) FROM sales WHERE «2 <= n <= 9»", "(2 <= n AND n <= 9)", json!([[2]])),
        ("SELECT count(*) FROM sales WHERE (n > 5) > (year > 2025)", "", json!([[1]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_text_that_other_rows_hold_in_another_letter_case() {
    assert_cases_beside(SALES, "no-such-value", &[
        ("SELECT count(*) FROM sales WHERE «channel = 'eShop'»", "channel COLLATE NOCASE = 'eShop'", json!([[3]])),
        ("SELECT count(*) FROM sales WHERE «channel NOT IN ('eShop')»", "channel COLLATE NOCASE NOT IN ('eShop')", json!([[2]])),
        ("SELECT count(*) FROM sales WHERE «town = 'Århus'»", "casefold(town) = casefold('Århus')", json!([[2]])),
        ("SELECT «count(DISTINCT channel)» FROM sales", "count(DISTINCT casefold(channel))", json!([[2]])),
        ("SELECT count(*) FROM stays WHERE «lower(state) = 'done'»", "trim(lower(state)) = 'done'", json!([[2]])),
        ("SELECT «count(DISTINCT state)» FROM stays", "count(DISTINCT casefold(trim(state)))", json!([[2]])),
        ("SELECT max(n) FROM sales GROUP BY «channel»", "casefold(channel)", json!([[100], [7]])),
        ("SELECT count(*) FROM sales WHERE channel = 'eShop' AND year = 2025", "", json!([[2]])),
        ("SELECT count(*) FROM sales WHERE channel IN ('eShop', 'EShop')", "", json!([[3]])),
        ("SELECT count(*) FROM sales WHERE channel = 'post' OR channel = 'eShop' COLLATE BINARY", "", json!([[4]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_word_ranks_above_numbers_of_one_length() {
    assert_cases_beside(SALES, "stored-as", &[
        ("SELECT count(*) FROM stays WHERE «stars >= 4»", "to_number(stars) >= 4", json!([[2]])),
        ("SELECT «max(stars)» FROM stays", "max(to_number(stars))", json!([[5]])),
    ]);
}

#[test]
#[rustfmt::skip]
fn numbers_and_words_among_iso_dates() {
    let days = "CREATE TABLE days (sheet DATE, text TEXT);
        INSERT INTO days VALUES ('2024-01-05', '2024-01-05'), ('2024-06-01', 'NA'), (45400, '2024-06-01'), (45300, NULL)";
    assert_cases_beside(days, "time", &[
        ("SELECT count(*) FROM days WHERE «sheet >= '2024-02-01'»", "date(coalesce(to_number(sheet) + 2415018.5, sheet)) >= '2024-02-01'", json!([[2]])),
        ("SELECT «max(text)» FROM days", "max(date(text))", json!([["2024-06-01"]])),
        ("SELECT max(sheet), min(text) FROM days", "", json!([["2024-06-01", "2024-01-05"]])),
    ]);
}

#[test]
fn the_sample_finds_another_letter_case_that_lies_beyond_the_probes_reach() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (exact TEXT, blind TEXT COLLATE NOCASE);
        {} INSERT INTO t SELECT iif(i > 400000, 'Paid', 'paid'), iif(i > 400000, 'Paid', 'paid') FROM n",
        numbers(500_000)
    ));
    let mut server = scratch.serve("");
    assert_has(
        &server.query("SELECT count(*) FROM t WHERE exact = 'paid'")["warnings"],
        "takes 'Paid'",
    );
    assert_eq!(server.query("SELECT count(*) FROM t WHERE blind = 'paid'").get("warnings"), None);
}

#[test]
fn a_warning_quotes_what_the_other_reading_gives() {
    let scratch = Scratch::with(SALES);
    let sql = "SELECT 'total', sum(n) FROM sales WHERE shop = 'n' OR shop = 's' AND year = 2026";
    assert_has(&scratch.serve("").query(sql)["warnings"][0], "The other reading gives 11.");
}
