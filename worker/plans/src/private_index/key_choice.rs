//! Lists the keys that an index could have: its equalities, with two bounds or without them.

use shop_sql_syntax::tree::SelectArm;

use super::{
    bounds::find_bounds,
    keys::{Alternatives, Key, KeyFinder},
    sizes::share_meeting_equalities,
};
use crate::editing::{position_in_from, selecting_conditions};

/// Bounds are of no use beside equalities that find fewer rows than this.
const MIN_ROWS_FOR_BOUNDS: f64 = 50.0;

/// Returns the choices of keys for some sources of an arm. A choice with bounds comes first.
pub fn key_choices(finder: &KeyFinder, arm: &SelectArm) -> Vec<Alternatives> {
    let Some(position) = position_in_from(arm, finder.sources[0]) else { return Vec::new() };
    let conditions = selecting_conditions(arm, position);
    let equalities = finder.equalities(&conditions);
    let mut choices = Vec::new();
    match (&equalities[..], find_bounds(finder, &conditions)) {
        ([], Some(bounds)) => choices.push(vec![bounds.into()]),
        ([keys], Some(bounds)) if may_gain_by_bounds(finder, keys) => {
            choices.push(vec![[&keys[..], &bounds].concat()]);
        }
        _ => {}
    }
    if !equalities.is_empty() {
        choices.push(equalities);
    }
    choices
}

/// Returns whether some equalities find so many rows that bounds could narrow them down.
fn may_gain_by_bounds(finder: &KeyFinder, equalities: &[Key]) -> bool {
    finder.planner.is_forced()
        || rows_meeting(finder, equalities).is_some_and(|rows| rows >= MIN_ROWS_FOR_BOUNDS)
}

/// Estimates how many rows one look-up by some equalities finds. Only a stored table can be sampled.
fn rows_meeting(finder: &KeyFinder, equalities: &[Key]) -> Option<f64> {
    let (planner, &[source]) = (finder.planner, finder.sources) else { return None };
    let table = planner.sampled_table(source)?;
    Some(table.row_count()? * share_meeting_equalities(planner, &table, source, equalities)?)
}
