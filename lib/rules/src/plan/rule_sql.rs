//! Turns a rule's text into SQL that SQLite can compile, and makes the names of the server's own
//! helper objects.

use shop_sql_messages::failure::CallFailure;
use shop_sql_sqlite::{
    error::denied_by_policy,
    reserved::{RESERVED_SCHEMA, VARIABLE_FUNCTION},
};
use shop_sql_syntax::{
    database_qualifier_offsets,
    names::{double_quotes_to_backticks, quote_if_needed, string_literal},
    tables_in,
    token::{TokenKind, replace_tokens, tokens},
    tree::TableName,
};

/// The names of SQLite's schema tables. No view can stand in front of these tables, so their names
/// are refused.
const SCHEMA_TABLES: &[&str] =
    &["sqlite_master", "sqlite_schema", "sqlite_temp_master", "sqlite_temp_schema"];

/// The schema name by which a rule reads a real table, with all its rows and columns.
pub const UNRESTRICTED_SCHEMA: &str = "unrestricted";

/// What `unrestricted` in a rule becomes if the file is `main`. The brackets tell it from a `main`
/// that the author wrote.
pub const MAIN_FOR_UNRESTRICTED: &str = "[main]";

/// The name of an object that the server creates for `table`, such as its filtering table. The name
/// starts with the reserved schema name, so the agent's SQL cannot contain it.
pub fn reserved_name_for(table: &str) -> String {
    format!("{RESERVED_SCHEMA}:{table}")
}

/// The name of the temporary view that holds the query of `view`, before the view's own rules
/// apply.
pub fn name_of_view_before_rules(view: &str) -> String {
    reserved_name_for(&reserved_name_for(view))
}

/// Writes `table.column` as SQL.
pub fn column_of_table(table: &str, column: &str) -> String {
    format!("{}.{}", quote_if_needed(table), quote_if_needed(column))
}

/// Turns a mask or a row filter into SQL in parentheses. A line break before the `)` ends any `--`
/// comment.
pub fn parenthesized_rule_sql(expression: &str) -> String {
    format!("({}\n)", rule_sql(expression))
}

/// Turns a rule's text into SQL that SQLite can compile. `unrestricted` becomes the reserved schema
/// name. A variable becomes a call that gives its value, so that no value is ever SQL. A `"name"`
/// is quoted so that it cannot become a string if it is misspelt.
pub fn rule_sql(rule: &str) -> String {
    let tables = tables_in(&format!("SELECT ({rule}\n)"));
    let unrestricted_places = database_qualifier_offsets(rule, &tables, UNRESTRICTED_SCHEMA);
    replace_tokens(rule, |token| {
        if unrestricted_places.contains_key(&token.start) {
            return Some(format!(" {RESERVED_SCHEMA}"));
        }
        if token.kind == TokenKind::Placeholder
            && let Some(variable) = token.text.strip_prefix(':')
        {
            return Some(format!(" {VARIABLE_FUNCTION}({})", string_literal(variable)));
        }
        double_quotes_to_backticks(token)
    })
}

/// Makes a query on `source` that holds only `rule`, a mask or a row filter, so that the rule can
/// be parsed or compiled. The rule stands in the `WHERE` clause, where an aggregate is an error.
pub fn rule_query(source: &str, rule: &str) -> String {
    format!("SELECT 1 FROM {source} WHERE {}", parenthesized_rule_sql(rule))
}

/// Whether a table's name in a rule or a view means the table as the agent sees it, and not the
/// real table.
pub fn means_agents_table(table: &TableName) -> bool {
    table.database.as_deref().is_none_or(|database| !database.eq_ignore_ascii_case(RESERVED_SCHEMA))
}

/// The names of the tables and views that `query` reads as the agent sees them.
pub fn plain_names_in_query(query: &str) -> Vec<String> {
    tables_in(query).into_iter().filter(means_agents_table).map(|table| table.name).collect()
}

/// The names of the tables and views that a mask or a row filter reads as the agent sees them.
pub fn plain_names_in_rule(rule: &str) -> Vec<String> {
    plain_names_in_query(&format!("SELECT {}", parenthesized_rule_sql(rule)))
}

/// Refuses SQL that contains the reserved schema name or names a schema table, however that is
/// quoted. Either would lead around the rules.
pub fn refuse_reserved_names(sql: &str) -> Result<(), CallFailure> {
    for name in tokens(sql).filter_map(|token| token.as_name()) {
        let lower = name.to_ascii_lowercase();
        if lower.contains(RESERVED_SCHEMA) || SCHEMA_TABLES.contains(&lower.as_str()) {
            return Err(denied_by_policy(&name));
        }
    }
    Ok(())
}
