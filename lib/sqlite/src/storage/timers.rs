//! The kernel's timers. Unlike SQLite's progress handler, they also fire inside one long instruction, and while a pipe is full.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    fs::File,
    io,
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
    rc::Rc,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction},
};

use super::locks;
use crate::system;

const NO_DESCRIPTOR: c_int = -1;

thread_local! {
    /// The descriptors whose shared locks the alarm ends. One query joins at most ten databases.
    static LOCKED_DESCRIPTORS: [AtomicI32; 10] = const { [const { AtomicI32::new(NO_DESCRIPTOR) }; 10] };
}

/// Installs the handlers of the timers' signals. The sandbox forbids that, so it must happen before
/// the process is confined.
pub fn install_signal_handlers() -> io::Result<()> {
    let action = |handler| SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler makes only calls that are safe in one, and the default action runs no code of ours.
    unsafe {
        sigaction(Signal::SIGALRM, &action(SigHandler::Handler(on_alarm)))?;
        sigaction(Signal::SIGPROF, &action(SigHandler::SigDfl))?;
    }
    Ok(())
}

extern "C" fn on_alarm(_: c_int) {
    let errno = Errno::last_raw();
    end_timed_locks();
    Errno::set_raw(errno);
}

/// Ends the shared locks for which a `LockAlarm` is set.
pub fn end_timed_locks() {
    LOCKED_DESCRIPTORS.with(|slots| {
        for slot in slots {
            let descriptor = slot.load(SeqCst);
            if descriptor != NO_DESCRIPTOR {
                // SAFETY: a `LockAlarm` keeps its files open for as long as they are listed.
                locks::end_shared_lock(unsafe { BorrowedFd::borrow_raw(descriptor) });
            }
        }
    });
}

/// A timer that ends the shared locks on some files, unless it is dropped first. There is one at a time.
pub(super) struct LockAlarm {
    _files: Vec<Rc<File>>,
}

impl LockAlarm {
    /// Starts the timer, unless there are no files.
    pub fn set(files: Vec<Rc<File>>, after: Duration) -> Option<Self> {
        if files.is_empty() {
            return None;
        }
        LOCKED_DESCRIPTORS.with(|slots| {
            for (slot, file) in slots.iter().zip(&files) {
                slot.store(file.as_raw_fd(), SeqCst);
            }
        });
        set_alarm(Some(after.max(Duration::from_millis(1))));
        Some(Self { _files: files })
    }
}

impl Drop for LockAlarm {
    fn drop(&mut self) {
        set_alarm(None);
        LOCKED_DESCRIPTORS.with(|slots| {
            for slot in slots {
                slot.store(NO_DESCRIPTOR, SeqCst);
            }
        });
    }
}

fn set_alarm(after: Option<Duration>) {
    match system::simulation() {
        Some(simulation) => simulation.set_alarm(after),
        None => set_timer(libc::ITIMER_REAL, after.unwrap_or_default()),
    }
}

/// Has the kernel end this process once it has used this much more processor time.
pub fn limit_processor_time(time: Duration) {
    set_timer(libc::ITIMER_PROF, time);
}

fn set_timer(which: c_int, time: Duration) {
    let value = |time: Duration| libc::timeval {
        tv_sec: time.as_secs() as _,
        tv_usec: time.subsec_micros().into(),
    };
    let timer = libc::itimerval { it_interval: value(Duration::ZERO), it_value: value(time) };
    // SAFETY: the timer is valid, and the old one is not asked for.
    let set = unsafe {
        libc::syscall(libc::SYS_setitimer, which, &timer, ptr::null_mut::<libc::itimerval>())
    };
    assert_eq!(set, 0);
}
