//! Compiles SQL that came from outside the worker, and adds a position and a hint to its errors.

use rusqlite::Statement;
use shop_sql_messages::failure::FailureCode;
use shop_sql_session::AgentVisibleDatabase;
use shop_sql_sqlite::error::{Error, Result, SqliteMessage};
use shop_sql_syntax::{
    admission::{self, AdmittedQuery},
    names::{double_quotes_to_backticks, quote_name},
    token::{Token, TokenKind, replace_tokens, tokens},
};

use super::{hints, missing_features};

/// Compiles an admitted query with the agent's rights. An error gets a position and a hint, and a
/// double-quoted word that names no column is an error too.
pub fn prepare_with_hints<'a>(
    agent: &'a AgentVisibleDatabase,
    query: &AdmittedQuery,
) -> Result<Statement<'a>> {
    let statement = match agent.compile(query)? {
        Ok(statement) => statement,
        Err(error) => return Err(diagnose_compile_error(agent, error, query)),
    };
    reject_double_quoted_strings(agent, query)?;
    Ok(statement)
}

/// Diagnoses an error from compiling `query`. If the query can be rewritten so that it compiles,
/// that is a better hint than any other.
fn diagnose_compile_error(
    agent: &AgentVisibleDatabase,
    error: rusqlite::Error,
    query: &AdmittedQuery,
) -> Error {
    let mut diagnosed = diagnose_sql_error(agent, error, query);
    if let Error::Failed(failure) = &mut diagnosed
        && failure.code == FailureCode::SqlError
        && let Some(hint) = hints::hint_with_mended_query(agent, query.text())
    {
        failure.hint = Some(hint);
    }
    diagnosed
}

/// Turns SQLite's error from compiling or running `query` into the error for the agent. A mistake
/// in the SQL gets its position in the query and a hint, where those can be told.
pub fn diagnose_sql_error(
    agent: &AgentVisibleDatabase,
    error: rusqlite::Error,
    query: &AdmittedQuery,
) -> Error {
    let sql = query.text();
    let reported_offset = error_offset(&error);
    let mut failure = match agent.error_for_agent(error, sql) {
        Error::Failed(failure) if failure.code == FailureCode::SqlError => failure,
        other => return other,
    };
    if let Some(cause) = missing_features::cause_of_unexplained_error(agent, &failure.message, sql)
    {
        failure.message = cause;
    }
    let message = &failure.message;
    let offset = reported_offset.filter(|&offset| offset_fits_query(sql, offset, message));
    failure.hint = missing_features::hint_for_missing_feature(agent, message, sql)
        .or_else(|| missing_features::hint_for_missing_full_text_index(agent, message, sql))
        .or_else(|| hints::hint_for_sql_error(agent, message, sql, offset));
    match offset {
        Some(offset) => query.locate_failure(failure, offset).into(),
        None => failure.into(),
    }
}

/// Fails if a double-quoted word in `query` names no column.
///
/// SQLite reads such a word as a string. Turning that off would break stored views, so this
/// function compiles a copy of the query in which double-quoted words can only be names.
fn reject_double_quoted_strings(agent: &AgentVisibleDatabase, query: &AdmittedQuery) -> Result<()> {
    let sql = query.text();
    if !sql.contains('"') {
        return Ok(());
    }
    let strict_sql = with_strictly_quoted_names(sql);
    let strict_sql = strict_sql.trim();
    let compiled = agent.compile(&admission::admit_with_placeholders(strict_sql)?);
    let Ok(Err(error)) = compiled else { return Ok(()) };

    // The copy has the same tokens as the query, at other offsets.
    let tokens_before_error = match error_offset(&error) {
        Some(offset) => tokens(strict_sql).take_while(|token| token.start < offset).count(),
        None => 0,
    };
    let failure = match Error::from(error) {
        Error::Failed(failure) => failure,
        other => return Err(other),
    };
    let unknown_name = match SqliteMessage::classify(&failure.message) {
        SqliteMessage::NoSuchColumn(name) => name,
        _ => "",
    };
    let quoted_word = tokens(sql)
        .skip(tokens_before_error)
        .find(|token| token.is_double_quoted() && token.is_name(unknown_name));
    let Some(quoted_word) = quoted_word else { return Ok(()) };
    let hint = hints::hint_for_double_quoted_string(agent, unknown_name, sql);
    Err(query.locate_failure(failure.with_hint(hint), quoted_word.start).into())
}

/// Rewrites each double-quoted word in `sql` with backticks, which SQLite never takes for a string.
fn with_strictly_quoted_names(sql: &str) -> String {
    let in_backticks =
        |token: &Token| double_quotes_to_backticks(token).map(|name| format!(" {name} "));
    let token_starts: Vec<usize> = tokens(sql).map(|token| token.start).collect();
    replace_tokens(sql, |token| {
        if token.kind != TokenKind::QuotedName {
            return None;
        }
        // A subquery's unnamed column is called by its text, such as `sum("price")`. A name that
        // repeats such text must change along with it.
        let name = token.as_name()?;
        let name_is_spelt_at =
            |&start: &usize| start != token.start && sql[start..].starts_with(&*name);
        if name.contains('"') && token_starts.iter().any(name_is_spelt_at) {
            Some(format!(" {} ", quote_name(replace_tokens(&name, in_backticks).trim())))
        } else {
            in_backticks(token)
        }
    })
}

/// Returns the byte offset into the SQL at which SQLite reported an error, if it reported one.
fn error_offset(error: &rusqlite::Error) -> Option<usize> {
    match error {
        rusqlite::Error::SqlInputError { offset, .. } => usize::try_from(*offset).ok(),
        _ => None,
    }
}

/// Whether an error's offset can be one into `sql`. An error inside a view carries an offset into
/// the view's own text, so if the message is about a name, the token at the offset must have that
/// name.
fn offset_fits_query(sql: &str, offset: usize, message: &str) -> bool {
    let Some(token) = tokens(sql).find(|token| token.end() > offset) else { return false };
    if !SqliteMessage::classify(message).is_about_a_name() {
        return true;
    }
    token.as_name().is_some_and(|name| message.contains(&*name))
}
