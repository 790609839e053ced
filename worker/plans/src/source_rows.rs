//! Estimates how many rows a source of a `FROM` clause has.

use shop_sql_syntax::{
    names::qualified_name_for_sql,
    tree::{SelectArm, SourceId},
};

use crate::{planner::Planner, steps::alias_of};

/// How many rows a source is taken to have if it reads no table, as a recursive list of days.
const ASSUMED_ROWS: f64 = 1000.0;

/// Estimates the number of rows of a table or a subquery.
pub fn estimate_rows_of_source(planner: &Planner, source: SourceId) -> Option<f64> {
    let tree = &planner.draft.tree;
    if let Some((name, _)) = planner.draft.stored_table(source) {
        if let Some(table) = planner.sampled_table(source) {
            return table.row_count();
        }
        // SQLite counts all of a table's rows by its pages, many times quicker than it scans them.
        let name_sql = qualified_name_for_sql(name.database.as_deref(), &name.name);
        let count = planner.session.sample_integers(&format!("SELECT count(*) FROM {name_sql}"))?;
        return Some(count[0] as f64);
    }
    let Some(query) = tree.sources[source].query else { return Some(ASSUMED_ROWS) };
    let arms = tree.queries[query].arms.iter();
    arms.filter_map(|arm| estimate_rows_of_arm(planner, arm)).reduce(f64::max)
}

/// Estimates the rows of one `SELECT`. It counts as its largest source, unless its groups can be sampled.
fn estimate_rows_of_arm(planner: &Planner, arm: &SelectArm) -> Option<f64> {
    let sources = arm.from.iter().map(|join| join.source);
    let rows =
        sources.filter_map(|source| estimate_rows_of_source(planner, source)).reduce(f64::max)?;
    Some(estimate_groups(planner, arm, rows).unwrap_or(rows))
}

/// Estimates the groups of a `SELECT` that groups one stored table, which has `rows` rows.
fn estimate_groups(planner: &Planner, arm: &SelectArm, rows: f64) -> Option<f64> {
    let [join] = &arm.from[..] else { return None };
    if arm.groups.is_empty() {
        return None;
    }
    let table = planner.sampled_table(join.source)?;
    let printer = planner.draft.printer();
    let keys: Vec<String> = arm.groups.iter().map(|key| printer.operand(key)).collect();
    table.group_count(&alias_of(join.source), &keys.join(", "), rows)
}
