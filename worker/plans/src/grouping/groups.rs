//! Collects rows into groups in a hash table, and gives the groups back as a table's rows.
//!
//! The rows may come in another order than the one in which SQLite would have grouped them. So the
//! collection fails wherever that order could show: when a group's key is spelt in two ways, such
//! as 1 and 1.0, or when a bare column or a minimum could be taken from rows that differ.

use std::cmp::Ordering;

use rusqlite::types::ValueRef;
use shop_sql_sqlite::connection::{RawValue, RowSink, TemporaryRows};

use super::{sort_key::append_sort_key, stored_value::StoredValue, sum::Sum};
use crate::{
    draft::Collation,
    key_set::{KEY_OVERHEAD_BYTES, KeySet},
};

/// What is kept for each group. An `argument` is a position among the row collector's arguments.
#[derive(Clone, Default)]
pub struct GroupLayout {
    /// The terms of `GROUP BY`.
    pub keys: Vec<GroupKey>,
    /// The arguments of the columns that are neither keys nor inside an aggregate.
    pub bare_columns: Vec<usize>,
    /// The arguments that are summed.
    pub sums: Vec<usize>,
    pub counts: Vec<Count>,
    pub extremes: Vec<Extreme>,
    /// The columns of the table of groups.
    pub outputs: Vec<Output>,
    /// Whether the groups come in the order of their first rows, and not in that of their keys.
    pub keeps_order_of_first_rows: bool,
    /// The collection fails once it has more groups than this.
    pub max_groups: Option<usize>,
}

/// One term of `GROUP BY`.
#[derive(Clone, Copy)]
pub struct GroupKey {
    pub argument: usize,
    pub collation: Collation,
    pub is_descending: bool,
}

/// A call of `count`.
#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    Rows,
    Values { argument: usize },
    DistinctValues { argument: usize, collation: Collation },
}

/// A call of `min` or `max`.
#[derive(Clone, Copy, PartialEq)]
pub struct Extreme {
    pub argument: usize,
    pub collation: Collation,
    /// How a value compares with the extreme so far if it is to replace it.
    pub replaced_if: Ordering,
}

/// A column of the table of groups. Its number is a position in the layout's list of that kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Key(usize),
    BareColumn(usize),
    Sum(usize),
    Total(usize),
    Average(usize),
    Count(usize),
    Extreme(usize),
}

/// The minimum or maximum of one group so far.
#[derive(Clone, Default)]
struct ExtremeSoFar {
    value: StoredValue,
    /// The value's sort key, which is empty until a value other than NULL has come.
    sort_key: Vec<u8>,
    /// Whether another row with an equal value would have given another result.
    is_ambiguous: bool,
}

/// The groups so far. Each list has the items of the first group, then those of the second, and so on.
pub struct Groups {
    layout: GroupLayout,
    group_keys: KeySet,
    /// Each value that a `count(DISTINCT …)` has seen, after the position of its count.
    distinct_values: KeySet,
    key_values: Vec<StoredValue>,
    /// Whether any key has been a REAL. Until then, equal numbers are identical.
    has_real_key: bool,
    bare_values: Vec<StoredValue>,
    sums: Vec<Sum>,
    counts: Vec<i64>,
    extremes: Vec<ExtremeSoFar>,
    /// The groups' numbers in their final order, once all rows have come.
    order: Vec<u32>,
    /// A buffer for the sort key that is being made.
    sort_key: Vec<u8>,
    /// About how much memory the groups take.
    pub bytes: usize,
    max_bytes: usize,
}

impl RowSink for Groups {
    fn take_row(&mut self, row: &[RawValue]) -> Option<()> {
        let (group, is_new) = self.find_or_add_group(row)?;
        self.add_to_sums(group, row)?;
        self.add_to_counts(group, row)?;
        let mut against_extreme = Ordering::Equal;
        for position in 0..self.layout.extremes.len() {
            against_extreme = self.add_to_extreme(group, position, row)?;
        }
        if !is_new && !self.layout.bare_columns.is_empty() {
            self.update_bare_columns(group, row, against_extreme)?;
        }
        (self.bytes <= self.max_bytes).then_some(())
    }
}

impl Groups {
    pub fn new(layout: GroupLayout, max_bytes: usize) -> Self {
        Self {
            layout,
            group_keys: KeySet::default(),
            distinct_values: KeySet::default(),
            key_values: Vec::new(),
            has_real_key: false,
            bare_values: Vec::new(),
            sums: Vec::new(),
            counts: Vec::new(),
            extremes: Vec::new(),
            order: Vec::new(),
            sort_key: Vec::new(),
            bytes: 0,
            // A `KeySet` numbers its keys in 32 bits.
            max_bytes: max_bytes.min(KEY_OVERHEAD_BYTES.saturating_mul(u32::MAX as usize)),
        }
    }

    /// Returns the number of the row's group, and whether the row is that group's first.
    fn find_or_add_group(&mut self, row: &[RawValue]) -> Option<(usize, bool)> {
        self.sort_key.clear();
        let mut has_one_spelling = true;
        for key in &self.layout.keys {
            let value = row[key.argument].read().ok()?;
            self.has_real_key |= matches!(value, ValueRef::Real(_));
            has_one_spelling &= match value {
                ValueRef::Null | ValueRef::Blob(_) => true,
                ValueRef::Text(_) => key.collation == Collation::Binary,
                ValueRef::Integer(_) | ValueRef::Real(_) => !self.has_real_key,
            };
            let start = self.sort_key.len();
            append_sort_key(&mut self.sort_key, value, key.collation)?;
            if key.is_descending {
                self.sort_key[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        let (group, is_new) = self.group_keys.insert(&self.sort_key);
        if is_new {
            if self.layout.max_groups == Some(group) {
                return None;
            }
            self.add_group(row)?;
        } else if !has_one_spelling {
            let stored_keys = &self.key_values[group * self.layout.keys.len()..];
            for (key, stored) in self.layout.keys.iter().zip(stored_keys) {
                if !stored.is_identical_to(row[key.argument].read().ok()?) {
                    return None;
                }
            }
        }
        Some((group, is_new))
    }

    /// Adds the items of a new group, whose first row is `row`.
    fn add_group(&mut self, row: &[RawValue]) -> Option<()> {
        self.bytes += KEY_OVERHEAD_BYTES + self.sort_key.len();
        for key in &self.layout.keys {
            let value = StoredValue::copy_of(row[key.argument])?;
            self.bytes += size_of::<StoredValue>() + value.heap_bytes();
            self.key_values.push(value);
        }
        for &argument in &self.layout.bare_columns {
            let value = StoredValue::copy_of(row[argument])?;
            self.bytes += size_of::<StoredValue>() + value.heap_bytes();
            self.bare_values.push(value);
        }
        self.add_empty_aggregates();
        Some(())
    }

    fn add_empty_aggregates(&mut self) {
        let GroupLayout { sums, counts, extremes, .. } = &self.layout;
        self.sums.resize(self.sums.len() + sums.len(), Sum::default());
        self.counts.resize(self.counts.len() + counts.len(), 0);
        self.extremes.resize(self.extremes.len() + extremes.len(), ExtremeSoFar::default());
        self.bytes += sums.len() * size_of::<Sum>()
            + counts.len() * size_of::<i64>()
            + extremes.len() * size_of::<ExtremeSoFar>();
    }

    fn add_to_sums(&mut self, group: usize, row: &[RawValue]) -> Option<()> {
        let sums = &mut self.sums[group * self.layout.sums.len()..];
        for (&argument, sum) in self.layout.sums.iter().zip(sums) {
            match row[argument].read_as_summand().ok()? {
                ValueRef::Integer(integer) => sum.add_integer(integer)?,
                ValueRef::Real(real) => sum.add_real(real)?,
                _ => {}
            }
        }
        Some(())
    }

    fn add_to_counts(&mut self, group: usize, row: &[RawValue]) -> Option<()> {
        let first = group * self.layout.counts.len();
        for (position, count) in self.layout.counts.iter().enumerate() {
            let is_counted = match *count {
                Count::Rows => true,
                Count::Values { argument } => !row[argument].is_null(),
                Count::DistinctValues { argument, .. } if row[argument].is_null() => false,
                Count::DistinctValues { argument, collation } => {
                    self.sort_key.clear();
                    self.sort_key.extend_from_slice(&(first + position).to_le_bytes());
                    append_sort_key(&mut self.sort_key, row[argument].read().ok()?, collation)?;
                    let (_, is_new) = self.distinct_values.insert(&self.sort_key);
                    if is_new {
                        self.bytes += KEY_OVERHEAD_BYTES + self.sort_key.len();
                    }
                    is_new
                }
            };
            self.counts[first + position] += i64::from(is_counted);
        }
        Some(())
    }

    /// Adds a row to one minimum or maximum. Returns `Greater` if the row is the new extreme, `Equal`
    /// if it ties with the extreme, and `Less` otherwise.
    fn add_to_extreme(
        &mut self,
        group: usize,
        position: usize,
        row: &[RawValue],
    ) -> Option<Ordering> {
        let Extreme { argument, collation, replaced_if } = self.layout.extremes[position];
        let so_far = &mut self.extremes[group * self.layout.extremes.len() + position];
        let value = row[argument].read().ok()?;
        if value == ValueRef::Null {
            return Some(if so_far.sort_key.is_empty() { Ordering::Equal } else { Ordering::Less });
        }
        self.sort_key.clear();
        append_sort_key(&mut self.sort_key, value, collation)?;
        let ordering = self.sort_key.cmp(&so_far.sort_key);
        if so_far.sort_key.is_empty() || ordering == replaced_if {
            self.bytes -= so_far.value.heap_bytes() + so_far.sort_key.capacity();
            so_far.value = StoredValue::copy_of(row[argument])?;
            so_far.sort_key.clone_from(&self.sort_key);
            so_far.is_ambiguous = false;
            self.bytes += so_far.value.heap_bytes() + so_far.sort_key.capacity();
            return Some(Ordering::Greater);
        }
        if ordering == Ordering::Equal {
            so_far.is_ambiguous |= !so_far.value.is_identical_to(value);
            return Some(Ordering::Equal);
        }
        Some(Ordering::Less)
    }

    /// Takes a further row of a group into its bare columns. Beside a single `min` or `max`, they
    /// come from the row that has the extreme. Otherwise SQLite may take them from any row.
    fn update_bare_columns(
        &mut self,
        group: usize,
        row: &[RawValue],
        against_extreme: Ordering,
    ) -> Option<()> {
        let follows_extreme = self.layout.extremes.len() == 1;
        let stored_values = &mut self.bare_values[group * self.layout.bare_columns.len()..];
        for (&argument, stored) in self.layout.bare_columns.iter().zip(stored_values) {
            if stored.is_identical_to(row[argument].read().ok()?) {
                continue;
            }
            match against_extreme {
                _ if !follows_extreme => return None,
                Ordering::Less => {}
                Ordering::Equal => self.extremes[group].is_ambiguous = true,
                Ordering::Greater => {
                    self.bytes -= stored.heap_bytes();
                    *stored = StoredValue::copy_of(row[argument])?;
                    self.bytes += stored.heap_bytes();
                }
            }
        }
        Some(())
    }

    /// Puts the groups in order, after the last row. Fails if a result depends on the rows' order.
    pub fn finish(mut self) -> Option<Self> {
        if self.extremes.iter().any(|extreme| extreme.is_ambiguous) {
            return None;
        }
        self.distinct_values = KeySet::default();
        self.order = std::mem::take(&mut self.group_keys).into_numbers_in_key_order();
        if self.layout.keeps_order_of_first_rows {
            self.order.sort_unstable();
        }
        // Without `GROUP BY`, even no rows make one group.
        if self.order.is_empty() && self.layout.keys.is_empty() {
            // A bare column is then NULL, unless SQLite computes it from a merged subquery's NULLs.
            if !self.layout.bare_columns.is_empty() {
                return None;
            }
            self.add_empty_aggregates();
            self.order.push(0);
        }
        Some(self)
    }
}

impl TemporaryRows for Groups {
    fn select_rows(&self, _: &[ValueRef], rows: &mut Vec<u32>) -> Option<()> {
        rows.extend_from_slice(&self.order);
        Some(())
    }

    fn read_value(&self, group: u32, column: usize, take: &mut dyn FnMut(ValueRef)) {
        let (group, layout) = (group as usize, &self.layout);
        let sum = |position: usize| &self.sums[group * layout.sums.len() + position];
        take(match layout.outputs[column] {
            Output::Key(position) => self.key_values[group * layout.keys.len() + position].as_ref(),
            Output::BareColumn(position) => {
                self.bare_values[group * layout.bare_columns.len() + position].as_ref()
            }
            Output::Sum(position) => sum(position).sum(),
            Output::Total(position) => ValueRef::Real(sum(position).total()),
            Output::Average(position) => sum(position).average(),
            Output::Count(position) => {
                ValueRef::Integer(self.counts[group * layout.counts.len() + position])
            }
            Output::Extreme(position) => {
                self.extremes[group * layout.extremes.len() + position].value.as_ref()
            }
        });
    }
}
