//! Each check names a mistake, its cure mends the query in one step, and sound queries draw nothing.

mod cases;
mod cures;
mod dirty_values;
mod joins;
mod misreadings;
mod reach;

use crate::support::*;

pub const BOOKS: &str = r#"
    CREATE TABLE firms (id INTEGER PRIMARY KEY, name TEXT, town TEXT, lang CHAR(8), agent INT, is_open BOOLEAN, zip TEXT, fax TEXT, info TEXT);
    INSERT INTO firms VALUES (1, 'NORD', 'Київ', 'Dansk   ', NULL, 't', '0150', NULL, '{"plan":"gold","seats":"5"}'),
        (2, 'Sud', 'Málaga', 'Dansk   ', 1, 'f', '0270', NULL, '{"plan":"free","seats":"12"}'),
        (3, 'Ouest', 'Turku', 'Suomi   ', 1, 't', '0380', NULL, '{"plan":"free"}'), (4, 'Ost', 'Turku', 'Suomi   ', 2, 't', '0490', NULL, NULL);
    CREATE TABLE bills (id INTEGER PRIMARY KEY, firm_id INT REFERENCES firms, state TEXT, total NUMERIC, paid INT, sent TIMESTAMP, due TEXT, stamp TEXT);
    INSERT INTO bills VALUES (21, 1, 'in_progress', 200, 70, '2026-01-02 08:00:00', '2026-01-12', '2026-06-09T02:00:00Z'),
        (22, 1, 'open', 100, 100, '2026-01-31 15:00:00', '2026-02-20', '2026-06-09T22:00:00Z'),
        (23, 2, 'canceled', 300, 0, '2025-11-05 09:00:00', NULL, '2026-06-01T09:00:00Z'), (4, NULL, 'open', 10, 3, '2026-02-01 09:00:00', '2026-03-01', NULL);
    CREATE TABLE lines (bill_id INT REFERENCES bills, qty INT); INSERT INTO lines VALUES (21, 1), (21, 2), (21, 2), (22, 1), (23, 5);
    CREATE TABLE teams (code TEXT, season INT, wins INT, PRIMARY KEY (code, season)); INSERT INTO teams VALUES ('a', 1, 5), ('a', 2, 7);
    CREATE TABLE players (name TEXT, code TEXT, season INT); INSERT INTO players VALUES ('p', 'a', 1);
    CREATE TABLE runs (id INTEGER PRIMARY KEY, started INT, score TEXT, gust, fee TEXT, day TEXT, at TEXT);
    INSERT INTO runs VALUES (1, 1773500966000, '9', 4, '$1,200.50', '14/03/2026', '2026-05-04 12:00:00+02:00'),
        (2, 1783500966000, '10.5', '', '$30.00', '02/11/2026', '2026-05-04 05:00:00-07:00'), (3, 1783600966000, '', 8, '$4.00', '25/12/2025', NULL);
    CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('東京都の天気'), ('plain words');
    CREATE VIEW billed AS SELECT b.id, b.total, l.qty FROM bills b JOIN lines l ON l.bill_id = b.id;
    CREATE VIEW nameless AS SELECT b.total FROM bills b JOIN lines l ON l.bill_id = b.id"#;

/// The names of the checks that speak.
pub fn checks_in(page: &Value) -> Vec<String> {
    let warnings = page["warnings"].as_array().into_iter().flatten();
    warnings.map(|warning| warning.as_str().unwrap().split(": ").next().unwrap().into()).collect()
}

/// A wrong query has its mistake between `«` and `»`, and the warning must end in the cure that replaces it.
/// A query without those marks must draw nothing. Each case ends in the right rows.
#[track_caller]
fn assert_cases(check: &str, cases: &[(&str, &str, Value)]) {
    assert_cases_beside("", check, cases);
}

/// Does as `assert_cases`, on a database that also has the tables of `script`.
#[track_caller]
fn assert_cases_beside(script: &str, check: &str, cases: &[(&str, &str, Value)]) {
    let scratch = Scratch::with(&format!("{BOOKS}; {script}"));
    let mut faults = Vec::new();
    for mut server in every_way(&scratch, "bills") {
        for (marked, cure, right) in cases {
            let mut mended = marked.to_string();
            if let [before, _, after] = marked.split(['«', '»']).collect::<Vec<_>>()[..] {
                let page = server.query(&marked.replace(['«', '»'], ""));
                let is_told = checks_in(&page) == [check]
                    && page["warnings"][0].as_str().unwrap().ends_with(cure);
                faults.extend(
                    (!is_told || page["rows"] == *right)
                        .then(|| format!("{marked}: {} {}", page["rows"], page["warnings"])),
                );
                mended = [before, cure, after].concat();
            }
            let page = server.query(&mended);
            let is_quiet = page["rows"] == *right && page.get("warnings").is_none();
            faults.extend(
                (!is_quiet).then(|| format!("{mended}: {} {}", page["rows"], page["warnings"])),
            );
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
