//! The TEMP views and gates that stand between the agent and the real tables.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use shop_sql_engine::{
    catalog::{Catalog, IndexOrigin, Kind, StoredIndex},
    connection::Connection,
    error::{Result, or_sql_error},
};
use shop_sql_policy::Policy;
use shop_sql_syntax::{
    names::quote,
    sources::{Source, sources},
    token::has_row_value_in,
};
use shop_sql_wire::review::Verdict;

use super::gate::{
    Gate, {self},
};
use crate::plan::{
    Entry, Exposure, Plan, Query, Restriction, Shape, helper_name, missing_name, query_name,
    unrestricted_source,
};

/// SQLite's own guess for a table that was never analysed.
const UNKNOWN_ROWS: f64 = 1_048_576.0;
/// Under a row filter, the planner is told no table's size more exactly than this, or a factor of two.
const FEWEST_FILTERED_ROWS: f64 = 1024.0;
/// With more columns, SQLite's automatic index holds unused ones too, and sorts by them.
const MAX_COLUMNS_WITHOUT_GATE: usize = 63;

#[derive(Default)]
pub struct StandIns {
    /// By the name of the table behind each, in lower case.
    gates: HashMap<String, Rc<Gate>>,
    /// In lower case, the views whose SQL has a row value before an `IN`, itself or through another view.
    views_with_row_values: HashSet<String>,
    rules_have_row_values: bool,
}

impl StandIns {
    pub fn gated(&self, table: &str) -> Option<&Shape> {
        self.gates.get(&table.to_ascii_lowercase()).map(|gate| &gate.shape)
    }

    /// Call before a statement is compiled.
    pub fn expect(&self, sql: &str) {
        if !self.gates.is_empty() {
            let may_meet = self.rules_have_row_values || self.reaches_row_values(sql);
            self.gates.values().for_each(|gate| gate.may_meet_row_values.set(may_meet));
        }
    }

    fn reaches_row_values(&self, sql: &str) -> bool {
        let is_such_a_view =
            |source: Source| self.views_with_row_values.contains(&source.name.to_ascii_lowercase());
        has_row_value_in(sql)
            || !self.views_with_row_values.is_empty() && sources(sql).into_iter().any(is_such_a_view)
    }

    fn note_row_values(&mut self, entry: &Entry) {
        match &entry.exposure {
            Exposure::View(query) if self.reaches_row_values(&query.select) => {
                self.views_with_row_values.insert(entry.name.to_ascii_lowercase());
            }
            // Only a rule that reads another restricted table can meet a gate.
            Exposure::Restricted(restriction) => {
                let reads_plainly = |rule: &&str| sources(rule).iter().any(|source| source.schema.is_none());
                self.rules_have_row_values |=
                    restriction.sql().filter(reads_plainly).any(|rule| self.reaches_row_values(rule));
            }
            _ => {}
        }
    }

    pub fn end_call(&self) {
        let overfull = self.gates.values().filter(|gate| gate.end_call()).count();
        if overfull > 0 {
            self.gates.values().for_each(|gate| gate.forget_accesses());
        }
    }
}

pub fn apply(
    connection: &mut Connection,
    catalog: &Catalog,
    plan: &Plan,
    policy: &Policy,
) -> Result<StandIns> {
    let mut views = Vec::new();
    let mut define = |name: &str, definition: String| {
        views.push((name.to_owned(), format!("CREATE VIEW {} {definition}", quote(name))));
    };
    let mut gated = HashSet::new();
    let mut readable = HashSet::new();
    for entry in plan.entries() {
        match &entry.exposure {
            Exposure::Whole => {}
            // Over a missing table, so that naming it fails as for an unknown one.
            Exposure::Hidden(_) | Exposure::Rebuilt => {
                define(&entry.name, format!("AS SELECT * FROM {}", quote(&missing_name(&entry.name))));
            }
            // A stored view is bound to the real tables, so it is made again on top of their stand-ins.
            Exposure::View(query) => define(&entry.name, definition(query)),
            Exposure::Restricted(restriction) => {
                if let Some(query) = &restriction.query {
                    define(&query_name(&entry.name), definition(query));
                }
                let mut source = unrestricted_source(entry, connection);
                if needs_gate(entry, restriction, connection, catalog)? {
                    gated.insert(&entry.name);
                    source = quote(&helper_name(&entry.name));
                }
                let columns: Vec<String> = restriction.shown_columns().map(|(name, _)| quote(name)).collect();
                define(&entry.name, format!("AS SELECT {} FROM {source}", columns.join(", ")));
            }
        }
        // A virtual table reads its shadow tables itself.
        let is_read_directly = matches!(entry.exposure, Exposure::Whole | Exposure::Restricted(_));
        if is_read_directly && !gated.contains(&entry.name) || entry.kind.is_internal() {
            readable.insert(entry.name.to_ascii_lowercase());
        }
    }
    connection.add_temporary_views(&views)?;

    let mut stand_ins = StandIns::default();
    let analysed = if gated.is_empty() { HashMap::new() } else { connection.analysed_rows()? };
    for entry in plan.shown().filter(|entry| gated.contains(&entry.name)) {
        // Without its gate, a view that cannot be read is simply missing.
        let Ok(shape) = or_sql_error(Shape::of(entry, connection, catalog))? else { continue };
        let name = entry.name.to_ascii_lowercase();
        let mut rows = analysed.get(&name).copied().unwrap_or(UNKNOWN_ROWS).max(1.0);
        if shape.filter.is_some() {
            rows = rows.max(FEWEST_FILTERED_ROWS).log2().round().exp2();
        }
        let gate =
            Rc::new(Gate::new(shape, rows, policy.limits.memory_bytes().min(u32::MAX.into()) as usize / 3));
        gate::register(connection, Rc::clone(&gate))?;
        stand_ins.gates.insert(name, gate);
    }
    plan.shown().for_each(|entry| stand_ins.note_row_values(entry));
    stand_ins.expect("");
    let denied = policy
        .access
        .deny_functions
        .iter()
        .cloned()
        .chain(plan.unsafe_functions().iter().map(|&name| name.into()));
    connection.allow_agent(readable, denied.collect())?;
    Ok(stand_ins)
}

fn definition(query: &Query) -> String {
    let columns: Vec<String> = query.columns.iter().map(|name| quote(name)).collect();
    format!("({}) AS {}", columns.join(", "), query.select)
}

/// A plain view is faster, and enough where only columns are hidden and SQLite has no way to walk
/// the rows in their order.
fn needs_gate(
    entry: &Entry,
    restriction: &Restriction,
    connection: &Connection,
    catalog: &Catalog,
) -> Result<bool> {
    let has_masks = restriction.columns.iter().any(|(_, verdict)| matches!(verdict, Verdict::Masked { .. }));
    let is_wide = restriction.columns.len() > MAX_COLUMNS_WITHOUT_GATE;
    if has_masks || is_wide || restriction.rows.is_some() || entry.kind != Kind::Table {
        return Ok(true);
    }
    let shape = Shape::of(entry, connection, catalog)?;
    // Even an index of hidden columns alone: SQLite walks it for an ORDER BY that names the rowid.
    let is_the_table = |index: &StoredIndex| shape.without_rowid && index.origin == IndexOrigin::PrimaryKey;
    let could_show_an_order =
        shape.indexes.iter().any(|index| !shape.shows_index(index) && !is_the_table(index));
    Ok(could_show_an_order || shape.is_sorted_by_values)
}
