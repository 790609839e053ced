//! `mode()`: the most frequent value, and the least of a tie.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rusqlite::{
    Connection, Result,
    functions::{Aggregate, Context, WindowAggregate},
    types::{Assign, ToSql, ValueRef},
};

use super::arguments::FLAGS;

pub fn register(db: &Connection) -> Result<()> {
    db.create_window_function("mode", 1, FLAGS, Mode)
}

/// A value that sorts as in SQLite, with the BINARY collation.
#[derive(Clone)]
enum Key {
    Integer(i64),
    Real(f64),
    Text(Arc<[u8]>),
    Blob(Arc<[u8]>),
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        // SQLite has no NaN.
        let reals = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(Ordering::Equal);
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Real(a), Self::Real(b)) => reals(*a, *b),
            (Self::Integer(a), Self::Real(b)) => {
                reals(*a as f64, *b).then(i128::from(*a).cmp(&(*b as i128)))
            }
            (Self::Text(a), Self::Text(b)) | (Self::Blob(a), Self::Blob(b)) => a.cmp(b),
            (Self::Integer(_) | Self::Real(_), Self::Text(_)) | (_, Self::Blob(_)) => {
                Ordering::Less
            }
            _ => other.cmp(self).reverse(),
        }
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

impl ToSql for Key {
    fn to_sql(&self, result: Assign) -> Result<()> {
        let value = match self {
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(bytes) => ValueRef::Text(bytes),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(result)
    }
}

#[derive(Default)]
struct Tally {
    counts: BTreeMap<Key, i64>,
    /// The values that repeat, so that a window finds the first without a search.
    ranking: BTreeSet<(Reverse<i64>, Key)>,
}

impl Tally {
    /// `sign` is 1 to add the value and -1 to take it out.
    fn add(&mut self, value: ValueRef, sign: i64) {
        let key = match value {
            ValueRef::Null => return,
            ValueRef::Integer(integer) => Key::Integer(integer),
            ValueRef::Real(real) => Key::Real(real),
            ValueRef::Text(bytes) => Key::Text(bytes.into()),
            ValueRef::Blob(bytes) => Key::Blob(bytes.into()),
        };
        let (key, before) = self.counts.remove_entry(&key).unwrap_or((key, 0));
        self.ranking.remove(&(Reverse(before), key.clone()));
        let count = before + sign;
        if count > 1 {
            self.ranking.insert((Reverse(count), key.clone()));
        }
        if count > 0 {
            self.counts.insert(key, count);
        }
    }

    fn first(&self) -> Option<Key> {
        self.ranking.first().map(|(_, key)| key).or_else(|| self.counts.keys().next()).cloned()
    }
}

struct Mode;

impl Aggregate<Tally, Option<Key>> for Mode {
    fn init(&self, _: &mut Context) -> Result<Tally> {
        Ok(Tally::default())
    }

    fn step(&self, call: &mut Context, tally: &mut Tally) -> Result<()> {
        tally.add(call.get_raw(0), 1);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, mut tally: Option<Tally>) -> Result<Option<Key>> {
        self.value(tally.as_mut())
    }
}

impl WindowAggregate<Tally, Option<Key>> for Mode {
    fn value(&self, tally: Option<&mut Tally>) -> Result<Option<Key>> {
        Ok(tally.and_then(|tally| tally.first()))
    }

    fn inverse(&self, call: &mut Context, tally: &mut Tally) -> Result<()> {
        tally.add(call.get_raw(0), -1);
        Ok(())
    }
}
