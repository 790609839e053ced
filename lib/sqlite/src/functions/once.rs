//! The SQL aggregates `sum_once(x, key…)` and `avg_once(x, key…)`. They count each row once,
//! however often a join repeats it.

use std::collections::HashSet;

use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context},
    types::Value,
};

use super::arguments::{PURE_FUNCTION_FLAGS, SqlNumber, function_error, numeric_argument};

/// The number of arguments to declare to SQLite for a function that takes any number of them.
const ANY_ARGUMENT_COUNT: i32 = -1;

/// Registers the SQL aggregates `sum_once()` and `avg_once()` on a connection.
pub fn register(db: &Connection) -> Result<()> {
    for function in [OncePerKeyAggregate::Sum, OncePerKeyAggregate::Average] {
        db.create_aggregate_function(
            function.name(),
            ANY_ARGUMENT_COUNT,
            PURE_FUNCTION_FLAGS,
            function,
        )?;
    }
    Ok(())
}

/// A SQL aggregate that counts a value only once for each key that it comes with.
#[derive(Clone, Copy, PartialEq)]
enum OncePerKeyAggregate {
    /// The aggregate is `sum_once()`.
    Sum,
    /// The aggregate is `avg_once()`.
    Average,
}

impl OncePerKeyAggregate {
    /// The aggregate's name in SQL.
    fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum_once",
            Self::Average => "avg_once",
        }
    }
}

/// The running sum of `sum_once()` or `avg_once()` for one group of rows.
#[derive(Default)]
struct OncePerKeySum {
    /// Each combination of a value and its key that has been counted, written as text.
    counted_rows: HashSet<String>,
    /// The exact sum of the values that are integers.
    integer_sum: i128,
    /// The sum of the values that are real numbers, if there have been any.
    real_sum: Option<CompensatedSum>,
}

/// A sum of floating-point numbers that keeps track of its rounding error, by Neumaier's method.
#[derive(Clone, Copy, Default)]
struct CompensatedSum {
    /// The sum as floating-point addition gives it.
    rounded: f64,
    /// What rounding has taken from the sum so far.
    rounding_error: f64,
}

impl CompensatedSum {
    /// Adds a number to the sum.
    fn add(&mut self, real: f64) {
        let (large, small) = if self.rounded.abs() < real.abs() {
            (real, self.rounded)
        } else {
            (self.rounded, real)
        };
        self.rounded += real;
        self.rounding_error += large - self.rounded + small;
    }
}

impl Aggregate<OncePerKeySum, Value> for OncePerKeyAggregate {
    fn init(&self, call: &mut Context) -> Result<OncePerKeySum> {
        if call.len() < 2 {
            let name = self.name();
            return Err(function_error(format!(
                "{name}() takes a value and then the columns of its row's key"
            )));
        }
        Ok(OncePerKeySum::default())
    }

    fn step(&self, call: &mut Context, sum: &mut OncePerKeySum) -> Result<()> {
        let Some(number) = numeric_argument(self.name(), call, 0)? else { return Ok(()) };
        let value_and_key: String =
            (0..call.len()).map(|at| format!("{:?}", call.get_raw(at))).collect();
        let is_new = sum.counted_rows.insert(value_and_key);
        if !is_new {
            return Ok(());
        }
        match number {
            SqlNumber::Integer(integer) => sum.integer_sum += i128::from(integer),
            SqlNumber::Real(real) => sum.real_sum.get_or_insert_default().add(real),
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context, sum: Option<OncePerKeySum>) -> Result<Value> {
        let OncePerKeySum { counted_rows, integer_sum, real_sum } = sum.unwrap_or_default();
        if counted_rows.is_empty() {
            return Ok(Value::Null);
        }
        let total =
            integer_sum as f64 + real_sum.map_or(0.0, |sum| sum.rounded + sum.rounding_error);
        if *self == Self::Average {
            return Ok(Value::Real(total / counted_rows.len() as f64));
        }
        if real_sum.is_some() {
            return Ok(Value::Real(total));
        }
        let total =
            integer_sum.try_into().map_err(|_| function_error("integer overflow".into()))?;
        Ok(Value::Integer(total))
    }
}
