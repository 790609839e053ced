//! The catalog: the tables, views, triggers and indexes in a file's schema.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shop_sql_syntax::create::{self, CreateTable, CreateView, CreatedObject};

use crate::{
    connection::{GuardedConnection, lossy_text},
    error::{DatabaseFault, Result},
};

/// How the names start of the tables that SQLite and its forks keep for themselves. Such a table
/// can hold any other table's values.
const SYSTEM_TABLE_PREFIXES: [&str; 4] =
    ["sqlite_", "libsql_vector_meta_shadow", "__turso_internal_", "turso_cdc"];

/// The kind of a table or view in a database's schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ObjectKind {
    /// An ordinary table.
    Table,
    /// A view.
    View,
    /// A virtual table, with the name of its module in lower case.
    Virtual(String),
    /// A shadow table, in which a virtual table or a vector index of libSQL keeps its data.
    Shadow,
    /// A table that SQLite or one of its forks keeps for itself, such as `sqlite_sequence`.
    System,
}

impl ObjectKind {
    /// Whether the object is a shadow table or a system table, which SQLite itself maintains.
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Shadow | Self::System)
    }

    /// The word for this kind of object in replies, such as `table` or `view`.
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

/// A table or a view in a database's schema.
#[derive(Debug)]
pub struct SchemaObject {
    /// The table's or view's name, as `sqlite_schema` has it.
    pub name: String,
    /// Whether the object is an ordinary table, a view, a virtual table or an internal table.
    pub kind: ObjectKind,
    /// The object's `CREATE` statement.
    pub sql: String,
    /// The byte offset in the `CREATE` statement at which the object's name ends.
    name_end_offset: usize,
}

impl SchemaObject {
    /// The part of the object's `CREATE` statement that follows its name.
    pub fn definition(&self) -> &str {
        &self.sql[self.name_end_offset..]
    }

    /// Splits a view's definition into its list of column names, which may be empty, and its query.
    pub fn columns_and_query(&self) -> (&str, &str) {
        let CreateView { before_query, query } = CreateView::parse(self.definition());
        (before_query, query)
    }

    /// Whether the object is an ordinary table with a word such as `STRICT` or `WITHOUT` after its
    /// columns.
    pub fn has_option(&self, word: &str) -> bool {
        self.kind == ObjectKind::Table
            && self.may_have_keyword(word)
            && CreateTable::parse(&self.sql).has_option(word)
    }

    /// Whether `word` occurs anywhere in the object's statement, in any letter case. Finding that it
    /// does not is much quicker than parsing the statement.
    pub fn may_have_keyword(&self, word: &str) -> bool {
        self.sql.to_ascii_uppercase().contains(&word.to_ascii_uppercase())
    }
}

/// A trigger in a database's schema.
#[derive(Debug)]
pub struct Trigger {
    /// The table or view that fires the trigger.
    pub table: String,
    /// The trigger's `CREATE TRIGGER` statement.
    pub sql: String,
}

/// The tables, views, indexes and triggers that a database's schema holds.
#[derive(Default)]
pub struct Catalog {
    /// The tables and views, sorted by name.
    objects: Vec<SchemaObject>,
    /// The position of each table and view in `objects`, by its name in lower case.
    positions_by_name: HashMap<String, usize>,
    /// The schema's triggers, in the order in which they are stored.
    pub triggers: Vec<Trigger>,
    /// `CREATE INDEX` statements, by the index's name in lower case.
    index_statements: HashMap<String, String>,
}

impl Catalog {
    /// Reads the catalog from the real database's `sqlite_schema`. Fails if two objects have the
    /// same name, or if a row and its statement disagree about a name.
    pub fn load(connection: &GuardedConnection) -> Result<Self> {
        let sql = format!(
            "SELECT CAST(name AS TEXT), CAST(sql AS TEXT) FROM {}.sqlite_schema",
            connection.schema_name
        );
        let rows = connection.query_as_server(&sql, |row| {
            Ok((lossy_text(row, 0).unwrap_or_default(), lossy_text(row, 1)))
        })?;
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
            let same_name = catalog.positions_by_name.insert(object.name.to_ascii_lowercase(), at);
            if same_name.is_some() {
                return Err(malformed_schema().into());
            }
        }
        for at in 0..catalog.objects.len() {
            if catalog.is_shadow_table(&catalog.objects[at]) {
                catalog.objects[at].kind = ObjectKind::Shadow;
            }
        }
        Ok(catalog)
    }

    /// Adds one row of `sqlite_schema` to the catalog. The statement decides what the object is, as
    /// it does for SQLite. A table that its statement and its row name differently would escape the
    /// policy's rules, so it fails the whole schema.
    fn add(&mut self, name: String, sql: &str) -> Result<()> {
        let (own_name, mut kind) = match CreatedObject::parse(sql).ok_or_else(malformed_schema)? {
            CreatedObject::Table(own_name) => (own_name, ObjectKind::Table),
            CreatedObject::View(own_name) => (own_name, ObjectKind::View),
            CreatedObject::VirtualTable { name: own_name, module } => {
                (own_name, ObjectKind::Virtual(module))
            }
            CreatedObject::Index => {
                self.index_statements.insert(name.to_ascii_lowercase(), sql.into());
                return Ok(());
            }
            CreatedObject::Trigger { table } => {
                self.triggers.push(Trigger { table, sql: sql.into() });
                return Ok(());
            }
            // SQLite never loads an object of a fork's own kind. It is listed as an unreadable
            // view.
            CreatedObject::Unknown => {
                self.objects.push(SchemaObject {
                    name,
                    kind: ObjectKind::View,
                    sql: sql.into(),
                    name_end_offset: sql.len(),
                });
                return Ok(());
            }
        };
        if !own_name.text.eq_ignore_ascii_case(&name) {
            return Err(malformed_schema().into());
        }
        if SYSTEM_TABLE_PREFIXES.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix))
        {
            kind = ObjectKind::System;
        }
        self.objects.push(SchemaObject {
            name,
            kind,
            sql: sql.into(),
            name_end_offset: own_name.end,
        });
        Ok(())
    }

    /// All the tables and views, sorted by name.
    pub fn objects(&self) -> &[SchemaObject] {
        &self.objects
    }

    /// Looks up a table or a view by its name, in any letter case.
    pub fn find(&self, name: &str) -> Option<&SchemaObject> {
        self.positions_by_name.get(&name.to_ascii_lowercase()).map(|&at| &self.objects[at])
    }

    /// The `CREATE INDEX` statement of the index with this name. An index that a constraint made
    /// has none.
    pub fn index_statement(&self, index: &str) -> Option<&str> {
        self.index_statements.get(&index.to_ascii_lowercase()).map(String::as_str)
    }

    /// Whether `object` holds the data of a virtual table or of a vector index, judged by its name
    /// as SQLite judges it. `PRAGMA table_list` would tell too, but it first compiles every view.
    fn is_shadow_table(&self, object: &SchemaObject) -> bool {
        let Some((owner, suffix)) = object.name.rsplit_once('_') else { return false };
        let is_vector_index = |sql: &str| {
            create::called_functions(sql).iter().any(|name| name == "libsql_vector_idx")
        };
        if suffix.eq_ignore_ascii_case("shadow")
            && self.index_statement(owner).is_some_and(is_vector_index)
        {
            return true;
        }
        let Some(ObjectKind::Virtual(module)) = self.find(owner).map(|owner| &owner.kind) else {
            return false;
        };
        object.kind == ObjectKind::Table
            && shadow_suffixes(module).iter().any(|known| known.eq_ignore_ascii_case(suffix))
    }
}

/// The endings of the names of the shadow tables in which a virtual table's module keeps its data.
/// The list is empty for a module that keeps no data, or that the bundled SQLite lacks.
pub fn shadow_suffixes(module: &str) -> &'static [&'static str] {
    match module {
        "fts5" => &["config", "content", "data", "docsize", "idx"],
        "fts3" | "fts4" => &["content", "docsize", "segdir", "segments", "stat"],
        "rtree" | "rtree_i32" => &["node", "parent", "rowid"],
        _ => &[],
    }
}

/// The fault for a schema whose rows and statements disagree. The message names no object, since
/// the object may be a hidden one.
fn malformed_schema() -> DatabaseFault {
    DatabaseFault::Damaged(
        "malformed database schema: an entry does not match its CREATE statement".into(),
    )
}
