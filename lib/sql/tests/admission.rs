//! Which SQL is admitted as one query.

use std::{ffi::CString, ptr};

use rusqlite::{Connection, ffi};
use shop_sql_messages::failure::FailureCode;
use shop_sql_syntax::admission::{admit, admit_with_placeholders, check_expression};

#[test]
fn each_refusal_has_its_code() {
    for (code, statements) in [
        (
            FailureCode::ReadOnlyViolation,
            &[
                "delete from t",
                "/* SELECT */ DROP TABLE t",
                ";; PRAGMA x",
                "\u{feff}VACUUM",
                "EXPLAIN SELECT 1",
                "TRUNCATE t",
                "WITH a(x) AS (SELECT (1)), b AS MATERIALIZED (SELECT 2) REPLACE INTO t SELECT 1",
                "WITH a AS (DELETE FROM t RETURNING *) SELECT * FROM a",
                "CREATE TRIGGER t AFTER INSERT ON x BEGIN SELECT 1; END",
            ][..],
        ),
        (
            FailureCode::MultipleStatements,
            &["SELECT 1; SELECT 2", "SELECT ';'; --\n x", "SELECT 1;;;'"],
        ),
        (
            FailureCode::InvalidArgument,
            &["", ";", "/* open", "SELECT 1\0", "SELECT :a", "SELECT $a(;)", &" ".repeat(201)],
        ),
    ] {
        for sql in statements {
            assert_eq!(admit(sql, 200).unwrap_err().code, code, "{sql}");
        }
    }
}

#[test]
fn queries_pass_as_written() {
    for (sql, text) in [
        ("; SELECT 1 ;; -- more; DROP", "SELECT 1 "),
        (
            "SELECT 'a;''b', \"c;\", [d;], `e;` /* ; */",
            "SELECT 'a;''b', \"c;\", [d;], `e;` /* ; */",
        ),
        ("WITH replace(end) AS (SELECT 1) SELECT replace(end, 1, 2) end FROM replace;", ""),
        ("SELECT id::text FROM t;", ""),
        ("SELEC 1;", ""),
    ] {
        let expected = if text.is_empty() { sql.trim_end_matches(';') } else { text };
        assert_eq!(admit(sql, 200).unwrap().text(), expected);
    }
}

#[test]
fn policy_expressions_cannot_leave_their_parentheses() {
    for sql in ["a = ')'", "f(a) -- note", "(a) OR (b)"] {
        assert_eq!(check_expression(sql), Ok(()), "{sql}");
    }
    for sql in ["", " -- x", "1) OR (1", "(a", "a /* open", "'open", "a; b", "a = ?"] {
        assert!(check_expression(sql).is_err(), "{sql}");
    }
}

/// Where SQLite ends the first statement and whether it is read-only, if it accepts one.
#[allow(unsafe_code)]
fn sqlite_reads(db: &Connection, sql: &str) -> Option<(usize, bool)> {
    let text = CString::new(sql).unwrap();
    let (mut statement, mut tail) = (ptr::null_mut(), ptr::null());
    // SAFETY: `text` outlives the statement, and `tail` points into it.
    unsafe {
        ffi::sqlite3_prepare_v2(db.handle(), text.as_ptr(), -1, &mut statement, &mut tail);
        let found = (!statement.is_null()).then(|| {
            (tail.offset_from(text.as_ptr()) as usize, ffi::sqlite3_stmt_readonly(statement) != 0)
        });
        ffi::sqlite3_finalize(statement);
        found
    }
}

#[test]
fn the_lexer_and_sqlite_agree_on_where_a_statement_ends() {
    const STARTS: &[&str] =
        &["SELECT ", "SELECT 1", "VALUES (1)", "WITH c AS (SELECT 1) ", ";", "", "SELECT 'a"];
    const PIECES: &[&str] = &[
        ";",
        ";",
        ";",
        "'",
        "''",
        "\"",
        "`",
        "[",
        "]",
        "--",
        "/*",
        "*/",
        "/",
        "*",
        "-",
        "\n",
        " ",
        "\r",
        "\x0b",
        "\x0c",
        "x'",
        "00",
        "1",
        ".",
        "e",
        "a",
        "é",
        "\u{feff}",
        "$a(",
        ":a",
        "::",
        "@",
        "?",
        "(",
        ")",
        ",",
        "\\",
        "SELECT 2",
        "DELETE FROM t",
    ];
    let db = Connection::open_in_memory().unwrap();
    db.execute("CREATE TABLE t (a)", []).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut compared = 0;
    for _ in 0..300_000 {
        let mut sql = random.choice(STARTS).unwrap().to_string();
        sql.extend((0..random.usize(1..8)).map(|_| *random.choice(PIECES).unwrap()));
        let verdict = admit_with_placeholders(&sql);
        let Some((end, read_only)) = sqlite_reads(&db, &sql) else { continue };
        compared += 1;
        match verdict {
            Ok(query) => {
                let own_end =
                    query.text().as_ptr() as usize - sql.as_ptr() as usize + query.text().len();
                assert_eq!((own_end + 1).min(sql.len()), end, "{sql:?}");
                assert!(read_only && db.prepare(&sql).is_ok(), "{sql:?}");
            }
            Err(refusal) if refusal.code == FailureCode::ReadOnlyViolation => {
                assert!(!read_only, "{sql:?}")
            }
            Err(refusal) => {
                assert_eq!(refusal.code, FailureCode::MultipleStatements, "{sql:?}");
                assert!(db.prepare(&sql).is_err(), "{sql:?}");
            }
        }
    }
    assert!(compared > 20_000, "only {compared} inputs were valid SQL");
}
