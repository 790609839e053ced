//! Applies one table's own rules, and hides the generated columns that are computed from what those rules withhold.

use std::collections::HashSet;

use shop_sql_config::{TableRules, get_ignoring_case};
use shop_sql_messages::review::PolicyVisibility;
use shop_sql_sqlite::{
    catalog::{SchemaObject, TableColumn},
    connection::GuardedConnection,
    error::{Result, catch_sql_error},
};
use shop_sql_syntax::create;

use super::entry::{Exposure, RestrictedRowOrder, Restriction};

/// A table or view that the policy does not hide outright, so that the plan may show it.
#[derive(Clone, Copy)]
pub struct CandidateToShow<'a> {
    /// The table or view, as the database's catalog has it.
    pub object: &'a SchemaObject,
    /// The policy's section for this table or view, if it has one.
    pub rules: Option<&'a TableRules>,
}

/// Decides how much of a table or a virtual table the agent sees under the table's own `rules`.
pub fn table_exposure(
    connection: &GuardedConnection,
    table: &SchemaObject,
    rules: Option<&TableRules>,
) -> Result<Exposure> {
    let Some(rules) = rules.filter(|rules| rules.withholds_part_of_table()) else {
        return Ok(Exposure::Whole);
    };
    let columns = match catch_sql_error(connection.stored_columns(&table.name))? {
        Ok(columns) => columns,
        Err(cause) => return Ok(Exposure::Hidden(cause)),
    };
    let mut verdicts = verdicts_from_rules(columns.iter().map(|column| &column.name), rules);
    hide_columns_generated_from_withheld(table, &columns, &mut verdicts);
    Ok(restricted_or_hidden(Restriction {
        query: None,
        columns: verdicts,
        row_filter: rules.rows.clone(),
        row_order: RestrictedRowOrder::ByTermsThenValues(Vec::new()),
    }))
}

/// Pairs each name in `columns` with what `rules` state for that column: visible, masked or hidden.
pub fn verdicts_from_rules<'a>(
    columns: impl Iterator<Item = &'a String>,
    rules: &TableRules,
) -> Vec<(String, PolicyVisibility)> {
    // `TableRules::hides_column` would search the whole list for each column.
    let in_lower_case = |names: &[String]| -> HashSet<String> {
        names.iter().map(|name| name.to_ascii_lowercase()).collect()
    };
    let hidden = in_lower_case(&rules.hide);
    let listed = rules.columns.as_deref().map(in_lower_case);
    let mut verdicts = Vec::new();
    for name in columns {
        let lower_case = name.to_ascii_lowercase();
        let is_hidden = hidden.contains(&lower_case)
            || listed.as_ref().is_some_and(|listed| !listed.contains(&lower_case));
        let verdict = if is_hidden && listed.is_some() {
            PolicyVisibility::hidden("not listed in the policy")
        } else if is_hidden {
            PolicyVisibility::hidden("hidden by the policy")
        } else if let Some(mask) = get_ignoring_case(&rules.mask, name) {
            PolicyVisibility::Masked { mask: mask.clone() }
        } else {
            PolicyVisibility::Visible
        };
        verdicts.push((name.clone(), verdict));
    }
    verdicts
}

/// The exposure of a table or view under `restriction`: restricted, or hidden if no column is left to show.
pub fn restricted_or_hidden(restriction: Restriction) -> Exposure {
    if restriction.shown_columns().count() == 0 {
        return Exposure::Hidden("has no visible column".into());
    }
    Exposure::Restricted(restriction)
}

/// Hides each visible generated column that may be computed from a hidden or masked column. `verdicts` has an
/// item for each of `columns`, in the same order.
fn hide_columns_generated_from_withheld(
    table: &SchemaObject,
    columns: &[TableColumn],
    verdicts: &mut [(String, PolicyVisibility)],
) {
    if !columns.iter().any(|column| column.generated) {
        return;
    }
    let definitions = create::CreateTable::parse(&table.sql).columns;
    let mut pending = Vec::new();
    for (name, verdict) in verdicts.iter() {
        if *verdict != PolicyVisibility::Visible {
            pending.push(name.clone());
        }
    }
    loop {
        let Some(withheld) = pending.pop() else { return };
        for (position, column) in columns.iter().enumerate() {
            let (_, verdict) = &mut verdicts[position];
            if !column.generated || *verdict != PolicyVisibility::Visible {
                continue;
            }
            let may_read_withheld = definitions
                .get(position)
                .is_none_or(|definition| definition.may_be_computed_from(&withheld));
            if may_read_withheld {
                *verdict = PolicyVisibility::hidden(format!(
                    "generated from {withheld}, which is withheld"
                ));
                // Another generated column, declared before or after this one, can be computed from it in turn.
                pending.push(column.name.clone());
            }
        }
    }
}
