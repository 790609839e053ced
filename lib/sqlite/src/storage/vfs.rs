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
    clock,
    files::{Files, WritableFile},
    temp_file::TempFile,
    wal_index::REGION_WORDS,
};
use crate::{allowance, random};

pub const VFS_NAME: &CStr = c"read-only";

thread_local! {
    static OPENING: RefCell<Option<Rc<Files>>> = const { RefCell::new(None) };
    static COPY: RefCell<Option<Rc<dyn WritableFile>>> = const { RefCell::new(None) };
}

/// Makes `copy` the first database that `open_connection` opens.
pub fn with_copy<T>(copy: &Rc<dyn WritableFile>, open_connection: impl FnOnce() -> T) -> T {
    COPY.set(Some(Rc::clone(copy)));
    let connection = open_connection();
    COPY.set(None);
    connection
}

/// Makes `files` what SQLite finds, under any name, while `open_connection` runs.
pub fn with_files<T>(files: &Rc<Files>, open_connection: impl FnOnce() -> T) -> T {
    OPENING.set(Some(Rc::clone(files)));
    let connection = open_connection();
    OPENING.set(None);
    connection
}

/// Call once, after SQLite is configured.
pub fn register_vfs(compress_temp_files_from: usize) {
    // SAFETY: the built-in VFS always exists, and the leaked copy outlives every connection.
    let registered = unsafe {
        let vfs = sqlite3_vfs {
            // Version 2 ends with the clock. `xSleep` is all that is used of the built-in one.
            iVersion: 2,
            szOsFile: size_of::<Handle>() as c_int,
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

#[repr(C)]
struct Handle {
    base: sqlite3_file,
    open: Open,
}

enum Open {
    Database(Rc<Files>),
    Wal(Rc<Files>),
    Temp(TempFile),
    Copy(Rc<dyn WritableFile>),
}

/// What `open` stored for this file, which must still be open.
unsafe fn opened<'a>(file: *mut sqlite3_file) -> &'a mut Open {
    // SAFETY: `open` wrote a `Handle` there, and only one callback at a time borrows it.
    unsafe { &mut (*file.cast::<Handle>()).open }
}

/// Stores a result where SQLite asked for it, or returns `failure`. `out` must be writable.
unsafe fn deliver<T>(result: io::Result<T>, out: *mut T, failure: c_int) -> c_int {
    // SAFETY: the caller passes SQLite's own output pointer for a `T`.
    result.map(|value| unsafe { out.write(value) }).map_or(failure, |()| SQLITE_OK)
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
    let found = match OPENING.with_borrow(Option::clone) {
        _ if flags & TEMPORARY != 0 => Some((Open::Temp(TempFile::new(compress_from)), flags)),
        _ if flags & ffi::SQLITE_OPEN_MAIN_DB != 0 && COPY.with_borrow(Option::is_some) => {
            COPY.take().map(|copy| (Open::Copy(copy), flags))
        }
        Some(files) if flags & ffi::SQLITE_OPEN_MAIN_DB != 0 => {
            Some((Open::Database(files), read_only))
        }
        Some(files) if flags & ffi::SQLITE_OPEN_WAL != 0 => Some((Open::Wal(files), read_only)),
        _ => None,
    };
    // SAFETY: `file` has `szOsFile` bytes, aligned to 8. Without methods, SQLite will not close it.
    unsafe {
        let Some((open, flags)) = found else {
            (*file).pMethods = ptr::null();
            return ffi::SQLITE_CANTOPEN;
        };
        file.cast::<Handle>().write(Handle { base: sqlite3_file { pMethods: &METHODS }, open });
        if !granted.is_null() {
            granted.write(flags);
        }
    }
    SQLITE_OK
}

unsafe extern "C" fn delete(_: *mut sqlite3_vfs, _name: *const c_char, _sync: c_int) -> c_int {
    ffi::SQLITE_READONLY
}

/// A journal never exists here: `Snapshot` has already turned a hot one away.
unsafe extern "C" fn access(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    _how: c_int,
    exists: *mut c_int,
) -> c_int {
    let has_wal = OPENING.with_borrow(|files| {
        files.as_ref().is_some_and(|files| files.has_log() && !files.is_disguised())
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
    unsafe { out.write(clock::julian_milliseconds()) };
    SQLITE_OK
}

static METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 3,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(nothing_to_do),
    xFileSize: Some(file_size),
    xLock: Some(lock),
    xUnlock: Some(nothing_to_do),
    xCheckReservedLock: Some(check_reserved_lock),
    xFileControl: Some(file_control),
    xSectorSize: None,
    xDeviceCharacteristics: Some(device_characteristics),
    xShmMap: Some(shm_map),
    xShmLock: Some(shm_lock),
    xShmBarrier: Some(shm_barrier),
    xShmUnmap: Some(nothing_to_do),
    xFetch: Some(fetch),
    xUnfetch: Some(unfetch),
};

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: SQLite closes a file once, and frees its memory without reading it again.
    unsafe { ptr::drop_in_place(opened(file)) };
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
        unsafe { (opened(file), slice::from_raw_parts_mut(buffer.cast(), length as usize)) };
    let read = match open {
        // `count(*)` is a single instruction, so only its page reads can stop it.
        Open::Database(_) | Open::Wal(_) if allowance::is_spent() => return ffi::SQLITE_INTERRUPT,
        Open::Database(files) => files.read_database(buffer, offset as u64),
        Open::Wal(files) => files.read_wal(buffer, offset as u64),
        Open::Copy(copy) => copy.read(buffer, offset as u64),
        Open::Temp(temp) => Ok(temp.read(buffer, offset as usize)),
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
        unsafe { (opened(file), slice::from_raw_parts(bytes.cast(), length as usize)) };
    match open {
        Open::Temp(temp) => {
            temp.write(bytes, offset as usize);
            SQLITE_OK
        }
        Open::Copy(copy) => {
            copy.write(bytes, offset as u64).map_or(ffi::SQLITE_FULL, |()| SQLITE_OK)
        }
        Open::Database(_) | Open::Wal(_) => ffi::SQLITE_READONLY,
    }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, length: i64) -> c_int {
    // SAFETY: SQLite truncates only a file that is open.
    let Open::Temp(temp) = (unsafe { opened(file) }) else { return ffi::SQLITE_READONLY };
    temp.resize(length as usize);
    SQLITE_OK
}

unsafe extern "C" fn file_size(file: *mut sqlite3_file, out: *mut i64) -> c_int {
    // SAFETY: the file is open, and `out` points to one 64-bit integer.
    unsafe {
        let length = match opened(file) {
            Open::Database(files) => files.database_length(),
            Open::Wal(files) => files.wal.length().map(|length| length.min(files.wal_end)),
            Open::Copy(copy) => Ok(copy.length()),
            Open::Temp(temp) => Ok(temp.length() as u64),
        };
        deliver(length.map(|length| length as i64), out, ffi::SQLITE_IOERR_FSTAT)
    }
}

/// `Snapshot` sees to the shared lock, and nothing stronger is to be had.
unsafe extern "C" fn lock(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: SQLite locks only a file that is open.
    let is_private = matches!(unsafe { opened(file) }, Open::Temp(_) | Open::Copy(..));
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
    let Open::Database(files) = (unsafe { opened(file) }) else { return ffi::SQLITE_IOERR_SHMMAP };
    if size as usize != REGION_WORDS * size_of::<u32>() {
        return ffi::SQLITE_IOERR_SHMMAP;
    }
    // SAFETY: `out` points to a pointer. The region lives as long as the file's `Files`.
    unsafe { out.write(files.wal_index.region_address(region as usize)) };
    // This is no error. It tells SQLite to use the index as it is, and never to rebuild it.
    if files.wal_index.is_copied() { ffi::SQLITE_READONLY } else { SQLITE_OK }
}

/// The index is private to this process, so it needs no lock. `Snapshot` holds those on the real one.
unsafe extern "C" fn shm_lock(
    _: *mut sqlite3_file,
    _first: c_int,
    _count: c_int,
    _flags: c_int,
) -> c_int {
    SQLITE_OK
}

/// For the same reason, the index needs no memory barrier.
unsafe extern "C" fn shm_barrier(_: *mut sqlite3_file) {}

unsafe extern "C" fn fetch(
    file: *mut sqlite3_file,
    offset: i64,
    length: c_int,
    out: *mut *mut c_void,
) -> c_int {
    // SAFETY: the file is open and `out` points to a pointer. The mapping lives as long as the file's `Files`.
    unsafe {
        let page = match opened(file) {
            // Without a page SQLite calls `read`, which stops it.
            Open::Database(files) if !allowance::is_spent() => {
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

unsafe extern "C" fn nothing_to_do(_: *mut sqlite3_file, _: c_int) -> c_int {
    SQLITE_OK
}
