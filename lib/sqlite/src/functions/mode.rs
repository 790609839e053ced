//! The SQL aggregate `mode()`, which gives the most frequent value, and the least such value if
//! several tie.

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

use super::{arguments::PURE_FUNCTION_FLAGS, exact::RowChange};

/// Registers the SQL aggregate `mode()` on a connection.
pub fn register(db: &Connection) -> Result<()> {
    db.create_window_function("mode", 1, PURE_FUNCTION_FLAGS, ModeAggregate)
}

/// A SQL value other than NULL, which sorts as it does in SQLite with the `BINARY` collation.
#[derive(Clone)]
enum SortableValue {
    Integer(i64),
    Real(f64),
    Text(Arc<[u8]>),
    Blob(Arc<[u8]>),
}

impl Ord for SortableValue {
    fn cmp(&self, other: &Self) -> Ordering {
        // SQLite stores no NaN, so any two of its real numbers can be compared.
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

impl PartialOrd for SortableValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SortableValue {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SortableValue {}

impl ToSql for SortableValue {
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

/// How often each value occurs in the rows of one group or window.
#[derive(Default)]
struct ValueCounts {
    /// The number of rows that have each value.
    counts: BTreeMap<SortableValue, i64>,
    /// The values that occur more than once, the most frequent first. With this set, a window finds
    /// its mode without a search.
    repeated_by_frequency: BTreeSet<(Reverse<i64>, SortableValue)>,
}

impl ValueCounts {
    /// Counts a row's value in or out. NULL is not counted.
    fn count(&mut self, value: ValueRef, change: RowChange) {
        let key = match value {
            ValueRef::Null => return,
            ValueRef::Integer(integer) => SortableValue::Integer(integer),
            ValueRef::Real(real) => SortableValue::Real(real),
            ValueRef::Text(bytes) => SortableValue::Text(bytes.into()),
            ValueRef::Blob(bytes) => SortableValue::Blob(bytes.into()),
        };
        let (key, before) = self.counts.remove_entry(&key).unwrap_or((key, 0));
        self.repeated_by_frequency.remove(&(Reverse(before), key.clone()));
        let count = before + change.sign();
        if count > 1 {
            self.repeated_by_frequency.insert((Reverse(count), key.clone()));
        }
        if count > 0 {
            self.counts.insert(key, count);
        }
    }

    /// The value that occurs most often, and the least such value if several tie.
    fn most_frequent(&self) -> Option<SortableValue> {
        self.repeated_by_frequency
            .first()
            .map(|(_, key)| key)
            .or_else(|| self.counts.keys().next())
            .cloned()
    }
}

/// The SQL aggregate and window function `mode()`, which finds the most frequent value.
struct ModeAggregate;

impl Aggregate<ValueCounts, Option<SortableValue>> for ModeAggregate {
    fn init(&self, _: &mut Context) -> Result<ValueCounts> {
        Ok(ValueCounts::default())
    }

    fn step(&self, call: &mut Context, counts: &mut ValueCounts) -> Result<()> {
        counts.count(call.get_raw(0), RowChange::Enters);
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context,
        mut counts: Option<ValueCounts>,
    ) -> Result<Option<SortableValue>> {
        self.value(counts.as_mut())
    }
}

impl WindowAggregate<ValueCounts, Option<SortableValue>> for ModeAggregate {
    fn value(&self, counts: Option<&mut ValueCounts>) -> Result<Option<SortableValue>> {
        Ok(counts.and_then(|counts| counts.most_frequent()))
    }

    fn inverse(&self, call: &mut Context, counts: &mut ValueCounts) -> Result<()> {
        counts.count(call.get_raw(0), RowChange::Leaves);
        Ok(())
    }
}
