//! The settings of the SQLite library that rusqlite has no wrapper for.
#![allow(unsafe_code)]

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::{CStr, CString, c_int},
    ptr,
    sync::Once,
};

use rusqlite::{Connection, ffi};

use crate::storage::register_vfs;

/// A temporary file of SQLite's, which is kept in memory, is compressed from the point where its
/// size reaches the memory limit divided by this number.
const UNCOMPRESSED_TEMP_FILE_DIVISOR: usize = 4;

/// Configures the SQLite library for this process, and must be called before SQLite's first use.
/// `memory_bytes` is the process's memory limit. `holds_withheld_data` says whether the process
/// reads a file that has data which the policy withholds.
///
/// SQLite's sorter threads stay off: with them, rows that tie come in another order each run, and
/// paging would repeat some rows and drop others.
pub fn initialize_sqlite(memory_bytes: u64, holds_withheld_data: bool) {
    static SQLITE_INITIALIZED: Once = Once::new();
    SQLITE_INITIALIZED.call_once(|| {
        for (option, value) in [
            // The kernel counts memory, so SQLite need not take a lock at each allocation to do so.
            (ffi::SQLITE_CONFIG_MEMSTATUS, false),
            // Scanning an index in place of its table could sort the rows by a withheld column.
            (ffi::SQLITE_CONFIG_COVERING_INDEX_SCAN, !holds_withheld_data),
        ] {
            // SAFETY: both options take one `int`, and no other thread is using SQLite.
            let code = unsafe { ffi::sqlite3_config(option, c_int::from(value)) };
            assert_eq!(code, ffi::SQLITE_OK);
        }
        register_vfs(memory_bytes as usize / UNCOMPRESSED_TEMP_FILE_DIVISOR);
    });
}

/// Removes the virtual table `dbstat` from a connection, because it describes every page of every
/// table, hidden or not.
pub fn remove_dbstat(db: &Connection) {
    // SAFETY: the handle is open, and a null module is the documented way to remove one.
    let removed = unsafe {
        ffi::sqlite3_create_module_v2(
            db.handle(),
            c"dbstat".as_ptr(),
            ptr::null(),
            ptr::null_mut(),
            None,
        )
    };
    assert_eq!(removed, ffi::SQLITE_OK);
}

/// Lets SQL call a connection's `main` database by `name` too.
pub fn add_name_for_main(db: &Connection, name: &str) {
    thread_local! {
        /// The C string for each database name so far. SQLite keeps the pointer, so each name is
        /// leaked, but only once.
        static LEAKED_NAMES: RefCell<HashMap<String, &'static CStr>> = RefCell::default();
    }
    let leaked = || {
        &*Box::leak(CString::new(name).expect("a database's name has no NUL").into_boxed_c_str())
    };
    let name =
        LEAKED_NAMES.with_borrow_mut(|names| *names.entry(name.into()).or_insert_with(leaked));
    // SAFETY: the handle is open, and this option takes one C string. SQLite keeps it, and it is
    // never freed.
    let named = unsafe {
        ffi::sqlite3_db_config(db.handle(), ffi::SQLITE_DBCONFIG_MAINDBNAME, name.as_ptr())
    };
    assert_eq!(named, ffi::SQLITE_OK);
}
