//! For `policy diff`: the plans of two policies, and the rows that only one of them shows.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use shop_sql_messages::{
    comparison::{RowCounts, TwoPlans},
    review::TableVerdict,
};
use shop_sql_rules::Rules;
use shop_sql_session::{Reader, RealData};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
};

use crate::{
    row_counts::{Passing, passing},
    verdicts::verdicts,
};

/// All counting under one policy may take this long.
const TIME_FOR_ALL: Duration = Duration::from_secs(10);
const MAX_SLICE: Duration = Duration::from_secs(2);
const MIN_SLICE: Duration = Duration::from_millis(5);

struct Side {
    tables: Vec<TableVerdict>,
    /// For each filtered table, by name in lower case. None where its filter could not be run.
    filtered: BTreeMap<String, Option<Passing>>,
}

pub fn compare(reader: &mut Reader, old: Rules, deadline: Deadline) -> Result<TwoPlans> {
    let new = reader.read_real(deadline, side)?;
    let old = match reader.read_under(old, deadline, side) {
        Ok(old) => old,
        Err(Error::Misfit(problems)) => {
            return Ok(TwoPlans { old: Err(problems), new: new.tables, rows: BTreeMap::new() });
        }
        Err(other) => return Err(other),
    };
    let names = old.filtered.keys().chain(new.filtered.keys());
    let rows = names.filter_map(|name| {
        Some((name.clone(), counts(old.filtered.get(name), new.filtered.get(name))?))
    });
    Ok(TwoPlans { rows: rows.collect(), old: Ok(old.tables), new: new.tables })
}

fn side(real: RealData) -> Result<Side> {
    let tables = verdicts(real)?.tables;
    let until = Instant::now() + TIME_FOR_ALL;
    let mut filtered = BTreeMap::new();
    for table in tables.iter().filter(|table| table.rows.is_some()) {
        let time = until.saturating_duration_since(Instant::now()).clamp(MIN_SLICE, MAX_SLICE);
        filtered.insert(table.name.to_ascii_lowercase(), passing(real, &table.name, time)?);
    }
    Ok(Side { tables, filtered })
}

/// A side without a filter passes every row.
fn counts(old: Option<&Option<Passing>>, new: Option<&Option<Passing>>) -> Option<RowCounts> {
    let (old_rows, new_rows) = (old.or(new)?.as_ref()?, new.or(old)?.as_ref()?);
    let mut counts = RowCounts {
        gained: 0,
        lost: 0,
        examined: 0,
        complete: old_rows.complete && new_rows.complete,
    };
    for (&(old_key, passed), &(new_key, passes)) in old_rows.rows.iter().zip(&new_rows.rows) {
        if old_key != new_key {
            return None;
        }
        let (passed, passes) = (passed || old.is_none(), passes || new.is_none());
        counts.gained += u64::from(passes && !passed);
        counts.lost += u64::from(passed && !passes);
        counts.examined += 1;
    }
    Some(counts)
}
