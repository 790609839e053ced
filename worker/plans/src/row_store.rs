//! Rows of SQL values, packed one after the other, since a plan may keep millions of short rows.

use rusqlite::types::ValueRef;

// The byte before each value, which says how the value is stored.
const NULL_TAG: u8 = 0;
const SMALL_INTEGER_TAG: u8 = 1;
const INTEGER_TAG: u8 = 2;
const REAL_TAG: u8 = 3;
const TEXT_TAG: u8 = 4;
const BLOB_TAG: u8 = 5;

/// About how much memory a value takes, beside the bytes of a text or a BLOB.
pub const BYTES_PER_VALUE: usize = 7;

/// Packed values. A row is known by the position of its first value. Two rows of the same length have
/// the same bytes only if no SQL could tell their values apart.
#[derive(Default)]
pub struct RowStore {
    pub bytes: Vec<u8>,
}

impl RowStore {
    /// Returns the position that the next value will have. Fails beyond 4 GiB.
    pub fn next_position(&self) -> Option<u32> {
        u32::try_from(self.bytes.len()).ok()
    }

    /// Adds a value after the last one.
    #[inline]
    pub fn push(&mut self, value: ValueRef) {
        match value {
            ValueRef::Null => self.bytes.push(NULL_TAG),
            ValueRef::Integer(integer) => match i32::try_from(integer) {
                Ok(small) => self.push_tagged(SMALL_INTEGER_TAG, small.to_le_bytes()),
                Err(_) => self.push_tagged(INTEGER_TAG, integer.to_le_bytes()),
            },
            ValueRef::Real(real) => self.push_tagged(REAL_TAG, real.to_le_bytes()),
            ValueRef::Text(text) => self.push_with_length(TEXT_TAG, text),
            ValueRef::Blob(blob) => self.push_with_length(BLOB_TAG, blob),
        }
    }

    fn push_tagged<const LENGTH: usize>(&mut self, tag: u8, bytes: [u8; LENGTH]) {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(&bytes);
    }

    fn push_with_length(&mut self, tag: u8, bytes: &[u8]) {
        // No value of SQLite's is longer than 2 GiB.
        self.push_tagged(tag, (bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes);
    }

    /// Returns the value in one column of the row at the position `row`.
    #[inline]
    pub fn value(&self, row: u32, column: usize) -> ValueRef<'_> {
        let mut rest = &self.bytes[row as usize..];
        for _ in 0..column {
            take_value(&mut rest);
        }
        take_value(&mut rest)
    }
}

/// Removes the first packed value from `bytes`, and returns it.
#[inline]
fn take_value<'a>(bytes: &mut &'a [u8]) -> ValueRef<'a> {
    let [tag] = take_array(bytes);
    match tag {
        NULL_TAG => ValueRef::Null,
        SMALL_INTEGER_TAG => ValueRef::Integer(i32::from_le_bytes(take_array(bytes)).into()),
        INTEGER_TAG => ValueRef::Integer(i64::from_le_bytes(take_array(bytes))),
        REAL_TAG => ValueRef::Real(f64::from_le_bytes(take_array(bytes))),
        _ => {
            let length = u32::from_le_bytes(take_array(bytes));
            let (content, rest) = bytes.split_at(length as usize);
            *bytes = rest;
            if tag == TEXT_TAG { ValueRef::Text(content) } else { ValueRef::Blob(content) }
        }
    }
}

/// Removes the first `LENGTH` bytes from `bytes`, and returns them.
fn take_array<const LENGTH: usize>(bytes: &mut &[u8]) -> [u8; LENGTH] {
    let (first, rest) = bytes.split_first_chunk().expect("values are stored whole");
    *bytes = rest;
    *first
}
