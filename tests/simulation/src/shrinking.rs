//! Lets a reader go on after the file that it has mapped has shrunk.
//!
//! In the server, that ends the worker with SIGBUS, and the call runs again on another. Here the
//! missing page reads as zeros, so the confirmation of the snapshot must catch it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

pub fn read_zeros_past_the_end() {
    let action =
        SigAction::new(SigHandler::SigAction(map_zeros), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler makes only system calls.
    unsafe { sigaction(Signal::SIGBUS, &action) }.expect("SIGBUS can be handled");
}

extern "C" fn map_zeros(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes the faulting address. Its page is part of a read-only mapping of a
    // file, and has no contents to lose.
    unsafe {
        let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = (*info).si_addr().map_addr(|address| address / page_bytes * page_bytes);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        libc::mmap(page, page_bytes, libc::PROT_READ, flags, -1, 0);
    }
}
