//! `profile_table`. SQLite does the grouping, so values compare as they do in the agent's queries.

use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use shop_sql_messages::{
    call::Answer,
    json::to_json,
    replies::{Cell, ColumnProfile, More, Profile, StorageKind},
};
use shop_sql_rules::Table;
use shop_sql_sqlite::{
    allowance,
    catalog::Column,
    error::{Error, Result},
};
use shop_sql_syntax::names::quote;

use super::{describe, spread};
use crate::{
    advice::{known, samples::all_rows_of},
    job::Job,
    reply::{
        cells::short_cell,
        fitting::{fullest_page, nothing_fits, start},
    },
};

const TOP_VALUES: usize = 10;
/// About a second of grouping.
const MAX_CELLS: usize = 2_000_000;
/// A longer value is told from others by this much of its start, and its length.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The rows that are profiled.
struct Scan {
    /// What follows `FROM`.
    source: String,
    rows: u64,
    reached_the_end: bool,
    /// For each column, whether it has a value past `MAX_VALUE_BYTES`.
    has_long_value: Vec<bool>,
}

pub fn table(job: &Job, table: &Table, offset: u64) -> Result<Answer> {
    let page_ends = Instant::now() + crate::time_shares::PROFILE_PAGE.duration_before(job.deadline);
    let mut columns = describe::columns_of(job, table)?;
    columns.retain(|column| !column.generated || is_readable(job, table, column));
    let mut scan = measure(job, all_rows_of(&quote(&table.name), &columns), &columns)?;
    let complete = scan.reached_the_end;
    // A little fewer than fit, so that the last of them are reached.
    if !complete
        && let Some(source) =
            spread::spread(job, table, &columns, scan.rows * 9 / 10, scan_time(job))?
    {
        let spread = measure(job, source, &columns)?;
        if spread.rows * 20 >= scan.rows {
            scan = spread;
        }
    }
    let from = start(offset, columns.len());
    let mut storage = known::storage(job.agent, table)?;
    let (mut profiles, mut bytes) = (Vec::new(), 0);
    for (column, &has_long_value) in columns.iter().zip(&scan.has_long_value).skip(from) {
        let mut profile = profile_column(job, &scan, &column.name, has_long_value)?;
        profile.storage = storage.remove(&column.name);
        if let Some(value) = in_its_true_order(&profile) {
            let sql = format!(
                "SELECT min(v), max(v) FROM (SELECT {value} AS v FROM {} LIMIT {})",
                scan.source, scan.rows
            );
            let range = |row: &rusqlite::Row| {
                Ok((short_cell(row.get_ref(0)?), short_cell(row.get_ref(1)?)))
            };
            (profile.min, profile.max) = job.agent.prepare(&sql)?.query_row([], range)?;
        }
        bytes += to_json(&profile).len();
        profiles.push(profile);
        if bytes > job.budget() || Instant::now() > page_ends {
            break;
        }
    }
    let render = |profiles: &[ColumnProfile]| {
        let page = |count: usize| {
            let more = More::after(from + count, columns.len());
            let (table, columns) = (table.name.as_str().into(), profiles[..count].into());
            to_json(&Profile {
                table,
                database: job.database().map(Into::into),
                scanned_rows: scan.rows,
                complete,
                columns,
                more,
            })
        };
        fullest_page(profiles.len(), job.budget(), page)
            .ok_or_else(|| nothing_fits("column", job.budget()))
    };
    if !complete {
        let time = crate::time_shares::PROFILE_EXACT_RANGES.duration_before(job.deadline);
        job.offer(render(&profiles)?, time * 2)?;
        widen_ranges(job, table, &mut profiles, time);
    }
    render(&profiles)
}

/// The SQL that reads a column whose values do not sort as they are stored.
fn in_its_true_order(profile: &ColumnProfile) -> Option<String> {
    use StorageKind::{DateText, Mixed, MixedTimes, NumberText};
    profile
        .storage
        .as_ref()
        .filter(|storage| [DateText, Mixed, MixedTimes, NumberText].contains(&storage.kind))?
        .sql
        .clone()
}

/// A generated column may need a function that only the database's own program has.
fn is_readable(job: &Job, table: &Table, column: &Column) -> bool {
    let compiles = job
        .agent
        .prepare(&format!("SELECT {} FROM {}", quote(&column.name), quote(&table.name)))
        .is_ok();
    if !compiles {
        job.warn(format!("{} cannot be computed here, and is left out.", column.name));
    }
    compiles
}

fn scan_time(job: &Job) -> Duration {
    crate::time_shares::PICKING_PROFILED_ROWS.duration_before(job.deadline)
}

/// How many of the source's rows can be profiled quickly and within memory.
fn measure(job: &Job, source: String, columns: &[Column]) -> Result<Scan> {
    let lengths: Vec<String> =
        columns.iter().map(|column| format!("octet_length({})", quote(&column.name))).collect();
    // The length alone does not make SQLite read a long value.
    let mut statement =
        job.agent.prepare(&format!("SELECT {} FROM {source}", lengths.join(", ")))?;
    let max_rows = (MAX_CELLS / columns.len().max(1)) as u64;
    let max_bytes = job.policy.limits.memory_bytes() as usize / 8;
    let mut scan = Scan {
        source,
        rows: 0,
        reached_the_end: false,
        has_long_value: vec![false; columns.len()],
    };
    let mut cursor = statement.raw_query();
    let mut bytes = 0;
    let reached_the_end = allowance::within(scan_time(job) * 2, || {
        while let Some(row) = cursor.next()? {
            if scan.rows == max_rows || bytes > max_bytes || allowance::is_spent() {
                return Ok(false);
            }
            scan.rows += 1;
            // Columns are sorted one at a time, so the longest value bounds what a row costs.
            let mut longest = 0;
            for (at, is_long) in scan.has_long_value.iter_mut().enumerate() {
                let length = row.get_ref(at)?.as_i64().unwrap_or(0) as usize;
                *is_long |= length > MAX_VALUE_BYTES;
                longest = longest.max(length.min(MAX_VALUE_BYTES));
            }
            bytes += 16 + longest;
        }
        Ok(true)
    });
    scan.reached_the_end = match reached_the_end {
        Err(Error::AllowanceSpent) => false,
        other => other?,
    };
    Ok(scan)
}

/// Gives each column the least and greatest value of the whole table, as far as there is time.
fn widen_ranges(job: &Job, table: &Table, profiles: &mut [ColumnProfile], time: Duration) {
    let value = |profile: &ColumnProfile| {
        in_its_true_order(profile).unwrap_or_else(|| quote(&profile.name))
    };
    let range = |profile: &ColumnProfile| format!("min({0}), max({0})", value(profile));
    let all: Vec<String> = profiles.iter().map(range).collect();
    let name = quote(&table.name);
    let read = |sql: &str, time: Duration| {
        let cells = allowance::within(time, || -> Result<Vec<Cell>> {
            let mut statement = job.agent.prepare(sql)?;
            let width = statement.column_count();
            Ok(statement.query_row([], |row| {
                (0..width).map(|at| row.get_ref(at).map(short_cell)).collect()
            })?)
        });
        cells.ok().filter(|_| job.agent.holds_its_snapshot())
    };
    let in_one_scan = read(&format!("SELECT {} FROM {name}", all.join(", ")), time * 3 / 4);
    let slice = time / 4 / profiles.len().max(1) as u32;
    for (at, profile) in profiles.iter_mut().enumerate() {
        // Each on its own is instant where the column has an index.
        let by_index = || {
            read(
                &format!(
                    "SELECT (SELECT min({0}) FROM {name}), (SELECT max({0}) FROM {name})",
                    value(profile)
                ),
                slice,
            )
        };
        let range =
            in_one_scan.as_ref().map(|cells| cells[2 * at..][..2].to_vec()).or_else(by_index);
        if let Some(Ok([min, max])) = range.map(<[Cell; 2]>::try_from) {
            (profile.min, profile.max, profile.exact_range) = (min, max, true);
        }
    }
}

fn profile_column(
    job: &Job,
    scan: &Scan,
    name: &str,
    has_long_value: bool,
) -> Result<ColumnProfile> {
    let column = quote(name);
    let (value, length) = match has_long_value {
        true => {
            let is_long = format!("octet_length({column}) > {MAX_VALUE_BYTES}");
            let start = format!("substr({column}, 1, {MAX_VALUE_BYTES})");
            (
                format!("iif({is_long}, {start}, {column})"),
                format!("iif({is_long}, octet_length({column}), 0)"),
            )
        }
        false => (column, "0".into()),
    };
    let values =
        format!("SELECT {value} AS v, {length} AS n FROM {} LIMIT {}", scan.source, scan.rows);
    let groups = if has_long_value { "v, n" } else { "v" };
    let sql = format!("SELECT v, count(*), n FROM ({values}) GROUP BY {groups} ORDER BY {groups}");
    let mut statement = job.agent.prepare(&sql)?;
    let mut groups = statement.raw_query();
    let mut profile = ColumnProfile { name: name.into(), ..ColumnProfile::default() };
    while let Some(group) = groups.next()? {
        let (mut value, count) = (short_cell(group.get_ref(0)?), group.get::<_, i64>(1)? as u64);
        if let (
            Cell::CutText { bytes, .. } | Cell::Blob { bytes, .. },
            ValueRef::Integer(length @ 1..),
        ) = (&mut value, group.get_ref(2)?)
        {
            *bytes = length as usize;
        }
        if value == Cell::Null {
            profile.nulls = count;
            continue;
        }
        if profile.distinct == 0 {
            profile.min = value.clone();
        }
        profile.distinct += 1;
        let place = profile.top.partition_point(|&(_, other)| other >= count);
        if place < TOP_VALUES {
            profile.top.insert(place, (value.clone(), count));
            profile.top.truncate(TOP_VALUES);
        }
        profile.max = value;
    }
    // A value that occurs once is worth listing only where it completes a short vocabulary.
    let is_vocabulary =
        profile.distinct <= TOP_VALUES as u64 && profile.top.iter().any(|&(_, count)| count > 1);
    profile.top.retain(|&(_, count)| is_vocabulary || count > 1);
    Ok(profile)
}
