//! The tool `get_database_schema`: each table with its columns, keys, row count and sample rows.

use std::collections::HashMap;

use shop_sql_messages::{
    failure::truncate_with_mark,
    json::to_json,
    replies::{DatabaseSchema, SchemaColumn, SchemaForeignKey, SchemaTable},
};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{catalog::primary_key, error::Result};

use super::{
    counts::{CountAndSampleReader, build_with_counts_and_samples},
    describe::column_remarks,
    list_tables::{
        MAX_REMARK_BYTES, checked_table_entry, tables_matching_filter, why_table_is_unavailable,
    },
};
use crate::{
    advice::likely_joins::ParentKeyIndex,
    context::ToolContext,
    reply::{
        listing::Listing,
        paging::{PageStart, describe_until_full, nothing_fits_error},
        relationships::format_foreign_key,
    },
    time_shares::DESCRIBING_TABLES,
};

/// For each table's name, the table's likely joins, each written as
/// `table.column -> parent.column`.
type LikelyJoinsByTable = HashMap<String, Vec<String>>;

/// Describes one page of the visible tables that match `filter`, with the relationships among them.
pub fn get_database_schema(
    context: &ToolContext,
    filter: Option<&str>,
    offset: u64,
) -> Result<Listing> {
    let tables = tables_matching_filter(context, filter)?;
    let start = PageStart::new(offset, tables.len());
    let parents = ParentKeyIndex::of_database(context.agent_view)?;
    // The page may be built a second time, with the views' samples. The joins are found only once.
    let mut likely_joins = LikelyJoinsByTable::new();
    let build_page = |reader: &mut CountAndSampleReader| {
        let described = describe_until_full(
            &tables[start.first_item..],
            context.byte_budget(),
            DESCRIBING_TABLES.deadline_before(context.deadline),
            |described| to_json(described).len(),
            |table| {
                let described = describe_schema_table(context, table, reader)?;
                if !likely_joins.contains_key(&table.name) {
                    let joins = format_likely_joins(context, &parents, table)?;
                    likely_joins.insert(table.name.clone(), joins);
                }
                Ok(described)
            },
        )?;
        let byte_budget = context.byte_budget();
        let Some(page) = fit_schema_page(&described, &likely_joins, start, byte_budget) else {
            return Err(nothing_fits_error("table", byte_budget));
        };
        let shown = &described[..page.entry_count()];
        context.report_tables_read(|| shown.iter().map(|one| one.entry.name.clone()).collect())?;
        Ok(page)
    };
    build_with_counts_and_samples(context, build_page, |page, patience| {
        context.send_provisional_listing(page, patience)
    })
}

/// The schema page with the most of the described tables that fits the byte budget. If not even the
/// first table fits, the page has that table with as many of its columns as fit.
fn fit_schema_page(
    described: &[SchemaTable],
    likely_joins: &LikelyJoinsByTable,
    start: PageStart,
    byte_budget: usize,
) -> Option<Listing> {
    let with_whole_tables =
        Listing::with_most_items_that_fit(described.len(), byte_budget, |count| {
            make_schema_page(described[..count].to_vec(), likely_joins, start)
        });
    if with_whole_tables.is_some() {
        return with_whole_tables;
    }
    let wide_table = described.first()?;
    Listing::largest_that_fits(0..=wide_table.columns.len(), byte_budget, |column_count| {
        make_schema_page(vec![keep_first_columns(wide_table, column_count)], likely_joins, start)
    })
}

/// Makes a schema page from described tables, adding their declared and their likely relationships.
fn make_schema_page(
    tables: Vec<SchemaTable>,
    likely_joins: &LikelyJoinsByTable,
    start: PageStart,
) -> Listing {
    let mut relationships = Vec::new();
    let mut likely_relationships = Vec::new();
    for table in &tables {
        let entry = &table.entry;
        // The parts of a key of several columns are consecutive, and share a number in `key`.
        for key in table.foreign_keys.chunk_by(|one, next| one.key.is_some() && one.key == next.key)
        {
            relationships.push(format_foreign_key(entry.database.as_deref(), &entry.name, key));
        }
        if let Some(joins) = likely_joins.get(&entry.name) {
            likely_relationships.extend_from_slice(joins);
        }
    }
    let more = start.next_page_after(tables.len());
    Listing::Schema(DatabaseSchema {
        tables: tables.into(),
        relationships,
        likely_relationships,
        more,
    })
}

/// Finds a table's likely joins, and writes each as `table.column -> parent.column`.
fn format_likely_joins(
    context: &ToolContext,
    parents: &ParentKeyIndex,
    table: &VisibleTable,
) -> Result<Vec<String>> {
    let joins = context.likely_joins(parents, table)?;
    Ok(joins
        .iter()
        .map(|join| format!("{}.{} -> {}", join.child_table, join.child_column, join.parent_key))
        .collect())
}

/// Describes one table for the schema. If the table cannot be read, the description says why.
fn describe_schema_table(
    context: &ToolContext,
    table: &VisibleTable,
    reader: &mut CountAndSampleReader,
) -> Result<SchemaTable> {
    let mut described = SchemaTable {
        entry: checked_table_entry(context, table)?,
        row_count: None,
        columns: Vec::new(),
        primary_key: Vec::new(),
        foreign_keys: Vec::new(),
        sample_rows: Vec::new(),
        truncated: false,
    };
    if described.entry.unavailable.is_none() {
        let outcome = fill_in_table_details(context, table, reader, &mut described);
        described.entry.unavailable = why_table_is_unavailable(context, table, outcome)?;
    }
    Ok(described)
}

/// Fills a table's keys, columns, row count and sample rows into its description. After an error,
/// the description keeps what was filled in before it.
fn fill_in_table_details(
    context: &ToolContext,
    table: &VisibleTable,
    reader: &mut CountAndSampleReader,
    described: &mut SchemaTable,
) -> Result<()> {
    let columns = context.agent_view.columns(table)?;
    described.primary_key = primary_key(&columns);
    described.foreign_keys = context.agent_view.foreign_keys(table)?.concat();
    for column in columns {
        described.columns.push(SchemaColumn {
            remarks: column_remarks(context, table, &column),
            name: column.name,
            declared_type: column.declared_type,
            not_null: column.not_null,
            default_value: column
                .default
                .map(|default| truncate_with_mark(&default, MAX_REMARK_BYTES)),
            is_primary_key: column.key_position > 0,
        });
    }
    described.row_count = reader.count_rows(table)?;
    described.sample_rows = reader.sample_rows(table)?;
    Ok(())
}

/// Shortens a table's description to its first `column_count` columns, and to the foreign keys that
/// lie wholly within them. The sample rows are dropped, since the columns' names matter more.
fn keep_first_columns(table: &SchemaTable, column_count: usize) -> SchemaTable {
    let columns = &table.columns[..column_count];
    let is_shown =
        |part: &SchemaForeignKey| columns.iter().any(|column| column.name == part.column);
    let whole_key_is_shown = |part: &&SchemaForeignKey| match part.key {
        None => is_shown(part),
        Some(_) => table.foreign_keys.iter().filter(|other| other.key == part.key).all(is_shown),
    };
    SchemaTable {
        entry: table.entry.clone(),
        row_count: table.row_count,
        columns: columns.to_vec(),
        primary_key: table.primary_key.clone(),
        foreign_keys: table.foreign_keys.iter().filter(whole_key_is_shown).cloned().collect(),
        sample_rows: Vec::new(),
        truncated: column_count < table.columns.len(),
    }
}
