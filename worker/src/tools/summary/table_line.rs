//! Writes the line of text that sums up one table, such as
//! `orders (750 rows): id INTEGER key, customer_id INTEGER -> customers.id, status TEXT`.

use std::{collections::HashMap, time::Duration};

use shop_sql_messages::{failure::truncate_with_mark, replies::ColumnEncoding};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{
    allowance,
    catalog::{ObjectKind, TableColumn, nearest_built_in_collation},
    error::Result,
};
use shop_sql_syntax::names::{qualified_name_for_sql, quote_if_needed, quote_name};

use crate::{
    advice::{likely_joins::ParentKeyIndex, table_facts, table_facts::TableFacts},
    context::ToolContext,
    reply::relationships::{format_child_columns, format_foreign_key_parent},
    tools::{
        counts::CountAndSampleReader,
        describe::policy_note_on_column,
        list_tables::{checked_table_entry, why_table_is_unavailable},
    },
};

/// The most keys that a summary lists for a column that holds JSON objects.
const MAX_JSON_KEYS_SHOWN: usize = 8;
/// The most bytes that a summary's list of a JSON column's keys may take.
const MAX_JSON_KEYS_BYTES: usize = 200;
/// The most work that SQLite may do to prove that a column is always NULL, in ticks of 1,000
/// instructions.
const ALWAYS_NULL_CHECK_TICKS: u64 = 1000;
/// The most time that may be spent proving that a column is always NULL.
const ALWAYS_NULL_CHECK_TIME: Duration = Duration::from_secs(1);

/// The line of text that sums up one table, in a full form and in a brief one.
#[derive(Default)]
pub struct TableLine {
    /// The table's line with everything in it.
    pub full_text: String,
    /// The table's line without the columns' types, and without the SQL that reads unusual columns.
    pub brief_text: String,
}

impl TableLine {
    /// Appends `text` to both the full and the brief form of the table's line.
    fn push_to_both(&mut self, text: &str) {
        self.full_text += text;
        self.brief_text += text;
    }
}

/// Writes the summary line of one table. If the table cannot be read, the line says why.
pub fn summarize_table(
    context: &ToolContext,
    table: &VisibleTable,
    parents: &ParentKeyIndex,
    reader: &mut CountAndSampleReader,
) -> Result<TableLine> {
    let entry = checked_table_entry(context, table)?;
    let mut line = TableLine::default();
    line.push_to_both(&qualified_name_for_sql(context.attached_name(), &table.name));
    let mut why_unavailable = entry.unavailable;
    if why_unavailable.is_none() {
        let outcome = write_size_and_columns(context, table, parents, reader, &mut line);
        why_unavailable = why_table_is_unavailable(context, table, outcome)?;
    }
    if let Some(cause) = why_unavailable {
        line.push_to_both(&format!(" (unavailable: {cause})"));
    }
    if let Some(description) = entry.description {
        line.push_to_both(&format!(" -- {description}"));
    }
    Ok(line)
}

/// Appends to a table's line its row count, each column with what is known of it, and the foreign
/// keys of several columns. After an error, the line keeps what was appended before it.
fn write_size_and_columns(
    context: &ToolContext,
    table: &VisibleTable,
    parents: &ParentKeyIndex,
    reader: &mut CountAndSampleReader,
    line: &mut TableLine,
) -> Result<()> {
    let view = context.agent_view;
    let database = context.attached_name();
    let columns = view.columns(table)?;
    line.push_to_both(&format_kind_and_row_count(table, reader.count_rows(table)?));
    let foreign_keys = view.foreign_keys(table)?;
    let likely_joins = context.likely_joins(parents, table)?;
    let storage_by_column = table_facts::storage_by_column(view, table)?;
    let facts = TableFacts::for_table(view, table)?;
    let judgements = facts.column_traits(view, &Vec::from_iter(0..facts.columns.len()))?;

    let mut storage_writer = StorageRemarkWriter::default();
    for (position, column) in columns.iter().enumerate() {
        line.push_to_both(if position == 0 { " " } else { ", " });
        line.push_to_both(&quote_if_needed(&column.name));
        if !column.declared_type.is_empty() {
            line.full_text += &format!(" {}", column.declared_type);
        }
        line.push_to_both(&format_column_flags(column));
        for key in &foreign_keys {
            if key.len() == 1 && key[0].column.eq_ignore_ascii_case(&column.name) {
                line.push_to_both(&format!(" -> {}", format_foreign_key_parent(database, key)));
            }
        }
        for join in &likely_joins {
            if join.child_column == column.name {
                line.push_to_both(&format!(" likely -> {}", join.parent_key));
            }
        }
        let judgement = judgements.get(position);
        if judgement.is_some_and(|judged| judged.sample_is_all_null)
            && is_proved_always_null(context, table, column)
        {
            line.push_to_both(" [always NULL]");
        }
        if let Some(storage) = storage_by_column.get(&column.name) {
            let json_keys = judgement.map_or(&[][..], |judged| &judged.json_keys);
            storage_writer.write_storage_remark(line, &column.name, storage, json_keys);
        }
        if let Some(note) = policy_note_on_column(context, table, column) {
            line.push_to_both(&format!(" ({note})"));
        }
    }
    for key in &foreign_keys {
        if key.len() > 1 {
            let parent = format_foreign_key_parent(database, key);
            line.push_to_both(&format!("; ({}) -> {parent}", format_child_columns(key)));
        }
    }
    Ok(())
}

/// The text between a table's name and its columns in a summary line, such as ` (view, 12 rows):`.
fn format_kind_and_row_count(table: &VisibleTable, row_count: Option<u64>) -> String {
    let mut facts = Vec::new();
    match &table.kind {
        ObjectKind::View => facts.push("view".to_owned()),
        ObjectKind::Virtual(module) => facts.push(module.clone()),
        _ => {}
    }
    match row_count {
        Some(1) => facts.push("1 row".to_owned()),
        Some(count) => facts.push(format!("{count} rows")),
        None => {}
    }
    if facts.is_empty() { ":".into() } else { format!(" ({}):", facts.join(", ")) }
}

/// The words after a column's type in a summary line. They say whether the column is part of the
/// primary key, masked or encoded, and whether its collation is replaced by another.
fn format_column_flags(column: &TableColumn) -> String {
    let mut flags = String::new();
    if column.key_position > 0 {
        flags += " key";
    }
    if column.masked {
        flags += " masked";
    }
    if column.may_be_encoded {
        flags += " encoded";
    }
    if let Some(collation) = &column.foreign_collation {
        flags +=
            &format!(" (compared as {}, not {collation})", nearest_built_in_collation(collation));
    }
    flags
}

/// Writes the remarks on how one table's unusual columns are stored, such as times kept as numbers.
/// Columns that are read in the same way refer to the first of them, to keep the line short.
#[derive(Default)]
struct StorageRemarkWriter {
    /// For each way of reading a column, written with `?` for the column's name, the first column
    /// of the table that is read in that way.
    first_column_by_reading: HashMap<String, String>,
}

impl StorageRemarkWriter {
    /// Appends to a table's line how a column is stored, as in `[unix_seconds]`. The full line also
    /// gets the column's JSON keys, or the SQL that reads it.
    fn write_storage_remark(
        &mut self,
        line: &mut TableLine,
        column_name: &str,
        storage: &ColumnEncoding,
        json_keys: &[String],
    ) {
        let mut kind = storage.kind.name();
        if storage.sql.is_none() {
            kind += "?";
        }
        let without_name = table_facts::storage_with_column_replaced(storage, column_name, "?");
        let reading = conversion_and_note(&without_name);
        let first_column =
            self.first_column_by_reading.entry(reading).or_insert_with(|| column_name.to_owned());
        let how_to_read = if !json_keys.is_empty() {
            let shown_keys = &json_keys[..json_keys.len().min(MAX_JSON_KEYS_SHOWN)];
            let more = if shown_keys.len() < json_keys.len() { ", …" } else { "" };
            let keys = format!("sampled keys {}{more}", shown_keys.join(", "));
            truncate_with_mark(&keys, MAX_JSON_KEYS_BYTES)
        } else if first_column != column_name {
            format!("as {}", quote_if_needed(first_column))
        } else {
            conversion_and_note(storage)
        };
        line.full_text += &format!(" [{kind}: {how_to_read}]");
        line.brief_text += &format!(" [{kind}]");
    }
}

/// The SQL that reads a column, followed by the note on it. Either can be missing.
fn conversion_and_note(storage: &ColumnEncoding) -> String {
    Vec::from_iter([&storage.sql, &storage.note].into_iter().flatten().cloned()).join(". ")
}

/// Whether a query proves that a column is NULL in every visible row. If that query is slow or
/// fails, nothing is proved.
fn is_proved_always_null(
    context: &ToolContext,
    table: &VisibleTable,
    column: &TableColumn,
) -> bool {
    let sql = format!(
        "SELECT 1 FROM {} WHERE {} IS NOT NULL",
        quote_name(&table.name),
        quote_name(&column.name)
    );
    let find_a_value =
        || -> Result<bool> { Ok(context.agent_view.compile_for_tool(&sql)?.exists([])?) };
    let has_a_value = allowance::run_with_time_and_tick_limit(
        ALWAYS_NULL_CHECK_TIME,
        ALWAYS_NULL_CHECK_TICKS,
        find_a_value,
    );
    matches!(has_a_value, Ok(false))
}
