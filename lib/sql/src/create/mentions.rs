//! Finds what a `CREATE` statement mentions anywhere in its text. Each function may find too much,
//! and never too little.

use crate::token::{Token, tokens};

/// The names of the collations that follow `COLLATE` anywhere in `sql`.
pub fn named_collations(sql: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (token, next) in adjacent_tokens(sql) {
        if token.is("COLLATE") {
            names.extend(next.as_name().map(String::from));
        }
    }
    names
}

/// The names of the functions that `sql` may call, in lower case: each name before a `(`, and
/// `regexp` for the `REGEXP` operator. A keyword or a table's name before a `(` is included too.
pub fn called_functions(sql: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (token, next) in adjacent_tokens(sql) {
        if next.is("(") || token.is("REGEXP") {
            names.extend(token.as_name().map(|name| name.to_ascii_lowercase()));
        }
    }
    names
}

/// Whether the statement has `main.` before a name.
pub fn has_main_qualifier(sql: &str) -> bool {
    adjacent_tokens(sql).any(|(token, next)| token.is_name("main") && next.is("."))
}

/// Each token of `sql` but the last, paired with the token that follows it.
fn adjacent_tokens(sql: &str) -> impl Iterator<Item = (Token<'_>, Token<'_>)> {
    tokens(sql).zip(tokens(sql).skip(1))
}
