//! The SQL functions that analysts expect and the bundled SQLite lacks. They are registered from
//! Rust because compile flags would not reach someone who runs `cargo install`.
//!
//! Each function also has a row in `shop_sql_syntax::functions::FUNCTIONS`, which says what the
//! rest of the server knows about it. A test fails if that list and `register` disagree.

pub mod arguments;
mod compression;
mod date_trunc;
mod exact;
mod for_tools;
mod math;
mod mode;
pub mod number;
mod once;
mod patterns;
mod percentile;
mod regression;
mod series;
mod spelling;
pub mod text;
pub mod time;
mod variance;
mod zones;

pub use for_tools::EVERY_NTH;
pub use patterns::clear_regex_cache;
use rusqlite::{Connection, Result, functions::FunctionFlags};

/// Registers on a connection all the SQL functions that this server adds for the agent and the
/// tools.
pub fn register(db: &Connection) -> Result<()> {
    // The counters of changed rows always give 0, since the agent changes nothing. SQLite's own
    // would count the rows that the server wrote to hide tables.
    for counter in ["changes", "last_insert_rowid", "total_changes"] {
        db.create_scalar_function(
            counter,
            0,
            FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS,
            |_| Ok(0),
        )?;
    }
    compression::register(db)?;
    date_trunc::register(db)?;
    for_tools::register(db)?;
    math::register(db)?;
    mode::register(db)?;
    number::register(db)?;
    once::register(db)?;
    patterns::register(db)?;
    percentile::register(db)?;
    regression::register(db)?;
    series::register(db)?;
    text::register(db)?;
    time::register(db)?;
    variance::register(db)?;
    zones::register(db)
}

#[cfg(test)]
mod tests;
