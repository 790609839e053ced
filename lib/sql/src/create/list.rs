//! Splits a statement at its commas, parentheses and `;`.

use crate::token::{Token, tokens};

/// One of the comma-separated items of a list. It has at least one token.
#[derive(Clone, Debug)]
pub struct Item<'a> {
    /// The whole text that was split, which the tokens' positions refer to.
    sql: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> Item<'a> {
    /// Its tokens, of which there is at least one.
    pub fn tokens(&self) -> &[Token<'a>] {
        &self.tokens
    }

    /// Its text from the first token to the last, with the comments between them.
    pub fn text(&self) -> &'a str {
        &self.sql[self.tokens[0].start..self.end()]
    }

    /// Its text from a byte of the whole statement on.
    pub(super) fn text_from(&self, start: usize) -> &'a str {
        &self.sql[start..self.end()]
    }

    /// The text of the tokens at these two positions, and all that is between them.
    pub(super) fn text_between(&self, first: usize, last: usize) -> &'a str {
        &self.sql[self.tokens[first].start..self.tokens[last].end()]
    }

    fn end(&self) -> usize {
        self.tokens[self.tokens.len() - 1].end()
    }
}

/// The first pair of parentheses in a statement, and what follows it.
#[derive(Debug, Default)]
pub(super) struct List<'a> {
    pub items: Vec<Item<'a>>,
    /// The statement up to and with the closing parenthesis.
    pub before_tail: &'a str,
    pub tail: &'a str,
}

impl<'a> List<'a> {
    /// The list is empty if the statement has no parenthesis, or does not close its first. Empty items are left out.
    pub fn of(sql: &'a str) -> Self {
        let sql = first_statement(sql);
        let all: Vec<Token> = tokens(sql).collect();
        let Some(opening) = all.iter().position(|token| token.is("(")) else {
            return Self::default();
        };
        let Some(closing) = closing_parenthesis(&all, opening) else { return Self::default() };

        let mut items = Vec::new();
        let mut start = opening + 1;
        for end in outside_parentheses(&all, opening + 1) {
            if all[end].is(",") || end == closing {
                if start < end {
                    items.push(Item { sql, tokens: all[start..end].to_vec() });
                }
                start = end + 1;
            }
            if end == closing {
                break;
            }
        }
        let (before_tail, rest) = sql.split_at(all[closing].end());
        let semicolon = tokens(rest).find(|token| token.is(";"));
        Self {
            items,
            before_tail,
            tail: &rest[..semicolon.map_or(rest.len(), |token| token.start)],
        }
    }
}

/// The text before the first `;` that is outside parentheses. A module's arguments may hold one. It is not
/// meant for a trigger, whose body has several.
pub fn first_statement(sql: &str) -> &str {
    let all: Vec<Token> = tokens(sql).collect();
    match outside_parentheses(&all, 0).into_iter().find(|&at| all[at].is(";")) {
        Some(semicolon) => &sql[..all[semicolon].start],
        None => sql,
    }
}

/// The position of the `)` that closes the `(` at `opening`.
pub(super) fn closing_parenthesis(all: &[Token], opening: usize) -> Option<usize> {
    outside_parentheses(all, opening + 1).into_iter().find(|&at| all[at].is(")"))
}

/// The positions, from `start` on, of the tokens that are outside every pair of parentheses which opens there
/// or later. Such a pair's own two are left out, so any `)` among these closes an earlier `(`, or none.
pub(super) fn outside_parentheses(all: &[Token], start: usize) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut depth = 0_usize;
    for (at, token) in all.iter().enumerate().skip(start) {
        if token.is("(") {
            depth += 1;
        } else if depth == 0 {
            positions.push(at);
        } else if token.is(")") {
            depth -= 1;
        }
    }
    positions
}
