//! Reads the secret key of the SQL function `pseudonym()`. The supervisor opens the key's file, and
//! never looks inside.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use nix::{sys::uio::pread, unistd::close};
use shop_sql_config::MIN_KEY_BYTES;
use shop_sql_sandbox::descriptors;

/// Reads the secret key of `pseudonym()` from its open file, if there is one, and closes the file.
///
/// Closing a borrowed descriptor is sound here: its owner is the supervisor's code, to which this
/// forked process never returns.
pub fn read_pseudonym_key(key_file: Option<BorrowedFd>) -> io::Result<Option<Vec<u8>>> {
    let Some(key_file) = key_file else { return Ok(None) };
    let mut key = vec![0; descriptors::fstat(key_file)?.st_size as usize];
    let bytes_read = pread(key_file, &mut key, 0)?;
    if bytes_read != key.len() || key.len() < MIN_KEY_BYTES {
        return Err(io::Error::other("the key has been cut short since the start"));
    }
    close(key_file.as_raw_fd())?;
    Ok(Some(key))
}
