//! Finds the table that a tool's `table` argument means.

use shop_sql_config::MAIN_DATABASE_NAME;
use shop_sql_messages::failure::FailureCode;
use shop_sql_rules::VisibleTable;
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::token::tokens;

use crate::{advice::hints, context::ToolContext};

/// Finds the visible table that a tool's `table` argument names. The name may be quoted as in SQL,
/// and may have its database's name before it.
pub fn find_table<'a>(context: &'a ToolContext, argument: &str) -> Result<&'a VisibleTable> {
    let view = context.agent_view;
    let name = context
        .attached_name()
        .and_then(|database| strip_database_prefix(argument, database))
        .unwrap_or(argument);
    if let Some(table) = view.table(name) {
        return Ok(table);
    }
    if let Some(table) = unquote_table_name(name).and_then(|unquoted| view.table(&unquoted)) {
        return Ok(table);
    }
    let message = format!("TABLE_NOT_FOUND: Table \"{argument}\" does not exist.");
    Err(FailureCode::TableNotFound
        .with_message(message)
        .with_hint(hints::hint_for_unknown_table(view, name))
        .into())
}

/// Finds the visible table that a tool's `table` argument names, and reports for the audit log that
/// the call reads that table.
pub fn find_table_and_report_read<'a>(
    context: &'a ToolContext,
    argument: &str,
) -> Result<&'a VisibleTable> {
    let table = find_table(context, argument)?;
    context.report_tables_read(|| vec![table.name.clone()])?;
    Ok(table)
}

/// The plain name of a table that is written as in SQL, such as `"Order Details"`, `[Orders]` or
/// `main.Orders`.
fn unquote_table_name(written: &str) -> Option<String> {
    let after_main = strip_database_prefix(written, MAIN_DATABASE_NAME);
    let first_tokens: Vec<_> = tokens(after_main.unwrap_or(written)).take(2).collect();
    match first_tokens[..] {
        [only_token] => Some(only_token.as_name()?.into_owned()),
        _ => after_main.map(String::from),
    }
}

/// What follows the prefix `database.` in a `table` argument, or `None` if it lacks that prefix.
/// The database's name may be quoted or not, and in any letter case.
pub fn strip_database_prefix<'a>(argument: &'a str, database: &str) -> Option<&'a str> {
    if let Some((start, rest)) = argument.split_at_checked(database.len())
        && start.eq_ignore_ascii_case(database)
    {
        return rest.strip_prefix('.');
    }
    let first_token = tokens(argument).next()?;
    if !first_token.is_name(database) {
        return None;
    }
    argument[first_token.end()..].strip_prefix('.')
}
