//! The finding `copied-by-trigger`: a visible table that the database's triggers fill from withheld
//! data, such as a history table that keeps the old values of a hidden column.

use std::{collections::BTreeMap, rc::Rc};

use shop_sql_messages::{findings::PolicyFindingKind, review::PolicyVisibility};
use shop_sql_rules::plan::{Exposure, PlanEntry};
use shop_sql_sqlite::catalog::ObjectKind;
use shop_sql_syntax::{
    TriggerStep, resolve_trigger,
    tree::{Expr, QueryTree, TableName},
};

use super::finder::{FindingSubject, PolicyMistakeFinder};

/// One `INSERT` or `UPDATE` statement in a trigger, with the tables that it reads and writes.
struct TriggerWrite<'a> {
    /// The syntax tree of a query for the values that the statement writes.
    written_values: QueryTree,
    /// The tables that the written values are read from.
    source_tables: Vec<&'a PlanEntry>,
    /// The table that the statement writes to.
    target_table: &'a PlanEntry,
}

impl<'a> PolicyMistakeFinder<'a> {
    /// Reports each visible table that a trigger, or a chain of triggers, fills from withheld data.
    pub fn check_for_withheld_data_copied_by_triggers(&mut self) {
        for (table, origin) in tables_filled_from_withheld_data(&self.writes_of_all_triggers()) {
            let Some(entry) = self.plan.entry(table) else { continue };
            // A rebuilt full-text table holds only visible data, whatever the real one holds.
            if matches!(entry.exposure, Exposure::Hidden(_) | Exposure::Rebuilt) {
                continue;
            }
            self.report_finding(
                PolicyFindingKind::CopiedByTrigger,
                FindingSubject::whole_table(table),
                format!("is visible, and triggers fill it from what is withheld of {origin}"),
                "Hide it, or give it the same rules.",
            );
        }
    }

    /// Lists the `INSERT` and `UPDATE` statements of every trigger in the database that can be parsed.
    fn writes_of_all_triggers(&self) -> Vec<TriggerWrite<'a>> {
        let schema =
            |table: &TableName| self.real.connection.relation_schema(&table.name).map(Rc::new);
        let mut writes = Vec::new();
        for trigger in &self.real.catalog.triggers {
            for TriggerStep { written_table: target, values_query: values } in
                resolve_trigger(&trigger.sql, &schema).unwrap_or_default()
            {
                let Some(target_table) = target.and_then(|name| self.plan.entry(&name)) else {
                    continue;
                };
                let mut source_tables = Vec::new();
                for source in values.tables().filter_map(|table| self.plan.entry(&table.name)) {
                    // In a trigger on a view, the new row comes from the application and not from the view.
                    let is_triggers_own_view = source.kind == ObjectKind::View
                        && source.name.eq_ignore_ascii_case(&trigger.table);
                    if source.name != target_table.name && !is_triggers_own_view {
                        source_tables.push(source);
                    }
                }
                writes.push(TriggerWrite { written_values: values, source_tables, target_table });
            }
        }
        writes
    }
}

/// Follows withheld data through chains of triggers. Returns each table that such data reaches, with
/// the name of the table where the data started.
fn tables_filled_from_withheld_data<'a>(writes: &[TriggerWrite<'a>]) -> BTreeMap<&'a str, &'a str> {
    let mut origin_by_table: BTreeMap<&str, &str> = BTreeMap::new();
    loop {
        let count_before = origin_by_table.len();
        for write in writes {
            for source in &write.source_tables {
                let origin = match origin_by_table.get(source.name.as_str()) {
                    Some(origin) => *origin,
                    None if write.copies_withheld_data_of(source) => &source.name,
                    None => continue,
                };
                origin_by_table.entry(&write.target_table.name).or_insert(origin);
            }
        }
        if origin_by_table.len() == count_before {
            return origin_by_table;
        }
    }
}

impl TriggerWrite<'_> {
    /// Whether this trigger statement copies something that the policy withholds in `source` to a table
    /// where the policy does not withhold it.
    fn copies_withheld_data_of(&self, source: &PlanEntry) -> bool {
        let Some(source_rules) = source.restriction() else { return !source.is_shown() };
        let target_rules = self.target_table.restriction();
        let target_is_filtered = target_rules.is_some_and(|rules| rules.row_filter.is_some());
        if source_rules.row_filter.is_some() && !target_is_filtered {
            return true;
        }
        for (column, verdict) in &source_rules.columns {
            // A column that the target table withholds too, under the same name, has not leaked.
            let verdict_in_target = target_rules.and_then(|rules| rules.column_verdict(column));
            let stays_withheld =
                verdict_in_target.is_some_and(|verdict| *verdict != PolicyVisibility::Visible);
            if *verdict != PolicyVisibility::Visible
                && !stays_withheld
                && self.reads_column(source, column)
            {
                return true;
            }
        }
        false
    }

    /// Whether the values that this trigger statement writes depend on the named column of `table`.
    fn reads_column(&self, table: &PlanEntry, column_name: &str) -> bool {
        let tree = &self.written_values;
        tree.all_subexpressions().filter_map(Expr::as_column).any(|column| {
            let read_table = tree.sources[column.source].table.as_ref();
            tree.declared_name(column) == column_name
                && read_table.is_some_and(|read| read.name.eq_ignore_ascii_case(&table.name))
        })
    }
}
