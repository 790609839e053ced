//! Reads a rule or a view with each name meaning what it would if no column were hidden.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use shop_sql_sqlite::{
    catalog::{Catalog, Kind},
    connection::Connection,
    reserved::RESERVED_SCHEMA,
};
use shop_sql_syntax::{
    Relation, Unreadable, read,
    token::rewrite,
    tree::{Column, TableName, Tree},
};

use super::{
    data::{Entry, Plan},
    rule_sql::{MAIN_FOR_UNRESTRICTED, is_plain, query_name},
};

#[derive(Clone, Copy)]
pub struct Relations<'a> {
    pub connection: &'a Connection,
    pub catalog: &'a Catalog,
    pub plan: &'a Plan,
}

/// Which views a tree holds the queries of.
#[derive(Clone, Copy, PartialEq)]
pub enum Expand {
    Nothing,
    /// Those that are read by a plain name, and have no rules of their own.
    PlainViews,
    AllViews,
}

impl<'a> Relations<'a> {
    pub fn tree(self, sql: &str, expand: Expand) -> std::result::Result<Tree, Unreadable> {
        let known = RefCell::new(HashMap::new());
        read(sql, &|table| {
            let key = (is_plain(table), table.name.clone());
            known
                .borrow_mut()
                .entry(key)
                .or_insert_with(|| self.relation(table, expand).map(Rc::new))
                .clone()
        })
    }

    fn relation(self, table: &TableName, expand: Expand) -> Option<Relation> {
        let own_view = table.name.strip_prefix(&query_name(""));
        let entry = self.plan.entry(own_view.unwrap_or(&table.name)).filter(|_| is_plain(table));
        let Some((entry, query)) = entry.and_then(|entry| Some((entry, entry.query()?))) else {
            let view = self
                .catalog
                .find(&table.name)
                .filter(|view| view.kind == Kind::View && expand == Expand::AllViews);
            let definition = view.map(|view| view.columns_and_query().1.into());
            return Some(Relation { definition, ..self.connection.relation(&table.name)? });
        };
        // A view's own rules are the outermost query, so there a lost column is an error and nothing else.
        let columns = if own_view.is_some() { &query.columns } else { &query.real_columns };
        let is_expanded = expand == Expand::AllViews
            || expand == Expand::PlainViews && entry.restriction().is_none();
        Some(Relation {
            columns: columns[..].into(),
            implicit: Vec::new(),
            definition: (is_expanded && columns.len() == query.real_columns.len())
                .then(|| query.select.clone()),
        })
    }

    /// The entry that a column is of, if it is read by a plain name.
    pub fn seen(self, tree: &Tree, column: &Column) -> Option<&'a Entry> {
        self.plan.entry(
            &tree.sources[column.source].table.as_ref().filter(|table| is_plain(table))?.name,
        )
    }

    pub fn is_hidden(self, tree: &Tree, column: &Column) -> bool {
        self.connection.is_attached()
            && self.seen(tree, column).is_some_and(|entry| entry.lacks(tree.name_of(column)))
    }

    /// Makes a rule's SQL name the real tables by the schema that they have on this connection.
    pub fn with_real_schema(self, sql: &str) -> String {
        if self.connection.is_attached() {
            return sql.to_owned();
        }
        rewrite(sql, |token| token.is(RESERVED_SCHEMA).then(|| MAIN_FOR_UNRESTRICTED.into()))
    }
}
