//! The C interface through which SQLite reaches a filtering table: a virtual table module.
//!
//! rusqlite's own wrapper does not serve here. It needs a table that is `Send`, which one with open
//! statements is not, and it can neither tell whether a value is a bound parameter nor give a
//! result a subtype.
//!
//! SQLite promises each callback the table that `connect_table` made or the cursor that
//! `open_cursor` made, until it has disconnected or closed it, and never uses one cursor from two
//! callbacks at once.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr,
    rc::Rc,
    slice,
};

use rusqlite::{
    ffi::{self, SQLITE_OK, sqlite3_index_constraint, sqlite3_vtab, sqlite3_vtab_cursor},
    types::ValueRef,
};
use shop_sql_rules::plan::reserved_name_for;
use shop_sql_sqlite::{
    connection::{
        CodeResult, CurrentAuthor, GuardedConnection, RawValue, RuleStatement, check_result_code,
    },
    error::Result,
};

use super::{
    condition::{ConditionOperator, OfferedCondition},
    cursor::FilteringTableCursor,
    request::{RequestedSortColumn, ScanRequest},
    table::FilteringTable,
};

/// How many of a request's constraints a filtering table looks at. SQLite cannot say of a later one
/// whether it is an `IN`.
const MAX_CONSTRAINTS: usize = 32;
/// The bits of an SQLite result code that hold the primary code, without the extended part.
const PRIMARY_RESULT_CODE_MASK: c_int = 0xff;

/// The data that SQLite keeps with a filtering table's module, and hands back when it connects to
/// the filtering table.
#[derive(Clone)]
struct FilteringTableModuleData {
    filtering_table: Rc<FilteringTable>,
    /// The switch that tells the authorizer whose SQL is being compiled, so that the filtering
    /// table's own query gets a rule's rights.
    authorship: CurrentAuthor,
}

/// A filtering table in the layout that SQLite expects of a virtual table, with SQLite's own fields
/// first.
#[repr(C)]
struct FilteringTableVtab {
    base: sqlite3_vtab,
    /// The connection on which the filtering table compiles its own queries.
    db: *mut ffi::sqlite3,
    module_data: FilteringTableModuleData,
}

/// A filtering table's cursor in the layout that SQLite expects of a virtual table's cursor, with
/// SQLite's own fields first.
#[repr(C)]
struct FilteringTableVtabCursor {
    base: sqlite3_vtab_cursor,
    cursor: FilteringTableCursor,
}

/// Makes `filtering_table` a virtual table of the connection, under a name that the agent's SQL
/// cannot contain.
pub fn register_filtering_table(
    connection: &GuardedConnection,
    filtering_table: Rc<FilteringTable>,
) -> Result<()> {
    let (db, authorship) = connection.for_registration();
    let name = CString::new(reserved_name_for(&filtering_table.visible_table.name))
        .map_err(rusqlite::Error::NulError)?;
    let module_data =
        Box::into_raw(Box::new(FilteringTableModuleData { filtering_table, authorship }));
    // SAFETY: the handle is open, and SQLite passes `module_data` to `free_module_data` once, on
    // failure too.
    let code = unsafe {
        ffi::sqlite3_create_module_v2(
            db.handle(),
            name.as_ptr(),
            &FILTERING_TABLE_MODULE,
            module_data.cast(),
            Some(free_module_data),
        )
    };
    Ok(check_result_code(code)
        .map_err(|code| rusqlite::Error::SqliteFailure(ffi::Error::new(code), None))?)
}

/// The callbacks of a filtering table. Without `xCreate`, the module is a table under its own name,
/// and no schema can make another.
static FILTERING_TABLE_MODULE: ffi::sqlite3_module = ffi::sqlite3_module {
    xConnect: Some(connect_table),
    xBestIndex: Some(plan_best_scan),
    xDisconnect: Some(disconnect_table),
    xOpen: Some(open_cursor),
    xClose: Some(close_cursor),
    xFilter: Some(start_cursor),
    xNext: Some(advance_cursor),
    xEof: Some(is_cursor_at_end),
    xColumn: Some(read_column),
    xRowid: Some(read_rowid),
    // SAFETY: the other fields are a version and optional functions, for which zero means none.
    ..unsafe { std::mem::zeroed() }
};

/// Frees the data that was registered with a filtering table's module. SQLite calls this when it
/// drops the module.
unsafe extern "C" fn free_module_data(module_data: *mut c_void) {
    // SAFETY: `module_data` is the box that `register_filtering_table` made.
    drop(unsafe { Box::from_raw(module_data.cast::<FilteringTableModuleData>()) });
}

/// SQLite's `xConnect` callback: declares the filtering table's columns, and writes a new virtual
/// table to `out`.
unsafe extern "C" fn connect_table(
    db: *mut ffi::sqlite3,
    module_data: *mut c_void,
    _argument_count: c_int,
    _arguments: *const *const c_char,
    out: *mut *mut sqlite3_vtab,
    _error_message: *mut *mut c_char,
) -> c_int {
    // SAFETY: `module_data` is the box that `register_filtering_table` made, which lives until
    // `free_module_data`.
    let module_data = unsafe { &*module_data.cast::<FilteringTableModuleData>() }.clone();
    let Ok(declaration) = CString::new(module_data.filtering_table.declaration_sql()) else {
        return ffi::SQLITE_ERROR;
    };
    // SAFETY: `db` is the connection that is calling, and the declaration is a C string.
    let code = unsafe { ffi::sqlite3_declare_vtab(db, declaration.as_ptr()) };
    if code == SQLITE_OK {
        let base = sqlite3_vtab { pModule: ptr::null(), nRef: 0, zErrMsg: ptr::null_mut() };
        let table = Box::new(FilteringTableVtab { base, db, module_data });
        // SAFETY: `out` points to a pointer, and a `FilteringTableVtab` starts with what SQLite
        // expects.
        unsafe { out.write(Box::into_raw(table).cast()) };
    }
    code
}

/// SQLite's `xDisconnect` callback: frees a filtering table's virtual table and its idle
/// statements.
unsafe extern "C" fn disconnect_table(table: *mut sqlite3_vtab) -> c_int {
    // SAFETY: `table` is the box that `connect_table` made, and SQLite does not use it again.
    let table = unsafe { Box::from_raw(table.cast::<FilteringTableVtab>()) };
    // SQLite would not close a connection that still has statements.
    table.module_data.filtering_table.finalize_idle_statements();
    SQLITE_OK
}

/// The filtering table behind one of SQLite's virtual tables. `table` must come from
/// `connect_table`, and stay connected for `'a`.
unsafe fn filtering_table_of_vtab<'a>(table: *mut sqlite3_vtab) -> &'a Rc<FilteringTable> {
    // SAFETY: the caller promises that `table` is a connected `FilteringTableVtab`.
    unsafe { &(*table.cast::<FilteringTableVtab>()).module_data.filtering_table }
}

/// SQLite's `xBestIndex` callback: plans a scan for the request in `info`, and writes the scan's
/// number and cost there.
unsafe extern "C" fn plan_best_scan(
    table: *mut sqlite3_vtab,
    info: *mut ffi::sqlite3_index_info,
) -> c_int {
    // SAFETY: SQLite passes a `table` that `connect_table` made and that it has not yet freed.
    let filtering_table = unsafe { filtering_table_of_vtab(table) };
    // SAFETY: `info` is SQLite's request, and is valid during this call.
    let (request, constraint_positions) = unsafe { read_scan_request(info, filtering_table) };
    if let Some(message) = filtering_table.unreadable_column_error(&request) {
        // SAFETY: SQLite passes a `table` that `connect_table` made and that it has not yet freed.
        return unsafe { fail_with_message(table, message) };
    }
    let (proposal, scan_number) = filtering_table.plan_scan(&request);
    for (argument, &taken) in proposal.taken_positions.iter().enumerate() {
        let constraint = constraint_positions[taken];
        // SAFETY: `constraint` is the position of a constraint, and each constraint has a usage.
        // The usage's `omit` stays 0, so SQLite checks the condition again.
        unsafe {
            (*(*info).aConstraintUsage.add(constraint)).argvIndex = argument as c_int + 1;
            if request.conditions[taken].operator == ConditionOperator::In {
                // This asks for the whole list at once, in place of one run of the loop for each
                // item.
                ffi::sqlite3_vtab_in(info, constraint as c_int, 1);
            }
        }
    }
    // SAFETY: SQLite lends `info` for this call.
    let info = unsafe { &mut *info };
    info.idxNum = scan_number as c_int;
    info.idxStr = allocate_sqlite_string(&proposal.query_plan_text);
    info.needToFreeIdxStr = 1;
    info.orderByConsumed = proposal.gives_requested_order.into();
    info.estimatedCost = proposal.estimated_cost;
    info.estimatedRows = proposal.estimated_rows as i64;
    SQLITE_OK
}

/// Reads what SQLite asks of `filtering_table`. Also returns, for each of the request's conditions,
/// its position among SQLite's constraints. `info` must be the argument of an `xBestIndex` call
/// that is under way.
unsafe fn read_scan_request(
    info: *mut ffi::sqlite3_index_info,
    filtering_table: &FilteringTable,
) -> (ScanRequest, Vec<usize>) {
    // SAFETY: the caller promises that `info` is valid, and its array of constraints has the stated
    // length.
    let constraints = unsafe { slice_from_c_array((*info).aConstraint, (*info).nConstraint) };
    // SAFETY: the caller promises that `info` is valid, and its array of sort terms has the stated
    // length.
    let order_by = unsafe { slice_from_c_array((*info).aOrderBy, (*info).nOrderBy) };
    // SAFETY: the caller promises that `info` is valid.
    let used_columns_mask = unsafe { (*info).colUsed };

    let mut order = Vec::new();
    for term in order_by {
        order.push(RequestedSortColumn {
            column: term.iColumn as usize,
            descending: term.desc != 0,
        });
    }
    let mut conditions = Vec::new();
    let mut constraint_positions = Vec::new();
    for (position, constraint) in constraints.iter().enumerate().take(MAX_CONSTRAINTS) {
        // The rowid's number is -1, which the cast puts past the shown columns, where the key's
        // columns are too.
        let is_on_shown_column =
            (constraint.iColumn as usize) < filtering_table.visible_table.columns.len();
        if constraint.usable == 0 || !is_on_shown_column {
            continue;
        }
        // SAFETY: the caller promises that `info` is valid, and `position` is among its
        // constraints.
        let condition = unsafe { read_condition(info, constraints, position) };
        if let Some(condition) = condition
            && filtering_table.can_trust_condition(&condition)
        {
            conditions.push(condition);
            constraint_positions.push(position);
        }
    }
    (ScanRequest { conditions, order, used_columns_mask }, constraint_positions)
}

/// Reads the constraint at `position` as a condition, or returns `None` if a filtering table has no
/// use for its operator. `info` must be the argument of an `xBestIndex` call that is under way, and
/// `constraints` must be its constraints.
unsafe fn read_condition(
    info: *mut ffi::sqlite3_index_info,
    constraints: &[sqlite3_index_constraint],
    position: usize,
) -> Option<OfferedCondition> {
    let constraint = &constraints[position];
    let position = position as c_int;
    let sqlite_operator = c_int::from(constraint.op);
    // SAFETY: `position` is that of a constraint of `info`, and -1 only asks whether it is an `IN`.
    let is_list = unsafe { ffi::sqlite3_vtab_in(info, position, -1) } != 0;
    let operator = match sqlite_operator {
        ffi::SQLITE_INDEX_CONSTRAINT_EQ if is_list => ConditionOperator::In,
        ffi::SQLITE_INDEX_CONSTRAINT_EQ => ConditionOperator::Equal,
        ffi::SQLITE_INDEX_CONSTRAINT_IS | ffi::SQLITE_INDEX_CONSTRAINT_ISNULL => {
            ConditionOperator::Is
        }
        ffi::SQLITE_INDEX_CONSTRAINT_GT => ConditionOperator::Greater,
        ffi::SQLITE_INDEX_CONSTRAINT_GE => ConditionOperator::GreaterOrEqual,
        ffi::SQLITE_INDEX_CONSTRAINT_LT => ConditionOperator::Less,
        ffi::SQLITE_INDEX_CONSTRAINT_LE => ConditionOperator::LessOrEqual,
        _ => return None,
    };
    // SAFETY: `position` is that of a constraint of `info`, and the name of a constraint's
    // collation is a C string.
    let collation = unsafe { CStr::from_ptr(ffi::sqlite3_vtab_collation(info, position)) };
    // SAFETY: `position` is that of a constraint of `info`, and the last argument points to a
    // pointer.
    let value_code = unsafe { ffi::sqlite3_vtab_rhs_value(info, position, &mut ptr::null_mut()) };
    let is_pattern_on_same_column = |other: &sqlite3_index_constraint| {
        other.iColumn == constraint.iColumn
            && matches!(
                other.op.into(),
                ffi::SQLITE_INDEX_CONSTRAINT_LIKE | ffi::SQLITE_INDEX_CONSTRAINT_GLOB
            )
    };
    Some(OfferedCondition {
        column: constraint.iColumn as usize,
        operator,
        collation: collation.to_string_lossy().into_owned(),
        is_constant: value_code == SQLITE_OK
            || sqlite_operator == ffi::SQLITE_INDEX_CONSTRAINT_ISNULL,
        may_derive_from_pattern: constraints.iter().any(is_pattern_on_same_column),
    })
}

/// Views a C array as a slice. `start` must point to `length` items, and may be null if `length` is
/// 0.
unsafe fn slice_from_c_array<'a, T>(start: *const T, length: c_int) -> &'a [T] {
    if length <= 0 {
        return &[];
    }
    // SAFETY: the caller promises that `start` points to `length` items.
    unsafe { slice::from_raw_parts(start, length as usize) }
}

/// Copies `text` into memory that SQLite will free. Returns null if there is no memory, which
/// SQLite takes for no text.
fn allocate_sqlite_string(text: &str) -> *mut c_char {
    let text = CString::new(text).unwrap_or_default();
    // SAFETY: the format takes one C string.
    unsafe { ffi::sqlite3_mprintf(c"%s".as_ptr(), text.as_ptr()) }
}

/// SQLite's `xOpen` callback: writes a new cursor on the filtering table to `out`.
unsafe extern "C" fn open_cursor(
    table: *mut sqlite3_vtab,
    out: *mut *mut sqlite3_vtab_cursor,
) -> c_int {
    // SAFETY: SQLite passes a `table` that `connect_table` made and that it has not yet freed.
    let filtering_table = Rc::clone(unsafe { filtering_table_of_vtab(table) });
    let base = sqlite3_vtab_cursor { pVtab: table };
    let cursor = Box::new(FilteringTableVtabCursor {
        base,
        cursor: FilteringTableCursor::new(filtering_table),
    });
    // SAFETY: `out` points to a pointer, and a `FilteringTableVtabCursor` starts with what SQLite
    // expects.
    unsafe { out.write(Box::into_raw(cursor).cast()) };
    SQLITE_OK
}

/// SQLite's `xClose` callback: frees a filtering table's cursor.
unsafe extern "C" fn close_cursor(cursor: *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: `cursor` is the box that `open_cursor` made, and SQLite does not use it again.
    drop(unsafe { Box::from_raw(cursor.cast::<FilteringTableVtabCursor>()) });
    SQLITE_OK
}

/// The filtering table's cursor inside one of SQLite's. `cursor` must come from `open_cursor`, stay
/// open for `'a`, and have no other user meanwhile.
unsafe fn filtering_table_cursor<'a>(
    cursor: *mut sqlite3_vtab_cursor,
) -> &'a mut FilteringTableCursor {
    // SAFETY: the caller promises that `cursor` is an open `FilteringTableVtabCursor` that nothing
    // else is using.
    unsafe { &mut (*cursor.cast::<FilteringTableVtabCursor>()).cursor }
}

/// SQLite's `xFilter` callback: starts the scan with this number, given a value for each of the
/// scan's conditions.
unsafe extern "C" fn start_cursor(
    cursor: *mut sqlite3_vtab_cursor,
    scan_number: c_int,
    _query_plan_text: *const c_char,
    value_count: c_int,
    values: *mut *mut ffi::sqlite3_value,
) -> c_int {
    // SAFETY: the cursor is open, so its table and its connection are. There are `value_count`
    // values, valid during this call, and a `RawValue` is laid out as a pointer to one.
    unsafe {
        let table = (*cursor).pVtab.cast::<FilteringTableVtab>();
        let compile =
            |sql: &str| RuleStatement::compile((*table).db, &(*table).module_data.authorship, sql);
        let values = slice_from_c_array(values.cast::<RawValue>(), value_count);
        let outcome =
            filtering_table_cursor(cursor).start_scan(scan_number as usize, values, &compile);
        result_code_for_agent(cursor, outcome)
    }
}

/// SQLite's `xNext` callback: moves a filtering table's cursor to its next row.
unsafe extern "C" fn advance_cursor(cursor: *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: SQLite passes a `cursor` that `open_cursor` made and that it has not yet closed.
    unsafe {
        let outcome = filtering_table_cursor(cursor).advance();
        result_code_for_agent(cursor, outcome)
    }
}

/// SQLite's `xEof` callback: returns 1 if a filtering table's cursor has gone past its last row,
/// and otherwise 0.
unsafe extern "C" fn is_cursor_at_end(cursor: *mut sqlite3_vtab_cursor) -> c_int {
    // SAFETY: SQLite passes a `cursor` that `open_cursor` made and that it has not yet closed.
    unsafe { filtering_table_cursor(cursor) }.is_at_end.into()
}

/// SQLite's `xRowid` callback: writes the rowid of the cursor's current row to `out`.
unsafe extern "C" fn read_rowid(cursor: *mut sqlite3_vtab_cursor, out: *mut i64) -> c_int {
    // SAFETY: the cursor is open and on a row, and `out` points to one 64-bit integer.
    unsafe { out.write(filtering_table_cursor(cursor).current_rowid()) };
    SQLITE_OK
}

/// SQLite's `xColumn` callback: gives SQLite the value of one column of the cursor's current row,
/// through `out`.
unsafe extern "C" fn read_column(
    cursor: *mut sqlite3_vtab_cursor,
    out: *mut ffi::sqlite3_context,
    column: c_int,
) -> c_int {
    // SAFETY: SQLite calls this only on an open cursor that is on a row.
    let cursor = unsafe { filtering_table_cursor(cursor) };
    let (value, subtype) = match cursor.value_and_subtype(column as usize) {
        Ok(found) => found,
        Err(code) => return code,
    };
    // SAFETY: `out` is SQLite's context for this call, and `SQLITE_TRANSIENT` makes SQLite copy the
    // bytes.
    unsafe {
        match value {
            ValueRef::Null => {}
            ValueRef::Integer(integer) => ffi::sqlite3_result_int64(out, integer),
            ValueRef::Real(real) => ffi::sqlite3_result_double(out, real),
            ValueRef::Text(text) => ffi::sqlite3_result_text64(
                out,
                text.as_ptr().cast(),
                text.len() as u64,
                ffi::SQLITE_TRANSIENT(),
                ffi::SQLITE_UTF8 as u8,
            ),
            ValueRef::Blob(blob) => ffi::sqlite3_result_blob64(
                out,
                blob.as_ptr().cast(),
                blob.len() as u64,
                ffi::SQLITE_TRANSIENT(),
            ),
        }
        if subtype != 0 {
            ffi::sqlite3_result_subtype(out, subtype);
        }
    }
    SQLITE_OK
}

/// Turns the outcome of a filtering table's own query into a result code for SQLite. An error that
/// a rule may have caused gets a fixed message, since the real one could quote a withheld value.
/// `cursor` must be open.
unsafe fn result_code_for_agent(
    cursor: *mut sqlite3_vtab_cursor,
    outcome: CodeResult<()>,
) -> c_int {
    let Err(code) = outcome else { return SQLITE_OK };
    let may_come_from_rule = matches!(
        code & PRIMARY_RESULT_CODE_MASK,
        ffi::SQLITE_ERROR | ffi::SQLITE_AUTH | ffi::SQLITE_MISMATCH | ffi::SQLITE_TOOBIG
    );
    if !may_come_from_rule {
        return code;
    }
    // SAFETY: the caller promises that the cursor is open, and an open cursor's table is connected.
    unsafe {
        let table = (*cursor).pVtab;
        let name = &filtering_table_of_vtab(table).visible_table.name;
        let message =
            format!("{name} cannot be read: a rule of the policy fails on it. Tell the user so");
        fail_with_message(table, &message)
    }
}

/// Stores `message` as the error of a virtual table, and returns `SQLITE_ERROR`. `table` must be
/// connected.
unsafe fn fail_with_message(table: *mut sqlite3_vtab, message: &str) -> c_int {
    // SAFETY: the caller promises that the table is connected. SQLite takes the message, and frees
    // it.
    unsafe {
        ffi::sqlite3_free((*table).zErrMsg.cast());
        (*table).zErrMsg = allocate_sqlite_string(message);
    }
    ffi::SQLITE_ERROR
}
