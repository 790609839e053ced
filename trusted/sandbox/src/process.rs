//! Forks and ends processes, and sets up a process's signals and environment.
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
        signal::{SigHandler, SigSet, Signal, signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{ForkResult, Pid, fork, getpid, getppid},
};

use crate::{descriptors, threads};

/// The exit status of a forked child that panics or cannot be set up. Rust's runtime uses the same
/// status for a panic.
const PANIC_EXIT_STATUS: i32 = 101;

/// Forks a process that runs `child` and exits with the status that `child` returns. The new
/// process is called `name`, and dies when this process does. Fails if this process has other
/// threads. The parent drops whatever `child` captured.
pub fn fork_child(name: &CStr, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    threads::require_single_thread("fork")?;
    let parent = getpid();
    // SAFETY: with one thread, no lock is held across the fork. The child never returns from here,
    // so it cannot drop values whose descriptors it has closed.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            let is_set_up = set_up_child_process(name, parent);
            if !is_set_up {
                exit(PANIC_EXIT_STATUS);
            }
            descriptors::HAS_CLOSED_INHERITED_DESCRIPTORS.store(false, Relaxed);
            let outcome = catch_unwind(AssertUnwindSafe(child));
            exit(outcome.unwrap_or(PANIC_EXIT_STATUS))
        }
    }
}

/// Sets up a new child process: has the kernel kill it when `parent` dies, gives it `name`, and
/// unblocks all its signals. Returns false if a step fails, or if `parent` has died already.
pub fn set_up_child_process(name: &CStr, parent: Pid) -> bool {
    let Ok(()) = prctl::set_pdeathsig(Signal::SIGKILL) else { return false };
    // A parent that died before the death signal was set will never cause that signal.
    if getppid() != parent {
        return false;
    }
    let Ok(()) = prctl::set_name(name) else { return false };
    SigSet::empty().thread_set_mask().is_ok()
}

/// Ends this process without the runtime's clean-up, whose system calls no seccomp list allows.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` is always safe to call, in a signal handler too.
    unsafe { libc::_exit(status) }
}

/// Restores the default action for `SIGCHLD`. If this process had inherited `SIG_IGN` for that
/// signal, its children would vanish without leaving an exit status.
pub fn restore_default_sigchld() -> io::Result<()> {
    // SAFETY: a signal's default action runs none of this program's code.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    Ok(())
}

/// Ignores `SIGXFSZ`, so that a write past the limit on a file's size (`RLIMIT_FSIZE`) fails with
/// an error instead of ending the process without a message. A forked child inherits the setting.
pub fn ignore_file_size_signal() -> io::Result<()> {
    // SAFETY: ignoring a signal runs none of this program's code.
    unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }?;
    Ok(())
}

/// Blocks `signals`, and returns a non-blocking descriptor from which they can be read. A program
/// that runs as process 1 of a container would otherwise never get them.
pub fn open_signal_descriptor(signals: &[Signal]) -> io::Result<SignalFd> {
    let set: SigSet = signals.iter().copied().collect();
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK)?)
}

/// Returns the signal descriptor of a process that looks after child processes. It reports a
/// child's exit (`SIGCHLD`), and `SIGTERM`, `SIGINT` and `SIGHUP`.
pub fn open_signal_descriptor_for_parent() -> io::Result<SignalFd> {
    restore_default_sigchld()?;
    open_signal_descriptor(&[Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])
}

/// Makes `descriptor` report every further signal that another process could end this one with,
/// such as `SIGQUIT`, so that this process can clean up first.
pub fn catch_all_ending_signals(descriptor: &SignalFd) -> io::Result<()> {
    use Signal::*;
    let harmless = [SIGPIPE, SIGXFSZ, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];
    let mut set = SigSet::all();
    for signal in harmless {
        set.remove(signal);
    }
    // The handler of this signal reports a forbidden system call.
    set.remove(SIGSYS);
    set.thread_block()?;
    Ok(descriptor.set_mask(&set)?)
}

/// Overwrites every environment variable except `TZ` with zeros. Hosts pass API keys in the
/// environment, and `clearenv` would leave their bytes in memory. The time zone is loaded first,
/// while files can still be read. Panics if the process has other threads.
pub fn wipe_environment() {
    unsafe extern "C" {
        /// The C library's array of `NAME=VALUE` strings, which ends with a null pointer.
        static environ: *const *mut libc::c_char;
        /// Makes the C library load the local time zone.
        fn tzset();
    }
    threads::require_single_thread("wipe the environment")
        .expect("another thread could be reading it");
    // SAFETY: `environ` is a null-terminated array of writable C strings, and no other thread
    // reads it.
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
