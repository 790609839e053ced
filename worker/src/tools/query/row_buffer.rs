//! Consecutive rows of a query's result, each encoded as JSON once, from which pages are cut.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    time::Duration,
};

use rusqlite::{Row, types::ValueRef};
use shop_sql_config::Policy;
use shop_sql_messages::{
    call::PageEnd,
    json::{to_json, write_json},
    replies::ResultCell,
};

use crate::{
    advice::checks::{FetchedRows, MAX_COMPARED_ROWS},
    reply::cells::{CellWarnings, value_to_cell},
};

/// The page of a query's result that a call asks for.
#[derive(Clone, Copy)]
pub struct RequestedPage {
    /// The number of the result's rows that come before the page.
    pub offset: u64,
    /// The most rows that the page may have.
    pub limit: usize,
    /// Whether the reply must give the result's total number of rows, however long counting takes.
    pub needs_total: bool,
    /// What the front remembers of the page that ended at `offset`, if it sent such a page.
    pub previous_page_end: Option<PageEnd>,
}

/// Consecutive rows of a query's result, stored as JSON, with a count of all the rows fetched.
#[derive(Clone)]
pub struct RowBuffer {
    /// The names of the result's columns, as a JSON array.
    pub column_names_json: String,
    /// The number of columns in the result.
    column_count: usize,
    /// The offset in the whole result of the first row that is stored. Earlier rows are skipped.
    pub first_stored_row: u64,
    /// The JSON of all the stored rows, each followed by a comma.
    rows_json: Vec<u8>,
    /// For each stored row, where its JSON ends and what else is known of it.
    stored_rows: Vec<StoredRow>,
    /// The hash of all the result's rows before the first stored one.
    digest_of_skipped_rows: u64,
    /// The running hash of the result's rows, up to the last one that was skipped or stored.
    hasher: DefaultHasher,
    /// The time since the Unix epoch that the query's SQL saw as the present.
    clock: Duration,
    /// The value of the first row, if it is a text or BLOB that may be the result's only cell.
    first_cell: Option<SoleCell>,
    /// How many rows the query has produced so far, whether they were stored or not.
    pub fetched_row_count: u64,
    /// Whether the query has produced its last row.
    pub reached_end: bool,
}

/// What a `RowBuffer` records about one stored row, besides the row's JSON.
#[derive(Clone)]
struct StoredRow {
    /// The position in the buffer's JSON just after this row and its comma.
    json_end: usize,
    /// What the agent must be warned of if this row is sent.
    cell_warnings: CellWarnings,
    /// The hash of all the result's rows, up to and including this one.
    row_digest: u64,
}

/// A text or BLOB that is the only cell of a result. Such a cell may fill the whole reply, whereas
/// other cells are truncated at `limits.max_cell_bytes`.
#[derive(Clone)]
pub struct SoleCell {
    /// The value's first bytes: more than any reply can hold, or else all of them.
    leading_bytes: Vec<u8>,
    /// The length of the whole value, in bytes.
    total_bytes: usize,
    /// Whether the value is a text. Otherwise it is a BLOB.
    is_text: bool,
}

// Filling the buffer.
impl RowBuffer {
    /// Makes an empty buffer for a result's rows from the offset `first_stored_row` on.
    pub fn new(column_names: &[&str], first_stored_row: u64, clock: Duration) -> Self {
        let hasher = DefaultHasher::new();
        Self {
            column_names_json: to_json(&column_names),
            column_count: column_names.len(),
            first_stored_row,
            rows_json: Vec::new(),
            stored_rows: Vec::new(),
            digest_of_skipped_rows: hasher.finish(),
            hasher,
            clock,
            first_cell: None,
            fetched_row_count: 0,
            reached_end: false,
        }
    }

    /// Adds a row that comes before the requested page to the result's hash, without storing it.
    pub fn hash_skipped_row(&mut self, row: &Row) {
        self.digest_of_skipped_rows = self.add_row_to_hash(row);
    }

    /// Encodes a row as JSON and stores it, truncating long values as the policy's limits say.
    pub fn store_row(&mut self, row: &Row, policy: &Policy) -> rusqlite::Result<()> {
        let limits = &policy.limits;
        let mut cell_warnings = CellWarnings::default();
        // An earlier row that failed halfway may have left some of its JSON behind.
        self.rows_json.truncate(self.json_start_of_row(self.stored_row_count()));
        for column in 0..self.column_count {
            self.rows_json.push(if column == 0 { b'[' } else { b',' });
            let value = row.get_ref(column)?;
            let cell = value_to_cell(value, limits.max_cell_bytes, &mut cell_warnings);
            write_json(&mut self.rows_json, &cell);
        }
        self.rows_json.extend_from_slice(b"],");
        let digest = self.add_row_to_hash(row);
        self.stored_rows.push(StoredRow {
            json_end: self.rows_json.len(),
            cell_warnings,
            row_digest: digest,
        });

        let is_first_row = self.first_stored_row == 0 && self.stored_row_count() == 1;
        if is_first_row && self.column_count == 1 {
            self.first_cell = SoleCell::from_value(row.get_ref(0)?, limits.max_reply_bytes);
        }
        Ok(())
    }

    /// Adds a row's values to the running hash of the result, and returns the hash so far. Each
    /// value is preceded by a number for its type, so that a text and a BLOB never hash alike.
    fn add_row_to_hash(&mut self, row: &Row) -> u64 {
        for column in 0..self.column_count {
            match row.get_ref_unwrap(column) {
                ValueRef::Null => self.hasher.write_u8(0),
                ValueRef::Integer(integer) => (1_u8, integer).hash(&mut self.hasher),
                ValueRef::Real(real) => (2_u8, real.to_bits()).hash(&mut self.hasher),
                ValueRef::Text(bytes) => (3_u8, bytes).hash(&mut self.hasher),
                ValueRef::Blob(bytes) => (4_u8, bytes).hash(&mut self.hasher),
            }
        }
        self.hasher.finish()
    }
}

// Reading the buffer.
impl RowBuffer {
    /// The number of rows whose JSON is stored in this buffer.
    pub fn stored_row_count(&self) -> usize {
        self.stored_rows.len()
    }

    /// The length of the JSON of all the stored rows, in bytes.
    pub fn stored_bytes(&self) -> usize {
        self.rows_json.len()
    }

    /// Whether the result has no row, or a single row with nothing but zeros and NULLs.
    pub fn seems_to_have_found_nothing(&self) -> bool {
        const BYTES_OF_ZEROS_AND_NULLS: &[u8] = b"[],0.nul";
        self.fetched_row_count <= 1
            && self.rows_json.iter().all(|byte| BYTES_OF_ZEROS_AND_NULLS.contains(byte))
    }

    /// Whether a stored row may have a NULL. A text with the word `null` in it also counts.
    pub fn may_have_null(&self) -> bool {
        self.rows_json.windows(b"null".len()).any(|word| word == b"null")
    }

    /// Parses the first stored rows, so that the checks can compare another result with them.
    pub fn first_rows_as_values(&self) -> Option<FetchedRows> {
        let count = self.stored_row_count().min(MAX_COMPARED_ROWS);
        let with_last_comma = &self.rows_json[..self.json_start_of_row(count)];
        let json = [b"[", with_last_comma.strip_suffix(b",").unwrap_or_default(), b"]"].concat();
        let is_whole_result = self.reached_end && self.fetched_row_count == count as u64;
        Some(FetchedRows { rows: serde_json::from_slice(&json).ok()?, is_whole_result })
    }

    /// Whether these stored rows give the requested page just as a new run of the query would. A
    /// first page never comes from stored rows, since only a run checks the query for mistakes.
    pub fn can_serve_page(&self, page: RequestedPage) -> bool {
        page.offset > 0
            && self.has_all_rows_of_page(page)
            && (self.reached_end || !page.needs_total)
            && self.agrees_with_previous_page(page)
    }

    /// Whether every row of the requested page is stored, and it is known whether more rows follow.
    fn has_all_rows_of_page(&self, page: RequestedPage) -> bool {
        if page.offset < self.first_stored_row {
            return false;
        }
        let page_end = page.offset.saturating_add(page.limit as u64);
        let stored_end = self.first_stored_row + self.stored_row_count() as u64;
        if self.reached_end {
            page_end <= stored_end || stored_end >= self.fetched_row_count
        } else {
            page_end <= stored_end && page_end < self.fetched_row_count
        }
    }

    /// Whether the rows before the requested page are the ones that earlier pages sent. That is
    /// assumed if the front remembers no earlier page. The page must not start before the buffer.
    pub fn agrees_with_previous_page(&self, page: RequestedPage) -> bool {
        let Some(previous) = page.previous_page_end else { return true };
        if self.fetched_row_count < previous.offset {
            return false;
        }
        let stored_rows_before = (previous.offset - self.first_stored_row) as usize;
        let digest = match stored_rows_before {
            0 => Some(self.digest_of_skipped_rows),
            count => self.stored_rows.get(count - 1).map(|row| row.row_digest),
        };
        digest == Some(previous.digest)
    }

    /// What the front must remember of a page whose last row is the stored row at `index`, so that
    /// the next page can be checked against it.
    pub fn page_end_after_row(&self, index: usize) -> PageEnd {
        PageEnd {
            offset: self.first_stored_row + index as u64 + 1,
            digest: self.stored_rows[index].row_digest,
            first_page_time: self.clock,
        }
    }

    /// The result's only cell, if the whole result is one text or one BLOB.
    pub fn sole_cell(&self) -> Option<&SoleCell> {
        if self.reached_end && self.fetched_row_count == 1 {
            self.first_cell.as_ref()
        } else {
            None
        }
    }

    /// The JSON of a range of stored rows, separated by commas.
    pub fn json_of_rows(&self, rows: Range<usize>) -> &str {
        let bytes = self.json_start_of_row(rows.start)..self.json_start_of_row(rows.end);
        str::from_utf8(&self.rows_json[bytes]).expect("JSON is UTF-8").trim_end_matches(',')
    }

    /// What the agent must be warned of if a range of stored rows is sent.
    pub fn warnings_of_rows(&self, rows: Range<usize>) -> CellWarnings {
        let mut warnings = CellWarnings::default();
        for row in &self.stored_rows[rows] {
            warnings.merge(row.cell_warnings);
        }
        warnings
    }

    /// How many of a range of stored rows, counted from its start, have JSON of at most `max_bytes`
    /// in all.
    pub fn count_rows_within_bytes(&self, rows: Range<usize>, max_bytes: usize) -> usize {
        let json_start = self.json_start_of_row(rows.start);
        self.stored_rows[rows].partition_point(|row| row.json_end - json_start <= max_bytes)
    }

    /// The position in the buffer's JSON at which the stored row with this index starts.
    fn json_start_of_row(&self, index: usize) -> usize {
        if index == 0 { 0 } else { self.stored_rows[index - 1].json_end }
    }
}

impl SoleCell {
    /// Copies as much of a text or BLOB as a reply could show. Returns `None` for any other value.
    fn from_value(value: ValueRef, max_reply_bytes: usize) -> Option<Self> {
        let (ValueRef::Text(bytes) | ValueRef::Blob(bytes)) = value else { return None };
        Some(Self {
            leading_bytes: bytes[..bytes.len().min(max_reply_bytes + 1)].to_vec(),
            total_bytes: bytes.len(),
            is_text: matches!(value, ValueRef::Text(_)),
        })
    }

    /// Converts this value to a JSON cell that shows at most `max_bytes` of it, and that gives the
    /// length of the whole value.
    pub fn to_truncated_cell(
        &self,
        max_bytes: usize,
        warnings: &mut CellWarnings,
    ) -> ResultCell<'_> {
        let value = if self.is_text {
            ValueRef::Text(&self.leading_bytes)
        } else {
            ValueRef::Blob(&self.leading_bytes)
        };
        let mut cell = value_to_cell(value, max_bytes, warnings);
        if let ResultCell::TruncatedText { bytes, .. } | ResultCell::Blob { bytes, .. } = &mut cell
        {
            *bytes = self.total_bytes;
        }
        cell
    }
}
