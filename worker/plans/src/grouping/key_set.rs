//! A set of byte strings, each of which has the number of its arrival.

use std::hash::{BuildHasher, Hasher};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A set of keys that are numbered from 0. All keys lie in one buffer, so that none needs an
/// allocation of its own.
#[derive(Default)]
pub struct KeySet {
    numbers: HashTable<u32>,
    bytes: Vec<u8>,
    /// Where each key ends in `bytes`.
    ends: Vec<usize>,
}

impl KeySet {
    /// Adds `key` unless it is there. Returns its number, and whether it is new.
    pub fn insert(&mut self, key: &[u8]) -> (usize, bool) {
        let hash = hash_of(key);
        let Self { numbers, bytes, ends } = self;
        if let Some(&number) = numbers.find(hash, |&number| key_at(bytes, ends, number) == key) {
            return (number as usize, false);
        }
        let number = ends.len();
        bytes.extend_from_slice(key);
        ends.push(bytes.len());
        numbers.insert_unique(hash, number as u32, |&number| hash_of(key_at(bytes, ends, number)));
        (number, true)
    }

    /// Returns the numbers of all keys, in the order of the keys' bytes.
    pub fn numbers_in_key_order(&self) -> Vec<u32> {
        let key = |number| key_at(&self.bytes, &self.ends, number);
        // Most comparisons are settled by the keys' first bytes, with no visit to the buffer.
        let mut entries: Vec<([u64; 2], u32)> = Vec::with_capacity(self.ends.len());
        for number in 0..self.ends.len() as u32 {
            let mut start = [0; 16];
            let length = key(number).len().min(start.len());
            start[..length].copy_from_slice(&key(number)[..length]);
            let start = u128::from_be_bytes(start);
            entries.push(([(start >> 64) as u64, start as u64], number));
        }
        entries.sort_unstable_by(|one, other| {
            one.0.cmp(&other.0).then_with(|| key(one.1).cmp(key(other.1)))
        });
        entries.into_iter().map(|(_, number)| number).collect()
    }
}

fn key_at<'a>(bytes: &'a [u8], ends: &[usize], number: u32) -> &'a [u8] {
    let number = number as usize;
    let start = if number == 0 { 0 } else { ends[number - 1] };
    &bytes[start..ends[number]]
}

fn hash_of(key: &[u8]) -> u64 {
    let mut hasher = FxBuildHasher.build_hasher();
    hasher.write(key);
    hasher.finish()
}
