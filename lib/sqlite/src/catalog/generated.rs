//! The generated columns of other programs' tables.

use shop_sql_syntax::{create::Table, names::quote, token::tokens};

use crate::{
    connection::SchemaRow,
    error::{Error, Result, SqliteMessage, or_sql_error},
    functions,
    reserved::{RESERVED_SCHEMA, UNREADABLE_PREFIX},
};

/// An expression that a schema can hold, and that fails with `cause` in any query that needs it.
pub fn failing_expression(cause: &str) -> String {
    format!("({}())", quote(&format!("{UNREADABLE_PREFIX}{cause}")))
}

/// A program can give its own function the name of one of SQLite's or ours, with other arguments. SQLite
/// takes such a call in a table's statement for damage or, if told to go on, makes every generated column
/// NULL. So each expression that it would not accept gives way to one that fails only when it is needed.
pub fn without_refused_expressions(table: &SchemaRow) -> Result<SchemaRow> {
    let sql = table.sql.as_deref().unwrap_or_default();
    let declared = Table::of(sql);
    if !declared.has_generated_column() {
        return Ok(table.clone());
    }
    let scratch = rusqlite::Connection::open_in_memory()?;
    functions::register(&scratch)?;
    let columns: Vec<String> =
        declared.columns.iter().map(|column| quote(&column.name())).collect();
    let (mut mended, mut copied) = (String::new(), 0);
    for column in &declared.columns {
        let Some(generated) = column.generated() else { continue };
        if let Some(cause) = refusal(&scratch, &columns, generated.expression)? {
            mended += &sql[copied..generated.place.start];
            mended += &failing_expression(&cause);
            copied = generated.place.end;
        }
    }
    Ok(SchemaRow { sql: Some(mended + &sql[copied..]), ..table.clone() })
}

/// Where it is about a function, in the words that SQLite has for one that it lacks.
fn refusal(
    scratch: &rusqlite::Connection,
    columns: &[String],
    expression: &str,
) -> Result<Option<String>> {
    let sql = format!("CREATE TABLE t ({}, {RESERVED_SCHEMA} AS {expression})", columns.join(", "));
    // Whatever followed it would be compiled too.
    if tokens(&sql).any(|token| token.is(";")) {
        return Ok(None);
    }
    let Err(cause) = or_sql_error(scratch.prepare(&sql).map_err(Error::from))? else {
        return Ok(None);
    };
    let last_word = cause.rsplit(' ').next().unwrap_or_default();
    let is_missing = matches!(SqliteMessage::classify(&cause), SqliteMessage::NoSuchFunction(_));
    if is_missing || last_word.ends_with("()") {
        return Ok(Some(format!("unknown function: {}()", last_word.trim_end_matches("()"))));
    }
    Ok(Some(cause))
}
