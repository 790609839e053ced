//! `schema`: the tables as the agent sees them.

use serde_json::{Value, json};
use shop_sql_wire::policy::Tool;

use super::{Printed, call, items, text};
use crate::{
    cli::table::Table,
    front::calls::Calls,
    terminal_text::{inert, inert_lines},
};

const HEADINGS: [&str; 3] = ["column", "type", "notes"];

pub async fn all_tables(calls: &Calls) -> Result<Printed, String> {
    let (mut sections, mut remarks) = (Vec::new(), Vec::new());
    for page in pages(calls, Tool::GetDatabaseSchema, json!({})).await? {
        for table in items(&page["tables"]) {
            let mut columns = Table::new(HEADINGS);
            for column in items(&table["columns"]) {
                let keys = items(&table["foreign_keys"]).iter().filter(|key| key["column"] == column["name"]);
                let references = keys.map(|key| [&key["references_table"], &key["references_column"]]);
                let is = [column["is_primary_key"] == true, column["not_null"] == true];
                columns.row(column_row(column, is, &column["default_value"], references));
            }
            let listed = items(&table["columns"]).first().map(|_| columns.to_string()).unwrap_or_default();
            let trouble =
                table["unavailable"].as_str().map(|cause| format!("unavailable: {}\n", inert(cause)));
            sections.push(
                heading(&table["name"], table, &table["row_count"]) + &listed + &trouble.unwrap_or_default(),
            );
            if table["truncated"] == true {
                remarks.push(format!(
                    "columns of {0} were left out; `schema {0}` shows all.",
                    inert(&text(&table["name"]))
                ));
            }
        }
    }
    remarks.extend(sections.is_empty().then(|| "there are no tables to show.".into()));
    Ok(Printed { text: sections.join("\n"), remarks })
}

pub async fn one_table(calls: &Calls, name: &str) -> Result<Printed, String> {
    let pages = pages(calls, Tool::DescribeTable, json!({ "table": name })).await?;
    let all = |key: &'static str| pages.iter().flat_map(move |page| items(&page[key]));
    let (mut columns, mut indexes) = (Table::new(HEADINGS), Table::new(["index", "columns", "notes"]));
    for column in all("columns") {
        let keys = all("foreignKeys").filter(|key| key["column"] == column["name"]);
        let references = keys.map(|key| [&key["referencesTable"], &key["referencesColumn"]]);
        let is = [column["primaryKey"] == true, column["nullable"] == false];
        columns.row(column_row(column, is, &column["default"], references));
    }
    for index in all("indexes") {
        let columns = items(&index["columns"]).iter().map(text).collect::<Vec<_>>().join(", ");
        indexes.row([
            text(&index["name"]),
            columns,
            flags(index, ["unique", "partial"]).collect::<Vec<_>>().join(", "),
        ]);
    }
    let first = &pages[0];
    let mut sections = vec![heading(&first["table"], first, &first["rowCount"]) + &columns.to_string()];
    sections.extend(all("indexes").next().map(|_| indexes.to_string()));
    sections.extend(
        first["sql"].as_str().map(|sql| inert_lines(&sql.replace("\r\n", "\n").replace('\t', "    ")) + "\n"),
    );
    let cut =
        pages.iter().any(|page| page["truncated"] == true).then(|| "some indexes were left out.".into());
    Ok(Printed { text: sections.join("\n"), remarks: cut.into_iter().collect() })
}

/// Never empty.
async fn pages(calls: &Calls, tool: Tool, mut arguments: Value) -> Result<Vec<Value>, String> {
    let mut pages = Vec::new();
    loop {
        let (_, page) = call(calls, tool, arguments.clone()).await?;
        let next = page["nextOffset"].as_u64().filter(|&next| Some(next) > arguments["offset"].as_u64());
        pages.push(page);
        let Some(next) = next else { return Ok(pages) };
        arguments["offset"] = next.into();
    }
}

fn heading(name: &Value, table: &Value, row_count: &Value) -> String {
    let rows = row_count.as_u64().map(|count| format!("{count} row{}", if count == 1 { "" } else { "s" }));
    let facts = [table["type"].as_str(), Some(rows.as_deref().unwrap_or("rows not counted"))];
    let description =
        table["description"].as_str().map(|description| format!(": {description}")).unwrap_or_default();
    inert(&format!(
        "{} ({}){description}",
        text(name),
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )) + "\n"
}

fn column_row<'a>(
    column: &Value,
    [is_key, is_not_null]: [bool; 2],
    default: &Value,
    references: impl Iterator<Item = [&'a Value; 2]>,
) -> [String; 3] {
    let mut notes: Vec<String> = Vec::new();
    notes.extend(is_key.then(|| "primary key".into()));
    notes.extend(is_not_null.then(|| "not null".into()));
    notes.extend(default.as_str().map(|default| format!("default {default}")));
    notes.extend(references.map(|[table, column]| format!("references {}({})", text(table), text(column))));
    notes.extend(flags(column, ["generated", "masked"]));
    notes.extend(column["description"].as_str().map(String::from));
    [text(&column["name"]), text(&column["type"]), notes.join(", ")]
}

fn flags<const N: usize>(item: &Value, names: [&str; N]) -> impl Iterator<Item = String> {
    names.into_iter().filter(move |&name| item[name] == true).map(String::from)
}
