//! `query_database` and named queries: runs the query up to the page, then a little further, which
//! often finds the total and saves running it again for the next pages.

mod page;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use rusqlite::{Statement, StatementStatus};
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::{
    call::{Answer, PageEnd, Paging},
    failure::Code,
};
use shop_sql_sqlite::{
    allowance,
    connection::bind,
    error::{Error, Result},
    storage::{Version, watching_the_clock, with_clock},
    system::since_epoch,
};
use shop_sql_syntax::admission::OneQuery;

use self::page::Rows;
use crate::{
    advice::{checks, checks::Ran, diagnose, prepare},
    job::Job,
    settings::Settings,
};

/// The row after a full page is waited for this long, or as long as the page took. Without that row, `hasMore` is true.
const PEEK_TIME: Duration = Duration::from_secs(1);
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
    let earlier = job.request.earlier_page.filter(|earlier| earlier.offset == offset);
    let version = job.reading.version();
    store.retain(|stored| version.as_ref() == Some(&stored.version));
    if let Some(at) =
        store.iter().position(|stored| stored.sql == query.text() && stored.arguments == arguments)
    {
        let rows = &store[at].rows;
        if offset > 0
            && rows.covers(offset, limit)
            && (rows.finished || !must_count)
            && earlier.is_none_or(|earlier| rows.go_on_from(earlier))
        {
            job.report_reads_of(query)?;
            return rows.page(offset, limit, job);
        }
        store.remove(at);
    }

    // Otherwise a condition on the time would move the rows between two pages.
    let clock = earlier.map_or_else(since_epoch, |earlier| earlier.clock);
    let page = Page { offset, limit, must_count, earlier, clock };
    let mut statement = prepare(job.agent, query)?;
    bind(&mut statement, arguments)?;
    job.report_reads_of(query)?;
    let (rows, depends_on_time) =
        watching_the_clock(|| with_clock(Some(clock), || run(job, query, &mut statement, page)));
    let rows = rows?;
    if offset == 0 {
        let ran = Ran {
            instructions: u64::from(statement.get_status(StatementStatus::VmStep) as u32),
            is_a_miss: rows.looks_like_a_miss(),
            has_null: &|| rows.may_have_null(),
            // If the front has gone, the answer's own write finds that out.
            before_probing: &|| {
                drop(
                    rows.page(0, limit, job)
                        .and_then(|page| job.offer(page, checks::TIME + READ_AHEAD_PATIENCE)),
                )
            },
        };
        job.warn_of_doubts(query.text(), arguments, ran);
    }
    let answer = rows.page(offset, limit, job)?;
    if let Some(version) = version.filter(|_| !depends_on_time && rows.kept() as u64 > answer.rows)
    {
        job.reading.confirm()?;
        store.truncate(QUERIES_STORED - 1);
        store.push_front(Stored {
            sql: query.text().into(),
            arguments: arguments.into(),
            version,
            rows,
        });
    }
    Ok(answer)
}

#[derive(Clone, Copy)]
struct Page {
    offset: u64,
    limit: usize,
    must_count: bool,
    earlier: Option<PageEnd>,
    clock: Duration,
}

fn result_changed() -> Error {
    let hint = "Start again at offset 0. On data that keeps changing, page by a key instead: WHERE id > :last ORDER BY id. Or aggregate, or \
raise limit, so that one page is enough. A query with random() has no second page.";
    Code::ResultChanged.because("The rows before this offset are no longer the ones that were sent, so this page would skip or repeat rows.").hint(hint).into()
}

fn run(job: &Job, query: &OneQuery, statement: &mut Statement, page: Page) -> Result<Rows> {
    let Page { offset, limit, must_count, earlier, clock } = page;
    let started = Instant::now();
    let rows = Rows::new(&statement.column_names().collect::<Vec<_>>(), offset, clock);
    let mut run = Run {
        cursor: statement.raw_query(),
        rows,
        settings: job.settings,
        offset,
        max_rows: limit,
    };
    let diagnose = |error| diagnose(job.agent, error, query);

    run.advance_while(|rows| rows.kept() < limit && rows.kept_bytes() <= job.budget())
        .map_err(diagnose)?;
    if earlier.is_some_and(|earlier| !run.rows.go_on_from(earlier)) {
        return Err(result_changed());
    }
    run.max_rows +=
        if started.elapsed() < QUICK_QUERY { QUICK_QUERY_ROWS_KEPT } else { READ_AHEAD_ROWS };
    if must_count {
        run.advance_while(|_| true).map_err(diagnose)?;
        return Ok(run.rows);
    }
    if run.rows.finished {
        return Ok(run.rows);
    }
    // From here on an error only leaves the total unknown: it will show on the page that it belongs to.
    let peek_time = started
        .elapsed()
        .max(PEEK_TIME)
        .min(crate::time_shares::PEEK_AT_NEXT_ROW.duration_before(job.deadline));
    job.offer(run.rows.page(offset, limit, job)?, peek_time + READ_AHEAD_PATIENCE)?;
    // One more row tells whether there is a next page, unless the page is already too long.
    let seen = run.rows.seen;
    let overfull = run.rows.kept() > 1 && run.rows.kept_bytes() > job.budget();
    if allowance::within(peek_time, || run.advance_while(|rows| !overfull && rows.seen == seen))
        .is_ok()
    {
        let _ = allowance::within_ticks(READ_AHEAD_TIME, READ_AHEAD_TICKS, || {
            run.advance_while(|rows| {
                rows.seen - seen < READ_AHEAD_ROWS as u64 && !allowance::is_spent()
            })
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
            if rows.seen < self.offset {
                rows.skip(row);
            } else if rows.kept() < self.max_rows && rows.kept_bytes() < max_bytes {
                rows.keep(row, settings)?;
            }
            rows.seen += 1;
        }
        Ok(())
    }
}
