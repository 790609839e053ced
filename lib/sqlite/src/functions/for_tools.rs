//! The SQL function that the tools' own queries use to sample rows.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use rusqlite::{Connection, Result, functions::FunctionFlags};
use shop_sql_syntax::functions::EVERY_NTH_FUNCTION;

/// The name of the SQL function that samples rows: `f(n)` is true for every nth row that it is
/// called for, starting with the first.
pub const EVERY_NTH: &str = EVERY_NTH_FUNCTION;

/// Registers on a connection the SQL function that is true for every nth row.
pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function(
        EVERY_NTH,
        1,
        FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY,
        |call| {
            // SQLite keeps the counter beside the constant argument, for one run of the statement.
            let call_counter =
                call.get_or_create_aux(0, |_| Ok::<_, rusqlite::Error>(AtomicI64::new(0)))?;
            let earlier_calls = call_counter.fetch_add(1, Relaxed);
            let interval = call.get::<i64>(0)?.max(1);
            Ok(earlier_calls % interval == 0)
        },
    )
}
