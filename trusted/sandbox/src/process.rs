//! Starting and ending processes.
#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::Ordering::Relaxed,
};

use nix::{
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{ForkResult, Pid, fork, getpid, getppid},
};

use crate::{descriptors, threads};

const PANIC_STATUS: i32 = 101;

/// Runs `child` in a fork that is called `name` and dies with this process, and exits with its
/// result. Fails if the caller has other threads. The parent drops whatever `child` captured.
pub fn spawn(name: &CStr, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    threads::check_alone("fork")?;
    let parent = getpid();
    // SAFETY: with one thread, no lock is held across the fork. The child never returns from here,
    // so it cannot drop values whose descriptors it has closed.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            if !become_child(name, parent) {
                exit(PANIC_STATUS);
            }
            descriptors::HAS_CLOSED_ALL.store(false, Relaxed);
            exit(catch_unwind(AssertUnwindSafe(child)).unwrap_or(PANIC_STATUS))
        }
    }
}

/// Takes the name, and from now on dies with `parent`. False if that has died already.
pub fn become_child(name: &CStr, parent: Pid) -> bool {
    let tied = prctl::set_pdeathsig(Signal::SIGKILL).is_ok() && getppid() == parent;
    tied && prctl::set_name(name).is_ok() && SigSet::empty().thread_set_mask().is_ok()
}

/// Exits without the runtime's clean-up, whose system calls no role is allowed.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` is always safe to call, in a signal handler too.
    unsafe { libc::_exit(status) }
}

/// Undoes an inherited `SIG_IGN`, under which children would vanish without a status.
pub fn expect_children() -> io::Result<()> {
    // SAFETY: the default action runs no code of ours.
    unsafe { nix::sys::signal::signal(Signal::SIGCHLD, nix::sys::signal::SigHandler::SigDfl) }?;
    Ok(())
}

/// Makes a write past `RLIMIT_FSIZE` fail, where it would end the process without a word. A fork inherits this.
pub fn survive_full_files() -> io::Result<()> {
    // SAFETY: ignoring a signal runs no code of ours.
    unsafe { nix::sys::signal::signal(Signal::SIGXFSZ, nix::sys::signal::SigHandler::SigIgn) }?;
    Ok(())
}

/// Makes these signals arrive on a descriptor. As process 1 of a container, it would never get them otherwise.
pub fn take_signals(signals: &[Signal]) -> io::Result<SignalFd> {
    let set: SigSet = signals.iter().copied().collect();
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK)?)
}

/// Loads the time zone while files can still be read, then overwrites every other variable: hosts
/// pass API keys, and `clearenv` would leave their bytes in memory. Panics if there are other threads.
pub fn wipe_environment() {
    unsafe extern "C" {
        static environ: *const *mut libc::c_char;
        fn tzset();
    }
    threads::check_alone("wipe the environment").expect("another thread could be reading it");
    // SAFETY: `environ` is a null-terminated array of writable C strings, and no other thread reads it.
    unsafe {
        tzset();
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            let variable = CStr::from_ptr(*entry).to_bytes();
            let length = variable.len();
            if !variable.starts_with(b"TZ=") {
                (*entry).write_bytes(0, length);
            }
            entry = entry.add(1);
        }
    }
}
