//! The column names and the query of `CREATE VIEW`.

use crate::token::tokens;

/// A view's statement or its definition, split at the first `AS`.
#[derive(Debug)]
pub struct View<'a> {
    /// What precedes `AS`. Of a definition, that is the list of column names, which may be empty.
    pub before_query: &'a str,
    /// All that follows `AS`, even past a `;`. It is empty if there is no `AS`.
    pub query: &'a str,
}

impl<'a> View<'a> {
    /// Splits a view's statement or its definition.
    pub fn of(sql: &'a str) -> Self {
        match tokens(sql).find(|token| token.is("AS")) {
            Some(keyword) => {
                Self { before_query: &sql[..keyword.start], query: &sql[keyword.end()..] }
            }
            None => Self { before_query: sql, query: "" },
        }
    }
}
