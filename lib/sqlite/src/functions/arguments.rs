//! How the functions read their arguments, and what they tell SQLite about themselves.

use std::borrow::Cow;

use rusqlite::{
    Error, Result,
    functions::{Context, FunctionFlags},
    types::{Value, ValueRef},
};
use shop_sql_ipc::argument::Argument;

use super::spelling::real_as_text;

pub const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

#[derive(Clone, Copy)]
pub enum Number {
    Integer(i64),
    Real(f64),
}

impl Number {
    /// As SQLite's numeric affinity does: text counts if all of it is a number.
    pub fn of(value: ValueRef) -> Option<Self> {
        match value {
            ValueRef::Integer(integer) => Some(Self::Integer(integer)),
            ValueRef::Real(real) => Some(Self::Real(real)),
            ValueRef::Text(bytes) => {
                let text = str::from_utf8(bytes.trim_ascii()).ok()?;
                // Rust would also read "inf" and "nan".
                let real =
                    || text.parse().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit()));
                text.parse().ok().map(Self::Integer).or_else(|| real().map(Self::Real))
            }
            ValueRef::Null | ValueRef::Blob(_) => None,
        }
    }

    /// None if that would round it.
    pub fn whole(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => {
                (real.fract() == 0.0 && real.abs() < i64::MAX as f64).then_some(real as i64)
            }
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }
}

/// As `CAST(x AS TEXT)`. None for NULL.
pub fn text<'a>(call: &'a Context, argument: usize) -> Option<Cow<'a, str>> {
    match call.get_raw(argument) {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(real) => Some(real_as_text(real).into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}

pub fn sql_value(argument: &Argument) -> Value {
    match argument {
        Argument::Null => Value::Null,
        Argument::String(text) => Value::Text(text.clone()),
        Argument::Integer(integer) => Value::Integer(*integer),
        Argument::Number(real) => Value::Real(*real),
        Argument::Boolean(truth) => Value::Integer((*truth).into()),
    }
}

/// The longest value that a function makes from a shorter one.
pub const MAX_RESULT_BYTES: usize = 64 << 20;

pub fn too_long(function: &str) -> Error {
    failure(format!("the result of {function}() is longer than {} MiB", MAX_RESULT_BYTES >> 20))
}

pub fn failure(message: String) -> Error {
    Error::UserFunctionError(message.into())
}

/// An aggregate's input: None for NULL, and an error for what it would otherwise have to skip.
pub fn aggregate_input(
    function: &str,
    value: ValueRef,
    number: Option<Number>,
) -> Result<Option<Number>> {
    match number {
        None if value == ValueRef::Null => Ok(None),
        None => Err(failure(format!("input to {function}() is not numeric"))),
        Some(number) if number.real().is_infinite() => {
            Err(failure(format!("Inf input to {function}()")))
        }
        some => Ok(some),
    }
}
