//! The SQL aggregates `median`, `percentile`, `percentile_cont` and `percentile_disc`, as SQLite's
//! own extension defines them.

use std::collections::BTreeMap;

use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
    types::Type,
};

use super::arguments::{PURE_FUNCTION_FLAGS, SqlNumber, aggregate_input, function_error};

/// How much the fraction argument of a percentile may differ between rows and still count as the
/// same.
const FRACTION_TOLERANCE: f64 = 0.001;

/// Registers the SQL aggregates for the median and for percentiles on a connection.
pub fn register(db: &Connection) -> Result<()> {
    for function in [
        PercentileAggregate { name: "median", scale: None, is_discrete: false },
        PercentileAggregate { name: "percentile", scale: Some(100.0), is_discrete: false },
        PercentileAggregate { name: "percentile_cont", scale: Some(1.0), is_discrete: false },
        PercentileAggregate { name: "percentile_disc", scale: Some(1.0), is_discrete: true },
    ] {
        let argument_count = if function.scale.is_some() { 2 } else { 1 };
        db.create_window_function(function.name, argument_count, PURE_FUNCTION_FLAGS, function)?;
    }
    Ok(())
}

/// One of the SQL aggregate and window functions that compute a median or a percentile.
struct PercentileAggregate {
    /// The function's name in SQL.
    name: &'static str,
    /// The value of the second argument that asks for the largest input: 100 or 1. The median takes
    /// no second argument, and has `None`.
    scale: Option<f64>,
    /// Whether the result is always one of the inputs. Otherwise it is interpolated between two of
    /// them.
    is_discrete: bool,
}

/// The numbers that a percentile function has got from one group or window. An aggregate only ever
/// fills `unsorted`. A window moves the numbers into two sorted halves, which meet at the wanted
/// rank, so that each row costs a logarithm rather than a sort.
#[derive(Default)]
struct PercentileInputs {
    /// The wanted percentile as a fraction from 0 to 1, once the first row has given it.
    fraction: Option<f64>,
    /// The input numbers that have not been moved into the sorted halves.
    unsorted: Vec<f64>,
    /// The sorted input numbers up to and including the wanted rank.
    lower: SortedMultiset,
    /// The sorted input numbers above the wanted rank.
    upper: SortedMultiset,
}

impl PercentileAggregate {
    /// The percentile that a call asks for, as a fraction from 0 to 1. Fails if the argument is out
    /// of range.
    fn fraction(&self, call: &Context) -> Result<f64> {
        let Some(scale) = self.scale else { return Ok(0.5) };
        let fraction =
            SqlNumber::from_value(call.get_raw(1)).map(|number| number.as_real() / scale);
        fraction.filter(|fraction| (0.0..=1.0).contains(fraction)).ok_or_else(|| {
            function_error(format!(
                "the fraction argument to {}() is not between 0.0 and {scale:.1}",
                self.name
            ))
        })
    }

    /// The number that a row gives the percentile function, or `None` for NULL. A text is an error
    /// even if it looks like a number.
    fn input(&self, call: &Context) -> Result<Option<f64>> {
        let value = call.get_raw(0);
        let number =
            if value.data_type() == Type::Text { None } else { SqlNumber::from_value(value) };
        Ok(aggregate_input(self.name, value, number)?.map(SqlNumber::as_real))
    }

    /// The percentile at a rank that may have a fraction. `below` is the input at the rank's whole
    /// part, and `above` is the next larger input.
    fn value_at_rank(&self, rank: f64, below: f64, above: Option<f64>) -> f64 {
        match above {
            Some(above) if !self.is_discrete && rank.fract() > 0.0 => {
                (1.0 - rank.fract()) * below + rank.fract() * above
            }
            _ => below,
        }
    }
}

impl Aggregate<PercentileInputs, Option<f64>> for PercentileAggregate {
    fn init(&self, _: &mut Context) -> Result<PercentileInputs> {
        Ok(PercentileInputs::default())
    }

    fn step(&self, call: &mut Context, values: &mut PercentileInputs) -> Result<()> {
        let fraction = self.fraction(call)?;
        let first_fraction = *values.fraction.get_or_insert(fraction);
        if (first_fraction - fraction).abs() > FRACTION_TOLERANCE {
            return Err(function_error(format!(
                "the fraction argument to {}() is not the same for all input rows",
                self.name
            )));
        }
        values.unsorted.extend(self.input(call)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, values: Option<PercentileInputs>) -> Result<Option<f64>> {
        let Some(mut values) = values else { return Ok(None) };
        match values.rank() {
            Some(rank) if values.lower.count + values.upper.count == 0 => {
                let (_, below, higher) =
                    values.unsorted.select_nth_unstable_by(rank as usize, f64::total_cmp);
                Ok(Some(self.value_at_rank(rank, *below, higher.iter().copied().reduce(f64::min))))
            }
            _ => self.value(Some(&mut values)),
        }
    }
}

impl WindowAggregate<PercentileInputs, Option<f64>> for PercentileAggregate {
    fn value(&self, values: Option<&mut PercentileInputs>) -> Result<Option<f64>> {
        let Some(values) = values else { return Ok(None) };
        let Some(rank) = values.rank() else { return Ok(None) };
        values.sort_into_halves();
        let PercentileInputs { lower, upper, .. } = values;
        let wanted_in_lower = rank as usize + 1;
        while lower.count > wanted_in_lower
            && let Some(highest) = lower.last()
        {
            lower.move_to(upper, highest);
        }
        while lower.count < wanted_in_lower
            && let Some(lowest) = upper.first()
        {
            upper.move_to(lower, lowest);
        }
        Ok(lower.last().map(|below| {
            self.value_at_rank(rank, below.real(), upper.first().map(SortableReal::real))
        }))
    }

    fn inverse(&self, call: &mut Context, values: &mut PercentileInputs) -> Result<()> {
        values.sort_into_halves();
        let Some(key) = self.input(call)?.map(SortableReal::from_real) else { return Ok(()) };
        let was_in_lower = values.lower.remove(key);
        if !was_in_lower {
            values.upper.remove(key);
        }
        Ok(())
    }
}

impl PercentileInputs {
    /// The position of the wanted percentile among the sorted inputs, counted from 0. The position
    /// may have a fraction, and there is none without inputs.
    fn rank(&self) -> Option<f64> {
        let count = self.unsorted.len() + self.lower.count + self.upper.count;
        let last_position = count.checked_sub(1)?;
        Some(self.fraction? * last_position as f64)
    }

    /// Moves each unsorted input into the lower or the upper half, so that no number in the lower
    /// half is larger than one in the upper.
    fn sort_into_halves(&mut self) {
        for key in self.unsorted.drain(..).map(SortableReal::from_real) {
            if self.lower.last().is_some_and(|highest| key <= highest) {
                self.lower.insert(key);
            } else {
                self.upper.insert(key);
            }
        }
    }
}

/// A floating-point number whose bits are rearranged into an integer that sorts as the number does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortableReal(i64);

impl SortableReal {
    /// Converts a floating-point number to its sortable form.
    fn from_real(real: f64) -> Self {
        Self(Self::flip_negative(real.to_bits() as i64))
    }

    /// The floating-point number that this sortable form stands for.
    fn real(self) -> f64 {
        f64::from_bits(Self::flip_negative(self.0) as u64)
    }

    /// Inverts all the bits of a negative float but its sign, so that the bits sort as the floats
    /// do. Doing it twice restores the bits.
    fn flip_negative(bits: i64) -> i64 {
        if bits < 0 { bits ^ i64::MAX } else { bits }
    }
}

/// A sorted collection of numbers that keeps duplicates.
#[derive(Default)]
struct SortedMultiset {
    /// How many times each number is in the collection.
    count_by_value: BTreeMap<SortableReal, usize>,
    /// How many numbers the collection holds, with their duplicates.
    count: usize,
}

impl SortedMultiset {
    /// The smallest number in the collection.
    fn first(&self) -> Option<SortableReal> {
        self.count_by_value.keys().next().copied()
    }

    /// The largest number in the collection.
    fn last(&self) -> Option<SortableReal> {
        self.count_by_value.keys().next_back().copied()
    }

    /// Adds one copy of a number to the collection.
    fn insert(&mut self, key: SortableReal) {
        *self.count_by_value.entry(key).or_default() += 1;
        self.count += 1;
    }

    /// Removes one copy of a number from the collection, and returns whether there was one.
    fn remove(&mut self, key: SortableReal) -> bool {
        match self.count_by_value.get_mut(&key) {
            None => return false,
            Some(1) => drop(self.count_by_value.remove(&key)),
            Some(copies) => *copies -= 1,
        }
        self.count -= 1;
        true
    }

    /// Moves one copy of a number from this collection to `other`.
    fn move_to(&mut self, other: &mut Self, key: SortableReal) {
        self.remove(key);
        other.insert(key);
    }
}
