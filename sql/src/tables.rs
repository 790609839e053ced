//! The tables that a statement names, for callers that need no more of it.

use std::collections::HashSet;

use crate::{
    resolve::{no_schema, read},
    token::{Token, rewrite, tokens},
    tree::TableName,
};

/// For SQL that the parser refuses, these are all the names in it. So no table that it reads is ever missing.
pub fn tables_in(query: &str) -> Vec<TableName> {
    read(query, &no_schema).map_or_else(|_| all_names(query), |tree| tree.tables().cloned().collect())
}

pub fn all_names(sql: &str) -> Vec<TableName> {
    let all: Vec<Token> = tokens(sql).collect();
    let name_at = |at: usize| {
        let database = (at >= 2 && all[at - 1].is(".")).then(|| all[at - 2].name()).flatten();
        let is_qualifier = all.get(at + 1).is_some_and(|next| next.is("."));
        Some(TableName {
            name: all[at].name().filter(|_| !is_qualifier)?.into(),
            database: database.map(String::from),
        })
    };
    (0..all.len()).filter_map(name_at).collect()
}

/// A stored view's query without `main.` before its tables, which can mean no other database there. None if a name
/// would then mean a `WITH` clause.
pub fn without_main(query: &str) -> Option<String> {
    let is_main =
        |table: &&TableName| table.database.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("main"));
    let all: Vec<Token> = tokens(query).collect();
    if !all.iter().any(|token| token.names("main")) {
        return Some(query.into());
    }
    let tables = tables_in(query);
    let qualified: HashSet<String> =
        tables.iter().filter(is_main).map(|table| table.name.to_ascii_lowercase()).collect();
    let mut dropped = HashSet::new();
    for (at, run) in all.windows(3).enumerate().filter(|(_, run)| run[0].names("main") && run[1].is(".")) {
        let is_table = run[2].name().is_some_and(|name| qualified.contains(&name.to_ascii_lowercase()));
        // Otherwise `main` is a table's alias.
        if is_table || all.get(at + 3).is_some_and(|next| next.is(".")) {
            dropped.extend([run[0].start, run[1].start]);
        }
    }
    let plain = rewrite(query, |token| dropped.contains(&token.start).then(|| " ".into()));
    let means_the_same = match read(&plain, &no_schema) {
        Ok(tree) => tree.tables().count() == tables.len(),
        Err(_) => !all.iter().any(|token| token.is("WITH")),
    };
    means_the_same.then_some(plain)
}
