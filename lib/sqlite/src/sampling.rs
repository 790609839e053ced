//! Rows from all over a table that is too large to read whole. The same table gives the same rows each time.

use std::time::Duration;

use rusqlite::{Row, Statement};

use crate::{
    allowance,
    allowance::Deadline,
    error::{Error, Result},
};

pub struct Sampler<'a> {
    /// It decides with whose rights the table is read.
    pub compile: &'a dyn Fn(&str) -> Result<Statement<'a>>,
    /// A `FROM` clause.
    pub table: &'a str,
    /// The SQL for its rowid, if that can be used.
    pub key: Option<&'a str>,
}

/// How much may be read, once from the start and once more from all over.
pub struct Effort {
    pub rows: usize,
    /// Into so many stretches the key's range is cut.
    pub stretches: usize,
    pub ticks: u64,
    pub time: Duration,
}

impl Sampler<'_> {
    /// The last key of each of `count` stretches of equal width. None without a key or a row.
    pub fn ends(&self, count: usize) -> Result<Vec<i64>> {
        let (table, Some(key)) = (self.table, self.key) else { return Ok(Vec::new()) };
        let sql =
            format!("SELECT (SELECT min({key}) FROM {table}), (SELECT max({key}) FROM {table})");
        let (Some(first), Some(last)): (Option<i64>, Option<i64>) =
            (self.compile)(&sql)?.query_row([], |row| row.try_into())?
        else {
            return Ok(Vec::new());
        };
        let width = |stretches: usize| {
            (u128::from(last.abs_diff(first)) * stretches as u128 / count as u128) as u64
        };
        Ok((1..=count).map(|at| first.saturating_add_unsigned(width(at))).collect())
    }

    /// Visits the first rows of `select`, which ends in a `WHERE` clause. If there are more, it also visits the last of
    /// each stretch, so that the newest are among them. Returns whether it has visited all.
    pub fn visit(
        &self,
        select: &str,
        effort: &Effort,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<bool> {
        let deadline = Deadline::after(effort.time);
        let mut read = |sql: &str, share: usize| {
            let outcome =
                allowance::within_ticks(deadline.time_left(), effort.ticks / share as u64, || {
                    let mut statement = (self.compile)(sql)?;
                    let mut cursor = statement.raw_query();
                    for _ in 0..effort.rows.div_ceil(share) {
                        let Some(row) = cursor.next()? else { return Ok(true) };
                        visit(row);
                    }
                    Ok(cursor.next()?.is_none())
                });
            unless_spent(outcome)
        };
        if read(select, 1)? {
            return Ok(true);
        }
        let key = self.key.unwrap_or_default();
        for end in
            unless_spent(allowance::within_ticks(deadline.time_left(), effort.ticks, || {
                self.ends(effort.stretches)
            }))?
        {
            read(&format!("{select} AND {key} <= {end} ORDER BY {key} DESC"), effort.stretches)?;
        }
        Ok(false)
    }
}

fn unless_spent<T: Default>(outcome: Result<T>) -> Result<T> {
    if matches!(outcome, Err(Error::AllowanceSpent)) { Ok(T::default()) } else { outcome }
}
