//! Handles generated columns whose expressions only the database's own program can compute.

use shop_sql_syntax::{create::CreateTable, names::quote_name, token::tokens};

use crate::{
    connection::SchemaRow,
    error::{Error, Result, SqliteMessage, catch_sql_error},
    functions,
    reserved::{FAILING_FUNCTION_PREFIX, RESERVED_SCHEMA},
};

/// A SQL expression that a schema can hold, and that fails with the message `cause` in any query
/// which needs its value.
pub fn failing_expression(cause: &str) -> String {
    format!("({}())", quote_name(&format!("{FAILING_FUNCTION_PREFIX}{cause}")))
}

/// Rewrites a table's statement so that each generated column which SQLite would refuse fails only
/// when it is read. A program can give its own function the name of one of SQLite's or ours, with
/// other arguments. SQLite takes such a call in a table's statement for damage or, if told to go
/// on, makes every generated column of the table NULL.
pub fn without_refused_expressions(table: &SchemaRow) -> Result<SchemaRow> {
    let sql = table.sql.as_deref().unwrap_or_default();
    let declared = CreateTable::parse(sql);
    if !declared.has_generated_column() {
        return Ok(table.clone());
    }
    let scratch = rusqlite::Connection::open_in_memory()?;
    functions::register(&scratch)?;
    let columns: Vec<String> =
        declared.columns.iter().map(|column| quote_name(&column.name())).collect();
    let mut mended = String::new();
    let mut copied = 0;
    for column in &declared.columns {
        let Some(generated) = column.generated_clause() else { continue };
        if let Some(cause) = why_expression_is_refused(&scratch, &columns, generated.expression)? {
            mended += &sql[copied..generated.byte_range.start];
            mended += &failing_expression(&cause);
            copied = generated.byte_range.end;
        }
    }
    Ok(SchemaRow { sql: Some(mended + &sql[copied..]), ..table.clone() })
}

/// The reason why SQLite would refuse `expression` as a generated column beside `columns`, if it
/// would. Any problem with a function is worded as SQLite words a missing function.
fn why_expression_is_refused(
    scratch: &rusqlite::Connection,
    columns: &[String],
    expression: &str,
) -> Result<Option<String>> {
    let sql = format!("CREATE TABLE t ({}, {RESERVED_SCHEMA} AS {expression})", columns.join(", "));
    // Whatever followed a `;` would be compiled too.
    if tokens(&sql).any(|token| token.is(";")) {
        return Ok(None);
    }
    let Err(cause) = catch_sql_error(scratch.prepare(&sql).map_err(Error::from))? else {
        return Ok(None);
    };
    let last_word = cause.rsplit(' ').next().unwrap_or_default();
    let is_missing = matches!(SqliteMessage::classify(&cause), SqliteMessage::NoSuchFunction(_));
    if is_missing || last_word.ends_with("()") {
        return Ok(Some(format!("unknown function: {}()", last_word.trim_end_matches("()"))));
    }
    Ok(Some(cause))
}
