//! The results of one subquery by its outer values, and the three tables through which SQL uses them.

use std::sync::{Arc, Mutex};

use rusqlite::types::ValueRef;
use shop_sql_sqlite::connection::{RawValue, RowSink, TemporaryRows};

use crate::{
    key_set::{KEY_OVERHEAD_BYTES, KeySet},
    row_store::RowStore,
};

/// The results so far. A result is a list of values, and a scalar subquery's list has one. Outer values
/// count as the same only if no SQL could tell them apart.
#[derive(Default)]
struct Cache {
    outer_values: KeySet,
    /// Where each key's result ends in `positions`, by the key's number.
    result_ends: Vec<usize>,
    /// The position in `values` of each value of the kept results, and then of the latest result.
    positions: Vec<u32>,
    values: RowStore,
    /// How many bytes of `values` belong to kept results.
    kept_length: usize,
    /// A buffer for the key that is being made.
    key: RowStore,
    /// How much more memory kept results may take.
    bytes_left: usize,
    /// How much memory the latest result may take.
    max_latest_bytes: usize,
}

impl Cache {
    /// Puts the key for these outer values into the buffer.
    fn make_key(&mut self, outer_values: &[ValueRef]) {
        self.key.bytes.clear();
        for &value in outer_values {
            self.key.push(value);
        }
    }

    /// Returns where the result with this number starts in `positions`.
    fn start_of_result(&self, number: usize) -> usize {
        number.checked_sub(1).map_or(0, |earlier| self.result_ends[earlier])
    }

    /// Returns whether the result for these outer values must be computed. If so, the latest result is
    /// emptied, so that `append` can fill it.
    fn begin_if_missing(&mut self, outer_values: &[ValueRef]) -> bool {
        self.make_key(outer_values);
        let is_missing = self.outer_values.find(&self.key.bytes).is_none();
        if is_missing {
            self.positions.truncate(self.start_of_result(self.result_ends.len()));
            self.values.bytes.truncate(self.kept_length);
        }
        is_missing
    }

    /// Adds a value to the latest result. Fails if that is already too large, which only a list can be.
    fn append(&mut self, value: ValueRef) -> Option<()> {
        if self.latest_bytes() > self.max_latest_bytes {
            return None;
        }
        self.positions.push(self.values.next_position()?);
        self.values.push(value);
        Some(())
    }

    /// Returns how much memory the latest result takes.
    fn latest_bytes(&self) -> usize {
        let value_count = self.positions.len() - self.start_of_result(self.result_ends.len());
        self.values.bytes.len() - self.kept_length + value_count * size_of::<u32>()
    }

    /// Returns the positions of the result for these outer values. If none is kept, that is the latest
    /// result, which is then kept if there is room.
    fn result(&mut self, outer_values: &[ValueRef]) -> &[u32] {
        self.make_key(outer_values);
        if let Some(number) = self.outer_values.find(&self.key.bytes) {
            return &self.positions[self.start_of_result(number)..self.result_ends[number]];
        }
        let latest = &self.positions[self.start_of_result(self.result_ends.len())..];
        let bytes = KEY_OVERHEAD_BYTES + self.key.bytes.len() + self.latest_bytes();
        if bytes <= self.bytes_left {
            self.outer_values.insert(&self.key.bytes);
            self.result_ends.push(self.positions.len());
            self.kept_length = self.values.bytes.len();
            self.bytes_left -= bytes;
        }
        latest
    }
}

/// One of a cache's three tables.
pub struct CacheTable {
    cache: Arc<Mutex<Cache>>,
    role: TableRole,
}

/// What one of a cache's tables does.
enum TableRole {
    /// It takes the outer values, and has a row if their result is missing.
    Missing,
    /// It takes one value of the missing result, and has no rows.
    Append,
    /// It takes the outer values, and has a row for each value of their result. It ignores one more
    /// argument, in which SQL fills a missing result first.
    Result,
}

/// Makes an empty cache of at most `max_bytes`. Returns its tables in the order of `TableRole`.
pub fn cache_tables(max_bytes: usize) -> [CacheTable; 3] {
    let max_latest_bytes = max_bytes / 4;
    let empty =
        Cache { bytes_left: max_bytes - max_latest_bytes, max_latest_bytes, ..Cache::default() };
    let cache = Arc::new(Mutex::new(empty));
    [TableRole::Missing, TableRole::Append, TableRole::Result]
        .map(|role| CacheTable { cache: Arc::clone(&cache), role })
}

impl TemporaryRows for CacheTable {
    fn select_rows(&self, arguments: &[ValueRef], rows: &mut Vec<u32>) -> Option<()> {
        let mut cache = self.cache.lock().ok()?;
        match self.role {
            TableRole::Missing => {
                let is_missing = cache.begin_if_missing(arguments);
                rows.extend(is_missing.then_some(0));
            }
            TableRole::Append => cache.append(*arguments.first()?)?,
            TableRole::Result => rows.extend(cache.result(arguments.split_last()?.1)),
        }
        Some(())
    }

    /// Only the table of results is ever asked for a value.
    fn read_value(&self, row: u32, _: usize, take: &mut dyn FnMut(ValueRef)) {
        take(self.cache.lock().expect("no use of the cache panics").values.value(row, 0));
    }
}

/// Counts how many rows of outer values a cache would answer.
#[derive(Default)]
pub struct HitCounter {
    pub rows: u64,
    pub hits: u64,
    seen: KeySet,
    key: RowStore,
}

impl RowSink for HitCounter {
    fn take_row(&mut self, values: &[RawValue]) -> Option<()> {
        self.key.bytes.clear();
        for value in values {
            self.key.push(value.read().ok()?);
        }
        let (_, is_new) = self.seen.insert(&self.key.bytes);
        self.rows += 1;
        self.hits += u64::from(!is_new);
        Some(())
    }
}
