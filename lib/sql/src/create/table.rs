//! The columns and the options of `CREATE TABLE`.

use std::ops::Range;

use super::list::{Item, List, closing_parenthesis, outside_parentheses};
use crate::token::{Token, tokens};

/// The words that start a table's constraint. Any other starts a column.
const CONSTRAINTS: [&str; 5] = ["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"];

/// A table's statement, split up.
#[derive(Debug)]
pub struct Table<'a> {
    /// In the order of declaration, without the table's constraints.
    pub columns: Vec<Column<'a>>,
    /// The statement up to and with the parenthesis that closes its list.
    pub before_options: &'a str,
    /// What follows the list, such as `WITHOUT ROWID`.
    pub options: &'a str,
}

/// One column's name, type and constraints.
#[derive(Debug)]
pub struct Column<'a>(Item<'a>);

/// The `AS (…)` of a generated column.
#[derive(Debug)]
pub struct Generated<'a> {
    /// With its parentheses.
    pub expression: &'a str,
    /// The bytes of the statement that `expression` takes up.
    pub place: Range<usize>,
    /// Whether the rows hold the value. Otherwise it is computed whenever it is read.
    pub is_stored: bool,
}

impl<'a> Table<'a> {
    /// Splits a table's statement.
    pub fn of(sql: &'a str) -> Self {
        let List { items, before_tail, tail } = List::of(sql);
        let mut columns = Vec::new();
        for item in items {
            let is_constraint = CONSTRAINTS.iter().any(|word| item.tokens()[0].is(word));
            if !is_constraint {
                columns.push(Column(item));
            }
        }
        Self { columns, before_options: before_tail, options: tail }
    }

    /// Whether a word such as `STRICT` or `WITHOUT` is among the options.
    pub fn has_option(&self, word: &str) -> bool {
        tokens(self.options).any(|token| token.is(word))
    }

    /// Whether any column is generated, be it stored or not.
    pub fn has_generated_column(&self) -> bool {
        self.columns.iter().any(|column| column.generated().is_some())
    }

    /// The name and the expression of each generated column that is not stored.
    pub fn computed_on_reading(&self) -> Vec<(String, &'a str)> {
        let mut computed = Vec::new();
        for column in &self.columns {
            if let Some(generated) = column.generated()
                && !generated.is_stored
            {
                computed.push((column.name(), generated.expression));
            }
        }
        computed
    }
}

impl<'a> Column<'a> {
    /// Its name, without quotes.
    pub fn name(&self) -> String {
        let first = self.0.tokens()[0];
        first.name().map_or_else(|| first.text.into(), String::from)
    }

    /// The token after the name. It is the first word of the type, if the column has one.
    pub fn type_word(&self) -> Option<Token<'a>> {
        self.0.tokens().get(1).copied()
    }

    /// Whether brackets follow that word, as in a fork's `INTEGER[]`.
    pub fn is_array(&self) -> bool {
        self.0.tokens().get(2).is_some_and(|token| token.text.starts_with('['))
    }

    /// None unless it is a generated column. An `AS` within parentheses belongs to a `CAST` or a subquery.
    pub fn generated(&self) -> Option<Generated<'a>> {
        let all = self.0.tokens();
        let starts_expression =
            |at: usize| all[at].is("AS") && all.get(at + 1).is_some_and(|next| next.is("("));
        let opening =
            outside_parentheses(all, 0).into_iter().rfind(|&at| starts_expression(at))? + 1;
        let closing = closing_parenthesis(all, opening)?;
        Some(Generated {
            expression: self.0.text_between(opening, closing),
            place: all[opening].start..all[closing].end(),
            is_stored: all.get(closing + 1).is_some_and(|next| next.is("STORED")),
        })
    }

    /// Whether a generated column may be computed from the column `source`. Any token from the first `AS` on
    /// counts, even a string, since a wrong "no" would show a withheld value.
    pub fn may_be_computed_from(&self, source: &str) -> bool {
        let mut from_keyword = self.0.tokens().iter().skip_while(|token| !token.is("AS"));
        from_keyword.any(|token| token.names(source))
    }
}
