//! Divides a table into slices, each of which remembers the pages that its rows depend on.

use std::mem;

use rusqlite::Statement;
use shop_sql_sqlite::{
    connection::{GuardedConnection, SqlAuthor, decode_values},
    error::Result,
};

use super::{
    differences::{Differences, SliceContext, SliceReader},
    row_key::KeyRange,
    row_source::RowSource,
};
use crate::pages::PageLog;

/// How many rows a table's first slice has. Later slices grow or shrink from there.
const FIRST_SLICE_ROWS: u32 = 64;
/// Slices grow until they have this many rows, unless they reach `USUAL_SLICE_PAGES` first.
const USUAL_SLICE_ROWS: u32 = 1024;
/// Slices stop growing when each reads this many pages that the slice before it did not.
const USUAL_SLICE_PAGES: usize = 64;
/// More SQLite instructions than this for each row suggest a subquery that every slice computes anew.
const USUAL_INSTRUCTIONS_PER_ROW: u64 = 50;

/// How the rows of a slice get into the copy.
#[derive(Clone, Copy, PartialEq)]
pub enum FillMethod {
    /// The table's b-trees have been copied whole, so reading a slice only finds its pages.
    Transferred,
    /// The rows go straight into an empty table. If the read was torn, the copy must be dropped.
    Direct,
    /// The rows that differ wait in memory until the snapshot has been confirmed.
    Buffered,
}

/// The logs of page reads and page changes, for the source database and for the copy.
#[derive(Clone, Copy)]
pub struct PageLogs<'a> {
    /// The source database's log.
    pub source_pages: &'a PageLog,
    /// The copy's log.
    pub copy_pages: &'a PageLog,
}

/// How many page changes each of the two `PageLogs` had recorded at one moment.
#[derive(Clone, Copy, Default)]
pub struct ChangeCounts {
    /// The number of changes to the source database's pages.
    pub source_changes: u64,
    /// The number of changes to the copy's pages.
    pub copy_changes: u64,
}

impl PageLogs<'_> {
    /// How many page changes each log has recorded so far.
    pub fn change_counts(&self) -> ChangeCounts {
        ChangeCounts {
            source_changes: self.source_pages.change_count(),
            copy_changes: self.copy_pages.change_count(),
        }
    }
}

/// A range of a table's key, with the pages that were read to copy the rows in that range.
#[derive(Default)]
pub struct Slice {
    /// The slice's last key, encoded, or None for a table's last slice. The slice starts after the
    /// last key of the slice before it.
    last_key: Option<Box<[u8]>>,
    /// After how many rows the slice is split when it is next read.
    row_limit: u32,
    /// Whether the slice has been read, and none of its pages has changed since.
    pub is_fresh: bool,
    /// The numbers of the source database's pages that the slice has read, in order.
    source_pages: Box<[u32]>,
    /// The numbers of the copy's pages that the slice's rules have read, in order.
    copy_pages: Box<[u32]>,
    /// The changes that the slice needs in the copy, until they are written.
    unwritten_differences: Differences,
}

impl Slice {
    /// Whether any page that the slice has read has changed after the moment `since`.
    pub fn has_changed_pages(&self, logs: PageLogs, since: ChangeCounts) -> bool {
        logs.source_pages.any_changed_since(&self.source_pages, since.source_changes)
            || logs.copy_pages.any_changed_since(&self.copy_pages, since.copy_changes)
    }

    /// Runs `read`, and remembers the pages that it reads as the ones that this slice depends on.
    pub fn record_pages<T>(
        &mut self,
        context: &SliceContext,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // SQLite would not ask the file layer for a page that is in its cache.
        context.connection.empty_page_cache(context.copy_log.is_some())?;
        context.source_log.start_recording();
        if let Some(log) = context.copy_log {
            log.start_recording();
        }
        let outcome = read();
        self.source_pages = context.source_log.finish_recording();
        self.copy_pages = context.copy_log.map(PageLog::finish_recording).unwrap_or_default();
        outcome
    }
}

/// One table of the copy, as slices that together cover every key.
pub struct SlicedTable {
    /// The SQL by which the table gets its rows.
    pub source: RowSource,
    /// The slices, in the order of their keys.
    pub slices: Vec<Slice>,
    /// The size in bytes of all the slices' differences that have yet to be written.
    pub pending_bytes: usize,
}

impl SlicedTable {
    /// A table with one stale slice, which covers every key and is split as it is read.
    pub fn new(source: RowSource) -> Self {
        let slice = Slice { row_limit: FIRST_SLICE_ROWS, ..Slice::default() };
        Self { source, slices: vec![slice], pending_bytes: 0 }
    }

    /// The place of the first stale slice at or after the place `start`.
    pub fn next_stale_slice(&self, start: usize) -> Option<usize> {
        (start..self.slices.len()).find(|&place| !self.slices[place].is_fresh)
    }

    /// If this table only finds deleted keys, marks as stale each slice whose deletions are not yet
    /// written. They were found on pages that are not recorded, so they hold for one snapshot only.
    pub fn expire_pending_deletions(&mut self) {
        if !self.source.keyed_rows().is_some_and(|rows| rows.finds_only_deletions) {
            return;
        }
        for slice in &mut self.slices {
            if !slice.unwritten_differences.keys_to_delete.is_empty() {
                slice.is_fresh = false;
            }
        }
    }

    /// Reads rows from the start of the stale slice at `place`, and puts a fresh slice for them there.
    /// Any keys beyond them stay in a stale slice. Returns false if the table's differences no longer
    /// fit in memory.
    pub fn read_slice(
        &mut self,
        place: usize,
        context: &SliceContext,
        method: FillMethod,
    ) -> Result<bool> {
        self.merge_stale_slices(place);
        let previous = place.checked_sub(1).map(|previous| &self.slices[previous]);
        let stale = &self.slices[place];
        let stale_range = KeyRange {
            after: previous.and_then(|previous| previous.last_key.as_deref()),
            up_to: stale.last_key.as_deref(),
        };
        let spare_bytes = context.max_pending_bytes.saturating_sub(self.pending_bytes);
        let mut reader = SliceReader::new(&self.source, context);
        let mut fresh = Slice { row_limit: stale.row_limit, is_fresh: true, ..Slice::default() };
        let (split_key, differences) = fresh.record_pages(context, || {
            let reads_every_value = method == FillMethod::Transferred;
            let split_key =
                reader.find_split_key(stale_range, stale.row_limit, reads_every_value)?;
            let range =
                KeyRange { up_to: split_key.as_deref().or(stale_range.up_to), ..stale_range };
            let differences = match method {
                FillMethod::Transferred => Some(Differences::default()),
                FillMethod::Direct => {
                    reader.insert_rows(range)?;
                    Some(Differences::default())
                }
                FillMethod::Buffered => reader.find_differences(range, spare_bytes)?,
            };
            Ok((split_key, differences))
        })?;
        if method == FillMethod::Buffered {
            (context.confirm_snapshot)()?;
        }
        let Some(differences) = differences else { return Ok(false) };
        self.pending_bytes += differences.size();
        fresh.unwritten_differences = differences;

        let next_row_limit = next_row_limit(&fresh, previous, reader.most_instructions);
        if split_key.is_some() {
            fresh.last_key = split_key;
            self.slices[place].row_limit = next_row_limit;
            self.slices.insert(place, fresh);
        } else {
            fresh.last_key = self.slices[place].last_key.take();
            self.slices[place] = fresh;
        }
        Ok(true)
    }

    /// Replaces the run of stale slices that starts at `place` with one stale slice, and drops their
    /// unwritten differences.
    fn merge_stale_slices(&mut self, place: usize) {
        let count = self.slices[place..].iter().take_while(|slice| !slice.is_fresh).count();
        let run = place..place + count;
        for slice in &self.slices[run.clone()] {
            self.pending_bytes -= slice.unwritten_differences.size();
        }
        let last_key = self.slices[run.end - 1].last_key.take();
        let merged =
            Slice { last_key, row_limit: self.slices[place].row_limit, ..Slice::default() };
        self.slices.splice(run, [merged]);
    }

    /// Deletes from the copy the rows that the slices have found to be gone or changed.
    pub fn write_deletions(&mut self, connection: &GuardedConnection) -> Result<()> {
        let target = &self.source.target_table;
        let Some(keyed_rows) = self.source.keyed_rows() else {
            for slice in &mut self.slices {
                if slice.unwritten_differences.replaces_all_rows {
                    slice.unwritten_differences.replaces_all_rows = false;
                    connection.execute_as_server(&format!("DELETE FROM {target}"))?;
                }
            }
            return Ok(());
        };
        let sql =
            format!("DELETE FROM {target} WHERE {}", keyed_rows.key.compared_with_parameters("="));
        let keys = self
            .slices
            .iter_mut()
            .map(|slice| mem::take(&mut slice.unwritten_differences.keys_to_delete));
        execute_for_each_row(connection, &sql, keys)?;
        Ok(())
    }

    /// Inserts into the copy the rows that the slices have found to be new or changed, and returns
    /// their number. The deletions must have been written first.
    pub fn write_insertions(&mut self, connection: &GuardedConnection) -> Result<u64> {
        let RowSource { target_table, columns, .. } = &self.source;
        let placeholders = vec!["?"; columns.len()].join(", ");
        let sql =
            format!("INSERT INTO {target_table} ({}) VALUES ({placeholders})", columns.join(", "));
        self.pending_bytes = 0;
        let rows = self
            .slices
            .iter_mut()
            .map(|slice| mem::take(&mut slice.unwritten_differences.rows_to_insert));
        execute_for_each_row(connection, &sql, rows)
    }
}

/// How many rows the slice after `slice` should have. Small slices make a commit cheap to follow,
/// but each slice repeats the work that all share, such as a rule's subquery.
fn next_row_limit(slice: &Slice, previous: Option<&Slice>, instructions: u64) -> u32 {
    let mut shared_source_pages = 0;
    let mut shared_copy_pages = 0;
    if let Some(previous) = previous {
        shared_source_pages = count_common_pages(&slice.source_pages, &previous.source_pages);
        shared_copy_pages = count_common_pages(&slice.copy_pages, &previous.copy_pages);
    }
    let new_pages = slice.source_pages.len() - shared_source_pages;
    let worthwhile_pages = (shared_source_pages + shared_copy_pages).max(USUAL_SLICE_PAGES);
    let rows = slice.row_limit;
    let repeats_much_work = instructions > USUAL_INSTRUCTIONS_PER_ROW * u64::from(rows);
    if repeats_much_work && new_pages < worthwhile_pages {
        rows.saturating_mul(4)
    } else if new_pages > 4 * worthwhile_pages {
        rows.div_ceil(2)
    } else if new_pages < USUAL_SLICE_PAGES && rows < USUAL_SLICE_ROWS {
        rows * 2
    } else {
        rows
    }
}

/// How many page numbers two sorted lists have in common.
fn count_common_pages(pages: &[u32], other_pages: &[u32]) -> usize {
    pages.iter().filter(|page| other_pages.binary_search(page).is_ok()).count()
}

/// Executes `sql` once for each row in some buffers of encoded values, and returns how often. A row
/// has as many values as `sql` has parameters.
fn execute_for_each_row(
    connection: &GuardedConnection,
    sql: &str,
    buffers: impl Iterator<Item = Vec<u8>>,
) -> Result<u64> {
    let mut compiled: Option<Statement> = None;
    let mut rows = 0;
    for buffer in buffers.filter(|buffer| !buffer.is_empty()) {
        let statement = match &mut compiled {
            Some(statement) => statement,
            None => compiled.insert(connection.compile(SqlAuthor::Server, sql)?),
        };
        let width = statement.parameter_count();
        for (place, value) in decode_values(&buffer).enumerate() {
            let parameter = place % width + 1;
            statement.raw_bind_parameter(parameter, value)?;
            if parameter == width {
                statement.raw_execute()?;
                rows += 1;
            }
        }
    }
    Ok(rows)
}
