//! Puts a gate in front of each table that needs one.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use shop_sql_rules::plan::{
    Entry, Exposure, Planned, Relations, Restriction, Shape, helper_name, rule_query, stand_ins,
};
use shop_sql_sqlite::{
    catalog::{IndexOrigin, Kind, StoredIndex},
    error::{Result, or_sql_error},
};
use shop_sql_syntax::{
    names::quote,
    no_schema, read,
    token::tokens,
    tree::{Expr, Op},
};

use super::gate::{self, Gate};

/// SQLite's own guess for a table that was never analysed.
const UNKNOWN_ROWS: f64 = 1_048_576.0;
/// Under a row filter, the planner is told no table's size more exactly than this, or a factor of two.
const FEWEST_FILTERED_ROWS: f64 = 1024.0;
/// With more columns, SQLite's automatic index holds unused ones too, and sorts by them.
const MAX_COLUMNS_WITHOUT_GATE: usize = 63;

#[derive(Default)]
pub struct Gates {
    gates: Vec<Rc<Gate>>,
    /// In lower case, the views that have an odd `IN`, themselves or through another view.
    views_with_odd_lists: HashSet<String>,
    rules_have_odd_lists: bool,
    /// What the gates go by while a statement is compiled.
    may_meet_odd_lists: Rc<Cell<bool>>,
}

impl Gates {
    /// Call before a statement is compiled.
    pub fn expect(&self, sql: &str) {
        self.may_meet_odd_lists.set(
            !self.gates.is_empty() && (self.rules_have_odd_lists || self.reaches_an_odd_list(sql)),
        );
    }

    /// An `IN` is odd if it has a row value before it, or a `COLLATE` among its subquery's results. SQLite tells a
    /// virtual table of neither.
    fn reaches_an_odd_list(&self, query: &str) -> bool {
        if self.views_with_odd_lists.is_empty() && !tokens(query).any(|token| token.is("IN")) {
            return false;
        }
        let Ok(tree) = read(query, &no_schema) else { return true };
        let is_odd = |node: &Expr| {
            let results = node
                .subquery()
                .into_iter()
                .flat_map(|query| &tree.queries[query].arms)
                .flat_map(|arm| &arm.results);
            let mut parts = results
                .map(|output| &output.expr)
                .chain(node.args.iter().skip(1))
                .flat_map(Expr::nodes);
            matches!(node.op, Op::InQuery(_) | Op::InList)
                && (node.args[0].op == Op::Row
                    || parts.any(|part| matches!(part.op, Op::Collate(_))))
        };
        tree.nodes().any(is_odd)
            || tree
                .tables()
                .any(|table| self.views_with_odd_lists.contains(&table.name.to_ascii_lowercase()))
    }

    fn note_odd_lists(&mut self, entry: &Entry) {
        match &entry.exposure {
            Exposure::View(query) if self.reaches_an_odd_list(&query.select) => {
                self.views_with_odd_lists.insert(entry.name.to_ascii_lowercase());
            }
            // Only a rule that reads a plain name can meet a gate.
            Exposure::Restricted(restriction) if !entry.reads.is_empty() => {
                let rules = restriction.rules().map(|rule| rule_query(&entry.source(), rule));
                let mut all = rules.chain(entry.query().map(|query| query.select.clone()));
                self.rules_have_odd_lists |= all.any(|query| self.reaches_an_odd_list(&query));
            }
            _ => {}
        }
    }

    pub fn end_call(&self) {
        let overfull = self.gates.iter().filter(|gate| gate.end_call()).count();
        if overfull > 0 {
            self.gates.iter().for_each(|gate| gate.forget_accesses());
        }
    }
}

pub fn apply(planned: &mut Planned) -> Result<Gates> {
    let Planned { connection, policy, plan, .. } = &*planned;
    let mut gated = HashSet::new();
    connection.set_temporary_views(&stand_ins(plan, |entry| {
        let is_gated = needs_gate(entry, planned.relations())? && gated.insert(entry.name.clone());
        let source = if is_gated { quote(&helper_name(&entry.name)) } else { entry.source() };
        let shown = entry.restriction().into_iter().flat_map(Restriction::shown_columns);
        Ok(Some(format!(
            "AS SELECT {} FROM {source}",
            shown.map(|(name, _)| quote(name)).collect::<Vec<_>>().join(", ")
        )))
    })?)?;
    let mut gates = Gates::default();
    let analysed = if gated.is_empty() { HashMap::new() } else { connection.analysed_rows()? };
    let lookup_bytes = policy.limits.memory_bytes().min(u32::MAX.into()) as usize / 3;
    for entry in plan.shown().filter(|entry| gated.contains(&entry.name)) {
        // Without its gate, a view that cannot be read is simply missing.
        let Ok(shape) = or_sql_error(Shape::of(entry, planned.relations()))? else { continue };
        let mut rows = analysed
            .get(&entry.name.to_ascii_lowercase())
            .copied()
            .unwrap_or(UNKNOWN_ROWS)
            .max(1.0);
        if shape.filter.is_some() {
            rows = rows.max(FEWEST_FILTERED_ROWS).log2().round().exp2();
        }
        let gate =
            Rc::new(Gate::new(shape, rows, lookup_bytes, Rc::clone(&gates.may_meet_odd_lists)));
        gate::register(connection, Rc::clone(&gate))?;
        gates.gates.push(gate);
    }
    plan.shown().for_each(|entry| gates.note_odd_lists(entry));
    gates.expect("SELECT 1");
    // A virtual table reads its shadow tables itself.
    let is_read_directly = |entry: &&Entry| {
        matches!(entry.exposure, Exposure::Whole | Exposure::Restricted(_))
            && !gated.contains(&entry.name)
            || entry.kind.is_internal()
    };
    let readable = plan
        .entries()
        .filter(is_read_directly)
        .map(|entry| entry.name.to_ascii_lowercase())
        .collect();
    let unsafe_functions = plan.unsafe_functions().iter().map(|&name| name.into());
    let denied = policy.access.deny_functions.iter().cloned().chain(unsafe_functions).collect();
    planned.connection.allow_agent(readable, denied)?;
    Ok(gates)
}

/// A plain view is faster, and enough where only columns are hidden and SQLite has no way to walk
/// the rows in their order.
fn needs_gate(entry: &Entry, relations: Relations) -> Result<bool> {
    let is_plain = |rules: &Restriction| {
        rules.rules().next().is_none() && rules.columns.len() <= MAX_COLUMNS_WITHOUT_GATE
    };
    if entry.kind != Kind::Table || !entry.restriction().is_some_and(is_plain) {
        return Ok(true);
    }
    let shape = Shape::of(entry, relations)?;
    // Even an index of hidden columns alone: SQLite walks it for an ORDER BY that names the rowid.
    let is_the_table =
        |index: &StoredIndex| shape.without_rowid && index.origin == IndexOrigin::PrimaryKey;
    let could_show_an_order =
        shape.indexes.iter().any(|index| !shape.shows_index(index) && !is_the_table(index));
    Ok(could_show_an_order || shape.is_sorted_by_values)
}

/// A gate's step, as SQLite would word it for a plain table. The gate has put the words after its number.
pub fn reword_gate_step(step: &str) -> Option<String> {
    let (_, rest) = step.split_once(&format!(" {}", helper_name("")))?;
    let (table, rest) = rest.split_once(" VIRTUAL TABLE INDEX ")?;
    let (_, detail) = rest.split_once(':')?;
    let verb = if detail.contains("?)") { "SEARCH" } else { "SCAN" };
    Some(format!("{verb} {table}{detail}"))
}
