//! The C interface through which SQLite reaches `Files` and temporary files, and nothing else.
//! It has no way to write, create or delete a file on disk: a sealer's copy is in memory.
//!
//! SQLite promises every callback a file that `open` filled in and `close` has not yet seen, used
//! by one thread at a time, and pointers that are valid for the stated lengths.
#![allow(unsafe_code)]

use std::{
    cell::RefCell,
    ffi::{CStr, c_char, c_int, c_void},
    io, ptr,
    rc::Rc,
    slice,
};

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_vfs};

use super::{
    clock, contents::WritableFile, files::DatabaseFiles, temp_file::TempFile,
    wal_index::REGION_WORDS,
};
use crate::{allowance, random};

/// The name under which SQLite knows this file layer.
pub const VFS_NAME: &CStr = c"read-only";

thread_local! {
    /// The files that SQLite gets when it opens a database or a log.
    static FILES_TO_OPEN: RefCell<Option<Rc<DatabaseFiles>>> = const { RefCell::new(None) };
    /// The sealer's copy, which SQLite gets when it next opens a database.
    static COPY_TO_OPEN: RefCell<Option<Rc<dyn WritableFile>>> = const { RefCell::new(None) };
}

/// Runs `open_connection` so that the first database which it opens is the sealer's `copy`.
pub fn opening_copy<T>(copy: &Rc<dyn WritableFile>, open_connection: impl FnOnce() -> T) -> T {
    COPY_TO_OPEN.set(Some(Rc::clone(copy)));
    let connection = open_connection();
    COPY_TO_OPEN.set(None);
    connection
}

/// Runs `open_connection` so that any database which it opens, under any name, is `files`.
pub fn opening_files<T>(files: &Rc<DatabaseFiles>, open_connection: impl FnOnce() -> T) -> T {
    FILES_TO_OPEN.set(Some(Rc::clone(files)));
    let connection = open_connection();
    FILES_TO_OPEN.set(None);
    connection
}

/// Makes this file layer SQLite's default. It must be called once, after SQLite is configured. A
/// temporary file's bytes are compressed from the given offset on.
pub fn register_vfs(compress_temp_files_from: usize) {
    // SAFETY: the built-in VFS always exists, and the leaked copy outlives every connection.
    let registered = unsafe {
        let vfs = sqlite3_vfs {
            // Version 2 ends with the clock. `xSleep` is all that is used of the built-in one.
            iVersion: 2,
            szOsFile: size_of::<FileHandle>() as c_int,
            zName: VFS_NAME.as_ptr(),
            pAppData: ptr::without_provenance_mut(compress_temp_files_from),
            xOpen: Some(open),
            xDelete: Some(delete),
            xAccess: Some(access),
            xFullPathname: Some(full_pathname),
            xRandomness: Some(randomness),
            xCurrentTimeInt64: Some(current_time),
            xDlOpen: None,
            ..*ffi::sqlite3_vfs_find(c"unix".as_ptr())
        };
        // As the default too, since that is where SQLite seeds `random()`.
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 1)
    };
    assert_eq!(registered, SQLITE_OK);
}

/// The structure that SQLite allocates for each open file: its own part, and then ours.
#[repr(C)]
struct FileHandle {
    base: sqlite3_file,
    open: OpenFile,
}

/// What a file that SQLite has opened really is.
enum OpenFile {
    Database(Rc<DatabaseFiles>),
    Wal(Rc<DatabaseFiles>),
    Temp(TempFile),
    Copy(Rc<dyn WritableFile>),
}

/// The `OpenFile` that `open` stored in this handle, which must still be open.
unsafe fn open_file_of<'a>(file: *mut sqlite3_file) -> &'a mut OpenFile {
    // SAFETY: `open` wrote a `FileHandle` there, and only one callback at a time borrows it.
    unsafe { &mut (*file.cast::<FileHandle>()).open }
}

/// Stores a successful result through SQLite's output pointer, or else returns the error code
/// `failure`. `out` must be writable.
unsafe fn write_result<T>(result: io::Result<T>, out: *mut T, failure: c_int) -> c_int {
    let Ok(value) = result else { return failure };
    // SAFETY: the caller passes SQLite's own output pointer for a `T`.
    unsafe { out.write(value) };
    SQLITE_OK
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    _name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    const TEMPORARY: c_int = ffi::SQLITE_OPEN_TEMP_DB
        | ffi::SQLITE_OPEN_TEMP_JOURNAL
        | ffi::SQLITE_OPEN_TRANSIENT_DB
        | ffi::SQLITE_OPEN_SUBJOURNAL;
    let read_only =
        flags & !(ffi::SQLITE_OPEN_READWRITE | ffi::SQLITE_OPEN_CREATE) | ffi::SQLITE_OPEN_READONLY;
    // SAFETY: SQLite passes the structure that `register_vfs` made.
    let compress_from = unsafe { (*vfs).pAppData.addr() };
    let files = FILES_TO_OPEN.with_borrow(Option::clone);
    let is_main_file = flags & ffi::SQLITE_OPEN_MAIN_DB != 0;
    let found = if flags & TEMPORARY != 0 {
        Some((OpenFile::Temp(TempFile::new(compress_from)), flags))
    } else if is_main_file && COPY_TO_OPEN.with_borrow(Option::is_some) {
        COPY_TO_OPEN.take().map(|copy| (OpenFile::Copy(copy), flags))
    } else if is_main_file {
        files.map(|files| (OpenFile::Database(files), read_only))
    } else if flags & ffi::SQLITE_OPEN_WAL != 0 {
        files.map(|files| (OpenFile::Wal(files), read_only))
    } else {
        None
    };
    // SAFETY: `file` has `szOsFile` bytes, aligned to 8. Without methods, SQLite will not close it.
    unsafe {
        let Some((open, flags)) = found else {
            (*file).pMethods = ptr::null();
            return ffi::SQLITE_CANTOPEN;
        };
        file.cast::<FileHandle>()
            .write(FileHandle { base: sqlite3_file { pMethods: &METHODS }, open });
        if !granted.is_null() {
            granted.write(flags);
        }
    }
    SQLITE_OK
}

unsafe extern "C" fn delete(_: *mut sqlite3_vfs, _name: *const c_char, _sync: c_int) -> c_int {
    ffi::SQLITE_READONLY
}

/// Tells SQLite whether a file exists. Only the log can: a snapshot is never taken beside a journal
/// that SQLite would have to replay.
unsafe extern "C" fn access(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    _how: c_int,
    exists: *mut c_int,
) -> c_int {
    let has_wal = FILES_TO_OPEN.with_borrow(|files| {
        files.as_ref().is_some_and(|files| files.has_log() && !files.shows_substitute())
    });
    // SAFETY: `name` is a C string, and `exists` points to an `int`.
    unsafe { exists.write((has_wal && CStr::from_ptr(name) == c"database-wal").into()) };
    SQLITE_OK
}

unsafe extern "C" fn full_pathname(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    room: c_int,
    out: *mut c_char,
) -> c_int {
    // SAFETY: `out` has `room` bytes, which is all that the call writes, and `name` is a C string.
    unsafe { ffi::sqlite3_snprintf(room, out, c"%s".as_ptr(), name) };
    SQLITE_OK
}

unsafe extern "C" fn randomness(_: *mut sqlite3_vfs, length: c_int, out: *mut c_char) -> c_int {
    // SAFETY: `out` has `length` bytes that nothing else uses meanwhile.
    let bytes = unsafe { slice::from_raw_parts_mut(out.cast(), length as usize) };
    random::fill(bytes).map_or(0, |()| length)
}

unsafe extern "C" fn current_time(_: *mut sqlite3_vfs, out: *mut i64) -> c_int {
    // SAFETY: `out` points to one 64-bit integer.
    unsafe { out.write(clock::read_julian_milliseconds()) };
    SQLITE_OK
}

static METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 3,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(succeed_without_work),
    xFileSize: Some(file_size),
    xLock: Some(lock),
    xUnlock: Some(succeed_without_work),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(file_control),
    xSectorSize: None,
    xDeviceCharacteristics: Some(device_characteristics),
    xShmMap: Some(shm_map),
    xShmLock: Some(shm_lock),
    xShmBarrier: Some(shm_barrier),
    xShmUnmap: Some(succeed_without_work),
    xFetch: Some(fetch),
    xUnfetch: Some(unfetch),
};

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: SQLite closes a file once, and frees its memory without reading it again.
    unsafe { ptr::drop_in_place(open_file_of(file)) };
    SQLITE_OK
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: the file is open, and `buffer` has `length` bytes that nothing else uses meanwhile.
    let (open, buffer) =
        unsafe { (open_file_of(file), slice::from_raw_parts_mut(buffer.cast(), length as usize)) };
    let read = match open {
        // `count(*)` is a single instruction, so only its page reads can stop it.
        OpenFile::Database(_) | OpenFile::Wal(_) if allowance::is_allowance_spent() => {
            return ffi::SQLITE_INTERRUPT;
        }
        OpenFile::Database(files) => files.read_database(buffer, offset as u64),
        OpenFile::Wal(files) => files.read_wal(buffer, offset as u64),
        OpenFile::Copy(copy) => copy.read(buffer, offset as u64),
        OpenFile::Temp(temp) => Ok(temp.read(buffer, offset as usize)),
    };
    match read {
        Ok(read) if read == buffer.len() => SQLITE_OK,
        Ok(read) => {
            buffer[read..].fill(0);
            ffi::SQLITE_IOERR_SHORT_READ
        }
        Err(_) => ffi::SQLITE_IOERR_READ,
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    bytes: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: the file is open, and `bytes` holds `length` initialised bytes.
    let (open, bytes) =
        unsafe { (open_file_of(file), slice::from_raw_parts(bytes.cast(), length as usize)) };
    match open {
        OpenFile::Temp(temp) => {
            temp.write(bytes, offset as usize);
            SQLITE_OK
        }
        OpenFile::Copy(copy) => {
            copy.write(bytes, offset as u64).map_or(ffi::SQLITE_FULL, |()| SQLITE_OK)
        }
        OpenFile::Database(_) | OpenFile::Wal(_) => ffi::SQLITE_READONLY,
    }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, length: i64) -> c_int {
    // SAFETY: SQLite truncates only a file that is open.
    let OpenFile::Temp(temp) = (unsafe { open_file_of(file) }) else { return ffi::SQLITE_READONLY };
    temp.resize(length as usize);
    SQLITE_OK
}

unsafe extern "C" fn file_size(file: *mut sqlite3_file, out: *mut i64) -> c_int {
    // SAFETY: the file is open, and `out` points to one 64-bit integer.
    unsafe {
        let length = match open_file_of(file) {
            OpenFile::Database(files) => files.database_length(),
            OpenFile::Wal(files) => files.wal.length().map(|length| length.min(files.wal_end)),
            OpenFile::Copy(copy) => Ok(copy.length()),
            OpenFile::Temp(temp) => Ok(temp.length() as u64),
        };
        write_result(length.map(|length| length as i64), out, ffi::SQLITE_IOERR_FSTAT)
    }
}

/// Grants SQLite a shared lock without taking one, since the snapshot holds the real locks. A
/// stronger lock, which writing needs, is granted only on files in memory.
unsafe extern "C" fn lock(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: SQLite locks only a file that is open.
    let is_private =
        matches!(unsafe { open_file_of(file) }, OpenFile::Temp(_) | OpenFile::Copy(..));
    if is_private || level <= ffi::SQLITE_LOCK_SHARED { SQLITE_OK } else { ffi::SQLITE_READONLY }
}

unsafe extern "C" fn check_reserved_lock(_: *mut sqlite3_file, reserved: *mut c_int) -> c_int {
    // SAFETY: `reserved` points to an `int`.
    unsafe { reserved.write(0) };
    SQLITE_OK
}

unsafe extern "C" fn shm_map(
    file: *mut sqlite3_file,
    region: c_int,
    size: c_int,
    _may_grow: c_int,
    out: *mut *mut c_void,
) -> c_int {
    // SAFETY: SQLite maps the index only of a file that is open.
    let OpenFile::Database(files) = (unsafe { open_file_of(file) }) else {
        return ffi::SQLITE_IOERR_SHMMAP;
    };
    if size as usize != REGION_WORDS * size_of::<u32>() {
        return ffi::SQLITE_IOERR_SHMMAP;
    }
    // SAFETY: `out` points to a pointer. The region lives as long as the file's `Files`.
    unsafe { out.write(files.wal_index.region_address(region as usize)) };
    // This is no error. It tells SQLite to use the index as it is, and never to rebuild it.
    if files.wal_index.is_copied() { ffi::SQLITE_READONLY } else { SQLITE_OK }
}

/// Grants every lock on the log's index, since the index that SQLite sees is private to this
/// process. The snapshot holds the locks on the real one.
unsafe extern "C" fn shm_lock(
    _: *mut sqlite3_file,
    _first: c_int,
    _count: c_int,
    _flags: c_int,
) -> c_int {
    SQLITE_OK
}

/// Does nothing, since no other process shares the index that SQLite sees.
unsafe extern "C" fn shm_barrier(_: *mut sqlite3_file) {}

unsafe extern "C" fn fetch(
    file: *mut sqlite3_file,
    offset: i64,
    length: c_int,
    out: *mut *mut c_void,
) -> c_int {
    // SAFETY: the file is open and `out` points to a pointer. The mapping lives as long as the file's `Files`.
    unsafe {
        let page = match open_file_of(file) {
            // Without a page SQLite calls `read`, which stops it.
            OpenFile::Database(files) if !allowance::is_allowance_spent() => {
                files.database_page(offset as usize, length as usize)
            }
            _ => None,
        };
        out.write(page.unwrap_or_default());
    }
    SQLITE_OK
}

unsafe extern "C" fn unfetch(_: *mut sqlite3_file, _offset: i64, _page: *mut c_void) -> c_int {
    SQLITE_OK
}

unsafe extern "C" fn file_control(
    _: *mut sqlite3_file,
    _operation: c_int,
    _argument: *mut c_void,
) -> c_int {
    ffi::SQLITE_NOTFOUND
}

unsafe extern "C" fn device_characteristics(_: *mut sqlite3_file) -> c_int {
    0
}

unsafe extern "C" fn succeed_without_work(_: *mut sqlite3_file, _: c_int) -> c_int {
    SQLITE_OK
}
