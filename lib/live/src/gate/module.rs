//! The C interface through which SQLite reaches a gate.
//!
//! rusqlite's own wrapper does not serve here. It needs a table that is `Send`, which one with open statements is
//! not, and it can neither tell whether a value is a bound parameter nor give a result a subtype.
//!
//! SQLite promises each callback the table that `connect` made or the cursor that `open` made, until
//! it has disconnected or closed it, and never uses one cursor from two callbacks at once.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr,
    rc::Rc,
    slice,
};

use rusqlite::{
    ffi::{self, SQLITE_OK, sqlite3_vtab, sqlite3_vtab_cursor},
    types::ValueRef,
};
use shop_sql_rules::plan::helper_name;
use shop_sql_sqlite::{
    connection::{Authorship, Coded, Connection, RawValue, RuleStatement, checked},
    error::Result,
};

use super::{
    access::Demand,
    condition::{Condition, Operator},
    cursor::{Cursor, Gate},
};

#[derive(Clone)]
struct Registered {
    gate: Rc<Gate>,
    authorship: Authorship,
}

#[repr(C)]
struct Table {
    base: sqlite3_vtab,
    db: *mut ffi::sqlite3,
    registered: Registered,
}

#[repr(C)]
struct Open {
    base: sqlite3_vtab_cursor,
    cursor: Cursor,
}

/// Makes the gate a table under its helper's name, which the agent cannot write.
pub fn register(connection: &Connection, gate: Rc<Gate>) -> Result<()> {
    let (db, authorship) = connection.for_module();
    let name = CString::new(helper_name(&gate.shape.name)).map_err(rusqlite::Error::NulError)?;
    let registered = Box::into_raw(Box::new(Registered { gate, authorship }));
    // SAFETY: the handle is open, and SQLite passes `registered` to `release` once, on failure too.
    let code = unsafe {
        ffi::sqlite3_create_module_v2(
            db.handle(),
            name.as_ptr(),
            &MODULE,
            registered.cast(),
            Some(release),
        )
    };
    Ok(checked(code).map_err(|code| rusqlite::Error::SqliteFailure(ffi::Error::new(code), None))?)
}

// Without `xCreate` it is a table under the module's own name, and no schema can make another.
static MODULE: ffi::sqlite3_module = ffi::sqlite3_module {
    xConnect: Some(connect),
    xBestIndex: Some(best_index),
    xDisconnect: Some(disconnect),
    xOpen: Some(open),
    xClose: Some(close),
    xFilter: Some(filter),
    xNext: Some(next),
    xEof: Some(eof),
    xColumn: Some(column),
    xRowid: Some(rowid),
    // SAFETY: the other fields are a version and optional functions, for which zero means none.
    ..unsafe { std::mem::zeroed() }
};

unsafe extern "C" fn release(registered: *mut c_void) {
    // SAFETY: it is the box that `register` made.
    drop(unsafe { Box::from_raw(registered.cast::<Registered>()) });
}

unsafe extern "C" fn connect(
    db: *mut ffi::sqlite3,
    registered: *mut c_void,
    _: c_int,
    _: *const *const c_char,
    out: *mut *mut sqlite3_vtab,
    _: *mut *mut c_char,
) -> c_int {
    // SAFETY: it is the box that `register` made, which lives until `release`.
    let registered = unsafe { &*registered.cast::<Registered>() }.clone();
    let Ok(declaration) = CString::new(registered.gate.declaration()) else {
        return ffi::SQLITE_ERROR;
    };
    // SAFETY: `db` is the connection that is calling, and the declaration is a C string.
    let code = unsafe { ffi::sqlite3_declare_vtab(db, declaration.as_ptr()) };
    if code == SQLITE_OK {
        let base = sqlite3_vtab { pModule: ptr::null(), nRef: 0, zErrMsg: ptr::null_mut() };
        // SAFETY: `out` points to a pointer, and a `Table` starts with what SQLite expects.
        unsafe { out.write(Box::into_raw(Box::new(Table { base, db, registered })).cast()) };
    }
    code
}

unsafe extern "C" fn disconnect(table: *mut sqlite3_vtab) -> c_int {
    // SAFETY: it is the box that `connect` made, and SQLite does not use it again.
    let table = unsafe { Box::from_raw(table.cast::<Table>()) };
    // SQLite would not close a connection that still has statements.
    table.registered.gate.forget_statements();
    SQLITE_OK
}

unsafe extern "C" fn best_index(
    table: *mut sqlite3_vtab,
    info: *mut ffi::sqlite3_index_info,
) -> c_int {
    // SAFETY: the table is connected, and `info` is SQLite's request.
    let (gate, (demand, positions)) = unsafe {
        let gate = &(*table.cast::<Table>()).registered.gate;
        (gate, demand_of(info, gate))
    };
    if let Some(message) = gate.objection(&demand) {
        // SAFETY: the table is connected.
        return unsafe { failed(table, message) };
    }
    let (choice, number) = gate.choose(&demand);
    for (argument, &taken) in choice.taken.iter().enumerate() {
        // SAFETY: the position is that of a constraint, and each has a usage. `omit` stays 0, so
        // SQLite checks the condition again.
        unsafe {
            (*(*info).aConstraintUsage.add(positions[taken])).argvIndex = argument as c_int + 1;
            if demand.conditions[taken].operator == Operator::In {
                ffi::sqlite3_vtab_in(info, positions[taken] as c_int, 1);
            }
        }
    }
    // SAFETY: SQLite lends `info` for this call, and frees the text that it allocates here.
    unsafe {
        let info = &mut *info;
        info.idxNum = number as c_int;
        info.idxStr = sqlite_string(&choice.step);
        info.needToFreeIdxStr = 1;
        info.orderByConsumed = choice.keeps_order.into();
        info.estimatedCost = choice.cost;
        info.estimatedRows = choice.rows as i64;
    }
    SQLITE_OK
}

/// What SQLite asks, and where each condition is among its constraints. `info` must be valid.
unsafe fn demand_of(info: *mut ffi::sqlite3_index_info, gate: &Gate) -> (Demand, Vec<usize>) {
    let columns = gate.shape.columns.len();
    // SAFETY: the arrays have the stated lengths.
    let (constraints, order, used) = unsafe {
        let info = &*info;
        (
            array(info.aConstraint, info.nConstraint),
            array(info.aOrderBy, info.nOrderBy),
            info.colUsed,
        )
    };
    let is_pattern = |op: u8| {
        matches!(op.into(), ffi::SQLITE_INDEX_CONSTRAINT_LIKE | ffi::SQLITE_INDEX_CONSTRAINT_GLOB)
    };
    let order = order.iter().map(|term| (term.iColumn as usize, term.desc != 0)).collect();
    let (mut conditions, mut positions) = (Vec::new(), Vec::new());
    for (position, constraint) in constraints.iter().enumerate() {
        let at = position as c_int;
        // SAFETY: `at` is the position of a constraint, and -1 only asks.
        let is_list = unsafe { ffi::sqlite3_vtab_in(info, at, -1) } != 0;
        let operator = match constraint.op.into() {
            // SQLite cannot say whether a later one is a list.
            _ if constraint.usable == 0
                || constraint.iColumn as usize >= columns
                || position >= 32 =>
            {
                continue;
            }
            ffi::SQLITE_INDEX_CONSTRAINT_EQ if is_list => Operator::In,
            ffi::SQLITE_INDEX_CONSTRAINT_EQ => Operator::Equal,
            ffi::SQLITE_INDEX_CONSTRAINT_IS | ffi::SQLITE_INDEX_CONSTRAINT_ISNULL => Operator::Is,
            ffi::SQLITE_INDEX_CONSTRAINT_GT => Operator::Above,
            ffi::SQLITE_INDEX_CONSTRAINT_GE => Operator::AtLeast,
            ffi::SQLITE_INDEX_CONSTRAINT_LT => Operator::Below,
            ffi::SQLITE_INDEX_CONSTRAINT_LE => Operator::AtMost,
            _ => continue,
        };
        // SAFETY: `at` is the position of a constraint, and its collation's name is a C string.
        let (collation, has_value) = unsafe {
            let collation = CStr::from_ptr(ffi::sqlite3_vtab_collation(info, at));
            (
                collation.to_string_lossy(),
                ffi::sqlite3_vtab_rhs_value(info, at, &mut ptr::null_mut()) == SQLITE_OK,
            )
        };
        let condition = Condition {
            column: constraint.iColumn as usize,
            operator,
            collation: collation.into_owned(),
            is_constant: has_value
                || c_int::from(constraint.op) == ffi::SQLITE_INDEX_CONSTRAINT_ISNULL,
            beside_pattern: constraints
                .iter()
                .any(|other| other.iColumn == constraint.iColumn && is_pattern(other.op)),
        };
        if gate.may_take(&condition) {
            conditions.push(condition);
            positions.push(position);
        }
    }
    (Demand { conditions, order, used }, positions)
}

/// `start` must point to `length` items, unless there are none.
unsafe fn array<'a, T>(start: *const T, length: c_int) -> &'a [T] {
    // SAFETY: the caller's promise.
    if length > 0 { unsafe { slice::from_raw_parts(start, length as usize) } } else { &[] }
}

/// Text that SQLite will free. Null if there is no memory, which SQLite takes for no text.
fn sqlite_string(text: &str) -> *mut c_char {
    let text = CString::new(text).unwrap_or_default();
    // SAFETY: the format takes one C string.
    unsafe { ffi::sqlite3_mprintf(c"%s".as_ptr(), text.as_ptr()) }
}

unsafe extern "C" fn open(table: *mut sqlite3_vtab, out: *mut *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: the table is connected, `out` points to a pointer, and an `Open` starts with what SQLite expects.
    unsafe {
        let cursor = Cursor::new(Rc::clone(&(*table.cast::<Table>()).registered.gate));
        out.write(
            Box::into_raw(Box::new(Open { base: sqlite3_vtab_cursor { pVtab: table }, cursor }))
                .cast(),
        );
    }
    SQLITE_OK
}

unsafe extern "C" fn close(open: *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: it is the box that `open` made, and SQLite does not use it again.
    drop(unsafe { Box::from_raw(open.cast::<Open>()) });
    SQLITE_OK
}

unsafe extern "C" fn filter(
    open: *mut sqlite3_vtab_cursor,
    number: c_int,
    _: *const c_char,
    count: c_int,
    values: *mut *mut ffi::sqlite3_value,
) -> c_int {
    // SAFETY: the cursor is open, so its table and connection are. There are `count` values, valid
    // during this call, and a `RawValue` is laid out as a pointer to one.
    unsafe {
        let table = (*open).pVtab.cast::<Table>();
        let compile =
            |sql: &str| RuleStatement::compile((*table).db, &(*table).registered.authorship, sql);
        let values = array(values.cast::<RawValue>(), count);
        reported(open, (*open.cast::<Open>()).cursor.start(number as usize, values, &compile))
    }
}

unsafe extern "C" fn next(open: *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: the cursor is open.
    unsafe { reported(open, (*open.cast::<Open>()).cursor.advance()) }
}

unsafe extern "C" fn eof(open: *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: the cursor is open.
    unsafe { (*open.cast::<Open>()).cursor.is_at_end.into() }
}

unsafe extern "C" fn rowid(open: *mut sqlite3_vtab_cursor, out: *mut i64) -> c_int {
    // SAFETY: the cursor is open and on a row, and `out` points to one 64-bit integer.
    unsafe { out.write((*open.cast::<Open>()).cursor.rowid()) };
    SQLITE_OK
}

unsafe extern "C" fn column(
    open: *mut sqlite3_vtab_cursor,
    out: *mut ffi::sqlite3_context,
    column: c_int,
) -> c_int {
    // SAFETY: the cursor is open and on a row, `out` is SQLite's, and it copies the bytes.
    unsafe {
        let (copied, utf8) = (ffi::SQLITE_TRANSIENT(), ffi::SQLITE_UTF8 as u8);
        let (value, subtype) = match (*open.cast::<Open>()).cursor.value(column as usize) {
            Ok(found) => found,
            Err(code) => return code,
        };
        match value {
            ValueRef::Null => {}
            ValueRef::Integer(integer) => ffi::sqlite3_result_int64(out, integer),
            ValueRef::Real(real) => ffi::sqlite3_result_double(out, real),
            ValueRef::Text(text) => ffi::sqlite3_result_text64(
                out,
                text.as_ptr().cast(),
                text.len() as u64,
                copied,
                utf8,
            ),
            ValueRef::Blob(blob) => {
                ffi::sqlite3_result_blob64(out, blob.as_ptr().cast(), blob.len() as u64, copied)
            }
        }
        if subtype != 0 {
            ffi::sqlite3_result_subtype(out, subtype);
        }
    }
    SQLITE_OK
}

/// The code for SQLite. A rule's own error gets fixed words. The cursor must be open.
unsafe fn reported(open: *mut sqlite3_vtab_cursor, outcome: Coded<()>) -> c_int {
    let Err(code) = outcome else { return SQLITE_OK };
    if !matches!(
        code & 0xff,
        ffi::SQLITE_ERROR | ffi::SQLITE_AUTH | ffi::SQLITE_MISMATCH | ffi::SQLITE_TOOBIG
    ) {
        return code;
    }
    // SAFETY: an open cursor's table is connected.
    unsafe {
        let table = (*open).pVtab;
        let gate: &Gate = &(*table.cast::<Table>()).registered.gate;
        let name = &gate.shape.name;
        failed(
            table,
            &format!("{name} cannot be read: a rule of the policy fails on it. Tell the user so"),
        )
    }
}

/// The code for SQLite, which finds `message` in the table. That must be connected.
unsafe fn failed(table: *mut sqlite3_vtab, message: &str) -> c_int {
    // SAFETY: the caller's promise. SQLite takes the message, and frees it.
    unsafe {
        ffi::sqlite3_free((*table).zErrMsg.cast());
        (*table).zErrMsg = sqlite_string(message);
    }
    ffi::SQLITE_ERROR
}
