//! Reads the rows of one pass of a search, and counts the matches in each column.

use rusqlite::types::ValueRef;
use shop_sql_messages::replies::ColumnMatch;
use shop_sql_sqlite::{
    allowance,
    allowance::Deadline,
    error::{Error, Result},
};
use shop_sql_syntax::names::quote_name;

use super::{needle::SearchText, passes::SearchPass};
use crate::{
    advice::samples::table_scan_sql, context::ToolContext, time_shares::SEARCH_MINIMUM_SCAN,
};

/// How many of a column's matching values a search shows, at most.
pub const MAX_VALUES_PER_COLUMN: usize = 5;

/// How far one call has got in searching some columns of one table, and what it has found there.
#[derive(Default)]
pub struct PassProgress {
    /// How many of the table's rows have been searched, by this call and earlier ones.
    pub searched_rows: u64,
    /// Whether the search has nothing more to read in these columns.
    pub is_finished: bool,
    /// Whether the search met a BLOB, which it does not look into.
    pub skipped_a_blob: bool,
    /// For each searched column, how many rows matched and some of the matching values.
    pub matches: Vec<ColumnMatch>,
}

impl PassProgress {
    /// Searches a table's rows from `self.searched_rows` on, until the table or the time ends.
    /// After an error, `self` has what was found before it.
    pub fn search_rows(
        &mut self,
        context: &ToolContext,
        pass: &SearchPass,
        text: &SearchText,
        page_deadline: Deadline,
    ) -> Result<()> {
        let table = pass.table;
        let all_columns = context.agent_view.columns(table)?;
        let mut selected_values = Vec::new();
        for column in all_columns.iter().filter(|column| pass.searches_column(column)) {
            let name = quote_name(&column.name);
            // No BLOB is searched, so none is read.
            selected_values
                .push(format!("CASE WHEN typeof({name}) <> 'blob' THEN {name} ELSE x'' END"));
            self.matches.push(ColumnMatch {
                table: table.name.clone(),
                database: context.attached_name().map(Into::into),
                column: column.name.clone(),
                rows: 0,
                values: Vec::new(),
            });
        }
        // A policy can leave a table nothing but generated columns.
        if selected_values.is_empty() {
            self.is_finished = true;
            return Ok(());
        }
        let sql = format!(
            "SELECT {} FROM {} LIMIT -1 OFFSET {}",
            selected_values.join(", "),
            table_scan_sql(&quote_name(&table.name), &all_columns),
            self.searched_rows
        );
        let mut statement = context.agent_view.compile_for_tool(&sql)?;
        let mut cursor = statement.raw_query();
        // However long it takes to reach the first row, the call then searches for a while, so
        // paging always ends.
        let Some(first_row) = cursor.next()? else {
            self.is_finished = true;
            return Ok(());
        };
        self.search_one_row(first_row, text)?;
        let minimum_time = SEARCH_MINIMUM_SCAN.duration_before(context.deadline);
        let outcome =
            allowance::run_with_time_limit(page_deadline.time_left().max(minimum_time), || {
                while let Some(row) = cursor.next()? {
                    self.search_one_row(row, text)?;
                }
                self.is_finished = true;
                Ok(())
            });
        match outcome {
            Err(Error::AllowanceSpent) => Ok(()),
            other => other,
        }
    }

    /// Looks for the text in each value of one row, and records the matches.
    fn search_one_row(&mut self, row: &rusqlite::Row, text: &SearchText) -> Result<()> {
        for (position, found) in self.matches.iter_mut().enumerate() {
            let value = row.get_ref(position)?;
            if matches!(value, ValueRef::Blob(_)) {
                self.skipped_a_blob = true;
            }
            if !text.occurs_in(value) {
                continue;
            }
            found.rows += 1;
            if found.values.len() < MAX_VALUES_PER_COLUMN {
                let excerpt = text.excerpt_around_match(value);
                if !found.values.contains(&excerpt) {
                    found.values.push(excerpt);
                }
            }
        }
        self.searched_rows += 1;
        Ok(())
    }
}
