//! A short summary of a column's real values, by which keys and copies are recognised.

use std::{
    collections::HashSet,
    hash::{BuildHasherDefault, DefaultHasher, Hash, Hasher},
};

use rusqlite::types::ValueRef;

use super::randomness::{is_short_random_string, looks_random};

/// How many bytes at the start of a value are looked at.
const BYTES_READ_PER_VALUE: usize = 1 << 10;
/// The fewest bytes in a value that two unrelated columns are unlikely to share. This leaves out
/// flags, years and small integers.
const MIN_TELLING_BYTES: usize = 5;
/// The fewest different values with which a column whose values repeat is no list of categories.
const MIN_VALUES_BEYOND_CATEGORIES: usize = 25;

/// What a sample says of one column. NULL and empty values are not counted.
#[derive(Default)]
pub struct ValueProfile {
    /// How many values were sampled.
    value_count: usize,
    /// How many values are numbers.
    number_count: usize,
    /// How many values look random, or are bytes that are no text.
    random_count: usize,
    /// How many values are short strings that look random.
    short_random_count: usize,
    /// Each different value, in the order in which they were met.
    pub fingerprints: Vec<ValueFingerprint>,
    /// The hashes in `fingerprints`.
    seen_hashes: HashSet<u64, BuildHasherDefault<AlreadyHashed>>,
}

/// The hasher for a set of numbers that are hashes themselves, and so need no more hashing.
#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn write(&mut self, _bytes: &[u8]) {
        unreachable!("a u64 is hashed by write_u64");
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Stands for one value, without holding it.
#[derive(Clone, Copy)]
pub struct ValueFingerprint {
    /// The hash of the value as text, so that `12345` and `'12345'` are equal.
    pub hash: u64,
    /// How much it says that two columns share the value: its bytes, twice if it looks random.
    pub weight: usize,
}

impl ValueProfile {
    /// Adds one sampled value.
    pub fn add_value(&mut self, value: ValueRef) {
        let number_text;
        let bytes = match value {
            ValueRef::Null | ValueRef::Text([]) | ValueRef::Blob([]) => return,
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes,
            ValueRef::Integer(integer) => {
                number_text = integer.to_string();
                number_text.as_bytes()
            }
            ValueRef::Real(real) => {
                number_text = real.to_string();
                number_text.as_bytes()
            }
        };
        let start = &bytes[..bytes.len().min(BYTES_READ_PER_VALUE)];
        let text = str::from_utf8(start);
        let is_short_random = text.is_ok_and(is_short_random_string);
        let is_random = is_short_random || text.is_err() || text.is_ok_and(looks_random);
        self.value_count += 1;
        self.number_count += usize::from(matches!(value, ValueRef::Integer(_) | ValueRef::Real(_)));
        self.random_count += usize::from(is_random);
        self.short_random_count += usize::from(is_short_random);

        let mut hasher = DefaultHasher::new();
        (start, bytes.len()).hash(&mut hasher);
        let hash = hasher.finish();
        let weight = match start.len() {
            ..MIN_TELLING_BYTES => 0,
            length if is_random => 2 * length,
            length => length,
        };
        let is_new = self.seen_hashes.insert(hash);
        if is_new {
            self.fingerprints.push(ValueFingerprint { hash, weight });
        }
    }

    /// Frees the memory that only `add_value` needs. No value may be added afterwards.
    pub fn finish(&mut self) {
        self.seen_hashes = HashSet::default();
        self.fingerprints.shrink_to_fit();
    }

    /// Whether the column has values, and all are numbers.
    pub fn holds_only_numbers(&self) -> bool {
        self.value_count > 0 && self.number_count == self.value_count
    }

    /// Whether the column has values, and fewer than a tenth of them look random.
    pub fn holds_plain_values(&self) -> bool {
        self.random_count * 10 < self.value_count
    }

    /// Whether a third of the values are short random strings, and most values are different.
    pub fn holds_short_random_strings(&self) -> bool {
        self.short_random_count * 3 >= self.value_count
            && self.fingerprints.len() * 2 > self.value_count
    }

    /// Whether the column repeats a few values, as a status or a country does.
    pub fn holds_categories(&self) -> bool {
        let different = self.fingerprints.len();
        different < MIN_VALUES_BEYOND_CATEGORIES && different * 2 <= self.value_count
    }
}
