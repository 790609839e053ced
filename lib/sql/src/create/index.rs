//! The terms and the condition of `CREATE INDEX`.

use super::list::{Item, List};
use crate::token::tokens;

/// An index's statement, split up.
#[derive(Debug)]
pub struct Index<'a> {
    /// The columns and expressions that it sorts by, each with its `COLLATE` and its direction.
    pub terms: Vec<Item<'a>>,
    /// A partial index's condition, from the word `WHERE` on. It is empty for any other index.
    pub condition: &'a str,
}

impl<'a> Index<'a> {
    /// Splits an index's statement.
    pub fn of(sql: &'a str) -> Self {
        let List { items, tail, .. } = List::of(sql);
        let condition = match tokens(tail).find(|token| token.is("WHERE")) {
            Some(keyword) => &tail[keyword.start..],
            None => "",
        };
        Self { terms: items, condition }
    }
}
