//! Each read-only layer inside the worker, with the layers above it out of the way.

use shop_sql_wire::{
    call::{Call, Paging, Reply, Request},
    failure::Code,
};

use super::*;
use crate::{Settings, Source, reader::Reader, sql::prepare::only_reads, tools::Tools};

const WRITES: [&str; 4] =
    ["INSERT INTO t VALUES (2)", "DELETE FROM t", "CREATE TABLE u (x)", "PRAGMA user_version = 1"];

fn settings() -> Settings {
    let policy = serde_json::json!({
        "version": 1, "database": {}, "audit": {}, "tables": {}, "queries": {}, "sandbox": { "landlock": "required" },
        "access": { "tables": "all", "tools": ["query_database"], "deny_functions": [] },
        "limits": { "default_rows": 9, "max_rows": 9, "max_reply_bytes": 999, "max_cell_bytes": 99, "max_sql_bytes": 99,
            "timeout_ms": 9999, "memory_mib": 99, "workers": 1 },
    });
    let policy = serde_json::from_value(policy).unwrap();
    crate::sql::initialize(&policy);
    let file = tempfile::NamedTempFile::new().unwrap();
    let db = Connection::open_with_flags_and_vfs(file.path(), OpenFlags::default(), c"unix").unwrap();
    db.execute_batch("CREATE TABLE t AS SELECT 1 AS x").unwrap();
    Settings {
        source: Source::Sample(std::fs::read(file.path()).unwrap().leak()),
        policy,
        compat: false,
        reviewing: false,
    }
}

/// A production session.
pub(crate) fn session() -> Session {
    let Settings { source: Source::Sample(bytes), policy, .. } = settings() else { unreachable!() };
    Session::open(Files::sample(bytes), &policy).unwrap()
}

fn is_violation<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Failed(failure)) if failure.code == Code::ReadOnlyViolation)
}

#[test]
fn the_worker_repeats_the_fronts_checks() {
    let settings = settings();
    let mut tools = Tools::new(&settings, Reader::new(&settings, tempfile::tempfile().unwrap().into()));
    let query = |sql: &str| Call::Query { sql: sql.into(), paging: Paging::default() };
    for (call, code) in [
        (query("DELETE FROM t"), Code::ReadOnlyViolation),
        (query("SELECT 1; PRAGMA query_only = 0"), Code::MultipleStatements),
        (query(&format!("SELECT {}", "1".repeat(99))), Code::InvalidArgument),
        (Call::ListTables { filter: None, offset: 0 }, Code::PolicyDenied),
        (
            Call::Named { name: "q".into(), arguments: Vec::new(), paging: Paging::default() },
            Code::PolicyDenied,
        ),
        (Call::ReviewPolicy, Code::PolicyDenied),
    ] {
        let reply = tools.answer(&Request { call, time_left_ms: u64::MAX });
        assert!(matches!(&reply, Reply::Failed(failure) if failure.code == code), "{reply:?}");
    }
}

#[test]
fn the_authorizer_refuses_to_compile_a_write() {
    let session = session();
    for sql in WRITES.into_iter().chain(["PRAGMA query_only = 0", "ATTACH 'x' AS x", "COMMIT"]) {
        assert!(is_violation(session.db.prepare(sql).map_err(Error::from)), "{sql}");
    }
}

#[test]
fn without_it_a_compiled_write_is_recognised() {
    let session = session();
    session.running_own_sql.store(true, Ordering::Relaxed);
    for sql in WRITES {
        assert!(is_violation(only_reads(&session.db.prepare(sql).unwrap())), "{sql}");
    }
}

#[test]
fn without_those_query_only_refuses_even_what_the_file_layer_would_allow() {
    let (session, write) = (session(), "CREATE TEMP TABLE u (x)");
    assert!(is_violation(session.own_sql(write)));
    session.own_sql("PRAGMA query_only = 0").unwrap();
    session.own_sql(write).unwrap();
}

#[test]
fn without_all_three_the_file_layer_cannot_write_even_if_asked_to_open_for_it() {
    let Source::Sample(bytes) = settings().source else { unreachable!() };
    storage::with_files(Files::sample(bytes), || {
        let db = connect(FILE_NAME, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
        for sql in WRITES {
            assert!(is_violation(db.execute_batch(sql).map_err(Error::from)), "{sql}");
        }
    });
}
