//! Warns where a query that runs without an error is likely to mislead.

use std::{collections::BTreeSet, time::Duration};

use shop_sql_lexer::{
    gate::OneQuery,
    names::{typed, typed_in},
    token::{Kind, Token, tokens},
};
use shop_sql_wire::{
    call::Argument,
    replies::{Storage, StorageKind},
};

use super::{binding::bind, job::Job};
use crate::{
    allowance,
    catalog::{Column, stand_in_for},
    error::{Error, Result},
    functions::{NULL_DATE, NULL_DATE_FAILURE},
    stored_as::iso_separator,
};

const DATE_FUNCTIONS: [&str; 7] =
    ["date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"];
const MAX_TABLES: usize = 12;
const MAX_MENTIONS: usize = 50;
/// For running a query again to see its date functions' results: a few milliseconds, or about a second.
const GLANCE_TICKS: u64 = 200;
const SEARCH_TICKS: u64 = 20_000;
const TIME: Duration = Duration::from_secs(2);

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
        let Some(table) = job.session.visible_table(name)? else { continue };
        let name = &table.name;
        let is_named = |column: &Column| names_column(&all, &distinct, name, &column.name);
        let is_read = |column: &Column| !column.is_rowid && (has_star || is_named(column));
        for (column, storage) in job.session.storage(table, is_read)? {
            if let Some(warning) =
                in_words(&format!("{}.{}", typed_in(job.database(), name), typed(&column)), &storage)
            {
                job.warn(warning);
            }
        }
        let judged = job.session.judged(table)?;
        for column in &judged.columns {
            if let Some(&own) = judged.separators.borrow().get(&column.name)
                && is_named(column)
                && all.iter().any(|token| {
                    token.kind == Kind::String
                        && iso_separator(&token.text[1..]).is_some_and(|used| used != own)
                })
            {
                job.warn(format!(
                    "{}.{} is written like '2026-03-14{}15:09:26', and a time in the query is not. They compare as text, so write it alike.",
                    typed_in(job.database(), name),
                    typed(&column.name),
                    char::from(own)
                ));
            }
            if let Some(collation) = column.foreign_collation.as_ref().filter(|_| is_named(column)) {
                job.warn(format!(
                    "{}.{} has the collation {collation}, which only the database's own program has. {} stands in for it, \
                     so comparisons and order can differ from that program's.",
                    typed_in(job.database(), name),
                    typed(&column.name),
                    stand_in_for(collation)
                ));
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

fn in_words(column: &str, storage: &Storage) -> Option<String> {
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
    Some(format!("{column} {what}. {}", advice.join(" ")))
}

/// The query must run as it is written, so a copy runs for a moment in which such a NULL is an error.
/// `is_suspect` gives it longer.
pub fn warn_of_null_dates(job: &Job, query: &OneQuery, arguments: &[(String, Argument)], is_suspect: bool) {
    let Some(watched) = with_watched_dates(query.text()) else { return };
    let ticks = if is_suspect { SEARCH_TICKS } else { GLANCE_TICKS };
    let outcome = allowance::within_ticks(TIME.min(job.time_left() / 4), ticks, || -> Result<()> {
        let mut statement = job.session.prepare_for_tool(&watched)?;
        bind(&mut statement, arguments)?;
        let mut rows = statement.raw_query();
        while rows.next()?.is_some() {}
        Ok(())
    });
    if let Err(Error::Failed(failure)) = outcome
        && let Some(function) = failure.message.strip_prefix(NULL_DATE_FAILURE)
    {
        job.warn(format!(
            "{function}() gave NULL for arguments that were not NULL: it could not read the value, the format or a modifier. \
             It reads ISO text such as '2026-03-14 15:09:26', and Unix seconds with 'unixepoch'; strptime() reads other text."
        ));
    }
}

pub fn calls_a_date_function(query: &OneQuery) -> bool {
    let mut previous = None;
    tokens(query.text()).any(|token| previous.replace(token).is_some_and(|name| is_date_call(&name, &token)))
}

fn is_date_call(name: &Token, next: &Token) -> bool {
    next.is("(") && DATE_FUNCTIONS.iter().any(|function| name.is(function))
}

/// `date(a, b)` becomes `coalesce(date(a, b), watcher('date', a, b))`. None if there is no such call.
fn with_watched_dates(sql: &str) -> Option<String> {
    let all: Vec<Token> = tokens(sql).collect();
    let (mut watched, mut copied) = (String::new(), 0);
    // For each open parenthesis, the date function that it belongs to and where its arguments start.
    let mut open: Vec<Option<(&str, usize)>> = Vec::new();
    for (at, token) in all.iter().enumerate() {
        if token.is("(") {
            let name = all[..at].last().filter(|name| {
                is_date_call(name, token) && all.get(at + 1).is_some_and(|next| !next.is(")"))
            });
            if let Some(name) = name {
                watched += &format!("{} coalesce(", &sql[copied..name.start]);
                copied = name.start;
            }
            open.push(name.map(|name| (name.text, token.end())));
        } else if token.is(")")
            && let Some((name, start)) = open.pop()?
        {
            watched += &format!(
                "{}, {NULL_DATE}('{name}', {}))",
                &sql[copied..token.end()],
                &sql[start..token.start]
            );
            copied = token.end();
        }
        // Calls within calls repeat their arguments.
        if watched.len() > 10 * sql.len() {
            return None;
        }
    }
    (copied > 0).then(|| watched + &sql[copied..])
}
