//! The tables, views, triggers and indexes in the file's schema.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shop_sql_syntax::token::{Token, tokens};

use crate::{
    connection::{Connection, text},
    error::{DatabaseFault, Result},
};

/// Of the tables that SQLite and its forks keep for themselves. They can hold any other table's values.
const SYSTEM_PREFIXES: [&str; 4] = ["sqlite_", "libsql_vector_meta_shadow", "__turso_internal_", "turso_cdc"];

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
        let definition = self.definition();
        let keyword = tokens(definition).find(|token| token.is("AS"));
        keyword
            .map_or((definition, ""), |keyword| (&definition[..keyword.start], &definition[keyword.end()..]))
    }

    /// A table's columns and constraints, or a module's arguments.
    pub fn arguments(&self) -> Vec<Vec<Token<'_>>> {
        parenthesized_list(self.definition())
    }

    /// Whether a word such as `STRICT` or `WITHOUT` follows a table's columns.
    pub fn has_option(&self, word: &str) -> bool {
        let all: Vec<Token> = tokens(self.definition()).collect();
        self.kind == Kind::Table
            && all.iter().rev().take_while(|token| !token.is(")")).any(|token| token.is(word))
    }
}

/// The comma-separated parts of the first pair of parentheses in `sql`.
pub fn parenthesized_list(sql: &str) -> Vec<Vec<Token<'_>>> {
    let (mut parts, mut part, mut depth) = (Vec::new(), Vec::new(), 0);
    for token in tokens(sql).skip_while(|token| !token.is("(")).skip(1) {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        match depth {
            ..0 => break,
            0 if token.is(",") => parts.push(std::mem::take(&mut part)),
            _ => part.push(token),
        }
    }
    parts.push(part);
    parts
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
        let sql =
            format!("SELECT CAST(name AS TEXT), CAST(sql AS TEXT) FROM {}.sqlite_schema", connection.schema);
        let rows = connection.own_rows(&sql, |row| Ok((text(row, 0).unwrap_or_default(), text(row, 1))))?;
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
        let mut rest = tokens(sql).skip(1).peekable();
        let created = rest.next().ok_or_else(malformed)?.text.to_ascii_uppercase();
        match created.as_str() {
            "TABLE" | "VIEW" => {}
            "VIRTUAL" => drop(rest.next()),
            "INDEX" | "UNIQUE" => {
                self.index_statements.insert(name.to_ascii_lowercase(), sql.into());
                return Ok(());
            }
            "TRIGGER" => {
                let table = rest.skip_while(|token| !token.is("ON")).skip(1).take(3).collect::<Vec<_>>();
                let table =
                    if table.get(1).is_some_and(|dot| dot.is(".")) { table.get(2) } else { table.first() };
                let table = table.and_then(Token::name).unwrap_or_default().into_owned();
                self.triggers.push(Trigger { table, sql: sql.into() });
                return Ok(());
            }
            // SQLite would take it for a table or view of the file.
            "TEMP" | "TEMPORARY" => return Err(malformed().into()),
            // A fork's own kind of object, which SQLite never loads. It is listed, as unavailable.
            _ => {
                self.objects.push(Object { name, kind: Kind::View, sql: sql.into(), name_ends: sql.len() });
                return Ok(());
            }
        }
        let mut own_name = rest.next().ok_or_else(malformed)?;
        if own_name.is("IF") && rest.peek().is_some_and(|token| token.is("NOT")) {
            own_name = rest.nth(2).ok_or_else(malformed)?;
        }
        if !own_name.names(&name) || rest.peek().is_some_and(|token| token.is(".")) {
            return Err(malformed().into());
        }
        let kind = match created.as_str() {
            _ if SYSTEM_PREFIXES.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix)) => {
                Kind::System
            }
            "TABLE" => Kind::Table,
            "VIEW" => Kind::View,
            _ => Kind::Virtual(
                rest.nth(1).and_then(|module| module.name()).unwrap_or_default().to_ascii_lowercase(),
            ),
        };
        self.objects.push(Object { name, kind, sql: sql.into(), name_ends: own_name.end() });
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
        let is_vector_index = |sql: &str| tokens(sql).any(|token| token.names("libsql_vector_idx"));
        if suffix.eq_ignore_ascii_case("shadow") && self.index_statement(owner).is_some_and(is_vector_index) {
            return true;
        }
        let Some(Kind::Virtual(module)) = self.find(owner).map(|owner| &owner.kind) else { return false };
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
    DatabaseFault::Damaged("malformed database schema: an entry does not match its CREATE statement".into())
}
