//! Finds a rule that would go by a collation or a type that only the database's own program has, and so could
//! show what it is meant to withhold.

use std::collections::HashSet;

use shop_sql_engine::{
    catalog,
    catalog::{Object, computed_on_reading},
    connection::Author,
    error::{Result, or_sql_error},
};
use shop_sql_syntax::{
    names::quote,
    sources::sources,
    token::{Kind, Token, tokens},
};

use crate::plan::Planned;

/// After a column, each of these reads it without its collation.
const NEUTRAL: [&str; 7] = ["COLLATE", "LIKE", "GLOB", "REGEXP", "|", "ISNULL", "NOTNULL"];
/// Before a parenthesis, these keep or use the collation of what is in it. Other words are plain functions.
const NO_PLAIN_FUNCTIONS: &str = "AND OR NOT IN IS BETWEEN CASE WHEN THEN ELSE WHERE ON HAVING BY SELECT DISTINCT FROM USING VALUES CAST min max nullif";

impl Planned {
    /// Why `rule` on `table` cannot be trusted, if it, or a view or a generated column that it reads, rests on a guess.
    pub(super) fn guess_behind(&self, table: &str, rule: &str) -> Result<Option<String>> {
        if !self.connection.has_foreign_columns() {
            return Ok(None);
        }
        let stored = &self.catalog;
        // Each with the table whose columns it can name, and the name of what it defines.
        let mut pending: Vec<(&str, &str, Option<String>)> = vec![(table, rule, None)];
        let mut seen = HashSet::new();
        while let Some((owner, sql, defined)) = pending.pop() {
            if !seen.insert((owner, sql)) {
                continue;
            }
            let all: Vec<Token> = tokens(sql).collect();
            let read = sources(sql);
            // The policy's author cannot add COLLATE to a stored definition, so only a plain comparison counts there.
            let is_compared = if defined.is_some() { is_an_operand } else { may_be_compared };
            for object in
                read.iter().map(|source| &*source.name).chain([owner]).filter_map(|name| stored.find(name))
            {
                if let Some(guess) = self.guess_about(object, &all, is_compared)? {
                    return Ok(Some(match defined {
                        Some(name) => format!(
                            "the rule reads {name}, and has to spell out its definition. There, {guess}"
                        ),
                        None => guess,
                    }));
                }
                // What the rule's own view selects would show without the rule too.
                if object.kind == catalog::Kind::View && !object.name.eq_ignore_ascii_case(owner) {
                    pending.push((&object.name, query_of(object), Some(object.name.clone())));
                }
                for (name, expression) in computed_on_reading(&object.sql) {
                    if object.kind == catalog::Kind::Table && mentions(&all, &name).next().is_some() {
                        pending.push((&object.name, expression, Some(name)));
                    }
                }
            }
        }
        Ok(None)
    }

    /// About a column of `object` that the tokens use.
    fn guess_about(
        &self,
        object: &Object,
        all: &[Token],
        is_compared: fn(&[Token], usize) -> bool,
    ) -> Result<Option<String>> {
        let sql = format!("SELECT * FROM {}.{}", self.connection.schema, quote(&object.name));
        let mut columns: Vec<[String; 3]> = Vec::new();
        if object.kind == catalog::Kind::Table {
            let stored = or_sql_error(self.connection.stored_columns(&object.name))?.unwrap_or_default();
            columns.extend(
                stored.into_iter().map(|column| [column.name.clone(), object.name.clone(), column.name]),
            );
        } else if let Ok(statement) = self.connection.compile(Author::Server, &sql) {
            // A view can give a column another name.
            columns.extend(statement.columns_with_metadata().filter_map(|column| {
                Some([column.name(), column.table_name()?, column.origin_name()?].map(String::from))
            }));
        }
        for [name, table, origin] in columns {
            if self.connection.may_be_encoded(&table, &origin)
                && mentions(all, &name).any(|at| !is_only_shown(all, at) && !is_only_disguised(all, at))
            {
                return Ok(Some(format!(
                    "{name} has a type whose values only the database's own program can decode, so no rule can go by them. \
                     Hide the column, or use another."
                )));
            }
            if let Some(collation) = self.connection.foreign_collation(&table, &origin)
                && mentions(all, &name).any(|at| is_compared(all, at))
            {
                return Ok(Some(format!(
                    "{name} has the collation {collation}, which only the database's own program has. Say how to compare it: \
                     write {name} COLLATE BINARY or {name} COLLATE NOCASE."
                )));
            }
        }
        Ok(None)
    }
}

fn query_of(view: &Object) -> &str {
    let definition = view.definition();
    tokens(definition).find(|token| token.is("AS")).map_or(definition, |word| &definition[word.end()..])
}

fn mentions<'a>(all: &'a [Token], column: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..all.len()).filter(move |&at| all[at].kind != Kind::String && all[at].names(column))
}

fn is_one_of(all: &[Token], at: usize, words: &[&str]) -> bool {
    all.get(at).is_some_and(|token| words.iter().any(|word| token.is(word)))
}

fn is_null_test(all: &[Token], at: usize) -> bool {
    let negated = usize::from(is_one_of(all, at + 2, &["NOT"]));
    is_one_of(all, at + 1, &["IS"]) && is_one_of(all, at + 2 + negated, &["NULL"])
}

/// Where the value itself plays no part.
fn is_only_disguised(all: &[Token], at: usize) -> bool {
    let start = start_of(all, at);
    let is_argument =
        start >= 2 && is_one_of(all, start - 2, &["pseudonym", "redact"]) && all[start - 1].is("(");
    is_null_test(all, at) || is_argument && is_one_of(all, at + 1, &[",", ")"])
}

/// Whether a comparison's operator is next to the column at `at`.
fn is_an_operand(all: &[Token], at: usize) -> bool {
    const OPERATORS: [&str; 8] = ["=", "<", ">", "!", "IS", "IN", "BETWEEN", "CASE"];
    let after = at + 1 + usize::from(is_one_of(all, at + 1, &["NOT"]));
    let is_beside =
        is_one_of(all, start_of(all, at).saturating_sub(1), &OPERATORS) || is_one_of(all, after, &OPERATORS);
    is_beside && may_be_compared(all, at)
}

/// Where the column at `at` starts, with its table's name.
fn start_of(all: &[Token], at: usize) -> usize {
    if at >= 2 && all[at - 1].is(".") { at - 2 } else { at }
}

/// In a view, a bare column before the first `FROM` is only passed on.
fn is_only_shown(all: &[Token], at: usize) -> bool {
    let is = |at: usize, words: &[&str]| is_one_of(all, at, words);
    let alias = all.get(at + 2).filter(|_| is(at + 1, &["AS"])).and_then(Token::name);
    let from = all.iter().position(|token| token.is("FROM")).unwrap_or_default();
    let is_use = |later: usize| later > from && !is(later - 1, &["AS"]) && !is(later + 1, &["COLLATE"]);
    let is_alias_used = alias.is_some_and(|alias| mentions(all, &alias).any(is_use));
    !is_alias_used
        && is(0, &["SELECT"])
        && !(0..at).any(|earlier| is(earlier, &["FROM", "("]))
        && is(start_of(all, at).saturating_sub(1), &["SELECT", ",", "AS"])
        && is(at + 1, &[",", "AS", "FROM"])
}

/// True unless the tokens around the column at `at` show that its collation plays no part.
fn may_be_compared(all: &[Token], at: usize) -> bool {
    let is = |at: usize, words: &[&str]| is_one_of(all, at, words);
    let start = start_of(all, at);
    let before = |steps: usize, words: &[&str]| start >= steps && is(start - steps, words);
    let keywords: Vec<&str> = NO_PLAIN_FUNCTIONS.split(' ').collect();
    let follows_a_function =
        before(1, &["("]) && start >= 2 && all[start - 2].name().is_some() && !before(2, &keywords);
    let after_not = at + 1 + usize::from(is(at + 1, &["NOT"]));
    !(is(after_not, &NEUTRAL)
        || is(at + 1, &["||", "."])
        || before(1, &["||", "|"])
        || is_null_test(all, at)
        || is_only_shown(all, at)
        || follows_a_function && is(at + 1, &[",", ")"])
        || before(1, &["THEN", "ELSE"]) && is(at + 1, &["WHEN", "ELSE", "END"]))
}
