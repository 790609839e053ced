//! The tables, views, triggers and indexes in the file's schema.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shop_sql_syntax::create::{self, Head, Table, View};

use crate::{
    connection::{Connection, text},
    error::{DatabaseFault, Result},
};

/// Of the tables that SQLite and its forks keep for themselves. They can hold any other table's values.
const SYSTEM_PREFIXES: [&str; 4] =
    ["sqlite_", "libsql_vector_meta_shadow", "__turso_internal_", "turso_cdc"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Table,
    View,
    /// With its module's name, in lower case.
    Virtual(String),
    /// Where a virtual table, or a vector index of libSQL, keeps its data.
    Shadow,
    System,
}

impl Kind {
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Shadow | Self::System)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::Virtual(_) => "virtual",
            Self::Shadow => "shadow",
            Self::System => "system",
        }
    }
}

/// A table or a view.
#[derive(Debug)]
pub struct Object {
    pub name: String,
    pub kind: Kind,
    pub sql: String,
    /// Where the name ends in `sql`.
    name_ends: usize,
}

impl Object {
    /// What follows the name in the `CREATE` statement.
    pub fn definition(&self) -> &str {
        &self.sql[self.name_ends..]
    }

    /// A view's list of columns, which may be empty, and its query.
    pub fn columns_and_query(&self) -> (&str, &str) {
        let View { before_query, query } = View::of(self.definition());
        (before_query, query)
    }

    /// Whether a word such as `STRICT` or `WITHOUT` follows a table's columns.
    pub fn has_option(&self, word: &str) -> bool {
        self.kind == Kind::Table && Table::of(&self.sql).has_option(word)
    }
}

#[derive(Debug)]
pub struct Trigger {
    /// The table or view that fires it.
    pub table: String,
    pub sql: String,
}

#[derive(Default)]
pub struct Catalog {
    /// Sorted by name.
    objects: Vec<Object>,
    by_name: HashMap<String, usize>,
    pub triggers: Vec<Trigger>,
    /// `CREATE INDEX` statements, by the index's name in lower case.
    index_statements: HashMap<String, String>,
}

impl Catalog {
    pub fn load(connection: &Connection) -> Result<Self> {
        let sql = format!(
            "SELECT CAST(name AS TEXT), CAST(sql AS TEXT) FROM {}.sqlite_schema",
            connection.schema
        );
        let rows = connection
            .own_rows(&sql, |row| Ok((text(row, 0).unwrap_or_default(), text(row, 1))))?;
        let mut catalog = Self::default();
        for (name, sql) in rows {
            // An index that a constraint made has no statement, and SQLite reads none past a NUL.
            let sql = sql.as_deref().and_then(|sql| sql.split('\0').next()).unwrap_or_default();
            if !sql.is_empty() {
                catalog.add(name, sql)?;
            }
        }
        catalog.objects.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for (at, object) in catalog.objects.iter().enumerate() {
            if catalog.by_name.insert(object.name.to_ascii_lowercase(), at).is_some() {
                return Err(malformed().into());
            }
        }
        for at in 0..catalog.objects.len() {
            if catalog.is_shadow(&catalog.objects[at]) {
                catalog.objects[at].kind = Kind::Shadow;
            }
        }
        Ok(catalog)
    }

    /// Goes by the statement, as SQLite does. A table that the statement and its row name
    /// differently would escape the rules, so it fails the whole schema.
    fn add(&mut self, name: String, sql: &str) -> Result<()> {
        let (own_name, mut kind) = match Head::of(sql).ok_or_else(malformed)? {
            Head::Table(own_name) => (own_name, Kind::Table),
            Head::View(own_name) => (own_name, Kind::View),
            Head::VirtualTable { name: own_name, module } => (own_name, Kind::Virtual(module)),
            Head::Index => {
                self.index_statements.insert(name.to_ascii_lowercase(), sql.into());
                return Ok(());
            }
            Head::Trigger { table } => {
                self.triggers.push(Trigger { table, sql: sql.into() });
                return Ok(());
            }
            // SQLite never loads it. It is listed, as unavailable.
            Head::Unknown => {
                self.objects.push(Object {
                    name,
                    kind: Kind::View,
                    sql: sql.into(),
                    name_ends: sql.len(),
                });
                return Ok(());
            }
        };
        if !own_name.text.eq_ignore_ascii_case(&name) {
            return Err(malformed().into());
        }
        if SYSTEM_PREFIXES.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix)) {
            kind = Kind::System;
        }
        self.objects.push(Object { name, kind, sql: sql.into(), name_ends: own_name.end });
        Ok(())
    }

    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub fn find(&self, name: &str) -> Option<&Object> {
        self.by_name.get(&name.to_ascii_lowercase()).map(|&at| &self.objects[at])
    }

    pub fn index_statement(&self, index: &str) -> Option<&str> {
        self.index_statements.get(&index.to_ascii_lowercase()).map(String::as_str)
    }

    /// SQLite's own rule. `PRAGMA table_list` would apply it too, but first compiles every view.
    fn is_shadow(&self, object: &Object) -> bool {
        let Some((owner, suffix)) = object.name.rsplit_once('_') else { return false };
        let is_vector_index = |sql: &str| {
            create::called_functions(sql).iter().any(|name| name == "libsql_vector_idx")
        };
        if suffix.eq_ignore_ascii_case("shadow")
            && self.index_statement(owner).is_some_and(is_vector_index)
        {
            return true;
        }
        let Some(Kind::Virtual(module)) = self.find(owner).map(|owner| &owner.kind) else {
            return false;
        };
        object.kind == Kind::Table
            && shadow_suffixes(module).iter().any(|known| known.eq_ignore_ascii_case(suffix))
    }
}

/// Empty for a module that keeps no data, or that the bundled SQLite lacks.
pub fn shadow_suffixes(module: &str) -> &'static [&'static str] {
    match module {
        "fts5" => &["config", "content", "data", "docsize", "idx"],
        "fts3" | "fts4" => &["content", "docsize", "segdir", "segments", "stat"],
        "rtree" | "rtree_i32" => &["node", "parent", "rowid"],
        _ => &[],
    }
}

/// Names no object, since that may be a hidden one.
fn malformed() -> DatabaseFault {
    DatabaseFault::Damaged(
        "malformed database schema: an entry does not match its CREATE statement".into(),
    )
}
