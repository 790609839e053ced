//! A table's columns, keys and indexes, as far as the policy lets the agent see them.

use rusqlite::Row;
use shop_sql_lexer::names::quote;
use shop_sql_wire::{
    replies::{ForeignKey, Index},
    review::Verdict,
};

use super::{
    Session,
    catalog::{Kind, Object, text},
};
use crate::error::{Error, Result, lacks_collation};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub declared_type: String,
    pub not_null: bool,
    pub default: Option<String>,
    /// From 1; 0 if the column is not in the primary key.
    pub key_position: u32,
    pub generated: bool,
    pub masked: bool,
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

impl Session {
    fn pragma<T>(
        &self,
        pragma: &str,
        name: &str,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.own_rows(&format!("PRAGMA {}.{pragma}({})", self.schema, quote(name)), read)
    }

    /// The columns of `SELECT *`, whatever the policy says.
    pub fn stored_columns(&self, schema: &str, table: &str) -> Result<Vec<Column>> {
        let columns = self.own_rows(&format!("PRAGMA {schema}.table_xinfo({})", quote(table)), |row| {
            // 1 marks a virtual table's own argument columns; 2 and 3 mark generated ones.
            let hidden: u8 = row.get(6)?;
            let column = Column {
                name: string(row, 1),
                declared_type: string(row, 2),
                not_null: row.get(3)?,
                default: text(row, 4),
                key_position: row.get(5)?,
                generated: hidden > 1,
                masked: false,
            };
            Ok((hidden != 1).then_some(column))
        })?;
        Ok(columns.into_iter().flatten().collect())
    }

    pub fn columns(&self, table: &Object) -> Result<Vec<Column>> {
        let schema = if self.is_restricted() && table.kind == Kind::View { "temp" } else { self.schema };
        let mut columns = self.stored_columns(schema, &table.name)?;
        if let [key] =
            &mut columns.iter_mut().filter(|column| column.key_position > 0).collect::<Vec<_>>()[..]
        {
            // A key without an index of its own is the rowid, which is never NULL.
            key.not_null |=
                !self.pragma("index_list", &table.name, |row| Ok(string(row, 3) == "pk"))?.contains(&true);
        }
        columns.retain_mut(|column| match self.exposure.column(&table.name, &column.name) {
            Verdict::Visible => true,
            Verdict::Hidden { .. } => false,
            Verdict::Masked { .. } => {
                (column.masked, column.not_null, column.default) = (true, false, None);
                true
            }
        });
        Ok(columns)
    }

    /// A column as an expression that can be compared. SQLite fails on any use of one whose collation
    /// only the database's own program has, as Android's `LOCALIZED`.
    pub fn comparable(&self, table: &Object, source: &str, column: &str) -> String {
        let column = quote(column);
        let may_lack = table.sql.as_bytes().windows(7).any(|word| word.eq_ignore_ascii_case(b"COLLATE"));
        let compare = || self.db.prepare(&format!("SELECT {column} < '' FROM {source}")).map(drop);
        let lacks = may_lack && compare().is_err_and(|error| lacks_collation(&error));
        if lacks { column + " COLLATE BINARY" } else { column }
    }

    /// Nothing for a broken view or a virtual table whose module is missing.
    pub fn columns_if_readable(&self, table: &Object) -> Result<Vec<Column>> {
        match self.columns(table) {
            Err(Error::Failed(_)) => Ok(Vec::new()),
            other => other,
        }
    }

    /// One entry a column, in the order of declaration. A key that touches anything hidden is left out whole.
    pub fn foreign_keys(&self, table: &Object) -> Result<Vec<ForeignKey>> {
        let mut parts = self.pragma("foreign_key_list", &table.name, |row| {
            let key = ForeignKey {
                references_table: string(row, 2),
                column: string(row, 3),
                references_column: text(row, 4),
                on_update: string(row, 5),
                on_delete: string(row, 6),
            };
            Ok((row.get::<_, i64>(0)?, row.get::<_, u32>(1)?, key))
        })?;
        parts.sort_by_key(|&(id, position, _)| (-id, position));
        let mut withheld = Vec::new();
        for (id, position, key) in &mut parts {
            if let Some(parent) = self.catalog()?.find(&key.references_table) {
                key.references_table.clone_from(&parent.name);
                if key.references_column.is_none() && parent.kind == Kind::Table {
                    let parent_key = primary_key(&self.stored_columns(self.schema, &parent.name)?);
                    key.references_column = parent_key.into_iter().nth(*position as usize);
                }
            }
            let hides = |table: &str, column: &str| self.exposure.column(table, column).is_hidden();
            if self.exposure.hides_table(&key.references_table)
                || hides(&table.name, &key.column)
                || key.references_column.as_ref().is_some_and(|column| hides(&key.references_table, column))
            {
                withheld.push(*id);
            }
        }
        Ok(parts.into_iter().filter(|(id, ..)| !withheld.contains(id)).map(|(.., key)| key).collect())
    }

    /// Sorted by name. An index that involves a hidden or masked column is left out.
    pub fn indexes(&self, table: &Object) -> Result<Vec<Index>> {
        let listed = self.pragma("index_list", &table.name, |row| {
            Ok(Index { name: string(row, 1), columns: Vec::new(), unique: row.get(2)?, partial: row.get(4)? })
        })?;
        let mut indexes = Vec::new();
        for mut index in listed {
            let columns = self.pragma("index_info", &index.name, |row| Ok(text(row, 2)))?;
            let plain_and_visible = |column: &Option<String>| {
                column
                    .as_ref()
                    .is_some_and(|column| *self.exposure.column(&table.name, column) == Verdict::Visible)
            };
            // An expression or a condition could name any column.
            if self.exposure.withholds_columns_of(&table.name)
                && (index.partial || !columns.iter().all(plain_and_visible))
            {
                continue;
            }
            index.columns =
                columns.into_iter().map(|column| column.unwrap_or_else(|| "<expression>".into())).collect();
            indexes.push(index);
        }
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(indexes)
    }

    /// The keys that SQLite may walk for an agent's query although they hold a withheld column, and that column.
    pub fn orders_by_withheld(&self, table: &Object) -> Result<Vec<(String, String)>> {
        if table.kind != Kind::Table || !self.exposure.withholds_columns_of(&table.name) {
            return Ok(Vec::new());
        }
        let is_withheld = |column: &String| *self.exposure.column(&table.name, column) != Verdict::Visible;
        let mut keys = vec![(
            "the primary key".to_owned(),
            primary_key(&self.stored_columns(self.schema, &table.name)?),
        )];
        for index in self
            .pragma("index_list", &table.name, |row| Ok((string(row, 3) != "pk").then(|| string(row, 1))))?
        {
            let Some(index) = index else { continue };
            let columns = self.pragma("index_info", &index, |row| Ok(string(row, 2)))?;
            // No condition of the agent's can lead to an index of withheld columns alone.
            keys.extend((!columns.iter().all(is_withheld)).then(|| (format!("index {index}"), columns)));
        }
        keys.sort();
        Ok(keys
            .into_iter()
            .filter_map(|(key, columns)| Some((key, columns.into_iter().find(is_withheld)?)))
            .collect())
    }
}
