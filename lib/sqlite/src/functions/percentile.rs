//! `median`, `percentile`, `percentile_cont` and `percentile_disc`, as SQLite's own extension defines them.

use std::collections::BTreeMap;

use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
    types::Type,
};

use super::arguments::{FLAGS, Number, aggregate_input, failure};

pub fn register(db: &Connection) -> Result<()> {
    for (name, scale, discrete) in [
        ("median", None, false),
        ("percentile", Some(100.0), false),
        ("percentile_cont", Some(1.0), false),
        ("percentile_disc", Some(1.0), true),
    ] {
        db.create_window_function(
            name,
            if scale.is_some() { 2 } else { 1 },
            FLAGS,
            Percentile { name, scale, discrete },
        )?;
    }
    Ok(())
}

struct Percentile {
    name: &'static str,
    /// What the second argument is a fraction of. None for the median.
    scale: Option<f64>,
    discrete: bool,
}

/// An aggregate only ever fills `unsorted`. A window moves values into the two halves, which meet
/// at the wanted rank, so that each row costs a logarithm rather than a sort.
#[derive(Default)]
struct Values {
    fraction: Option<f64>,
    unsorted: Vec<f64>,
    lower: Bag,
    upper: Bag,
}

impl Percentile {
    fn fraction(&self, call: &Context) -> Result<f64> {
        let Some(scale) = self.scale else { return Ok(0.5) };
        let fraction = Number::of(call.get_raw(1)).map(|number| number.real() / scale);
        fraction.filter(|fraction| (0.0..=1.0).contains(fraction)).ok_or_else(|| {
            failure(format!(
                "the fraction argument to {}() is not between 0.0 and {scale:.1}",
                self.name
            ))
        })
    }

    fn input(&self, call: &Context) -> Result<Option<f64>> {
        let value = call.get_raw(0);
        let number = Number::of(value).filter(|_| value.data_type() != Type::Text);
        Ok(aggregate_input(self.name, value, number)?.map(Number::real))
    }

    /// `below` has the rank's whole part, and `above` comes next.
    fn between(&self, rank: f64, below: f64, above: Option<f64>) -> f64 {
        match above {
            Some(above) if !self.discrete && rank.fract() > 0.0 => {
                (1.0 - rank.fract()) * below + rank.fract() * above
            }
            _ => below,
        }
    }
}

impl Aggregate<Values, Option<f64>> for Percentile {
    fn init(&self, _: &mut Context) -> Result<Values> {
        Ok(Values::default())
    }

    fn step(&self, call: &mut Context, values: &mut Values) -> Result<()> {
        let fraction = self.fraction(call)?;
        if (*values.fraction.get_or_insert(fraction) - fraction).abs() > 0.001 {
            return Err(failure(format!(
                "the fraction argument to {}() is not the same for all input rows",
                self.name
            )));
        }
        values.unsorted.extend(self.input(call)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, values: Option<Values>) -> Result<Option<f64>> {
        let Some(mut values) = values else { return Ok(None) };
        match values.rank() {
            Some(rank) if values.lower.count + values.upper.count == 0 => {
                let (_, below, higher) =
                    values.unsorted.select_nth_unstable_by(rank as usize, f64::total_cmp);
                Ok(Some(self.between(rank, *below, higher.iter().copied().reduce(f64::min))))
            }
            _ => self.value(Some(&mut values)),
        }
    }
}

impl WindowAggregate<Values, Option<f64>> for Percentile {
    fn value(&self, values: Option<&mut Values>) -> Result<Option<f64>> {
        let Some(values) = values else { return Ok(None) };
        let Some(rank) = values.rank() else { return Ok(None) };
        values.sort_in();
        let Values { lower, upper, .. } = values;
        while lower.count > rank as usize + 1 {
            lower.last().into_iter().for_each(|key| lower.move_to(upper, key));
        }
        while lower.count < rank as usize + 1 {
            upper.first().into_iter().for_each(|key| upper.move_to(lower, key));
        }
        Ok(lower.last().map(|below| self.between(rank, below.real(), upper.first().map(Key::real))))
    }

    fn inverse(&self, call: &mut Context, values: &mut Values) -> Result<()> {
        values.sort_in();
        if let Some(key) = self.input(call)?.map(Key::of)
            && !values.lower.remove(key)
        {
            values.upper.remove(key);
        }
        Ok(())
    }
}

impl Values {
    /// Ranks count from 0. There is none without values.
    fn rank(&self) -> Option<f64> {
        Some(
            self.fraction?
                * (self.unsorted.len() + self.lower.count + self.upper.count).checked_sub(1)?
                    as f64,
        )
    }

    fn sort_in(&mut self) {
        for key in self.unsorted.drain(..).map(Key::of) {
            if self.lower.last().is_some_and(|highest| key <= highest) {
                &mut self.lower
            } else {
                &mut self.upper
            }
            .insert(key);
        }
    }
}

/// A float's bits, arranged to sort as the float does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(i64);

impl Key {
    fn of(real: f64) -> Self {
        Self(Self::flip(real.to_bits() as i64))
    }

    fn real(self) -> f64 {
        f64::from_bits(Self::flip(self.0) as u64)
    }

    fn flip(bits: i64) -> i64 {
        if bits < 0 { bits ^ i64::MAX } else { bits }
    }
}

/// A sorted set that keeps duplicates.
#[derive(Default)]
struct Bag {
    copies: BTreeMap<Key, usize>,
    count: usize,
}

impl Bag {
    fn first(&self) -> Option<Key> {
        self.copies.keys().next().copied()
    }

    fn last(&self) -> Option<Key> {
        self.copies.keys().next_back().copied()
    }

    fn insert(&mut self, key: Key) {
        *self.copies.entry(key).or_default() += 1;
        self.count += 1;
    }

    fn remove(&mut self, key: Key) -> bool {
        match self.copies.get_mut(&key) {
            None => return false,
            Some(1) => drop(self.copies.remove(&key)),
            Some(copies) => *copies -= 1,
        }
        self.count -= 1;
        true
    }

    fn move_to(&mut self, other: &mut Self, key: Key) {
        self.remove(key);
        other.insert(key);
    }
}
