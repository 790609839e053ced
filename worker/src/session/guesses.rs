//! Finds a rule that would go by a collation or a type that only the database's own program has, and so could
//! show what it is meant to withhold.

use std::collections::HashSet;

use shop_sql_lexer::{
    names::quote,
    sources::sources,
    token::{Kind, Token, tokens},
};

use super::agent::Session;
use crate::{
    catalog::{self, Object, computed_on_reading},
    connection::Author,
    error::{Result, or_sql_error},
};

/// After a column, each of these reads it without its collation.
const NEUTRAL: [&str; 7] = ["COLLATE", "LIKE", "GLOB", "REGEXP", "|", "ISNULL", "NOTNULL"];
/// Before a parenthesis, these keep or use the collation of what is in it. Other words are plain functions.
const NO_PLAIN_FUNCTIONS: &str = "AND OR NOT IN IS BETWEEN CASE WHEN THEN ELSE WHERE ON HAVING BY SELECT DISTINCT FROM USING VALUES CAST min max nullif";

impl Session {
    /// Why `rule` on `table` cannot be trusted, if it, or a view or a generated column that it reads, rests on a guess.
    pub(super) fn guess_behind(&self, table: &str, rule: &str) -> Result<Option<String>> {
        if !self.connection.has_foreign_columns() {
            return Ok(None);
        }
        let stored = &self.schema()?.catalog;
        // Each with the table whose columns it can name, and the name of what it defines.
        let mut pending: Vec<(&str, &str, Option<String>)> = vec![(table, rule, None)];
        let mut seen = HashSet::new();
        while let Some((owner, sql, defined)) = pending.pop() {
            if !seen.insert((owner, sql)) {
                continue;
            }
            let all: Vec<Token> = tokens(sql).collect();
            let read = sources(sql);
            for object in
                read.iter().map(|source| &*source.name).chain([owner]).filter_map(|name| stored.find(name))
            {
                if let Some(guess) = self.guess_about(object, &all)? {
                    return Ok(Some(match defined {
                        Some(name) => format!(
                            "the rule reads {name}, and has to spell out its definition. There, {guess}"
                        ),
                        None => guess,
                    }));
                }
                if object.kind == catalog::Kind::View {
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
    fn guess_about(&self, object: &Object, all: &[Token]) -> Result<Option<String>> {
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
                && mentions(all, &name).any(|at| !is_only_shown(all, at))
            {
                return Ok(Some(format!(
                    "{name} has a type whose values only the database's own program can decode, so no rule can go by them. \
                     Hide the column, or use another."
                )));
            }
            if let Some(collation) = self.connection.foreign_collation(&table, &origin)
                && mentions(all, &name).any(|at| may_be_compared(all, at))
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

/// Where the column at `at` starts, with its table's name.
fn start_of(all: &[Token], at: usize) -> usize {
    if at >= 2 && all[at - 1].is(".") { at - 2 } else { at }
}

/// In a view, a bare column before the first `FROM` is only passed on.
fn is_only_shown(all: &[Token], at: usize) -> bool {
    let is =
        |at: usize, words: &[&str]| all.get(at).is_some_and(|token| words.iter().any(|word| token.is(word)));
    let alias = all.get(at + 2).filter(|_| is(at + 1, &["AS"])).and_then(Token::name);
    let is_alias_used = alias.is_some_and(|alias| mentions(&all[at + 3..], &alias).next().is_some());
    !is_alias_used
        && is(0, &["SELECT"])
        && !(0..at).any(|earlier| is(earlier, &["FROM", "("]))
        && is(start_of(all, at).saturating_sub(1), &["SELECT", ",", "AS"])
        && is(at + 1, &[",", "AS", "FROM"])
}

/// True unless the tokens around the column at `at` show that its collation plays no part.
fn may_be_compared(all: &[Token], at: usize) -> bool {
    let is =
        |at: usize, words: &[&str]| all.get(at).is_some_and(|token| words.iter().any(|word| token.is(word)));
    let start = start_of(all, at);
    let before = |steps: usize, words: &[&str]| start >= steps && is(start - steps, words);
    let keywords: Vec<&str> = NO_PLAIN_FUNCTIONS.split(' ').collect();
    let follows_a_function =
        before(1, &["("]) && start >= 2 && all[start - 2].name().is_some() && !before(2, &keywords);
    let after_not = at + 1 + usize::from(is(at + 1, &["NOT"]));
    let is_null_test = is(at + 1, &["IS"]) && is(at + 2 + usize::from(is(at + 2, &["NOT"])), &["NULL"]);
    !(is(after_not, &NEUTRAL)
        || is(at + 1, &["||", "."])
        || before(1, &["||", "|"])
        || is_null_test
        || is_only_shown(all, at)
        || follows_a_function && is(at + 1, &[",", ")"])
        || before(1, &["THEN", "ELSE"]) && is(at + 1, &["WHEN", "ELSE", "END"]))
}
