//! The tables that a statement names, for callers that need no more of it.

use std::collections::{HashMap, HashSet};

use crate::{
    resolve::{no_schema, read},
    token::{Token, rewrite, tokens},
    tree::TableName,
};

/// For SQL that the parser refuses, these are all the names in it. So no table that it reads is ever missing.
pub fn tables_in(query: &str) -> Vec<TableName> {
    read(query, &no_schema)
        .map_or_else(|_| all_names(query), |tree| tree.tables().cloned().collect())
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

/// Where `sql` has `database` before a table's name, as opposed to a table or an alias of that name before a column's.
/// `tables` are those that it reads. Each place is that of the name and that of the dot.
pub fn places_of_database(
    sql: &str,
    tables: &[TableName],
    database: &str,
) -> HashMap<usize, usize> {
    let is_there = |table: &&TableName| {
        table.database.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(database))
    };
    let qualified: HashSet<String> =
        tables.iter().filter(is_there).map(|table| table.name.to_ascii_lowercase()).collect();
    let all: Vec<Token> = tokens(sql).collect();
    let is_place = |&(at, run): &(usize, &[Token])| {
        run[0].names(database)
            && run[1].is(".")
            && (run[2].name().is_some_and(|name| qualified.contains(&name.to_ascii_lowercase()))
                || all.get(at + 3).is_some_and(|next| next.is(".")))
    };
    all.windows(3)
        .enumerate()
        .filter(is_place)
        .map(|(_, run)| (run[0].start, run[1].start))
        .collect()
}

/// A stored view's query without `main.` before its tables, which can mean no other database there. None if a name
/// would then mean a `WITH` clause.
pub fn without_main(query: &str) -> Option<String> {
    if !tokens(query).any(|token| token.names("main")) {
        return Some(query.into());
    }
    let tables = tables_in(query);
    let dropped: HashSet<usize> = places_of_database(query, &tables, "main")
        .into_iter()
        .flat_map(<[usize; 2]>::from)
        .collect();
    let plain = rewrite(query, |token| dropped.contains(&token.start).then(|| " ".into()));
    let means_the_same = match read(&plain, &no_schema) {
        Ok(tree) => tree.tables().count() == tables.len(),
        Err(_) => !tokens(query).any(|token| token.is("WITH")),
    };
    means_the_same.then_some(plain)
}
