//! Runs the queries of one slice, and finds how its rows differ from those in the copy.

use std::{
    collections::HashSet,
    ops::{ControlFlow, Range},
};

use rusqlite::{Row, StatementStatus};
use shop_sql_sqlite::{
    connection::{GuardedConnection, SqlAuthor, decode_values, encode_row, encode_value},
    error::Result,
    random,
};
use siphasher::sip::SipHasher13;

use super::{row_key::KeyRange, row_source::RowSource};
use crate::pages::PageLog;

/// About how many bytes of memory it takes to remember one row of the copy, besides its key.
const BYTES_PER_COPIED_ROW: usize = 40;

/// What every slice of one table is read with.
pub struct SliceContext<'a> {
    /// The connection that has both the source database and the copy.
    pub connection: &'a GuardedConnection,
    /// The log that records which pages of the source database are read.
    pub source_log: &'a PageLog,
    /// The log that records which pages of the copy are read, if the table's rules read the copy.
    pub copy_log: Option<&'a PageLog>,
    /// Fails if any read of the source database's snapshot was torn.
    pub confirm_snapshot: &'a dyn Fn() -> Result<()>,
    /// How much memory the table's unwritten differences may take.
    pub max_pending_bytes: usize,
}

/// The changes that make one slice of the copy equal to what the policy shows.
#[derive(Default)]
pub struct Differences {
    /// Whether every row must be deleted first. A table without a visible key is changed only so.
    pub replaces_all_rows: bool,
    /// The encoded keys of the rows to delete.
    pub keys_to_delete: Vec<u8>,
    /// The encoded rows to insert.
    pub rows_to_insert: Vec<u8>,
}

impl Differences {
    /// The memory that the differences take, in bytes. It is zero only if there are none.
    pub fn size(&self) -> usize {
        usize::from(self.replaces_all_rows) + self.keys_to_delete.len() + self.rows_to_insert.len()
    }
}

/// The rows that the copy has in one range of keys.
#[derive(Default)]
struct CopiedRows {
    /// Each row's hash, and where its key lies in `keys`, in the order of the copy.
    row_hashes_and_key_ranges: Vec<(u64, Range<usize>)>,
    /// The rows' encoded keys, one after another.
    encoded_keys: Vec<u8>,
}

/// Hashes rows under a secret key, so that nobody who writes rows can make two of them look alike.
struct RowHasher {
    keyed_hasher: SipHasher13,
    column_count: usize,
    /// The encoding of the row that was hashed last.
    encoded_row: Vec<u8>,
}

impl RowHasher {
    fn with_new_key(column_count: usize) -> Result<Self> {
        let keyed_hasher = SipHasher13::new_with_key(&random::key()?);
        Ok(Self { keyed_hasher, column_count, encoded_row: Vec::new() })
    }

    fn hash_row(&mut self, row: &Row) -> u64 {
        self.encoded_row.clear();
        encode_row(row, self.column_count, &mut self.encoded_row);
        self.keyed_hasher.hash(&self.encoded_row)
    }
}

/// Runs the queries of one slice of a table.
pub struct SliceReader<'a> {
    source: &'a RowSource,
    context: &'a SliceContext<'a>,
    /// The largest number of SQLite instructions that one of the queries has taken.
    pub most_instructions: u64,
}

impl<'a> SliceReader<'a> {
    /// Creates a reader for one slice of the table that `source` fills.
    pub fn new(source: &'a RowSource, context: &'a SliceContext<'a>) -> Self {
        Self { source, context, most_instructions: 0 }
    }

    /// The encoded key of row number `row_limit` in the range, if more rows follow it there. With
    /// `reads_every_value`, the search also reads every page that those rows lie in.
    pub fn find_split_key(
        &mut self,
        range: KeyRange,
        row_limit: u32,
        reads_every_value: bool,
    ) -> Result<Option<Box<[u8]>>> {
        let Some(sql) = self.source.split_keys_query(range, row_limit, reads_every_value) else {
            return Ok(None);
        };
        let mut keys = Vec::new();
        let _ = self.visit_rows(&sql, range, |row| {
            let mut key = Vec::new();
            encode_row(row, row.as_ref().column_count(), &mut key);
            keys.push(key);
            ControlFlow::Continue(())
        })?;
        match &keys[..] {
            [split_key, _next_key] => Ok(Some(split_key.as_slice().into())),
            _ => Ok(None),
        }
    }

    /// Inserts the range's visible rows into a copy that has none of them yet.
    pub fn insert_rows(&mut self, range: KeyRange) -> Result<()> {
        let Some(visible_rows) = self.source.visible_rows_query(range) else { return Ok(()) };
        let RowSource { target_table, columns, .. } = self.source;
        let sql = format!("INSERT INTO {target_table} ({}) {visible_rows}", columns.join(", "));
        let _ = self.visit_rows(&sql, range, |_| ControlFlow::Continue(()))?;
        Ok(())
    }

    /// Compares the range's visible rows with the copy's. Returns None if that would take more than
    /// `max_bytes` of memory.
    pub fn find_differences(
        &mut self,
        range: KeyRange,
        max_bytes: usize,
    ) -> Result<Option<Differences>> {
        let mut hasher = RowHasher::with_new_key(self.source.columns.len())?;
        let Some(copied) = self.read_copied_rows(range, &mut hasher, max_bytes)? else {
            return Ok(None);
        };
        if self.source.keyed_rows().is_some() {
            self.differences_by_key(range, &copied, &mut hasher, max_bytes)
        } else {
            self.differences_of_whole_table(range, &copied, &mut hasher, max_bytes)
        }
    }

    /// Finds the copy's rows that no visible row equals, and the visible rows that the copy lacks.
    fn differences_by_key(
        &mut self,
        range: KeyRange,
        copied: &CopiedRows,
        hasher: &mut RowHasher,
        max_bytes: usize,
    ) -> Result<Option<Differences>> {
        let mut unmatched: HashSet<u64> =
            copied.row_hashes_and_key_ranges.iter().map(|(hash, _)| *hash).collect();
        let mut differences = Differences::default();
        if let Some(sql) = self.source.visible_rows_query(range) {
            let flow = self.visit_rows(&sql, range, |row| {
                let is_in_the_copy = unmatched.remove(&hasher.hash_row(row));
                if !is_in_the_copy {
                    differences.rows_to_insert.extend(&hasher.encoded_row);
                }
                continue_within(differences.rows_to_insert.len(), max_bytes)
            })?;
            if flow.is_break() {
                return Ok(None);
            }
        }
        for (hash, key) in &copied.row_hashes_and_key_ranges {
            if unmatched.contains(hash) {
                differences.keys_to_delete.extend(&copied.encoded_keys[key.clone()]);
            }
        }
        Ok(Some(differences))
    }

    /// Replaces every row of a table without a visible key, unless the copy has the same rows in the
    /// same order.
    fn differences_of_whole_table(
        &mut self,
        range: KeyRange,
        copied: &CopiedRows,
        hasher: &mut RowHasher,
        max_bytes: usize,
    ) -> Result<Option<Differences>> {
        let mut rows_to_insert = Vec::new();
        let mut row_count = 0;
        let mut has_other_row = false;
        if let Some(sql) = self.source.visible_rows_query(range) {
            let flow = self.visit_rows(&sql, range, |row| {
                let hash = hasher.hash_row(row);
                has_other_row |= copied
                    .row_hashes_and_key_ranges
                    .get(row_count)
                    .is_none_or(|(copied_hash, _)| *copied_hash != hash);
                row_count += 1;
                rows_to_insert.extend(&hasher.encoded_row);
                continue_within(rows_to_insert.len(), max_bytes)
            })?;
            if flow.is_break() {
                return Ok(None);
            }
        }
        if !has_other_row && row_count == copied.row_hashes_and_key_ranges.len() {
            return Ok(Some(Differences::default()));
        }
        Ok(Some(Differences {
            replaces_all_rows: true,
            keys_to_delete: Vec::new(),
            rows_to_insert,
        }))
    }

    /// Hashes the copy's rows in the range. Returns None if they take more than `max_bytes` to remember.
    ///
    /// The pages that this reads of the copy are not recorded, since a slice's rows do not depend on
    /// what the copy has. Nor are those that a search for deleted keys reads of the source: the slices
    /// that copy the rows record those.
    fn read_copied_rows(
        &mut self,
        range: KeyRange,
        hasher: &mut RowHasher,
        max_bytes: usize,
    ) -> Result<Option<CopiedRows>> {
        let mut paused_logs = Vec::from_iter(self.context.copy_log);
        if self.source.keyed_rows().is_some_and(|rows| rows.finds_only_deletions) {
            paused_logs.push(self.context.source_log);
        }
        let key_places = self.source.places_of_key_columns();
        let mut copied = CopiedRows::default();
        for log in &paused_logs {
            log.set_paused(true);
        }
        let flow = self.visit_rows(&self.source.copied_rows_query(range), range, |row| {
            let key_start = copied.encoded_keys.len();
            for &place in &key_places {
                encode_value(row.get_ref_unwrap(place), &mut copied.encoded_keys);
            }
            copied
                .row_hashes_and_key_ranges
                .push((hasher.hash_row(row), key_start..copied.encoded_keys.len()));
            continue_within(
                copied.encoded_keys.len()
                    + BYTES_PER_COPIED_ROW * copied.row_hashes_and_key_ranges.len(),
                max_bytes,
            )
        });
        for log in &paused_logs {
            log.set_paused(false);
        }
        Ok(flow?.is_continue().then_some(copied))
    }

    /// Runs `sql` with the range's bounds as its parameters, and calls `visit` for each row until
    /// that breaks off. Returns whether it did.
    fn visit_rows(
        &mut self,
        sql: &str,
        range: KeyRange,
        mut visit: impl FnMut(&Row) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut statement = self.context.connection.compile(SqlAuthor::Server, sql)?;
        let bounds = range.after.into_iter().chain(range.up_to);
        for (parameter, value) in (1..).zip(bounds.flat_map(decode_values)) {
            statement.raw_bind_parameter(parameter, value)?;
        }
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            let flow = visit(row);
            if flow.is_break() {
                return Ok(flow);
            }
        }
        drop(rows);
        let instructions = statement.get_status(StatementStatus::VmStep) as u32;
        self.most_instructions = self.most_instructions.max(instructions.into());
        Ok(ControlFlow::Continue(()))
    }
}

/// Says to go on reading rows while the memory that they use is within the limit.
fn continue_within(used_bytes: usize, max_bytes: usize) -> ControlFlow<()> {
    if used_bytes <= max_bytes { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}
