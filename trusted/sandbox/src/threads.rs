//! Checks that this process has only one thread. Forking needs that, and so does changing what all
//! threads share, such as the environment or the table of descriptors.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    sys::stat::fstatat,
};

/// Whether one of this program's seccomp filters applies to this process. Every such filter forbids
/// both `unshare` and new threads.
pub static HAS_SECCOMP_FILTER: AtomicBool = AtomicBool::new(false);

/// The link count of `/proc/self/task` in a process with one thread. A folder has two links, and
/// one more for each folder in it, and each thread has a folder there.
const TASK_FOLDER_LINKS_WITH_ONE_THREAD: libc::nlink_t = 3;

/// Fails if this process has more than one thread. The error names the `step` that needs a single
/// thread. The check passes if the kernel will not tell, which is when there is no `/proc` and a
/// seccomp filter forbids `unshare`.
pub fn require_single_thread(step: &str) -> io::Result<()> {
    if has_other_threads() {
        return Err(io::Error::other(format!(
            "cannot {step}: the process has more than one thread"
        )));
    }
    Ok(())
}

/// Whether the kernel says that this process has more than one thread.
#[allow(unsafe_code)]
fn has_other_threads() -> bool {
    if let Ok(task_folder) = fstatat(AT_FDCWD, "/proc/self/task", AtFlags::empty()) {
        return task_folder.st_nlink > TASK_FOLDER_LINKS_WITH_ONE_THREAD;
    }
    if HAS_SECCOMP_FILTER.load(Relaxed) {
        return false;
    }
    // SAFETY: with `CLONE_THREAD`, `unshare` takes no memory and changes nothing. It fails with
    // `EINVAL` if there are other threads.
    let result = unsafe { libc::unshare(libc::CLONE_THREAD) };
    Errno::result(result) == Err(Errno::EINVAL)
}
