//! Over generated dirty data, each cure runs, draws no warning of its own, and gives the value that its
//! warning quoted.

use fastrand::Rng;

use super::dirty_values::warnings_of;
use crate::support::*;

/// Queries of one row over `t`. The part between `«` and `»` is what a warning would replace.
const QUERIES: &[&str] = &[
    "SELECT «avg(amount)» FROM t",
    "SELECT «sum(amount)» FROM t",
    "SELECT «sum(amount * 2.5)» FROM t WHERE id > 3",
    "SELECT «avg(CAST(amount AS REAL))» FROM t WHERE id % 2 = 0",
    "SELECT «median(CAST(trim(amount) AS REAL))» FROM t",
    "SELECT «min(CAST(amount AS REAL))» FROM t",
    "SELECT «avg(to_number(amount))» FROM t",
    "SELECT «max(amount)» FROM t",
    "SELECT «count(amount)» FROM t",
    "SELECT count(*) FROM t WHERE «amount IS NULL»",
    "SELECT count(*) FROM t WHERE «CAST(amount AS REAL)» < 500",
    "WITH c AS (SELECT amount AS a FROM t) SELECT «avg(a + 1)» FROM c",
    "SELECT «max(day)» FROM t",
    "SELECT count(*) FROM t WHERE «day >= '2025-06-01'»",
    "SELECT count(DISTINCT «strftime('%Y-%m', day)») FROM t",
    "SELECT count(*) FROM t WHERE «strptime(day, '%m/%d/%Y')» < '2025-06-01'",
];
/// The texts that stray into a column of amounts.
const STRAY_AMOUNTS: &[&str] =
    &["NA", "", "n/a", "-", "unavailable", "5+", "<10", "12 or 13", "1-2", "it's 4", " 7 "];
/// The texts that stray into a column of days.
const STRAY_DAYS: &[&str] = &["NA", "", "soon", "31/31/2025"];

/// Writes a random amount in one of five notations.
fn amount(random: &mut Rng, notation: usize) -> String {
    let (thousands, units, cents) = (random.u32(1..20), random.u32(0..1000), random.u32(0..100));
    match notation {
        0 => units.to_string(),
        1 => format!("{units}.{cents:02}"),
        2 => format!("${thousands},{units:03}.{cents:02}"),
        3 => format!("{units},{cents:02}"),
        _ => format!("{units} kg"),
    }
}

/// Writes a random day of 2025 in one of three notations. Its day of the month can be no month.
fn day(random: &mut Rng, notation: usize) -> String {
    let (month, day) = (random.u32(1..13), random.u32(13..29));
    match notation {
        0 => format!("2025-{month:02}-{day}"),
        1 => format!("{day}/{month:02}/2025"),
        _ => format!("{month}/{day}/2025"),
    }
}

/// Returns the script for a table `t` of amounts and days as text, with some stray texts among them.
fn dirty_table(random: &mut Rng) -> String {
    let (amount_notation, day_notation) = (random.usize(..5), random.usize(..3));
    let stray_percent = random.u32(0..25);
    let mut rows = Vec::new();
    for _ in 0..random.usize(10..60) {
        let mut row = [amount(random, amount_notation), day(random, day_notation)];
        for (value, strays) in row.iter_mut().zip([STRAY_AMOUNTS, STRAY_DAYS]) {
            if random.u32(..100) < stray_percent {
                *value = strays[random.usize(..strays.len())].replace('\'', "''");
            }
        }
        rows.push(format!("('{}', '{}')", row[0], row[1]));
    }
    format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, amount TEXT, day TEXT);
        INSERT INTO t (amount, day) VALUES {}",
        rows.join(", ")
    )
}

#[test]
fn each_cure_runs_draws_no_warning_and_gives_the_quoted_value() {
    let mut quoted_values = 0;
    let mut faults = Vec::new();
    for seed in 0..seeds(30) {
        let scratch = Scratch::with(&dirty_table(&mut Rng::with_seed(seed)));
        let mut server = scratch.serve("");
        for marked in QUERIES {
            let said = warnings_of(&server.query(&marked.replace(['«', '»'], "")));
            let first_warning = said.lines().next().unwrap_or_default();
            let Some((evidence, cure)) = first_warning.split_once("In its place write: ") else {
                continue;
            };
            let parts: Vec<&str> = marked.split(['«', '»']).collect();
            let page = server.query(&[parts[0], cure, parts[2]].concat());
            let is_quoted = evidence.contains(" gives ");
            quoted_values += usize::from(is_quoted);
            let gives_quoted_value = evidence.contains(&format!(" gives {}. ", page["rows"][0][0]));
            if page.get("warnings").is_some() || (is_quoted && !gives_quoted_value) {
                faults.push(format!("seed {seed}: {said}\n  then {page}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(quoted_values as u64 > seeds(30) * 4, "only {quoted_values} warnings quoted a value");
}
