//! The function that only the tools' own SQL has a use for.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use rusqlite::{Connection, Result, functions::FunctionFlags};

/// Holds for every nth row that it is asked about.
pub const EVERY_NTH: &str = "shop_sql_every_nth";

pub fn register(db: &Connection) -> Result<()> {
    db.create_scalar_function(
        EVERY_NTH,
        1,
        FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY,
        |call| {
            // SQLite keeps this beside a constant argument, for one run of the statement.
            let asked =
                call.get_or_create_aux(0, |_| Ok::<_, rusqlite::Error>(AtomicI64::new(0)))?;
            Ok(asked.fetch_add(1, Relaxed) % call.get::<i64>(0)?.max(1) == 0)
        },
    )
}
