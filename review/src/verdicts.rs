//! Says of each table and column whether a policy shows, masks or hides it. The result names hidden
//! things, so it is only for a reviewer and never for the agent.

use shop_sql_messages::review::{ColumnVerdict, Review, TableVerdict, Verdict};
use shop_sql_rules::plan::{Entry, Exposure, Table};
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

/// Lists what the policy does to every table, view and column, sorted by the table's name.
// RENAME: table_verdicts
pub fn verdicts(real: RealData) -> Result<Review> {
    let mut tables = Vec::new();
    for entry in real.plan.entries() {
        tables.push(verdict_on_table(real, entry)?);
    }
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    let mut warnings = Vec::new();
    let denied = real.plan.unsafe_functions().join(", ");
    if !denied.is_empty() {
        warnings.push(format!("a virtual table has rules, so these are denied too: {denied}"));
    }
    Ok(Review { tables, warnings })
}

/// Describes what the policy does to one table or view, with its row filter and its columns.
fn verdict_on_table(real: RealData, entry: &Entry) -> Result<TableVerdict> {
    let mut table = TableVerdict {
        name: entry.name.clone(),
        kind: entry.kind.name().into(),
        verdict: Verdict::Visible,
        rows: None,
        follows: Vec::new(),
        restricted_by: Vec::new(),
        columns: verdicts_on_columns(real, entry)?,
    };
    if let Exposure::Hidden(reason) = &entry.exposure {
        table.verdict = Verdict::hidden(reason);
    }
    if entry.is_shown() {
        table.restricted_by.extend(entry.restricted_by.iter().cloned());
    }
    if entry.restriction().is_some()
        && let Some(rules) = real.policy.rules_for(&entry.name)
    {
        table.rows = rules.spelt_out_rows().cloned();
        for parent in &rules.follows.0 {
            table.follows.push((parent.table.clone(), parent.columns.clone()));
        }
    }
    Ok(table)
}

/// Says of each column of one table or view whether the policy shows, masks or hides it.
fn verdicts_on_columns(real: RealData, entry: &Entry) -> Result<Vec<ColumnVerdict>> {
    let mut columns = Vec::new();
    match &entry.exposure {
        Exposure::Hidden(_) => {
            for column in real.connection.stored_columns(&entry.name).unwrap_or_default() {
                let verdict = Verdict::hidden("its table is hidden");
                columns.push(ColumnVerdict { name: column.name, verdict });
            }
        }
        Exposure::Restricted(restriction) => {
            for (name, verdict) in &restriction.columns {
                columns.push(ColumnVerdict { name: name.clone(), verdict: verdict.clone() });
            }
        }
        Exposure::Whole | Exposure::Rebuilt | Exposure::View(_) => {
            for column in real.agent.columns_if_readable(&Table::from(entry))? {
                columns.push(ColumnVerdict { name: column.name, verdict: Verdict::Visible });
            }
        }
    }
    Ok(columns)
}
