//! The SQLite settings that rusqlite has no wrapper for.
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

/// Configures SQLite for this process. Must come before its first use.
///
/// Sorter threads stay off: with them, rows that tie come in another order each run, and paging
/// would repeat some and drop others.
pub fn initialize(memory_bytes: u64, holds_withheld_data: bool) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for (option, value) in [
            // The kernel counts memory, so SQLite need not take a lock at each allocation to do so.
            (ffi::SQLITE_CONFIG_MEMSTATUS, false),
            // Scanning an index in place of its table would return rows in a withheld column's order.
            (ffi::SQLITE_CONFIG_COVERING_INDEX_SCAN, !holds_withheld_data),
        ] {
            // SAFETY: both options take one `int`, and no other thread is using SQLite.
            assert_eq!(unsafe { ffi::sqlite3_config(option, c_int::from(value)) }, ffi::SQLITE_OK);
        }
        register_vfs(memory_bytes as usize / 4);
    });
}

/// Removes `dbstat`, which describes every page of every table.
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

/// Makes SQL know a connection's first database by `name` too.
pub fn name_main(db: &Connection, name: &str) {
    thread_local! {
        static NAMES: RefCell<HashMap<String, &'static CStr>> = RefCell::default();
    }
    let leaked = || {
        &*Box::leak(CString::new(name).expect("a database's name has no NUL").into_boxed_c_str())
    };
    let name = NAMES.with_borrow_mut(|names| *names.entry(name.into()).or_insert_with(leaked));
    // SAFETY: the handle is open, and this option takes one C string. SQLite keeps it, and it is never freed.
    let named = unsafe {
        ffi::sqlite3_db_config(db.handle(), ffi::SQLITE_DBCONFIG_MAINDBNAME, name.as_ptr())
    };
    assert_eq!(named, ffi::SQLITE_OK);
}
