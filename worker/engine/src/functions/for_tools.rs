//! The functions that only the tools' own SQL has a use for.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use rusqlite::{
    Connection, Result,
    functions::FunctionFlags,
    types::{Null, ValueRef},
};

use super::arguments::{FLAGS, failure, text};

/// Holds for every nth row that it is asked about.
pub const EVERY_NTH: &str = "shop_sql_every_nth";
/// Takes a date function's name and arguments, and fails unless one of those is NULL.
pub const NULL_DATE: &str = "shop_sql_null_date";
/// Its message, before that name.
pub const NULL_DATE_FAILURE: &str = "NULL from ";

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function(NULL_DATE, -1, FLAGS, |call| {
        match call.is_empty() || (1..call.len()).any(|at| call.get_raw(at) == ValueRef::Null) {
            true => Ok(Null),
            false => Err(failure(format!(
                "{NULL_DATE_FAILURE}{}",
                text(call, 0).unwrap_or_default().to_lowercase()
            ))),
        }
    })?;
    db.create_scalar_function(
        EVERY_NTH,
        1,
        FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY,
        |call| {
            // SQLite keeps this beside a constant argument, for one run of the statement.
            let asked = call.get_or_create_aux(0, |_| Ok::<_, rusqlite::Error>(AtomicI64::new(0)))?;
            Ok(asked.fetch_add(1, Relaxed) % call.get::<i64>(0)?.max(1) == 0)
        },
    )
}
