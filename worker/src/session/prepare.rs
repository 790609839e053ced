//! Compiles SQL that came from outside the worker, and words its errors.

use rusqlite::Statement;
use shop_sql_engine::{
    connection::{Author, only_reads},
    error::{Error, Result, closed_by_policy, names_what_is_not_utf8},
};
use shop_sql_syntax::{
    admission::{
        OneQuery, {self},
    },
    names::{quote, strictly_quoted},
    token::{Kind, Token, rewrite, tokens},
};
use shop_sql_wire::failure::Code;

use super::{agent::Session, hints};
use crate::plan;

impl Session {
    /// Takes a `OneQuery` because rusqlite would also compile whatever followed a `;`, and a
    /// PRAGMA takes effect when it is compiled.
    pub fn prepare(&self, query: &OneQuery) -> Result<Statement<'_>> {
        let statement = self.admit(query, |error| self.diagnose(error, query))?;
        self.reject_double_quoted_strings(query)?;
        Ok(statement)
    }

    /// For a query that a tool built from visible names. It has no more rights than the agent's.
    pub fn prepare_for_tool(&self, sql: &str) -> Result<Statement<'_>> {
        self.admit(&admission::admit_with_placeholders(sql)?, Error::from)
    }

    /// The one way in for SQL that is not the session's own.
    fn admit(&self, query: &OneQuery, explain: impl Fn(rusqlite::Error) -> Error) -> Result<Statement<'_>> {
        if self.is_restricted() {
            plan::screen(query.text())?;
            self.stand_ins.expect(query.text());
        }
        let statement = self.connection.compile(Author::Agent, query.text()).map_err(explain)?;
        only_reads(&statement)?;
        Ok(statement)
    }

    /// For an error from compiling or running `query`.
    pub fn diagnose(&self, error: rusqlite::Error, query: &OneQuery) -> Error {
        let denied = error.sqlite_error_code() == Some(rusqlite::ErrorCode::AuthorizationForStatementDenied);
        if denied && self.is_restricted() && !names_what_is_not_utf8(&error.to_string()) {
            return closed_by_policy("pragma_…()").into();
        }
        let offset = offset_of(&error);
        let mut failure = match Error::from(error) {
            Error::Failed(failure) if failure.code == Code::SqlError => failure,
            other => return other,
        };
        if self.is_restricted() {
            failure.message = self.as_if_unknown(&failure.message, query.text());
        }
        if let Some(cause) = self.cause_of_bare_error(&failure.message, query.text()) {
            failure.message = cause;
        }
        // An error inside a view carries an offset into the view's own text.
        let offset = offset.filter(|&offset| points_at_culprit(query.text(), offset, &failure.message));
        let (message, sql) = (&failure.message, query.text());
        failure.hint = self
            .hint_for_missing(message, sql)
            .or_else(|| self.hint_for_plain_table(message, sql))
            .or_else(|| hints::for_error(self, message, sql, offset));
        match offset {
            Some(offset) => query.locate(failure, offset).into(),
            None => failure.into(),
        }
    }

    /// Words an error about a hidden table exactly as one about a table that does not exist.
    fn as_if_unknown(&self, message: &str, sql: &str) -> String {
        let is_concealed = |name: &&str| self.schema().is_ok_and(|schema| schema.plan.conceals(name));
        let called = message.strip_prefix('\'').and_then(|rest| rest.strip_suffix("' is not a function"));
        let Some(mut name) = message.strip_prefix("no such table: ").or(called.filter(is_concealed)) else {
            return message.to_owned();
        };
        // A hidden table's error has lost the agent's spelling and `temp.`, so every such error does.
        if let Some((schema, table)) = name.split_once('.')
            && schema.eq_ignore_ascii_case("temp")
        {
            name = table;
        }
        let spelling = tokens(sql).find(|token| token.names(name)).and_then(|token| token.name());
        format!("no such table: {}", spelling.as_deref().unwrap_or(name))
    }

    /// SQLite reads a double-quoted word that names no column as a string. Turning that off would
    /// break stored views, so a copy is compiled in which such words can only be names.
    fn reject_double_quoted_strings(&self, query: &OneQuery) -> Result<()> {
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
        let Err(error) = self.connection.compile(Author::Agent, &strict) else { return Ok(()) };
        let skipped =
            offset_of(&error).map_or(0, |offset| tokens(&strict).take_while(|t| t.start < offset).count());
        let failure = match Error::from(error) {
            Error::Failed(failure) => failure,
            other => return Err(other),
        };
        let name = failure.message.strip_prefix("no such column: ").unwrap_or_default();
        match tokens(sql).skip(skipped).find(|token| token.is_double_quoted() && token.names(name)) {
            Some(token) => {
                let hint = hints::for_double_quoted(self, name, sql);
                Err(query.locate(failure.hint(hint), token.start).into())
            }
            None => Ok(()),
        }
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
        let names_something = message.starts_with("no such ") || message.starts_with("ambiguous ");
        !names_something || token.name().is_some_and(|name| message.contains(&*name))
    })
}
