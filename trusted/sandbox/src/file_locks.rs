//! Read locks on byte ranges of a file, of the kind that belongs to an open file description.

use std::{fs::File, io, ops::Range, os::fd::BorrowedFd};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
};

/// Who holds a lock on a range of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    /// The bytes are not locked.
    Nobody,
    /// There is at least one read lock.
    Readers,
    /// There is a write lock.
    Writer,
}

/// Takes a read lock without waiting. Returns false if a writer holds some of the bytes.
pub fn try_read_lock(file: &File, bytes: Range<i64>) -> io::Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&request(libc::F_RDLCK, bytes))) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

/// Ends this descriptor's lock on the bytes, if it has one. A signal handler may call this.
pub fn unlock(file: BorrowedFd, bytes: Range<i64>) {
    // If the kernel refuses, the lock still ends when the descriptor is closed.
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&request(libc::F_UNLCK, bytes)));
}

/// Who holds a lock on the bytes through another descriptor.
pub fn holder(file: &File, bytes: Range<i64>) -> io::Result<Holder> {
    let mut lock = request(libc::F_WRLCK, bytes);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok(match lock.l_type.into() {
        libc::F_UNLCK => Holder::Nobody,
        libc::F_RDLCK => Holder::Readers,
        _ => Holder::Writer,
    })
}

fn request(kind: libc::c_int, bytes: Range<i64>) -> libc::flock {
    libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    }
}
