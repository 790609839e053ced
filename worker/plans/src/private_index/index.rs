//! A hash table from the values of some columns to the rowids of the rows that may have them.
//!
//! It finds every row that is equal under any built-in collation, and may find others. The query
//! keeps its own condition, so SQLite decides which of those rows really match.

use std::hash::{BuildHasher, Hasher};

use rusqlite::types::ValueRef;
use rustc_hash::FxBuildHasher;
use shop_sql_sqlite::connection::{RawValue, RowSink, TemporaryRows};

/// The number of an entry that does not exist.
const NO_ENTRY: u32 = u32::MAX;
/// The most memory that an index takes for each row.
pub const BYTES_PER_ROW: usize = size_of::<Entry>() + 2 * size_of::<u32>();

/// An index on one table. It takes rows of a rowid and then the indexed values. It is looked up with
/// two spellings of each value, and finds the rows that have either.
pub struct PrivateIndex {
    entries: Vec<Entry>,
    /// The number of the first entry of each bucket.
    buckets: Vec<u32>,
    max_entries: usize,
}

struct Entry {
    rowid: i64,
    hash: u32,
    /// The number of the next entry of the same bucket.
    next: u32,
}

impl PrivateIndex {
    pub fn new(max_bytes: usize) -> Self {
        let max_entries = (max_bytes / BYTES_PER_ROW).min(NO_ENTRY as usize);
        Self { entries: Vec::new(), buckets: vec![NO_ENTRY], max_entries }
    }

    /// Links the entries into their buckets, after the last row.
    pub fn finish(mut self) -> Self {
        self.entries.shrink_to_fit();
        self.buckets = vec![NO_ENTRY; self.entries.len().next_power_of_two()];
        let mask = self.buckets.len() - 1;
        for (number, entry) in self.entries.iter_mut().enumerate().rev() {
            let bucket = &mut self.buckets[entry.hash as usize & mask];
            entry.next = std::mem::replace(bucket, number as u32);
        }
        self
    }

    pub fn bytes(&self) -> usize {
        self.entries.len() * BYTES_PER_ROW
    }
}

impl RowSink for PrivateIndex {
    fn take_row(&mut self, row: &[RawValue]) -> Option<()> {
        let mut hash = 0;
        for value in &row[1..] {
            match value.read().ok()? {
                ValueRef::Null => return Some(()),
                value => hash = hash_after(hash, value),
            }
        }
        let rowid = row[0].read().ok()?.as_i64().ok()?;
        self.entries.push(Entry { rowid, hash, next: NO_ENTRY });
        (self.entries.len() < self.max_entries).then_some(())
    }
}

impl TemporaryRows for PrivateIndex {
    fn select_rows(&self, arguments: &[ValueRef], rows: &mut Vec<u32>) {
        if arguments.contains(&ValueRef::Null) {
            return;
        }
        let mut hashes = vec![0];
        for spellings in arguments.chunks(2) {
            hashes = hashes
                .iter()
                .flat_map(|&hash| spellings.iter().map(move |&value| hash_after(hash, value)))
                .collect();
            hashes.dedup();
        }
        for hash in hashes {
            let mut number = self.buckets[hash as usize & (self.buckets.len() - 1)];
            while number != NO_ENTRY {
                let entry = &self.entries[number as usize];
                if entry.hash == hash {
                    rows.push(number);
                }
                number = entry.next;
            }
        }
    }

    fn value(&self, entry: u32, _: usize) -> ValueRef<'_> {
        ValueRef::Integer(self.entries[entry as usize].rowid)
    }
}

/// Returns the hash of `value` after the values that had the hash `earlier`. It leaves out all that
/// some comparison ignores: a number's type, letter case, final spaces, and what follows a NUL.
fn hash_after(earlier: u32, value: ValueRef) -> u32 {
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write_u32(earlier);
    match value {
        ValueRef::Null => {}
        ValueRef::Integer(integer) => hasher.write(&(integer as f64).to_le_bytes()),
        // Adding zero turns -0.0 into 0.0.
        ValueRef::Real(real) => hasher.write(&(real + 0.0).to_le_bytes()),
        ValueRef::Blob(bytes) => hasher.write(bytes),
        ValueRef::Text(text) => {
            let before_nul = text.split(|&byte| byte == 0).next().unwrap_or_default();
            for byte in before_nul.trim_ascii_end() {
                hasher.write_u8(byte.to_ascii_lowercase());
            }
        }
    }
    hasher.finish() as u32
}
