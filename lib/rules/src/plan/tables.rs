//! One table's own rules, and the generated columns that must go with what they withhold.

use shop_sql_config::{TableRules, lookup};
use shop_sql_messages::review::Verdict;
use shop_sql_sqlite::{
    catalog::{Column, Object},
    connection::Connection,
    error::{Result, or_sql_error},
};
use shop_sql_syntax::create;

use super::data::{Exposure, Restriction, ViewOrder};

/// An object that the policy does not hide outright, and its rules.
pub type Candidate<'a> = (&'a Object, Option<&'a TableRules>);

pub fn exposure(
    connection: &Connection,
    table: &Object,
    rules: Option<&TableRules>,
) -> Result<Exposure> {
    let Some(rules) = rules.filter(|rules| rules.reshapes()) else { return Ok(Exposure::Whole) };
    let columns = match or_sql_error(connection.stored_columns(&table.name))? {
        Ok(columns) => columns,
        Err(cause) => return Ok(Exposure::Hidden(cause)),
    };
    let mut verdicts = stated_verdicts(columns.iter().map(|column| &column.name), rules);
    hide_generated_columns(table, &columns, &mut verdicts);
    let order = ViewOrder::ByValuesAfter(Vec::new());
    Ok(restricted(Restriction { query: None, columns: verdicts, rows: rules.rows.clone(), order }))
}

pub fn stated_verdicts<'a>(
    columns: impl Iterator<Item = &'a String>,
    rules: &TableRules,
) -> Vec<(String, Verdict)> {
    let stated = |name: &str| match lookup(&rules.mask, name) {
        _ if rules.hides(name) && rules.columns.is_some() => {
            Verdict::hidden("not listed in the policy")
        }
        _ if rules.hides(name) => Verdict::hidden("hidden by the policy"),
        Some(mask) => Verdict::Masked { mask: mask.clone() },
        None => Verdict::Visible,
    };
    columns.map(|name| (name.clone(), stated(name))).collect()
}

pub fn restricted(restriction: Restriction) -> Exposure {
    if restriction.shown_columns().next().is_none() {
        return Exposure::Hidden("has no visible column".into());
    }
    Exposure::Restricted(restriction)
}

fn hide_generated_columns(table: &Object, columns: &[Column], verdicts: &mut [(String, Verdict)]) {
    if !columns.iter().any(|column| column.generated) {
        return;
    }
    let definitions = create::Table::of(&table.sql).columns;
    // One generated column can be computed from another, declared before or after it.
    let mut withheld: Vec<String> = verdicts
        .iter()
        .filter(|(_, verdict)| *verdict != Verdict::Visible)
        .map(|(name, _)| name.clone())
        .collect();
    while let Some(source) = withheld.pop() {
        for (at, column) in columns.iter().enumerate() {
            if !column.generated || verdicts[at].1 != Verdict::Visible {
                continue;
            }
            let reads_source = definitions
                .get(at)
                .is_none_or(|definition| definition.may_be_computed_from(&source));
            if reads_source {
                verdicts[at].1 =
                    Verdict::hidden(format!("generated from {source}, which is withheld"));
                withheld.push(column.name.clone());
            }
        }
    }
}
