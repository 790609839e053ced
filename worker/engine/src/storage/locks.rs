//! SQLite's byte-range locks, as a reader takes them. They are open-file-description locks, which
//! conflict with a writer's POSIX locks but are not lost when another descriptor is closed.

use std::{fs::File, io, ops::Range, os::fd::AsFd, rc::Rc};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
};

use crate::error::{DatabaseFault, Result};

const PENDING: Range<i64> = 0x4000_0000..0x4000_0001;
const RESERVED: Range<i64> = 0x4000_0001..0x4000_0002;
const SHARED: Range<i64> = 0x4000_0002..0x4000_0200;

/// While it is held, no SQLite writer can commit in rollback mode, change the journal mode, or
/// delete `-wal` and `-shm`.
pub struct SharedLock(Rc<File>);

impl SharedLock {
    pub fn take(file: Rc<File>) -> Result<Rc<Self>> {
        let lock = Self(file);
        // A writer that waits for readers to leave holds the pending byte, so that no new one enters.
        if !(try_read_lock(&lock.0, PENDING)? && try_read_lock(&lock.0, SHARED)?) {
            return Err(DatabaseFault::Locked.into());
        }
        unlock(&lock.0, PENDING)?;
        Ok(Rc::new(lock))
    }

    pub fn file(&self) -> Rc<File> {
        Rc::clone(&self.0)
    }

    pub fn writer_is_active(&self) -> io::Result<bool> {
        Ok(holder(&self.0, RESERVED)? != Holder::Nobody)
    }
}

impl Drop for SharedLock {
    fn drop(&mut self) {
        let_go(&self.0);
    }
}

/// Whether a `SharedLock` would have to wait.
pub fn is_locked(file: &File) -> io::Result<bool> {
    Ok(holder(file, SHARED)? == Holder::Writer)
}

/// Ends a `SharedLock`. It is safe in a signal handler, and unlocking a whole range has no way to fail.
pub fn let_go(file: impl AsFd) {
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&request(libc::F_UNLCK, PENDING.start..SHARED.end)));
}

#[derive(PartialEq)]
pub enum Holder {
    Nobody,
    Readers,
    Writer,
}

/// False if a writer holds some of the bytes.
pub fn try_read_lock(file: &File, bytes: Range<i64>) -> io::Result<bool> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&request(libc::F_RDLCK, bytes))) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

pub fn unlock(file: &File, bytes: Range<i64>) -> io::Result<()> {
    fcntl(file, FcntlArg::F_OFD_SETLK(&request(libc::F_UNLCK, bytes)))?;
    Ok(())
}

/// Who else holds these bytes.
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
    let (l_start, l_len) = (bytes.start, bytes.end - bytes.start);
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 }
}
