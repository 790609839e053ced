//! SQLite's documented math functions. A non-numeric argument or a domain error gives NULL.

use rusqlite::{Connection, Result, functions::Context, types::Value};

use super::arguments::{FLAGS, Number};

/// Rust's own formulas for these three overflow or lose digits. Its other functions call the C library.
#[allow(unsafe_code)]
mod c {
    // SAFETY: these are the signatures of <math.h>, and each is defined for every double.
    unsafe extern "C" {
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
    }
}

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

/// These return an integer unchanged.
const ROUNDING: &[(&str, Unary)] =
    &[("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];

const UNARY: &[(&str, Unary)] = &[
    ("acos", f64::acos),
    ("acosh", |x| c::acosh(x)),
    ("asin", f64::asin),
    ("asinh", |x| c::asinh(x)),
    ("atan", f64::atan),
    ("atanh", |x| c::atanh(x)),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| positive(x).ln()),
    ("log", |x| positive(x).log10()),
    ("log10", |x| positive(x).log10()),
    ("log2", |x| positive(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];

const BINARY: &[(&str, Binary)] = &[
    ("atan2", f64::atan2),
    ("log", |base, x| if base == 1.0 { f64::NAN } else { positive(x).ln() / positive(base).ln() }),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

/// SQLite turns a NaN result into NULL.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn real(call: &Context, argument: usize) -> Option<f64> {
    Number::of(call.get_raw(argument)).map(Number::real)
}

pub fn register(db: &Connection) -> Result<()> {
    for &(name, round) in ROUNDING {
        db.create_scalar_function(name, 1, FLAGS, move |call| {
            Ok(match Number::of(call.get_raw(0)) {
                Some(Number::Integer(integer)) => Value::Integer(integer),
                Some(Number::Real(real)) => Value::Real(round(real)),
                None => Value::Null,
            })
        })?;
    }
    for &(name, function) in UNARY {
        db.create_scalar_function(name, 1, FLAGS, move |call| Ok(real(call, 0).map(function)))?;
    }
    for &(name, function) in BINARY {
        db.create_scalar_function(name, 2, FLAGS, move |call| {
            Ok(real(call, 0).zip(real(call, 1)).map(|(x, y)| function(x, y)))
        })?;
    }
    db.create_scalar_function("pi", 0, FLAGS, |_| Ok(std::f64::consts::PI))
}
