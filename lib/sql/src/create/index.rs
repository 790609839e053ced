//! The terms and the condition of `CREATE INDEX`.

use super::list::{ListItem, ParenthesizedList};
use crate::token::tokens;

/// A `CREATE INDEX` statement, split into its terms and its condition.
#[derive(Debug)]
pub struct CreateIndex<'a> {
    /// The columns and expressions that the index sorts by, each with its `COLLATE` and its
    /// direction.
    pub terms: Vec<ListItem<'a>>,
    /// A partial index's condition, from the word `WHERE` on. The text is empty for any other
    /// index.
    pub condition: &'a str,
}

impl<'a> CreateIndex<'a> {
    /// Splits a `CREATE INDEX` statement into its terms and its condition.
    pub fn parse(sql: &'a str) -> Self {
        let ParenthesizedList { items, sql_after_closing_parenthesis: tail, .. } =
            ParenthesizedList::parse(sql);
        let condition = match tokens(tail).find(|token| token.is("WHERE")) {
            Some(keyword) => &tail[keyword.start..],
            None => "",
        };
        Self { terms: items, condition }
    }
}
