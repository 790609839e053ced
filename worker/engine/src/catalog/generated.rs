//! The generated columns of other programs' tables.

use shop_sql_syntax::{
    names::quote,
    token::{Token, tokens},
};

use super::objects::parenthesized_list;
use crate::{
    connection::SchemaRow,
    error::{Error, Result, or_sql_error},
    functions,
    reserved::{RESERVED_SCHEMA, UNREADABLE_PREFIX},
};

/// The words that start a table's constraint, where any other is a column's name.
pub const CONSTRAINTS: [&str; 5] = ["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"];

/// An expression that a schema can hold, and that fails with `cause` in any query that needs it.
pub fn failing_expression(cause: &str) -> String {
    format!("({}())", quote(&format!("{UNREADABLE_PREFIX}{cause}")))
}

/// ` AS (…) STORED` of a generated column.
pub fn generation<'a>(sql: &'a str, definition: &[Token]) -> Option<&'a str> {
    let (opening, closing) = parentheses(definition)?;
    let last = definition.get(closing + 1).filter(|next| next.is("STORED")).unwrap_or(&definition[closing]);
    Some(&sql[definition[opening - 2].end()..last.end()])
}

/// The name and the expression of each generated column that is not stored.
pub fn computed_on_reading(sql: &str) -> Vec<(String, &str)> {
    let computed = |definition: &Vec<Token>| {
        let (opening, closing) = parentheses(definition)?;
        if definition.get(closing + 1).is_some_and(|next| next.is("STORED")) {
            return None;
        }
        Some((definition[0].name()?.into_owned(), &sql[definition[opening].start..definition[closing].end()]))
    };
    parenthesized_list(sql).iter().filter_map(computed).collect()
}

/// Where the two around a generated column's expression are among the tokens of its definition.
fn parentheses(definition: &[Token]) -> Option<(usize, usize)> {
    let opening = definition.windows(2).rposition(|pair| pair[0].is("AS") && pair[1].is("("))? + 1;
    let mut depth = 0;
    let closing = (opening..definition.len()).find(|&at| {
        depth += i32::from(definition[at].is("(")) - i32::from(definition[at].is(")"));
        depth == 0
    })?;
    Some((opening, closing))
}

/// A program can give its own function the name of one of SQLite's or ours, with other arguments. SQLite
/// takes such a call in a table's statement for damage or, if told to go on, makes every generated column
/// NULL. So each expression that it would not accept gives way to one that fails only when it is needed.
pub fn without_refused_expressions(table: &SchemaRow) -> Result<SchemaRow> {
    let Some(sql) = table.sql.as_deref().filter(|sql| has_generated_column(sql)) else {
        return Ok(table.clone());
    };
    let scratch = rusqlite::Connection::open_in_memory()?;
    functions::register(&scratch)?;
    let definitions = parenthesized_list(sql);
    let starts = definitions.iter().filter_map(|definition| definition.first());
    let columns: Vec<&str> =
        starts.filter(|start| !CONSTRAINTS.iter().any(|word| start.is(word))).map(|name| name.text).collect();
    let (mut mended, mut copied) = (String::new(), 0);
    for definition in &definitions {
        let Some((opening, closing)) = parentheses(definition) else { continue };
        let (start, end) = (definition[opening].start, definition[closing].end());
        if let Some(cause) = refusal(&scratch, &columns, &sql[start..end])? {
            mended += &sql[copied..start];
            mended += &failing_expression(&cause);
            copied = end;
        }
    }
    Ok(SchemaRow { sql: Some(mended + &sql[copied..]), ..table.clone() })
}

pub fn has_generated_column(sql: &str) -> bool {
    parenthesized_list(sql).iter().any(|definition| parentheses(definition).is_some())
}

/// Where it is about a function, in the words that SQLite has for one that it lacks.
fn refusal(scratch: &rusqlite::Connection, columns: &[&str], expression: &str) -> Result<Option<String>> {
    let sql = format!("CREATE TABLE t ({}, {RESERVED_SCHEMA} AS {expression})", columns.join(", "));
    // Whatever followed it would be compiled too.
    if tokens(&sql).any(|token| token.is(";")) {
        return Ok(None);
    }
    let Err(cause) = or_sql_error(scratch.prepare(&sql).map_err(Error::from))? else { return Ok(None) };
    let last_word = cause.rsplit(' ').next().unwrap_or_default();
    if cause.starts_with("no such function: ") || last_word.ends_with("()") {
        return Ok(Some(format!("unknown function: {}()", last_word.trim_end_matches("()"))));
    }
    Ok(Some(cause))
}
