//! The names and the SQL text that rules are built from.

use shop_sql_lexer::{
    names::strictly_quoted,
    sources::sources,
    token::{rewrite, tokens},
};
use shop_sql_wire::failure::Failure;

use crate::error::{RESERVED_SCHEMA, closed_by_policy};

/// These cannot be shadowed by a view, so their names are refused.
const SCHEMA_TABLES: &[&str] =
    &["sqlite_master", "sqlite_schema", "sqlite_temp_master", "sqlite_temp_schema"];

/// The name of a helper for `table`, which agent SQL cannot contain.
pub fn helper_name(table: &str) -> String {
    format!("{RESERVED_SCHEMA}:{table}")
}

/// A table that does not exist. An error about it reads as one about `table`.
pub fn missing_name(table: &str) -> String {
    helper_name(&helper_name(&helper_name(table)))
}

/// A mask or a row filter, ready to be put into SQL. A misspelt `"name"` must not become a string.
pub fn enclosed(expression: &str) -> String {
    format!("({}\n)", rewrite(expression, strictly_quoted))
}

/// The tables and views that `sql` reads.
pub fn names_read(sql: &str) -> Vec<String> {
    sources(sql).into_iter().map(|source| source.name.into_owned()).collect()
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
