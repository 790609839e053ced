//! `uncompress()`.

use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use rusqlite::{Connection, Result, types::ValueRef};

use super::arguments::{FLAGS, MAX_RESULT_BYTES, failure, too_long};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function("uncompress", 1, FLAGS, |call| match call.get_raw(0) {
        ValueRef::Null => Ok(None),
        ValueRef::Blob(bytes) | ValueRef::Text(bytes) if bytes.starts_with(GZIP_MAGIC) => {
            read_all(MultiGzDecoder::new(bytes)).map(Some)
        }
        ValueRef::Blob(bytes) | ValueRef::Text(bytes) => {
            read_all(ZlibDecoder::new(bytes)).map(Some)
        }
        ValueRef::Integer(_) | ValueRef::Real(_) => Err(not_compressed()),
    })
}

fn read_all(mut decoder: impl Read) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder
        .by_ref()
        .take(MAX_RESULT_BYTES as u64)
        .read_to_end(&mut plain)
        .map_err(|_| not_compressed())?;
    match decoder.read(&mut [0]).map_err(|_| not_compressed())? {
        0 => Ok(plain),
        _ => Err(too_long("uncompress")),
    }
}

fn not_compressed() -> rusqlite::Error {
    failure("input to uncompress() is not whole gzip or zlib data".into())
}
