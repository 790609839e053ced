//! Fetches a query's rows from SQLite: first up to the end of the requested page, then a little
//! further.

use std::time::{Duration, Instant};

use nix::time::ClockId;
use rusqlite::Statement;
use shop_sql_config::Policy;
use shop_sql_messages::failure::FailureCode;
use shop_sql_sqlite::{
    allowance,
    error::{Error, Result},
};
use shop_sql_syntax::admission::AdmittedQuery;

use super::{
    page_json::write_page,
    row_buffer::{RequestedPage, RowBuffer},
};
use crate::{advice::diagnose_sql_error, context::ToolContext, time_shares::PEEK_AT_NEXT_ROW};

/// The row after a full page is waited for this long, or as long as the page took if that is
/// longer. If the row does not come, the reply says that there are more rows.
const MIN_WAIT_FOR_NEXT_ROW: Duration = Duration::from_secs(1);
/// The most rows that are read beyond the requested page.
const MAX_READ_AHEAD_ROWS: usize = 10_000;
/// The most bytes of JSON, beyond one reply's worth, that are stored for a query's later pages.
const MAX_READ_AHEAD_BYTES: usize = 2 << 20;
/// The most work that SQLite may do to read beyond a page, in ticks of 1,000 instructions.
const MAX_READ_AHEAD_TICKS: u64 = 1000;
/// The most time that is spent reading rows beyond the requested page.
const MAX_READ_AHEAD_TIME: Duration = Duration::from_millis(200);
/// How much longer than optional work should take the front waits, before it falls back on the
/// provisional answer. Such work can be stuck inside one SQLite instruction, where no limit stops
/// it.
pub const PROVISIONAL_ANSWER_MARGIN: Duration = Duration::from_millis(500);
/// A query that fills its page in less than this time counts as quick. Running it again costs less
/// than encoding many of its rows in advance.
const QUICK_QUERY_TIME: Duration = Duration::from_millis(5);
/// The most rows beyond its page that are stored for a quick query. Further rows are only counted.
const MAX_READ_AHEAD_ROWS_OF_QUICK_QUERY: usize = 500;

/// Runs a query up to the end of the requested page. It then counts the remaining rows if the call
/// needs the total, and otherwise sends a provisional answer and reads ahead for a short time.
/// `buffer` is empty, and `started` is when work on the query began.
pub fn fetch_page_and_read_ahead(
    context: &ToolContext,
    query: &AdmittedQuery,
    statement: &mut Statement,
    page: RequestedPage,
    buffer: RowBuffer,
    started: Instant,
) -> Result<RowBuffer> {
    let mut fetcher = RowFetcher {
        cursor: statement.raw_query(),
        buffer,
        policy: context.policy,
        max_stored_rows: page.limit,
    };
    let explain_error = |error| diagnose_sql_error(context.agent_view, error, query);

    let byte_budget = context.byte_budget();
    let page_has_room = |rows: &RowBuffer| {
        rows.stored_row_count() < page.limit && rows.stored_bytes() <= byte_budget
    };
    fetcher.fetch_while(page_has_room).map_err(explain_error)?;
    if !fetcher.buffer.agrees_with_previous_page(page) {
        return Err(result_changed_error());
    }

    if started.elapsed() < QUICK_QUERY_TIME {
        fetcher.max_stored_rows += MAX_READ_AHEAD_ROWS_OF_QUICK_QUERY;
    } else {
        fetcher.max_stored_rows += MAX_READ_AHEAD_ROWS;
    }
    if page.needs_total {
        fetcher.fetch_while(|_| true).map_err(explain_error)?;
    } else if !fetcher.buffer.reached_end {
        let longest_wait = PEEK_AT_NEXT_ROW.duration_before(context.deadline);
        let peek_time = started.elapsed().max(MIN_WAIT_FOR_NEXT_ROW).min(longest_wait);
        let answer = write_page(context, &fetcher.buffer, page)?;
        context.send_provisional_answer(answer, peek_time + PROVISIONAL_ANSWER_MARGIN)?;
        // An error after the page only leaves the total unknown. It will show on the page that it
        // belongs to.
        let _ = fetcher.peek_and_read_ahead(peek_time, byte_budget);
    }
    Ok(fetcher.buffer)
}

/// The error for a later page of a query whose earlier rows are not the ones that were sent.
fn result_changed_error() -> Error {
    let message = "The rows before this offset are no longer the ones that were sent, so this page \
                   would skip or repeat rows.";
    let hint = "Start again at offset 0. On data that keeps changing, page by a key instead: WHERE \
                id > :last ORDER BY id. Or aggregate, or raise limit, so that one page is enough. A \
                query with random() has no second page.";
    FailureCode::ResultChanged.with_message(message).with_hint(hint).into()
}

/// Reads a monotonic clock that moves in steps of a few milliseconds. It is cheap enough to read
/// for every row, whereas the exact clock costs half as much as counting a row does.
fn coarse_time() -> Duration {
    ClockId::CLOCK_MONOTONIC_COARSE.now().expect("Linux has this clock").into()
}

/// Moves the rows of a running SQLite statement into a `RowBuffer`.
struct RowFetcher<'a> {
    /// SQLite's cursor over the query's result.
    cursor: rusqlite::Rows<'a>,
    /// The rows that have been fetched so far.
    buffer: RowBuffer,
    /// The policy, whose limits say how large a cell and a reply may be.
    policy: &'a Policy,
    /// The most rows that are stored in the buffer. Any further rows are only counted.
    max_stored_rows: usize,
}

impl RowFetcher<'_> {
    /// Fetches rows for as long as `wants_more` says so and the result has more. A row before the
    /// page is only hashed, and a row for which the buffer has no room is only counted.
    fn fetch_while(&mut self, wants_more: impl Fn(&RowBuffer) -> bool) -> rusqlite::Result<()> {
        let buffer = &mut self.buffer;
        let max_stored_bytes = self.policy.limits.max_reply_bytes + MAX_READ_AHEAD_BYTES;
        while !buffer.reached_end && wants_more(buffer) {
            let next_row = self.cursor.next()?;
            let Some(row) = next_row else {
                buffer.reached_end = true;
                break;
            };
            if buffer.fetched_row_count < buffer.first_stored_row {
                buffer.hash_skipped_row(row);
            } else if buffer.stored_row_count() < self.max_stored_rows
                && buffer.stored_bytes() < max_stored_bytes
            {
                buffer.store_row(row, self.policy)?;
            }
            buffer.fetched_row_count += 1;
        }
        Ok(())
    }

    /// Waits up to `peek_time` for the row after a full page, which tells whether there is a next
    /// page. Then fetches further rows, within the limits on reading ahead.
    fn peek_and_read_ahead(
        &mut self,
        peek_time: Duration,
        byte_budget: usize,
    ) -> rusqlite::Result<()> {
        let page_end = self.buffer.fetched_row_count;
        // If the stored rows overfill the reply, the last of them already proves a next page.
        let overfills_reply =
            self.buffer.stored_row_count() > 1 && self.buffer.stored_bytes() > byte_budget;
        if !overfills_reply {
            allowance::run_with_time_limit(peek_time, || {
                self.fetch_while(|rows| rows.fetched_row_count == page_end)
            })?;
        }
        let last_row = page_end + MAX_READ_AHEAD_ROWS as u64;
        // SQLite looks at the allowance only once in a tick, which can be many slow rows.
        let stop_at = coarse_time() + MAX_READ_AHEAD_TIME;
        allowance::run_with_time_and_tick_limit(MAX_READ_AHEAD_TIME, MAX_READ_AHEAD_TICKS, || {
            self.fetch_while(|rows| rows.fetched_row_count < last_row && coarse_time() < stop_at)
        })
    }
}
