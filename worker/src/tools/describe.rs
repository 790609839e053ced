//! The tool `describe_table`: one table's columns, keys, indexes and `CREATE` statement.

use std::ops::Range;

use shop_sql_config::get_ignoring_case;
use shop_sql_messages::{
    call::CallAnswer,
    failure::truncate_with_mark,
    json::to_json,
    replies::{
        ColumnAnnotations, DescribedColumn, DescribedForeignKey, DescribedIndex, SchemaForeignKey,
        TableDescription,
    },
};
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::{
    catalog::TableColumn,
    error::{Error, Result},
};

use super::{
    counts::{CountAndSampleReader, build_with_counts_and_samples},
    list_tables::{MAX_REMARK_BYTES, hint_for_unreadable_table},
};
use crate::{
    advice::table_facts,
    context::ToolContext,
    reply::paging::{PageStart, fullest_page, nothing_fits_error},
};

/// When a table's description needs several pages, its `CREATE` statement may take this share of
/// the first page, in percent.
const MAX_CREATE_SQL_PERCENT: usize = 25;

/// All that `describe_table` has gathered about a table, from which it writes a page.
struct TableDescriptionWriter<'a> {
    /// The context of the call that asks for the description.
    context: &'a ToolContext<'a>,
    /// The table that is described.
    table: &'a VisibleTable,
    /// The descriptions of all the table's visible columns.
    columns: Vec<DescribedColumn>,
    /// Where the page starts among all the table's columns.
    start: PageStart,
    /// Each part of the table's foreign keys, after the position of the column that it is about.
    foreign_keys: Vec<(usize, SchemaForeignKey)>,
    /// Each of the table's indexes, after the position of its first column.
    indexes: Vec<(usize, DescribedIndex)>,
    /// The table's `CREATE` statement, if this is the first page and the agent may see it.
    create_sql: Option<String>,
}

/// How much a page of a table's description shows besides its columns and foreign keys.
#[derive(Clone, Copy)]
struct DescriptionDetail {
    /// The most bytes that are shown of the table's `CREATE` statement.
    max_create_sql_bytes: usize,
    /// Whether the table's indexes are shown.
    shows_indexes: bool,
}

/// Describes a table, with one page of its columns from `offset` on.
pub fn describe_table(
    context: &ToolContext,
    table: &VisibleTable,
    offset: u64,
) -> Result<CallAnswer> {
    let byte_budget = context.byte_budget();
    let writer = TableDescriptionWriter::gather_facts(context, table, offset)?;
    let build_page = |reader: &mut CountAndSampleReader| {
        let row_count = match reader.count_rows(table) {
            Ok(row_count) => row_count,
            // A view whose rows cannot be computed can still be described.
            Err(Error::Failed(_)) => None,
            Err(error) => return Err(error),
        };
        writer.fit_page(row_count, byte_budget)
    };
    build_with_counts_and_samples(context, build_page, |answer, patience| {
        context.send_provisional_answer(answer, patience)
    })
}

impl<'a> TableDescriptionWriter<'a> {
    /// Reads a table's columns, foreign keys, indexes and `CREATE` statement from the agent's view.
    fn gather_facts(
        context: &'a ToolContext<'a>,
        table: &'a VisibleTable,
        offset: u64,
    ) -> Result<Self> {
        let view = context.agent_view;
        let visible_columns = columns_or_error_with_hint(context, table)?;
        let mut storage_by_column = table_facts::storage_by_column(view, table)?;
        let mut columns = Vec::new();
        for column in visible_columns {
            let mut remarks = column_remarks(context, table, &column);
            remarks.storage = storage_by_column.remove(&column.name);
            columns.push(DescribedColumn {
                remarks,
                name: column.name,
                declared_type: column.declared_type,
                nullable: !column.not_null,
                primary_key: column.key_position > 0,
                default: column
                    .default
                    .map(|default| truncate_with_mark(&default, MAX_REMARK_BYTES)),
            });
        }

        // Each key and index goes with the page that holds its first column, or else with the
        // first page.
        let position_of = |name: &String| {
            columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)).unwrap_or(0)
        };
        let mut foreign_keys = Vec::new();
        for part in view.foreign_keys(table)?.concat() {
            foreign_keys.push((position_of(&part.column), part));
        }
        let mut indexes = Vec::new();
        for index in view.indexes(table)? {
            indexes.push((index.columns.first().map_or(0, position_of), index));
        }

        let start = PageStart::new(offset, columns.len());
        let statement = view.create_statement(table)?;
        let create_sql = if start.first_item == 0 { statement } else { None };
        Ok(Self { context, table, columns, start, foreign_keys, indexes, create_sql })
    }

    /// Writes the fullest page of the description that fits the byte budget. It tries everything at
    /// once, then fewer columns with a shortened `CREATE` statement, and last without any indexes.
    fn fit_page(&self, row_count: Option<u64>, byte_budget: usize) -> Result<CallAnswer> {
        let columns_left = self.columns.len() - self.start.first_item;
        let full = DescriptionDetail { max_create_sql_bytes: byte_budget, shows_indexes: true };
        let json = self.page_json(columns_left, row_count, full);
        if json.len() <= byte_budget {
            return Ok(CallAnswer::new(json, columns_left as u64));
        }
        let max_create_sql_bytes = byte_budget * MAX_CREATE_SQL_PERCENT / 100;
        for detail in [
            DescriptionDetail { max_create_sql_bytes, shows_indexes: true },
            DescriptionDetail { max_create_sql_bytes: 0, shows_indexes: false },
        ] {
            let write_page = |column_count| self.page_json(column_count, row_count, detail);
            if let Some(page) = fullest_page(columns_left, byte_budget, write_page) {
                return Ok(page.into_answer());
            }
        }
        Err(nothing_fits_error("column", byte_budget))
    }

    /// The JSON of a page with `column_count` columns, and with the keys and indexes that belong to
    /// those columns.
    fn page_json(
        &self,
        column_count: usize,
        row_count: Option<u64>,
        detail: DescriptionDetail,
    ) -> String {
        let shown_columns = self.start.first_item..self.start.first_item + column_count;
        let mut indexes = Vec::new();
        let mut omits_an_index = false;
        for (position, index) in &self.indexes {
            if !shown_columns.contains(position) {
                continue;
            }
            if detail.shows_indexes {
                indexes.push(index.clone());
            } else {
                omits_an_index = true;
            }
        }
        to_json(&TableDescription {
            table: self.table.name.as_str().into(),
            database: self.context.attached_name().map(Into::into),
            description: self.context.policy.description_of(&self.table.name).cloned(),
            foreign_keys: self.foreign_keys_of_columns(&shown_columns),
            columns: self.columns[shown_columns].into(),
            truncated: omits_an_index,
            indexes,
            row_count,
            sql: self
                .create_sql
                .as_ref()
                .map(|sql| truncate_with_mark(sql, detail.max_create_sql_bytes)),
            more: self.start.next_page_after(column_count),
        })
    }

    /// The parts of the table's foreign keys that are about the columns at these positions.
    fn foreign_keys_of_columns(&self, positions: &Range<usize>) -> Vec<DescribedForeignKey<'_>> {
        let mut described = Vec::new();
        for (position, part) in &self.foreign_keys {
            if positions.contains(position) {
                described.push(DescribedForeignKey {
                    column: part.column.as_str().into(),
                    references_table: part.references_table.as_str().into(),
                    references_column: part.references_column.as_deref().map(Into::into),
                    key: part.key,
                });
            }
        }
        described
    }
}

/// A table's visible columns. If they cannot be read, the error's hint says where the table's data
/// can still be found.
pub fn columns_or_error_with_hint(
    context: &ToolContext,
    table: &VisibleTable,
) -> Result<Vec<TableColumn>> {
    match context.agent_view.columns(table) {
        Err(Error::Failed(mut failure)) => {
            failure.hint = hint_for_unreadable_table(context, table, &failure.message);
            Err(failure.into())
        }
        other => other,
    }
}

/// What a description says of a column besides its declaration: whether it is generated or masked,
/// and the policy's note on it.
pub fn column_remarks(
    context: &ToolContext,
    table: &VisibleTable,
    column: &TableColumn,
) -> ColumnAnnotations {
    ColumnAnnotations {
        generated: column.generated,
        masked: column.masked,
        description: policy_note_on_column(context, table, column).cloned(),
        storage: None,
    }
}

/// The note that the policy's author wrote to explain a column to the agent, if there is one.
pub fn policy_note_on_column<'a>(
    context: &ToolContext<'a>,
    table: &VisibleTable,
    column: &TableColumn,
) -> Option<&'a String> {
    let table_rules = context.policy.rules_for(&table.name)?;
    get_ignoring_case(&table_rules.notes, &column.name)
}
