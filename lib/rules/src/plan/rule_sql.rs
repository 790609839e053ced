//! Turns a rule's text into SQL that SQLite can compile, and makes the names of the server's own helper objects.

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

/// The names of SQLite's schema tables. No view can stand in front of these tables, so their names are refused.
const SCHEMA_TABLES: &[&str] =
    &["sqlite_master", "sqlite_schema", "sqlite_temp_master", "sqlite_temp_schema"];

/// The schema name by which a rule reads a real table, with all its rows and columns.
pub const UNRESTRICTED_SCHEMA: &str = "unrestricted";

/// What `unrestricted` in a rule becomes if the file is `main`. The brackets tell it from a `main` that the author wrote.
pub const MAIN_FOR_UNRESTRICTED: &str = "[main]";

/// The name of an object that the server creates for `table`, such as its gate. The name starts with the reserved
/// schema name, so the agent's SQL cannot contain it.
// RENAME: reserved_name_for
pub fn helper_name(table: &str) -> String {
    format!("{RESERVED_SCHEMA}:{table}")
}

/// The name of the temporary view that holds the query of `view`, before the view's own rules apply.
// RENAME: name_of_view_before_rules
pub fn query_name(view: &str) -> String {
    helper_name(&helper_name(view))
}

/// Turns a mask or a row filter into SQL in parentheses. A line break before the `)` ends any `--` comment.
// RENAME: parenthesized_rule_sql
pub fn enclosed(expression: &str) -> String {
    format!("({}\n)", rule_sql(expression))
}

/// Turns a rule's text into SQL that SQLite can compile. `unrestricted` becomes the reserved schema name. A variable
/// becomes a call that gives its value, so that no value is ever SQL. A `"name"` is quoted so that it cannot become a
/// string if it is misspelt.
pub fn rule_sql(rule: &str) -> String {
    let tables = tables_in(&format!("SELECT ({rule}\n)"));
    let unrestricted_places = places_of_database(rule, &tables, UNRESTRICTED_SCHEMA);
    rewrite(rule, |token| {
        if unrestricted_places.contains_key(&token.start) {
            return Some(format!(" {RESERVED_SCHEMA}"));
        }
        if token.kind == Kind::Placeholder
            && let Some(variable) = token.text.strip_prefix(':')
        {
            return Some(format!(" {VARIABLE_FUNCTION}({})", literal(variable)));
        }
        strictly_quoted(token)
    })
}

/// Makes a query on `source` that holds only `rule`, a mask or a row filter, so that the rule can be parsed or
/// compiled. The rule stands in the `WHERE` clause, where an aggregate is an error.
pub fn rule_query(source: &str, rule: &str) -> String {
    format!("SELECT 1 FROM {source} WHERE {}", enclosed(rule))
}

/// Whether a table's name in a rule or a view means the table as the agent sees it, and not the real table.
// RENAME: means_agents_table
pub fn is_plain(table: &TableName) -> bool {
    table.database.as_deref().is_none_or(|database| !database.eq_ignore_ascii_case(RESERVED_SCHEMA))
}

/// The names of the tables and views that `query` reads as the agent sees them.
pub fn plain_names_in_query(query: &str) -> Vec<String> {
    tables_in(query).into_iter().filter(is_plain).map(|table| table.name).collect()
}

/// The names of the tables and views that a mask or a row filter reads as the agent sees them.
pub fn plain_names_in_rule(rule: &str) -> Vec<String> {
    plain_names_in_query(&format!("SELECT {}", enclosed(rule)))
}

/// Refuses SQL that contains the reserved schema name or names a schema table, however that is quoted. Either
/// would lead around the rules.
pub fn refuse_reserved_names(sql: &str) -> Result<(), Failure> {
    for name in tokens(sql).filter_map(|token| token.name()) {
        let lower = name.to_ascii_lowercase();
        if lower.contains(RESERVED_SCHEMA) || SCHEMA_TABLES.contains(&lower.as_str()) {
            return Err(closed_by_policy(&name));
        }
    }
    Ok(())
}
