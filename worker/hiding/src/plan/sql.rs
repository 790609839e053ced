//! The names and the SQL text that rules are built from.

use std::collections::HashSet;

use shop_sql_engine::{
    error::closed_by_policy,
    reserved::{RESERVED_SCHEMA, VARIABLE_FUNCTION},
};
use shop_sql_syntax::{
    names::strictly_quoted,
    sources::sources,
    token::{Kind, rewrite, tokens},
};
use shop_sql_wire::failure::Failure;

/// These cannot be shadowed by a view, so their names are refused.
const SCHEMA_TABLES: &[&str] =
    &["sqlite_master", "sqlite_schema", "sqlite_temp_master", "sqlite_temp_schema"];

/// In a rule, the schema of the real tables.
pub const UNRESTRICTED: &str = "unrestricted";

/// The name of a helper for `table`, which agent SQL cannot contain.
pub fn helper_name(table: &str) -> String {
    format!("{RESERVED_SCHEMA}:{table}")
}

/// The name of the temporary view that holds a view's query, before its rules.
pub fn query_name(view: &str) -> String {
    helper_name(&helper_name(view))
}

/// A table that does not exist. An error about it reads as one about `table`.
pub fn missing_name(table: &str) -> String {
    helper_name(&helper_name(&helper_name(table)))
}

/// A mask or a row filter, ready to be put into SQL.
pub fn enclosed(expression: &str) -> String {
    format!("({}\n)", rule_sql(expression))
}

/// A rule in SQLite's own words. A variable becomes a call that gives its value, so no value is ever
/// SQL, and a misspelt `"name"` does not become a string.
pub fn rule_sql(rule: &str) -> String {
    let is_real = |schema: &str| schema.eq_ignore_ascii_case(UNRESTRICTED);
    let mut real: HashSet<usize> = HashSet::new();
    for source in sources(rule).iter().filter(|source| source.schema.as_deref().is_some_and(is_real)) {
        real.insert(source.start);
    }
    // As in `unrestricted.table.column`.
    let all: Vec<_> = tokens(rule).collect();
    let columns = all.windows(4).filter(|run| run[0].names(UNRESTRICTED) && run[1].is(".") && run[3].is("."));
    real.extend(columns.map(|run| run[0].start));
    rewrite(rule, |token| match token.text.strip_prefix(':') {
        _ if real.contains(&token.start) => Some(format!(" {RESERVED_SCHEMA}")),
        Some(name) if token.kind == Kind::Placeholder => {
            Some(format!(" {VARIABLE_FUNCTION}('{}')", name.replace('\'', "''")))
        }
        _ => strictly_quoted(token),
    })
}

/// The tables and views that `sql` reads as the agent sees them.
pub fn names_read(sql: &str) -> Vec<String> {
    let is_real = |schema: &str| schema.eq_ignore_ascii_case(UNRESTRICTED) || schema == RESERVED_SCHEMA;
    let seen = sources(sql).into_iter().filter(|source| !source.schema.as_deref().is_some_and(is_real));
    seen.map(|source| source.name.into_owned()).collect()
}

/// Refuses SQL that names a way around the rules, however it is quoted.
pub fn screen(sql: &str) -> Result<(), Failure> {
    for name in tokens(sql).filter_map(|token| token.name()) {
        let lower = name.to_ascii_lowercase();
        if lower.contains(RESERVED_SCHEMA) || SCHEMA_TABLES.contains(&lower.as_str()) {
            return Err(closed_by_policy(&name));
        }
    }
    Ok(())
}
