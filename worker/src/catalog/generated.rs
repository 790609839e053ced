//! The generated columns of other programs' tables.

use shop_sql_lexer::{
    names::quote,
    token::{Token, tokens},
};

use super::objects::parenthesized_list;
use crate::{
    connection::{Author, Connection, SchemaRow},
    error::{Error, Result, UNREADABLE_PREFIX, or_sql_error},
};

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

impl Connection {
    /// A program's own function can have the name of one of ours, and other arguments. SQLite takes such
    /// a call in a table's statement for damage, so it becomes a call of a function that is unknown.
    pub(super) fn without_clashing_calls(&self, table: &SchemaRow) -> Result<SchemaRow> {
        let Some(sql) = &table.sql else { return Ok(table.clone()) };
        let (mut mended, mut copied) = (String::new(), 0);
        for definition in parenthesized_list(sql) {
            let Some((opening, closing)) = parentheses(&definition) else { continue };
            let (start, end) = (definition[opening].start, definition[closing].end());
            if let Some(call) = self.clashing_call(&table.name, &sql[start..end])? {
                mended += &sql[copied..start];
                mended += &failing_expression(&format!("unknown function: {call}"));
                copied = end;
            }
        }
        Ok(SchemaRow { sql: Some(mended + &sql[copied..]), ..table.clone() })
    }

    /// As `name()`, with which each of SQLite's objections to a known function ends.
    fn clashing_call(&self, table: &str, expression: &str) -> Result<Option<String>> {
        // Whatever followed it would be compiled too.
        if tokens(expression).any(|token| token.is(";")) {
            return Ok(None);
        }
        let sql = format!("SELECT 1 FROM {}.{} WHERE {expression}", self.schema, quote(table));
        let objection = or_sql_error(self.compile(Author::Server, &sql).map_err(Error::from))?.err();
        let last_word = objection.as_deref().and_then(|cause| cause.rsplit(' ').next());
        Ok(last_word.filter(|word| word.ends_with("()")).map(String::from))
    }
}
