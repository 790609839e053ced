//! What the SQL functions share: how they read their arguments, and how they report errors.

use std::borrow::Cow;

use rusqlite::{
    Error, Result,
    functions::{Context, FunctionFlags},
    types::{Value, ValueRef},
};
use shop_sql_ipc::argument::ParameterValue;

use super::spelling::real_as_text;

/// The flags that tell SQLite that a function has no side effect, and always gives the same result
/// for the same arguments. A schema's views and indexes may call such a function.
pub const PURE_FUNCTION_FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8
    .union(FunctionFlags::SQLITE_DETERMINISTIC)
    .union(FunctionFlags::SQLITE_INNOCUOUS);

/// A SQL value that is a number.
#[derive(Clone, Copy)]
pub enum SqlNumber {
    /// A value of the type `INTEGER`.
    Integer(i64),
    /// A value of the type `REAL`.
    Real(f64),
}

impl SqlNumber {
    /// Reads a SQL value as a number, as SQLite's numeric affinity does: a text counts only if all
    /// of it is a number.
    pub fn from_value(value: ValueRef) -> Option<Self> {
        match value {
            ValueRef::Integer(integer) => Some(Self::Integer(integer)),
            ValueRef::Real(real) => Some(Self::Real(real)),
            ValueRef::Text(bytes) => {
                let text = str::from_utf8(bytes.trim_ascii()).ok()?;
                if let Ok(integer) = text.parse() {
                    return Some(Self::Integer(integer));
                }
                // Rust would read "inf" and "nan" as numbers, and SQLite does not.
                if !text.contains(|c: char| c.is_ascii_digit()) {
                    return None;
                }
                text.parse().ok().map(Self::Real)
            }
            ValueRef::Null | ValueRef::Blob(_) => None,
        }
    }

    /// The number as an integer, or `None` if it has a fraction or is too large.
    pub fn as_exact_integer(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => {
                (real.fract() == 0.0 && real.abs() < i64::MAX as f64).then_some(real as i64)
            }
        }
    }

    /// The number as a floating-point number. A large integer is rounded.
    pub fn as_real(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }
}

/// Reads an argument of a SQL function as `CAST(x AS TEXT)` would. Returns `None` if the argument
/// is NULL.
pub fn text_argument<'a>(call: &'a Context, argument: usize) -> Option<Cow<'a, str>> {
    match call.get_raw(argument) {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string().into()),
        ValueRef::Real(real) => Some(real_as_text(real).into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}

/// Converts an argument of a tool call, or a policy's variable, to a SQL value. A boolean becomes 0
/// or 1.
pub fn sql_value(argument: &ParameterValue) -> Value {
    match argument {
        ParameterValue::Null => Value::Null,
        ParameterValue::String(text) => Value::Text(text.clone()),
        ParameterValue::Integer(integer) => Value::Integer(*integer),
        ParameterValue::Number(real) => Value::Real(*real),
        ParameterValue::Boolean(truth) => Value::Integer((*truth).into()),
    }
}

/// The longest value, in bytes, that a SQL function such as `uncompress` may make from a shorter
/// one.
pub const MAX_RESULT_BYTES: usize = 64 << 20;

/// The error for a SQL function whose result would be longer than `MAX_RESULT_BYTES`.
pub fn result_too_long(function: &str) -> Error {
    function_error(format!(
        "the result of {function}() is longer than {} MiB",
        MAX_RESULT_BYTES >> 20
    ))
}

/// The error with which a SQL function fails its query and reports `message`.
pub fn function_error(message: String) -> Error {
    Error::UserFunctionError(message.into())
}

/// Checks one input `value` of the numeric aggregate `function`, where `number` is that value read
/// as a number. NULL gives `None`. Any other value that is not a finite number is an error, so that
/// the aggregate never skips a value in silence.
pub fn aggregate_input(
    function: &str,
    value: ValueRef,
    number: Option<SqlNumber>,
) -> Result<Option<SqlNumber>> {
    match number {
        None if value == ValueRef::Null => Ok(None),
        None => Err(function_error(format!("input to {function}() is not numeric"))),
        Some(number) if number.as_real().is_infinite() => {
            Err(function_error(format!("Inf input to {function}()")))
        }
        Some(number) => Ok(Some(number)),
    }
}

/// Reads an argument of the numeric aggregate `function`. NULL gives `None`, a text is converted if
/// all of it is a number, and any other value that is not a finite number is an error.
pub fn numeric_argument(
    function: &str,
    call: &Context,
    argument: usize,
) -> Result<Option<SqlNumber>> {
    let value = call.get_raw(argument);
    aggregate_input(function, value, SqlNumber::from_value(value))
}
