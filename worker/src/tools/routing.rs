//! Which databases a call needs, told from its text so that no other is opened.

use std::collections::BTreeSet;

use shop_sql_lexer::{
    names::{suggestion, typed},
    stored::stored_sources,
    token::{Kind, tokens},
};
use shop_sql_wire::{
    call::{Call, Request},
    failure::{Code, Failure, cut},
    policy::Policy,
};

use super::job::after_database;

const MAX_JOINED: usize = 10;
/// Every connection has these, so they need no database.
const BUILT_IN_TABLES: [&str; 5] = ["json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series"];

/// By the databases' numbers.
pub enum Route {
    One(usize),
    /// In ascending order.
    Join(Vec<usize>),
    Every,
}

pub fn of(request: &Request, policy: &Policy) -> Result<Route, Failure> {
    let chosen =
        request.database.as_deref().map(|name| number_of(name, policy).ok_or_else(|| unknown(name, policy)));
    let chosen = chosen.transpose()?;
    if policy.databases.is_empty() {
        return Ok(Route::One(0));
    }
    if let Some(sql) = sql_of(&request.call, policy) {
        return of_sql(sql, policy);
    }
    let covers_all = request.call.tool().is_some_and(|tool| tool.covers_every_database());
    Ok(match (table_of(&request.call), chosen) {
        (Some(table), _) => {
            let named = policy.database_names().position(|name| after_database(table, name).is_some());
            Route::One(named.or(chosen).unwrap_or(0))
        }
        (None, None) if covers_all => Route::Every,
        (None, _) => Route::One(chosen.unwrap_or(0)),
    })
}

pub fn of_sql(sql: &str, policy: &Policy) -> Result<Route, Failure> {
    let mut needed = BTreeSet::new();
    for source in stored_sources(sql) {
        let name = source.name.to_ascii_lowercase();
        match &source.schema {
            Some(schema) => needed.extend(number_of(schema, policy).or(Some(0))),
            None if BUILT_IN_TABLES.contains(&name.as_str()) => {}
            None => needed.extend([0]),
        }
        // These take the database as a string, as in `pragma_table_info('people', 'crm')`.
        if name.starts_with("pragma_") {
            let strings = tokens(sql).filter(|token| token.kind == Kind::String);
            needed.extend(strings.filter_map(|string| number_of(&string.name()?, policy)));
        }
    }
    match needed.len() {
        0 | 1 => Ok(Route::One(needed.pop_first().unwrap_or(0))),
        2..=MAX_JOINED => Ok(Route::Join(needed.into_iter().collect())),
        count => Err(Code::ResourceLimit
            .because(format!("The query names {count} databases, and one query can join at most ten."))
            .hint("Split it into queries of up to ten databases each.")),
    }
}

pub fn sql_of<'a>(call: &'a Call, policy: &'a Policy) -> Option<&'a str> {
    match call {
        Call::Query { sql, .. } | Call::AllRows { sql, .. } | Call::Explain { sql } => Some(sql),
        Call::Named { name, .. } => Some(&policy.queries.get(name)?.sql),
        Call::Test { index } => Some(&policy.tests.get(*index)?.sql),
        _ => None,
    }
}

pub fn table_of(call: &Call) -> Option<&str> {
    match call {
        Call::DescribeTable { table, .. } | Call::Profile { table, .. } => Some(table),
        Call::Search { table, .. } => table.as_deref(),
        _ => None,
    }
}

pub fn number_of(name: &str, policy: &Policy) -> Option<usize> {
    policy.database_names().position(|known| known.eq_ignore_ascii_case(name))
}

pub fn hint_for_database(name: &str, policy: &Policy) -> String {
    let all: Vec<String> = policy.database_names().map(typed).collect();
    format!("The databases are: {}.{}", all.join(", "), suggestion(name, policy.database_names()))
}

fn unknown(name: &str, policy: &Policy) -> Failure {
    Code::InvalidArgument
        .because(format!("There is no database {}.", cut(name, 100)))
        .hint(hint_for_database(name, policy))
}
