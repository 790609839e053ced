//! A table's columns, keys and indexes, as they are stored.

use std::collections::HashMap;

use rusqlite::Row;
use serde::{Deserialize, Serialize};
use shop_sql_messages::replies::ForeignKey;
use shop_sql_syntax::{
    Relation,
    names::{ROWID_NAMES, quote},
};

use super::objects::{Catalog, Kind, Object};
use crate::{
    connection::{Connection, text},
    error::{Result, or_sql_error},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub declared_type: String,
    pub not_null: bool,
    pub default: Option<String>,
    /// From 1; 0 if the column is not in the primary key.
    pub key_position: u32,
    /// It is the table's rowid under another name.
    pub is_rowid: bool,
    pub generated: bool,
    pub masked: bool,
    /// The collation that it declares, if only the database's own program has that.
    pub foreign_collation: Option<String>,
    /// Its type is a fork's, which may show other values than are stored.
    pub may_be_encoded: bool,
}

#[derive(Clone, Debug)]
pub struct StoredIndex {
    pub name: String,
    pub origin: IndexOrigin,
    pub unique: bool,
    pub partial: bool,
    pub columns: Vec<IndexColumn>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexOrigin {
    PrimaryKey,
    UniqueConstraint,
    CreateIndex,
}

#[derive(Clone, Debug)]
pub struct IndexColumn {
    /// None for an expression.
    pub name: Option<String>,
    pub descending: bool,
    pub collation: String,
}

/// What SQLite converts a value to, before it compares it with a column's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Affinity {
    Numeric,
    Text,
    None,
}

impl Affinity {
    /// By SQLite's own rules, in their order.
    pub fn of(declared_type: &str) -> Self {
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

/// Whether a column of this type gives a stored integer as a real number.
pub fn has_real_affinity(declared_type: &str) -> bool {
    let declared = declared_type.to_ascii_uppercase();
    Affinity::of(&declared) == Affinity::Numeric
        && !declared.contains("INT")
        && ["REAL", "FLOA", "DOUB"].iter().any(|part| declared.contains(part))
}

pub fn is_built_in(collation: &str) -> bool {
    ["BINARY", "NOCASE", "RTRIM"].iter().any(|known| known.eq_ignore_ascii_case(collation))
}

/// A name for a table's rowid. A column can take any of SQLite's three, or all.
pub fn rowid_name(columns: &[Column]) -> Option<&str> {
    let alias = columns.iter().find(|column| column.is_rowid).map(|column| column.name.as_str());
    let is_free =
        |name: &&str| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    alias.or_else(|| ROWID_NAMES.into_iter().find(is_free))
}

impl Column {
    /// `INTEGER PRIMARY KEY DESC` is no rowid, and with the key as a constraint of the table it would become one.
    pub fn is_integer_key_beside_rowid(&self) -> bool {
        self.key_position > 0
            && !self.is_rowid
            && self.declared_type.eq_ignore_ascii_case("INTEGER")
    }
}

/// The names of the primary key's columns, in the key's order.
pub fn primary_key(columns: &[Column]) -> Vec<String> {
    let mut key: Vec<&Column> = columns.iter().filter(|column| column.key_position > 0).collect();
    key.sort_by_key(|column| column.key_position);
    key.into_iter().map(|column| column.name.clone()).collect()
}

fn string(row: &Row, column: usize) -> String {
    text(row, column).unwrap_or_default()
}

impl Connection {
    fn pragma<T>(
        &self,
        pragma: &str,
        name: &str,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.own_rows(&format!("PRAGMA {}.{pragma}({})", self.schema, quote(name)), read)
    }

    /// The columns of `SELECT *` from a table or view of the file.
    pub fn stored_columns(&self, table: &str) -> Result<Vec<Column>> {
        let mut columns = self.columns_in(self.schema, table)?;
        if let [key] =
            &mut columns.iter_mut().filter(|column| column.key_position > 0).collect::<Vec<_>>()[..]
        {
            // A key without an index of its own is the rowid, which is never NULL.
            key.is_rowid = !self
                .pragma("index_list", table, |row| Ok(string(row, 3) == "pk"))?
                .contains(&true);
            key.not_null |= key.is_rowid;
        }
        Ok(columns)
    }

    pub fn columns_in(&self, schema: &str, table: &str) -> Result<Vec<Column>> {
        let columns =
            self.own_rows(&format!("PRAGMA {schema}.table_xinfo({})", quote(table)), |row| {
                // 1 marks a virtual table's own argument columns; 2 and 3 mark generated ones.
                let hidden: u8 = row.get(6)?;
                let column = Column {
                    name: string(row, 1),
                    declared_type: string(row, 2),
                    not_null: row.get(3)?,
                    default: text(row, 4),
                    key_position: row.get(5)?,
                    is_rowid: false,
                    generated: hidden > 1,
                    masked: false,
                    foreign_collation: self.foreign_collation(table, &string(row, 1)),
                    may_be_encoded: self.may_be_encoded(table, &string(row, 1)),
                };
                Ok((hidden != 1).then_some(column))
            })?;
        Ok(columns.into_iter().flatten().collect())
    }

    /// The names that SQL can use on a table, a view or a table-valued function of the file.
    pub fn relation(&self, table: &str) -> Option<Relation> {
        let all = self
            .pragma("table_xinfo", table, |row| Ok((string(row, 1), row.get::<_, u8>(6)? == 1)))
            .ok()?;
        let names = |wanted: bool| {
            all.iter()
                .filter(move |(_, is_hidden)| *is_hidden == wanted)
                .map(|(name, _)| name.clone())
        };
        let rowid = ROWID_NAMES
            .into_iter()
            .filter(|_| self.declared_collation(table, "rowid").is_some())
            .map(String::from);
        (!all.is_empty()).then(|| Relation {
            columns: names(false).collect(),
            implicit: names(true).chain(rowid).collect(),
            definition: None,
        })
    }

    /// Each key with an entry for each of its columns, in the order of declaration.
    pub(super) fn declared_foreign_keys(&self, table: &str) -> Result<Vec<Vec<ForeignKey>>> {
        let mut parts = self.pragma("foreign_key_list", table, |row| {
            let part = ForeignKey {
                references_table: string(row, 2),
                column: string(row, 3),
                references_column: text(row, 4),
                on_update: string(row, 5),
                on_delete: string(row, 6),
                key: None,
            };
            Ok((row.get::<_, i64>(0)?, row.get::<_, u32>(1)?, part))
        })?;
        parts.sort_by_key(|&(id, position, _)| (-id, position));
        let keys = parts.chunk_by(|(one, ..), (next, ..)| one == next);
        Ok(keys.map(|key| key.iter().map(|(.., part)| part.clone()).collect()).collect())
    }

    /// The same, with the parent's own spelling and, where the key names none, its columns.
    pub fn stored_foreign_keys(
        &self,
        table: &Object,
        catalog: &Catalog,
    ) -> Result<Vec<Vec<ForeignKey>>> {
        let mut keys = self.declared_foreign_keys(&table.name)?;
        for (position, part) in keys.iter_mut().flat_map(|key| key.iter_mut().enumerate()) {
            let Some(parent) = catalog.find(&part.references_table) else { continue };
            part.references_table.clone_from(&parent.name);
            if part.references_column.is_none() && parent.kind == Kind::Table {
                let columns = or_sql_error(self.stored_columns(&parent.name))?.unwrap_or_default();
                part.references_column = primary_key(&columns).into_iter().nth(position);
            }
        }
        Ok(keys)
    }

    /// The collation of a view's column, which SQLite tells only through what it takes for equal.
    pub fn probed_collation(&self, source: &str, column: &str) -> Result<String> {
        let values = ["'a'", "'A'", "'b'", "'b '", "'b  '"].join(" UNION SELECT ");
        let column = quote(column);
        let sql = format!(
            "SELECT count(*) FROM (SELECT {column} FROM {source} WHERE 0 UNION SELECT {values})"
        );
        let collation = match or_sql_error(self.own_number(&sql))? {
            Ok(4) => "NOCASE",
            Ok(3) => "RTRIM",
            _ => "BINARY",
        };
        Ok(collation.into())
    }

    /// How many rows each table had when the database was last analysed, by its name in lower case.
    pub fn analysed_rows(&self) -> Result<HashMap<String, f64>> {
        let sql = format!(
            "SELECT lower(tbl), max(CAST(stat AS REAL)) FROM {}.sqlite_stat1 GROUP BY 1",
            self.schema
        );
        let rows = self.own_rows(&sql, |row| Ok((string(row, 0), row.get(1).unwrap_or(0.0))));
        Ok(or_sql_error(rows)?.unwrap_or_default().into_iter().collect())
    }

    /// Sorted by name.
    pub fn stored_indexes(&self, table: &str) -> Result<Vec<StoredIndex>> {
        let mut indexes = self.pragma("index_list", table, |row| {
            let origin = match string(row, 3).as_str() {
                "pk" => IndexOrigin::PrimaryKey,
                "u" => IndexOrigin::UniqueConstraint,
                _ => IndexOrigin::CreateIndex,
            };
            let (name, unique, partial) = (string(row, 1), row.get(2)?, row.get(4)?);
            Ok(StoredIndex { name, origin, unique, partial, columns: Vec::new() })
        })?;
        for index in &mut indexes {
            let columns = self.pragma("index_xinfo", &index.name, |row| {
                let column = IndexColumn {
                    name: text(row, 2),
                    descending: row.get(3)?,
                    collation: string(row, 4),
                };
                // The others are the table's key, which every index ends in.
                Ok(row.get::<_, bool>(5)?.then_some(column))
            })?;
            index.columns = columns.into_iter().flatten().collect();
        }
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(indexes)
    }
}
