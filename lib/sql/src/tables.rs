//! Finds the tables that a query names, for callers that do not need the query's whole tree.

use std::collections::{HashMap, HashSet};

use crate::{
    resolve::{no_schema, resolve_query},
    token::{Token, replace_tokens, tokens},
    tree::TableName,
};

/// The tables, views and table-valued functions that a query names. If the parser refuses the
/// query, every name in it is returned, so that no table that it reads is ever missing.
pub fn tables_in(query: &str) -> Vec<TableName> {
    match resolve_query(query, &no_schema) {
        Ok(tree) => tree.tables().cloned().collect(),
        Err(_) => possible_table_names(query),
    }
}

/// Every token of `sql` that could be a table's name, each with the qualifier before it.
pub fn possible_table_names(sql: &str) -> Vec<TableName> {
    let all: Vec<Token> = tokens(sql).collect();
    let mut names = Vec::new();
    for (at, token) in all.iter().enumerate() {
        let Some(name) = token.as_name() else { continue };
        let is_qualifier = all.get(at + 1).is_some_and(|next| next.is("."));
        if is_qualifier {
            continue;
        }
        let database = match &all[..at] {
            [.., qualifier, dot] if dot.is(".") => qualifier.as_name().map(String::from),
            _ => None,
        };
        names.push(TableName { database, name: name.into() });
    }
    names
}

/// Finds where `sql` has `database.` before a table's name, as opposed to a table or an alias of
/// that name before a column's. `tables` are the tables that `sql` reads. The result maps the byte
/// offset of each such database name to the byte offset of its dot.
pub fn database_qualifier_offsets(
    sql: &str,
    tables: &[TableName],
    database: &str,
) -> HashMap<usize, usize> {
    let mut tables_in_database = HashSet::new();
    for table in tables {
        if table.database.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(database)) {
            tables_in_database.insert(table.name.to_ascii_lowercase());
        }
    }
    let all: Vec<Token> = tokens(sql).collect();
    let mut offsets = HashMap::new();
    for at in 0..all.len() {
        let [qualifier, dot, name, rest @ ..] = &all[at..] else { break };
        if !qualifier.is_name(database) || !dot.is(".") {
            continue;
        }
        let names_a_table = name
            .as_name()
            .is_some_and(|name| tables_in_database.contains(&name.to_ascii_lowercase()));
        let has_three_parts = rest.first().is_some_and(|next| next.is("."));
        if names_a_table || has_three_parts {
            offsets.insert(qualifier.start, dot.start);
        }
    }
    offsets
}

/// Removes `main.` before the tables in a stored view's query, where a bare name can mean no other
/// database anyway. Returns `None` if a table's name would then refer to a `WITH` clause.
pub fn without_main_qualifiers(query: &str) -> Option<String> {
    if !tokens(query).any(|token| token.is_name("main")) {
        return Some(query.into());
    }
    let tables = tables_in(query);
    let dropped: HashSet<usize> = database_qualifier_offsets(query, &tables, "main")
        .into_iter()
        .flat_map(<[usize; 2]>::from)
        .collect();
    let plain = replace_tokens(query, |token| dropped.contains(&token.start).then(|| " ".into()));
    let means_the_same = match resolve_query(&plain, &no_schema) {
        Ok(tree) => tree.tables().count() == tables.len(),
        Err(_) => !tokens(query).any(|token| token.is("WITH")),
    };
    means_the_same.then_some(plain)
}
