//! Reads the key of `pseudonym()`. The supervisor opened it, and never looks inside.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use nix::{sys::uio::pread, unistd::close};
use shop_sql_config::MIN_KEY_BYTES;
use shop_sql_sandbox::descriptors;

/// Closes the descriptor: its owner is the supervisor's code, to which this fork never returns.
pub fn read(key: Option<BorrowedFd>) -> io::Result<Option<Vec<u8>>> {
    let Some(key) = key else { return Ok(None) };
    let mut bytes = vec![0; descriptors::status(key)?.st_size as usize];
    if pread(key, &mut bytes, 0)? != bytes.len() || bytes.len() < MIN_KEY_BYTES {
        return Err(io::Error::other("the key has been cut short since the start"));
    }
    close(key.as_raw_fd())?;
    Ok(Some(bytes))
}
