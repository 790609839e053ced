//! Looks at a table's rows with bounded work: all of them, or its first and then some from all over.

use std::time::Duration;

use rusqlite::Row;
use shop_sql_engine::{
    allowance,
    catalog::Kind,
    connection::Author,
    error::{DatabaseFault, Error, Result, or_sql_error},
};
use shop_sql_hiding::plan::{Entry, Exposure, Shape};
use shop_sql_syntax::names::quote;

use super::examiner::Examiner;

/// About a million rows of a simple condition. In ticks, so that two runs look at the same rows.
const TICKS: u64 = 20_000;
const TIME: Duration = Duration::from_secs(20);
const PARTS: i128 = 20;

/// The real rows behind an entry.
pub struct Rows<'a> {
    pub name: &'a str,
    pub source: String,
    pub filter: Option<String>,
    /// Each shown column's name, and the SQL for what the agent sees of it.
    pub columns: Vec<(String, String)>,
    rowid: Option<String>,
}

impl Examiner<'_> {
    /// None for what cannot be read, or is read only through another table.
    pub fn rows_of<'e>(&self, entry: &'e Entry) -> Result<Option<Rows<'e>>> {
        let name = &entry.name;
        if entry.kind == Kind::View && entry.restriction().is_none() {
            let columns = self.agent.columns_if_readable(&entry.into())?;
            let columns =
                columns.into_iter().map(|column| (column.name.clone(), quote(&column.name))).collect();
            return Ok(Some(Rows { name, source: quote(name), filter: None, columns, rowid: None }));
        }
        let shape = or_sql_error(Shape::of(entry, self.connection, self.catalog))?;
        let Some(shape) = shape.ok().filter(|_| !matches!(entry.exposure, Exposure::Rebuilt)) else {
            return Ok(None);
        };
        let rowid = shape.key.first().filter(|_| !shape.without_rowid).map(|key| key.value.clone());
        let readable = shape.columns.into_iter().filter(|column| column.failure.is_none());
        let columns = readable.map(|column| (column.stored.name, column.value)).collect();
        Ok(Some(Rows { name, source: shape.source, filter: shape.filter, columns, rowid }))
    }

    /// None if no row that was looked at meets the condition, but there are others.
    pub fn any_row(&mut self, rows: &Rows, condition: &str) -> Result<Option<bool>> {
        let mut found = false;
        let saw_all = self.look(rows, "1", condition, 1, &mut |_| found = true)?;
        if !found && !saw_all {
            self.sampled.insert(rows.name.into());
        }
        Ok((found || saw_all).then_some(found))
    }

    /// Visits `most` rows, or about twice as many if there are more. Returns whether those were all that meet the condition.
    pub fn look(
        &mut self,
        rows: &Rows,
        values: &str,
        condition: &str,
        most: usize,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<bool> {
        let select = format!("SELECT {values} FROM {} WHERE {condition}", rows.source);
        if self.run(rows, &select, most + 1, TICKS, visit)? {
            return Ok(true);
        }
        let Some(rowid) = &rows.rowid else { return Ok(false) };
        let bound =
            |end: &str| self.connection.own_number(&format!("SELECT {end}({rowid}) FROM {}", rows.source));
        let (first, last) = (i128::from(bound("min")?), i128::from(bound("max")?));
        for part in 1..=PARTS {
            // Backwards, so that the newest rows are among them.
            let from = first + (last - first) * part / PARTS;
            let select = format!("{select} AND {rowid} <= {from} ORDER BY {rowid} DESC");
            self.run(rows, &select, most.div_ceil(PARTS as usize), TICKS / PARTS as u64, visit)?;
        }
        Ok(false)
    }

    /// Returns whether the query ended before `most` rows and its allowance did.
    fn run(
        &mut self,
        rows: &Rows,
        sql: &str,
        most: usize,
        ticks: u64,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<bool> {
        let outcome: Result<bool> = allowance::within_ticks(TIME, ticks, || {
            let mut statement = self.connection.compile(Author::Policy, sql)?;
            let mut cursor = statement.raw_query();
            for _ in 0..most {
                let Some(row) = cursor.next()? else { return Ok(true) };
                visit(row);
            }
            Ok(false)
        });
        match outcome {
            Err(Error::AllowanceSpent) => Ok(false),
            Err(Error::Failed(_) | Error::Unavailable(DatabaseFault::Damaged(_))) => {
                self.failing.insert(rows.name.into());
                Ok(true)
            }
            other => other,
        }
    }
}
