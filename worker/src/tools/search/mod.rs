//! The tool `search_values`: where a text occurs inside stored values, whatever its letter case and
//! accents.
//!
//! A search is a list of *passes*, each of which reads some columns of one table. A *gap* is a pass
//! that could not be finished. The last page says `complete` only if no page had a gap.

mod needle;
mod passes;
mod position;
mod scan;

use std::time::Duration;

use shop_sql_messages::{
    call::PageEnd,
    json::to_json,
    replies::{ColumnMatch, ValueSearchReply},
};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::error::Result;

pub use self::position::SearchPosition;
use self::{
    needle::SearchText,
    passes::{SearchPass, has_values_of_its_own, is_contentless_index, passes_over_table},
    scan::{MAX_VALUES_PER_COLUMN, PassProgress},
};
use super::{list_tables::why_table_is_unavailable, table_argument::find_table};
use crate::{
    context::ToolContext,
    reply::{listing::Listing, paging::nothing_fits_error},
    time_shares::SEARCH_PAGE,
};

/// What one call of `search_values` has found, before it is fitted into a reply.
struct SearchFindings {
    /// The columns in which the text was found, each with some of its matching values.
    matches: Vec<ColumnMatch>,
    /// Whether something could not be searched, on this page or an earlier one.
    has_gap: bool,
}

/// Gives one page of a search for `text`, in the table `only_table` or else in all tables.
pub fn search_values(
    context: &ToolContext,
    text: &str,
    only_table: Option<&str>,
    offset: u64,
) -> Result<Listing> {
    let text = SearchText::new(text)?;
    let tables: Vec<&VisibleTable> = match only_table {
        Some(name) => vec![find_table(context, name)?],
        None => context
            .agent_view
            .tables()
            .filter(|table| has_values_of_its_own(context, table))
            .collect(),
    };
    let start = SearchPosition::from_offset(offset);
    warn_about_earlier_pages(context, start);

    let mut findings = SearchFindings { matches: Vec::new(), has_gap: start.follows_a_gap };
    let next_position = search_until_page_is_full(context, &tables, &text, start, &mut findings)?;
    let next_offset = next_position.map(SearchPosition::to_offset);
    let page_end = next_offset.map(|offset| PageEnd {
        offset,
        digest: context.current_read.data_fingerprint(),
        first_page_time: Duration::ZERO,
    });
    let byte_budget = context.byte_budget();
    let page = Listing::largest_that_fits(0..=MAX_VALUES_PER_COLUMN, byte_budget, |max_values| {
        Listing::Search { page: findings.to_page(max_values, next_offset), page_end }
    });
    page.ok_or_else(|| nothing_fits_error("table's matches", byte_budget))
}

/// Runs a search's passes from `start` on, adding to `findings` until the reply is full or the time
/// is up. Returns where the next page starts, or `None` if the search has reached its end.
fn search_until_page_is_full(
    context: &ToolContext,
    tables: &[&VisibleTable],
    text: &SearchText,
    start: SearchPosition,
    findings: &mut SearchFindings,
) -> Result<Option<SearchPosition>> {
    let page_deadline = SEARCH_PAGE.deadline_before(context.deadline);
    let mut page_bytes = longest_empty_page_bytes();
    let passes = tables.iter().flat_map(|table| passes_over_table(context, table));
    for (pass_number, pass) in (0..).zip(passes).skip(start.pass_number as usize) {
        let is_first_pass = pass_number == start.pass_number;
        let searched_rows = if is_first_pass { start.searched_rows } else { 0 };
        let pass_start =
            SearchPosition { pass_number, searched_rows, follows_a_gap: findings.has_gap };
        if !is_first_pass && page_deadline.has_passed() {
            return Ok(Some(pass_start));
        }
        context.report_tables_read(|| vec![pass.table.name.clone()])?;
        let mut progress = PassProgress { searched_rows, ..PassProgress::default() };
        let outcome = progress.search_rows(context, &pass, text, page_deadline);
        if let Some(warning) = warning_of_unsearched_text(context, &pass, outcome)? {
            context.add_warning(warning);
            findings.has_gap = true;
            progress.is_finished = true;
        }
        if progress.skipped_a_blob {
            let warning =
                "BLOBs were not searched. If they hold compressed text, uncompress() reads it.";
            context.add_warning(warning.into());
        }

        let earlier_match_count = findings.matches.len();
        findings.matches.extend(progress.matches.into_iter().filter(|found| found.rows > 0));
        for (position, found) in findings.matches.iter().enumerate().skip(earlier_match_count) {
            let comma_bytes = usize::from(position > 0);
            page_bytes += comma_bytes + to_json(found).len();
        }
        if earlier_match_count > 0 && page_bytes > context.byte_budget() {
            // This pass's matches do not fit after the earlier ones, so the next page repeats it.
            findings.matches.truncate(earlier_match_count);
            return Ok(Some(pass_start));
        }
        if !progress.is_finished {
            return Ok(Some(SearchPosition {
                searched_rows: progress.searched_rows,
                ..pass_start
            }));
        }
    }
    Ok(None)
}

impl SearchFindings {
    /// Makes the search's reply from these findings, with at most `max_values` values shown for
    /// each column.
    fn to_page(&self, max_values: usize, next_offset: Option<u64>) -> ValueSearchReply {
        let mut matches = self.matches.clone();
        for found in &mut matches {
            found.values.truncate(max_values);
        }
        ValueSearchReply { matches, complete: next_offset.is_none() && !self.has_gap, next_offset }
    }
}

/// The bytes of a search's reply without any match, and with the longest possible next offset.
fn longest_empty_page_bytes() -> usize {
    let page =
        ValueSearchReply { matches: Vec::new(), complete: false, next_offset: Some(u64::MAX) };
    Listing::Search { page, page_end: None }.json_bytes()
}

/// Warns if the database has changed since the search's previous page, which ended inside a table,
/// or if an earlier page could not search something.
fn warn_about_earlier_pages(context: &ToolContext, start: SearchPosition) {
    let previous_page = context.request.previous_page_end;
    let has_changed =
        previous_page.is_some_and(|end| end.digest != context.current_read.data_fingerprint());
    if start.searched_rows > 0 && has_changed {
        let warning = "The database changed since this search's last page, so rows may be counted \
                       twice or missed.";
        context.add_warning(warning.into());
    }
    if start.follows_a_gap {
        let warning =
            "An earlier page of this search warned of something that could not be searched.";
        context.add_warning(warning.into());
    }
}

/// The warning for a pass of a search that left text unsearched, which no later page will search.
/// Returns `None` if the pass left no such text.
fn warning_of_unsearched_text(
    context: &ToolContext,
    pass: &SearchPass,
    outcome: Result<()>,
) -> Result<Option<String>> {
    let cause = why_table_is_unavailable(context, pass.table, outcome)?;
    let subject = pass.name_for_warning(context);
    if is_contentless_index(context, pass.table) {
        return Ok(Some(format!(
            "{subject} keeps only an index of its text. Search that with MATCH."
        )));
    }
    Ok(cause.map(|cause| format!("{subject} could not be searched to its end: {cause}")))
}
