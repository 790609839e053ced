//! Which databases a call needs, told from its text so that no other is opened.

use std::collections::BTreeSet;

use shop_sql_config::Policy;
use shop_sql_messages::{
    call::{Authored, Call, Request},
    failure::{Code, Failure, cut},
};
use shop_sql_syntax::{
    names::{suggestion, typed},
    tables_in,
    token::{Kind, tokens},
};

use crate::tools::table_argument::after_database;

pub const MAX_JOINED: usize = 10;
/// Every connection has these, so they need no database.
const BUILT_IN_TABLES: [&str; 5] =
    ["json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series"];

/// By the databases' numbers.
pub enum Route {
    One(usize),
    /// In ascending order.
    Join(Vec<usize>),
    Every,
}

pub fn of(request: &Request, policy: &Policy) -> Result<Route, Failure> {
    let chosen = request
        .database
        .as_deref()
        .map(|name| number_of(name, policy).ok_or_else(|| unknown(name, policy)));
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
            let named = database_in(table, policy).map(|(number, _)| number);
            Route::One(named.or(chosen).unwrap_or(0))
        }
        (None, None) if covers_all => Route::Every,
        (None, _) => Route::One(chosen.unwrap_or(0)),
    })
}

pub fn of_sql(sql: &str, policy: &Policy) -> Result<Route, Failure> {
    let (mut needed, mut qualified_pragma) = (BTreeSet::new(), None);
    for source in tables_in(sql) {
        let name = source.name.to_ascii_lowercase();
        match &source.database {
            Some(schema) => needed.extend(number_of(schema, policy).or(Some(0))),
            None if BUILT_IN_TABLES.contains(&name.as_str()) => {}
            None => needed.extend([0]),
        }
        // These take the database as a string, as in `pragma_table_info('people', 'crm')`.
        if name.starts_with("pragma_") || name == "dbstat" {
            if source.database.as_ref().is_some_and(|schema| number_of(schema, policy) > Some(0)) {
                qualified_pragma = Some(name.clone());
            }
            let strings = tokens(sql).filter(|token| token.kind == Kind::String);
            needed.extend(strings.filter_map(|string| number_of(&string.name()?, policy)));
        }
    }
    if let Some(name) = qualified_pragma.filter(|_| needed.len() > 1) {
        return Err(Code::SqlError
            .because(format!("In a query on several databases, SQLite ignores the database before {name}."))
            .hint("Give it as the last argument, as in pragma_table_info('people', 'crm'), or query that database alone."));
    }
    match needed.len() {
        0 | 1 => Ok(Route::One(needed.pop_first().unwrap_or(0))),
        2..=MAX_JOINED => Ok(Route::Join(needed.into_iter().collect())),
        count => Err(Code::ResourceLimit
            .because(format!(
                "The query names {count} databases, and one query can join at most ten."
            ))
            .hint("Split it into queries of up to ten databases each.")),
    }
}

pub fn sql_of<'a>(call: &'a Call, policy: &'a Policy) -> Option<&'a str> {
    match call {
        Call::Query { sql, .. } | Call::AllRows { sql, .. } | Call::Explain { sql } => Some(sql),
        Call::Named { name, .. } => Some(&policy.queries.get(name)?.sql),
        Call::Examine(Authored::Query, name) => Some(&policy.queries.get(name)?.sql),
        Call::Examine(Authored::Definition, name) => policy.definitions.get(name)?.sql.as_deref(),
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

/// The database that a `table` argument starts with, and the rest. Of `app` and `app.v2` it is the longer.
pub fn database_in<'a>(table: &'a str, policy: &Policy) -> Option<(usize, &'a str)> {
    let all = policy.database_names().enumerate();
    all.filter_map(|(number, name)| Some((number, after_database(table, name)?)))
        .min_by_key(|(_, rest)| rest.len())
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
