//! Chooses the keys of an index: its equalities, and two bounds where those are worth their memory.

use shop_sql_syntax::tree::SelectArm;

use super::{
    bounds::find_bounds,
    keys::{Key, KeyFinder},
    sizes::share_meeting_equalities,
};
use crate::{
    editing::{position_in_from, selecting_conditions},
    sampling::SampledTable,
};

/// Bounds are of no use beside equalities that find fewer rows than this.
const MIN_ROWS_FOR_BOUNDS: f64 = 50.0;

/// Returns lists of keys for some sources of an arm. A row that meets all the arm's conditions meets
/// all the keys of some list.
pub fn choose_keys(finder: &KeyFinder, arm: &SelectArm) -> Option<Vec<Vec<Key>>> {
    let conditions = selecting_conditions(arm, position_in_from(arm, finder.sources[0])?);
    let mut alternatives = finder.equalities(&conditions);
    let bounds = find_bounds(finder, &conditions);
    if alternatives.is_empty() {
        return Some(vec![bounds?.into()]);
    }
    if let ([equalities], Some(bounds)) = (&mut alternatives[..], bounds) {
        let finds_many = |rows| rows >= MIN_ROWS_FOR_BOUNDS;
        if finder.planner.is_forced() || rows_meeting(finder, equalities).is_some_and(finds_many) {
            equalities.extend(bounds);
        }
    }
    Some(alternatives)
}

/// Estimates how many rows one look-up by some equalities finds. Only a stored table can be sampled.
fn rows_meeting(finder: &KeyFinder, equalities: &[Key]) -> Option<f64> {
    let (planner, &[source]) = (finder.planner, finder.sources) else { return None };
    let (name, columns) = planner.draft.stored_table(source)?;
    let table = SampledTable::open(&planner.session, name, columns)?;
    Some(table.row_count()? * share_meeting_equalities(planner, &table, source, equalities)?)
}
