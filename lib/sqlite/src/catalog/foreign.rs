//! Finds what in a schema only the database's own program has, and builds a stand-in schema without
//! it. The module `catalog` defines the terms, and lists what the stand-in changes.

use std::collections::{HashMap, HashSet};

use shop_sql_syntax::{
    create::{self, CreateIndex, CreateTable, ListItem},
    names::quote_name,
};

use super::{
    collations::OtherIndexes,
    fork_types::encoded_columns,
    generated::without_refused_expressions,
    statements::{
        calls_an_added_function, is_valid_create_syntax, names_foreign_collation,
        unreadable_placeholder, without_unknown_options,
    },
};
use crate::{
    connection::{GuardedConnection, SchemaRow, SqlAuthor, StandInSchema, lossy_text},
    error::Result,
};

/// A condition on `sqlite_schema` that holds for every table and index which names a collation,
/// and for every index which may call a function.
const MAY_BE_FOREIGN_CONDITION: &str = "type IN ('table', 'index') AND (sql LIKE '%collate%' \
    OR type = 'index' AND (sql LIKE '%(%(%' OR sql LIKE '%regexp%'))";

impl GuardedConnection {
    /// Whether SQLite has parsed every table of the stored schema, and has every collation and
    /// function that the tables and indexes are sorted by.
    pub(super) fn understands_its_schema(&self) -> Result<bool> {
        // Only where the file is attached can SQLite have left out a table without an error.
        let where_clause = if self.is_attached() {
            format!("WHERE type = 'table' OR {MAY_BE_FOREIGN_CONDITION}")
        } else {
            format!("WHERE {MAY_BE_FOREIGN_CONDITION}")
        };
        for row in self.schema_rows(&where_clause)? {
            let is_understood = if row.kind == "index" {
                self.understands_index(&row)
            } else {
                let is_virtual = row.root_page == 0;
                (is_virtual || self.has_table(&row.name)) && !names_foreign_collation(&row)
            };
            if !is_understood {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the file is attached and has a table with a generated column. For an attached file,
    /// SQLite goes on after an error in such a column, and makes all of that table's generated
    /// columns NULL.
    pub(super) fn may_have_misread_a_table(&self) -> Result<bool> {
        if !self.is_attached() {
            return Ok(false);
        }
        let has_generated_column = |sql: &str| CreateTable::parse(sql).has_generated_column();
        let rows = self.schema_rows("WHERE sql LIKE '%as%(%'")?;
        Ok(rows
            .iter()
            .any(|row| row.root_page > 0 && row.sql.as_deref().is_some_and(has_generated_column)))
    }

    /// Rewrites the stored schema to one that SQLite can understand. Call `skip_unknown_syntax` on
    /// the connection first.
    pub(super) fn build_stand_in_schema(&self) -> Result<StandInSchema> {
        let pragma = |name: &str| self.query_number_as_server(&format!("PRAGMA {name}"));
        let mut schema = StandInSchema {
            rows: Vec::new(),
            foreign_collations: HashMap::new(),
            encoded_columns: HashSet::new(),
            cookie: pragma("schema_version")?,
            encoding: self
                .query_as_server("PRAGMA encoding", |row| row.get::<_, String>(0))?
                .concat(),
            page_size: pragma("page_size")?,
            page_count: pragma("page_count")?,
        };
        let rows = self.schema_rows("")?;
        let mut indexes_by_table: HashMap<String, Vec<&SchemaRow>> = HashMap::new();
        for index in rows.iter().filter(|row| row.kind == "index") {
            indexes_by_table.entry(index.table.to_ascii_lowercase()).or_default().push(index);
        }
        for row in &rows {
            let name = row.name.to_ascii_lowercase();
            let indexes = indexes_by_table.remove(&name).unwrap_or_default();
            match row.kind.as_str() {
                // SQLite reads the statistics tables while it parses a schema, and would look for
                // their rows among the pages of the stand-in.
                "table" if name.starts_with("sqlite_stat") => {}
                "table" if row.root_page > 0 => {
                    self.add_table_with_indexes(
                        &without_refused_expressions(row)?,
                        &indexes,
                        &mut schema,
                    )?;
                }
                "table" | "view" if is_valid_create_syntax(row.sql.as_deref()) => {
                    schema.rows.push(row.clone())
                }
                "table" | "view" => schema.rows.push(unreadable_placeholder(row)),
                // An index is added with its table, and a trigger never fires on a reader.
                _ => {}
            }
        }
        Ok(schema)
    }

    /// Whether a view or a trigger says `main.`, which SQLite refuses in an attached database.
    pub(super) fn schema_has_main_qualifier(&self) -> Result<bool> {
        let rows = self.schema_rows("WHERE type IN ('view', 'trigger') AND sql LIKE '%main%'")?;
        Ok(rows.iter().filter_map(|row| row.sql.as_deref()).any(create::has_main_qualifier))
    }

    /// The rows of the real database's `sqlite_schema` that `where_clause` selects. An empty clause
    /// selects all of them.
    fn schema_rows(&self, where_clause: &str) -> Result<Vec<SchemaRow>> {
        let sql = format!(
            "SELECT lower(type), name, tbl_name, rootpage, sql FROM {}.sqlite_schema {where_clause}",
            self.schema_name
        );
        self.query_as_server(&sql, |row| {
            Ok(SchemaRow {
                kind: lossy_text(row, 0).unwrap_or_default(),
                name: lossy_text(row, 1).unwrap_or_default(),
                table: lossy_text(row, 2).unwrap_or_default(),
                root_page: row.get(3).unwrap_or(0),
                sql: lossy_text(row, 4),
            })
        })
    }

    /// Whether SQLite could compute and sort an index's terms itself. If not, the index's b-tree
    /// may be in another order, or be empty, as that of a libSQL vector index is.
    fn understands_index(&self, index: &SchemaRow) -> bool {
        let sql = index.sql.as_deref().unwrap_or_default();
        if !is_valid_create_syntax(Some(sql))
            || names_foreign_collation(index)
            || calls_an_added_function(sql)
        {
            return false;
        }
        let CreateIndex { terms, condition } = CreateIndex::parse(sql);
        let terms: Vec<&str> = terms.iter().map(ListItem::text).collect();
        let table = format!("{}.{}", self.schema_name, quote_name(&index.table));
        let sorting_query =
            format!("SELECT 1 FROM {table} NOT INDEXED {condition}\nORDER BY {}", terms.join(", "));
        // Whatever followed a `;` would be compiled too, with the server's rights.
        if sorting_query.contains(';') {
            return false;
        }
        self.compile(SqlAuthor::Server, &sorting_query).is_ok()
    }

    /// Adds an ordinary table to a stand-in schema, with those of its indexes that SQLite can use.
    fn add_table_with_indexes(
        &self,
        table: &SchemaRow,
        indexes: &[&SchemaRow],
        schema: &mut StandInSchema,
    ) -> Result<()> {
        // Both tests are needed: SQLite keeps a table whose statement fails only after its columns.
        if !self.has_table(&table.name) || !is_valid_create_syntax(table.sql.as_deref()) {
            add_table_with_foreign_syntax(table, indexes, schema);
            return Ok(());
        }
        if names_foreign_collation(table) {
            let other_indexes = self.add_table_with_built_in_collations(table, indexes, schema)?;
            if other_indexes == OtherIndexes::Unusable {
                return Ok(());
            }
        } else {
            schema.rows.push(table.clone());
            add_indexes_of_constraints(indexes, schema);
        }
        for &index in indexes {
            if index.sql.is_some() && self.understands_index(index) {
                schema.rows.push(index.clone());
            }
        }
        Ok(())
    }
}

/// Adds a table whose statement SQLite cannot parse to a stand-in schema: without a fork's options
/// if that is enough, and otherwise as an unreadable table. Its `CREATE INDEX` statements cannot be
/// tested without the table, so they are left out.
fn add_table_with_foreign_syntax(
    table: &SchemaRow,
    indexes: &[&SchemaRow],
    schema: &mut StandInSchema,
) {
    for column in encoded_columns(table) {
        schema.encoded_columns.insert((table.name.to_ascii_lowercase(), column));
    }
    match without_unknown_options(table) {
        Some(sql) if !names_foreign_collation(table) => {
            schema.rows.push(SchemaRow { sql: Some(sql), ..table.clone() });
            add_indexes_of_constraints(indexes, schema);
        }
        _ => schema.rows.push(unreadable_placeholder(table)),
    }
}

/// Adds to a stand-in schema the indexes that a table's `PRIMARY KEY` and `UNIQUE` constraints
/// made, which are those without a statement.
fn add_indexes_of_constraints(indexes: &[&SchemaRow], schema: &mut StandInSchema) {
    for &index in indexes {
        if index.sql.is_none() {
            schema.rows.push(index.clone());
        }
    }
}
