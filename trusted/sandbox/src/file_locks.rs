//! Takes, releases and inspects read locks on byte ranges of a file. The locks are open file
//! description (OFD) locks, so closing another descriptor on the same file does not release them.

use std::{fs::File, io, ops::Range, os::fd::BorrowedFd};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
};

/// Who holds a lock on a range of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockHolder {
    /// Nobody holds a lock on the range of bytes.
    Nobody,
    /// At least one reader holds a read lock on the range of bytes.
    Readers,
    /// A writer holds a write lock on the range of bytes.
    Writer,
}

/// Takes a read lock on a range of a file's bytes, without waiting. Returns false if a writer has
/// locked some of the bytes.
pub fn try_read_lock(file: &File, bytes: Range<i64>) -> io::Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&lock_request(libc::F_RDLCK, bytes))) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

/// Releases the descriptor's lock on a range of bytes, if it has one. A signal handler may call
/// this function.
pub fn unlock(file: BorrowedFd, bytes: Range<i64>) {
    // If the kernel refuses to unlock, the lock still ends when the descriptor is closed.
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&lock_request(libc::F_UNLCK, bytes)));
}

/// Finds out who holds a lock on a range of a file's bytes, through any other descriptor.
pub fn lock_holder(file: &File, bytes: Range<i64>) -> io::Result<LockHolder> {
    let mut lock = lock_request(libc::F_WRLCK, bytes);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(match lock.l_type.into() {
        libc::F_UNLCK => LockHolder::Nobody,
        libc::F_RDLCK => LockHolder::Readers,
        _ => LockHolder::Writer,
    })
}

/// Builds the `flock` structure that asks `fcntl` for a lock of type `kind` on a range of bytes.
fn lock_request(kind: libc::c_int, bytes: Range<i64>) -> libc::flock {
    libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    }
}
