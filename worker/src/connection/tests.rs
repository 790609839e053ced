//! Each read-only layer inside the worker, with the layers above it out of the way.

use rusqlite::OpenFlags;
use shop_sql_wire::failure::Code;

use super::{
    authorizer::Author,
    library::initialize,
    raw::{Connection, FILE_NAME, connect, only_reads},
};
use crate::{
    error::{Error, Result},
    settings::{Settings, Source},
    storage::{self, Files},
};

const WRITES: [&str; 4] =
    ["INSERT INTO t VALUES (2)", "DELETE FROM t", "CREATE TABLE u (x)", "PRAGMA user_version = 1"];

pub(crate) fn settings() -> Settings {
    let policy = serde_json::json!({
        "version": 1, "database": {}, "audit": {}, "tables": {}, "queries": {}, "sandbox": { "landlock": "required" },
        "access": { "tables": "all", "tools": ["query_database"], "deny_functions": [], "hiding": "live" },
        "sealed": { "max_age_ms": 0, "max_mib": 9 }, "secrets": {}, "variables": {}, "views": {}, "review": {},
        "limits": { "default_rows": 9, "max_rows": 9, "max_reply_bytes": 999, "max_cell_bytes": 99, "max_sql_bytes": 99,
            "timeout_ms": 9999, "memory_mib": 99, "workers": 1 },
    });
    let policy = serde_json::from_value(policy).unwrap();
    initialize(&policy, false);
    let file = tempfile::NamedTempFile::new().unwrap();
    let db =
        rusqlite::Connection::open_with_flags_and_vfs(file.path(), OpenFlags::default(), c"unix").unwrap();
    db.execute_batch("CREATE TABLE t AS SELECT 1 AS x").unwrap();
    Settings {
        source: Source::Sample(std::fs::read(file.path()).unwrap().leak()),
        policy,
        compat: false,
        reviewing: false,
        variables: Default::default(),
        reports_reads: false,
        old: None,
        attached: Vec::new(),
    }
}

/// As a session leaves it.
fn connection() -> Connection {
    let Settings { source: Source::Sample(bytes), policy, .. } = settings() else { unreachable!() };
    let connection = Connection::direct(Files::sample(bytes), &policy).unwrap();
    connection.begin().unwrap();
    connection.lock_down().unwrap();
    connection
}

fn is_violation<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Failed(failure)) if failure.code == Code::ReadOnlyViolation)
}

#[test]
fn the_authorizer_refuses_to_compile_a_write() {
    let connection = connection();
    for sql in WRITES.into_iter().chain(["PRAGMA query_only = 0", "ATTACH 'x' AS x", "COMMIT"]) {
        assert!(is_violation(connection.compile(Author::Agent, sql).map_err(Error::from)), "{sql}");
    }
}

#[test]
fn without_it_a_compiled_write_is_recognised() {
    let connection = connection();
    for sql in WRITES {
        assert!(is_violation(only_reads(&connection.compile(Author::Server, sql).unwrap())), "{sql}");
    }
}

#[test]
fn without_those_query_only_refuses_even_what_the_file_layer_would_allow() {
    let (connection, write) = (connection(), "CREATE TEMP TABLE u (x)");
    assert!(is_violation(connection.own_sql(write)));
    connection.own_sql("PRAGMA query_only = 0").unwrap();
    connection.own_sql(write).unwrap();
}

#[test]
fn without_all_three_the_file_layer_cannot_write_even_if_asked_to_open_for_it() {
    let Source::Sample(bytes) = settings().source else { unreachable!() };
    storage::with_files(&Files::sample(bytes), || {
        let db = connect(FILE_NAME, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
        for sql in WRITES {
            assert!(is_violation(db.execute_batch(sql).map_err(Error::from)), "{sql}");
        }
    });
}
