//! Samples rows from all over a table that is too large to read whole. The same table gives the
//! same rows each time.

use std::time::Duration;

use rusqlite::{Row, Statement};

use crate::{
    allowance,
    allowance::Deadline,
    error::{Error, Result},
};

/// Reads a sample of one table's rows: its first rows, and more from all over its range of rowids.
pub struct TableSampler<'a> {
    /// The function that compiles the sampler's queries. The function decides with whose rights the
    /// table is read.
    pub compile: &'a dyn Fn(&str) -> Result<Statement<'a>>,
    /// The SQL that names the table after `FROM`.
    pub table: &'a str,
    /// The SQL for the table's rowid, if the table has one that may be used.
    pub rowid_sql: Option<&'a str>,
}

/// The limits on sampling a table. The rows and the ticks may be spent twice: once on the table's
/// first rows, and once on rows from all over it.
pub struct SamplingLimits {
    /// The most rows to read in each of the two passes over the table.
    pub max_rows: usize,
    /// The number of equal ranges that the table's rowids are cut into, each of which is sampled.
    pub rowid_ranges: usize,
    /// The most work for each of the two passes over the table, counted in calls of SQLite's
    /// progress handler.
    pub max_progress_ticks: u64,
    /// The most time that the whole sampling may take.
    pub max_duration: Duration,
}

impl TableSampler<'_> {
    /// Cuts the table's rowids into `count` ranges of equal width, and returns the last rowid of
    /// each range. The list is empty if the table has no usable rowid or no row.
    pub fn rowid_range_ends(&self, count: usize) -> Result<Vec<i64>> {
        let table = self.table;
        let Some(rowid) = self.rowid_sql else { return Ok(Vec::new()) };
        let sql = format!(
            "SELECT (SELECT min({rowid}) FROM {table}), (SELECT max({rowid}) FROM {table})"
        );
        let bounds: (Option<i64>, Option<i64>) =
            (self.compile)(&sql)?.query_row([], |row| row.try_into())?;
        let (Some(first), Some(last)) = bounds else { return Ok(Vec::new()) };
        let span = u128::from(last.abs_diff(first));
        let mut ends = Vec::new();
        for range_number in 1..=count {
            let distance = span * range_number as u128 / count as u128;
            ends.push(first.saturating_add_unsigned(distance as u64));
        }
        Ok(ends)
    }

    /// Calls `visit` for the first rows of the query `select`, which must end in a `WHERE` clause.
    /// If there are more rows, the last ones of each range of rowids are visited too, so that the
    /// newest are among them. Returns whether all the query's rows were visited.
    pub fn visit_sample(
        &self,
        select: &str,
        limits: &SamplingLimits,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<bool> {
        let deadline = Deadline::after(limits.max_duration);
        let first_pass = allowance::run_with_time_and_tick_limit(
            deadline.time_left(),
            limits.max_progress_ticks,
            || self.visit_first_rows(select, limits.max_rows, visit),
        );
        let has_visited_all = default_if_allowance_spent(first_pass)?;
        if has_visited_all {
            return Ok(true);
        }
        let rowid = self.rowid_sql.unwrap_or_default();
        let ranges = limits.rowid_ranges;
        let ends = allowance::run_with_time_and_tick_limit(
            deadline.time_left(),
            limits.max_progress_ticks,
            || self.rowid_range_ends(ranges),
        );
        for end in default_if_allowance_spent(ends)? {
            let sql = format!("{select} AND {rowid} <= {end} ORDER BY {rowid} DESC");
            let outcome = allowance::run_with_time_and_tick_limit(
                deadline.time_left(),
                limits.max_progress_ticks / ranges as u64,
                || self.visit_first_rows(&sql, limits.max_rows.div_ceil(ranges), visit),
            );
            default_if_allowance_spent(outcome)?;
        }
        Ok(false)
    }

    /// Calls `visit` for at most `max_rows` rows of a query. Returns whether the query has no more.
    fn visit_first_rows(
        &self,
        sql: &str,
        max_rows: usize,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<bool> {
        let mut statement = (self.compile)(sql)?;
        let mut cursor = statement.raw_query();
        for _ in 0..max_rows {
            let Some(row) = cursor.next()? else { return Ok(true) };
            visit(row);
        }
        Ok(cursor.next()?.is_none())
    }
}

/// Replaces the error for work that ran out of its allowed time or steps with a default value, such
/// as an empty list.
fn default_if_allowance_spent<T: Default>(outcome: Result<T>) -> Result<T> {
    if matches!(outcome, Err(Error::AllowanceSpent)) { Ok(T::default()) } else { outcome }
}
