//! Encodes SQL values as bytes, for rows that must outlive their statement.
//!
//! A value is a header byte, a number of up to eight bytes, and for a text or a BLOB its content.
//! The header's high four bits give the type, and its low four bits the number's length. The number
//! is an integer's or a real's bits, or the content's length, in little-endian order.

use rusqlite::{Row, types::ValueRef};

/// The type tag of an encoded SQL value that is NULL.
const NULL_TAG: u8 = 0;
/// The type tag of an encoded SQL value that is an integer.
const INTEGER_TAG: u8 = 1;
/// The type tag of an encoded SQL value that is a floating-point number.
const REAL_TAG: u8 = 2;
/// The type tag of an encoded SQL value that is a text.
const TEXT_TAG: u8 = 3;
/// The type tag of an encoded SQL value that is a BLOB.
const BLOB_TAG: u8 = 4;
/// How far an encoded value's type tag is shifted to the left in its header byte.
const TAG_SHIFT: u8 = 4;
/// The bits of an encoded value's header byte that say how many bytes its number has.
const NUMBER_LENGTH_MASK: u8 = 0x0f;

/// Appends the encoded values of a row's first `width` columns to `out`.
pub fn encode_row(row: &Row, width: usize, out: &mut Vec<u8>) {
    for column in 0..width {
        encode_value(row.get_ref_unwrap(column), out);
    }
}

/// Appends a SQL value to `out` as bytes. Two values get the same bytes only if they have the same
/// type and are exactly equal.
pub fn encode_value(value: ValueRef, out: &mut Vec<u8>) {
    match value {
        ValueRef::Null => encode_header(NULL_TAG, 0, out),
        ValueRef::Integer(integer) => encode_header(INTEGER_TAG, integer as u64, out),
        ValueRef::Real(real) => encode_header(REAL_TAG, real.to_bits(), out),
        ValueRef::Text(bytes) => {
            encode_header(TEXT_TAG, bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        }
        ValueRef::Blob(bytes) => {
            encode_header(BLOB_TAG, bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        }
    }
}

/// Appends a value's header byte to `out`, and then `number` without its high zero bytes.
fn encode_header(tag: u8, number: u64, out: &mut Vec<u8>) {
    let length = 8 - number.leading_zeros() as usize / 8;
    out.push(tag << TAG_SHIFT | length as u8);
    out.extend_from_slice(&number.to_le_bytes()[..length]);
}

/// Reads back, in order, the SQL values that `encode_value` has written to these bytes.
pub fn decode_values(mut rest: &[u8]) -> impl Iterator<Item = ValueRef<'_>> {
    std::iter::from_fn(move || {
        let mut take = |length: usize| rest.split_off(..length);
        let header = take(1)?[0];
        let length = usize::from(header & NUMBER_LENGTH_MASK);
        let mut number = [0; 8];
        number[..length].copy_from_slice(take(length)?);
        let number = u64::from_le_bytes(number);
        Some(match header >> TAG_SHIFT {
            NULL_TAG => ValueRef::Null,
            INTEGER_TAG => ValueRef::Integer(number as i64),
            REAL_TAG => ValueRef::Real(f64::from_bits(number)),
            TEXT_TAG => ValueRef::Text(take(number as usize)?),
            _ => ValueRef::Blob(take(number as usize)?),
        })
    })
}
