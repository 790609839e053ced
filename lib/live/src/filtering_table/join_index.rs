//! A filtering table's answer to a join on a column without an index. SQLite builds no automatic
//! index on a virtual table, so the filtering table keeps its visible rows in memory, sorted by a
//! hash of the joined columns.

use std::{
    hash::{DefaultHasher, Hasher},
    ops::Range,
};

use rusqlite::types::ValueRef;
use shop_sql_sqlite::connection::{CodeResult, RawValue, decode_values, encode_value};

/// A table's visible rows in memory, sorted by a hash of the columns that a query joins on.
#[derive(Default)]
pub struct JoinIndex {
    /// The values of all the rows, encoded one after the other.
    encoded_values: Vec<u8>,
    rows: Vec<JoinIndexRow>,
}

/// Where one row of a join index is. Rows sort by their hash, and then in the order in which they
/// were added.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct JoinIndexRow {
    /// The hash of the row's values in the joined columns.
    join_hash: u32,
    /// The offset in the index's encoded values at which this row's values start.
    values_offset: u32,
}

impl JoinIndex {
    /// Starts a new row, whose joined columns have this hash. Its values follow through
    /// `push_value`.
    pub fn start_row(&mut self, join_hash: u32) {
        let values_offset = self.encoded_values.len() as u32;
        self.rows.push(JoinIndexRow { join_hash, values_offset });
    }

    /// Adds the next value of the row that was started last.
    pub fn push_value(&mut self, value: ValueRef) {
        encode_value(value, &mut self.encoded_values);
    }

    /// The memory that the index holds, in bytes. The caller must give the index up before this
    /// passes 4 GiB.
    pub fn size_in_bytes(&self) -> usize {
        self.encoded_values.len() + size_of_val(&self.rows[..])
    }

    /// Sorts the rows by their hash, once all are added. Rows with one hash stay in the order in
    /// which they came.
    pub fn sort_rows(&mut self) {
        self.rows.sort_unstable();
    }

    /// The positions of the rows that have this hash. These rows may match the join, and SQLite
    /// checks which do.
    pub fn rows_with_hash(&self, join_hash: u32) -> Range<usize> {
        let start = self.rows.partition_point(|row| row.join_hash < join_hash);
        let end = self.rows.partition_point(|row| row.join_hash <= join_hash);
        start..end
    }

    /// The value at `position` in the row at the position `row`.
    pub fn row_value(&self, row: usize, position: usize) -> ValueRef<'_> {
        let offset = self.rows[row].values_offset as usize;
        decode_values(&self.encoded_values[offset..]).nth(position).unwrap_or(ValueRef::Null)
    }
}

/// Hashes the values of a row's joined columns. Two lists of values get the same hash if they could
/// be equal under any affinity and any built-in collation.
pub fn hash_join_values<'a>(values: impl Iterator<Item = RawValue<'a>>) -> CodeResult<u32> {
    let mut hasher = DefaultHasher::new();
    for value in values {
        match value.read()? {
            ValueRef::Null => {}
            ValueRef::Integer(_) | ValueRef::Real(_) => hash_number(value.as_real(), &mut hasher),
            ValueRef::Blob(bytes) => hasher.write(bytes),
            ValueRef::Text(bytes) => {
                let text = trimmed_up_to_nul(bytes);
                match str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok()) {
                    // SQLite spells infinity as a word, and reads that word as zero.
                    Some(number) if number.is_infinite() => hash_number(number, &mut hasher),
                    Some(_) => hash_number(value.as_real(), &mut hasher),
                    None => hasher.write(&text.to_ascii_lowercase()),
                }
            }
        }
    }
    Ok(hasher.finish() as u32)
}

/// Adds a number to a hash, in such a way that -0.0 and 0.0 hash alike.
fn hash_number(number: f64, hasher: &mut DefaultHasher) {
    // Adding zero turns -0.0 into 0.0.
    hasher.write_u64((number + 0.0).to_bits());
}

/// The part of `text` before its first NUL, without the white space around it. Some comparisons
/// ignore the rest.
fn trimmed_up_to_nul(text: &[u8]) -> &[u8] {
    let mut text = text.split(|&byte| byte == 0).next().unwrap_or_default();
    while let [b' ' | b'\t'..=b'\r', rest @ ..] | [rest @ .., b' ' | b'\t'..=b'\r'] = text {
        text = rest;
    }
    text
}
