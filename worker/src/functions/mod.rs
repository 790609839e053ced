//! The SQL functions that analysts expect and the bundled SQLite lacks. They are registered from
//! Rust because compile flags would not reach someone who runs `cargo install`.

mod arguments;
mod math;
mod percentile;
pub mod rules;
mod spelling;
mod text;
mod variance;

pub use arguments::sql_value;
use rusqlite::{Connection, Result};
pub use text::forget_patterns;

pub fn register(db: &Connection) -> Result<()> {
    math::register(db)?;
    percentile::register(db)?;
    text::register(db)?;
    variance::register(db)
}

#[cfg(test)]
mod tests;
