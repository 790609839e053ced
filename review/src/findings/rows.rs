//! Looks at a table's rows with bounded work: all of them, or its first and then some from all over.

use std::time::Duration;

use rusqlite::Row;
use shop_sql_rules::plan::{Entry, Exposure, Shape};
use shop_sql_sqlite::{
    catalog::Kind,
    connection::Author,
    error::{DatabaseFault, Error, Result, or_sql_error},
    sampling::{Effort, Sampler},
};
use shop_sql_syntax::names::quote;

use super::examiner::Examiner;

/// About a million rows of a simple condition. The bound is in ticks, so that two runs look at the same rows.
pub const EFFORT: Effort =
    Effort { rows: 1, stretches: 20, ticks: 20_000, time: Duration::from_secs(20) };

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
            let columns = columns
                .into_iter()
                .map(|column| (column.name.clone(), quote(&column.name)))
                .collect();
            return Ok(Some(Rows {
                name,
                source: quote(name),
                filter: None,
                columns,
                rowid: None,
            }));
        }
        let shape = or_sql_error(Shape::of(entry, self.real.relations()))?;
        let Some(shape) = shape.ok().filter(|_| !matches!(entry.exposure, Exposure::Rebuilt))
        else {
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
        let select = format!("SELECT {values} FROM {} WHERE ({condition})", rows.source);
        let compile = |sql: &str| Ok(self.connection.compile(Author::Policy, sql)?);
        let sampler =
            Sampler { compile: &compile, table: &rows.source, key: rows.rowid.as_deref() };
        match sampler.visit(&select, &Effort { rows: most, ..EFFORT }, visit) {
            Err(Error::Failed(_) | Error::Unavailable(DatabaseFault::Damaged(_))) => {
                self.failing.insert(rows.name.into());
                Ok(true)
            }
            other => other,
        }
    }
}
