//! Exact arithmetic on floating-point numbers, which variance and regression share.

use super::arguments::SqlNumber;

/// How many bits of a 64-bit float hold its fraction.
const FRACTION_BITS: u64 = 52;
/// The bits of a 64-bit float's exponent, once the fraction is shifted out.
const EXPONENT_MASK: u64 = 0x7ff;
/// What to subtract from a 64-bit float's stored exponent when its mantissa is read as an integer.
const INTEGER_MANTISSA_BIAS: i64 = 1075;

/// Whether a row enters an aggregate's window or leaves it.
#[derive(Clone, Copy)]
pub enum RowChange {
    /// The row is added to the group or the window.
    Enters,
    /// The row is taken out of the window again.
    Leaves,
}

impl RowChange {
    /// The factor for the row's part in a sum: 1 if the row enters, and -1 if it leaves.
    pub fn sign(self) -> i64 {
        match self {
            Self::Enters => 1,
            Self::Leaves => -1,
        }
    }
}

/// Splits a number into the integers `(mantissa, exponent)`, so that it is exactly
/// `mantissa × 2^exponent`.
pub fn mantissa_and_exponent(number: SqlNumber) -> (i64, i64) {
    match number {
        SqlNumber::Integer(integer) => (integer, 0),
        SqlNumber::Real(0.0) => (0, 0),
        SqlNumber::Real(real) => {
            let fraction = (real.to_bits() & ((1 << FRACTION_BITS) - 1)) as i64;
            let stored_exponent = (real.to_bits() >> FRACTION_BITS & EXPONENT_MASK) as i64;
            let is_subnormal = stored_exponent == 0;
            let magnitude =
                if is_subnormal { fraction << 1 } else { fraction | 1 << FRACTION_BITS };
            let mantissa = if real < 0.0 { -magnitude } else { magnitude };
            (mantissa, stored_exponent - INTEGER_MANTISSA_BIAS)
        }
    }
}

/// Computes `value × 2^exponent`. The power is applied in three steps, since it alone may be out of
/// a float's range where the product is not.
pub fn times_power_of_two(value: f64, exponent: i64) -> f64 {
    let third = exponent / 3;
    let mut product = value;
    for step in [third, third, exponent - 2 * third] {
        product *= 2_f64.powi(step as i32);
    }
    product
}
