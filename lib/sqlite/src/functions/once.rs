//! `sum_once(x, key…)` and `avg_once(x, key…)`: each row counts once, however often a join repeats it.

use std::collections::HashSet;

use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context},
    types::Value,
};

use super::arguments::{FLAGS, Number, aggregate_input, failure};

pub fn register(db: &Connection) -> Result<()> {
    ["sum_once", "avg_once"]
        .into_iter()
        .try_for_each(|name| db.create_aggregate_function(name, -1, FLAGS, Once(name)))
}

struct Once(&'static str);

#[derive(Default)]
struct Sum {
    /// Each value with its key.
    seen: HashSet<String>,
    whole: i128,
    /// The sum of the reals and what rounding has taken from it, if there are any.
    real: Option<(f64, f64)>,
}

impl Aggregate<Sum, Value> for Once {
    fn init(&self, call: &mut Context) -> Result<Sum> {
        match call.len() {
            2.. => Ok(Sum::default()),
            _ => Err(failure(format!(
                "{}() takes a value and then the columns of its row's key",
                self.0
            ))),
        }
    }

    fn step(&self, call: &mut Context, sum: &mut Sum) -> Result<()> {
        let Some(number) = aggregate_input(self.0, call.get_raw(0), Number::of(call.get_raw(0)))?
        else {
            return Ok(());
        };
        let is_new =
            sum.seen.insert((0..call.len()).map(|at| format!("{:?}", call.get_raw(at))).collect());
        match number {
            Number::Integer(integer) if is_new => sum.whole += i128::from(integer),
            Number::Real(real) if is_new => {
                let (total, lost) = sum.real.unwrap_or_default();
                let (large, small) =
                    if total.abs() < real.abs() { (real, total) } else { (total, real) };
                sum.real = Some((total + real, lost + (large - (total + real) + small)));
            }
            _ => {}
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context, sum: Option<Sum>) -> Result<Value> {
        let Some(Sum { seen, whole, real }) = sum.filter(|sum| !sum.seen.is_empty()) else {
            return Ok(Value::Null);
        };
        let total = whole as f64 + real.map_or(0.0, |(total, lost)| total + lost);
        Ok(match (self.0, real) {
            ("avg_once", _) => Value::Real(total / seen.len() as f64),
            (_, Some(_)) => Value::Real(total),
            (_, None) => {
                Value::Integer(whole.try_into().map_err(|_| failure("integer overflow".into()))?)
            }
        })
    }
}
