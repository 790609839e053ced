//! A virtual table that takes the place of one that cannot be read, and fails with the cause. Only a schema
//! can make one, so no query can have the server report a fault that is not there.

#![allow(unsafe_code)]

use std::{
    borrow::Cow,
    ffi::{CStr, c_int},
};

use rusqlite::{
    Connection, Error, Result, ffi,
    vtab::{
        Context, CreateVTab, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor,
        VTabKind, dequote,
    },
};
use shop_sql_syntax::names::quote;

const MODULE_NAME: &str = "shop_sql_unreadable";

/// Without a cause, the table is damaged.
pub fn unreadable_table(name: &str, cause: Option<&str>) -> String {
    format!(
        "CREATE VIRTUAL TABLE {} USING {MODULE_NAME}({})",
        quote(name),
        cause.map(quote).unwrap_or_default()
    )
}

pub fn register(db: &Connection) -> Result<()> {
    const MODULE: Module<Unreadable> = Module::read_only_module();
    db.create_module(MODULE_NAME, &MODULE, None::<()>)
}

enum Unreadable {}

// SAFETY: no value of it exists, so SQLite never gets one.
unsafe impl VTab for Unreadable {
    type Aux = ();
    type Cursor<'a> = Self;

    fn connect(
        _: &mut VTabConnection,
        _: Option<&()>,
        _: &str,
        _: &str,
        _: &str,
        cause: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        Err(match cause.first() {
            Some(cause) => Error::ModuleError(dequote(cause).into()),
            None => Error::SqliteFailure(
                ffi::Error::new(ffi::SQLITE_CORRUPT),
                Some("database disk image is malformed".into()),
            ),
        })
    }

    fn best_index(&self, _: &mut IndexInfo) -> Result<bool> {
        match *self {}
    }

    fn open(&self) -> Result<Self> {
        match *self {}
    }
}

impl CreateVTab for Unreadable {
    const KIND: VTabKind = VTabKind::Default;
}

// SAFETY: as above.
unsafe impl VTabCursor for Unreadable {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, _: &Filters) -> Result<()> {
        match *self {}
    }

    fn next(&mut self) -> Result<()> {
        match *self {}
    }

    fn eof(&self) -> bool {
        match *self {}
    }

    fn column(&self, _: &mut Context, _: c_int) -> Result<()> {
        match *self {}
    }

    fn rowid(&self) -> Result<i64> {
        match *self {}
    }
}
