//! The heap of a worker or a sealer, which the kernel caps with `RLIMIT_DATA`. SQLite reports a
//! failed allocation as an error. Rust would abort without a word, so this allocator first reports
//! the cause.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use shop_sql_sandbox::process;

use super::crash_report;

/// The system's allocator, with one addition: if an allocation fails in a worker or a sealer, it
/// reports that the process is out of memory, and exits.
pub struct OutOfMemoryReportingAllocator;

// SAFETY: every method passes its arguments to the system allocator and returns its result.
unsafe impl GlobalAlloc for OutOfMemoryReportingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller of `alloc` makes the very promises that `System.alloc` needs.
        exit_if_allocation_failed(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller of `alloc_zeroed` makes the very promises that `System` needs.
        exit_if_allocation_failed(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `block` came from this allocator, and so from `System`.
        exit_if_allocation_failed(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that `block` came from this allocator, and so from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Returns a newly allocated block unchanged. If the block is null in a worker or a sealer, reports
/// that the process is out of memory, and exits instead.
fn exit_if_allocation_failed(block: *mut u8) -> *mut u8 {
    if block.is_null() && crash_report::has_crash_recipient() {
        crash_report::report_out_of_memory();
        process::exit(1);
    }
    block
}

/// Hands freed heap memory back to the kernel, so that an idle process stays small.
pub fn release_unused_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes no pointer and touches only free blocks.
    unsafe {
        libc::malloc_trim(0);
    }
}
