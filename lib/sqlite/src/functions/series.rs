//! `generate_series(start, stop [, step])`. rusqlite's own overflows at the ends of the range, and gives
//! no rows for a series that counts down.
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

use super::arguments::Number;

/// The hidden columns `start`, `stop` and `step`.
const ARGUMENT_COLUMNS: [c_int; 3] = [1, 2, 3];
const USAGE: &str =
    "generate_series(start, stop [, step]) takes whole numbers, and a step that is not 0";

pub fn register(db: &Connection) -> Result<()> {
    const MODULE: Module<Series> = Module::eponymous_only_module();
    db.create_module(c"generate_series", &MODULE, None::<()>)
}

#[repr(C)]
struct Series(ffi::sqlite3_vtab);

// SAFETY: SQLite's part is plain data that only the connection's thread uses.
unsafe impl Send for Series {}

// SAFETY: it is `repr(C)`, and starts with SQLite's part.
unsafe impl VTab for Series {
    type Aux = ();
    type Cursor<'a> = Cursor;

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
                // The argument comes from a table that this plan reads later.
                Some((false, _)) => return Ok(false),
                // SQLite also asks about each side of an OR alone, so this is an error only if it is run.
                None if column < ARGUMENT_COLUMNS[2] => return Ok(true),
                None => {}
            }
        }
        info.set_estimated_cost(1000.0);
        info.set_estimated_rows(1000);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::default())
    }
}

#[derive(Default)]
#[repr(C)]
struct Cursor {
    base: ffi::sqlite3_vtab_cursor,
    /// Start, stop and step.
    arguments: [i64; 3],
    /// None after the last row.
    value: Option<i64>,
}

impl Cursor {
    fn move_to(&mut self, value: Option<i64>) {
        let [_, stop, step] = self.arguments;
        self.value = value.filter(|&value| if step > 0 { value <= stop } else { value >= stop });
    }
}

// SAFETY: it is `repr(C)`, and starts with SQLite's part.
unsafe impl VTabCursor for Cursor {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, given: &Filters) -> Result<()> {
        let misused = || Error::ModuleError(USAGE.into());
        (self.arguments, self.value) = ([0, 0, 1], None);
        if given.iter().any(|value| value == ValueRef::Null) {
            return Ok(());
        }
        for (argument, value) in self.arguments.iter_mut().zip(given.iter()) {
            *argument = Number::of(value).and_then(Number::whole).ok_or_else(misused)?;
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
