//! `corr()`, `regr_slope()` and `regr_intercept()`, from exact sums as the variance is.

use num_bigint::{BigInt, Sign};
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
};

use super::{
    arguments::{FLAGS, Number, aggregate_input},
    variance::{decompose, times_power_of_two},
};

pub fn register(db: &Connection) -> Result<()> {
    for fit in [
        Fit { name: "corr", result: Sums::correlation },
        Fit { name: "regr_slope", result: Sums::slope },
        Fit { name: "regr_intercept", result: Sums::intercept },
    ] {
        db.create_window_function(fit.name, 2, FLAGS, fit)?;
    }
    Ok(())
}

struct Fit {
    name: &'static str,
    result: fn(&Sums) -> Option<f64>,
}

/// Every value is counted in units of 2^`unit`, which is small enough to make each a whole number.
#[derive(Default)]
struct Sums {
    count: i64,
    unit: i64,
    x: BigInt,
    y: BigInt,
    xx: BigInt,
    xy: BigInt,
    yy: BigInt,
}

impl Sums {
    /// `sign` is 1 to add the pair and -1 to take it out.
    fn add(&mut self, y: Number, x: Number, sign: i64) {
        let ((x, x_exponent), (y, y_exponent)) = (decompose(x), decompose(y));
        let finer = self.unit - x_exponent.min(y_exponent);
        if finer > 0 {
            [&mut self.x, &mut self.y].into_iter().for_each(|sum| *sum <<= finer);
            [&mut self.xx, &mut self.xy, &mut self.yy]
                .into_iter()
                .for_each(|sum| *sum <<= 2 * finer);
            self.unit -= finer;
        }
        let (x, y, x_shift, y_shift) =
            (i128::from(x), i128::from(y), x_exponent - self.unit, y_exponent - self.unit);
        let term = |value: i128, shift: i64| BigInt::from(value * i128::from(sign)) << shift;
        self.x += term(x, x_shift);
        self.y += term(y, y_shift);
        self.xx += term(x * x, 2 * x_shift);
        self.xy += term(x * y, x_shift + y_shift);
        self.yy += term(y * y, 2 * y_shift);
        self.count += sign;
    }

    fn spread_of_x(&self) -> BigInt {
        &self.xx * self.count - &self.x * &self.x
    }

    fn joint_spread(&self) -> BigInt {
        &self.xy * self.count - &self.x * &self.y
    }

    fn correlation(&self) -> Option<f64> {
        let (joint, spread_of_y) = (self.joint_spread(), &self.yy * self.count - &self.y * &self.y);
        let squared = ratio(&(&joint * &joint), &(self.spread_of_x() * spread_of_y), 0)?;
        Some(if joint.sign() == Sign::Minus { -squared.sqrt() } else { squared.sqrt() })
    }

    fn slope(&self) -> Option<f64> {
        ratio(&self.joint_spread(), &self.spread_of_x(), 0)
    }

    fn intercept(&self) -> Option<f64> {
        ratio(&(&self.y * &self.xx - &self.x * &self.xy), &self.spread_of_x(), self.unit)
    }
}

/// `above / below × 2^exponent`. None if `below` is zero.
fn ratio(above: &BigInt, below: &BigInt, exponent: i64) -> Option<f64> {
    // Scaled so that the quotient has about 100 bits.
    let shift = 100 + below.bits() as i64 - above.bits() as i64;
    let quotient = (above << shift.max(0)).checked_div(&(below << (-shift).max(0)))?;
    Some(times_power_of_two(i128::try_from(quotient).ok()? as f64, exponent - shift))
}

impl Fit {
    fn add(&self, call: &Context, sums: &mut Sums, sign: i64) -> Result<()> {
        let input =
            |at: usize| aggregate_input(self.name, call.get_raw(at), Number::of(call.get_raw(at)));
        if let (Some(y), Some(x)) = (input(0)?, input(1)?) {
            sums.add(y, x, sign);
        }
        Ok(())
    }
}

impl Aggregate<Sums, Option<f64>> for Fit {
    fn init(&self, _: &mut Context) -> Result<Sums> {
        Ok(Sums::default())
    }

    fn step(&self, call: &mut Context, sums: &mut Sums) -> Result<()> {
        self.add(call, sums, 1)
    }

    fn finalize(&self, _: &mut Context, mut sums: Option<Sums>) -> Result<Option<f64>> {
        self.value(sums.as_mut())
    }
}

impl WindowAggregate<Sums, Option<f64>> for Fit {
    fn value(&self, sums: Option<&mut Sums>) -> Result<Option<f64>> {
        Ok(sums.and_then(|sums| (self.result)(sums)))
    }

    fn inverse(&self, call: &mut Context, sums: &mut Sums) -> Result<()> {
        self.add(call, sums, -1)
    }
}
