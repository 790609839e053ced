//! Reads a table's real rows with a bounded amount of work: all rows of a small table, and of a large
//! one the first rows and then some from all over.

use std::time::Duration;

use rusqlite::Row;
use shop_sql_rules::plan::{Exposure, PlanEntry, VisibleTableSql};
use shop_sql_sqlite::{
    catalog::ObjectKind,
    connection::SqlAuthor,
    error::{DatabaseFault, Error, Result, catch_sql_error},
    sampling::{SamplingLimits, TableSampler},
};
use shop_sql_syntax::names::quote_name;

use super::finder::PolicyMistakeFinder;

/// How many of a table's first rows are searched for sensitive values. About as many again are taken
/// from all over a larger table.
pub const ROWS_SAMPLED_FOR_SENSITIVE_VALUES: usize = 5000;
/// How much work one scan of a table may do, in ticks of 1,000 SQLite instructions. That is about a
/// million rows of a simple condition. Counting work makes two runs look at the same rows.
const MAX_TICKS_PER_SCAN: u64 = 20_000;
/// How long one scan of a table may take, even if it has not used up its allowed work.
const MAX_TIME_PER_SCAN: Duration = Duration::from_secs(20);
/// Into how many ranges of rowids a large table is cut, so that some rows are sampled from each.
const SAMPLED_ROWID_RANGES: usize = 20;

/// The pieces of SQL from which a query on the real rows of one table or view is built.
pub struct RealTableSql<'a> {
    /// The name of the table or view.
    pub table_name: &'a str,
    /// The SQL after `FROM` that reads all rows, before the policy's row filter.
    from_clause: String,
    /// The policy's row filter as SQL, if the table has one.
    pub row_filter: Option<String>,
    /// Each visible column's name, and the SQL for the value that the agent sees, with any mask applied.
    pub shown_column_sql: Vec<(String, String)>,
    /// The SQL for the table's rowid, if it has one. Samples from all over the table need a rowid.
    rowid_sql: Option<String>,
}

impl RealTableSql<'_> {
    /// Returns the SQL condition that a row is visible to the agent: the row filter, or else `1`.
    pub fn visible_row_condition(&self) -> &str {
        self.row_filter.as_deref().unwrap_or("1")
    }
}

/// The outcome of searching a table for a row that meets a condition.
#[derive(Clone, Copy, PartialEq)]
pub enum RowSearchOutcome {
    /// Some row meets the condition.
    Found,
    /// No row meets the condition, among all the rows of the table that can be read.
    NoneInTable,
    /// No sampled row meets the condition, but the table was too large to search whole.
    NoneInSample,
}

impl PolicyMistakeFinder<'_> {
    /// Builds the SQL for reading the real rows of a table or view. Returns `None` if it cannot be read,
    /// or if it is a full-text table that is rebuilt from another table, where its rows are checked.
    pub fn real_table_sql<'e>(&self, entry: &'e PlanEntry) -> Result<Option<RealTableSql<'e>>> {
        let mut shown_column_sql = Vec::new();
        if entry.kind == ObjectKind::View && entry.restriction().is_none() {
            for column in self.real.agent.columns_if_readable(&entry.into())? {
                let sql = quote_name(&column.name);
                shown_column_sql.push((column.name, sql));
            }
            return Ok(Some(RealTableSql {
                table_name: &entry.name,
                from_clause: quote_name(&entry.name),
                row_filter: None,
                shown_column_sql,
                rowid_sql: None,
            }));
        }
        let Ok(shape) = catch_sql_error(VisibleTableSql::for_entry(entry, self.real.resolver()))?
        else {
            return Ok(None);
        };
        if matches!(entry.exposure, Exposure::Rebuilt) {
            return Ok(None);
        }
        let rowid = if shape.without_rowid { None } else { shape.stored_key.first() };
        let rowid_sql = rowid.map(|rowid| rowid.expression.clone());
        for column in shape.columns {
            if column.read_error.is_none() {
                shown_column_sql.push((column.declaration.name, column.value_sql));
            }
        }
        Ok(Some(RealTableSql {
            table_name: &entry.name,
            from_clause: shape.from_clause,
            row_filter: shape.row_filter,
            shown_column_sql,
            rowid_sql,
        }))
    }

    /// Searches a table's real rows for one that meets an SQL condition. If the table is too large and
    /// no such row turns up, the table is recorded as only sampled.
    pub fn search_for_row(
        &mut self,
        table: &RealTableSql,
        condition: &str,
    ) -> Result<RowSearchOutcome> {
        let mut found = false;
        let visited_all =
            self.visit_sample_of_rows(table, "1", condition, 1, &mut |_| found = true)?;
        if found {
            return Ok(RowSearchOutcome::Found);
        }
        if visited_all {
            return Ok(RowSearchOutcome::NoneInTable);
        }
        self.sampled_tables.insert(table.table_name.into());
        Ok(RowSearchOutcome::NoneInSample)
    }

    /// Calls `visit` on the first `row_limit` rows that meet `condition`. If there are more, it visits
    /// about as many again from all over the table. Returns whether every such row was visited.
    ///
    /// If reading fails, the table is recorded as unreadable and the result is `true`, since no more
    /// rows can be had.
    pub fn visit_sample_of_rows(
        &mut self,
        table: &RealTableSql,
        select_list: &str,
        condition: &str,
        row_limit: usize,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<bool> {
        let select = format!("SELECT {select_list} FROM {} WHERE ({condition})", table.from_clause);
        let compile = |sql: &str| Ok(self.real.connection.compile(SqlAuthor::Policy, sql)?);
        let sampler = TableSampler {
            compile: &compile,
            table: &table.from_clause,
            rowid_sql: table.rowid_sql.as_deref(),
        };
        let effort = SamplingLimits {
            max_rows: row_limit,
            rowid_ranges: SAMPLED_ROWID_RANGES,
            max_progress_ticks: MAX_TICKS_PER_SCAN,
            max_duration: MAX_TIME_PER_SCAN,
        };
        let outcome = sampler.visit_sample(&select, &effort, visit);
        if let Err(Error::Failed(_) | Error::DatabaseUnavailable(DatabaseFault::Damaged(_))) =
            outcome
        {
            self.unreadable_tables.insert(table.table_name.into());
            return Ok(true);
        }
        outcome
    }
}
