//! Hints for a table, a column or a function whose name is unknown or ambiguous.

use shop_sql_rules::VisibleTable;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_syntax::{
    dialect,
    names::{
        did_you_mean, mistyped_function, nearest_name, qualified_name_for_sql, quote_if_needed,
    },
    token::{Token, tokens},
};

use super::visible_names::{
    MAX_TABLES_IN_HINT, TableWithColumnNames, format_name_list, tables_mentioned_in,
};

/// At most this many of the database's tables are searched for a column that the query's own tables
/// lack.
const MAX_TABLES_SEARCHED_FOR_COLUMN: usize = 200;
/// The keywords that can follow a table's name in a `FROM` clause, and so are not its alias.
#[rustfmt::skip]
const KEYWORDS_AFTER_TABLE: &[&str] = &[
    "CROSS", "EXCEPT", "FULL", "GROUP", "HAVING", "INDEXED", "INNER", "INTERSECT", "JOIN", "LEFT",
    "LIMIT", "NATURAL", "NOT", "ON", "ORDER", "RIGHT", "UNION", "USING", "WHERE", "WINDOW",
];

/// Returns a hint for a table name that the agent's database lacks: the most similar visible name,
/// or else a list of the visible tables.
pub fn hint_for_unknown_table(agent: &AgentVisibleDatabase, name: &str) -> String {
    let table_names = agent.tables().map(|table| table.name.as_str());
    let database = agent.policy().attached_as.as_deref();
    if let Some(similar) = nearest_name(name, table_names.clone()) {
        return format!("Did you mean {}?", qualified_name_for_sql(database, similar));
    }
    if table_names.len() == 0 {
        return "There is no table to query.".into();
    }
    let list = format_name_list(table_names);
    match database {
        Some(database) => format!("The tables of {} are: {list}.", quote_if_needed(database)),
        None => format!("The tables are: {list}."),
    }
}

/// Returns a sentence that lists a table's visible columns, with the name of the table's database.
/// The sentence is the hint for an unknown column in a query across several databases.
pub fn hint_listing_columns(agent: &AgentVisibleDatabase, table: &VisibleTable) -> String {
    let name = qualified_name_for_sql(agent.policy().attached_as.as_deref(), &table.name);
    format!("Columns of {name}: {}.", TableWithColumnNames::read(agent, table).format_column_list())
}

/// Returns a hint for a column name that `sql` cannot resolve: which table has such a column, or a
/// similar name, and then the columns of the query's other tables.
pub fn hint_for_unknown_column(
    agent: &AgentVisibleDatabase,
    name: &str,
    sql: &str,
) -> Option<String> {
    let tables = tables_mentioned_in(agent, sql);
    let mut hint = match tables.iter().find(|table| table.has_column(name)) {
        Some(owner) => format!(
            "{} has a column {}: check the alias before it, and that any subquery selects it.",
            quote_if_needed(&owner.table.name),
            quote_if_needed(name)
        ),
        None => {
            let column_names = tables.iter().flat_map(|table| &table.column_names);
            did_you_mean(name, column_names.map(String::as_str))
                + &describe_tables_with_column(agent, name)
        }
    };
    for other in tables.iter().filter(|table| !table.has_column(name)) {
        hint += &format!(
            " Columns of {}: {}.",
            quote_if_needed(&other.table.name),
            other.format_column_list()
        );
    }
    let hint = hint.trim_start();
    if hint.is_empty() { None } else { Some(hint.to_owned()) }
}

/// Returns a sentence, after a space, that names the visible tables which have a column called
/// `column_name`. If there are none, the text is empty.
fn describe_tables_with_column(agent: &AgentVisibleDatabase, column_name: &str) -> String {
    let owners: Vec<&str> = agent
        .tables()
        .take(MAX_TABLES_SEARCHED_FOR_COLUMN)
        .filter(|table| TableWithColumnNames::read(agent, table).has_column(column_name))
        .take(MAX_TABLES_IN_HINT)
        .map(|table| table.name.as_str())
        .collect();
    if owners.is_empty() {
        return String::new();
    }
    format!(" A column of that name is in: {}.", format_name_list(owners.into_iter()))
}

/// Returns a hint for a column name that several tables of `sql` have. The hint offers the name
/// after each such table's alias.
pub fn hint_for_ambiguous_column(agent: &AgentVisibleDatabase, name: &str, sql: &str) -> String {
    let mut owners = tables_mentioned_in(agent, sql);
    owners.retain(|table| table.has_column(name));
    let all_tokens: Vec<Token> = tokens(sql).collect();
    let mut qualified_names = Vec::new();
    for index in 1..all_tokens.len() {
        let token = &all_tokens[index];
        let starts_a_source =
            ["FROM", "JOIN", ","].iter().any(|word| all_tokens[index - 1].is(word));
        if !starts_a_source || !owners.iter().any(|owner| token.is_name(&owner.table.name)) {
            continue;
        }
        let qualifier = alias_at_start(&all_tokens[index + 1..]).unwrap_or(token);
        let qualified = format!("{}.{}", qualifier.text, quote_if_needed(name));
        if !qualified_names.contains(&qualified) && qualified_names.len() < MAX_TABLES_IN_HINT {
            qualified_names.push(qualified);
        }
    }
    if qualified_names.is_empty() {
        "Put the table's name or alias before the column.".into()
    } else {
        format!("Say which one: {}.", qualified_names.join(" or "))
    }
}

/// Returns a table's alias, if the tokens that follow the table's name start with one.
fn alias_at_start<'t, 's>(tokens_after_table: &'t [Token<'s>]) -> Option<&'t Token<'s>> {
    let next = tokens_after_table.iter().find(|token| !token.is("AS"))?;
    let is_keyword = KEYWORDS_AFTER_TABLE.iter().any(|word| next.is(word));
    if next.as_name().is_some() && !is_keyword { Some(next) } else { None }
}

/// Returns a hint for a function that SQLite lacks: that a view calls it, what replaces another
/// dialect's function, or the most similar function's name.
pub fn hint_for_unknown_function(
    agent: &AgentVisibleDatabase,
    name: &str,
    sql: &str,
) -> Option<String> {
    let all_tokens: Vec<Token> = tokens(sql).collect();
    let is_called_in_query =
        all_tokens.windows(2).any(|pair| pair[0].is_name(name) && pair[1].is("("));
    if !is_called_in_query {
        return Some(format!(
            "A view or a generated column calls {name}(), which only the database's own program has. Select \
             other columns, or query the tables behind the view: describe_table shows its SQL."
        ));
    }
    if let Some(hint) = dialect::hint_for_name(&format!("{name}(")) {
        return Some(hint.into());
    }
    let function_names = agent.function_names().ok()?;
    let similar = mistyped_function(name, function_names.iter().map(String::as_str))?;
    Some(format!("Did you mean {similar}()?"))
}
