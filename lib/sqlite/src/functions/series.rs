//! The table-valued function `generate_series(start, stop [, step])`. rusqlite's own version
//! overflows at the ends of the range, and gives no rows for a series that counts down.
#![allow(unsafe_code)]

use std::{
    borrow::Cow,
    ffi::{CStr, c_int},
};

use rusqlite::{
    Connection, Error, Result, ffi,
    types::ValueRef,
    vtab::{
        Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConfig, VTabConnection,
        VTabCursor,
    },
};

use super::arguments::SqlNumber;

/// The positions of the hidden columns `start`, `stop` and `step`, through which SQLite passes the
/// arguments of `generate_series`.
const ARGUMENT_COLUMNS: [c_int; 3] = [1, 2, 3];
/// The position of the hidden column `step`, the only optional argument of `generate_series`.
const STEP_COLUMN: c_int = ARGUMENT_COLUMNS[2];
/// How many rows the query planner is told to expect from `generate_series`.
const ESTIMATED_ROWS: i64 = 1000;
/// The error message for a call of `generate_series` with wrong arguments.
const USAGE_MESSAGE: &str =
    "generate_series(start, stop [, step]) takes whole numbers, and a step that is not 0";

/// Registers the table-valued function `generate_series` on a connection.
pub fn register(db: &Connection) -> Result<()> {
    const MODULE: Module<SeriesTable> = Module::eponymous_only_module();
    db.create_module(c"generate_series", &MODULE, None::<()>)
}

/// The virtual table behind `generate_series`. It has no state besides the part that SQLite
/// requires.
#[repr(C)]
struct SeriesTable(ffi::sqlite3_vtab);

// SAFETY: `sqlite3_vtab` is plain data that only the connection's thread uses.
unsafe impl Send for SeriesTable {}

// SAFETY: `SeriesTable` is `repr(C)`, and starts with SQLite's `sqlite3_vtab`.
unsafe impl VTab for SeriesTable {
    type Aux = ();
    type Cursor<'a> = SeriesCursor;

    fn connect(
        db: &mut VTabConnection,
        _: Option<&()>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        db.config(VTabConfig::Innocuous)?;
        let columns = c"CREATE TABLE x (value INTEGER, start HIDDEN, stop HIDDEN, step HIDDEN)";
        Ok((columns.into(), Self(ffi::sqlite3_vtab::default())))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        for column in ARGUMENT_COLUMNS {
            let equalities = info.constraints().enumerate().filter(|(_, constraint)| {
                constraint.column() == column
                    && constraint.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ
            });
            match equalities.map(|(at, constraint)| (constraint.is_usable(), at)).max() {
                Some((true, at)) => {
                    let mut usage = info.constraint_usage(at);
                    usage.set_argv_index(column);
                    usage.set_omit(true);
                }
                // The argument comes from a table that this plan reads later, so the plan is
                // refused.
                Some((false, _)) => return Ok(false),
                // A required argument is missing. SQLite also asks about each side of an OR alone,
                // so that is an error only if this plan is run.
                None if column != STEP_COLUMN => return Ok(true),
                None => {}
            }
        }
        info.set_estimated_cost(ESTIMATED_ROWS as f64);
        info.set_estimated_rows(ESTIMATED_ROWS);
        Ok(true)
    }

    fn open(&self) -> Result<SeriesCursor> {
        Ok(SeriesCursor::default())
    }
}

/// The state of one scan of `generate_series`.
#[derive(Default)]
#[repr(C)]
struct SeriesCursor {
    /// The part of a virtual table's cursor that SQLite requires at its start.
    base: ffi::sqlite3_vtab_cursor,
    /// The series' start, stop and step, in that order.
    arguments: [i64; 3],
    /// The number in the current row, or `None` after the last row.
    value: Option<i64>,
}

impl SeriesCursor {
    /// Makes `value` the current row's number, or ends the series if `value` is past its stop.
    fn move_to(&mut self, value: Option<i64>) {
        let [_, stop, step] = self.arguments;
        self.value = value.filter(|&value| if step > 0 { value <= stop } else { value >= stop });
    }
}

// SAFETY: `SeriesCursor` is `repr(C)`, and starts with SQLite's `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for SeriesCursor {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, given: &Filters) -> Result<()> {
        let misused = || Error::ModuleError(USAGE_MESSAGE.into());
        // The step is 1 unless it is given.
        self.arguments = [0, 0, 1];
        self.value = None;
        if given.iter().any(|value| value == ValueRef::Null) {
            return Ok(());
        }
        for (argument, value) in self.arguments.iter_mut().zip(given.iter()) {
            *argument = SqlNumber::from_value(value)
                .and_then(SqlNumber::as_exact_integer)
                .ok_or_else(misused)?;
        }
        let [start, _, step] = self.arguments;
        if given.len() < 2 || step == 0 {
            return Err(misused());
        }
        self.move_to(Some(start));
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        let [.., step] = self.arguments;
        self.move_to(self.value.and_then(|value| value.checked_add(step)));
        Ok(())
    }

    fn eof(&self) -> bool {
        self.value.is_none()
    }

    fn column(&self, result: &mut Context, column: c_int) -> Result<()> {
        let argument = ARGUMENT_COLUMNS.iter().position(|&argument| argument == column);
        result.set_result(argument.map(|at| self.arguments[at]).or(self.value))
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.value.unwrap_or_default())
    }
}
