//! The tables and views that the file holds.

use std::collections::{HashMap, HashSet};

use rusqlite::{Row, types::ValueRef};
use shop_sql_lexer::token::{Token, tokens};

use super::Session;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Table,
    View,
    /// With its module's name, in lower case.
    Virtual(String),
    /// Where a virtual table keeps its data.
    Shadow,
    System,
}

#[derive(Debug)]
pub struct Object {
    pub name: String,
    pub kind: Kind,
    pub sql: String,
}

impl Object {
    pub fn is_internal(&self) -> bool {
        matches!(self.kind, Kind::Shadow | Kind::System)
    }

    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Kind::Table => "table",
            Kind::View => "view",
            Kind::Virtual(_) => "virtual",
            Kind::Shadow => "shadow",
            Kind::System => "system",
        }
    }

    /// The tokens of `CREATE VIRTUAL TABLE name USING module(…)` from the module on.
    pub fn module_call(&self) -> impl Iterator<Item = Token<'_>> {
        tokens(&self.sql).skip_while(|token| !token.is("USING")).skip(1)
    }
}

pub struct Catalog {
    objects: Vec<Object>,
    by_name: HashMap<String, usize>,
}

impl Catalog {
    pub fn load(session: &Session) -> Result<Self> {
        let sql = format!("SELECT name, sql FROM {}.sqlite_schema", session.schema);
        let rows = session.own_rows(&sql, |row| Ok((text(row, 0).unwrap_or_default(), text(row, 1))))?;
        let mut objects: Vec<Object> =
            rows.into_iter().filter_map(|(name, sql)| classify(name, sql?)).collect();
        objects.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let by_name =
            objects.iter().enumerate().map(|(at, object)| (object.name.to_ascii_lowercase(), at)).collect();
        let mut catalog = Self { objects, by_name };
        for at in 0..catalog.objects.len() {
            if catalog.is_shadow(&catalog.objects[at]) {
                catalog.objects[at].kind = Kind::Shadow;
            }
        }
        Ok(catalog)
    }

    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub fn find(&self, name: &str) -> Option<&Object> {
        self.by_name.get(&name.to_ascii_lowercase()).map(|&at| &self.objects[at])
    }

    /// Every table and view that `sql` may read, itself or through any chain of views.
    pub fn reached_from(&self, sql: &str) -> Vec<&Object> {
        let (mut pending, mut seen, mut reached) = (vec![sql], HashSet::new(), Vec::new());
        while let Some(sql) = pending.pop() {
            for table in tokens(sql).filter_map(|token| self.find(&token.name()?)) {
                if seen.insert(&table.name) {
                    pending.extend((table.kind == Kind::View).then_some(table.sql.as_str()));
                    reached.push(table);
                }
            }
        }
        reached
    }

    /// Is one, or is a view of one.
    pub fn reads_a_virtual_table(&self, table: &Object) -> bool {
        let is_virtual = |table: &Object| matches!(table.kind, Kind::Virtual(_));
        is_virtual(table)
            || table.kind == Kind::View && self.reached_from(&table.sql).into_iter().any(is_virtual)
    }

    /// SQLite's own rule. `PRAGMA table_list` would apply it too, but first compiles every view.
    fn is_shadow(&self, object: &Object) -> bool {
        let Some((owner, suffix)) = object.name.rsplit_once('_') else { return false };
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

/// By the statement, which is what SQLite goes by. None for an index or a trigger.
fn classify(name: String, sql: String) -> Option<Object> {
    let created = tokens(&sql).nth(1)?.text.to_ascii_uppercase();
    let mut object = Object { name, kind: Kind::Table, sql };
    object.kind = match created.as_str() {
        "TABLE" | "VIEW" if object.name.to_ascii_lowercase().starts_with("sqlite_") => Kind::System,
        "TABLE" => Kind::Table,
        "VIEW" => Kind::View,
        "VIRTUAL" => Kind::Virtual(
            object
                .module_call()
                .next()
                .and_then(|module| module.name())
                .unwrap_or_default()
                .to_ascii_lowercase(),
        ),
        _ => return None,
    };
    Some(object)
}

/// A text column of a schema query. The file's author chose these bytes, so they may not be UTF-8.
pub fn text(row: &Row, column: usize) -> Option<String> {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        _ => None,
    }
}
