//! A gate's answer to a join on a column without an index. SQLite builds no automatic index on a
//! virtual table, so the gate keeps its visible rows, sorted by a hash of the joined columns.

use std::{
    hash::{DefaultHasher, Hasher},
    ops::Range,
};

use rusqlite::types::ValueRef;
use shop_sql_sqlite::connection::{Coded, RawValue, decode, encode};

#[derive(Default)]
pub struct Lookup {
    /// Every row's values, one after the other.
    values: Vec<u8>,
    /// Each row's hash, and where it starts in `values`.
    rows: Vec<(u32, u32)>,
}

impl Lookup {
    pub fn start_row(&mut self, hash: u32) {
        self.rows.push((hash, self.values.len() as u32));
    }

    /// It must be given up before this passes 4 GiB.
    pub fn bytes(&self) -> usize {
        self.values.len() + size_of_val(&self.rows[..])
    }

    pub fn add(&mut self, value: ValueRef) {
        encode(value, &mut self.values);
    }

    /// Rows with one hash stay in the order in which they came.
    pub fn finish(&mut self) {
        self.rows.sort_unstable();
    }

    /// The rows that may match. SQLite checks which do.
    pub fn find(&self, hash: u32) -> Range<usize> {
        self.rows.partition_point(|row| row.0 < hash)
            ..self.rows.partition_point(|row| row.0 <= hash)
    }

    pub fn value(&self, row: usize, slot: usize) -> ValueRef<'_> {
        decode(&self.values[self.rows[row].1 as usize..]).nth(slot).unwrap_or(ValueRef::Null)
    }
}

/// The same for any two lists of values that are equal under some affinity and built-in collation.
pub fn hash<'a>(values: impl Iterator<Item = RawValue<'a>>) -> Coded<u32> {
    let mut hasher = DefaultHasher::new();
    // Adding zero turns -0.0 into 0.0.
    let number = |real: f64| (real + 0.0).to_bits();
    for value in values {
        match value.read()? {
            ValueRef::Null => {}
            ValueRef::Integer(_) | ValueRef::Real(_) => hasher.write_u64(number(value.as_real())),
            ValueRef::Blob(bytes) => hasher.write(bytes),
            ValueRef::Text(bytes) => {
                let text = significant_part(bytes);
                match str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok()) {
                    // SQLite spells infinity as a word, and reads that word as zero.
                    Some(real) if real.is_infinite() => hasher.write_u64(number(real)),
                    Some(_) => hasher.write_u64(number(value.as_real())),
                    None => hasher.write(&text.to_ascii_lowercase()),
                }
            }
        }
    }
    Ok(hasher.finish() as u32)
}

/// Up to the first NUL, without the space around it.
fn significant_part(text: &[u8]) -> &[u8] {
    let mut text = text.split(|&byte| byte == 0).next().unwrap_or_default();
    while let [b' ' | b'\t'..=b'\r', rest @ ..] | [rest @ .., b' ' | b'\t'..=b'\r'] = text {
        text = rest;
    }
    text
}
