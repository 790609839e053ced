//! The columns and the options of `CREATE TABLE`.

use std::ops::Range;

use super::list::{ListItem, ParenthesizedList, closing_parenthesis, outside_parentheses};
use crate::token::{Token, tokens};

/// The keywords that start a table constraint in `CREATE TABLE`. An item that starts with any other
/// word defines a column.
const TABLE_CONSTRAINT_KEYWORDS: [&str; 5] =
    ["CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"];

/// A `CREATE TABLE` statement, split into its column definitions and its options.
#[derive(Debug)]
pub struct CreateTable<'a> {
    /// The column definitions in their order, without the table's constraints.
    pub columns: Vec<ColumnDefinition<'a>>,
    /// The statement from its start through the parenthesis that closes the column definitions.
    pub before_options: &'a str,
    /// The table's options, such as `WITHOUT ROWID`, which follow the column definitions.
    pub options: &'a str,
}

/// One column's definition in `CREATE TABLE`: its name, type and constraints.
#[derive(Debug)]
pub struct ColumnDefinition<'a>(ListItem<'a>);

/// The `AS (…)` clause of a generated column.
#[derive(Debug)]
pub struct GeneratedClause<'a> {
    /// The generated column's expression, with its parentheses.
    pub expression: &'a str,
    /// The bytes of the `CREATE TABLE` statement that the expression takes up.
    pub byte_range: Range<usize>,
    /// Whether the generated column is `STORED` in the rows. Otherwise its value is computed
    /// whenever it is read.
    pub is_stored: bool,
}

impl<'a> CreateTable<'a> {
    /// Splits a `CREATE TABLE` statement into its column definitions and its options.
    pub fn parse(sql: &'a str) -> Self {
        let ParenthesizedList {
            items,
            sql_through_closing_parenthesis: before_tail,
            sql_after_closing_parenthesis: tail,
        } = ParenthesizedList::parse(sql);
        let mut columns = Vec::new();
        for item in items {
            let is_constraint =
                TABLE_CONSTRAINT_KEYWORDS.iter().any(|word| item.tokens()[0].is(word));
            if !is_constraint {
                columns.push(ColumnDefinition(item));
            }
        }
        Self { columns, before_options: before_tail, options: tail }
    }

    /// Whether a word such as `STRICT` or `WITHOUT` is among the table's options.
    pub fn has_option(&self, word: &str) -> bool {
        tokens(self.options).any(|token| token.is(word))
    }

    /// Whether any column of the table is a generated column, stored or not.
    pub fn has_generated_column(&self) -> bool {
        self.columns.iter().any(|column| column.generated_clause().is_some())
    }

    /// The name and the expression of each generated column that is not stored.
    pub fn virtual_generated_columns(&self) -> Vec<(String, &'a str)> {
        let mut computed = Vec::new();
        for column in &self.columns {
            if let Some(generated) = column.generated_clause()
                && !generated.is_stored
            {
                computed.push((column.name(), generated.expression));
            }
        }
        computed
    }
}

impl<'a> ColumnDefinition<'a> {
    /// The column's name, without quotes.
    pub fn name(&self) -> String {
        let first = self.0.tokens()[0];
        first.as_name().map_or_else(|| first.text.into(), String::from)
    }

    /// The token after the column's name, which is the first word of its type if it declares one.
    pub fn type_word(&self) -> Option<Token<'a>> {
        self.0.tokens().get(1).copied()
    }

    /// Whether brackets follow the first word of the column's type, as in `INTEGER[]`, which a fork
    /// of SQLite allows.
    pub fn is_array(&self) -> bool {
        self.0.tokens().get(2).is_some_and(|token| token.text.starts_with('['))
    }

    /// The column's `AS (…)` clause, if it is a generated column. An `AS` within parentheses does
    /// not count, since it belongs to a `CAST` or a subquery.
    pub fn generated_clause(&self) -> Option<GeneratedClause<'a>> {
        let all = self.0.tokens();
        let starts_expression =
            |at: usize| all[at].is("AS") && all.get(at + 1).is_some_and(|next| next.is("("));
        let opening =
            outside_parentheses(all, 0).into_iter().rfind(|&at| starts_expression(at))? + 1;
        let closing = closing_parenthesis(all, opening)?;
        Some(GeneratedClause {
            expression: self.0.text_between(opening, closing),
            byte_range: all[opening].start..all[closing].end(),
            is_stored: all.get(closing + 1).is_some_and(|next| next.is("STORED")),
        })
    }

    /// Whether a generated column may be computed from the column `source`. Any token from the
    /// first `AS` on counts, even a string, since a wrong "no" would show a withheld value.
    pub fn may_be_computed_from(&self, source: &str) -> bool {
        let mut from_keyword = self.0.tokens().iter().skip_while(|token| !token.is("AS"));
        from_keyword.any(|token| token.is_name(source))
    }
}
