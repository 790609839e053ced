//! `search_values`: where a text occurs inside stored values, whatever its letter case and accents.
//!
//! A search is a list of *passes*, each of which reads some columns of one table. A *gap* is a pass that could
//! not be finished. The last page says `complete` only if no page had a gap.

mod needle;
mod passes;
mod position;
mod scan;

use std::time::{Duration, Instant};

use shop_sql_messages::{
    call::{Answer, PageEnd},
    json::to_json,
    replies::{Match, Matches},
};
use shop_sql_rules::Table;
use shop_sql_sqlite::error::Result;

pub use self::position::Position;
use self::{
    needle::Needle,
    passes::{Pass, has_values_of_its_own, is_contentless, passes_over},
    scan::{MAX_VALUES, Scan},
};
use super::{listing::why_not, table_argument};
use crate::{
    job::Job,
    reply::fitting::{largest_fit, nothing_fits},
};

/// One page of a search for `text`, in the table `only` or else in all.
pub fn values(job: &Job, text: &str, only: Option<&str>, offset: u64) -> Result<Answer> {
    let needle = Needle::new(text)?;
    let tables: Vec<&Table> = match only {
        Some(name) => vec![table_argument::table(job, name)?],
        None => job.agent.tables().filter(|table| has_values_of_its_own(job, table)).collect(),
    };
    let start = Position::from_offset(offset);
    warn_about_earlier_pages(job, start);

    let ends = Instant::now() + crate::time_shares::SEARCH_PAGE.duration_before(job.deadline);
    let mut matches = Vec::new();
    let mut next_offset = None;
    let mut has_gap = start.follows_a_gap;
    let passes = (0..).zip(tables.iter().flat_map(|table| passes_over(job, table)));
    for (number, pass) in passes.skip(start.pass as usize) {
        let rows = if number == start.pass { start.rows } else { 0 };
        let here = Position { pass: number, rows, follows_a_gap: has_gap };
        if number > start.pass && Instant::now() >= ends {
            next_offset = Some(here.offset());
            break;
        }
        job.report_reads(|| vec![pass.table.name.clone()])?;
        let mut scan = Scan { rows, ..Scan::default() };
        let outcome = scan.run(job, &pass, &needle, ends);
        if let Some(warning) = warning_of_gap(job, &pass, outcome)? {
            job.warn(warning);
            has_gap = true;
            scan.is_done = true;
        }
        if scan.skipped_a_blob {
            job.warn(
                "BLOBs were not searched. If they hold compressed text, uncompress() reads it."
                    .into(),
            );
        }
        let earlier = matches.len();
        matches.extend(scan.matches.into_iter().filter(|found| found.rows > 0));
        if earlier > 0 && render(&matches, MAX_VALUES, Some(u64::MAX), has_gap).len() > job.budget()
        {
            matches.truncate(earlier);
            next_offset = Some(here.offset());
            break;
        }
        if !scan.is_done {
            next_offset = Some(Position { rows: scan.rows, ..here }.offset());
            break;
        }
    }
    let end = next_offset.map(|offset| PageEnd {
        offset,
        digest: job.reading.fingerprint(),
        clock: Duration::ZERO,
    });
    let fitted = largest_fit(0..=MAX_VALUES, job.budget(), |values| {
        render(&matches, values, next_offset, has_gap)
    });
    fitted
        .map(|answer| Answer { rows: matches.len() as u64, end, ..answer })
        .ok_or_else(|| nothing_fits("table's matches", job.budget()))
}

fn warn_about_earlier_pages(job: &Job, start: Position) {
    let has_changed =
        job.request.earlier_page.is_some_and(|earlier| earlier.digest != job.reading.fingerprint());
    if start.rows > 0 && has_changed {
        job.warn(
            "The database changed since this search's last page, so rows may be counted twice or missed."
                .into(),
        );
    }
    if start.follows_a_gap {
        job.warn(
            "An earlier page of this search warned of something that could not be searched.".into(),
        );
    }
}

/// None unless the pass left text unsearched that no later page will search.
fn warning_of_gap(job: &Job, pass: &Pass, outcome: Result<()>) -> Result<Option<String>> {
    let cause = why_not(job, pass.table, outcome)?;
    let subject = pass.subject(job);
    if is_contentless(job, pass.table) {
        return Ok(Some(format!(
            "{subject} keeps only an index of its text. Search that with MATCH."
        )));
    }
    Ok(cause.map(|cause| format!("{subject} could not be searched to its end: {cause}")))
}

/// The reply, with at most `values` values in each match.
fn render(matches: &[Match], values: usize, next_offset: Option<u64>, has_gap: bool) -> String {
    let mut matches = matches.to_vec();
    for found in &mut matches {
        found.values.truncate(values);
    }
    to_json(&Matches { matches, complete: next_offset.is_none() && !has_gap, next_offset })
}
