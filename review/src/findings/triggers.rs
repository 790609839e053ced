//! Follows withheld data through the triggers that copy it.

use std::{collections::BTreeMap, rc::Rc};

use shop_sql_messages::{findings::FindingId, review::Verdict};
use shop_sql_rules::plan::{Entry, Exposure};
use shop_sql_sqlite::catalog::Kind;
use shop_sql_syntax::{
    Step, read_trigger,
    tree::{Expr, TableName, Tree},
};

use super::examiner::{Examiner, Place};

/// What one statement of a trigger does.
struct Flow<'a> {
    values: Tree,
    from: Vec<&'a Entry>,
    to: Option<&'a Entry>,
}

impl<'a> Examiner<'a> {
    pub fn copies_by_triggers(&mut self) {
        let flows = self.flows();
        // For each table that is filled from withheld data, the table that this started in.
        let mut filled: BTreeMap<&str, &str> = BTreeMap::new();
        loop {
            let known = filled.len();
            for flow in &flows {
                if let Some(target) = flow.to {
                    let origin_of = |source: &&'a Entry| match filled.get(source.name.as_str()) {
                        Some(&origin) if source.name != target.name => Some(origin),
                        _ => gives_withheld_data(source, target, &flow.values)
                            .then_some(source.name.as_str()),
                    };
                    if let Some(origin) = flow.from.iter().find_map(origin_of) {
                        filled.entry(&target.name).or_insert(origin);
                    }
                }
            }
            if filled.len() == known {
                break;
            }
        }
        for (table, origin) in filled {
            if self.plan.entry(table).is_some_and(|entry| {
                !matches!(entry.exposure, Exposure::Hidden(_) | Exposure::Rebuilt)
            }) {
                let risk =
                    format!("is visible, and triggers fill it from what is withheld of {origin}");
                self.report(
                    FindingId::CopiedByTrigger,
                    Place::table(table, &[]),
                    risk,
                    "Hide it, or give it the same rules.",
                );
            }
        }
    }

    fn flows(&self) -> Vec<Flow<'a>> {
        let mut flows = Vec::new();
        for trigger in &self.catalog.triggers {
            let schema = |table: &TableName| self.connection.relation(&table.name).map(Rc::new);
            for Step { target, values } in read_trigger(&trigger.sql, &schema).unwrap_or_default() {
                let to = target.and_then(|name| self.plan.entry(&name));
                // What is written to a view comes from the application.
                let is_source = |entry: &&Entry| {
                    to.is_none_or(|target| target.name != entry.name)
                        && !(entry.kind == Kind::View
                            && entry.name.eq_ignore_ascii_case(&trigger.table))
                };
                let from = values
                    .tables()
                    .filter_map(|table| self.plan.entry(&table.name))
                    .filter(is_source)
                    .collect();
                flows.push(Flow { values, from, to });
            }
        }
        flows
    }
}

fn gives_withheld_data(source: &Entry, target: &Entry, values: &Tree) -> bool {
    let Some(restriction) = source.restriction() else { return !source.is_shown() };
    let is_read = |name: &str| {
        values.nodes().filter_map(Expr::column).any(|column| {
            let table = values.sources[column.source].table.as_ref();
            values.name_of(column) == name
                && table.is_some_and(|table| table.name.eq_ignore_ascii_case(&source.name))
        })
    };
    // A column that the target withholds too, under the same name, has not got out.
    let stays_withheld = |column: &str| {
        target
            .restriction()
            .and_then(|own| own.verdict(column))
            .is_some_and(|own| *own != Verdict::Visible)
    };
    let leaks_column = restriction.columns.iter().any(|(name, verdict)| {
        *verdict != Verdict::Visible && is_read(name) && !stays_withheld(name)
    });
    let target_is_filtered = target.restriction().is_some_and(|own| own.rows.is_some());
    leaks_column || restriction.rows.is_some() && !target_is_filtered
}
