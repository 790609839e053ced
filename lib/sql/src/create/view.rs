//! The column names and the query of `CREATE VIEW`.

use crate::token::tokens;

/// A `CREATE VIEW` statement, or the part of it after the view's name, split at the first `AS`.
#[derive(Debug)]
pub struct CreateView<'a> {
    /// The text before `AS`. If only the part after the view's name was split, this is the list of
    /// column names, which may be empty.
    pub before_query: &'a str,
    /// The view's query: all the text after `AS`, even past a `;`. The text is empty if there is no
    /// `AS`.
    pub query: &'a str,
}

impl<'a> CreateView<'a> {
    /// Splits a `CREATE VIEW` statement, or the part of it after the view's name, at the first
    /// `AS`.
    pub fn parse(sql: &'a str) -> Self {
        match tokens(sql).find(|token| token.is("AS")) {
            Some(keyword) => {
                Self { before_query: &sql[..keyword.start], query: &sql[keyword.end()..] }
            }
            None => Self { before_query: sql, query: "" },
        }
    }
}
