//! Compiles SQL that came from outside the worker, and words its errors.

use rusqlite::Statement;
use shop_sql_messages::failure::Code;
use shop_sql_session::AgentView;
use shop_sql_sqlite::error::{Error, Result, SqliteMessage};
use shop_sql_syntax::{
    admission::{self, OneQuery},
    names::{quote, strictly_quoted},
    token::{Kind, Token, rewrite, tokens},
};

use super::{hints, missing};

pub fn prepare<'a>(agent: &'a AgentView, query: &OneQuery) -> Result<Statement<'a>> {
    let statement = agent.compile(query)?.map_err(|error| diagnose(agent, error, query))?;
    reject_double_quoted_strings(agent, query)?;
    Ok(statement)
}

/// For an error from compiling or running `query`.
pub fn diagnose(agent: &AgentView, error: rusqlite::Error, query: &OneQuery) -> Error {
    let (offset, sql) = (offset_of(&error), query.text());
    let mut failure = match agent.worded(error, sql) {
        Error::Failed(failure) if failure.code == Code::SqlError => failure,
        other => return other,
    };
    if let Some(cause) = missing::cause_of_bare_error(agent, &failure.message, sql) {
        failure.message = cause;
    }
    // An error inside a view carries an offset into the view's own text.
    let offset = offset.filter(|&offset| points_at_culprit(sql, offset, &failure.message));
    let message = &failure.message;
    failure.hint = missing::hint_for_missing(agent, message, sql)
        .or_else(|| missing::hint_for_plain_table(agent, message, sql))
        .or_else(|| hints::for_error(agent, message, sql, offset));
    match offset {
        Some(offset) => query.locate(failure, offset).into(),
        None => failure.into(),
    }
}

/// SQLite reads a double-quoted word that names no column as a string. Turning that off would
/// break stored views, so a copy is compiled in which such words can only be names.
fn reject_double_quoted_strings(agent: &AgentView, query: &OneQuery) -> Result<()> {
    let sql = query.text();
    if !sql.contains('"') {
        return Ok(());
    }
    let strict_token = |token: &Token| strictly_quoted(token).map(|name| format!(" {name} "));
    // A subquery's unnamed column is called by its text, so a name that repeats such text changes with it.
    let starts: Vec<usize> = tokens(sql).map(|token| token.start).collect();
    let strict = rewrite(sql, |token| {
        let name = token.name().filter(|_| token.kind == Kind::QuotedName)?;
        let is_repeated = |&at: &usize| at != token.start && sql[at..].starts_with(&*name);
        match name.contains('"') && starts.iter().any(is_repeated) {
            true => Some(format!(" {} ", quote(rewrite(&name, strict_token).trim()))),
            false => strict_token(token),
        }
    });
    let strict = strict.trim();
    let Ok(Err(error)) = agent.compile(&admission::admit_with_placeholders(strict)?) else {
        return Ok(());
    };
    let skipped = offset_of(&error)
        .map_or(0, |offset| tokens(strict).take_while(|t| t.start < offset).count());
    let failure = match Error::from(error) {
        Error::Failed(failure) => failure,
        other => return Err(other),
    };
    let name = match SqliteMessage::classify(&failure.message) {
        SqliteMessage::NoSuchColumn(name) => name,
        _ => "",
    };
    match tokens(sql).skip(skipped).find(|token| token.is_double_quoted() && token.names(name)) {
        Some(token) => {
            let hint = hints::for_double_quoted(agent, name, sql);
            Err(query.locate(failure.hint(hint), token.start).into())
        }
        None => Ok(()),
    }
}

fn offset_of(error: &rusqlite::Error) -> Option<usize> {
    match error {
        rusqlite::Error::SqlInputError { offset, .. } => usize::try_from(*offset).ok(),
        _ => None,
    }
}

fn points_at_culprit(sql: &str, offset: usize, message: &str) -> bool {
    tokens(sql).find(|token| token.end() > offset).is_some_and(|token| {
        let names_something = SqliteMessage::classify(message).is_about_a_name();
        !names_something || token.name().is_some_and(|name| message.contains(&*name))
    })
}
