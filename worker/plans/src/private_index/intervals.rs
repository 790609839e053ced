//! Finds, among rows that each stand for an interval, those that meet a look-up's two bounds.
//!
//! A row's **start** is its side of the `AtMost` key, and its **end** is its side of the `AtLeast`
//! key. Under `day BETWEEN …` both are the same value.

use std::{cmp::Ordering, ops::Range};

use rusqlite::types::ValueRef;

use super::keys::Key;
use crate::row_store::RowStore;

/// About how much memory an `IntervalTree` takes for each row.
pub const BYTES_PER_INTERVAL: usize = 2 * size_of::<u32>();

/// A value's place in the order by which SQLite compares values. Integers beyond 2^53 can share a
/// place, which only makes a look-up find more rows.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Place<'a> {
    BeforeAll,
    Number(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
    AfterAll,
}

impl<'a> Place<'a> {
    /// Returns a value's place in SQLite's order. NULL has none of its own, and gets `place_of_null`.
    fn of(value: ValueRef<'a>, place_of_null: Self) -> Self {
        match value {
            ValueRef::Null => place_of_null,
            ValueRef::Integer(integer) => Self::Number(integer as f64),
            ValueRef::Real(real) => Self::Number(real),
            ValueRef::Text(text) => Self::Text(text),
            ValueRef::Blob(bytes) => Self::Blob(bytes),
        }
    }

    /// Compares two places.
    fn compare(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).expect("SQLite has no NaN")
    }
}

/// How the start and the end are stored, as the first values of each row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IntervalLayout {
    /// Whether the start and the end are one value that meets no bound if it is NULL. It is then
    /// stored once.
    pub is_point: bool,
    /// Whether a row whose start is NULL meets every `AtMost` key. Otherwise it meets none.
    pub null_start_matches: bool,
    /// Whether a row whose end is NULL meets every `AtLeast` key. Otherwise it meets none.
    pub null_end_matches: bool,
}

impl IntervalLayout {
    /// Returns the layout for an index that has these bounds.
    pub fn of([at_most, at_least]: &[Key; 2]) -> Self {
        let is_one_value = at_most.own == at_least.own && at_most.conversion == at_least.conversion;
        Self {
            is_point: is_one_value && !at_most.null_matches && !at_least.null_matches,
            null_start_matches: at_most.null_matches,
            null_end_matches: at_least.null_matches,
        }
    }

    /// Returns how many of a row's values the interval takes.
    pub fn value_count(self) -> usize {
        if self.is_point { 1 } else { 2 }
    }

    /// Returns where the interval of the row at the position `row` in `store` starts. A NULL start
    /// comes before all values if it meets every bound, and otherwise after them.
    fn start(self, store: &RowStore, row: u32) -> Place<'_> {
        let null = if self.null_start_matches { Place::BeforeAll } else { Place::AfterAll };
        Place::of(store.value(row, 0), null)
    }

    /// Returns where the interval of the row at the position `row` in `store` ends. A NULL end comes
    /// after all values if it meets every bound, and otherwise before them.
    fn end(self, store: &RowStore, row: u32) -> Place<'_> {
        let null = if self.null_end_matches { Place::AfterAll } else { Place::BeforeAll };
        Place::of(store.value(row, self.value_count() - 1), null)
    }
}

/// The rows of an index in the order of their starts, with a binary tree over that list.
///
/// The tree's root is the middle of the list, and its subtrees are the two halves. Each node knows the
/// latest end in its subtree, so a search skips the subtrees that end too early. Points need no tree,
/// since their ends are in order too.
pub struct IntervalTree {
    layout: IntervalLayout,
    /// The rows' positions in their store. Each group is sorted by the start.
    rows: Vec<u32>,
    /// For each position in `rows`, the row that has the latest end in the subtree of that position.
    latest_rows: Vec<u32>,
}

/// What one search of an `IntervalTree` asks for.
struct Search<'a> {
    store: &'a RowStore,
    /// The positions in the tree's list whose rows start early enough.
    positions: Range<usize>,
    /// The earliest end that a found row may have.
    earliest_end: Place<'a>,
}

impl IntervalTree {
    /// Builds the tree over groups of rows. A group is the rows that the index's equalities find
    /// together, and each search stays within one.
    pub fn new(
        layout: IntervalLayout,
        store: &RowStore,
        groups: impl Iterator<Item = impl Iterator<Item = u32>>,
    ) -> Self {
        let mut rows = Vec::new();
        for group in groups {
            let group_start = rows.len();
            rows.extend(group);
            rows[group_start..].sort_unstable_by(|&one, &other| {
                layout.start(store, one).compare(&layout.start(store, other))
            });
        }
        rows.shrink_to_fit();
        let node_count = if layout.is_point { 0 } else { rows.len() };
        let mut tree = Self { layout, rows, latest_rows: vec![0; node_count] };
        tree.build_subtree(store, 0..node_count);
        tree
    }

    /// Builds the subtree over some positions, and returns its row with the latest end.
    fn build_subtree(&mut self, store: &RowStore, subtree: Range<usize>) -> Option<u32> {
        if subtree.is_empty() {
            return None;
        }
        let root = subtree.start.midpoint(subtree.end);
        let candidates = [
            self.build_subtree(store, subtree.start..root),
            Some(self.rows[root]),
            self.build_subtree(store, root + 1..subtree.end),
        ];
        let end_of = |row: &u32| self.layout.end(store, *row);
        let latest_row = candidates
            .into_iter()
            .flatten()
            .max_by(|one, other| end_of(one).compare(&end_of(other)))?;
        self.latest_rows[root] = latest_row;
        Some(latest_row)
    }

    /// Adds to `found` the rows of a group that start no later than `at_most`, and end no earlier than
    /// `at_least`. `group` is the group's positions among the rows of all groups.
    pub fn find(
        &self,
        store: &RowStore,
        group: Range<usize>,
        [at_most, at_least]: [ValueRef; 2],
        found: &mut Vec<u32>,
    ) {
        // A bound that is NULL is met only by a row whose own NULL meets every bound.
        let latest_start = Place::of(at_most, Place::BeforeAll);
        let earliest_end = Place::of(at_least, Place::AfterAll);
        let starts_early_enough = |&row: &u32| self.layout.start(store, row) <= latest_start;
        let count = self.rows[group.clone()].partition_point(starts_early_enough);
        let positions = group.start..group.start + count;
        if self.layout.is_point {
            let points = &self.rows[positions];
            let first = points.partition_point(|&row| self.layout.end(store, row) < earliest_end);
            found.extend(&points[first..]);
        } else {
            let search = Search { store, positions, earliest_end };
            self.find_in_subtree(0..self.rows.len(), &search, found);
        }
    }

    /// Adds to `found` the rows that meet a search, among those at the positions `subtree` of the list.
    fn find_in_subtree(&self, subtree: Range<usize>, search: &Search, found: &mut Vec<u32>) {
        let ends_late_enough = |row| self.layout.end(search.store, row) >= search.earliest_end;
        let has_searched_position =
            subtree.start.max(search.positions.start) < subtree.end.min(search.positions.end);
        let root = subtree.start.midpoint(subtree.end);
        if !has_searched_position || !ends_late_enough(self.latest_rows[root]) {
            return;
        }
        self.find_in_subtree(subtree.start..root, search, found);
        if search.positions.contains(&root) && ends_late_enough(self.rows[root]) {
            found.push(self.rows[root]);
        }
        self.find_in_subtree(root + 1..subtree.end, search, found);
    }
}
