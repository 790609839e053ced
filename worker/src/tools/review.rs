//! The verdict on every table and column, read from the views that enforce it.

use shop_sql_wire::{
    call::Answer,
    replies::to_json,
    review::{ColumnVerdict, Review, TableVerdict, Verdict},
};

use super::Job;
use crate::{
    error::Result,
    sql::catalog::{Kind, Object},
};

pub fn verdicts(job: &Job) -> Result<Answer> {
    let (mut tables, mut warnings) = (Vec::new(), Vec::new());
    for table in job.session.catalog()?.objects() {
        tables.push(verdict(job, table)?);
        warnings.extend(job.session.orders_by_withheld(table)?.into_iter().map(|(order, column)| {
            format!(
                "{order} sorts by {}.{column}, which is withheld, and the order of rows can show that",
                table.name
            )
        }));
    }
    let denied = job.session.exposure.unsafe_functions().join(", ");
    warnings.extend(
        (!denied.is_empty()).then(|| format!("a virtual table has rules, so these are denied too: {denied}")),
    );
    Ok(Answer { rows: tables.len() as u64, json: to_json(&Review { tables, warnings }) })
}

fn verdict(job: &Job, table: &Object) -> Result<TableVerdict> {
    let session = job.session;
    let verdict = session.exposure.why_hidden(&table.name).map_or(Verdict::Visible, Verdict::hidden);
    let columns = match session.exposure.column_verdicts(&table.name) {
        _ if verdict.is_hidden() => {
            let columns = session.stored_columns(session.schema, &table.name).unwrap_or_default();
            columns.into_iter().map(|column| (column.name, Verdict::hidden("its table is hidden"))).collect()
        }
        Some(verdicts) => verdicts.to_vec(),
        None => session
            .columns_if_readable(table)?
            .into_iter()
            .map(|column| (column.name, Verdict::Visible))
            .collect(),
    };
    let is_shown_view = table.kind == Kind::View && !verdict.is_hidden();
    let read = if is_shown_view { session.catalog()?.reached_from(&table.sql) } else { Vec::new() };
    let restricted = read
        .iter()
        .filter(|other| other.name != table.name && session.exposure.column_verdicts(&other.name).is_some());
    Ok(TableVerdict {
        restricted_by: restricted.map(|other| other.name.clone()).collect(),
        name: table.name.clone(),
        kind: table.kind_name().into(),
        rows: job
            .policy
            .rules_for(&table.name)
            .and_then(|rules| rules.rows.clone())
            .filter(|_| !verdict.is_hidden()),
        verdict,
        columns: columns.into_iter().map(|(name, verdict)| ColumnVerdict { name, verdict }).collect(),
    })
}
