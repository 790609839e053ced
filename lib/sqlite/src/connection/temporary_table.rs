//! A virtual table that shows rows from Rust's memory to SQL, for as long as a guard lives.
//!
//! It is a module that is its own table, so creating it writes nothing, not even to `temp`. The
//! connection keeps `query_only` on.
#![allow(unsafe_code)]

use std::{
    borrow::Cow,
    ffi::{CStr, CString, c_int},
    panic::RefUnwindSafe,
    ptr,
    sync::Arc,
};

use rusqlite::{
    Connection, Error, Result, ffi,
    types::ValueRef,
    vtab::{
        Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, VTabCursor,
    },
};

/// How many rows the query planner is told to expect. It assumes as many for a `GROUP BY`.
const ESTIMATED_ROWS: i64 = 100;

/// The rows of a temporary table, each of which has a number.
pub trait TemporaryRows: Send + Sync + RefUnwindSafe {
    /// Adds to `rows` the numbers of the rows that the table gives for these arguments, in order.
    /// There are no arguments if the query has passed none. Returns `None` to make the query fail.
    fn select_rows(&self, arguments: &[ValueRef], rows: &mut Vec<u32>) -> Option<()>;
    /// Passes the value in one column of a row to `take`.
    fn read_value(&self, row: u32, column: usize, take: &mut dyn FnMut(ValueRef));
}

/// What a temporary table consists of.
#[derive(Clone)]
pub struct TemporaryTableDefinition {
    /// The table's name.
    pub name: String,
    /// The definition of each column, as in `CREATE TABLE`.
    pub columns: Vec<String>,
    /// How many arguments the table takes. SQL passes all of them or none: as it does to a
    /// table-valued function, or by `=` conditions on the columns that `argument_column` names.
    pub argument_count: usize,
    /// The table's rows.
    pub rows: Arc<dyn TemporaryRows>,
}

/// Returns the name of the hidden column that takes a temporary table's argument with this number.
pub fn argument_column(number: usize) -> String {
    format!("shop_sql_argument_{number}")
}

/// The guard of a temporary table. Dropping it removes the table from its connection.
pub struct TemporaryTable<'a> {
    db: &'a Connection,
    name: CString,
}

impl<'a> TemporaryTable<'a> {
    /// Adds a temporary table to a connection.
    pub fn create(db: &'a Connection, definition: TemporaryTableDefinition) -> Result<Self> {
        const MODULE: Module<MemoryTable> = Module::eponymous_only_module();
        let name = CString::new(definition.name.as_str())?;
        db.create_module(name.as_c_str(), &MODULE, Some(definition))?;
        Ok(Self { db, name })
    }
}

impl Drop for TemporaryTable<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and a null module is the documented way to remove one. SQLite
        // keeps the module's data until the last statement that uses it is gone.
        unsafe {
            ffi::sqlite3_create_module_v2(
                self.db.handle(),
                self.name.as_ptr(),
                ptr::null(),
                ptr::null_mut(),
                None,
            );
        }
    }
}

/// The virtual table behind a `TemporaryTable`.
#[repr(C)]
struct MemoryTable {
    /// The part of a virtual table that SQLite requires at its start.
    base: ffi::sqlite3_vtab,
    definition: TemporaryTableDefinition,
}

// SAFETY: `sqlite3_vtab` is plain data that only the connection's thread uses.
unsafe impl Send for MemoryTable {}

// SAFETY: `MemoryTable` is `repr(C)`, and starts with SQLite's `sqlite3_vtab`.
unsafe impl VTab for MemoryTable {
    type Aux = TemporaryTableDefinition;
    type Cursor<'a> = MemoryCursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        definition: Option<&TemporaryTableDefinition>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let definition = definition.ok_or(Error::InvalidQuery)?.clone();
        let mut columns = definition.columns.clone();
        for number in 0..definition.argument_count {
            columns.push(format!("{} HIDDEN", argument_column(number)));
        }
        let statement = CString::new(format!("CREATE TABLE x ({})", columns.join(", ")))?;
        Ok((statement.into(), Self { base: ffi::sqlite3_vtab::default(), definition }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let first_argument = self.definition.columns.len();
        let has_arguments =
            info.constraints().any(|constraint| constraint.column() >= first_argument as c_int);
        let passed_arguments = if has_arguments { self.definition.argument_count } else { 0 };
        for number in 0..passed_arguments {
            let column = (first_argument + number) as c_int;
            let position = info.constraints().position(|constraint| {
                constraint.column() == column
                    && constraint.is_usable()
                    && constraint.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ
            });
            let Some(position) = position else { return Ok(false) };
            let mut usage = info.constraint_usage(position);
            usage.set_argv_index(number as c_int + 1);
            usage.set_omit(true);
        }
        info.set_estimated_cost(ESTIMATED_ROWS as f64);
        info.set_estimated_rows(ESTIMATED_ROWS);
        Ok(true)
    }

    fn open(&self) -> Result<MemoryCursor<'_>> {
        Ok(MemoryCursor {
            base: ffi::sqlite3_vtab_cursor::default(),
            definition: &self.definition,
            selected_rows: Vec::new(),
            position: 0,
        })
    }
}

/// The state of one scan of a temporary table.
#[repr(C)]
struct MemoryCursor<'a> {
    /// The part of a virtual table's cursor that SQLite requires at its start.
    base: ffi::sqlite3_vtab_cursor,
    definition: &'a TemporaryTableDefinition,
    /// The numbers of the rows that this scan gives.
    selected_rows: Vec<u32>,
    /// The position of the current row in `selected_rows`.
    position: usize,
}

// SAFETY: `MemoryCursor` is `repr(C)`, and starts with SQLite's `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for MemoryCursor<'_> {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, given: &Filters) -> Result<()> {
        let arguments: Vec<ValueRef> = given.iter().collect();
        self.selected_rows.clear();
        self.position = 0;
        let selected = self.definition.rows.select_rows(&arguments, &mut self.selected_rows);
        selected.ok_or_else(|| Error::ModuleError("a subquery's list is too long to cache".into()))
    }

    fn next(&mut self) -> Result<()> {
        self.position += 1;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.position >= self.selected_rows.len()
    }

    fn column(&self, result: &mut Context, column: c_int) -> Result<()> {
        let column = column as usize;
        // SQLite reads an argument's column only to test a condition that `best_index` was not given.
        if column >= self.definition.columns.len() {
            return Err(Error::InvalidQuery);
        }
        let mut outcome = Ok(());
        let row = self.selected_rows[self.position];
        self.definition
            .rows
            .read_value(row, column, &mut |value| outcome = result.set_result(value));
        outcome
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.selected_rows[self.position].into())
    }
}
