//! Schemas with things that only the database's own program has: a collation, a function, or the
//! syntax of a fork of SQLite. Each costs only the object that needs it.

use std::collections::{HashMap, HashSet};

use shop_sql_messages::replies::ForeignKey;
use shop_sql_syntax::{
    create::{self, Index, Item, Table},
    names::quote,
    token::tokens,
};

use super::{
    fork_types::encoded_columns,
    generated::without_refused_expressions,
    statements::{
        calls_a_namesake, names_foreign_collation, parses, stand_in_for, without_unknown_options,
    },
    structure::{IndexOrigin, StoredIndex, is_built_in, primary_key},
};
use crate::{
    connection::{
        Author, Connection, SchemaRow, StandInSchema, UNKNOWN_ORDER, text, unreadable_table,
    },
    error::{FOREIGN_SYNTAX, Result},
};

impl Connection {
    /// Whether the schema that this connection has parsed is safe and whole.
    pub fn understands_its_schema(&self) -> Result<bool> {
        // Only on such a connection can a table have been left out in silence.
        let may_lack_tables = if self.is_attached() { "type = 'table' OR" } else { "" };
        let unusual = format!(
            "WHERE {may_lack_tables} type IN ('table', 'index') AND (sql LIKE '%collate%' OR type = 'index' AND (sql LIKE '%(%(%' OR sql LIKE '%regexp%'))"
        );
        Ok(self.schema_rows(&unusual)?.iter().all(|row| match row.kind.as_str() {
            "index" => self.understands_index(row),
            _ => (row.root_page == 0 || self.has_table(&row.name)) && !names_foreign_collation(row),
        }))
    }

    /// An attached connection goes on after an error in a generated column, and makes all of its table's NULL.
    pub fn may_have_misread_a_table(&self) -> Result<bool> {
        let rows = if self.is_attached() {
            self.schema_rows("WHERE sql LIKE '%as%(%'")?
        } else {
            Vec::new()
        };
        let has_generated_column = |sql: &str| Table::of(sql).has_generated_column();
        Ok(rows
            .iter()
            .any(|row| row.root_page > 0 && row.sql.as_deref().is_some_and(has_generated_column)))
    }

    /// The schema as far as it can be understood. Call on a connection that skips unknown syntax.
    pub fn understood_schema(&self) -> Result<StandInSchema> {
        let pragma = |name: &str| self.own_number(&format!("PRAGMA {name}"));
        let mut schema = StandInSchema {
            rows: Vec::new(),
            foreign_collations: HashMap::new(),
            encoded_columns: HashSet::new(),
            cookie: pragma("schema_version")?,
            encoding: self.own_rows("PRAGMA encoding", |row| row.get::<_, String>(0))?.concat(),
            page_size: pragma("page_size")?,
            page_count: pragma("page_count")?,
        };
        let rows = self.schema_rows("")?;
        let mut indexes: HashMap<String, Vec<&SchemaRow>> = HashMap::new();
        for index in rows.iter().filter(|row| row.kind == "index") {
            indexes.entry(index.table.to_ascii_lowercase()).or_default().push(index);
        }
        for row in &rows {
            let own_indexes = indexes.remove(&row.name.to_ascii_lowercase()).unwrap_or_default();
            match row.kind.as_str() {
                // SQLite would look for their rows among the stand-in's pages.
                "table" if row.name.to_ascii_lowercase().starts_with("sqlite_stat") => {}
                "table" if row.root_page > 0 => {
                    self.add_table(&without_refused_expressions(row)?, &own_indexes, &mut schema)?;
                }
                "table" | "view" if parses(row.sql.as_deref()) => schema.rows.push(row.clone()),
                "table" | "view" => schema.rows.push(unreadable(row)),
                // A trigger never fires here.
                _ => {}
            }
        }
        Ok(schema)
    }

    /// Whether a view or a trigger says `main.`, which SQLite refuses in an attached database.
    pub fn names_itself_main(&self) -> Result<bool> {
        let rows = self.schema_rows("WHERE type IN ('view', 'trigger') AND sql LIKE '%main%'")?;
        Ok(rows.iter().filter_map(|row| row.sql.as_deref()).any(create::has_main_qualifier))
    }

    fn schema_rows(&self, condition: &str) -> Result<Vec<SchemaRow>> {
        let sql = format!(
            "SELECT lower(type), name, tbl_name, rootpage, sql FROM {}.sqlite_schema {condition}",
            self.schema
        );
        self.own_rows(&sql, |row| {
            let [kind, name, table] = [0, 1, 2].map(|column| text(row, column).unwrap_or_default());
            Ok(SchemaRow {
                kind,
                name,
                table,
                root_page: row.get(3).unwrap_or(0),
                sql: text(row, 4),
            })
        })
    }

    /// Whether SQLite could compute and sort the index's terms itself. If not, its b-tree may be in
    /// another order, or empty, as that of a libSQL vector index is.
    fn understands_index(&self, index: &SchemaRow) -> bool {
        let sql = index.sql.as_deref().unwrap_or_default();
        let Index { terms, condition } = Index::of(sql);
        let terms: Vec<&str> = terms.iter().map(Item::text).collect();
        let table = format!("{}.{}", self.schema, quote(&index.table));
        let sorted =
            format!("SELECT 1 FROM {table} NOT INDEXED {condition}\nORDER BY {}", terms.join(", "));
        parses(Some(sql))
            && !names_foreign_collation(index)
            && !calls_a_namesake(sql)
            && !sorted.contains(';')
            && self.compile(Author::Server, &sorted).is_ok()
    }

    fn add_table(
        &self,
        table: &SchemaRow,
        indexes: &[&SchemaRow],
        schema: &mut StandInSchema,
    ) -> Result<()> {
        let by_constraints =
            indexes.iter().filter(|index| index.sql.is_none()).map(|&index| index.clone());
        // SQLite keeps a table whose statement fails only after its columns.
        if !self.has_table(&table.name) || !parses(table.sql.as_deref()) {
            // Its other indexes cannot be tried, so they go.
            let plain = without_unknown_options(table).filter(|_| !names_foreign_collation(table));
            let places = encoded_columns(table)
                .into_iter()
                .map(|column| (table.name.to_ascii_lowercase(), column));
            schema.encoded_columns.extend(places);
            match plain {
                Some(sql) => schema.rows.extend(
                    [SchemaRow { sql: Some(sql), ..table.clone() }]
                        .into_iter()
                        .chain(by_constraints),
                ),
                None => schema.rows.push(unreadable(table)),
            }
            return Ok(());
        }
        if !names_foreign_collation(table) {
            schema.rows.extend([table.clone()].into_iter().chain(by_constraints));
        } else if !self.add_with_stand_in_collations(table, indexes, schema)? {
            return Ok(());
        }
        let understood =
            indexes.iter().filter(|index| index.sql.is_some() && self.understands_index(index));
        schema.rows.extend(understood.map(|&index| index.clone()));
        Ok(())
    }

    /// Writes the table's statement anew. Returns whether SQLite can get from an index to a row of it.
    fn add_with_stand_in_collations(
        &self,
        table: &SchemaRow,
        rows: &[&SchemaRow],
        schema: &mut StandInSchema,
    ) -> Result<bool> {
        let statement = Table::of(table.sql.as_deref().unwrap_or_default());
        let columns = self.stored_columns(&table.name)?;
        let indexes = self.stored_indexes(&table.name)?;
        let primary = indexes.iter().find(|index| index.origin == IndexOrigin::PrimaryKey);
        if statement.has_option("WITHOUT") && primary.is_some_and(repeats_a_column_in_unknown_order)
        {
            schema.rows.push(unreadable(table));
            return Ok(false);
        }
        let has_single_key = primary_key(&columns).len() == 1;
        let mut parts = Vec::new();
        for (column, definition) in columns.iter().zip(&statement.columns) {
            let mut collation = self
                .declared_collation(&table.name, &column.name)
                .unwrap_or_else(|| "BINARY".into());
            if !is_built_in(&collation) {
                let place = (table.name.to_ascii_lowercase(), column.name.to_ascii_lowercase());
                let stand_in = stand_in_for(&collation).into();
                schema
                    .foreign_collations
                    .insert(place, std::mem::replace(&mut collation, stand_in));
            }
            let mut part = quote(&column.name);
            // Even without a rowid, SQLite would then ignore the key's own COLLATE.
            let would_become_rowid = has_single_key && column.is_integer_key_beside_rowid();
            let declared = if would_become_rowid { "INT" } else { &column.declared_type };
            if !declared.is_empty() {
                part += &format!(" {}", quote(declared));
            }
            part += &format!(" COLLATE {collation}");
            part += if column.is_rowid {
                " PRIMARY KEY"
            } else if column.not_null {
                " NOT NULL"
            } else {
                ""
            };
            match column.default.as_deref() {
                Some(word) if tokens(word).count() == 1 => part += &format!(" DEFAULT {word}\n"),
                Some(expression) => part += &format!(" DEFAULT ({expression}\n)"),
                None => {}
            }
            if column.generated
                && let Some(generated) = definition.generated()
            {
                part += &format!(" AS {}", generated.expression);
                part += if generated.is_stored { " STORED" } else { "" };
            }
            parts.push(part);
        }
        parts.extend(primary.map(|index| format!("PRIMARY KEY ({})", key_terms(index))));
        parts.extend(self.foreign_key_clauses(&table.name)?);
        let options = statement.options;
        let created =
            format!("CREATE TABLE {} ({}) {options}", quote(&table.name), parts.join(", "));
        schema.rows.push(SchemaRow { sql: Some(created), ..table.clone() });

        let row_of = |index: &StoredIndex| {
            rows.iter().find(|row| row.name == index.name).map(|&row| row.clone())
        };
        // A table without a rowid is its primary key's b-tree, and has no row for it.
        let own_row = primary.and_then(row_of);
        let is_reachable = own_row.is_some() || primary.is_none_or(is_in_known_order);
        schema.rows.extend(
            own_row
                .map(|row| SchemaRow { name: format!("sqlite_autoindex_{}_1", table.name), ..row }),
        );
        for index in indexes
            .iter()
            .filter(|index| index.origin == IndexOrigin::UniqueConstraint && is_reachable)
        {
            let name = format!("{}_unique", index.name);
            let sql = format!(
                "CREATE UNIQUE INDEX {} ON {} ({})",
                quote(&name),
                quote(&table.name),
                key_terms(index)
            );
            schema.rows.extend(row_of(index).map(|row| SchemaRow { name, sql: Some(sql), ..row }));
        }
        Ok(is_reachable)
    }

    fn foreign_key_clauses(&self, table: &str) -> Result<Vec<String>> {
        let clause = |key: &Vec<ForeignKey>| {
            let columns: Vec<String> = key.iter().map(|part| quote(&part.column)).collect();
            let referenced: Vec<String> = key
                .iter()
                .filter_map(|part| part.references_column.as_deref().map(quote))
                .collect();
            let referenced = if referenced.is_empty() {
                String::new()
            } else {
                format!("({})", referenced.join(", "))
            };
            let (parent, update, delete) =
                (quote(&key[0].references_table), &key[0].on_update, &key[0].on_delete);
            format!(
                "FOREIGN KEY ({}) REFERENCES {parent} {referenced} ON UPDATE {update} ON DELETE {delete}",
                columns.join(", ")
            )
        };
        Ok(self.declared_foreign_keys(table)?.iter().map(clause).collect())
    }
}

fn is_in_known_order(index: &StoredIndex) -> bool {
    index.columns.iter().all(|column| is_built_in(&column.collation))
}

/// SQLite would merge the two terms, and read each later column from its neighbour's place.
fn repeats_a_column_in_unknown_order(key: &StoredIndex) -> bool {
    let mut seen = HashSet::new();
    key.columns.iter().any(|column| !is_built_in(&column.collation) && !seen.insert(&column.name))
}

fn key_terms(index: &StoredIndex) -> String {
    let terms = index.columns.iter().map(|column| {
        let collation =
            if is_built_in(&column.collation) { &column.collation } else { UNKNOWN_ORDER };
        let direction = if column.descending { "DESC" } else { "" };
        format!(
            "{} COLLATE {collation} {direction}",
            quote(column.name.as_deref().unwrap_or_default())
        )
    });
    terms.collect::<Vec<_>>().join(", ")
}

pub(super) fn unreadable(row: &SchemaRow) -> SchemaRow {
    let cause = format!("{} is defined in a {FOREIGN_SYNTAX}", row.name);
    let sql = unreadable_table(&row.name, Some(&cause));
    SchemaRow {
        kind: "table".into(),
        table: row.name.clone(),
        root_page: 0,
        sql: Some(sql),
        name: row.name.clone(),
    }
}
