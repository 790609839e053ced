//! Tells which databases a call needs from the call's text alone, so that no other is opened.

use std::collections::BTreeSet;

use shop_sql_config::Policy;
use shop_sql_messages::{
    call::{CallRequest, PolicySqlKind, WorkerCall},
    failure::{CallFailure, FailureCode, truncate_with_mark},
};
use shop_sql_syntax::{
    names::{did_you_mean, quote_if_needed},
    tables_in,
    token::{TokenKind, tokens},
};

use crate::tools::table_argument::strip_database_prefix;

/// The number of the main database. Attached databases are numbered from 1.
pub const MAIN_DATABASE_NUMBER: usize = 0;
/// The most databases that one query can join.
pub const MAX_JOINED_DATABASES: usize = 10;
/// The table-valued functions that every connection has. A query needs no database for them.
const BUILT_IN_TABLE_FUNCTIONS: [&str; 5] =
    ["json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series"];
/// The most bytes of an unknown database's name that an error message repeats.
const MAX_QUOTED_NAME_BYTES: usize = 100;

/// The databases that a call must read, each given by its number.
pub enum DatabaseRoute {
    /// The call reads the one database with this number.
    One(usize),
    /// The call is a query that joins the databases with these numbers, in ascending order.
    Joined(Vec<usize>),
    /// The call lists or searches all databases, one after another.
    EachInTurn,
}

/// A table's name that began with a database's name, split into those two parts.
#[derive(Clone, Copy)]
pub struct TableInDatabase<'a> {
    /// The number of the database that was named.
    pub database_number: usize,
    /// The table's name, without the database's name and the dot.
    pub table_name: &'a str,
}

/// Works out which databases a request must read. Fails if it asks for an unknown database.
pub fn route_for_request(
    request: &CallRequest,
    policy: &Policy,
) -> Result<DatabaseRoute, CallFailure> {
    let mut requested_number = None;
    if let Some(name) = &request.database {
        let Some(number) = database_number(name, policy) else {
            return Err(unknown_database_failure(name, policy));
        };
        requested_number = Some(number);
    }
    if policy.databases.is_empty() {
        return Ok(DatabaseRoute::One(MAIN_DATABASE_NUMBER));
    }
    if let Some(sql) = sql_of_call(&request.call, policy) {
        return route_for_sql(sql, policy);
    }
    let table = table_argument_of_call(&request.call);
    if let Some(qualified) = table.and_then(|table| split_off_database(table, policy)) {
        return Ok(DatabaseRoute::One(qualified.database_number));
    }
    if let Some(number) = requested_number {
        return Ok(DatabaseRoute::One(number));
    }
    let covers_all = request.call.built_in_tool().is_some_and(|tool| tool.covers_every_database());
    if covers_all && table.is_none() {
        return Ok(DatabaseRoute::EachInTurn);
    }
    Ok(DatabaseRoute::One(MAIN_DATABASE_NUMBER))
}

/// Works out which databases a query must read, from the table names in its SQL. A name without a
/// known database before it counts for the main database.
pub fn route_for_sql(sql: &str, policy: &Policy) -> Result<DatabaseRoute, CallFailure> {
    let mut needed = BTreeSet::new();
    let mut pragma_on_attached = None;
    for table in tables_in(sql) {
        let name = table.name.to_ascii_lowercase();
        let number = table
            .database
            .as_ref()
            .and_then(|qualifier| database_number(qualifier, policy))
            .unwrap_or(MAIN_DATABASE_NUMBER);
        if table.database.is_some() || !BUILT_IN_TABLE_FUNCTIONS.contains(&name.as_str()) {
            needed.insert(number);
        }
        // Pragma functions and `dbstat` take their database as a string argument, as in
        // `pragma_table_info('people', 'crm')`.
        if name.starts_with("pragma_") || name == "dbstat" {
            needed.extend(databases_named_by_string_literals(sql, policy));
            if number != MAIN_DATABASE_NUMBER {
                pragma_on_attached = Some(name);
            }
        }
    }
    if needed.len() <= 1 {
        return Ok(DatabaseRoute::One(needed.first().copied().unwrap_or(MAIN_DATABASE_NUMBER)));
    }
    if let Some(name) = pragma_on_attached {
        let message =
            format!("In a query on several databases, SQLite ignores the database before {name}.");
        let hint = "Give it as the last argument, as in pragma_table_info('people', 'crm'), or \
                    query that database alone.";
        return Err(FailureCode::SqlError.with_message(message).with_hint(hint));
    }
    if needed.len() > MAX_JOINED_DATABASES {
        let count = needed.len();
        let message =
            format!("The query names {count} databases, and one query can join at most ten.");
        let hint = "Split it into queries of up to ten databases each.";
        return Err(FailureCode::ResourceLimit.with_message(message).with_hint(hint));
    }
    Ok(DatabaseRoute::Joined(needed.into_iter().collect()))
}

/// The numbers of the databases whose names appear as string literals in `sql`.
fn databases_named_by_string_literals(sql: &str, policy: &Policy) -> Vec<usize> {
    tokens(sql)
        .filter(|token| token.kind == TokenKind::String)
        .filter_map(|literal| database_number(&literal.as_name()?, policy))
        .collect()
}

/// The SQL that a call runs: the call's own, or the policy's for a named query, a definition or a
/// test. Returns `None` for a call without SQL.
pub fn sql_of_call<'a>(call: &'a WorkerCall, policy: &'a Policy) -> Option<&'a str> {
    match call {
        WorkerCall::Query { sql, .. }
        | WorkerCall::AllRows { sql, .. }
        | WorkerCall::Explain { sql } => Some(sql),
        WorkerCall::NamedQuery { name, .. }
        | WorkerCall::CheckPolicySql(PolicySqlKind::Query, name) => {
            Some(&policy.queries.get(name)?.sql)
        }
        WorkerCall::CheckPolicySql(PolicySqlKind::Definition, name) => {
            policy.definitions.get(name)?.sql.as_deref()
        }
        WorkerCall::RunPolicyTest { index } => Some(&policy.tests.get(*index)?.sql),
        _ => None,
    }
}

/// The `table` argument of a call, if the call has one.
pub fn table_argument_of_call(call: &WorkerCall) -> Option<&str> {
    match call {
        WorkerCall::DescribeTable { table, .. } | WorkerCall::Profile { table, .. } => Some(table),
        WorkerCall::Search { table, .. } => table.as_deref(),
        _ => None,
    }
}

/// Splits a table's name such as `crm.people` into its database and the rest, if it starts with a
/// known database. Of two databases that both match, such as `app` and `app.v2`, the longer wins.
pub fn split_off_database<'a>(table: &'a str, policy: &Policy) -> Option<TableInDatabase<'a>> {
    let mut splits = Vec::new();
    for (database_number, database) in policy.database_names().enumerate() {
        if let Some(table_name) = strip_database_prefix(table, database) {
            splits.push(TableInDatabase { database_number, table_name });
        }
    }
    splits.into_iter().min_by_key(|split| split.table_name.len())
}

/// The number of the database with this name, in any letter case, if the policy has one.
pub fn database_number(name: &str, policy: &Policy) -> Option<usize> {
    policy.database_names().position(|known| known.eq_ignore_ascii_case(name))
}

/// The hint for a name that is no database's. It lists the databases, and suggests a similar name.
pub fn hint_for_unknown_database(name: &str, policy: &Policy) -> String {
    let all: Vec<String> = policy.database_names().map(quote_if_needed).collect();
    format!("The databases are: {}.{}", all.join(", "), did_you_mean(name, policy.database_names()))
}

/// The failure for a request that asks for a database which the policy does not have.
fn unknown_database_failure(name: &str, policy: &Policy) -> CallFailure {
    FailureCode::InvalidArgument
        .with_message(format!(
            "There is no database {}.",
            truncate_with_mark(name, MAX_QUOTED_NAME_BYTES)
        ))
        .with_hint(hint_for_unknown_database(name, policy))
}
