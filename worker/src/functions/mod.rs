//! The SQL functions that analysts expect and the bundled SQLite lacks. They are registered from
//! Rust because compile flags would not reach someone who runs `cargo install`.

mod arguments;
mod compression;
mod for_tools;
mod math;
mod mode;
mod patterns;
mod percentile;
mod regression;
pub mod rules;
mod series;
mod spelling;
pub mod text;
mod time;
mod variance;

pub use arguments::sql_value;
pub use for_tools::{EVERY_NTH, NULL_DATE, NULL_DATE_FAILURE};
pub use patterns::forget_patterns;
use rusqlite::{Connection, Result};

pub fn register(db: &Connection) -> Result<()> {
    compression::register(db)?;
    for_tools::register(db)?;
    math::register(db)?;
    mode::register(db)?;
    patterns::register(db)?;
    percentile::register(db)?;
    regression::register(db)?;
    series::register(db)?;
    text::register(db)?;
    time::register(db)?;
    variance::register(db)
}

#[cfg(test)]
mod tests;
