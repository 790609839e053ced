//! Writes a new `CREATE TABLE` statement for a table that names a collation which SQLite lacks.

use std::collections::HashSet;

use shop_sql_messages::replies::SchemaForeignKey;
use shop_sql_syntax::{
    create::{self, CreateTable},
    names::quote_name,
    token::tokens,
};

use super::{
    statements::{nearest_built_in_collation, unreadable_placeholder},
    structure::{IndexOrigin, StoredIndex, TableColumn, is_built_in_collation, primary_key},
};
use crate::{
    connection::{GuardedConnection, SchemaRow, StandInSchema, UNKNOWN_ORDER_COLLATION},
    error::Result,
};

/// Whether SQLite can use a table's indexes other than its primary key.
#[derive(PartialEq)]
pub(super) enum OtherIndexes {
    /// SQLite can get from an entry of an index to its row in the table.
    Usable,
    /// The table is unreadable, or its rows are sorted by a key whose order SQLite does not know.
    /// So SQLite could not find the row that an entry of an index points to.
    Unusable,
}

impl GuardedConnection {
    /// Adds a table to a stand-in schema with built-in collations in place of those that SQLite
    /// lacks. The indexes of its `PRIMARY KEY` and `UNIQUE` constraints are added too.
    pub(super) fn add_table_with_built_in_collations(
        &self,
        table: &SchemaRow,
        index_rows: &[&SchemaRow],
        schema: &mut StandInSchema,
    ) -> Result<OtherIndexes> {
        let statement = CreateTable::parse(table.sql.as_deref().unwrap_or_default());
        let columns = self.stored_columns(&table.name)?;
        let indexes = self.stored_indexes(&table.name)?;
        let primary = indexes.iter().find(|index| index.origin == IndexOrigin::PrimaryKey);
        if statement.has_option("WITHOUT") && primary.is_some_and(repeats_a_column_in_unknown_order)
        {
            schema.rows.push(unreadable_placeholder(table));
            return Ok(OtherIndexes::Unusable);
        }

        let has_single_key = primary_key(&columns).len() == 1;
        let mut items = Vec::new();
        for (column, definition) in columns.iter().zip(&statement.columns) {
            let collation = self.choose_collation(&table.name, &column.name, schema);
            // With the type `INTEGER` the key would become the rowid. Even in a table without a
            // rowid, SQLite would then ignore the key's own `COLLATE`.
            let would_become_rowid = has_single_key && column.is_integer_key_beside_rowid();
            let declared_type = if would_become_rowid { "INT" } else { &column.declared_type };
            items.push(column_definition_sql(column, declared_type, &collation, definition));
        }
        if let Some(primary) = primary {
            items.push(format!("PRIMARY KEY ({})", index_terms_sql(primary)));
        }
        for key in self.declared_foreign_keys(&table.name)? {
            items.push(foreign_key_sql(&key));
        }
        let sql = format!(
            "CREATE TABLE {} ({}) {}",
            quote_name(&table.name),
            items.join(", "),
            statement.options
        );
        schema.rows.push(SchemaRow { sql: Some(sql), ..table.clone() });
        Ok(add_key_indexes(&table.name, &indexes, index_rows, schema))
    }

    /// The built-in collation that a column gets in a stand-in schema. If the column declares one
    /// that SQLite lacks, that is recorded in `schema`.
    fn choose_collation(&self, table: &str, column: &str, schema: &mut StandInSchema) -> String {
        let declared = self.declared_collation(table, column).unwrap_or_else(|| "BINARY".into());
        if is_built_in_collation(&declared) {
            return declared;
        }
        let built_in = nearest_built_in_collation(&declared);
        let key = (table.to_ascii_lowercase(), column.to_ascii_lowercase());
        schema.foreign_collations.insert(key, declared);
        built_in.into()
    }
}

/// Adds to a stand-in schema the indexes of a rewritten table's `PRIMARY KEY` and `UNIQUE`
/// constraints. `index_rows` are the stored schema's rows for the table's `indexes`.
fn add_key_indexes(
    table: &str,
    indexes: &[StoredIndex],
    index_rows: &[&SchemaRow],
    schema: &mut StandInSchema,
) -> OtherIndexes {
    let stored_row =
        |index: &StoredIndex| index_rows.iter().copied().find(|row| row.name == index.name);
    if let Some(primary) = indexes.iter().find(|index| index.origin == IndexOrigin::PrimaryKey) {
        // A table without a rowid is itself its primary key's b-tree, so that key has no row.
        if let Some(row) = stored_row(primary) {
            let name = format!("sqlite_autoindex_{table}_1");
            schema.rows.push(SchemaRow { name, ..row.clone() });
        } else if !has_only_built_in_collations(primary) {
            return OtherIndexes::Unusable;
        }
    }
    for index in indexes {
        if index.origin == IndexOrigin::UniqueConstraint
            && let Some(row) = stored_row(index)
        {
            let name = format!("{}_unique", index.name);
            let terms = index_terms_sql(index);
            let sql = format!(
                "CREATE UNIQUE INDEX {} ON {} ({terms})",
                quote_name(&name),
                quote_name(table)
            );
            schema.rows.push(SchemaRow { name, sql: Some(sql), ..row.clone() });
        }
    }
    OtherIndexes::Usable
}

/// Writes a column's definition for `CREATE TABLE`, with this type and collation. `original` is the
/// stored definition, from which a generated column's expression is taken.
fn column_definition_sql(
    column: &TableColumn,
    declared_type: &str,
    collation: &str,
    original: &create::ColumnDefinition,
) -> String {
    let mut sql = quote_name(&column.name);
    if !declared_type.is_empty() {
        sql += &format!(" {}", quote_name(declared_type));
    }
    sql += &format!(" COLLATE {collation}");
    if column.is_rowid {
        sql += " PRIMARY KEY";
    } else if column.not_null {
        sql += " NOT NULL";
    }
    // The line break after a default value ends any `--` comment in it.
    match column.default.as_deref() {
        Some(word) if tokens(word).count() == 1 => sql += &format!(" DEFAULT {word}\n"),
        Some(expression) => sql += &format!(" DEFAULT ({expression}\n)"),
        None => {}
    }
    if column.generated
        && let Some(generated) = original.generated_clause()
    {
        sql += &format!(" AS {}", generated.expression);
        if generated.is_stored {
            sql += " STORED";
        }
    }
    sql
}

/// Writes a `FOREIGN KEY` constraint. `key` has an entry for each of its columns, and is not empty.
fn foreign_key_sql(key: &[SchemaForeignKey]) -> String {
    let columns: Vec<String> = key.iter().map(|part| quote_name(&part.column)).collect();
    let parent_columns: Vec<String> =
        key.iter().filter_map(|part| part.references_column.as_deref().map(quote_name)).collect();
    let parent_list = if parent_columns.is_empty() {
        String::new()
    } else {
        format!("({})", parent_columns.join(", "))
    };
    let SchemaForeignKey { references_table, on_update, on_delete, .. } = &key[0];
    format!(
        "FOREIGN KEY ({}) REFERENCES {} {parent_list} ON UPDATE {on_update} ON DELETE {on_delete}",
        columns.join(", "),
        quote_name(references_table)
    )
}

/// Writes the columns of a key or an index as SQL. A collation that SQLite lacks is replaced by one
/// that no query uses, so that SQLite never seeks by that column.
fn index_terms_sql(index: &StoredIndex) -> String {
    let mut terms = Vec::new();
    for column in &index.columns {
        let name = quote_name(column.name.as_deref().unwrap_or_default());
        let collation = if is_built_in_collation(&column.collation) {
            &column.collation
        } else {
            UNKNOWN_ORDER_COLLATION
        };
        let direction = if column.descending { "DESC" } else { "" };
        terms.push(format!("{name} COLLATE {collation} {direction}"));
    }
    terms.join(", ")
}

/// Whether SQLite has every collation that an index is sorted by.
fn has_only_built_in_collations(index: &StoredIndex) -> bool {
    index.columns.iter().all(|column| is_built_in_collation(&column.collation))
}

/// Whether a key has the same column twice with collations that SQLite lacks. Both terms would get
/// the same replacement, so SQLite would merge them, and read each later column from the wrong
/// place.
fn repeats_a_column_in_unknown_order(key: &StoredIndex) -> bool {
    let names: Vec<&Option<String>> = key
        .columns
        .iter()
        .filter(|column| !is_built_in_collation(&column.collation))
        .map(|column| &column.name)
        .collect();
    let distinct: HashSet<&Option<String>> = names.iter().copied().collect();
    distinct.len() < names.len()
}
