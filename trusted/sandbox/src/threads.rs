//! Checks that this process has one thread, which forking and changing what the whole process shares need.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    sys::stat::fstatat,
};

/// Set once one of the roles' seccomp filters applies. They forbid `unshare`, and new threads too.
pub static FILTERED: AtomicBool = AtomicBool::new(false);

/// Passes if the kernel will not tell: there is no `/proc`, and a filter forbids `unshare`.
#[allow(unsafe_code)]
pub fn check_alone(step: &str) -> io::Result<()> {
    let has_others = match fstatat(AT_FDCWD, "/proc/self/task", AtFlags::empty()) {
        // A folder has two links, and one for each folder in it.
        Ok(threads) => threads.st_nlink > 3,
        Err(_) if FILTERED.load(Relaxed) => false,
        // SAFETY: with this flag the call takes no memory and changes nothing. It fails if there are other threads.
        Err(_) => Errno::result(unsafe { libc::unshare(libc::CLONE_THREAD) }) == Err(Errno::EINVAL),
    };
    if has_others {
        return Err(io::Error::other(format!(
            "cannot {step}: the process has more than one thread"
        )));
    }
    Ok(())
}
