//! A hash table from the values of some equalities to the rows that may have them. If the index has
//! bounds too, an `IntervalTree` picks among those rows.

use std::{
    hash::{BuildHasher, Hasher},
    ops::Range,
};

use rusqlite::types::ValueRef;
use rustc_hash::{FxBuildHasher, FxHashSet};
use shop_sql_sqlite::connection::{RawValue, RowSink, TemporaryRows};

use super::{
    intervals::{BYTES_PER_INTERVAL, IntervalLayout, IntervalTree},
    keys::{Key, split_off_bounds},
};
use crate::row_store::RowStore;

/// About how much memory an index takes for each row, beside the row's values.
pub const BYTES_PER_ENTRY: usize = size_of::<Entry>() + 2;
/// About how many entries share a bucket.
const ENTRIES_PER_BUCKET: usize = 4;

/// How many equalities and bounds an index has, and how each of them treats NULL.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KeyLayout {
    /// For each equality, whether NULL matches NULL, as it does under `IS`.
    null_matches: Vec<bool>,
    /// How the rows' sides of the two bounds are stored, if the index has bounds.
    interval: Option<IntervalLayout>,
}

impl KeyLayout {
    /// Returns the layout for an index that has these keys.
    pub fn of(keys: &[Key]) -> Self {
        let (equalities, bounds) = split_off_bounds(keys);
        Self {
            null_matches: equalities.iter().map(|key| key.null_matches).collect(),
            interval: bounds.map(IntervalLayout::of),
        }
    }

    /// Splits values into those for the equalities, those for the bounds, and the rest.
    fn split<'a, T>(&self, values: &'a [T]) -> [&'a [T]; 3] {
        let (equalities, rest) = values.split_at(self.null_matches.len());
        let (bounds, rest) = rest.split_at(if self.interval.is_some() { 2 } else { 0 });
        [equalities, bounds, rest]
    }

    /// Returns how many values a stored row has for its interval: none, one or two. They come before
    /// the row's rowid or copied columns.
    fn stored_bound_count(&self) -> usize {
        self.interval.map_or(0, IntervalLayout::value_count)
    }
}

/// An index. It is filled with rows that have the keys' values, then the columns to keep, and then
/// any other values, which it ignores.
pub struct PrivateIndex {
    layout: KeyLayout,
    column_count: usize,
    /// The only hashes that will be looked up, if they are known. No other row is kept.
    wanted_hashes: Option<FxHashSet<u32>>,
    rows: RowStore,
    /// One entry for each row. Once all rows have come, they are sorted.
    entries: Vec<Entry>,
    /// For each range of hashes, where its entries start. One more number is where the last ones end.
    bucket_starts: Vec<u32>,
    /// The tree over the entries' rows, if the index has bounds and all rows have come.
    intervals: Option<IntervalTree>,
    max_bytes: usize,
}

/// The hash of a row's keys in the high half, and the row's position in the low half. Sorting entries
/// therefore keeps the rows with one hash in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(u64);

impl Entry {
    fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn row(self) -> u32 {
        self.0 as u32
    }
}

impl PrivateIndex {
    /// Makes an empty index that will refuse to grow beyond `max_bytes`.
    pub fn new(
        layout: KeyLayout,
        column_count: usize,
        wanted: Option<WantedHashes>,
        max_bytes: usize,
    ) -> Self {
        Self {
            layout,
            column_count,
            wanted_hashes: wanted.map(|wanted| wanted.hashes),
            rows: RowStore::default(),
            entries: Vec::new(),
            bucket_starts: vec![0, 0],
            intervals: None,
            max_bytes,
        }
    }

    /// Sorts the entries into their buckets, after the last row.
    pub fn finish(mut self) -> Self {
        self.rows.bytes.shrink_to_fit();
        self.entries.shrink_to_fit();
        self.entries.sort_unstable();
        self.bucket_starts = vec![0; self.entries.len() / ENTRIES_PER_BUCKET + 2];
        for entry in &self.entries {
            let bucket = self.bucket_of(entry.hash());
            self.bucket_starts[bucket + 1] += 1;
        }
        for bucket in 1..self.bucket_starts.len() {
            self.bucket_starts[bucket] += self.bucket_starts[bucket - 1];
        }
        if let Some(interval) = self.layout.interval {
            let groups = self.entries.chunk_by(|one, next| one.hash() == next.hash());
            let rows_of_groups = groups.map(|group| group.iter().map(|entry| entry.row()));
            self.intervals = Some(IntervalTree::new(interval, &self.rows, rows_of_groups));
        }
        self
    }

    /// Returns the positions of the entries that have a hash.
    fn entries_with(&self, hash: u32) -> Range<usize> {
        let bucket = self.bucket_of(hash);
        let bucket_start = self.bucket_starts[bucket] as usize;
        // A bucket is long if one of its hashes is common, so the wanted entries are searched for.
        let in_bucket = &self.entries[bucket_start..self.bucket_starts[bucket + 1] as usize];
        let start = in_bucket.partition_point(|entry| entry.hash() < hash);
        let end = in_bucket.partition_point(|entry| entry.hash() <= hash);
        bucket_start + start..bucket_start + end
    }

    /// Returns the number of a hash's bucket, which grows with the hash.
    fn bucket_of(&self, hash: u32) -> usize {
        let bucket_count = self.bucket_starts.len() as u64 - 1;
        ((u64::from(hash) * bucket_count) >> 32) as usize
    }

    /// Returns about how much memory the index takes.
    pub fn bytes(&self) -> usize {
        let bytes_of_interval = if self.layout.interval.is_some() { BYTES_PER_INTERVAL } else { 0 };
        self.rows.bytes.len() + self.entries.len() * (BYTES_PER_ENTRY + bytes_of_interval)
    }

    fn is_wanted(&self, hash: u32) -> bool {
        self.wanted_hashes.as_ref().is_none_or(|wanted| wanted.contains(&hash))
    }
}

impl RowSink for PrivateIndex {
    fn take_row(&mut self, values: &[RawValue]) -> Option<()> {
        let [equalities, bounds, columns] = self.layout.split(values);
        let hash = hash_of_raw_values(equalities)?;
        if !self.is_wanted(hash) {
            return Some(());
        }
        self.entries.push(Entry(u64::from(hash) << 32 | u64::from(self.rows.next_position()?)));
        for value in &bounds[..self.layout.stored_bound_count()] {
            self.rows.push(value.read().ok()?);
        }
        for value in &columns[..self.column_count] {
            // A copy would lose the mark that a value is JSON.
            if value.has_subtype() {
                return None;
            }
            self.rows.push(value.read().ok()?);
        }
        (self.bytes() <= self.max_bytes).then_some(())
    }
}

impl TemporaryRows for PrivateIndex {
    /// Without arguments the index gives every row, which a `RIGHT JOIN` needs. It fails if it is
    /// asked for rows that it has not kept.
    fn select_rows(&self, arguments: &[ValueRef], rows: &mut Vec<u32>) -> Option<()> {
        if arguments.is_empty() {
            rows.extend(self.entries.iter().map(|entry| entry.row()));
            rows.sort_unstable();
            return self.wanted_hashes.is_none().then_some(());
        }
        let [equalities, bounds, _] = self.layout.split(arguments);
        let mut hash = 0;
        for (&value, &null_matches) in equalities.iter().zip(&self.layout.null_matches) {
            if value == ValueRef::Null && !null_matches {
                return Some(());
            }
            hash = hash_after(hash, value);
        }
        let positions = self.entries_with(hash);
        match &self.intervals {
            Some(intervals) => {
                intervals.find(&self.rows, positions, bounds.try_into().ok()?, rows);
                rows.sort_unstable();
            }
            None => rows.extend(self.entries[positions].iter().map(|entry| entry.row())),
        }
        self.is_wanted(hash).then_some(())
    }

    fn read_value(&self, row: u32, column: usize, take: &mut dyn FnMut(ValueRef)) {
        take(self.rows.value(row, self.layout.stored_bound_count() + column));
    }
}

/// The hashes that will be looked up in an index. It is filled with rows of the keys' outer values.
#[derive(Default)]
pub struct WantedHashes {
    hashes: FxHashSet<u32>,
}

impl RowSink for WantedHashes {
    fn take_row(&mut self, values: &[RawValue]) -> Option<()> {
        self.hashes.insert(hash_of_raw_values(values)?);
        Some(())
    }
}

fn hash_of_raw_values(values: &[RawValue]) -> Option<u32> {
    let mut hash = 0;
    for value in values {
        hash = hash_after(hash, value.read().ok()?);
    }
    Some(hash)
}

/// Returns the hash of `value` after the values that had the hash `earlier`. It leaves out all that
/// some comparison ignores: a number's type, letter case, final spaces, and what follows a NUL.
#[inline]
fn hash_after(earlier: u32, value: ValueRef) -> u32 {
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write_u32(earlier);
    match value {
        ValueRef::Null => {}
        ValueRef::Integer(integer) => hasher.write(&(integer as f64).to_le_bytes()),
        // A text column compares infinity by its text, and that text does not look like a number.
        ValueRef::Real(f64::INFINITY) => hash_text(&mut hasher, b"Inf"),
        ValueRef::Real(f64::NEG_INFINITY) => hash_text(&mut hasher, b"-Inf"),
        // Adding zero turns -0.0 into 0.0.
        ValueRef::Real(real) => hasher.write(&(real + 0.0).to_le_bytes()),
        ValueRef::Blob(bytes) => hasher.write(bytes),
        ValueRef::Text(text) => hash_text(&mut hasher, text),
    }
    hasher.finish() as u32
}

/// Hashes a text up to its first NUL, without its final spaces and its letter case.
fn hash_text(hasher: &mut impl Hasher, text: &[u8]) {
    let before_nul = text.split(|&byte| byte == 0).next().unwrap_or_default();
    for chunk in before_nul.trim_ascii_end().chunks(32) {
        let mut buffer = [0; 32];
        let in_lower_case = &mut buffer[..chunk.len()];
        in_lower_case.copy_from_slice(chunk);
        in_lower_case.make_ascii_lowercase();
        hasher.write(in_lower_case);
    }
}
