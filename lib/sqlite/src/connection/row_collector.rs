//! An aggregate SQL function that hands each row's arguments to Rust code.
//!
//! `SELECT shop_sql_collect(a, b) FROM t` is several times quicker than stepping through
//! `SELECT a, b FROM t`, since SQLite never leaves its loop over the rows.
#![allow(unsafe_code)]

use std::{any::Any, cell::RefCell, ffi::c_int, ptr, slice};

use rusqlite::{Connection, ffi};

use super::values::RawValue;

/// The name of the aggregate function. It takes any number of arguments, and gives NULL.
pub const ROW_COLLECTOR: &str = "shop_sql_collect";

/// Something that takes the arguments of the row collector, one row at a time.
pub trait RowSink: Any {
    /// Takes one row. Returns `None` to make the statement fail.
    fn take_row(&mut self, values: &[RawValue]) -> Option<()>;
}

thread_local! {
    /// The sink of the statement that this thread is running. Without one the function fails, as it
    /// does in an agent's own SQL.
    static CURRENT_SINK: RefCell<Option<Box<dyn RowSink>>> = const { RefCell::new(None) };
}

/// Runs `work`, during which the row collector gives its rows to `sink`. Returns the sink, and what
/// `work` returned.
pub fn with_row_sink<S: RowSink, T>(sink: S, work: impl FnOnce() -> T) -> (S, T) {
    let outer_sink = CURRENT_SINK.replace(Some(Box::new(sink)));
    let result = work();
    let sink: Box<dyn Any> = CURRENT_SINK.replace(outer_sink).expect("the sink was set above");
    (*sink.downcast().expect("the sink keeps its type"), result)
}

/// Registers the row collector on a connection. rusqlite's own wrapper is not used, since it cannot
/// convert text to a number as `sum` does.
pub fn register_row_collector(db: &Connection) -> rusqlite::Result<()> {
    let name = std::ffi::CString::new(ROW_COLLECTOR)?;
    let flags = ffi::SQLITE_UTF8 | ffi::SQLITE_DIRECTONLY | ffi::SQLITE_SUBTYPE;
    // SAFETY: the handle is open, SQLite copies the name, and both callbacks have the right types.
    let code = unsafe {
        ffi::sqlite3_create_function_v2(
            db.handle(),
            name.as_ptr(),
            -1,
            flags,
            ptr::null_mut(),
            None,
            Some(collect_row),
            Some(finish_collecting),
            None,
        )
    };
    match code {
        ffi::SQLITE_OK => Ok(()),
        _ => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None)),
    }
}

/// SQLite's callback for each row.
unsafe extern "C" fn collect_row(
    context: *mut ffi::sqlite3_context,
    count: c_int,
    values: *mut *mut ffi::sqlite3_value,
) {
    let values: &[RawValue] = match count {
        0 => &[],
        // SAFETY: SQLite passes `count` values that stay valid during this call, and a `RawValue`
        // has the layout of a pointer to one.
        _ => unsafe { slice::from_raw_parts(values.cast(), count as usize) },
    };
    let taken = CURRENT_SINK.with_borrow_mut(|sink| sink.as_mut()?.take_row(values));
    if taken.is_none() {
        // SAFETY: the context is valid during this call, and SQLite copies the message.
        unsafe { ffi::sqlite3_result_error(context, c"the rows were not collected".as_ptr(), -1) };
    }
}

/// SQLite's callback after the last row. It leaves the result NULL.
extern "C" fn finish_collecting(_: *mut ffi::sqlite3_context) {}
