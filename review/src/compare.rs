//! The worker's part of `policy diff`: applies an old and a new policy to one database, and counts
//! the rows that only one of them shows. The crate `shop_sql_diff` then judges the changes.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use shop_sql_messages::{
    comparison::{PolicyComparison, VisibleRowChanges},
    review::ReviewedTable,
};
use shop_sql_rules::PolicyWithInputs;
use shop_sql_session::{DatabaseReader, RealData};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
};

use crate::{
    filter_results::{RowFilterResults, evaluate_row_filter},
    verdicts::table_verdicts,
};

/// How long the counting of rows may take under one policy, for all tables together.
const COUNTING_TIME_PER_POLICY: Duration = Duration::from_secs(10);
/// The longest time that is spent on counting one table's rows.
const MAX_COUNTING_TIME_PER_TABLE: Duration = Duration::from_secs(2);
/// The time that a table gets for counting its rows even when the time for all tables is used up.
const MIN_COUNTING_TIME_PER_TABLE: Duration = Duration::from_millis(5);

/// The result of applying one policy to a database.
struct AppliedPolicy {
    /// What the policy does to each table and column.
    verdicts: Vec<ReviewedTable>,
    /// Which rows pass each table's row filter, by the table's name in lower case. A table without a
    /// filter has no entry. The entry is `None` if the filter could not be run.
    filter_results: BTreeMap<String, Option<RowFilterResults>>,
}

/// Applies the reader's own policy and an old one to the database. Returns each table's verdict under
/// both, and how many rows the agent gains and loses.
pub fn apply_both_policies(
    reader: &mut DatabaseReader,
    old_rules: PolicyWithInputs,
    deadline: Deadline,
) -> Result<PolicyComparison> {
    let new = reader.read_as_reviewer(deadline, apply_policy_to_tables)?;
    let old = match reader.read_as_reviewer_under(old_rules, deadline, apply_policy_to_tables) {
        Ok(old) => old,
        Err(Error::PolicyMismatch(problems)) => {
            return Ok(PolicyComparison {
                old: Err(problems),
                new: new.verdicts,
                rows: BTreeMap::new(),
            });
        }
        Err(other) => return Err(other),
    };
    let mut rows = BTreeMap::new();
    for table in old.filter_results.keys().chain(new.filter_results.keys()) {
        if let Some(counts) = count_gained_and_lost_rows(table, &old, &new) {
            rows.insert(table.clone(), counts);
        }
    }
    Ok(PolicyComparison { old: Ok(old.verdicts), new: new.verdicts, rows })
}

/// Lists what one policy does to each table, and runs each row filter on its table's first rows.
fn apply_policy_to_tables(real: RealData) -> Result<AppliedPolicy> {
    let tables = table_verdicts(real)?.tables;
    let counting_ends = Instant::now() + COUNTING_TIME_PER_POLICY;
    let mut filter_results = BTreeMap::new();
    for table in tables.iter().filter(|table| table.rows.is_some()) {
        let time_left = counting_ends.saturating_duration_since(Instant::now());
        let time_limit = time_left.clamp(MIN_COUNTING_TIME_PER_TABLE, MAX_COUNTING_TIME_PER_TABLE);
        let results = evaluate_row_filter(real, &table.name, time_limit)?;
        filter_results.insert(table.name.to_ascii_lowercase(), results);
    }
    Ok(AppliedPolicy { verdicts: tables, filter_results })
}

/// Counts the rows of a table that only the new policy shows, and those that only the old one shows.
/// Returns `None` if a filter could not be run, or if the table changed between the two readings.
fn count_gained_and_lost_rows(
    table: &str,
    old: &AppliedPolicy,
    new: &AppliedPolicy,
) -> Option<VisibleRowChanges> {
    let old_filter = old.filter_results.get(table);
    let new_filter = new.filter_results.get(table);
    // A policy without a filter on the table has not read it, and shows every row that the other read.
    let old_results = old_filter.or(new_filter)?.as_ref()?;
    let new_results = new_filter.or(old_filter)?.as_ref()?;
    let complete = old_results.covers_whole_table && new_results.covers_whole_table;
    let mut counts = VisibleRowChanges { gained: 0, lost: 0, examined: 0, complete };
    for (old_row, new_row) in old_results.rows.iter().zip(&new_results.rows) {
        if old_row.primary_key_hash != new_row.primary_key_hash {
            return None;
        }
        let was_shown = old_filter.is_none() || old_row.passes_filter;
        let is_shown = new_filter.is_none() || new_row.passes_filter;
        if is_shown && !was_shown {
            counts.gained += 1;
        }
        if was_shown && !is_shown {
            counts.lost += 1;
        }
        counts.examined += 1;
    }
    Some(counts)
}
