//! Values as bytes, for rows that must outlive their statement.

use rusqlite::{Row, types::ValueRef};

/// Adds the first `width` values of a row.
pub fn encode_row(row: &Row, width: usize, out: &mut Vec<u8>) {
    (0..width).for_each(|at| encode(row.get_ref_unwrap(at), out));
}

/// Two values have the same bytes only if they have the same type and are exactly the same.
pub fn encode(value: ValueRef, out: &mut Vec<u8>) {
    let (tag, word, bytes): (u8, u64, &[u8]) = match value {
        ValueRef::Null => (0, 0, &[]),
        ValueRef::Integer(integer) => (1, integer as u64, &[]),
        ValueRef::Real(real) => (2, real.to_bits(), &[]),
        ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
        ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
    };
    // The word's leading zero bytes are left out.
    let width = 8 - word.leading_zeros() as usize / 8;
    out.push(tag << 4 | width as u8);
    out.extend_from_slice(&word.to_le_bytes()[..width]);
    out.extend_from_slice(bytes);
}

/// The values that `encode` has written.
pub fn decode(mut rest: &[u8]) -> impl Iterator<Item = ValueRef<'_>> {
    std::iter::from_fn(move || {
        let mut take = |length: usize| rest.split_off(..length);
        let header = take(1)?[0];
        let mut word = [0; 8];
        word[..usize::from(header & 15)].copy_from_slice(take(usize::from(header & 15))?);
        let word = u64::from_le_bytes(word);
        Some(match header >> 4 {
            0 => ValueRef::Null,
            1 => ValueRef::Integer(word as i64),
            2 => ValueRef::Real(f64::from_bits(word)),
            3 => ValueRef::Text(take(word as usize)?),
            _ => ValueRef::Blob(take(word as usize)?),
        })
    })
}
