//! Variance and standard deviation. The sums are exact, so neither a large mean nor an outlier
//! that has left a window costs any precision.

use num_bigint::BigInt;
use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
};

use super::arguments::{FLAGS, Number, aggregate_input};

pub fn register(db: &Connection) -> Result<()> {
    for (name, of_sample, root) in [
        ("variance", true, false),
        ("var_samp", true, false),
        ("var_pop", false, false),
        ("stddev", true, true),
        ("stddev_samp", true, true),
        ("stddev_pop", false, true),
    ] {
        db.create_window_function(name, 1, FLAGS, Spread { name, of_sample, root })?;
    }
    Ok(())
}

struct Spread {
    name: &'static str,
    of_sample: bool,
    root: bool,
}

/// Every value is counted in units of 2^`unit`, which is small enough to make each a whole number.
#[derive(Default)]
struct Sums {
    count: i64,
    unit: i64,
    values: BigInt,
    squares: BigInt,
}

impl Sums {
    /// `sign` is 1 to add the value and -1 to take it out.
    fn add(&mut self, number: Number, sign: i64) {
        let (mantissa, exponent) = decompose(number);
        if exponent < self.unit {
            self.values <<= self.unit - exponent;
            self.squares <<= 2 * (self.unit - exponent);
            self.unit = exponent;
        }
        let (mantissa, shift) = (i128::from(mantissa), exponent - self.unit);
        self.values += BigInt::from(mantissa * i128::from(sign)) << shift;
        self.squares += BigInt::from(mantissa * mantissa * i128::from(sign)) << (2 * shift);
        self.count += sign;
    }
}

/// `mantissa × 2^exponent`, exactly.
pub fn decompose(number: Number) -> (i64, i64) {
    match number {
        Number::Integer(integer) => (integer, 0),
        Number::Real(0.0) => (0, 0),
        Number::Real(real) => {
            let (fraction, biased) =
                ((real.to_bits() & ((1 << 52) - 1)) as i64, (real.to_bits() >> 52 & 0x7ff) as i64);
            let mantissa = if biased == 0 { fraction << 1 } else { fraction | 1 << 52 };
            (if real < 0.0 { -mantissa } else { mantissa }, biased - 1075)
        }
    }
}

/// In three steps, since the power alone may be out of range where the product is not.
pub fn times_power_of_two(value: f64, exponent: i64) -> f64 {
    let third = exponent / 3;
    [third, third, exponent - 2 * third]
        .iter()
        .fold(value, |value, &power| value * 2_f64.powi(power as i32))
}

impl Spread {
    fn add(&self, call: &Context, sums: &mut Sums, sign: i64) -> Result<()> {
        if let Some(number) =
            aggregate_input(self.name, call.get_raw(0), Number::of(call.get_raw(0)))?
        {
            sums.add(number, sign);
        }
        Ok(())
    }

    fn result(&self, sums: &Sums) -> Option<f64> {
        let degrees =
            Some(sums.count - i64::from(self.of_sample)).filter(|&degrees| degrees > 0)?;
        let numerator = &sums.squares * sums.count - &sums.values * &sums.values;
        // An even number of low bits is dropped, so that the root's exponent is whole as well.
        let dropped = numerator.bits().saturating_sub(120).next_multiple_of(2) as i64;
        let scaled = u128::try_from(numerator >> dropped).ok()? as f64
            / (sums.count as f64 * degrees as f64);
        let half_exponent = dropped / 2 + sums.unit;
        let (value, exponent) =
            if self.root { (scaled.sqrt(), half_exponent) } else { (scaled, 2 * half_exponent) };
        Some(times_power_of_two(value, exponent))
    }
}

impl Aggregate<Sums, Option<f64>> for Spread {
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

impl WindowAggregate<Sums, Option<f64>> for Spread {
    fn value(&self, sums: Option<&mut Sums>) -> Result<Option<f64>> {
        Ok(sums.and_then(|sums| self.result(sums)))
    }

    fn inverse(&self, call: &mut Context, sums: &mut Sums) -> Result<()> {
        self.add(call, sums, -1)
    }
}
