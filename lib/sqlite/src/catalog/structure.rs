//! Reads a table's columns, keys and indexes, as the file stores them.

use std::collections::HashMap;

use rusqlite::Row;
use serde::{Deserialize, Serialize};
use shop_sql_messages::replies::SchemaForeignKey;
use shop_sql_syntax::{
    RelationSchema,
    names::{ROWID_NAMES, quote_name},
};

use super::objects::{Catalog, ObjectKind, SchemaObject};
use crate::{
    connection::{GuardedConnection, lossy_text},
    error::{Result, catch_sql_error},
};

/// A column of a table or a view, with its type and constraints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableColumn {
    /// The column's name.
    pub name: String,
    /// The column's type as its table declares it. The text is empty if no type is declared.
    pub declared_type: String,
    /// Whether the column can never be NULL.
    pub not_null: bool,
    /// The SQL of the column's default value, if it declares one.
    pub default: Option<String>,
    /// The column's position in the primary key, counted from 1. The value is 0 if the column is
    /// not in that key.
    pub key_position: u32,
    /// Whether the column is the table's rowid under another name, as an `INTEGER PRIMARY KEY` is.
    pub is_rowid: bool,
    /// Whether this is a generated column, stored or not.
    pub generated: bool,
    /// Whether a policy replaces the column's values. This crate knows no policy, and always gives
    /// `false`.
    pub masked: bool,
    /// The collation that the column declares, if only the database's own program has that
    /// collation.
    pub foreign_collation: Option<String>,
    /// Whether the column has a type from a fork of SQLite, whose stored values may differ from
    /// those that the fork shows.
    pub may_be_encoded: bool,
}

/// An index of a table, as SQLite has parsed it from the schema.
#[derive(Clone, Debug)]
pub struct StoredIndex {
    /// The index's name.
    pub name: String,
    /// Whether a constraint or a `CREATE INDEX` statement made the index.
    pub origin: IndexOrigin,
    /// Whether the index forbids two rows with the same key.
    pub unique: bool,
    /// Whether the index has a `WHERE` clause, so that it holds only some of the rows.
    pub partial: bool,
    /// The columns and expressions that the index is sorted by, in order.
    pub columns: Vec<IndexColumn>,
}

/// What made an index: a constraint of its table, or a statement of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexOrigin {
    /// The table's `PRIMARY KEY` made the index.
    PrimaryKey,
    /// A `UNIQUE` constraint of the table made the index.
    UniqueConstraint,
    /// A `CREATE INDEX` statement made the index.
    CreateIndex,
}

/// One column or expression that an index is sorted by.
#[derive(Clone, Debug)]
pub struct IndexColumn {
    /// The indexed column's name, or `None` if an expression is indexed.
    pub name: Option<String>,
    /// Whether the index sorts this column in descending order.
    pub descending: bool,
    /// The name of the collation by which the index sorts this column.
    pub collation: String,
}

/// A column's affinity: the type that SQLite converts a value to before it compares the value with
/// the column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Affinity {
    /// Text that looks like a number is converted to one. This covers SQLite's `INTEGER`, `REAL`
    /// and `NUMERIC` affinities.
    Numeric,
    /// Numbers are converted to text.
    Text,
    /// No value is converted. SQLite calls this the `BLOB` affinity.
    None,
}

impl Affinity {
    /// The affinity of a column with this declared type. The tests are SQLite's own, in SQLite's
    /// order.
    pub fn from_declared_type(declared_type: &str) -> Self {
        let declared = declared_type.to_ascii_uppercase();
        if declared.contains("INT") {
            Self::Numeric
        } else if ["CHAR", "CLOB", "TEXT"].iter().any(|part| declared.contains(part)) {
            Self::Text
        } else if declared.contains("BLOB") || declared.is_empty() {
            Self::None
        } else {
            Self::Numeric
        }
    }
}

/// Whether a column of this declared type has `REAL` affinity, so that it gives a stored integer as
/// a real number.
pub fn has_real_affinity(declared_type: &str) -> bool {
    let declared = declared_type.to_ascii_uppercase();
    Affinity::from_declared_type(&declared) == Affinity::Numeric
        && !declared.contains("INT")
        && ["REAL", "FLOA", "DOUB"].iter().any(|part| declared.contains(part))
}

/// Whether SQLite itself has the collation with this name.
pub fn is_built_in_collation(collation: &str) -> bool {
    ["BINARY", "NOCASE", "RTRIM"].iter().any(|known| known.eq_ignore_ascii_case(collation))
}

/// A name by which SQL can read the rowid of a table with these columns. There is none if no column
/// is the rowid, and other columns have taken all three of SQLite's names for it.
pub fn rowid_name(columns: &[TableColumn]) -> Option<&str> {
    let alias = columns.iter().find(|column| column.is_rowid).map(|column| column.name.as_str());
    let is_free =
        |name: &&str| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    alias.or_else(|| ROWID_NAMES.into_iter().find(is_free))
}

impl TableColumn {
    /// Whether the column is an `INTEGER` in the primary key and yet not the rowid, as with
    /// `INTEGER PRIMARY KEY DESC`. If such a key were rewritten as a constraint of the table, the
    /// column would become the rowid.
    pub fn is_integer_key_beside_rowid(&self) -> bool {
        self.key_position > 0
            && !self.is_rowid
            && self.declared_type.eq_ignore_ascii_case("INTEGER")
    }
}

/// The names of the primary key's columns, in the key's order.
pub fn primary_key(columns: &[TableColumn]) -> Vec<String> {
    let mut key: Vec<&TableColumn> =
        columns.iter().filter(|column| column.key_position > 0).collect();
    key.sort_by_key(|column| column.key_position);
    key.into_iter().map(|column| column.name.clone()).collect()
}

/// The value in `table_xinfo`'s column `hidden` for a virtual table's hidden column, which `*`
/// leaves out. An ordinary column has 0 there, and a generated column has 2 or 3.
const HIDDEN_COLUMN_FLAG: u8 = 1;

/// Reads a text column of a row. Any other value gives an empty string.
fn text_or_empty(row: &Row, column: usize) -> String {
    lossy_text(row, column).unwrap_or_default()
}

/// What made the index that a row of `PRAGMA index_list` describes.
fn index_origin(row: &Row) -> IndexOrigin {
    match text_or_empty(row, 3).as_str() {
        "pk" => IndexOrigin::PrimaryKey,
        "u" => IndexOrigin::UniqueConstraint,
        _ => IndexOrigin::CreateIndex,
    }
}

/// One row of `PRAGMA foreign_key_list`, which describes one column of one foreign key.
struct ForeignKeyListRow {
    /// The number of the foreign key among those of its table.
    key_id: i64,
    /// The column's position in the foreign key, counted from 0.
    position_in_key: u32,
    /// The column, and the parent's column that it refers to.
    column: SchemaForeignKey,
}

impl GuardedConnection {
    /// Runs a pragma that describes the real table or index `name`, and converts each row with
    /// `read`.
    fn describing_pragma<T>(
        &self,
        pragma: &str,
        name: &str,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.query_as_server(
            &format!("PRAGMA {}.{pragma}({})", self.schema_name, quote_name(name)),
            read,
        )
    }

    /// The columns that `SELECT *` gives from a real table or view, with the rowid's alias marked.
    pub fn stored_columns(&self, table: &str) -> Result<Vec<TableColumn>> {
        let mut columns = self.columns_in_schema(self.schema_name, table)?;
        let mut key_columns: Vec<&mut TableColumn> =
            columns.iter_mut().filter(|column| column.key_position > 0).collect();
        if let [key] = &mut key_columns[..] {
            let origins =
                self.describing_pragma("index_list", table, |row| Ok(index_origin(row)))?;
            // A primary key without an index of its own is the rowid, which is never NULL.
            if !origins.contains(&IndexOrigin::PrimaryKey) {
                key.is_rowid = true;
                key.not_null = true;
            }
        }
        Ok(columns)
    }

    /// The columns that `SELECT *` gives from a table or view in any of the connection's schemas.
    /// No column is marked as the rowid.
    pub fn columns_in_schema(&self, schema: &str, table: &str) -> Result<Vec<TableColumn>> {
        let columns = self.query_as_server(
            &format!("PRAGMA {schema}.table_xinfo({})", quote_name(table)),
            |row| {
                let hidden_flag: u8 = row.get(6)?;
                let column = TableColumn {
                    name: text_or_empty(row, 1),
                    declared_type: text_or_empty(row, 2),
                    not_null: row.get(3)?,
                    default: lossy_text(row, 4),
                    key_position: row.get(5)?,
                    is_rowid: false,
                    generated: hidden_flag > HIDDEN_COLUMN_FLAG,
                    masked: false,
                    foreign_collation: self.foreign_collation(table, &text_or_empty(row, 1)),
                    may_be_encoded: self.may_be_encoded(table, &text_or_empty(row, 1)),
                };
                Ok((hidden_flag != HIDDEN_COLUMN_FLAG).then_some(column))
            },
        )?;
        Ok(columns.into_iter().flatten().collect())
    }

    /// The column names that SQL can use on a real table, view or table-valued function, for the
    /// resolver. Returns `None` if there is no such object or SQLite cannot read it.
    pub fn relation_schema(&self, table: &str) -> Option<RelationSchema> {
        let read_column = |row: &Row| Ok((text_or_empty(row, 1), row.get::<_, u8>(6)?));
        let all = self.describing_pragma("table_xinfo", table, read_column).ok()?;
        if all.is_empty() {
            return None;
        }
        let mut columns = Vec::new();
        let mut implicit = Vec::new();
        for (name, hidden_flag) in all {
            if hidden_flag == HIDDEN_COLUMN_FLAG {
                implicit.push(name);
            } else {
                columns.push(name);
            }
        }
        let has_rowid = self.declared_collation(table, "rowid").is_some();
        if has_rowid {
            implicit.extend(ROWID_NAMES.map(String::from));
        }
        Some(RelationSchema {
            columns: columns.into(),
            implicit_columns: implicit,
            view_query: None,
        })
    }

    /// A table's foreign keys as they are written, in the order of their declaration. Each key has
    /// an entry for each of its columns.
    pub(super) fn declared_foreign_keys(&self, table: &str) -> Result<Vec<Vec<SchemaForeignKey>>> {
        let mut rows = self.describing_pragma("foreign_key_list", table, |row| {
            let column = SchemaForeignKey {
                references_table: text_or_empty(row, 2),
                column: text_or_empty(row, 3),
                references_column: lossy_text(row, 4),
                on_update: text_or_empty(row, 5),
                on_delete: text_or_empty(row, 6),
                key: None,
            };
            Ok(ForeignKeyListRow { key_id: row.get(0)?, position_in_key: row.get(1)?, column })
        })?;
        // SQLite numbers a table's foreign keys from the last to the first.
        rows.sort_by_key(|row| (-row.key_id, row.position_in_key));
        let keys = rows.chunk_by(|one, next| one.key_id == next.key_id);
        Ok(keys.map(|key| key.iter().map(|row| row.column.clone()).collect()).collect())
    }

    /// A table's foreign keys, each with an entry for each of its columns. The parent table is
    /// spelt as the catalog spells it. A key that names no parent columns gets those of the
    /// parent's primary key.
    pub fn stored_foreign_keys(
        &self,
        table: &SchemaObject,
        catalog: &Catalog,
    ) -> Result<Vec<Vec<SchemaForeignKey>>> {
        let mut keys = self.declared_foreign_keys(&table.name)?;
        for (position, part) in keys.iter_mut().flat_map(|key| key.iter_mut().enumerate()) {
            let Some(parent) = catalog.find(&part.references_table) else { continue };
            part.references_table.clone_from(&parent.name);
            if part.references_column.is_none() && parent.kind == ObjectKind::Table {
                let columns =
                    catch_sql_error(self.stored_columns(&parent.name))?.unwrap_or_default();
                part.references_column = primary_key(&columns).into_iter().nth(position);
            }
        }
        Ok(keys)
    }

    /// Finds the collation of a view's column by testing which texts the column takes for equal,
    /// since SQLite reports it in no other way. `source` is the SQL that names the view.
    pub fn probed_collation(&self, source: &str, column: &str) -> Result<String> {
        // Of these five texts, `NOCASE` tells four apart, `RTRIM` three, and `BINARY` all.
        let values = ["'a'", "'A'", "'b'", "'b '", "'b  '"].join(" UNION SELECT ");
        let column = quote_name(column);
        let sql = format!(
            "SELECT count(*) FROM (SELECT {column} FROM {source} WHERE 0 UNION SELECT {values})"
        );
        let collation = match catch_sql_error(self.query_number_as_server(&sql))? {
            Ok(4) => "NOCASE",
            Ok(3) => "RTRIM",
            _ => "BINARY",
        };
        Ok(collation.into())
    }

    /// How many rows each table had when `ANALYZE` last ran, by the table's name in lower case.
    pub fn row_counts_from_analyze(&self) -> Result<HashMap<String, f64>> {
        let sql = format!(
            "SELECT lower(tbl), max(CAST(stat AS REAL)) FROM {}.sqlite_stat1 GROUP BY 1",
            self.schema_name
        );
        let rows = self
            .query_as_server(&sql, |row| Ok((text_or_empty(row, 0), row.get(1).unwrap_or(0.0))));
        Ok(catch_sql_error(rows)?.unwrap_or_default().into_iter().collect())
    }

    /// The indexes of a real table with their columns, sorted by name.
    pub fn stored_indexes(&self, table: &str) -> Result<Vec<StoredIndex>> {
        let mut indexes = self.describing_pragma("index_list", table, |row| {
            Ok(StoredIndex {
                name: text_or_empty(row, 1),
                origin: index_origin(row),
                unique: row.get(2)?,
                partial: row.get(4)?,
                columns: Vec::new(),
            })
        })?;
        for index in &mut indexes {
            let columns = self.describing_pragma("index_xinfo", &index.name, |row| {
                let column = IndexColumn {
                    name: lossy_text(row, 2),
                    descending: row.get(3)?,
                    collation: text_or_empty(row, 4),
                };
                // The pragma also lists the table's own key, which every index ends in.
                let is_declared_in_index: bool = row.get(5)?;
                Ok(is_declared_in_index.then_some(column))
            })?;
            index.columns = columns.into_iter().flatten().collect();
        }
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(indexes)
    }
}
