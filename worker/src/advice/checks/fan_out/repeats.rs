//! Probes whether a join really repeats the rows that an aggregate takes.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    ops::{ControlFlow, Range},
};

use rusqlite::{Row, types::ValueRef};

use super::suspect::SuspectAggregate;
use crate::advice::checks::{context::CheckContext, probes::ProbeResult};

/// The most counted rows that a probe keeps in memory. It then forgets them and goes on.
const MAX_REMEMBERED_ROWS: usize = 200_000;
/// After the first repeated row, a probe reads this many more, to find the figure for the warning.
const ROWS_AFTER_FIRST_REPEAT: usize = 2500;

/// What a probe has seen of the rows that a join repeats.
pub struct Repeats {
    /// The most times that one counted row was seen in one group.
    pub most_times: usize,
    /// Whether the probe compared all rows, so that no row is repeated more often.
    pub is_complete: bool,
    /// Whether the rows of each group were all seen equally often, which leaves a mean unchanged.
    pub are_even: bool,
}

/// How often the counted rows of one group were seen.
#[derive(Default)]
struct GroupTally {
    /// How many different counted rows the group has.
    counted_rows: usize,
    /// How many rows of the join the group has.
    joined_rows: usize,
    /// The most times that one counted row was seen.
    most_times: usize,
}

/// How often a probe has seen each counted row and each group, by the hash of their values.
#[derive(Default)]
struct Tally {
    /// The times that each counted row was seen in one group.
    times_by_row: HashMap<u64, usize>,
    /// The figures of each group.
    groups: HashMap<u64, GroupTally>,
    /// Whether rows were forgotten to save memory.
    has_forgotten_rows: bool,
}

impl Tally {
    /// Counts one row of the join, and returns the figures of its group.
    fn add(&mut self, group_hash: u64, row_hash: u64) -> &GroupTally {
        if self.times_by_row.len() >= MAX_REMEMBERED_ROWS {
            *self = Self { has_forgotten_rows: true, ..Self::default() };
        }
        let times = self.times_by_row.entry(row_hash).or_default();
        *times += 1;
        let group = self.groups.entry(group_hash).or_default();
        if *times == 1 {
            group.counted_rows += 1;
        }
        group.joined_rows += 1;
        group.most_times = group.most_times.max(*times);
        group
    }
}

/// Probes the join under an aggregate for a row that is repeated within one group.
///
/// Outside a sum, a group with only one counted row is passed over: its mean is unchanged, and its
/// count is taken to mean the rows that it joins.
pub fn probe_for_repeats(context: &CheckContext, aggregate: &SuspectAggregate) -> Option<Repeats> {
    let scope = &aggregate.site.scope;
    let mut columns: Vec<String> =
        aggregate.group_terms.iter().map(|term| context.sql_of(term)).collect();
    columns.extend(aggregate.counted_rows.identity_sql.iter().cloned());
    let columns_sql = columns.join(", ");
    let value = context.operand_sql(aggregate.aggregated_value);
    let replacements = &aggregate.counted_rows.source_replacements;
    let mut rows = context.row_source_sql_replacing(scope.select, &[], replacements);
    if let Some(filter) = &aggregate.call.filter {
        rows += &format!(" AND {}", context.operand_sql(filter));
    }
    let is_sum = aggregate.is_sum();

    if context.is_correlated(scope) {
        // A correlated probe runs as a subquery and can give only one value, so SQLite does the
        // counting.
        let contributes = if is_sum { "<> 0" } else { "IS NOT NULL" };
        let probe = format!(
            "SELECT '' || count(*){rows} AND {value} {contributes} GROUP BY {columns_sql} HAVING count(*) > 1"
        );
        let ProbeResult::Found(times) = context.probe_in_scope(scope, &probe) else { return None };
        let most_times = times.parse().ok()?;
        return Some(Repeats { most_times, is_complete: false, are_even: false });
    }

    let mut tally = Tally::default();
    let mut most_times = 1;
    let mut rows_since_first_repeat = 0;
    // The only repeated row may be the join's last, so the probe may cost as much as the query.
    let end =
        context.probes.scan_to_the_end(&format!("SELECT {columns_sql}, {value}{rows}"), |row| {
            // Where an outer join finds no row, there is none to repeat.
            let mut identity = aggregate.group_terms.len()..columns.len();
            let has_counted_row =
                identity.any(|column| row.get_ref_unwrap(column) != ValueRef::Null);
            if has_counted_row && contributes(row.get_ref_unwrap(columns.len()), is_sum) {
                let group_hash = hash_of_columns(row, 0..aggregate.group_terms.len());
                let group = tally.add(group_hash, hash_of_columns(row, 0..columns.len()));
                if is_sum || group.counted_rows > 1 {
                    most_times = most_times.max(group.most_times);
                }
            }
            if most_times > 1 {
                rows_since_first_repeat += 1;
            }
            if rows_since_first_repeat > ROWS_AFTER_FIRST_REPEAT {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
    if most_times == 1 {
        return None;
    }
    let is_even = |group: &GroupTally| group.joined_rows == group.counted_rows * group.most_times;
    Some(Repeats {
        most_times: tally
            .groups
            .values()
            .map(|group| group.most_times)
            .fold(most_times, usize::max),
        is_complete: end == Some(ProbeResult::NotFound) && !tally.has_forgotten_rows,
        are_even: tally.groups.values().all(is_even),
    })
}

/// Whether a value changes an aggregate. A NULL does not, and nor does a 0 change a sum.
fn contributes(value: ValueRef, is_sum: bool) -> bool {
    match value {
        ValueRef::Null => false,
        ValueRef::Integer(integer) => !is_sum || integer != 0,
        ValueRef::Real(real) => !is_sum || real != 0.0,
        ValueRef::Text(_) | ValueRef::Blob(_) => true,
    }
}

/// Hashes some values of a probe's row. The hasher has fixed keys, so the same rows always give the
/// same warning.
fn hash_of_columns(row: &Row, columns: Range<usize>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for column in columns {
        match row.get_ref_unwrap(column) {
            ValueRef::Null => 0.hash(&mut hasher),
            ValueRef::Integer(integer) => (1, integer).hash(&mut hasher),
            ValueRef::Real(real) => (2, real.to_bits()).hash(&mut hasher),
            ValueRef::Text(bytes) => (3, bytes).hash(&mut hasher),
            ValueRef::Blob(bytes) => (4, bytes).hash(&mut hasher),
        }
    }
    hasher.finish()
}
