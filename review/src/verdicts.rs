//! The plan as a reviewer reads it. It names hidden things, so it is never shown to the agent.

use shop_sql_messages::review::{ColumnVerdict, Review, TableVerdict, Verdict};
use shop_sql_rules::plan::{Entry, Exposure, Table};
use shop_sql_session::RealData;
use shop_sql_sqlite::error::Result;

pub fn verdicts(real: RealData) -> Result<Review> {
    let plan = real.plan;
    let mut review = Review { tables: Vec::new(), warnings: Vec::new() };
    for entry in plan.entries() {
        review.tables.push(verdict(real, entry)?);
    }
    review.tables.sort_by(|a, b| a.name.cmp(&b.name));
    let denied = plan.unsafe_functions().join(", ");
    if !denied.is_empty() {
        review
            .warnings
            .push(format!("a virtual table has rules, so these are denied too: {denied}"));
    }
    Ok(review)
}

fn verdict(real: RealData, entry: &Entry) -> Result<TableVerdict> {
    let (verdict, columns) = match &entry.exposure {
        Exposure::Hidden(reason) => {
            let columns =
                real.connection.stored_columns(&entry.name).unwrap_or_default().into_iter();
            let hidden =
                columns.map(|column| (column.name, Verdict::hidden("its table is hidden")));
            (Verdict::hidden(reason), hidden.collect())
        }
        Exposure::Restricted(restriction) => (Verdict::Visible, restriction.columns.clone()),
        Exposure::Whole | Exposure::Rebuilt | Exposure::View(_) => {
            let columns = real.agent.columns_if_readable(&Table::from(entry))?;
            (
                Verdict::Visible,
                columns.into_iter().map(|column| (column.name, Verdict::Visible)).collect(),
            )
        }
    };
    let rules = real.policy.rules_for(&entry.name).filter(|_| entry.restriction().is_some());
    let parents = rules.iter().flat_map(|rules| &rules.follows.0);
    Ok(TableVerdict {
        name: entry.name.clone(),
        kind: entry.kind.name().into(),
        verdict,
        rows: rules.and_then(|rules| rules.spelt_out_rows()).cloned(),
        follows: parents.map(|parent| (parent.table.clone(), parent.columns.clone())).collect(),
        restricted_by: entry.restricted_by.iter().filter(|_| entry.is_shown()).cloned().collect(),
        columns: columns
            .into_iter()
            .map(|(name, verdict)| ColumnVerdict { name, verdict })
            .collect(),
    })
}
