//! Each read-only layer inside the worker, with the layers above it out of the way.

use std::rc::Rc;

use rusqlite::OpenFlags;
use shop_sql_messages::failure::FailureCode;

use super::{
    authorizer::SqlAuthor,
    library::initialize_sqlite,
    opening::{FILE_NAME, open_through_vfs},
    raw::{GuardedConnection, require_read_only},
};
use crate::{
    error::{Error, Result},
    storage::{self, DatabaseFiles},
};

const WRITES: [&str; 4] =
    ["INSERT INTO t VALUES (2)", "DELETE FROM t", "CREATE TABLE u (x)", "PRAGMA user_version = 1"];

fn files() -> Rc<DatabaseFiles> {
    initialize_sqlite(99 << 20, false);
    let file = tempfile::NamedTempFile::new().unwrap();
    let db =
        rusqlite::Connection::open_with_flags_and_vfs(file.path(), OpenFlags::default(), c"unix")
            .unwrap();
    db.execute_batch("CREATE TABLE t AS SELECT 1 AS x").unwrap();
    DatabaseFiles::from_static_bytes(std::fs::read(file.path()).unwrap().leak())
}

/// A connection in its read transaction and locked down, as a session leaves it.
fn connection() -> GuardedConnection {
    let connection = GuardedConnection::open_as_main(files(), None).unwrap();
    connection.begin_read().unwrap();
    connection.lock_down().unwrap();
    connection
}

fn is_violation<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Failed(failure)) if failure.code == FailureCode::ReadOnlyViolation)
}

#[test]
fn the_authorizer_refuses_to_compile_a_write() {
    let connection = connection();
    for sql in WRITES.into_iter().chain(["PRAGMA query_only = 0", "ATTACH 'x' AS x", "COMMIT"]) {
        assert!(
            is_violation(connection.compile(SqlAuthor::Agent, sql).map_err(Error::from)),
            "{sql}"
        );
    }
}

#[test]
fn without_it_a_compiled_write_is_recognised() {
    let connection = connection();
    for sql in WRITES {
        assert!(
            is_violation(require_read_only(&connection.compile(SqlAuthor::Server, sql).unwrap())),
            "{sql}"
        );
    }
}

#[test]
fn without_those_query_only_refuses_even_what_the_file_layer_would_allow() {
    let (connection, write) = (connection(), "CREATE TEMP TABLE u (x)");
    assert!(is_violation(connection.execute_as_server(write)));
    connection.execute_as_server("PRAGMA query_only = 0").unwrap();
    connection.execute_as_server(write).unwrap();
}

#[test]
fn without_all_three_the_file_layer_cannot_write_even_if_asked_to_open_for_it() {
    storage::opening_files(&files(), || {
        let db = open_through_vfs(FILE_NAME, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
        for sql in WRITES {
            assert!(is_violation(db.execute_batch(sql).map_err(Error::from)), "{sql}");
        }
    });
}
