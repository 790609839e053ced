//! Opens SQLite connections on the server's own file layer, the VFS.

use std::{rc::Rc, time::Duration};

use rusqlite::{OpenFlags, config::DbConfig};
use shop_sql_ipc::supervision::NonSqliteFormat;

use super::library;
use crate::{
    error::{DatabaseFault, Error, Result, SqliteMessage},
    reserved::RESERVED_SCHEMA,
    storage::{self, VFS_NAME, WritableFile},
};

/// The file name by which SQLite opens every real database. The VFS finds a file by its kind, and
/// looks at a name only to tell this database's log from that of a sealer's copy, which has none.
pub(super) const FILE_NAME: &str = "database";

/// Opens a SQLite connection whose files all come from the server's VFS.
pub(super) fn open_through_vfs(name: &str, access: OpenFlags) -> Result<rusqlite::Connection> {
    let flags = access | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = rusqlite::Connection::open_with_flags_and_vfs(name, flags, VFS_NAME)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // SQLite must not wait for a lock. The code that takes snapshots waits, with no lock held.
    db.busy_timeout(Duration::ZERO)?;
    Ok(db)
}

/// Opens a connection that has the real database attached under the reserved name. The `main`
/// database is a sealer's `copy`, or else an empty one in memory.
pub(super) fn open_with_file_attached(
    copy: Option<&Rc<dyn WritableFile>>,
) -> Result<rusqlite::Connection> {
    // `main` must have the file's text encoding. Each encoding is tried, because the header that
    // states it may still be in the write-ahead log.
    for encoding in ["UTF-8", "UTF-16le", "UTF-16be"] {
        let db = match copy {
            Some(copy) => storage::opening_copy(copy, || {
                open_through_vfs("copy", OpenFlags::SQLITE_OPEN_READ_WRITE)
            })?,
            None => open_through_vfs(":memory:", OpenFlags::SQLITE_OPEN_READ_WRITE)?,
        };
        library::remove_dbstat(&db);
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE, false)?;
        // Without a writable schema, one stored view that names `main.x` would fail the whole
        // schema. The setting also turns off SQLite's check of the schema's names, which
        // `Catalog::load` therefore repeats.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let sql =
            format!("PRAGMA encoding = '{encoding}'; ATTACH '{FILE_NAME}' AS {RESERVED_SCHEMA}");
        let Err(error) = db.execute_batch(&sql) else { return Ok(db) };
        if SqliteMessage::classify(&error.to_string()) != SqliteMessage::EncodingsDiffer {
            return Err(sql_error_as_damage(error.into()));
        }
    }
    Err(DatabaseFault::NotADatabase(NonSqliteFormat::Unknown).into())
}

/// Turns a SQL error into a report that the database is damaged. While SQLite loads a schema, even
/// a plain SQL error is the file's fault.
pub(super) fn sql_error_as_damage(error: Error) -> Error {
    match error {
        Error::Failed(failure) => DatabaseFault::Damaged(failure.message).into(),
        other => other,
    }
}
