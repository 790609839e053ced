//! The tool `query_database` and the policy's named queries: one page of a query's result.
//!
//! # Terms
//!
//! - A **page** is at most `limit` rows from row `offset` on, and fewer if they would not fit the
//!   reply.
//! - To **peek** is to fetch the one row after the page, which tells whether there is a next page.
//! - To **read ahead** is to fetch further rows for a short time. That often finds the total, and
//!   saves running the query again for the next pages.
//! - A **provisional answer** is the page, sent to the front before optional work. The front uses
//!   it if that work hangs or kills the worker.
//! - A **digest** is a hash of all the result's rows before some offset. The front remembers the
//!   digest at the end of each page, and sends it back with the request for the next one.
//!
//! # The steps of a call
//!
//! | Step | Where | If it fails or takes too long |
//! |---|---|---|
//! | Take the page from rows that an earlier call read ahead | `cache` | The query runs |
//! | Prepare a quicker plan, if there is one | `shop-sql-plans` | The query runs as written |
//! | Skip to the offset, fill the page, and compare the digest | `fetching` | The call fails |
//! | Count all the rows, if the call asks for the total | `fetching` | The call fails |
//! | Or else send a provisional answer, peek and read ahead | `fetching` | The total is unknown, and `hasMore` is true |
//! | On a first page, check the query for mistakes | `advice::checks` | There are fewer warnings |
//! | Cut the page from the encoded rows | `page_json` | The call fails, if not even one row fits |
//!
//! # What always holds
//!
//! 1. Pages never skip or repeat rows in silence. If the rows before the offset differ from the
//!    digest, the call fails with `RESULT_CHANGED`.
//! 2. Every page of a result sees the clock of its first page, so a condition on `'now'` does not
//!    move rows between pages.
//! 3. Cached rows come from a confirmed state of the database, and are used only while that state
//!    is current. The cache holds no lock.
//! 4. An error in a row after the page does not fail this page. It shows on the page that it
//!    belongs to.
//!
//! # An example
//!
//! A sorted result has 1,200 rows and takes 3 s, and `limit` is 500. The first call fills its page,
//! sends it as a provisional answer, and reads the other 700 rows ahead. Its final answer therefore
//! says `totalRows: 1200`. The calls for offsets 500 and 1,000 are cut from the cache, unless a
//! commit came in between. The query would then run again, and be held to the digest.

mod cache;
mod fetching;
mod page_json;
mod row_buffer;

use std::time::Instant;

use rusqlite::Statement;
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::call::{CallAnswer, PagingArguments};
use shop_sql_plans::{Demand, instructions_executed};
use shop_sql_sqlite::{
    connection::bind_named_arguments,
    error::Result,
    storage::{noting_clock_reads, with_clock_stopped_at},
    system::since_epoch,
};
use shop_sql_syntax::admission::AdmittedQuery;

pub use self::cache::ReadAheadCache;
use self::{
    fetching::{PROVISIONAL_ANSWER_MARGIN, fetch_page_and_read_ahead},
    page_json::write_page,
    row_buffer::{RequestedPage, RowBuffer},
};
use crate::{
    advice::{checks, checks::QueryOutcome, prepare_with_hints, quicker_plans::PlannableDatabase},
    context::ToolContext,
};

/// Answers a call for one page of a query's result, from the cache or else by running the query.
pub fn answer_query_page(
    context: &ToolContext,
    query: &AdmittedQuery,
    arguments: &[(String, ParameterValue)],
    paging: PagingArguments,
    cache: &mut ReadAheadCache,
) -> Result<CallAnswer> {
    let page = RequestedPage {
        offset: paging.offset,
        limit: context.policy.limits.page_rows(paging.limit),
        needs_total: paging.include_total || context.settings.uses_compat_keys,
        previous_page_end: context
            .request
            .previous_page_end
            .filter(|end| end.offset == paging.offset),
    };
    let version = context.current_read.data_version();
    cache.remove_other_versions(version.as_ref());
    if let Some(rows) = cache.rows_of_query(query, arguments)
        && rows.can_serve_page(page)
    {
        context.report_tables_read_by(query)?;
        return write_page(context, rows, page);
    }
    cache.remove_query(query, arguments);

    // A later page sees the first page's clock. Otherwise a condition on the time would move rows
    // between two pages.
    let clock = match page.previous_page_end {
        Some(end) => end.first_page_time,
        None => since_epoch(),
    };
    let mut statement = prepare_with_hints(context.agent_view, query)?;
    bind_named_arguments(&mut statement, arguments)?;
    context.report_tables_read_by(query)?;
    let empty_rows = RowBuffer::new(&Vec::from_iter(statement.column_names()), page.offset, clock);
    let fetch =
        || fetch_by_quickest_plan(context, query, arguments, &mut statement, page, empty_rows);
    let (rows, depends_on_time) = noting_clock_reads(|| with_clock_stopped_at(Some(clock), fetch));
    let (rows, instructions) = rows?;

    if page.offset == 0 {
        let send_provisional_page = || {
            let patience = checks::PROBE_TIME_LIMIT + PROVISIONAL_ANSWER_MARGIN;
            // Whatever goes wrong here will also go wrong for the final answer, which reports it.
            if let Ok(answer) = write_page(context, &rows, page) {
                let _ = context.send_provisional_answer(answer, patience);
            }
        };
        let ran = QueryOutcome {
            sqlite_vm_steps: instructions,
            found_nothing: rows.seems_to_have_found_nothing(),
            may_have_null: &|| rows.may_have_null(),
            fetched_rows: &|| rows.first_rows_as_values(),
            before_first_probe: &send_provisional_page,
        };
        // Another reading of the query must see the same present.
        with_clock_stopped_at(Some(clock), || {
            context.warn_of_query_mistakes(query.text(), arguments, ran)
        });
    }

    let answer = write_page(context, &rows, page)?;
    let has_rows_after_page = rows.stored_row_count() as u64 > answer.rows;
    if has_rows_after_page
        && !depends_on_time
        && let Some(version) = version
    {
        context.current_read.confirm()?;
        cache.insert_rows(query, arguments, version, rows);
    }
    Ok(answer)
}

/// Fetches a page into `empty_rows` by a quicker plan, or as written if there is no such plan or it
/// fails. Also returns how many instructions SQLite has executed for the rows.
fn fetch_by_quickest_plan(
    context: &ToolContext,
    query: &AdmittedQuery,
    arguments: &[(String, ParameterValue)],
    as_written: &mut Statement,
    page: RequestedPage,
    empty_rows: RowBuffer,
) -> Result<(RowBuffer, u64)> {
    let started = Instant::now();
    let database = PlannableDatabase(context.table_finder());
    if let Some(mut plan) = database.prepare(query.text(), arguments, as_written, Demand::FirstRows)
    {
        let fetched = fetch_page_and_read_ahead(
            context,
            query,
            &mut plan.statement,
            page,
            empty_rows.clone(),
            started,
        );
        if let Ok(rows) = fetched {
            return Ok((rows, plan.instructions_executed + instructions_executed(&plan.statement)));
        }
    }
    database.check_read_survived()?;
    let rows = fetch_page_and_read_ahead(context, query, as_written, page, empty_rows, started)?;
    Ok((rows, instructions_executed(as_written)))
}
