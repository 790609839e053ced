//! Hints for a name that lacks its double quotes, and for a string that has them.

use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::error::SqliteMessage;
use shop_sql_syntax::{
    names::quote_if_needed,
    token::{Token, TokenKind, tokens},
};

use super::{
    names::{hint_for_unknown_column, hint_for_unknown_table},
    visible_names::{tables_mentioned_in, without_qualifier},
};

/// Returns a hint for a double-quoted `word` that names no column: how to write it as a string, and
/// which columns there are.
pub fn hint_for_double_quoted_string(
    agent: &AgentVisibleDatabase,
    word: &str,
    sql: &str,
) -> String {
    let column_hint = hint_for_unknown_column(agent, word, sql).unwrap_or_default();
    let string = word.replace('\'', "''");
    let hint = format!(
        "Double quotes are for names. For a string, use single quotes: '{string}'. {column_hint}"
    );
    hint.trim_end().to_owned()
}

/// Returns a hint if an error lies inside a name such as `Order Details` or `unit-price`, which
/// stands in `sql` without the quotes that it needs.
pub fn hint_for_unquoted_name(
    agent: &AgentVisibleDatabase,
    message: &str,
    sql: &str,
    offset: Option<usize>,
) -> Option<String> {
    let error_position = match SqliteMessage::classify(message) {
        SqliteMessage::NoSuchTable(name) | SqliteMessage::NoSuchColumn(name) => {
            let is_unknown_name = |token: &Token| {
                token.start >= offset.unwrap_or(0) && token.is(without_qualifier(name))
            };
            tokens(sql).find(is_unknown_name)?.start
        }
        SqliteMessage::SyntaxError | SqliteMessage::UnrecognizedToken => offset?,
        _ => return None,
    };
    let all_tokens: Vec<Token> = tokens(sql).collect();
    let mentioned_tables = tables_mentioned_in(agent, sql);
    let table_names = agent.tables().map(|table| table.name.as_str());
    let column_names = mentioned_tables.iter().flat_map(|table| &table.column_names);
    let needs_quotes = |name: &str| quote_if_needed(name) != name;
    let longest_name = table_names
        .chain(column_names.map(String::as_str))
        .filter(|name| needs_quotes(name) && is_unquoted_at(sql, &all_tokens, error_position, name))
        .max_by_key(|name| name.len())?;
    Some(format!("Put the name in double quotes: {}.", quote_if_needed(longest_name)))
}

/// Whether `name` stands in `sql` without quotes, across the byte `position`, where SQLite reads it
/// as several tokens or as a literal. `all_tokens` are the tokens of `sql`.
fn is_unquoted_at(sql: &str, all_tokens: &[Token], position: usize, name: &str) -> bool {
    // A name that starts at an earlier token would end before `position`.
    let first_in_reach = all_tokens.partition_point(|token| token.start + name.len() <= position);
    let tokens_in_reach = &all_tokens[first_in_reach..];
    for first in tokens_in_reach.iter().take_while(|token| token.start <= position) {
        let end = first.start + name.len();
        let spells_name =
            sql.get(first.start..end).is_some_and(|text| text.eq_ignore_ascii_case(name));
        let is_misread = end > first.end() || first.kind == TokenKind::Literal;
        if spells_name && is_misread && tokens_in_reach.iter().any(|last| last.end() == end) {
            return true;
        }
    }
    false
}

/// Returns a hint for a syntax error at a keyword, such as `order`, that is also the name of a
/// table or a column, or that stands where a table's name should.
pub fn hint_for_keyword_as_name(
    agent: &AgentVisibleDatabase,
    sql: &str,
    offset: usize,
) -> Option<String> {
    let word = tokens(sql.get(offset..)?).next()?.text;
    if agent.table(word).is_some()
        || tables_mentioned_in(agent, sql).iter().any(|table| table.has_column(word))
    {
        return Some(format!("If {word} is meant as a name, put it in double quotes: \"{word}\"."));
    }
    let previous = tokens(sql.get(..offset)?).last()?;
    if previous.is("FROM") || previous.is("JOIN") {
        Some(hint_for_unknown_table(agent, word))
    } else {
        None
    }
}
