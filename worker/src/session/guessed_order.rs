//! Finds a rule that would compare by a collation that is only a guess, and so could show what it is meant to withhold.

use shop_sql_lexer::{
    sources::sources,
    token::{Kind, Token, tokens},
};

use super::agent::Session;
use crate::{catalog, error::Result};

/// After a column, each of these reads it without its collation.
const NEUTRAL: [&str; 7] = ["COLLATE", "LIKE", "GLOB", "REGEXP", "|", "ISNULL", "NOTNULL"];
/// Before a parenthesis, these keep or use the collation of what is in it. Other words are plain functions.
const NO_PLAIN_FUNCTIONS: &str = "AND OR NOT IN IS BETWEEN CASE WHEN THEN ELSE WHERE ON HAVING BY SELECT DISTINCT FROM USING VALUES CAST min max nullif";

impl Session {
    /// The column and its collation, if `rule` on `table` may compare one that only the database's own program has.
    pub(super) fn guessed_comparison(&self, table: &str, rule: &str) -> Result<Option<(&str, &str)>> {
        let mut read: Vec<String> =
            sources(rule).into_iter().map(|source| source.name.into_owned()).collect();
        read.push(table.into());
        let stored = &self.schema()?.catalog;
        let reads_a_view =
            read.iter().filter_map(|name| stored.find(name)).any(|object| object.kind == catalog::Kind::View);
        let all: Vec<Token> = tokens(rule).collect();
        let is_compared = |column: &str| {
            (0..all.len())
                .any(|at| all[at].kind != Kind::String && all[at].names(column) && may_be_compared(&all, at))
        };
        let mut suspects = self.connection.foreign_collations().iter().filter(|((owner, column), _)| {
            (reads_a_view || read.iter().any(|name| name.eq_ignore_ascii_case(owner))) && is_compared(column)
        });
        Ok(suspects.next().map(|((_, column), collation)| (column.as_str(), collation.as_str())))
    }
}

/// True unless the tokens around the column at `at` show that its collation plays no part.
fn may_be_compared(all: &[Token], at: usize) -> bool {
    let is =
        |at: usize, words: &[&str]| all.get(at).is_some_and(|token| words.iter().any(|word| token.is(word)));
    let start = if at >= 2 && is(at - 1, &["."]) { at - 2 } else { at };
    let before = |steps: usize, words: &[&str]| start >= steps && is(start - steps, words);
    let keywords: Vec<&str> = NO_PLAIN_FUNCTIONS.split(' ').collect();
    let follows_a_function =
        before(1, &["("]) && start >= 2 && all[start - 2].name().is_some() && !before(2, &keywords);
    let after_not = at + 1 + usize::from(is(at + 1, &["NOT"]));
    let is_null_test = is(at + 1, &["IS"]) && is(at + 2 + usize::from(is(at + 2, &["NOT"])), &["NULL"]);
    // In a policy's view, what comes before the first FROM is only shown.
    let is_only_shown = is(0, &["SELECT"])
        && !(0..at).any(|earlier| is(earlier, &["FROM", "("]))
        && before(1, &["SELECT", ","])
        && is(at + 1, &[",", "AS", "FROM"]);
    !(is(after_not, &NEUTRAL)
        || is(at + 1, &["||", "."])
        || before(1, &["||", "|"])
        || is_null_test
        || is_only_shown
        || follows_a_function && is(at + 1, &[",", ")"])
        || before(1, &["THEN", "ELSE"]) && is(at + 1, &["WHEN", "ELSE", "END"]))
}
