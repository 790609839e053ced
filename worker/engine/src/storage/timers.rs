//! The kernel's timers. Unlike SQLite's progress handler, they also fire inside one long instruction, and while a pipe is full.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    fs::File,
    io,
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction},
};

use super::locks;

const NONE: c_int = -1;
/// The descriptors whose locks the alarm ends. One query joins at most ten databases.
static LOCKED: [AtomicI32; 10] = [const { AtomicI32::new(NONE) }; 10];

/// Call before the process is confined.
pub fn install() -> io::Result<()> {
    let action = |handler| SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler makes only calls that are safe in one, and the default action runs no code of ours.
    unsafe {
        sigaction(Signal::SIGALRM, &action(SigHandler::Handler(let_go)))?;
        sigaction(Signal::SIGPROF, &action(SigHandler::SigDfl))?;
    }
    Ok(())
}

extern "C" fn let_go(_: c_int) {
    let errno = Errno::last_raw();
    for descriptor in LOCKED.iter().map(|slot| slot.load(SeqCst)).filter(|&descriptor| descriptor != NONE) {
        // SAFETY: an `Alarm` keeps its files open for as long as they are listed.
        locks::let_go(unsafe { BorrowedFd::borrow_raw(descriptor) });
    }
    Errno::set_raw(errno);
}

/// Unless it is dropped first, it ends the shared locks on its files when its time is up. There is one at a time.
pub(super) struct Alarm<F>(Vec<F>);

impl<F: AsRef<File>> Alarm<F> {
    pub fn set(files: Vec<F>, time: Duration) -> Self {
        LOCKED.iter().zip(&files).for_each(|(slot, file)| slot.store(file.as_ref().as_raw_fd(), SeqCst));
        set_timer(libc::ITIMER_REAL, time.max(Duration::from_millis(1)));
        Self(files)
    }
}

impl<F> Drop for Alarm<F> {
    fn drop(&mut self) {
        set_timer(libc::ITIMER_REAL, Duration::ZERO);
        LOCKED.iter().take(self.0.len()).for_each(|slot| slot.store(NONE, SeqCst));
    }
}

/// Ends this process once it has used this much more processor time.
pub fn limit_processor_time(time: Duration) {
    set_timer(libc::ITIMER_PROF, time);
}

fn set_timer(which: c_int, time: Duration) {
    let value =
        |time: Duration| libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros().into() };
    let timer = libc::itimerval { it_interval: value(Duration::ZERO), it_value: value(time) };
    // SAFETY: the timer is valid, and the old one is not asked for.
    let set =
        unsafe { libc::syscall(libc::SYS_setitimer, which, &timer, ptr::null_mut::<libc::itimerval>()) };
    assert_eq!(set, 0);
}
