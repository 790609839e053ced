//! `profile`: what each column of a table holds.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::Profile;
use shop_sql_syntax::names::in_database;

use super::{asking::pages, values::shown, wording::stored_as};
use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, inert::inert, table::Table},
};

pub async fn run(calls: &Calls, name: &str) -> Result<Printed, String> {
    let pages =
        pages(calls, Tool::ProfileTable, json!({ "table": name }), |page: &Profile| page.more)
            .await?;
    let mut table = Table::new(["column", "nulls", "distinct", "min", "max", "most frequent"]);
    table.align_right(1);
    table.align_right(2);
    let mut remarks = Vec::new();
    for column in pages.iter().flat_map(|page| page.columns.iter()) {
        remarks.extend(
            column
                .storage
                .iter()
                .map(|storage| inert(&format!("{} is {}", column.name, stored_as(storage)))),
        );
        let top: Vec<String> = column
            .top
            .iter()
            .map(|(value, count)| format!("{} ({count})", shown(value, "NULL")))
            .collect();
        table.row([
            column.name.clone(),
            column.nulls.to_string(),
            column.distinct.to_string(),
            shown(&column.min, "NULL"),
            shown(&column.max, "NULL"),
            top.join(", "),
        ]);
    }
    let partial = pages.iter().find(|page| !page.complete);
    let Profile { table: name, database, scanned_rows, .. } = partial.unwrap_or(&pages[0]);
    let extent = if partial.is_some() { "a part of its rows" } else { "all rows" };
    let text = format!(
        "{} ({extent}: {scanned_rows})\n{table}",
        inert(&in_database(database.as_deref(), name))
    );
    Ok(Printed { text, remarks, status: SUCCESS })
}
