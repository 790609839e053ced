//! The command `schema`, which prints the tables as the agent sees them, as text or as JSON.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::{
    ColumnAnnotations, DatabaseSchema, DescribedIndex, SchemaTable, TableDescription, TableEntry,
};
use shop_sql_syntax::names::qualified_name;

use super::{
    tool_calls::{fetch_all_pages, merge_json_pages},
    wording::describe_column_encoding,
};
use crate::{
    calls::CallDispatcher,
    output::{
        CommandResult, EXIT_SUCCESS,
        inert::{escape_for_terminal, escape_json_for_terminal, escape_lines_for_terminal},
        table::TextTable,
    },
};

/// What the command `schema` prints about one column. The tools `get_database_schema` and
/// `describe_table` both give these facts, but under different keys.
struct PrintedColumn<'a> {
    name: &'a str,
    declared_type: &'a str,
    is_in_primary_key: bool,
    is_not_null: bool,
    default_value: Option<&'a str>,
    foreign_key_targets: Vec<ForeignKeyTarget<'a>>,
    annotations: &'a ColumnAnnotations,
}

/// The table that a foreign key refers to, and the column in that table if it is known.
struct ForeignKeyTarget<'a> {
    table: &'a str,
    column: Option<&'a str>,
}

/// Runs `schema --format json`. Returns the tool's own reply, for one table or for the whole
/// database, with all its pages merged into one object.
pub async fn show_schema_as_json(
    calls: &CallDispatcher,
    table: Option<&str>,
) -> Result<CommandResult, String> {
    let reply = match table {
        Some(table) => {
            fetch_all_pages(calls, Tool::DescribeTable, json!({ "table": table })).await?
        }
        None => fetch_all_pages(calls, Tool::GetDatabaseSchema, json!({})).await?,
    };
    let text = escape_json_for_terminal(&merge_json_pages(reply.pages).to_string()) + "\n";
    Ok(CommandResult { text, remarks: Vec::new(), status: EXIT_SUCCESS })
}

/// Runs `schema` without a table's name. Returns a heading and a list of columns for every table
/// and view.
pub async fn show_database_schema(calls: &CallDispatcher) -> Result<CommandResult, String> {
    let reply =
        fetch_all_pages::<DatabaseSchema>(calls, Tool::GetDatabaseSchema, json!({})).await?;
    let mut sections = Vec::new();
    let mut remarks = reply.warnings;
    for table in reply.pages.iter().flat_map(|page| page.tables.iter()) {
        sections.push(format_table_section(table));
        if table.truncated {
            let name = escape_for_terminal(&qualified_table_name(&table.entry));
            remarks.push(format!("columns of {name} were left out; `schema {name}` shows all."));
        }
    }
    if sections.is_empty() {
        remarks.push("there are no tables to show.".into());
    }
    Ok(CommandResult { text: sections.join("\n"), remarks, status: EXIT_SUCCESS })
}

/// Returns a table's name, with its database's name before it unless that is the main database.
fn qualified_table_name(entry: &TableEntry) -> String {
    qualified_name(entry.database.as_deref(), &entry.name)
}

/// Returns the text for one table in the listing of the whole schema: a heading, the table's
/// columns, and the reason if it cannot be read.
fn format_table_section(table: &SchemaTable) -> String {
    let entry = &table.entry;
    let mut text = format_table_heading(
        &qualified_table_name(entry),
        entry.kind.as_deref(),
        table.row_count,
        entry.description.as_deref(),
    );
    if !table.columns.is_empty() {
        text += &format_columns(&columns_from_database_schema(table));
    }
    if let Some(cause) = &entry.unavailable {
        text += &format!("unavailable: {}\n", escape_for_terminal(cause));
    }
    text
}

/// Collects the facts to print about each column of one table in the reply of
/// `get_database_schema`.
fn columns_from_database_schema(table: &SchemaTable) -> Vec<PrintedColumn<'_>> {
    let mut columns = Vec::new();
    for column in &table.columns {
        let keys = table.foreign_keys.iter().filter(|key| key.column == column.name);
        let targets = keys.map(|key| ForeignKeyTarget {
            table: &key.references_table,
            column: key.references_column.as_deref(),
        });
        columns.push(PrintedColumn {
            name: &column.name,
            declared_type: &column.declared_type,
            is_in_primary_key: column.is_primary_key,
            is_not_null: column.not_null,
            default_value: column.default_value.as_deref(),
            foreign_key_targets: targets.collect(),
            annotations: &column.remarks,
        });
    }
    columns
}

/// Runs `schema TABLE`. Returns that table's heading, its columns, its indexes and its `CREATE`
/// statement.
pub async fn show_table_schema(
    calls: &CallDispatcher,
    table_name: &str,
) -> Result<CommandResult, String> {
    let arguments = json!({ "table": table_name });
    let pages =
        fetch_all_pages::<TableDescription>(calls, Tool::DescribeTable, arguments).await?.pages;
    let first_page = &pages[0];
    let heading = format_table_heading(
        &qualified_name(first_page.database.as_deref(), &first_page.table),
        None,
        first_page.row_count,
        first_page.description.as_deref(),
    );
    let mut sections = vec![heading + &format_columns(&columns_from_table_description(&pages))];
    let indexes: Vec<&DescribedIndex> = pages.iter().flat_map(|page| &page.indexes).collect();
    if !indexes.is_empty() {
        sections.push(format_indexes(&indexes));
    }
    if let Some(sql) = &first_page.sql {
        sections.push(
            escape_lines_for_terminal(&sql.replace("\r\n", "\n").replace('\t', "    ")) + "\n",
        );
    }
    let mut remarks = Vec::new();
    if pages.iter().any(|page| page.truncated) {
        remarks.push("some indexes were left out.".into());
    }
    Ok(CommandResult { text: sections.join("\n"), remarks, status: EXIT_SUCCESS })
}

/// Collects the facts to print about each column from all the pages of a reply of `describe_table`.
fn columns_from_table_description<'a>(pages: &'a [TableDescription]) -> Vec<PrintedColumn<'a>> {
    let mut columns = Vec::new();
    for column in pages.iter().flat_map(|page| page.columns.iter()) {
        let all_keys = pages.iter().flat_map(|page| &page.foreign_keys);
        let targets =
            all_keys.filter(|key| key.column == column.name).map(|key| ForeignKeyTarget {
                table: &key.references_table,
                column: key.references_column.as_deref(),
            });
        columns.push(PrintedColumn {
            name: &column.name,
            declared_type: &column.declared_type,
            is_in_primary_key: column.primary_key,
            is_not_null: !column.nullable,
            default_value: column.default.as_deref(),
            foreign_key_targets: targets.collect(),
            annotations: &column.remarks,
        });
    }
    columns
}

/// Returns the line that introduces a table or view, such as `recent_orders (view, 12 rows): This
/// week's orders`.
fn format_table_heading(
    name: &str,
    kind: Option<&str>,
    row_count: Option<u64>,
    description: Option<&str>,
) -> String {
    let rows = match row_count {
        Some(1) => "1 row".into(),
        Some(count) => format!("{count} rows"),
        None => "rows not counted".into(),
    };
    let mut heading = match kind {
        Some(kind) => format!("{name} ({kind}, {rows})"),
        None => format!("{name} ({rows})"),
    };
    if let Some(description) = description {
        heading += &format!(": {description}");
    }
    escape_for_terminal(&heading) + "\n"
}

/// Returns a text table with the name, the type and the notes of each column.
fn format_columns(columns: &[PrintedColumn]) -> String {
    let mut table = TextTable::new(["column", "type", "notes"]);
    for column in columns {
        table.add_row([column.name, column.declared_type, &format_column_notes(column)]);
    }
    table.to_string()
}

/// Returns a column's constraints and annotations as one text, such as `primary key, not null`.
fn format_column_notes(column: &PrintedColumn) -> String {
    let mut notes: Vec<String> = Vec::new();
    if column.is_in_primary_key {
        notes.push("primary key".into());
    }
    if column.is_not_null {
        notes.push("not null".into());
    }
    if let Some(default) = column.default_value {
        notes.push(format!("default {default}"));
    }
    for target in &column.foreign_key_targets {
        notes.push(format!("references {}({})", target.table, target.column.unwrap_or_default()));
    }
    if column.annotations.generated {
        notes.push("generated".into());
    }
    if column.annotations.masked {
        notes.push("masked".into());
    }
    if let Some(encoding) = &column.annotations.storage {
        notes.push(describe_column_encoding(encoding));
    }
    if let Some(description) = &column.annotations.description {
        notes.push(description.clone());
    }
    notes.join(", ")
}

/// Returns a text table with each index's name, its columns, and whether it is unique or partial.
fn format_indexes(indexes: &[&DescribedIndex]) -> String {
    let mut table = TextTable::new(["index", "columns", "notes"]);
    for index in indexes {
        let mut notes = Vec::new();
        if index.unique {
            notes.push("unique");
        }
        if index.partial {
            notes.push("partial");
        }
        table.add_row([&index.name, &index.columns.join(", "), &notes.join(", ")]);
    }
    table.to_string()
}
