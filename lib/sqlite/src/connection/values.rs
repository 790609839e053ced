//! Values and statements at the level of SQLite's C interface, for code that SQLite calls back,
//! such as a virtual table. rusqlite's own statement borrows its connection, so it cannot be kept
//! inside something that the connection owns.
#![allow(unsafe_code)]

use std::{ffi::c_int, marker::PhantomData, ptr, slice};

use rusqlite::{ffi, types::ValueRef};

use super::authorizer::{CurrentAuthor, SqlAuthor};
use crate::storage::with_clock_stopped_at;

/// A result whose error is only SQLite's result code. SQLite's message is dropped, since it can
/// quote a withheld value.
pub type CodeResult<T> = Result<T, c_int>;

/// Turns one of SQLite's result codes into a `Result`, in which any code but `SQLITE_OK` is an
/// error.
pub fn check_result_code(code: c_int) -> CodeResult<()> {
    if code == ffi::SQLITE_OK { Ok(()) } else { Err(code) }
}

/// A pointer to a SQL value that SQLite owns, and that stays valid for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RawValue<'a>(*mut ffi::sqlite3_value, PhantomData<&'a ()>);

impl<'a> RawValue<'a> {
    /// Wraps a pointer to one of SQLite's values.
    ///
    /// # Safety
    /// `value` must stay valid and unchanged for `'a`.
    pub unsafe fn new(value: *mut ffi::sqlite3_value) -> Self {
        Self(value, PhantomData)
    }

    /// Reads the value in the type that it has. Fails if SQLite runs out of memory for its text.
    #[inline]
    pub fn read(self) -> CodeResult<ValueRef<'a>> {
        // SAFETY: the value is valid. Each accessor is the one for its type, so none converts it
        // twice, and the length is asked for after the pointer, as SQLite requires.
        unsafe {
            let bytes = |start: *const u8| match ffi::sqlite3_value_bytes(self.0) as usize {
                0 => Ok(&[][..]),
                _ if start.is_null() => Err(ffi::SQLITE_NOMEM),
                length => Ok(slice::from_raw_parts(start, length)),
            };
            Ok(match ffi::sqlite3_value_type(self.0) {
                ffi::SQLITE_INTEGER => ValueRef::Integer(ffi::sqlite3_value_int64(self.0)),
                ffi::SQLITE_FLOAT => ValueRef::Real(ffi::sqlite3_value_double(self.0)),
                ffi::SQLITE_TEXT => match ffi::sqlite3_value_text(self.0) {
                    start if start.is_null() => return Err(ffi::SQLITE_NOMEM),
                    start => ValueRef::Text(bytes(start)?),
                },
                ffi::SQLITE_BLOB => ValueRef::Blob(bytes(ffi::sqlite3_value_blob(self.0).cast())?),
                _ => ValueRef::Null,
            })
        }
    }

    /// Reads the value as `sum` does: NULL, or a number. A text that is no number as a whole, and a
    /// BLOB, count as the floating-point number that they start with.
    #[inline]
    pub fn read_as_summand(self) -> CodeResult<ValueRef<'static>> {
        match self.read()? {
            ValueRef::Null => Ok(ValueRef::Null),
            ValueRef::Integer(integer) => Ok(ValueRef::Integer(integer)),
            ValueRef::Real(real) => Ok(ValueRef::Real(real)),
            // SAFETY: the value is valid. The conversion changes only a copy, which is then freed.
            ValueRef::Text(_) | ValueRef::Blob(_) => unsafe {
                let copy = ffi::sqlite3_value_dup(self.0);
                if copy.is_null() {
                    return Err(ffi::SQLITE_NOMEM);
                }
                let number = match ffi::sqlite3_value_numeric_type(copy) {
                    ffi::SQLITE_INTEGER => ValueRef::Integer(ffi::sqlite3_value_int64(copy)),
                    _ => ValueRef::Real(ffi::sqlite3_value_double(copy)),
                };
                ffi::sqlite3_value_free(copy);
                Ok(number)
            },
        }
    }

    /// Whether the value is NULL.
    pub fn is_null(self) -> bool {
        // SAFETY: the value is valid, and this accessor leaves it as it is.
        unsafe { ffi::sqlite3_value_type(self.0) == ffi::SQLITE_NULL }
    }

    /// Whether the value carries a subtype, as the results of the JSON functions do.
    pub fn has_subtype(self) -> bool {
        // SAFETY: the value is valid, and this accessor leaves it as it is.
        unsafe { ffi::sqlite3_value_subtype(self.0) != 0 }
    }

    /// The value converted to a floating-point number, as `CAST(x AS REAL)` would convert it.
    pub fn as_real(self) -> f64 {
        // SAFETY: the value is valid, and this accessor leaves it as it is.
        unsafe { ffi::sqlite3_value_double(self.0) }
    }

    /// Whether the value was bound to a placeholder of the statement, as opposed to being computed
    /// or read from a table.
    pub fn is_bound_parameter(self) -> bool {
        // SAFETY: whoever made this `RawValue` promised that its pointer stays valid while it is used.
        unsafe { ffi::sqlite3_value_frombind(self.0) != 0 }
    }

    /// Calls `visit` for each value of an `IN` list. This value must be such a list, which a
    /// virtual table has asked to get all at once.
    pub fn each_in_list(self, mut visit: impl FnMut(RawValue) -> CodeResult<()>) -> CodeResult<()> {
        let mut item = ptr::null_mut();
        // SAFETY: the value is valid, and SQLite returns an error if it is no such list.
        let mut code = unsafe { ffi::sqlite3_vtab_in_first(self.0, &mut item) };
        while code == ffi::SQLITE_OK {
            // SAFETY: an item is valid until the next one is asked for, and `visit` cannot keep it.
            visit(unsafe { RawValue::new(item) })?;
            // SAFETY: the list is still valid.
            code = unsafe { ffi::sqlite3_vtab_in_next(self.0, &mut item) };
        }
        if code == ffi::SQLITE_DONE { Ok(()) } else { Err(code) }
    }
}

/// A query that is compiled and run with the rights of the policy's rules. The statement need not
/// borrow its connection, because SQLite keeps even a closed connection alive until its last
/// statement is gone.
pub struct RuleStatement {
    statement: *mut ffi::sqlite3_stmt,
    authorship: CurrentAuthor,
}

impl RuleStatement {
    /// Compiles `sql` on `db` with the rights of the policy, which may read the real tables.
    ///
    /// # Safety
    /// `db` must be an open connection.
    pub unsafe fn compile(
        db: *mut ffi::sqlite3,
        authorship: &CurrentAuthor,
        sql: &str,
    ) -> CodeResult<Self> {
        let length = c_int::try_from(sql.len()).map_err(|_| ffi::SQLITE_TOOBIG)?;
        let mut statement = ptr::null_mut();
        check_result_code(authorship.run_as(SqlAuthor::Policy, || {
            // SAFETY: `db` is open, and `sql` has `length` bytes.
            unsafe {
                ffi::sqlite3_prepare_v2(
                    db,
                    sql.as_ptr().cast(),
                    length,
                    &mut statement,
                    ptr::null_mut(),
                )
            }
        }))?;
        Ok(Self { statement, authorship: authorship.clone() })
    }

    /// Binds a copy of `value` to the statement's parameter with this number, counted from 1. Call
    /// `reset` first if the statement has been stepped.
    pub fn bind(&mut self, parameter: c_int, value: RawValue) -> CodeResult<()> {
        // SAFETY: the statement and the value are valid, and SQLite copies the value.
        check_result_code(unsafe { ffi::sqlite3_bind_value(self.statement, parameter, value.0) })
    }

    /// Moves to the query's next row, and returns whether there is one. The query sees the real
    /// clock, whatever time the agent's query sees.
    pub fn step(&mut self) -> CodeResult<bool> {
        // SAFETY: the statement is valid, and no value of its last row is still borrowed.
        let step = || unsafe { ffi::sqlite3_step(self.statement) };
        match self.authorship.run_as(SqlAuthor::Policy, || with_clock_stopped_at(None, step)) {
            ffi::SQLITE_ROW => Ok(true),
            ffi::SQLITE_DONE => Ok(false),
            code => Err(code),
        }
    }

    /// The value in this column of the current row. The value is NULL if there is no such column,
    /// or no current row.
    pub fn column(&self, column: usize) -> RawValue<'_> {
        // SAFETY: the value lasts until the next step or reset, which this borrow rules out.
        unsafe { RawValue::new(ffi::sqlite3_column_value(self.statement, column as c_int)) }
    }

    /// Rewinds the statement, so that it can get new parameters and run again.
    pub fn reset(&mut self) {
        // SAFETY: the statement is valid. The result only repeats the last step's error.
        unsafe { ffi::sqlite3_reset(self.statement) };
    }
}

impl Drop for RuleStatement {
    fn drop(&mut self) {
        // SAFETY: the statement is valid, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.statement) };
    }
}
