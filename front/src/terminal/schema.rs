//! `schema`: the tables as the agent sees them.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{
    ColumnRemarks, DatabaseSchema, Index, SchemaTable, TableDescription, TableEntry,
};
use shop_sql_syntax::names::in_database;

use super::{
    asking::{Warned, pages, remarks, whole},
    wording::stored_as,
};
use crate::{
    calls::Calls,
    output::{
        Printed, SUCCESS,
        inert::{inert, inert_json, inert_lines},
        table::Table,
    },
};

const HEADINGS: [&str; 3] = ["column", "type", "notes"];

/// What the two tools say of a column, each under its own keys.
struct Column<'a> {
    name: &'a str,
    declared_type: &'a str,
    is_key: bool,
    is_not_null: bool,
    default: Option<&'a str>,
    /// Each a table, and its column where that is known.
    references: Vec<(&'a str, Option<&'a str>)>,
    remarks: &'a ColumnRemarks,
}

/// The tool's own reply, with all its pages in one.
pub async fn as_json(calls: &Calls, table: Option<&str>) -> Result<Printed, String> {
    let reply = match table {
        Some(table) => whole(calls, Tool::DescribeTable, json!({ "table": table })).await?,
        None => whole(calls, Tool::GetDatabaseSchema, json!({})).await?,
    };
    Ok(Printed {
        text: inert_json(&reply.to_string()) + "\n",
        remarks: Vec::new(),
        status: SUCCESS,
    })
}

pub async fn all_tables(calls: &Calls) -> Result<Printed, String> {
    let pages =
        pages(calls, Tool::GetDatabaseSchema, json!({}), |page: &Warned<DatabaseSchema>| {
            page.reply.more
        })
        .await?;
    let mut sections = Vec::new();
    let mut remarks = remarks(pages.iter().flat_map(|page| &page.warnings));
    for table in pages.iter().flat_map(|page| page.reply.tables.iter()) {
        sections.push(section(table));
        if table.truncated {
            remarks.push(format!(
                "columns of {0} were left out; `schema {0}` shows all.",
                inert(&full_name(&table.entry))
            ));
        }
    }
    if sections.is_empty() {
        remarks.push("there are no tables to show.".into());
    }
    Ok(Printed { text: sections.join("\n"), remarks, status: SUCCESS })
}

fn full_name(entry: &TableEntry) -> String {
    in_database(entry.database.as_deref(), &entry.name)
}

fn section(table: &SchemaTable) -> String {
    let entry = &table.entry;
    let mut text = heading(
        &full_name(entry),
        entry.kind.as_deref(),
        table.row_count,
        entry.description.as_deref(),
    );
    let columns = table.columns.iter().map(|column| {
        let keys = table.foreign_keys.iter().filter(|key| key.column == column.name);
        Column {
            name: &column.name,
            declared_type: &column.declared_type,
            is_key: column.is_primary_key,
            is_not_null: column.not_null,
            default: column.default_value.as_deref(),
            references: keys
                .map(|key| (&*key.references_table, key.references_column.as_deref()))
                .collect(),
            remarks: &column.remarks,
        }
    });
    if !table.columns.is_empty() {
        text += &column_table(columns);
    }
    if let Some(cause) = &entry.unavailable {
        text += &format!("unavailable: {}\n", inert(cause));
    }
    text
}

pub async fn one_table(calls: &Calls, name: &str) -> Result<Printed, String> {
    let pages =
        pages(calls, Tool::DescribeTable, json!({ "table": name }), |page: &TableDescription| {
            page.more
        })
        .await?;
    let columns = pages.iter().flat_map(|page| page.columns.iter()).map(|column| {
        let keys = pages
            .iter()
            .flat_map(|page| &page.foreign_keys)
            .filter(|key| key.column == column.name);
        Column {
            name: &column.name,
            declared_type: &column.declared_type,
            is_key: column.primary_key,
            is_not_null: !column.nullable,
            default: column.default.as_deref(),
            references: keys
                .map(|key| (&*key.references_table, key.references_column.as_deref()))
                .collect(),
            remarks: &column.remarks,
        }
    });
    let first = &pages[0];
    let heading = heading(
        &in_database(first.database.as_deref(), &first.table),
        None,
        first.row_count,
        first.description.as_deref(),
    );
    let mut sections = vec![heading + &column_table(columns)];
    let indexes: Vec<&Index> = pages.iter().flat_map(|page| &page.indexes).collect();
    if !indexes.is_empty() {
        sections.push(index_table(&indexes));
    }
    if let Some(sql) = &first.sql {
        sections.push(inert_lines(&sql.replace("\r\n", "\n").replace('\t', "    ")) + "\n");
    }
    let mut remarks = Vec::new();
    if pages.iter().any(|page| page.truncated) {
        remarks.push("some indexes were left out.".into());
    }
    Ok(Printed { text: sections.join("\n"), remarks, status: SUCCESS })
}

fn heading(
    name: &str,
    kind: Option<&str>,
    row_count: Option<u64>,
    description: Option<&str>,
) -> String {
    let kind = kind.map(|kind| format!("{kind}, ")).unwrap_or_default();
    let rows = match row_count {
        Some(1) => "1 row".into(),
        Some(count) => format!("{count} rows"),
        None => "rows not counted".into(),
    };
    let description = description.map(|description| format!(": {description}")).unwrap_or_default();
    inert(&format!("{name} ({kind}{rows}){description}")) + "\n"
}

fn column_table<'a>(columns: impl Iterator<Item = Column<'a>>) -> String {
    let mut table = Table::new(HEADINGS);
    for column in columns {
        let mut notes =
            those_that_hold([(column.is_key, "primary key"), (column.is_not_null, "not null")]);
        notes.extend(column.default.map(|default| format!("default {default}")));
        for (table, key) in column.references {
            notes.push(format!("references {table}({})", key.unwrap_or_default()));
        }
        notes.extend(those_that_hold([
            (column.remarks.generated, "generated"),
            (column.remarks.masked, "masked"),
        ]));
        notes.extend(column.remarks.storage.as_ref().map(stored_as));
        notes.extend(column.remarks.description.clone());
        table.row([column.name, column.declared_type, &notes.join(", ")]);
    }
    table.to_string()
}

fn index_table(indexes: &[&Index]) -> String {
    let mut table = Table::new(["index", "columns", "notes"]);
    for index in indexes {
        let notes = those_that_hold([(index.unique, "unique"), (index.partial, "partial")]);
        table.row([&index.name, &index.columns.join(", "), &notes.join(", ")]);
    }
    table.to_string()
}

fn those_that_hold(notes: [(bool, &str); 2]) -> Vec<String> {
    notes.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.into()).collect()
}
