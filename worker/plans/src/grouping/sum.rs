//! The running sum behind `sum`, `total` and `avg`.

use rusqlite::types::ValueRef;

/// The sum of one group's values. Integers are added exactly. Other numbers are added with the
/// compensation of Kahan, Babuška and Neumaier, as SQLite adds them.
#[derive(Clone, Default)]
pub struct Sum {
    count: i64,
    integers: i64,
    /// The sum of the integers' absolute values. While it fits, no order of the rows overflows.
    integer_magnitude: i64,
    reals: f64,
    /// What rounding has taken from `reals`.
    compensation: f64,
    has_real: bool,
}

impl Sum {
    /// Adds an integer. Fails if SQLite, in some order of the rows, might report an overflow.
    pub fn add_integer(&mut self, integer: i64) -> Option<()> {
        self.integer_magnitude = self.integer_magnitude.checked_add(integer.checked_abs()?)?;
        self.integers += integer;
        self.count += 1;
        Some(())
    }

    /// Adds a floating-point number. Fails if it is so large that some order of the rows might give
    /// an infinite sum.
    pub fn add_real(&mut self, real: f64) -> Option<()> {
        if real.abs() > 1e280 {
            return None;
        }
        self.add_compensated(real);
        self.has_real = true;
        self.count += 1;
        Some(())
    }

    fn add_compensated(&mut self, real: f64) {
        let sum = self.reals + real;
        if self.reals.abs() > real.abs() {
            self.compensation += (self.reals - sum) + real;
        } else {
            self.compensation += (real - sum) + self.reals;
        }
        self.reals = sum;
    }

    /// The result of `total`.
    pub fn total(&self) -> f64 {
        if !self.has_real {
            return self.integers as f64;
        }
        // The integers go in as two parts, each of which a floating-point number holds exactly.
        let low_part = self.integers % (1 << 14);
        let mut whole = self.clone();
        whole.add_compensated((self.integers - low_part) as f64);
        whole.add_compensated(low_part as f64);
        whole.reals + whole.compensation
    }

    /// The result of `sum`.
    pub fn sum(&self) -> ValueRef<'static> {
        match (self.count, self.has_real) {
            (0, _) => ValueRef::Null,
            (_, false) => ValueRef::Integer(self.integers),
            (_, true) => ValueRef::Real(self.total()),
        }
    }

    /// The result of `avg`.
    pub fn average(&self) -> ValueRef<'static> {
        match self.count {
            0 => ValueRef::Null,
            count => ValueRef::Real(self.total() / count as f64),
        }
    }
}
