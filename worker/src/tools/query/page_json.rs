//! Cuts one page from a query's stored rows, and writes it as the JSON that the agent gets.

use shop_sql_messages::{
    call::CallAnswer,
    failure::FailureCode,
    invisible,
    json::to_json,
    replies::{CompatPageSummary, QueryPageSummary},
};
use shop_sql_sqlite::error::{Error, Result};

use super::row_buffer::{RequestedPage, RowBuffer, SoleCell};
use crate::{
    context::ToolContext,
    reply::{
        cells::{CellWarnings, INTEGER_AS_TEXT_WARNING, INVISIBLE_TEXT_WARNING},
        paging::{FittedPage, fullest_page, largest_page_that_fits},
    },
};

/// The warning for a page that has fewer rows than were asked for, because more would not fit.
const SHORTENED_PAGE_WARNING: &str =
    "The page was shortened to fit the reply size limit; continue at offset + limit.";
/// The warning for a page in which a long text or BLOB is shown only in part.
const TRUNCATED_VALUE_WARNING: &str =
    "Long values were truncated; read the rest with substr(column, start, length).";
/// The warning for a page in which a text's invalid bytes have been replaced.
const INVALID_UTF8_WARNING: &str =
    "Some text is not UTF-8 and shows U+FFFD; CAST(column AS BLOB) gives its bytes.";

/// Writes the requested page from a query's stored rows, with as many of its rows as fit the reply.
/// Fails if not even one row fits.
pub fn write_page(
    context: &ToolContext,
    rows: &RowBuffer,
    page: RequestedPage,
) -> Result<CallAnswer> {
    let byte_budget = context.byte_budget();
    let first_index =
        (page.offset - rows.first_stored_row).min(rows.stored_row_count() as u64) as usize;
    let writer = QueryPageWriter { context, rows, page };
    let fitted = match rows.sole_cell() {
        Some(cell) => writer.fit_sole_cell(cell, byte_budget),
        None => writer.fit_rows(first_index, byte_budget),
    };
    let Some(mut answer) = fitted else {
        return Err(no_row_fits_error(byte_budget, page.offset));
    };
    // An empty page ends where it starts, and says nothing of the rows before it.
    if answer.rows > 0 {
        answer.page_end = Some(rows.page_end_after_row(first_index + answer.rows as usize - 1));
    }
    Ok(answer)
}

/// The error for a page of a query whose first row alone is too large for a reply.
fn no_row_fits_error(byte_budget: usize, offset: u64) -> Error {
    let message = format!(
        "Not even one row fits the reply limit of {byte_budget} bytes (at offset {offset})."
    );
    let hint = "Select fewer columns, or shorten them with substr().";
    FailureCode::ResourceLimit.with_message(message).with_hint(hint).into()
}

/// Writes one requested page of a query as JSON, for whatever number of rows is being tried.
struct QueryPageWriter<'a> {
    /// The call's context, which has the call's warnings and says which JSON keys to use.
    context: &'a ToolContext<'a>,
    /// The stored rows from which the page is cut.
    rows: &'a RowBuffer,
    /// The offset and the limit that the call asks for.
    page: RequestedPage,
}

impl QueryPageWriter<'_> {
    /// Writes the page with the most stored rows, from `first_index` on, that fits the byte budget.
    fn fit_rows(&self, first_index: usize, byte_budget: usize) -> Option<CallAnswer> {
        let available = self.page.limit.min(self.rows.stored_row_count() - first_index);
        // Rows that pass the budget by themselves need not be tried. One row is always tried, since
        // an empty page would make no progress.
        let could_fit =
            self.rows.count_rows_within_bytes(first_index..first_index + available, byte_budget);
        let most_to_try = could_fit.max(available.min(1));
        let fitted = fullest_page(most_to_try, byte_budget, |row_count| {
            let range = first_index..first_index + row_count;
            let cell_warnings = self.rows.warnings_of_rows(range.clone());
            self.page_json(self.rows.json_of_rows(range), row_count, cell_warnings)
        });
        fitted.map(FittedPage::into_answer)
    }

    /// Writes the page of a result that has a single cell, with as much of that cell as fits the
    /// byte budget.
    fn fit_sole_cell(&self, cell: &SoleCell, byte_budget: usize) -> Option<CallAnswer> {
        let fitted = largest_page_that_fits(1..=byte_budget, byte_budget, |max_cell_bytes| {
            let mut cell_warnings = CellWarnings::default();
            let row_json = to_json(&[cell.to_truncated_cell(max_cell_bytes, &mut cell_warnings)]);
            self.page_json(&row_json, 1, cell_warnings)
        })?;
        Some(CallAnswer::new(fitted.json, 1))
    }

    /// The JSON object of a whole page: the columns' names, the given rows, and the paging keys.
    fn page_json(&self, rows_json: &str, row_count: usize, cell_warnings: CellWarnings) -> String {
        let summary = self.paging_keys_json(row_count, cell_warnings);
        let keys_and_closing_brace = &summary["{".len()..];
        let columns = &self.rows.column_names_json;
        format!(r#"{{"columns":{columns},"rows":[{rows_json}],{keys_and_closing_brace}"#)
    }

    /// A JSON object with the keys that follow a page's rows: their count, where the next page
    /// starts, the total if it is known, and the warnings.
    fn paging_keys_json(&self, row_count: usize, cell_warnings: CellWarnings) -> String {
        let offset = self.page.offset;
        let fetched_row_count = self.rows.fetched_row_count;
        let is_shortened = row_count < self.rows_in_unshortened_page();
        let limit = if is_shortened { row_count } else { self.page.limit };
        let warnings = self.page_warnings(is_shortened, cell_warnings);
        let next_offset = offset + row_count as u64;
        let has_more = !self.rows.reached_end || next_offset < fetched_row_count;
        if self.context.settings.uses_compat_keys {
            return to_json(&CompatPageSummary {
                row_count,
                limit,
                offset,
                truncated: has_more,
                total_matching_rows: fetched_row_count,
                warnings,
            });
        }
        to_json(&QueryPageSummary {
            returned_rows: row_count,
            limit,
            offset,
            has_more,
            next_offset: has_more.then_some(next_offset),
            total_rows: self.rows.reached_end.then_some(fetched_row_count),
            warnings,
        })
    }

    /// How many rows the requested page would have if replies had no size limit.
    fn rows_in_unshortened_page(&self) -> usize {
        if !self.rows.reached_end {
            return self.page.limit;
        }
        let rows_left = self.rows.fetched_row_count.saturating_sub(self.page.offset);
        rows_left.min(self.page.limit as u64) as usize
    }

    /// The warnings of a page: first those about the page and its cells, then those about the call.
    fn page_warnings(&self, is_shortened: bool, cell_warnings: CellWarnings) -> Vec<String> {
        let mut warnings: Vec<String> = Vec::new();
        if is_shortened {
            warnings.push(SHORTENED_PAGE_WARNING.into());
        }
        if cell_warnings.has_truncated_value {
            warnings.push(TRUNCATED_VALUE_WARNING.into());
        }
        if cell_warnings.has_invalid_utf8 {
            warnings.push(INVALID_UTF8_WARNING.into());
        }
        if cell_warnings.has_integer_as_text {
            warnings.push(INTEGER_AS_TEXT_WARNING.into());
        }
        if cell_warnings.has_invisible_text
            || invisible::has_invisible_characters(&self.rows.column_names_json)
        {
            warnings.push(INVISIBLE_TEXT_WARNING.into());
        }
        warnings.extend(self.context.warnings());
        warnings
    }
}
