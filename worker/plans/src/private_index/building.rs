//! Fills the index of a design, and changes the draft so that it reads that index.

use std::{collections::HashMap, sync::Arc};

use shop_sql_sqlite::connection::{ROW_COLLECTOR, argument_column};
use shop_sql_syntax::tree::{ColumnRef, Expr, ExprKind, SelectArm, SourceId, WrittenName};

use super::{
    design::{CopiedColumn, IndexDesign},
    index::{KeyLayout, PrivateIndex, WantedHashes},
    keys::Key,
    order::fix_order_of_loops,
};
use crate::{
    draft::TemporaryColumn,
    editing::{
        add_condition, children_mut, expressions_mut, is_inner_join, join_with,
        keeps_unmatched_right_rows, look_up_condition, position_in_from, reads_only,
        selecting_clauses_mut, selecting_conditions, sources_of,
    },
    outer_rows::is_plain_condition,
    planner::Planner,
    sampling::ROWID,
    steps::alias_of,
};

/// The most work, in ticks, for reading the values that few outer rows will look up.
const MAX_OUTER_VALUES_TICKS: u64 = 5000;

/// Builds the indexes of one plan.
#[derive(Default)]
pub struct IndexBuilder {
    /// The name of each index so far, by the queries that filled it. Several subqueries often look up
    /// one table by the same columns, and then share an index.
    built: HashMap<(String, Option<String>, KeyLayout), String>,
}

impl IndexBuilder {
    /// Builds an index and makes the draft read it. If it cannot be built, the draft stays as it is.
    pub fn add_index(&mut self, planner: &mut Planner, design: &IndexDesign) {
        let mut tables = Vec::new();
        for keys in &design.alternatives {
            let Some(table) = self.build(planner, design, keys) else { return };
            tables.push(table);
        }
        let mut arm = design.arm(planner).clone();
        fix_order_of_loops(&mut arm, &design.order_of_loops);
        match design.copied_columns {
            Some(_) => look_up_in_copy(planner, &mut arm, design),
            None => look_up_rowids(planner, &mut arm, design, &tables),
        }
        let draft = &mut planner.draft;
        draft.tree.queries[design.query].arms[design.arm] = arm;
        let source = design.sources[0];
        let Some(columns) = &design.copied_columns else {
            draft.indexed_sources.push(source);
            return;
        };
        let arguments = draft.tree.sources.iter_mut().flat_map(|read| read.arguments.iter_mut());
        let expressions = draft.tree.queries.iter_mut().flat_map(expressions_mut);
        for expr in expressions.chain(arguments.flatten()) {
            read_copied_columns(expr, source, columns);
        }
        draft.replace_by_temporary_table(source, &tables[0], temporary_columns(columns));
    }

    /// Builds the index for one list of keys, and returns the name of its temporary table.
    pub fn build(
        &mut self,
        planner: &mut Planner,
        design: &IndexDesign,
        keys: &[Key],
    ) -> Option<String> {
        let columns = design.copied_columns.as_deref();
        let layout = KeyLayout::of(keys);
        let outer_values_sql = outer_values_sql(planner, design, keys);
        let identity = (
            design.filling_sql(planner, keys, columns, "indexed_rows"),
            outer_values_sql.clone(),
            layout.clone(),
        );
        if let Some(table) = self.built.get(&identity) {
            return Some(table.clone());
        }

        let filling_sql = design.filling_sql(planner, keys, columns, &alias_of(design.sources[0]));
        let filling_sql = planner.draft.statement_around(&filling_sql);
        let wanted = match outer_values_sql {
            Some(sql) if planner.fills_tables => read_wanted_hashes(planner, &sql),
            _ => None,
        };
        let definitions: Vec<String> = match columns {
            Some(columns) => {
                temporary_columns(columns).iter().map(TemporaryColumn::definition_sql).collect()
            }
            None => vec!["found_rowid INTEGER".into()],
        };
        let mut index = PrivateIndex::new(layout, definitions.len(), wanted, planner.bytes_left);
        if planner.fills_tables {
            index = planner.session.collect_rows(&filling_sql, index)?.finish();
        }
        let bytes = index.bytes();
        let table = planner.add_table(definitions, keys.len(), Arc::new(index), bytes)?;
        let heading = format!("BUILD PRIVATE INDEX {table} ON {}", describe(planner, design, keys));
        planner.explain_filling(heading, &filling_sql);
        self.built.insert(identity, table.clone());
        Some(table)
    }
}

/// Writes a statement that collects at least every value that will be looked up, if those are few
/// and come from one source.
fn outer_values_sql(planner: &Planner, design: &IndexDesign, keys: &[Key]) -> Option<String> {
    let draft = &planner.draft;
    let source = *sources_of(&keys[0].value).first()?;
    if !design.has_few_outer_rows || !keys.iter().all(|key| reads_only(&key.value, source)) {
        return None;
    }
    let mut arms = draft.tree.queries.iter().flat_map(|query| &query.arms);
    let (arm, position) = arms.find_map(|arm| Some((arm, position_in_from(arm, source)?)))?;
    // An outer join also looks up the NULLs of a row that has no match.
    if !is_inner_join(&arm.from[position]) || arm.from.iter().any(keeps_unmatched_right_rows) {
        return None;
    }
    // SQLite tests a table's own conditions before any subquery or inner loop that depends on it.
    let mut conditions = selecting_conditions(arm, position);
    conditions.retain(|condition| is_plain_condition(condition) && reads_only(condition, source));
    Some(draft.statement_around(&format!(
        "SELECT {ROW_COLLECTOR}({}) FROM {}{}",
        values_sql(planner, keys).join(", "),
        draft.printer().aliased_source_sql(source),
        draft.where_sql(conditions)
    )))
}

/// Runs the statement from `outer_values_sql`. Returns `None` if it fails or takes long.
fn read_wanted_hashes(planner: &Planner, sql: &str) -> Option<WantedHashes> {
    let (wanted, is_complete) =
        planner.session.collect_sample(sql, WantedHashes::default(), MAX_OUTER_VALUES_TICKS)?;
    is_complete.then_some(wanted)
}

/// Writes the arguments with which an index is looked up.
fn values_sql(planner: &Planner, keys: &[Key]) -> Vec<String> {
    keys.iter().map(|key| key.converted_sql(&planner.draft.printer().operand(&key.value))).collect()
}

/// Names the indexed rows and their keys as the query's author would, as in `orders (buyer)`.
fn describe(planner: &Planner, design: &IndexDesign, keys: &[Key]) -> String {
    let draft = &planner.draft;
    let source = design.sources[0];
    let name =
        draft.stored_table(source).map_or(&draft.written_names[source], |(table, _)| &table.name);
    let column_name = |node: &Expr| {
        let column =
            draft.tree.origin_column(node).map(|(_, origin)| origin).or(node.as_column())?;
        Some(column.written.name.clone())
    };
    let mut keys: Vec<String> =
        keys.iter().map(|key| draft.tree.to_sql_replacing(&key.own, &column_name)).collect();
    keys.dedup();
    format!("{name} ({})", keys.join(", "))
}

fn temporary_columns(columns: &[CopiedColumn]) -> Vec<TemporaryColumn> {
    let temporary = |copied: &CopiedColumn| TemporaryColumn {
        name: copied.name.clone(),
        declared: copied.comparison.as_declared_column(),
    };
    columns.iter().map(temporary).collect()
}

/// Adds the condition that a row's rowid is found in one of the indexes `tables`.
fn look_up_rowids(planner: &Planner, arm: &mut SelectArm, design: &IndexDesign, tables: &[String]) {
    let mut look_ups = Vec::new();
    for (keys, table) in design.alternatives.iter().zip(tables) {
        let arguments = values_sql(planner, keys).join(", ");
        look_ups.push(format!("SELECT found_rowid FROM {table}({arguments})"));
    }
    let source = design.sources[0];
    let sql = format!("{}.{ROWID} IN ({})", alias_of(source), look_ups.join(" UNION ALL "));
    add_look_up(arm, source, sql);
}

/// Changes an arm for a copy that takes the place of the first indexed source. The filter and the other
/// indexed sources go, since the copy has taken them in.
pub fn look_up_in_copy(planner: &Planner, arm: &mut SelectArm, design: &IndexDesign) {
    let source = design.sources[0];
    if design.sources.len() > 1 {
        fix_order_of_loops(arm, &design.sources);
        arm.from.truncate(1);
    }
    let position = position_in_from(arm, source).expect("the design is of this arm");
    for clause in selecting_clauses_mut(arm, position) {
        let Some(whole) = clause.take() else { continue };
        let parts = whole.split_at_operator("AND").into_iter();
        *clause = join_with("AND", parts.filter(|part| !design.filter.contains(part)).cloned());
    }
    for (number, value) in values_sql(planner, &design.alternatives[0]).iter().enumerate() {
        add_look_up(
            arm,
            source,
            format!("{}.{} = {value}", alias_of(source), argument_column(number)),
        );
    }
}

/// Adds a condition that selects rows of `source`.
fn add_look_up(arm: &mut SelectArm, source: SourceId, condition_sql: String) {
    let position = position_in_from(arm, source).expect("the design is of this arm");
    if let Some(clause) = selecting_clauses_mut(arm, position).pop() {
        add_condition(clause, look_up_condition(&condition_sql));
    }
}

/// Makes an expression read the copy at `source` in place of each column that was copied.
fn read_copied_columns(expr: &mut Expr, source: SourceId, columns: &[CopiedColumn]) {
    let ExprKind::Column(column) = &expr.op else {
        for child in children_mut(expr) {
            read_copied_columns(child, source, columns);
        }
        return;
    };
    let Some(copied) = columns.iter().find(|copied| copied.original == *column) else { return };
    if column.source != source {
        let written = WrittenName { qualifier: Some(alias_of(source)), name: copied.name.clone() };
        expr.op = ExprKind::Column(ColumnRef { source, position: None, written });
    }
    if copied.comparison.affinity.is_none() {
        *expr = Expr::new(ExprKind::Prefix("+"), [expr.clone()]);
    }
}
