//! What a statement mentions anywhere in its text. Each function may find too much, and never too little.

use crate::token::{Token, tokens};

/// The name after each `COLLATE`.
pub fn collations(sql: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (token, next) in neighbours(sql) {
        if token.is("COLLATE") {
            names.extend(next.name().map(String::from));
        }
    }
    names
}

/// In lower case, each name before a `(`, and `regexp` for the operator that calls it. A keyword or a table's
/// name before a `(` is among them.
pub fn called_functions(sql: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (token, next) in neighbours(sql) {
        if next.is("(") || token.is("REGEXP") {
            names.extend(token.name().map(|name| name.to_ascii_lowercase()));
        }
    }
    names
}

/// Whether the statement has `main.` before a name.
pub fn has_main_qualifier(sql: &str) -> bool {
    neighbours(sql).any(|(token, next)| token.names("main") && next.is("."))
}

/// Each token but the last, with the one that follows it.
fn neighbours(sql: &str) -> impl Iterator<Item = (Token<'_>, Token<'_>)> {
    tokens(sql).zip(tokens(sql).skip(1))
}
