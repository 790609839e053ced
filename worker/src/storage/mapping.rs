//! A read-only mapping of a file. Other programs write those bytes, so only SQLite, never Rust,
//! looks at them. If the file shrinks, a read raises SIGBUS and the front retries on a new worker.
#![allow(unsafe_code)]

use std::{ffi::c_void, fs::File, io, os::fd::AsRawFd, ptr};

pub struct Mapping {
    start: *mut c_void,
    length: usize,
}

impl Mapping {
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        // SAFETY: the kernel picks an unused address, so no existing memory is affected.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(Self { start, length }) }
    }

    /// The address of `length` bytes at `offset`, if they are all mapped.
    pub fn address(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        (offset.checked_add(length)? <= self.length).then(|| self.start.wrapping_byte_add(offset))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and SQLite's file handles keep it alive.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
