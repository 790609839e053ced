//! The math functions that SQLite documents, such as `sqrt()` and `log()`. An argument that is not
//! a number, or is outside the function's domain, gives NULL.

use rusqlite::{Connection, Result, functions::Context, types::Value};

use super::arguments::{PURE_FUNCTION_FLAGS, SqlNumber};

/// The C library's inverse hyperbolic functions. Rust's own formulas for these three overflow or
/// lose digits, while its other functions call the C library anyway.
#[allow(unsafe_code)]
mod libm {
    // SAFETY: these are the signatures of <math.h>, and each is defined for every double.
    unsafe extern "C" {
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
    }
}

type UnaryMathFunction = fn(f64) -> f64;
type BinaryMathFunction = fn(f64, f64) -> f64;

/// The SQL functions that round a real number, by name. They return an integer argument unchanged.
const ROUNDING_FUNCTIONS: &[(&str, UnaryMathFunction)] =
    &[("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];

/// The SQL math functions that take one number and give a real number, by name.
const UNARY_FUNCTIONS: &[(&str, UnaryMathFunction)] = &[
    ("acos", f64::acos),
    ("acosh", |x| libm::acosh(x)),
    ("asin", f64::asin),
    ("asinh", |x| libm::asinh(x)),
    ("atan", f64::atan),
    ("atanh", |x| libm::atanh(x)),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| positive_or_nan(x).ln()),
    ("log", |x| positive_or_nan(x).log10()),
    ("log10", |x| positive_or_nan(x).log10()),
    ("log2", |x| positive_or_nan(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];

/// The SQL math functions that take two numbers and give a real number, by name.
const BINARY_FUNCTIONS: &[(&str, BinaryMathFunction)] = &[
    ("atan2", f64::atan2),
    ("log", |base, x| {
        if base == 1.0 { f64::NAN } else { positive_or_nan(x).ln() / positive_or_nan(base).ln() }
    }),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

/// Returns `x` if it is positive, and otherwise NaN, which SQLite turns into a NULL result.
fn positive_or_nan(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

/// Reads an argument of a SQL function as a real number. Returns `None` if it is not a number.
fn real_argument(call: &Context, argument: usize) -> Option<f64> {
    SqlNumber::from_value(call.get_raw(argument)).map(SqlNumber::as_real)
}

/// Registers the SQL math functions on a connection.
pub fn register(db: &Connection) -> Result<()> {
    for &(name, round) in ROUNDING_FUNCTIONS {
        db.create_scalar_function(name, 1, PURE_FUNCTION_FLAGS, move |call| {
            Ok(match SqlNumber::from_value(call.get_raw(0)) {
                Some(SqlNumber::Integer(integer)) => Value::Integer(integer),
                Some(SqlNumber::Real(real)) => Value::Real(round(real)),
                None => Value::Null,
            })
        })?;
    }
    for &(name, function) in UNARY_FUNCTIONS {
        db.create_scalar_function(name, 1, PURE_FUNCTION_FLAGS, move |call| {
            Ok(real_argument(call, 0).map(function))
        })?;
    }
    for &(name, function) in BINARY_FUNCTIONS {
        db.create_scalar_function(name, 2, PURE_FUNCTION_FLAGS, move |call| {
            Ok(real_argument(call, 0).zip(real_argument(call, 1)).map(|(x, y)| function(x, y)))
        })?;
    }
    db.create_scalar_function("pi", 0, PURE_FUNCTION_FLAGS, |_| Ok(std::f64::consts::PI))
}
