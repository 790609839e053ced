//! A read-only mapping of a file. Other programs write those bytes, so no Rust slice may
//! cover them: SQLite gets their address, and Rust reads single words atomically.
//! If the file shrinks, a read raises SIGBUS and the front retries on a new worker.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    ffi::c_void,
    fs::File,
    io,
    os::fd::AsRawFd,
    ptr,
    sync::atomic::{AtomicU32, Ordering},
};

/// A read-only memory mapping of the start of a file.
pub struct Mapping {
    start: *mut c_void,
    length_bytes: usize,
}

impl Mapping {
    /// Maps the first `length` bytes of a file, so that other programs' writes show.
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        Self::map(file, length, libc::MAP_SHARED)
    }

    /// Maps a file that the kernel has sealed. The mapping is private, since older kernels refuse a
    /// shared one of such a file. Nobody can write the file, so its memory is shared all the same.
    pub fn of_sealed(file: &File, length: usize) -> io::Result<Self> {
        Self::map(file, length, libc::MAP_PRIVATE)
    }

    fn map(file: &File, length: usize, sharing: libc::c_int) -> io::Result<Self> {
        // SAFETY: the kernel picks an unused address, so no existing memory is affected.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), length, libc::PROT_READ, sharing, file.as_raw_fd(), 0)
        };
        if start == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(Self { start, length_bytes: length })
        }
    }

    /// How many bytes are mapped.
    pub fn length(&self) -> usize {
        self.length_bytes
    }

    /// The present value of the 32-bit word at `index`, if that is mapped.
    pub fn word(&self, index: usize) -> Option<u32> {
        let address = self.address(index * size_of::<u32>(), size_of::<u32>())?;
        // SAFETY: the word is aligned, and mapped for as long as `self` lives. Other processes may
        // write it, which an atomic allows for, and a relaxed load of this size works on read-only memory.
        Some(unsafe { &*address.cast::<AtomicU32>() }.load(Ordering::Relaxed))
    }

    /// The address of `length` bytes at `offset`, if they are all mapped.
    pub fn address(&self, offset: usize, length: usize) -> Option<*mut c_void> {
        (offset.checked_add(length)? <= self.length_bytes)
            .then(|| self.start.wrapping_byte_add(offset))
    }
}

/// Asks the processor to load a whole page into its cache, unless that was done recently. SQLite's
/// binary search in the page would otherwise wait for memory at each of its steps.
pub fn prefetch(page: *mut c_void, length: usize) {
    thread_local! {
        static RECENT_PAGES: [Cell<usize>; 256] = const { [const { Cell::new(0) }; 256] };
    }
    let number = page.addr() >> length.trailing_zeros();
    let replaced = RECENT_PAGES.with(|recent| recent[number % recent.len()].replace(number));
    if replaced == number {
        return;
    }
    const CACHE_LINE_BYTES: usize = 64;
    /// How much of a page is prefetched. A search would touch too little of a larger one.
    const MAX_PAGE_BYTES: usize = 4096;
    for _line in (0..length.min(MAX_PAGE_BYTES))
        .step_by(CACHE_LINE_BYTES)
        .map(|at| page.wrapping_byte_add(at))
    {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is only a hint, and never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and SQLite's file handles keep it alive.
        unsafe { libc::munmap(self.start, self.length_bytes) };
    }
}
