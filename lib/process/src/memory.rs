//! The worker's heap, which the kernel caps with `RLIMIT_DATA`. SQLite reports a failed allocation
//! itself. Rust would abort, so this allocator first tells the front why.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use shop_sql_sandbox::process;

use super::last_words;

/// The system's allocator. Only in a worker or a sealer does it do more, when an allocation fails.
pub struct ReportingAllocator;

// SAFETY: every method passes its arguments to the system allocator and returns its result.
unsafe impl GlobalAlloc for ReportingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `System` needs.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() && last_words::have_a_listener() {
        last_words::out_of_memory();
        process::exit(1);
    }
    block
}

/// Hands freed memory back to the kernel, so that an idle worker stays small.
pub fn release_unused() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer and touches only free blocks.
    unsafe {
        libc::malloc_trim(0);
    }
}
