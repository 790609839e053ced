//! SQLite's byte-range locks on the main file, as a reader takes them and asks about them.
//!
//! Ours are open-file-description locks. They conflict with another program's POSIX locks, and
//! closing some other descriptor of the file does not release them.

use std::{
    fs::File,
    io,
    ops::Range,
    os::fd::{AsFd, BorrowedFd},
    rc::Rc,
};

use shop_sql_ipc::supervision::OTHER_PROGRAMS_LOCK_BYTES;
use shop_sql_sandbox::file_locks::{self, LockHolder};

use crate::system::{self, Operation};

/// A writer holds this byte while it waits for readers to leave, so that no new reader enters.
const PENDING_BYTE: Range<i64> = 0x4000_0000..0x4000_0001;
/// A rollback-mode writer holds this byte from its first change until its transaction ends.
const RESERVED_BYTE: Range<i64> = 0x4000_0001..0x4000_0002;
/// The first byte of SQLite's shared range. A writer needs the whole range, so this byte is enough
/// to stop one, and a lock on the rest of the range is always another program's.
const OUR_SHARED_BYTE: Range<i64> = 0x4000_0002..OTHER_PROGRAMS_LOCK_BYTES.start;

/// A read lock on some bytes of a file, which ends when this value is dropped.
///
/// The kernel does not count locks, so two of these on the same descriptor and bytes would end
/// together. Only a `Snapshot` takes them, and a descriptor serves one snapshot at a time.
pub struct ReadLock {
    file: Rc<File>,
    locked_byte_range: Range<i64>,
}

impl ReadLock {
    /// Takes the lock, or returns None if a writer holds some of the bytes.
    pub fn try_take(file: &Rc<File>, bytes: Range<i64>) -> io::Result<Option<Self>> {
        system::before(Operation::Lock);
        let is_only_pretended =
            system::simulation().is_some_and(|simulation| simulation.loses_locks());
        let is_taken = is_only_pretended || file_locks::try_read_lock(file, bytes.clone())?;
        Ok(is_taken.then(|| Self { file: Rc::clone(file), locked_byte_range: bytes }))
    }
}

impl Drop for ReadLock {
    fn drop(&mut self) {
        file_locks::unlock(self.file.as_fd(), self.locked_byte_range.clone());
    }
}

/// Who holds a lock on these bytes through another descriptor.
pub fn holder(file: &File, bytes: Range<i64>) -> io::Result<LockHolder> {
    system::before(Operation::Lock);
    file_locks::lock_holder(file, bytes)
}

/// Takes SQLite's shared lock on the main file, unless a writer has the file or waits for it.
///
/// While the lock is held, no SQLite program can commit in rollback mode, change the journal mode,
/// or delete the `-wal` and `-shm` files.
pub fn try_shared_lock(main_file: &Rc<File>) -> io::Result<Option<ReadLock>> {
    if holder(main_file, PENDING_BYTE)? == LockHolder::Writer {
        return Ok(None);
    }
    ReadLock::try_take(main_file, OUR_SHARED_BYTE)
}

/// Ends the shared lock on the main file before its `ReadLock` is dropped. A signal handler may
/// call this.
pub fn end_shared_lock(main_file: BorrowedFd) {
    file_locks::unlock(main_file, OUR_SHARED_BYTE);
}

/// Whether other programs hold SQLite's shared or exclusive lock on the main file.
pub fn other_programs(main_file: &File) -> io::Result<LockHolder> {
    holder(main_file, OTHER_PROGRAMS_LOCK_BYTES)
}

/// Whether a rollback-mode writer has a transaction open.
pub fn has_open_transaction(main_file: &File) -> io::Result<bool> {
    Ok(holder(main_file, RESERVED_BYTE)? != LockHolder::Nobody)
}
