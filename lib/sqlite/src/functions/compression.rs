//! The SQL function `uncompress()`, which unpacks gzip and zlib data.

use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use rusqlite::{Connection, Result, types::ValueRef};

use super::arguments::{MAX_RESULT_BYTES, PURE_FUNCTION_FLAGS, function_error, result_too_long};

/// The two bytes that gzip data starts with.
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Registers the SQL function `uncompress()` on a connection.
pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("uncompress", 1, PURE_FUNCTION_FLAGS, |call| match call.get_raw(0) {
        ValueRef::Null => Ok(None),
        ValueRef::Blob(bytes) | ValueRef::Text(bytes) if bytes.starts_with(GZIP_MAGIC) => {
            decompress_within_limit(MultiGzDecoder::new(bytes)).map(Some)
        }
        ValueRef::Blob(bytes) | ValueRef::Text(bytes) => {
            decompress_within_limit(ZlibDecoder::new(bytes)).map(Some)
        }
        ValueRef::Integer(_) | ValueRef::Real(_) => Err(not_compressed_error()),
    })
}

/// Reads all that a decoder gives. Fails if the data is invalid, or unpacks to more than
/// `MAX_RESULT_BYTES`.
fn decompress_within_limit(mut decoder: impl Read) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder
        .by_ref()
        .take(MAX_RESULT_BYTES as u64)
        .read_to_end(&mut plain)
        .map_err(|_| not_compressed_error())?;
    let bytes_past_limit = decoder.read(&mut [0]).map_err(|_| not_compressed_error())?;
    if bytes_past_limit > 0 {
        return Err(result_too_long("uncompress"));
    }
    Ok(plain)
}

/// The error for an argument of `uncompress()` that is not complete gzip or zlib data.
fn not_compressed_error() -> rusqlite::Error {
    function_error("input to uncompress() is not whole gzip or zlib data".into())
}
