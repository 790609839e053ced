//! A virtual table that takes the place of a table which cannot be read, and fails with the cause.
//! Only a schema can create one, so no query can make the server report a fault that is not there.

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
use shop_sql_syntax::names::quote_name;

/// The name under which SQLite knows the virtual table module for unreadable tables.
const MODULE_NAME: &str = "shop_sql_unreadable";

/// A `CREATE VIRTUAL TABLE` statement for a table called `name` that fails every query with
/// `cause`. If no cause is given, the table reports that the database is corrupt.
pub fn unreadable_table_sql(name: &str, cause: Option<&str>) -> String {
    let argument = cause.map(quote_name).unwrap_or_default();
    format!("CREATE VIRTUAL TABLE {} USING {MODULE_NAME}({argument})", quote_name(name))
}

/// Registers the virtual table module for unreadable tables on a connection.
pub fn register(db: &Connection) -> Result<()> {
    const MODULE: Module<UnreadableTable> = Module::read_only_module();
    db.create_module(MODULE_NAME, &MODULE, None::<()>)
}

/// A virtual table that always fails to connect, so that no value of this type ever exists.
enum UnreadableTable {}

// SAFETY: no `UnreadableTable` can exist, so SQLite never gets one.
unsafe impl VTab for UnreadableTable {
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

impl CreateVTab for UnreadableTable {
    const KIND: VTabKind = VTabKind::Default;
}

// SAFETY: no `UnreadableTable` can exist, so SQLite never gets one as a cursor.
unsafe impl VTabCursor for UnreadableTable {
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
