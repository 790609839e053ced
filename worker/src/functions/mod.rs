//! The SQL functions that analysts expect and the bundled SQLite lacks. They are registered from
//! Rust because compile flags would not reach someone who runs `cargo install`.

mod math;
mod percentile;
mod text;
mod variance;

use rusqlite::{Connection, Error, Result, functions::FunctionFlags, types::ValueRef};
pub use text::forget_patterns;

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

pub fn register(db: &Connection) -> Result<()> {
    math::register(db)?;
    percentile::register(db)?;
    text::register(db)?;
    variance::register(db)
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Real(f64),
}

impl Number {
    /// As SQLite's numeric affinity does: text counts if all of it is a number.
    fn of(value: ValueRef) -> Option<Self> {
        match value {
            ValueRef::Integer(integer) => Some(Self::Integer(integer)),
            ValueRef::Real(real) => Some(Self::Real(real)),
            ValueRef::Text(bytes) => {
                let text = str::from_utf8(bytes.trim_ascii()).ok()?;
                // Rust would also read "inf" and "nan".
                let real = || text.parse().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit()));
                text.parse().ok().map(Self::Integer).or_else(|| real().map(Self::Real))
            }
            ValueRef::Null | ValueRef::Blob(_) => None,
        }
    }

    fn real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }
}

fn failure(message: String) -> Error {
    Error::UserFunctionError(message.into())
}

/// An aggregate's input: None for NULL, and an error for what it would otherwise have to skip.
fn aggregate_input(function: &str, value: ValueRef, number: Option<Number>) -> Result<Option<Number>> {
    match number {
        None if value == ValueRef::Null => Ok(None),
        None => Err(failure(format!("input to {function}() is not numeric"))),
        Some(number) if number.real().is_infinite() => Err(failure(format!("Inf input to {function}()"))),
        some => Ok(some),
    }
}

#[cfg(test)]
mod tests;
