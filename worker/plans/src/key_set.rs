//! A set of byte strings, each of which has the number of its arrival.

use std::hash::{BuildHasher, Hasher};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// How many of a key's bytes its entry holds. Most keys have no more, so finding one takes a single
/// visit to memory.
const HEAD_BYTES: usize = 16;
/// About how much memory a key takes in a `KeySet` and while it is sorted, beside its own bytes.
pub const KEY_OVERHEAD_BYTES: usize = 72;

/// A set of keys that are numbered from 0. No key may be the start of another.
#[derive(Default)]
pub struct KeySet {
    entries: HashTable<Entry>,
    /// What each key has beyond its head, one after the other.
    tails: Vec<u8>,
    /// Where each key's tail ends in `tails`.
    tail_ends: Vec<usize>,
}

/// What the hash table holds for one key.
#[derive(Clone, Copy, Default)]
struct Entry {
    /// The key's first bytes, filled up with zeros.
    head: [u8; HEAD_BYTES],
    number: u32,
    hash: u32,
}

impl KeySet {
    /// Returns the number of `key`, if the set has it.
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let (entry, tail) = entry_and_tail_of(key);
        self.find_entry(&entry, tail)
    }

    /// Adds `key` unless it is there. Returns its number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> (usize, bool) {
        let (mut entry, tail) = entry_and_tail_of(key);
        if let Some(number) = self.find_entry(&entry, tail) {
            return (number, false);
        }
        let number = self.tail_ends.len();
        self.tails.extend_from_slice(tail);
        self.tail_ends.push(self.tails.len());
        entry.number = number as u32;
        self.entries.insert_unique(widened(entry.hash), entry, |entry| widened(entry.hash));
        (number, true)
    }

    #[inline]
    fn find_entry(&self, wanted: &Entry, tail: &[u8]) -> Option<usize> {
        let is_equal = |entry: &Entry| {
            entry.head == wanted.head && (tail.is_empty() || self.tail(entry) == tail)
        };
        Some(self.entries.find(widened(wanted.hash), is_equal)?.number as usize)
    }

    fn tail(&self, entry: &Entry) -> &[u8] {
        let number = entry.number as usize;
        let start = if number == 0 { 0 } else { self.tail_ends[number - 1] };
        &self.tails[start..self.tail_ends[number]]
    }

    /// Returns the numbers of all keys, in the order of the keys' bytes.
    pub fn into_numbers_in_key_order(mut self) -> Vec<u32> {
        // Keys often arrive in order, and sorting them in that order then takes one pass.
        let mut entries = vec![Entry::default(); self.entries.len()];
        for entry in std::mem::take(&mut self.entries) {
            entries[entry.number as usize] = entry;
        }
        let head = |entry: &Entry| u128::from_be_bytes(entry.head);
        entries.sort_unstable_by(|one, other| {
            head(one).cmp(&head(other)).then_with(|| self.tail(one).cmp(self.tail(other)))
        });
        entries.iter().map(|entry| entry.number).collect()
    }
}

/// Returns an entry for `key` that has no number yet, and the bytes that do not fit in that entry.
#[inline]
fn entry_and_tail_of(key: &[u8]) -> (Entry, &[u8]) {
    let (start, tail) = key.split_at(key.len().min(HEAD_BYTES));
    let mut head = [0; HEAD_BYTES];
    head[..start.len()].copy_from_slice(start);
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write(key);
    (Entry { head, number: 0, hash: hasher.finish() as u32 }, tail)
}

/// Repeats a hash in both halves of 64 bits, since the table uses the highest bits and the lowest.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
