//! `query_database` and named queries: runs the query up to the page, then a little further, which
//! often finds the total and saves running it again for the next pages.

mod page;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use shop_sql_engine::{
    allowance,
    connection::bind,
    error::Result,
    storage::{Version, watching_the_clock},
};
use shop_sql_syntax::admission::OneQuery;
use shop_sql_wire::call::{Answer, Argument, Paging, Reply};

use self::page::Rows;
use crate::{
    advice::{diagnose, null_dates, prepare, traps},
    job::Job,
    reply::pipe,
    settings::Settings,
};

/// The row after a full page is waited for this long, or as long as the page took. Without that row, `hasMore` is true.
const PEEK_TIME: Duration = Duration::from_secs(1);
const DATE_CHECK_PATIENCE: Duration = Duration::from_secs(3);
const READ_AHEAD_ROWS: usize = 10_000;
const READ_AHEAD_BYTES: usize = 2 << 20;
const READ_AHEAD_TICKS: u64 = 1000;
const READ_AHEAD_TIME: Duration = Duration::from_millis(200);
/// When the front gives up on a read-ahead that is stuck inside one instruction.
const READ_AHEAD_PATIENCE: Duration = Duration::from_millis(500);
/// Of a query that is quicker to run again than its rows are to encode, the rest are only counted.
const QUICK_QUERY: Duration = Duration::from_millis(5);
const QUICK_QUERY_ROWS_KEPT: usize = 500;
const QUERIES_STORED: usize = 3;

/// Rows read ahead, newest first. It holds no lock.
#[derive(Default)]
pub struct Store(VecDeque<Stored>);

struct Stored {
    sql: String,
    arguments: Vec<(String, Argument)>,
    version: Version,
    rows: Rows,
}

pub fn page(
    job: &Job,
    query: &OneQuery,
    arguments: &[(String, Argument)],
    paging: Paging,
    Store(store): &mut Store,
) -> Result<Answer> {
    let offset = paging.offset;
    let limit = job.policy.limits.page_rows(paging.limit);
    let must_count = paging.include_total || job.settings.compat;
    if offset > 0 && job.request.earlier_version.is_some_and(|earlier| earlier != job.reading.fingerprint()) {
        job.warn(
            "The database changed since this query's last page, so rows may repeat or be missing.".into(),
        );
    }
    let version = job.reading.version();
    store.retain(|stored| version.as_ref() == Some(&stored.version));
    if let Some(at) =
        store.iter().position(|stored| stored.sql == query.text() && stored.arguments == arguments)
    {
        let rows = &store[at].rows;
        if offset > 0 && rows.covers(offset, limit) && (rows.finished || !must_count) {
            job.report_reads_of(query)?;
            traps::warn_of_columns(job, query)?;
            announce_version(job)?;
            return rows.page(offset, limit, job);
        }
        store.remove(at);
    }

    let (rows, depends_on_time) =
        watching_the_clock(|| run(job, query, arguments, offset, limit, must_count));
    let rows = rows?;
    if offset == 0 && job.agent.holds_its_snapshot() && null_dates::calls_a_date_function(query) {
        announce_version(job)?;
        job.offer(rows.page(offset, limit, job)?, DATE_CHECK_PATIENCE)?;
        null_dates::warn_of_null_dates(job, query, arguments, rows.looks_like_a_miss());
    }
    let answer = rows.page(offset, limit, job)?;
    if !rows.ends_within(offset, answer.rows) {
        announce_version(job)?;
    }
    if let Some(version) = version.filter(|_| !depends_on_time && rows.kept() as u64 > answer.rows) {
        job.reading.recheck()?;
        store.truncate(QUERIES_STORED - 1);
        store.push_front(Stored { sql: query.text().into(), arguments: arguments.into(), version, rows });
    }
    Ok(answer)
}

/// The front passes it to whichever worker gets the next page.
fn announce_version(job: &Job) -> Result<()> {
    Ok(pipe::send(&Reply::Version(job.reading.fingerprint()))?)
}

fn run(
    job: &Job,
    query: &OneQuery,
    arguments: &[(String, Argument)],
    offset: u64,
    limit: usize,
    must_count: bool,
) -> Result<Rows> {
    let started = Instant::now();
    let mut statement = prepare(job.agent, query)?;
    bind(&mut statement, arguments)?;
    job.report_reads_of(query)?;
    traps::warn_of_columns(job, query)?;
    let rows = Rows::new(&statement.column_names().collect::<Vec<_>>(), offset);
    let mut run =
        Run { cursor: statement.raw_query(), rows, settings: job.settings, offset, max_rows: limit };
    let diagnose = |error| diagnose(job.agent, error, query);

    run.advance_while(|rows| rows.kept() < limit && rows.kept_bytes() <= job.budget()).map_err(diagnose)?;
    run.max_rows += if started.elapsed() < QUICK_QUERY { QUICK_QUERY_ROWS_KEPT } else { READ_AHEAD_ROWS };
    if must_count {
        run.advance_while(|_| true).map_err(diagnose)?;
        return Ok(run.rows);
    }
    if run.rows.finished {
        return Ok(run.rows);
    }
    // From here on an error only leaves the total unknown: it will show on the page that it belongs to.
    let peek_time = started.elapsed().max(PEEK_TIME).min(job.deadline.time_left() / 2);
    announce_version(job)?;
    job.offer(run.rows.page(offset, limit, job)?, peek_time + READ_AHEAD_PATIENCE)?;
    // One more row tells whether there is a next page, unless the page is already too long.
    let seen = run.rows.seen;
    let overfull = run.rows.kept() > 1 && run.rows.kept_bytes() > job.budget();
    if allowance::within(peek_time, || run.advance_while(|rows| !overfull && rows.seen == seen)).is_ok() {
        let _ = allowance::within_ticks(READ_AHEAD_TIME, READ_AHEAD_TICKS, || {
            run.advance_while(|rows| rows.seen - seen < READ_AHEAD_ROWS as u64 && !allowance::is_spent())
        });
    }
    Ok(run.rows)
}

struct Run<'a> {
    cursor: rusqlite::Rows<'a>,
    rows: Rows,
    settings: &'a Settings,
    offset: u64,
    /// At most this many rows are kept.
    max_rows: usize,
}

impl Run<'_> {
    fn advance_while(&mut self, wanted: impl Fn(&Rows) -> bool) -> rusqlite::Result<()> {
        let Self { cursor, rows, settings, .. } = self;
        let max_bytes = settings.policy.limits.max_reply_bytes + READ_AHEAD_BYTES;
        while !rows.finished && wanted(rows) {
            let Some(row) = cursor.next()? else {
                rows.finished = true;
                break;
            };
            if rows.seen >= self.offset && rows.kept() < self.max_rows && rows.kept_bytes() < max_bytes {
                rows.keep(row, settings)?;
            }
            rows.seen += 1;
        }
        Ok(())
    }
}
