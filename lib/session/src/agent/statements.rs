//! Compiles the agent's SQL, and words its errors so that they tell of nothing hidden.

use rusqlite::{ErrorCode, Statement};
use shop_sql_messages::failure::{CallFailure, FailureCode};
use shop_sql_rules::plan::{VisibleTable, refuse_reserved_names, reserved_name_for};
use shop_sql_sqlite::{
    catalog::TableColumn,
    connection::{
        ColumnDeclaration, SqlAuthor, TemporaryTable, TemporaryTableDefinition, require_read_only,
    },
    error::{Error, Result, SqliteMessage, denied_by_policy},
};
use shop_sql_syntax::{admission, admission::AdmittedQuery, names::quote_name, token::tokens};

use super::{
    added_views::refuse_function_aliases,
    view::{AgentVisibleDatabase, Enforcement},
};

impl AgentVisibleDatabase {
    /// Compiles a query with the agent's rights. The outer error is a refusal by this server, and
    /// the inner error is SQLite's own, which `error_for_agent` must reword.
    ///
    /// The argument is a query that has passed admission, because rusqlite would also compile
    /// whatever followed a `;`, and a PRAGMA takes effect when it is compiled.
    pub fn compile(&self, query: &AdmittedQuery) -> Result<rusqlite::Result<Statement<'_>>> {
        let sql = query.text();
        match &self.enforcement {
            Enforcement::SealedCopy => {}
            Enforcement::NothingWithheld if self.policy().views.is_empty() => {}
            Enforcement::NothingWithheld => refuse_function_aliases(sql)?,
            Enforcement::ReviewerViews(_) => refuse_reserved_names(sql)?,
            Enforcement::Live(filtering_tables) => {
                refuse_reserved_names(sql)?;
                filtering_tables.prepare_for_statement(sql);
            }
        }
        let compiled = self.planned.connection.compile(SqlAuthor::Agent, sql);
        if let Ok(statement) = &compiled {
            require_read_only(statement)?;
        }
        Ok(compiled)
    }

    /// Compiles a query that a tool has built from visible names. The query has no more rights than
    /// the agent's own.
    pub fn compile_for_tool(&self, sql: &str) -> Result<Statement<'_>> {
        let query = admission::admit_with_placeholders(sql)?;
        Ok(self.compile(&query)??)
    }

    /// The declaration of the table's column that a statement's first result passes on unchanged.
    pub fn declaration_of_first_result(&self, statement: &Statement) -> Option<ColumnDeclaration> {
        let origin = statement.columns_with_metadata().next()?;
        if let Enforcement::Live(filtering_tables) = &self.enforcement
            && let Some(declaration) =
                filtering_tables.column_declaration(origin.table_name()?, origin.origin_name()?)
        {
            return Some(declaration);
        }
        ColumnDeclaration::of_first_result(statement)
    }

    /// Shows rows from memory to SQL as a table, until the returned guard is dropped.
    pub fn add_temporary_table(
        &self,
        definition: TemporaryTableDefinition,
    ) -> Result<TemporaryTable<'_>> {
        let (db, _) = self.planned.connection.for_registration();
        Ok(TemporaryTable::create(db, definition)?)
    }

    /// Turns SQLite's error from compiling or running `sql` into an error that the agent may read.
    /// An error about a hidden table then reads as if that table did not exist.
    pub fn error_for_agent(&self, error: rusqlite::Error, sql: &str) -> Error {
        if !self.has_withheld_data_attached() {
            return error.into();
        }
        let is_denied =
            error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied);
        let error_text = error.to_string();
        let sqlite_message = SqliteMessage::classify(&error_text);
        if is_denied && !sqlite_message.is_about_a_non_utf8_name() {
            return denial_under_live_hiding(sqlite_message, sql).into();
        }
        match Error::from(error) {
            Error::Failed(failure) if failure.code == FailureCode::SqlError => {
                let message = self.reword_hidden_table_as_unknown(&failure.message, sql);
                CallFailure { message, ..failure }.into()
            }
            other => other,
        }
    }

    /// Rewords an error message about a missing table, so that a hidden table and an unknown one
    /// give the same words.
    fn reword_hidden_table_as_unknown(&self, message: &str, sql: &str) -> String {
        let Some(mut name) = self.missing_table_in(message) else { return message.to_owned() };
        // A hidden table's error has lost the agent's spelling and `temp.`, so every such error
        // must look alike.
        if let Some((schema, table)) = name.split_once('.')
            && schema.eq_ignore_ascii_case("temp")
        {
            name = table;
        }
        let spelling =
            tokens(sql).find(|token| token.is_name(name)).and_then(|token| token.as_name());
        format!("no such table: {}", spelling.as_deref().unwrap_or(name))
    }

    /// The table that an error message says is missing, or the hidden table that it says was called
    /// as a function.
    fn missing_table_in<'m>(&self, message: &'m str) -> Option<&'m str> {
        match SqliteMessage::classify(message) {
            SqliteMessage::NoSuchTable(name) => Some(name),
            SqliteMessage::NotAFunction(name) if self.planned.plan.hides_table(name) => Some(name),
            _ => None,
        }
    }

    /// Lists the columns that `view` passes on unchanged from a table. Each item is the view's
    /// column, that table, and the column's name in that table.
    pub fn column_origins(
        &self,
        view: &VisibleTable,
    ) -> Result<Vec<(TableColumn, VisibleTable, String)>> {
        let statement =
            self.compile_for_tool(&format!("SELECT * FROM {}", quote_name(&view.name)))?;
        let columns = self.columns(view)?;
        let mut origins = Vec::new();
        for (column, origin) in columns.into_iter().zip(statement.columns_with_metadata()) {
            let (Some(table_name), Some(name)) = (origin.table_name(), origin.origin_name()) else {
                continue;
            };
            // A filtering table has its table's name after a prefix.
            let table_name = table_name.strip_prefix(&reserved_name_for("")).unwrap_or(table_name);
            if let Some(table) = self.table(table_name)
                && self.is_served_as_table(table)
            {
                origins.push((column, table.clone(), name.to_owned()));
            }
        }
        Ok(origins)
    }
}

/// The error for a query that SQLite's authorizer has denied under live hiding. `message` is
/// SQLite's own.
///
/// No name in the agent's SQL leads to a table that the authorizer denies, so a denial has one of
/// two causes. The query reads a pragma. Or it uses a column that a `FULL JOIN` merges: SQLite then
/// reports the left table under the right table's schema, and the authorizer cannot tell that from
/// a read past the left table's filtering table.
fn denial_under_live_hiding(message: SqliteMessage, sql: &str) -> CallFailure {
    let is_denied_read = matches!(message, SqliteMessage::ReadRefused(_));
    if is_denied_read && tokens(sql).any(|token| token.is("FULL")) {
        return FailureCode::PolicyDenied
            .with_message(
                "Under this policy, a FULL JOIN of these tables cannot have USING or NATURAL.",
            )
            .with_hint(
                "Join with ON, and write coalesce(a.x, b.x) for a column that both tables have.",
            );
    }
    denied_by_policy("pragma_…()")
}
