//! Warns where a column that a query reads is likely to mislead.

use std::collections::BTreeSet;

use shop_sql_engine::{
    catalog::{Column, stand_in_for},
    error::Result,
};
use shop_sql_syntax::{
    admission::OneQuery,
    names::{typed, typed_in},
    token::{Kind, Token, tokens},
};
use shop_sql_wire::replies::{Storage, StorageKind};

use super::{
    samples,
    stored_as::{Spelling, iso_separator},
};
use crate::job::Job;

const MAX_TABLES: usize = 12;
const MAX_MENTIONS: usize = 50;

/// Of the columns that the query names, and those that a `*` brings.
pub fn warn_of_columns(job: &Job, query: &OneQuery) -> Result<()> {
    let sources = job.own_sources(query);
    if sources.is_empty() {
        return Ok(());
    }
    let all: Vec<Token> = tokens(query.text()).collect();
    let has_star = all
        .windows(2)
        .any(|pair| pair[1].is("*") && ["SELECT", "DISTINCT", ",", "."].iter().any(|word| pair[0].is(word)));
    let distinct: BTreeSet<String> = sources.iter().map(|name| name.to_ascii_lowercase()).collect();
    for name in distinct.iter().take(MAX_TABLES) {
        let Some(table) = job.agent.table(name) else { continue };
        let name = &table.name;
        let is_named = |column: &Column| names_column(&all, &distinct, name, &column.name);
        let is_read = |column: &Column| !column.is_rowid && (has_star || is_named(column));
        let warn = |column: &str, what: String| {
            job.warn(format!("{}.{} {what}", typed_in(job.database(), name), typed(column)));
        };
        for (column, storage) in samples::storage(job.agent, table, is_read)? {
            if let Some(what) = in_words(&storage) {
                warn(&column, what);
            }
        }
        let judged = samples::judged(job.agent, table)?;
        for column in &judged.columns {
            if let Some(&spelling) = judged.spellings.borrow().get(&column.name)
                && let Some(what) = unlike_a_literal(spelling, &column.name, &all)
                && is_named(column)
            {
                warn(&column.name, what);
            }
        }
        for (column, stored) in samples::foreign_columns(job.agent, table)? {
            if stored.may_be_encoded && is_read(&column) {
                let what = format!(
                    "has the type {}, which only the database's own program has. These are its values as stored, \
                     which that program may decode to others.",
                    stored.declared_type
                );
                warn(&column.name, what);
            }
            if let Some(collation) = stored.foreign_collation.as_ref().filter(|_| is_named(&column)) {
                let what = format!(
                    "has the collation {collation}, which only the database's own program has. {} stands in for it, \
                     so comparisons and order can differ from that program's.",
                    stand_in_for(collation)
                );
                warn(&column.name, what);
            }
        }
    }
    Ok(())
}

/// Unless each mention is after the name or the alias of another of the query's `tables`.
fn names_column(all: &[Token], tables: &BTreeSet<String>, table: &str, column: &str) -> bool {
    let means = |qualifier: &str, table: &str| {
        let alias_after = |at: usize| all[at + 1..].iter().find(|token| !token.is("AS"));
        qualifier.eq_ignore_ascii_case(table)
            || (0..all.len())
                .any(|at| all[at].names(table) && alias_after(at).is_some_and(|alias| alias.names(qualifier)))
    };
    let mentions = (0..all.len()).filter(|&at| all[at].kind != Kind::String && all[at].names(column));
    let qualifiers: BTreeSet<_> = mentions
        .map(|at| (at >= 2 && all[at - 1].is(".")).then(|| all[at - 2].name()).flatten())
        .take(MAX_MENTIONS)
        .collect();
    qualifiers.iter().any(|qualifier| match qualifier {
        Some(qualifier) => {
            means(qualifier, table) || !tables.iter().take(MAX_TABLES).any(|other| means(qualifier, other))
        }
        None => true,
    })
}

fn unlike_a_literal(spelling: Spelling, column: &str, all: &[Token]) -> Option<String> {
    match spelling {
        Spelling::IsoTime { separator } => {
            let strings = all.iter().filter(|token| token.kind == Kind::String);
            let differs =
                strings.filter_map(|token| iso_separator(&token.text[1..])).any(|used| used != separator);
            let example = format!("'2026-03-14{}15:09:26'", char::from(separator));
            differs.then(|| {
                format!("is written like {example}, and a time in the query is not. They compare as text, so write it alike.")
            })
        }
        Spelling::Digits { count } => {
            let mentions = (0..all.len()).filter(|&at| all[at].kind != Kind::String && all[at].names(column));
            let mut bounds = mentions.flat_map(|at| bounds_after(&all[at + 1..]));
            let differs =
                bounds.any(|bound| bound.text.bytes().take_while(u8::is_ascii_digit).count() != count);
            differs.then(|| {
                format!(
                    "holds digits as text, which compares with a number as text. Write CAST({} AS NUMERIC).",
                    typed(column)
                )
            })
        }
    }
}

/// The numbers in a `<`, `<=`, `>`, `>=` or `BETWEEN` at the start of `rest`.
fn bounds_after<'a>(rest: &[Token<'a>]) -> Vec<Token<'a>> {
    let bounds = match rest {
        [between, low, _, high, ..] if between.is("BETWEEN") => vec![*low, *high],
        [order, equal, bound, ..] if (order.is("<") || order.is(">")) && equal.is("=") => vec![*bound],
        [order, bound, ..] if order.is("<") || order.is(">") => vec![*bound],
        _ => Vec::new(),
    };
    bounds.into_iter().filter(|bound| bound.kind == Kind::Literal).collect()
}

fn in_words(storage: &Storage) -> Option<String> {
    let what = match storage.kind {
        StorageKind::Json | StorageKind::Jsonb => return None,
        StorageKind::NumberText => "holds numbers as text, which compares and sorts as text".into(),
        StorageKind::Mixed => {
            "holds text such as '' among its numbers, which avg() counts as 0 and max() ranks highest".into()
        }
        StorageKind::DateText => "holds dates as text that SQLite neither reads nor sorts as dates".into(),
        _ if storage.sql.is_none() => {
            "holds a time as a number, which date text cannot be compared with".into()
        }
        kind => format!("holds a time as {}, which date text cannot be compared with", kind.name()),
    };
    let reading = storage.sql.as_ref().map(|sql| format!("Read it as {sql}."));
    let advice: Vec<String> = reading.into_iter().chain(storage.note.clone()).collect();
    Some(format!("{what}. {}", advice.join(" ")))
}
