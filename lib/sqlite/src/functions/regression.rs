//! The SQL aggregates `corr()`, `regr_slope()` and `regr_intercept()`. They are computed from exact
//! sums, so large values cost no precision.

use num_bigint::{BigInt, Sign};
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
};

use super::{
    arguments::{PURE_FUNCTION_FLAGS, SqlNumber, numeric_argument},
    exact::{RowChange, mantissa_and_exponent, times_power_of_two},
};

/// Registers the SQL aggregates for correlation and linear regression on a connection.
pub fn register(db: &Connection) -> Result<()> {
    for function in [
        RegressionAggregate { name: "corr", result: RegressionSums::correlation },
        RegressionAggregate { name: "regr_slope", result: RegressionSums::slope },
        RegressionAggregate { name: "regr_intercept", result: RegressionSums::intercept },
    ] {
        db.create_window_function(function.name, 2, PURE_FUNCTION_FLAGS, function)?;
    }
    Ok(())
}

/// One of the SQL aggregate and window functions that relate two columns, `y` and `x`.
struct RegressionAggregate {
    /// The function's name in SQL.
    name: &'static str,
    /// Computes the function's result from the sums over the rows. `None` stands for NULL.
    result: fn(&RegressionSums) -> Option<f64>,
}

/// The exact sums over the pairs `(y, x)` of one group or window. Every value is counted in units
/// of 2^`unit_exponent`, which is small enough to make each value a whole number.
#[derive(Default)]
struct RegressionSums {
    /// The number of pairs in the sums.
    count: i64,
    /// The power of two that is the unit of the summed values. The exponent is never positive.
    unit_exponent: i64,
    sum_x: BigInt,
    sum_y: BigInt,
    sum_x_squared: BigInt,
    sum_x_times_y: BigInt,
    sum_y_squared: BigInt,
}

impl RegressionSums {
    /// Adds a pair of values to the sums, or takes it out again.
    fn apply(&mut self, y: SqlNumber, x: SqlNumber, change: RowChange) {
        let (x, x_exponent) = mantissa_and_exponent(x);
        let (y, y_exponent) = mantissa_and_exponent(y);
        let missing_bits = self.unit_exponent - x_exponent.min(y_exponent);
        if missing_bits > 0 {
            self.sum_x <<= missing_bits;
            self.sum_y <<= missing_bits;
            self.sum_x_squared <<= 2 * missing_bits;
            self.sum_x_times_y <<= 2 * missing_bits;
            self.sum_y_squared <<= 2 * missing_bits;
            self.unit_exponent -= missing_bits;
        }
        let x = i128::from(x);
        let y = i128::from(y);
        let x_shift = x_exponent - self.unit_exponent;
        let y_shift = y_exponent - self.unit_exponent;
        let term =
            |value: i128, shift: i64| BigInt::from(value * i128::from(change.sign())) << shift;
        self.sum_x += term(x, x_shift);
        self.sum_y += term(y, y_shift);
        self.sum_x_squared += term(x * x, 2 * x_shift);
        self.sum_x_times_y += term(x * y, x_shift + y_shift);
        self.sum_y_squared += term(y * y, 2 * y_shift);
        self.count += change.sign();
    }

    /// The variance of `x`, multiplied by the square of the number of pairs.
    fn scaled_variance_of_x(&self) -> BigInt {
        &self.sum_x_squared * self.count - &self.sum_x * &self.sum_x
    }

    /// The covariance of `x` and `y`, multiplied by the square of the number of pairs.
    fn scaled_covariance(&self) -> BigInt {
        &self.sum_x_times_y * self.count - &self.sum_x * &self.sum_y
    }

    /// Pearson's correlation of `x` and `y`, or `None` if either of them never varies.
    fn correlation(&self) -> Option<f64> {
        let covariance = self.scaled_covariance();
        let variance_of_y = &self.sum_y_squared * self.count - &self.sum_y * &self.sum_y;
        let squared = scaled_quotient(
            &(&covariance * &covariance),
            &(self.scaled_variance_of_x() * variance_of_y),
            0,
        )?;
        Some(if covariance.sign() == Sign::Minus { -squared.sqrt() } else { squared.sqrt() })
    }

    /// The slope of the least-squares line of `y` over `x`, or `None` if `x` never varies.
    fn slope(&self) -> Option<f64> {
        scaled_quotient(&self.scaled_covariance(), &self.scaled_variance_of_x(), 0)
    }

    /// The value at `x = 0` of the least-squares line of `y` over `x`, or `None` if `x` never
    /// varies.
    fn intercept(&self) -> Option<f64> {
        scaled_quotient(
            &(&self.sum_y * &self.sum_x_squared - &self.sum_x * &self.sum_x_times_y),
            &self.scaled_variance_of_x(),
            self.unit_exponent,
        )
    }
}

/// Computes `numerator / denominator × 2^exponent` as a float. Returns `None` if the denominator is
/// zero.
fn scaled_quotient(numerator: &BigInt, denominator: &BigInt, exponent: i64) -> Option<f64> {
    /// About how many bits the integer quotient is given, which is more than a float can hold.
    const QUOTIENT_BITS: i64 = 100;
    let shift = QUOTIENT_BITS + denominator.bits() as i64 - numerator.bits() as i64;
    let quotient = (numerator << shift.max(0)).checked_div(&(denominator << (-shift).max(0)))?;
    Some(times_power_of_two(i128::try_from(quotient).ok()? as f64, exponent - shift))
}

impl RegressionAggregate {
    /// Adds a row's two arguments to the sums, or takes them out. A row with a NULL is skipped.
    fn apply_row(
        &self,
        call: &Context,
        sums: &mut RegressionSums,
        change: RowChange,
    ) -> Result<()> {
        let y = numeric_argument(self.name, call, 0)?;
        let x = numeric_argument(self.name, call, 1)?;
        if let (Some(y), Some(x)) = (y, x) {
            sums.apply(y, x, change);
        }
        Ok(())
    }
}

impl Aggregate<RegressionSums, Option<f64>> for RegressionAggregate {
    fn init(&self, _: &mut Context) -> Result<RegressionSums> {
        Ok(RegressionSums::default())
    }

    fn step(&self, call: &mut Context, sums: &mut RegressionSums) -> Result<()> {
        self.apply_row(call, sums, RowChange::Enters)
    }

    fn finalize(&self, _: &mut Context, mut sums: Option<RegressionSums>) -> Result<Option<f64>> {
        self.value(sums.as_mut())
    }
}

impl WindowAggregate<RegressionSums, Option<f64>> for RegressionAggregate {
    fn value(&self, sums: Option<&mut RegressionSums>) -> Result<Option<f64>> {
        Ok(sums.and_then(|sums| (self.result)(sums)))
    }

    fn inverse(&self, call: &mut Context, sums: &mut RegressionSums) -> Result<()> {
        self.apply_row(call, sums, RowChange::Leaves)
    }
}
