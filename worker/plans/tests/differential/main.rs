//! Compares quicker plans with plain SQLite.

mod choices;
mod generated;
mod plain;
mod spellings;

use std::{ops::Range, thread};

use fastrand::Rng;

use crate::{
    generated::{Queries, database_script},
    plain::{FORCED, FORCED_WITH_ROWIDS, Plain},
};

const QUERIES_PER_DATABASE: u64 = 50;

/// Returns how many queries gave their rows by a plan, and a report on each that gave other rows.
fn compare(seeds: Range<u64>) -> (u64, Vec<String>) {
    let (mut planned, mut differences) = (0, Vec::new());
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let script = database_script(&mut random);
        let plain = Plain::with(&script);
        for _ in 0..QUERIES_PER_DATABASE {
            let (sql, is_ordered) = Queries { random: &mut random }.query();
            let options = if random.u8(..3) == 0 { FORCED_WITH_ROWIDS } else { FORCED };
            // After an error under a plan, the server runs the query as written.
            let Some(Ok(mut rows)) = plain.by_plan(&sql, options) else { continue };
            planned += 1;
            let mut expected = plain.as_written(&sql);
            if !is_ordered {
                rows.sort();
                expected.iter_mut().for_each(|rows| rows.sort());
            }
            if expected.as_ref() != Ok(&rows) {
                let plan = plain.explain(&sql, options);
                differences
                    .push(format!("seed {seed}: {sql}\n{expected:?}\n{rows:?}\n{plan}\n{script}"));
            }
        }
    }
    (planned, differences)
}

#[test]
fn generated_queries_give_sqlites_rows() {
    let seeds: u64 = std::env::var("PLAN_SEEDS").map_or(2000, |count| count.parse().unwrap());
    let other_half = thread::spawn(move || compare(seeds / 2..seeds));
    let (planned, mut differences) = compare(0..seeds / 2);
    let (more_planned, more_differences) = other_half.join().unwrap();
    differences.extend(more_differences);
    differences.sort_by_key(|report| report.find('\n'));
    let (planned, all) = (planned + more_planned, seeds * QUERIES_PER_DATABASE);
    println!("{planned} of {all} queries ran by a plan, and {} differed.", differences.len());
    assert!(differences.is_empty(), "{}", differences[..differences.len().min(12)].join("\n\n"));
    assert!(planned > all / 3);
}
