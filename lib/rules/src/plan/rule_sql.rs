//! The names and the SQL text that rules are built from.

use shop_sql_messages::failure::Failure;
use shop_sql_sqlite::{
    error::closed_by_policy,
    reserved::{RESERVED_SCHEMA, VARIABLE_FUNCTION},
};
use shop_sql_syntax::{
    names::{literal, strictly_quoted},
    places_of_database, tables_in,
    token::{Kind, rewrite, tokens},
    tree::TableName,
};

/// These cannot be shadowed by a view, so their names are refused.
const SCHEMA_TABLES: &[&str] =
    &["sqlite_master", "sqlite_schema", "sqlite_temp_master", "sqlite_temp_schema"];

/// In a rule, the schema of the real tables.
pub const UNRESTRICTED: &str = "unrestricted";

/// What `unrestricted` becomes where the file is `main`.
pub const MAIN_FOR_UNRESTRICTED: &str = "[main]";

/// The name of a helper for `table`, which agent SQL cannot contain.
pub fn helper_name(table: &str) -> String {
    format!("{RESERVED_SCHEMA}:{table}")
}

/// The name of the temporary view that holds a view's query, before its rules.
pub fn query_name(view: &str) -> String {
    helper_name(&helper_name(view))
}

/// A mask or a row filter, ready to be put into SQL.
pub fn enclosed(expression: &str) -> String {
    format!("({}\n)", rule_sql(expression))
}

/// A rule in SQLite's own words. A variable becomes a call that gives its value, so no value is ever
/// SQL, and a misspelt `"name"` does not become a string.
pub fn rule_sql(rule: &str) -> String {
    let real = places_of_database(rule, &tables_in(&format!("SELECT ({rule}\n)")), UNRESTRICTED);
    rewrite(rule, |token| match token.text.strip_prefix(':') {
        _ if real.contains_key(&token.start) => Some(format!(" {RESERVED_SCHEMA}")),
        Some(name) if token.kind == Kind::Placeholder => {
            Some(format!(" {VARIABLE_FUNCTION}({})", literal(name)))
        }
        _ => strictly_quoted(token),
    })
}

/// A query in which a mask or a row filter stands alone. In a `WHERE` clause, an aggregate is an error.
pub fn rule_query(source: &str, rule: &str) -> String {
    format!("SELECT 1 FROM {source} WHERE {}", enclosed(rule))
}

/// Whether the name means a table as the agent sees it.
pub fn is_plain(table: &TableName) -> bool {
    table.database.as_deref().is_none_or(|database| !database.eq_ignore_ascii_case(RESERVED_SCHEMA))
}

/// The tables and views that a query reads by plain names.
pub fn names_read(query: &str) -> Vec<String> {
    tables_in(query).into_iter().filter(is_plain).map(|table| table.name).collect()
}

/// The same for a mask or a row filter.
pub fn names_in_rule(rule: &str) -> Vec<String> {
    names_read(&format!("SELECT {}", enclosed(rule)))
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
