//! Picks rows from all over a table that is too large to read whole. Which rows depends only on what
//! the agent may see.

use std::time::Duration;

use shop_sql_rules::Table;
use shop_sql_sqlite::{
    allowance,
    catalog::Column,
    error::{Error, Result},
    functions::EVERY_NTH,
    sampling::Sampler,
};
use shop_sql_syntax::names::quote;

use crate::{advice::samples::all_rows_of, job::Job};

/// Up to this many rows for each one wanted, a scan that skips rows is quick enough, and the most even.
const MAX_STRIDE: u64 = 12;
/// Past that, the sample is this many runs of consecutive keys.
const RUNS: u64 = 500;

/// What follows `FROM` in a query for about `wanted` rows. None if the table is too slow even to be measured.
pub fn spread(
    job: &Job,
    table: &Table,
    columns: &[Column],
    wanted: u64,
    time: Duration,
) -> Result<Option<String>> {
    let name = quote(&table.name);
    let number = |sql: &str| match allowance::within(time, || -> Result<Option<i64>> {
        Ok(job.agent.prepare(sql)?.query_row([], |row| row.get(0))?)
    }) {
        Err(Error::AllowanceSpent | Error::Failed(_)) if job.agent.holds_its_snapshot() => Ok(None),
        other => other,
    };
    let count = number(&format!("SELECT count(*) FROM {name}"))?.map(|count| count as u64);
    let stride = count.map(|count| count.div_ceil(wanted.max(1)));
    let by_skipping = stride.map(|stride| {
        format!(
            "{} AND {EVERY_NTH}({})",
            all_rows_of(&quote(&table.name), columns),
            without_rhythm(stride)
        )
    });
    if stride.is_some_and(|stride| stride <= MAX_STRIDE) {
        return Ok(by_skipping);
    }
    let Some(key) = job.agent.integer_key(table, columns) else { return Ok(by_skipping) };
    let sampler = Sampler { compile: &|sql| job.agent.prepare(sql), table: &name, key: Some(&key) };
    let Ok(ends) = allowance::within(time, || sampler.ends(RUNS as usize)) else {
        return Ok(by_skipping);
    };
    let ends = ends.iter().map(|end| format!("({end})")).collect::<Vec<_>>().join(", ");
    let last =
        format!("SELECT {key} FROM {name} WHERE {key} <= ends.column1 ORDER BY {key} DESC LIMIT 1");
    let picked = format!(
        "SELECT picked.{key} FROM (VALUES {ends}) AS ends CROSS JOIN {name} AS picked \
 ON picked.{key} BETWEEN ({last}) - {} AND ({last})",
        (wanted / RUNS).max(1) - 1
    );
    Ok(Some(format!("{} AND {key} IN ({picked})", all_rows_of(&quote(&table.name), columns))))
}

/// Data often repeats every 2, 10 or 24 rows, and a stride that shared a factor would see one phase of it.
fn without_rhythm(stride: u64) -> u64 {
    (stride..)
        .find(|stride| *stride <= 1 || [2, 3, 5].iter().all(|factor| stride % factor != 0))
        .unwrap_or(stride)
}
