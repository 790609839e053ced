//! Reads the rows of one pass, and counts the matches.

use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use shop_sql_messages::replies::Match;
use shop_sql_sqlite::{
    allowance,
    catalog::Column,
    error::{Error, Result},
};
use shop_sql_syntax::names::quote;

use super::{needle::Needle, passes::Pass};
use crate::{advice::samples::all_rows_of, job::Job};

/// How many of a column's matching values are shown.
pub const MAX_VALUES: usize = 5;

/// What one call has done of one pass.
#[derive(Default)]
pub struct Scan {
    /// How many rows have been searched, by this call and earlier ones.
    pub rows: u64,
    pub is_done: bool,
    pub skipped_a_blob: bool,
    /// One for each column.
    pub matches: Vec<Match>,
}

impl Scan {
    /// Searches from row `self.rows` on, until the pass or the time ends. After an error, `self` has what was found before it.
    pub fn run(&mut self, job: &Job, pass: &Pass, needle: &Needle, ends: Instant) -> Result<()> {
        let table = pass.table;
        let all_columns = job.agent.columns(table)?;
        let columns: Vec<&Column> =
            all_columns.iter().filter(|column| pass.searches(column)).collect();
        // A policy can leave a table nothing but generated columns.
        if columns.is_empty() {
            self.is_done = true;
            return Ok(());
        }
        let names: Vec<String> = columns.iter().map(|column| quote(&column.name)).collect();
        // No BLOB is searched, so none is read.
        let values: Vec<String> = names
            .iter()
            .map(|name| format!("CASE WHEN typeof({name}) <> 'blob' THEN {name} ELSE x'' END"))
            .collect();
        let sql = format!(
            "SELECT {} FROM {} LIMIT -1 OFFSET {}",
            values.join(", "),
            all_rows_of(&quote(&table.name), &all_columns),
            self.rows
        );
        let none_yet = |name: String| Match {
            table: table.name.clone(),
            database: job.database().map(Into::into),
            column: name,
            rows: 0,
            values: Vec::new(),
        };
        self.matches = columns.into_iter().map(|column| none_yet(column.name.clone())).collect();
        let mut statement = job.agent.prepare(&sql)?;
        let mut cursor = statement.raw_query();
        // Whatever it took to reach the first row, the call then searches for a while, so paging always ends.
        let Some(first) = cursor.next()? else {
            self.is_done = true;
            return Ok(());
        };
        self.add(first, needle)?;
        let time = ends
            .saturating_duration_since(Instant::now())
            .max(crate::time_shares::SEARCH_MINIMUM_SCAN.duration_before(job.deadline))
            .min(Duration::from_millis(crate::time_shares::MAX_SEARCH_MS));
        let outcome = allowance::within(time, || {
            while let Some(row) = cursor.next()? {
                self.add(row, needle)?;
            }
            self.is_done = true;
            Ok(())
        });
        match outcome {
            Err(Error::AllowanceSpent) => Ok(()),
            other => other,
        }
    }

    fn add(&mut self, row: &rusqlite::Row, needle: &Needle) -> Result<()> {
        for (at, found) in self.matches.iter_mut().enumerate() {
            let value = row.get_ref(at)?;
            self.skipped_a_blob |= matches!(value, ValueRef::Blob(_));
            if needle.is_in(value) {
                found.rows += 1;
                let cell = (found.values.len() < MAX_VALUES).then(|| needle.around_its_hit(value));
                found.values.extend(cell.filter(|cell| !found.values.contains(cell)));
            }
        }
        self.rows += 1;
        Ok(())
    }
}
