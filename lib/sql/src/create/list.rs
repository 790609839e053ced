//! Splits a statement at its commas, parentheses and `;`.

use crate::token::{Token, tokens};

/// One comma-separated item in the parentheses of a `CREATE` statement, such as a column's
/// definition. An item has at least one token.
#[derive(Clone, Debug)]
pub struct ListItem<'a> {
    /// The whole text that was split, which the tokens' positions refer to.
    sql: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> ListItem<'a> {
    /// The item's tokens, of which there is at least one.
    pub fn tokens(&self) -> &[Token<'a>] {
        &self.tokens
    }

    /// The item's text from its first token to its last, with the comments between them.
    pub fn text(&self) -> &'a str {
        &self.sql[self.tokens[0].start..self.end()]
    }

    /// The item's text from `start` on, which is a byte offset in the whole statement.
    pub(super) fn text_from(&self, start: usize) -> &'a str {
        &self.sql[start..self.end()]
    }

    /// The item's text from the token at position `first` to the token at position `last`,
    /// inclusive.
    pub(super) fn text_between(&self, first: usize, last: usize) -> &'a str {
        &self.sql[self.tokens[first].start..self.tokens[last].end()]
    }

    /// The byte offset in the whole statement just past the item's last token.
    fn end(&self) -> usize {
        self.tokens[self.tokens.len() - 1].end()
    }
}

/// A `CREATE` statement, split at its first pair of parentheses and at the commas between them.
#[derive(Debug, Default)]
pub(super) struct ParenthesizedList<'a> {
    /// The comma-separated items between the parentheses.
    pub items: Vec<ListItem<'a>>,
    /// The statement from its start through the closing parenthesis.
    pub sql_through_closing_parenthesis: &'a str,
    /// The text after the closing parenthesis, up to any `;`.
    pub sql_after_closing_parenthesis: &'a str,
}

impl<'a> ParenthesizedList<'a> {
    /// Splits a statement's first pair of parentheses into items, and leaves out empty items. The
    /// list is empty if the statement has no parenthesis, or does not close its first.
    pub fn parse(sql: &'a str) -> Self {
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
                    items.push(ListItem { sql, tokens: all[start..end].to_vec() });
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
            sql_through_closing_parenthesis: before_tail,
            sql_after_closing_parenthesis: &rest
                [..semicolon.map_or(rest.len(), |token| token.start)],
        }
    }
}

/// The part of `sql` before the first `;` that is outside parentheses, since a virtual table's
/// arguments may hold a `;`. Do not pass a trigger, whose body has several.
pub fn first_statement(sql: &str) -> &str {
    let all: Vec<Token> = tokens(sql).collect();
    match outside_parentheses(&all, 0).into_iter().find(|&at| all[at].is(";")) {
        Some(semicolon) => &sql[..all[semicolon].start],
        None => sql,
    }
}

/// The position among the tokens of the `)` that closes the `(` at position `opening`.
pub(super) fn closing_parenthesis(all: &[Token], opening: usize) -> Option<usize> {
    outside_parentheses(all, opening + 1).into_iter().find(|&at| all[at].is(")"))
}

/// The positions of the tokens from `start` on, skipping each parenthesized group that opens there
/// or later. So any `)` among these tokens closes a `(` before `start`, or none.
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
