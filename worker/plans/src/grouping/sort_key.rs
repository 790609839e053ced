//! Encodes a value as bytes that are equal, and sort, exactly as SQLite compares the value.
//!
//! No encoding is the start of another, so the encodings of several values can follow each other.

use rusqlite::types::ValueRef;

use crate::draft::Collation;

/// The first byte of each type's encoding, in the order in which SQLite sorts the types.
const NULL_TAG: u8 = 0;
const NUMBER_TAG: u8 = 1;
const TEXT_TAG: u8 = 2;
const BLOB_TAG: u8 = 3;

/// Appends the encoding of `value` to `key`. Fails for a text that holds a NUL under `NOCASE`, which
/// SQLite compares only up to there.
#[inline]
pub fn append_sort_key(key: &mut Vec<u8>, value: ValueRef, collation: Collation) -> Option<()> {
    match value {
        ValueRef::Null => key.push(NULL_TAG),
        ValueRef::Integer(small) if small.unsigned_abs() <= 1 << 53 => {
            append_number(key, small as f64, 0)
        }
        ValueRef::Integer(integer) => {
            let nearest = integer as f64;
            append_number(key, nearest, (i128::from(integer) - nearest as i128) as i16);
        }
        ValueRef::Real(real) => append_number(key, real, 0),
        ValueRef::Blob(bytes) => append_bytes(key, BLOB_TAG, bytes),
        ValueRef::Text(text) => match collation {
            Collation::Binary => append_bytes(key, TEXT_TAG, text),
            Collation::RTrim => {
                let length = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
                append_bytes(key, TEXT_TAG, &text[..length]);
            }
            Collation::NoCase if text.contains(&0) => return None,
            Collation::NoCase => {
                let start = key.len();
                append_bytes(key, TEXT_TAG, text);
                key[start..].make_ascii_lowercase();
            }
        },
    }
    Some(())
}

/// Appends a number as the nearest floating-point number, and then how far it is from that. So 1
/// and 1.0 are equal, and integers beyond 2^53 stay apart.
fn append_number(key: &mut Vec<u8>, nearest: f64, remainder: i16) {
    const SIGN_BIT: u64 = 1 << 63;
    // Adding zero turns -0.0 into 0.0.
    let bits = (nearest + 0.0).to_bits();
    let ordered_bits = if bits & SIGN_BIT == 0 { bits | SIGN_BIT } else { !bits };
    let mut encoding = [NUMBER_TAG; 11];
    encoding[1..9].copy_from_slice(&ordered_bits.to_be_bytes());
    encoding[9..].copy_from_slice(&(remainder.cast_unsigned() ^ 0x8000).to_be_bytes());
    key.extend_from_slice(&encoding);
}

/// Appends bytes with two zeros after them. A zero among them is followed by 255.
fn append_bytes(key: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    key.push(tag);
    if bytes.contains(&0) {
        for &byte in bytes {
            key.push(byte);
            if byte == 0 {
                key.push(u8::MAX);
            }
        }
    } else {
        key.extend_from_slice(bytes);
    }
    key.extend_from_slice(&[0, 0]);
}
