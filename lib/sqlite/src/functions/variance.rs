//! The SQL aggregates for variance and standard deviation. Their sums are exact, so neither a large
//! mean nor an outlier that has left a window costs any precision.

use num_bigint::BigInt;
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
};

use super::{
    arguments::{PURE_FUNCTION_FLAGS, SqlNumber, numeric_argument},
    exact::{RowChange, mantissa_and_exponent, times_power_of_two},
};

/// The most bits of a variance's exact numerator that are kept, so that it fits in a `u128`.
const MAX_NUMERATOR_BITS: u64 = 120;

/// Registers the SQL aggregates for variance and standard deviation on a connection.
pub fn register(db: &Connection) -> Result<()> {
    for function in [
        VarianceAggregate { name: "variance", is_of_sample: true, takes_root: false },
        VarianceAggregate { name: "var_samp", is_of_sample: true, takes_root: false },
        VarianceAggregate { name: "var_pop", is_of_sample: false, takes_root: false },
        VarianceAggregate { name: "stddev", is_of_sample: true, takes_root: true },
        VarianceAggregate { name: "stddev_samp", is_of_sample: true, takes_root: true },
        VarianceAggregate { name: "stddev_pop", is_of_sample: false, takes_root: true },
    ] {
        db.create_window_function(function.name, 1, PURE_FUNCTION_FLAGS, function)?;
    }
    Ok(())
}

/// One of the SQL aggregate and window functions that compute a variance or a standard deviation.
struct VarianceAggregate {
    /// The function's name in SQL.
    name: &'static str,
    /// Whether the rows are a sample, so that the divisor is one less than their number.
    is_of_sample: bool,
    /// Whether the result is the standard deviation, which is the square root of the variance.
    takes_root: bool,
}

/// The exact sums over the numbers of one group or window. Every number is counted in units of
/// 2^`unit_exponent`, which is small enough to make each a whole number.
#[derive(Default)]
struct VarianceSums {
    /// How many numbers are in the sums.
    count: i64,
    /// The power of two that is the unit of the summed numbers. The exponent is never positive.
    unit_exponent: i64,
    sum: BigInt,
    sum_of_squares: BigInt,
}

impl VarianceSums {
    /// Adds a number to the sums, or takes it out again.
    fn apply(&mut self, number: SqlNumber, change: RowChange) {
        let sign = change.sign();
        let (mantissa, exponent) = mantissa_and_exponent(number);
        if exponent < self.unit_exponent {
            self.sum <<= self.unit_exponent - exponent;
            self.sum_of_squares <<= 2 * (self.unit_exponent - exponent);
            self.unit_exponent = exponent;
        }
        let mantissa = i128::from(mantissa);
        let shift = exponent - self.unit_exponent;
        self.sum += BigInt::from(mantissa * i128::from(sign)) << shift;
        self.sum_of_squares += BigInt::from(mantissa * mantissa * i128::from(sign)) << (2 * shift);
        self.count += sign;
    }
}

impl VarianceAggregate {
    /// Adds a row's argument to the sums, or takes it out again. NULL is skipped.
    fn apply_row(&self, call: &Context, sums: &mut VarianceSums, change: RowChange) -> Result<()> {
        if let Some(number) = numeric_argument(self.name, call, 0)? {
            sums.apply(number, change);
        }
        Ok(())
    }

    /// Computes the variance or the standard deviation from the sums. Returns `None` if there are
    /// too few numbers.
    fn result(&self, sums: &VarianceSums) -> Option<f64> {
        let degrees_of_freedom = if self.is_of_sample { sums.count - 1 } else { sums.count };
        if degrees_of_freedom <= 0 {
            return None;
        }
        let numerator = &sums.sum_of_squares * sums.count - &sums.sum * &sums.sum;
        // An even number of low bits is dropped, so that the root's exponent is whole as well.
        let dropped_bits =
            numerator.bits().saturating_sub(MAX_NUMERATOR_BITS).next_multiple_of(2) as i64;
        let scaled = u128::try_from(numerator >> dropped_bits).ok()? as f64
            / (sums.count as f64 * degrees_of_freedom as f64);
        let half_exponent = dropped_bits / 2 + sums.unit_exponent;
        if self.takes_root {
            Some(times_power_of_two(scaled.sqrt(), half_exponent))
        } else {
            Some(times_power_of_two(scaled, 2 * half_exponent))
        }
    }
}

impl Aggregate<VarianceSums, Option<f64>> for VarianceAggregate {
    fn init(&self, _: &mut Context) -> Result<VarianceSums> {
        Ok(VarianceSums::default())
    }

    fn step(&self, call: &mut Context, sums: &mut VarianceSums) -> Result<()> {
        self.apply_row(call, sums, RowChange::Enters)
    }

    fn finalize(&self, _: &mut Context, mut sums: Option<VarianceSums>) -> Result<Option<f64>> {
        self.value(sums.as_mut())
    }
}

impl WindowAggregate<VarianceSums, Option<f64>> for VarianceAggregate {
    fn value(&self, sums: Option<&mut VarianceSums>) -> Result<Option<f64>> {
        Ok(sums.and_then(|sums| self.result(sums)))
    }

    fn inverse(&self, call: &mut Context, sums: &mut VarianceSums) -> Result<()> {
        self.apply_row(call, sums, RowChange::Leaves)
    }
}
