//! `profile_table`. SQLite does the grouping, so values compare as they do in the agent's queries.

use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use shop_sql_lexer::names::quote;
use shop_sql_wire::{
    call::Answer,
    replies::{Cell, ColumnProfile, More, Profile, to_json},
};

use super::{
    cells::short_cell,
    fitting::{fullest_page, nothing_fits, start},
    job::Job,
};
use crate::{
    allowance,
    error::{Error, Result},
    session::Table,
};

const TOP_VALUES: usize = 10;
/// About a second of grouping.
const MAX_CELLS: usize = 2_000_000;
const SCAN_TIME: Duration = Duration::from_secs(1);
/// After this, the remaining columns are left for the next page.
const PAGE_TIME: Duration = Duration::from_secs(4);

pub fn table(job: &Job, table: &Table, offset: u64) -> Result<Answer> {
    let page_ends = Instant::now() + PAGE_TIME.min(job.time_left() / 4);
    let columns = job.session.columns(table)?;
    // Naming every column keeps SQLite from taking each one's first rows from a different index.
    let every_column: String =
        columns.iter().map(|column| format!(" WHEN {} THEN 1", quote(&column.name))).collect();
    let source = format!("{} WHERE CASE WHEN 1 THEN 1{every_column} END", quote(&table.name));
    let (scanned_rows, complete) = measure(job, &source, columns.len())?;
    let from = start(offset, columns.len());
    let (mut profiles, mut bytes) = (Vec::new(), 0);
    for column in &columns[from..] {
        let value = job.session.comparable(table, &column.name);
        let profile = profile_column(
            job,
            &format!("SELECT {value} AS v FROM {source} LIMIT {scanned_rows}"),
            &column.name,
        )?;
        bytes += to_json(&profile).len();
        profiles.push(profile);
        if bytes > job.budget() || Instant::now() > page_ends {
            break;
        }
    }
    let render = |count: usize| {
        let more = More::after(from + count, columns.len());
        to_json(&Profile {
            table: table.name.as_str().into(),
            scanned_rows,
            complete,
            columns: profiles[..count].into(),
            more,
        })
    };
    fullest_page(profiles.len(), job.budget(), render).ok_or_else(|| nothing_fits("column", job.budget()))
}

/// How many rows can be profiled quickly and within memory, and whether those are all.
fn measure(job: &Job, source: &str, width: usize) -> Result<(u64, bool)> {
    let mut statement = job.session.prepare_for_tool(&format!("SELECT * FROM {source}"))?;
    let max_rows = (MAX_CELLS / width.max(1)) as u64;
    let max_bytes = (job.policy.limits.memory_mib << 20) as usize / 8;
    let mut cursor = statement.raw_query();
    let (mut rows, mut bytes) = (0, 0);
    let reached_the_end = allowance::within(SCAN_TIME.min(job.time_left() / 8), || {
        while let Some(row) = cursor.next()? {
            if rows == max_rows || bytes > max_bytes || allowance::is_spent() {
                return Ok(false);
            }
            rows += 1;
            // Columns are sorted one at a time, so the longest value bounds what a row costs.
            let lengths = (0..width).map(|column| match row.get_ref(column) {
                Ok(ValueRef::Text(value) | ValueRef::Blob(value)) => value.len(),
                _ => 0,
            });
            bytes += 16 + lengths.max().unwrap_or(0);
        }
        Ok(true)
    });
    match reached_the_end {
        Err(Error::AllowanceSpent) => Ok((rows, false)),
        other => Ok((rows, other?)),
    }
}

fn profile_column(job: &Job, values: &str, name: &str) -> Result<ColumnProfile> {
    let sql = format!("SELECT v, count(*) FROM ({values}) GROUP BY v ORDER BY v");
    let mut statement = job.session.prepare_for_tool(&sql)?;
    let mut groups = statement.raw_query();
    let mut profile = ColumnProfile {
        name: name.into(),
        nulls: 0,
        distinct: 0,
        min: Cell::Null,
        max: Cell::Null,
        top: Vec::new(),
    };
    while let Some(group) = groups.next()? {
        let (value, count) = (short_cell(group.get_ref(0)?), group.get::<_, i64>(1)? as u64);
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
