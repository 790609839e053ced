//! What `stored-as` and `time` say of dirty data, such as a CSV file leaves in a column of text.

use crate::support::*;

const DELAYS: &str = "('1'), ('2'), ('12'), ('NA')";
const ROOMS: &str = "('1'), ('2'), ('3'), ('5+')";
const NEW_YEAR: &str = "('2025-01-02'), ('2025-12-29'), ('2026-01-01')";
const TWO_PROGRAMS: &str = "(1767225600000), (1767325600000), ('2025-06-10T10:00:00Z')";

/// The warnings of a query's first page, as one text.
pub fn warnings_of(page: &Value) -> String {
    let warnings = page["warnings"].as_array().into_iter().flatten();
    warnings.map(|warning| warning.as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

/// Each case has the values of the column `t.v`, a query, and the parts that its warning must hold. A
/// case without parts must draw no warning. Where a mistake stands between `«` and `»`, the query
/// must draw none once the warning's cure is pasted there.
#[track_caller]
fn assert_advice(cases: &[(&str, &str, &[&str])]) {
    let mut schema = String::new();
    for (at, (values, ..)) in cases.iter().enumerate() {
        let declared_type = if values.starts_with("('") { "TEXT" } else { "" };
        schema +=
            &format!("CREATE TABLE t{at} (v {declared_type}); INSERT INTO t{at} VALUES {values};");
    }
    let scratch = Scratch::with(&schema);
    let mut server = scratch.serve("");
    let mut faults = Vec::new();
    for (at, (_, marked, parts)) in cases.iter().enumerate() {
        let marked = marked.replace("FROM t", &format!("FROM t{at}"));
        let said = warnings_of(&server.query(&marked.replace(['«', '»'], "")));
        if said.is_empty() != parts.is_empty() || !parts.iter().all(|part| said.contains(part)) {
            faults.push(format!("{marked}: {said}"));
        } else if let [before, _, after] = marked.split(['«', '»']).collect::<Vec<_>>()[..] {
            let (_, cure) = said.rsplit_once("write: ").unwrap();
            let mended = [before, cure, after].concat();
            let said = warnings_of(&server.query(&mended));
            if !said.is_empty() {
                faults.push(format!("{mended}: {said}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[rustfmt::skip]
fn text_that_is_read_as_a_number_is_quoted_with_what_became_of_it() {
    assert_advice(&[
        (DELAYS, "SELECT «avg(v)» FROM t", &["'NA' as 0", "leaves out 'NA', and gives 5.0", "avg(to_number(v))"]),
        (DELAYS, "SELECT «median(CAST(v AS REAL))» FROM t", &["'NA' as 0.0", "gives 2", "median(to_number(v))"]),
        (DELAYS, "SELECT count(*) FROM t WHERE «CAST(v AS INT)» < 2", &["'NA' as 0", "gives 1"]),
        (DELAYS, "SELECT v FROM t ORDER BY «CAST(v AS INT)» LIMIT 1", &["NULLS LAST", "gives \"1\""]),
        (DELAYS, "WITH c AS (SELECT trim(v) AS w FROM t) SELECT «avg(w * 2)» FROM c", &["gives 10.0"]),
        (DELAYS, "SELECT «CAST(v AS REAL) / 2» FROM t", &["CAST(to_number(v) AS REAL) / 2"]),
        (DELAYS, "SELECT (SELECT «avg(v)» FROM t WHERE rowid > o.rowid) FROM t o", &["'NA' as 0"]),
        (ROOMS, "SELECT «sum(v)» FROM t", &["'5+' as 5", "leaves out '5+', and gives 6"]),
        (ROOMS, "SELECT «avg(to_number(v))» FROM t", &["'5+' as NULL"]),
        (ROOMS, "WITH c AS (SELECT «to_number(v)» AS n FROM t) SELECT sum(n) FROM c WHERE n > 1", &["'5+' as NULL"]),
        ("('7'), ('<5')", "SELECT «sum(v)» FROM t", &["'<5' as 0"]),
        ("('7'), ('1+'), ('2+'), ('3+'), ('4+')", "SELECT «sum(v)» FROM t", &["and others, and gives 7"]),
        ("('163,65'), ('20,5'), ('7')", "SELECT «sum(to_number(v))» FROM t", &["'163,65' as NULL", "gives 191.15"]),
        ("('10,00,000'), ('2,50,000')", "SELECT «sum(v)» FROM t", &["'10,00,000' as 10", "gives 1250000"]),
        ("('$1,200.50'), ('$3.00')", "SELECT «sum(replace(v, '$', ''))» FROM t", &["'1,200.50' as 1", "gives 1203.5"]),
        ("('90 min'), ('30 min'), ('')", "SELECT «avg(CAST(v AS INT))» FROM t", &["'' as 0", "gives 60.0"]),
        ("('2 h'), ('30 min')", "SELECT «sum(v)» FROM t", &["'2 h' as 2 and '30 min' as 30"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn nothing_is_said_where_no_number_is_lost() {
    assert_advice(&[
        (DELAYS, "SELECT sum(v), max(CAST(v AS INT)), avg(to_number(v)) FROM t", &[]),
        (DELAYS, "SELECT avg(v) FROM t WHERE v <> 'NA'", &[]),
        (DELAYS, "SELECT avg(nullif(v, 'NA')), avg(v) FILTER (WHERE v <> 'NA') FROM t", &[]),
        (DELAYS, "SELECT avg(CASE v WHEN 'NA' THEN NULL ELSE CAST(v AS REAL) END) FROM t", &[]),
        (DELAYS, "SELECT count(*) FROM t WHERE CAST(v AS INT) > 1", &[]),
        (DELAYS, "SELECT avg(n) FROM (SELECT v, CAST(v AS REAL) AS n FROM t) WHERE v <> 'NA'", &[]),
        (DELAYS, "SELECT v + 1 FROM t LIMIT 2", &[]),
        (ROOMS, "SELECT sum(iif(v = '5+', 5, v + 0)), sum(rtrim(v, '+')) FROM t", &[]),
        (ROOMS, "SELECT v FROM t WHERE to_number(v) IS NULL", &[]),
        (ROOMS, "SELECT sum(to_number(v)) FROM t WHERE to_number(v) IS NOT NULL", &[]),
        (ROOMS, "SELECT v FROM t ORDER BY CAST(v AS INT), v", &[]),
        ("('1 Season'), ('3 Seasons')", "SELECT avg(CAST(v AS INT)) FROM t", &[]),
        ("('1'), ('2'), ('10')", "SELECT v FROM t WHERE rowid < 3 ORDER BY v", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_test_for_null_misses_a_marker() {
    assert_advice(&[
        (DELAYS, "SELECT count(*) FROM t WHERE «v IS NULL»", &["'NA'", "gives 1"]),
        (DELAYS, "SELECT count(*) FROM t WHERE «v NOT NULL»", &["'NA'", "gives 3"]),
        (DELAYS, "SELECT «count(v)» FROM t", &["count(nullif(v, 'NA'))"]),
        ("('Oslo'), ('')", "SELECT «coalesce(v, 'nowhere')» FROM t", &["takes '' in"]),
        (DELAYS, "SELECT count(*) FROM t WHERE v IS NULL OR v = 'NA'", &[]),
        (DELAYS, "SELECT count(v), sum(v = 'NA') FROM t", &[]),
        (DELAYS, "SELECT avg(to_number(v)) FROM t WHERE v IS NOT NULL", &[]),
        ("('NO'), ('SE'), ('NA')", "SELECT count(v) FROM t", &[]),
        ("('mild'), ('none')", "SELECT count(v) FROM t", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_lost_time_is_blamed_on_its_real_cause() {
    let days = "('31/03/2018'), ('15/02/2018'), ('NA')";
    assert_advice(&[
        (days, "SELECT count(*) FROM t WHERE «strptime(v, '%m/%d/%Y')» >= '2018-03-01'", &["'31/03/2018' as NULL", "gives 1"]),
        (days, "SELECT count(*) FROM t WHERE strptime(v, '%d/%m/%Y') >= '2018-03-01'", &[]),
        (days, "SELECT count(*) FROM t WHERE «v = '2018-03-31'»", &["gives 1"]),
        (days, "SELECT «v - '2018-01-01'» FROM t", &["(julianday(date(strptime(v, '%d/%m/%Y'))) - julianday('2018-01-01'))"]),
        (days, "SELECT coalesce(strptime(v, '%m/%d/%Y'), strptime(v, '%d/%m/%Y')) FROM t", &[]),
        ("('2026-01-05'), ('soon')", "SELECT sum(iif(date(v) > '2026-01-01', 1, 0)) FROM t", &["'soon' as NULL"]),
        ("('2019'), ('2020')", "SELECT strftime('%Y', v) FROM t", &["'2019' as '-4707'"]),
        ("(1767225600)", "SELECT date(v, 'unixepoch', 'start of week') FROM t", &["the modifier 'start of week'"]),
        (NEW_YEAR, "SELECT date(v, '+' || rowid || ' weeks') FROM t", &["the modifier '+1 weeks'"]),
        (NEW_YEAR, "SELECT strftime('%b %Y', v) FROM t", &["the format code %b"]),
        (TWO_PROGRAMS, "SELECT rowid FROM t ORDER BY «v» DESC LIMIT 1", &["among times as ISO text", "gives 2"]),
        (TWO_PROGRAMS, "SELECT v AS at FROM t ORDER BY «at» DESC LIMIT 1", &["among times as ISO text"]),
        (TWO_PROGRAMS, "SELECT count(*) FROM t WHERE «v > 1767300000000»", &["gives 1"]),
        (TWO_PROGRAMS, "SELECT count(*) FROM t WHERE «v >= '2026-01-01'»", &["gives 2"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn weeks_and_frames_follow_the_calendar() {
    assert_advice(&[
        (NEW_YEAR, "SELECT «strftime('%Y-%V', v)», count(*) FROM t GROUP BY 1", &["'2025-01' for '2025-12-29'", "'%G-%V'"]),
        (NEW_YEAR, "SELECT «strftime('%Y', v)», strftime('%V', v), count(*) FROM t GROUP BY 1, 2", &["'%G'"]),
        (NEW_YEAR, "SELECT «strftime('%G-%W', v)», count(*) FROM t GROUP BY 1", &["'%G-%V'"]),
        (NEW_YEAR, "SELECT «strftime('%Y-%W', v)», count(*) FROM t GROUP BY 1", &["2025-12-29 into '2025-52' and '2026-00'"]),
        (NEW_YEAR, "SELECT «date(v, 'weekday 1', '-7 days')» FROM t", &["'2025-12-22' for '2025-12-29'"]),
        (NEW_YEAR, "SELECT «count(*) OVER (ORDER BY v RANGE BETWEEN 6 PRECEDING AND CURRENT ROW)» FROM t", &["julianday(v)"]),
        (NEW_YEAR, "SELECT «count(*) OVER w» FROM (SELECT date(v) AS d FROM t) WINDOW w AS (ORDER BY d RANGE 6 PRECEDING)", &["julianday(d)"]),
        (NEW_YEAR, "SELECT count(*) OVER (ORDER BY v RANGE UNBOUNDED PRECEDING), count(*) OVER (ORDER BY v ROWS 6 PRECEDING) FROM t", &[]),
        (NEW_YEAR, "SELECT strftime('%Y-%V', v), strftime('%Y-%W', v) FROM t WHERE v < '2025-12-01' GROUP BY 1, 2", &[]),
    ]);
}

#[test]
fn a_large_table_gets_only_true_figures() {
    let scratch = Scratch::with(&format!(
        "CREATE TABLE t (v TEXT); {} INSERT INTO t SELECT iif(i % 40, i % 97, 'NA') FROM n",
        numbers(300_000)
    ));
    let mut server = scratch.serve("");
    let said = warnings_of(&server.query("SELECT avg(v) FROM t"));
    let mean = server.rows("SELECT avg(to_number(v)) FROM t")[0][0].take();
    assert_has(&said, &format!("leaves out 'NA' and perhaps others, and gives {mean}. "));
    assert_has(warnings_of(&server.query("SELECT count(v) FROM t")), "'NA'");
    let sound = "SELECT count(*), max(CAST(v AS INT)), sum(v) FROM t WHERE CAST(v AS INT) > 50";
    assert_eq!(warnings_of(&server.query(sound)), "");
}
