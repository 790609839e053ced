//! Tells the agent what to change after an SQL error.
//!
//! Hints are built only from what the agent can see, so none can reveal that a hidden table or
//! column exists.

mod fixed;
mod mended;
mod names;
mod quoting;
mod visible_names;

pub use mended::hint_with_mended_query;
pub use names::{hint_for_unknown_table, hint_listing_columns};
pub use quoting::hint_for_double_quoted_string;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::error::SqliteMessage;
use shop_sql_syntax::{dialect, token::tokens};

use self::visible_names::without_qualifier;

/// Returns a hint on how to mend `sql`, for which SQLite gave the error `message`. `offset` is the
/// byte in `sql` at which SQLite reported the error, if it reported one.
pub fn hint_for_sql_error(
    agent: &AgentVisibleDatabase,
    message: &str,
    sql: &str,
    offset: Option<usize>,
) -> Option<String> {
    if let Some(hint) = quoting::hint_for_unquoted_name(agent, message, sql, offset) {
        return Some(hint);
    }
    match SqliteMessage::classify(message) {
        SqliteMessage::NoSuchColumn(name) => hint_for_no_such_column(agent, name, sql, offset),
        SqliteMessage::NoSuchTable(name) => Some(hint_for_no_such_table(agent, name, sql)),
        SqliteMessage::NoSuchFunction(name) => names::hint_for_unknown_function(agent, name, sql),
        SqliteMessage::AmbiguousColumn(name) => {
            Some(names::hint_for_ambiguous_column(agent, without_qualifier(name), sql))
        }
        other => {
            if other.is_parse_error()
                && let Some(hint) = dialect::hint_for_syntax(sql, offset.unwrap_or(sql.len()))
            {
                return Some(hint.into());
            }
            if let Some(hint) = fixed::fixed_hint_for_message(message) {
                return Some(hint.into());
            }
            quoting::hint_for_keyword_as_name(agent, sql, offset?)
        }
    }
}

/// Returns a hint for SQLite's error "no such column". The cause may be a full-text search term, a
/// habit from another SQL dialect, or a wrong name.
fn hint_for_no_such_column(
    agent: &AgentVisibleDatabase,
    name: &str,
    sql: &str,
    offset: Option<usize>,
) -> Option<String> {
    let column = without_qualifier(name);
    // FTS5 reads `e-mail` as a column filter, and reports that when the query runs.
    if offset.is_none() && !has_name_token(sql, column) && sql.contains(name) {
        return Some(fixed::QUOTE_MATCH_TERM_HINT.into());
    }
    if let Some(offset) = offset
        && let Some(hint) = dialect::hint_for_column(sql, offset)
    {
        return Some(hint.into());
    }
    names::hint_for_unknown_column(agent, column, sql)
}

/// Returns a hint for SQLite's error "no such table". The cause may be a broken view, a habit from
/// another SQL dialect, or a wrong name.
fn hint_for_no_such_table(agent: &AgentVisibleDatabase, name: &str, sql: &str) -> String {
    let table = without_qualifier(name);
    if name.contains('.') && !has_name_token(sql, table) {
        return "A view in the query reads that table, which is gone. Query the view's other tables directly."
            .into();
    }
    if let Some(hint) = dialect::hint_for_name(name) {
        return hint.into();
    }
    // The name may be that of another dialect's table-valued function, such as `unnest(`.
    let as_call = format!("{name}(");
    if sql.contains(&as_call)
        && let Some(hint) = dialect::hint_for_name(&as_call)
    {
        return hint.into();
    }
    hint_for_unknown_table(agent, table)
}

/// Whether some token of `sql` is the name `name`.
fn has_name_token(sql: &str, name: &str) -> bool {
    tokens(sql).any(|token| token.is_name(name))
}
