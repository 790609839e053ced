//! Times the server beside plain rusqlite and any installed peer, interleaved in one run.
//!
//!     cargo bench --bench speed [-- [costs | analytics] [ORDERS]]
//!
//! docs/performance.md has the method and the figures.

mod analytics;
mod contender;
mod costs;
mod data;
mod team;

use std::{
    collections::BTreeMap,
    env,
    path::Path,
    time::{Duration, Instant},
};

use contender::{Contender, Kind};

const JOIN: &str = "SELECT category, round(sum(quantity * unit_price)) AS revenue FROM order_items
    JOIN orders ON orders.id = order_id JOIN products ON products.id = product_id
    WHERE status <> 'cancelled' GROUP BY category ORDER BY revenue DESC";
const TOTALS: &str = "SELECT customer_id, round(sum(total_amount)) AS spend FROM orders GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10";
const PAGED: &str = "SELECT customer_id, round(sum(total_amount)) AS spend FROM orders NOT INDEXED
    WHERE order_date >= '2026-11-15' GROUP BY 1 ORDER BY 2 DESC, 1";

/// By row of the report, in the order first measured.
#[derive(Default)]
struct Samples(Vec<(&'static str, BTreeMap<Kind, Vec<f64>>)>);

impl Samples {
    fn add(&mut self, row: &'static str, kind: Kind, value: f64) {
        if self.0.iter().all(|(known, _)| *known != row) {
            self.0.push((row, BTreeMap::new()));
        }
        let (_, by_kind) = self.0.iter_mut().find(|(known, _)| *known == row).expect("just added");
        by_kind.entry(kind).or_default().push(value);
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// A query, the page of it to fetch, and a value that the right answer holds.
struct Case {
    row: &'static str,
    sql: String,
    pages: Vec<(Option<u64>, String)>,
}

impl Case {
    fn new(
        db: &Path,
        row: &'static str,
        sql: &str,
        offsets: impl IntoIterator<Item = Option<u64>>,
    ) -> Self {
        let firsts = data::first_column(db, sql, 2000);
        let expected = |offset: Option<u64>| match offset {
            Some(offset) => firsts[offset as usize].clone(),
            None => firsts[..firsts.len().min(500)].last().expect("no case is empty").clone(),
        };
        Self {
            row,
            sql: sql.into(),
            pages: offsets.into_iter().map(|offset| (offset, expected(offset))).collect(),
        }
    }

    fn time(&self, contender: &mut Contender) -> f64 {
        self.pages
            .iter()
            .map(|(offset, expected)| milliseconds(contender.query(&self.sql, *offset, expected)))
            .sum()
    }
}

fn quick_calls(samples: &mut Samples, kinds: &[Kind]) {
    let db = data::shop(1000);
    let mut cases = Vec::new();
    for (row, rows) in [("Point query, ms", 1), ("100 rows, ms", 100), ("500 rows, ms", 500)] {
        let sql = |first| {
            format!(
                "SELECT order_date, * FROM orders WHERE id BETWEEN {first} AND {}",
                first + rows - 1
            )
        };
        cases.extend((1..=50).map(|first| Case::new(&db, row, &sql(first), [None])));
    }
    for &kind in kinds.iter().cycle().take(15 * kinds.len()) {
        let launched = Instant::now();
        let mut contender = Contender::start(kind, &db);
        contender.query("SELECT 4200 + 42", None, "4242");
        if kind != Kind::Rusqlite {
            samples.add("Launch to first answer, ms", kind, milliseconds(launched.elapsed()));
            samples.add("Idle PSS, MiB", kind, contender.mebibytes("smaps_rollup", "Pss:"));
        }
        cases.iter().for_each(|case| samples.add(case.row, kind, case.time(&mut contender)));
    }
}

fn slow_calls(samples: &mut Samples, kinds: &[Kind], orders: u64) {
    let db = data::shop(orders);
    let cases = [
        Case::new(&db, "First page of SELECT *, ms", "SELECT order_date, * FROM orders", [Some(0)]),
        Case::new(&db, "Join and GROUP BY, ms", JOIN, [None]),
        Case::new(&db, "Totals for each customer, ms", TOTALS, [None]),
        Case::new(
            &db,
            "20 pages of a sorted aggregate, ms",
            PAGED,
            (0..20).map(|page| Some(page * 100)),
        ),
    ];
    for &kind in kinds.iter().cycle().take(3 * kinds.len()) {
        let mut contender = Contender::start(kind, &db);
        let peak = contender.peak_private_mebibytes(|contender| {
            cases.iter().for_each(|case| samples.add(case.row, kind, case.time(contender)));
        });
        if kind != Kind::Rusqlite {
            samples.add("Peak private memory, MiB", kind, peak);
        }
    }
}

fn main() {
    let orders = env::args()
        .skip(1)
        .find(|word| !["--bench", "costs", "analytics"].contains(&word.as_str()))
        .map_or(Ok(1_000_000), |word| word.parse());
    let orders = orders
        .ok()
        .filter(|&orders| orders >= 100_000)
        .expect("ORDERS is a number, 100000 or more");
    if env::args().any(|word| word == "costs") {
        return costs::report(orders);
    }
    if env::args().any(|word| word == "analytics") {
        return analytics::report(orders);
    }
    let (mut samples, kinds) = (Samples::default(), Kind::installed());
    let without_duckdb: Vec<Kind> =
        kinds.iter().copied().filter(|&kind| kind != Kind::DuckDb).collect();
    quick_calls(&mut samples, &without_duckdb);
    slow_calls(&mut samples, &kinds, orders);

    let names: Vec<&str> = kinds.iter().map(|kind| kind.name()).collect();
    println!("| Median, {orders} orders | {} | ÷ rusqlite | ÷ best peer |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(kinds.len() + 2));
    for (row, mut by_kind) in samples.0 {
        by_kind.values_mut().for_each(|values| values.sort_by(f64::total_cmp));
        let median = |kind: &Kind| by_kind.get(kind).map(|values| values[values.len() / 2]);
        let best_peer = [Kind::McpSqlite, Kind::Toolbox].iter().filter_map(median).reduce(f64::min);
        let ratios =
            [median(&Kind::Rusqlite), best_peer].map(|other| Some(median(&Kind::Ours)? / other?));
        let shown = |value: f64| format!("{value:.0$}", if value < 100.0 { 2 } else { 0 });
        let cells: Vec<String> = kinds
            .iter()
            .map(median)
            .chain(ratios)
            .map(|value| value.map_or("".into(), shown))
            .collect();
        println!("| {row} | {} |", cells.join(" | "));
    }
}
