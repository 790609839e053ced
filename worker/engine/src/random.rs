//! Random bytes that no other process of the server knows.
//!
//! The standard library's `RandomState` will not do for a secret key. It draws its seed once, and a
//! fork inherits that seed, so every worker would know a sealer's keys.
#![allow(unsafe_code)]

use std::io;

/// Fills `bytes` from the kernel's generator, which gives up to 256 bytes in one call.
pub fn fill(bytes: &mut [u8]) -> io::Result<()> {
    // SAFETY: the kernel writes at most `bytes.len()` bytes, all within `bytes`.
    let written = unsafe { libc::syscall(libc::SYS_getrandom, bytes.as_mut_ptr(), bytes.len(), 0) };
    if usize::try_from(written) == Ok(bytes.len()) { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A new secret key for a hash function.
pub fn key() -> io::Result<[u8; 16]> {
    let mut key = [0; 16];
    fill(&mut key)?;
    Ok(key)
}
