//! The one way in for SQL that is not the server's own.

use rusqlite::Statement;
use shop_sql_messages::failure::{Code, Failure};
use shop_sql_rules::plan::{Table, helper_name, screen};
use shop_sql_sqlite::{
    catalog::Column,
    connection::{Author, only_reads},
    error::{Error, Result, SqliteMessage, closed_by_policy},
};
use shop_sql_syntax::{admission, admission::OneQuery, names::quote, token::tokens};

use super::view::AgentView;

impl AgentView {
    /// It takes a `OneQuery` because rusqlite would also compile whatever followed a `;`, and a PRAGMA takes effect
    /// when it is compiled. The inner error is SQLite's, for `worded`.
    pub fn compile(&self, query: &OneQuery) -> Result<rusqlite::Result<Statement<'_>>> {
        if self.is_restricted() {
            screen(query.text())?;
            self.gates.expect(query.text());
        }
        let compiled = self.base.connection.compile(Author::Agent, query.text());
        compiled.iter().try_for_each(only_reads)?;
        Ok(compiled)
    }

    /// For a query that a tool built from visible names. It has no more rights than the agent's.
    pub fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        Ok(self.compile(&admission::admit_with_placeholders(sql)?)??)
    }

    /// An error from compiling or running `sql`. One about a hidden table reads as if that did not exist.
    pub fn worded(&self, error: rusqlite::Error, sql: &str) -> Error {
        let denied =
            error.sqlite_error_code() == Some(rusqlite::ErrorCode::AuthorizationForStatementDenied);
        if denied
            && self.is_restricted()
            && !SqliteMessage::classify(&error.to_string()).is_about_a_non_utf8_name()
        {
            return closed_by_policy("pragma_…()").into();
        }
        match Error::from(error) {
            Error::Failed(failure) if failure.code == Code::SqlError && self.is_restricted() => {
                Failure { message: self.as_if_unknown(&failure.message, sql), ..failure }.into()
            }
            other => other,
        }
    }

    fn as_if_unknown(&self, message: &str, sql: &str) -> String {
        let mut name = match SqliteMessage::classify(message) {
            SqliteMessage::NoSuchTable(name) => name,
            SqliteMessage::NotAFunction(name) if self.base.plan.conceals(name) => name,
            _ => return message.to_owned(),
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

    /// The columns that a view passes on as they are, each with its table and its name there.
    pub fn origins(&self, view: &Table) -> Result<Vec<(Column, Table, String)>> {
        let statement = self.prepare(&format!("SELECT * FROM {}", quote(&view.name)))?;
        let mut origins = Vec::new();
        for (column, origin) in
            self.columns(view)?.into_iter().zip(statement.columns_with_metadata())
        {
            let (Some(table), Some(name)) = (origin.table_name(), origin.origin_name()) else {
                continue;
            };
            let table = self.table(table.strip_prefix(&helper_name("")).unwrap_or(table));
            origins.extend(
                table
                    .filter(|table| self.stands_as_a_table(table))
                    .map(|table| (column, table.clone(), name.to_owned())),
            );
        }
        Ok(origins)
    }
}
