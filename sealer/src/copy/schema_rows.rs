//! Changes the copy's schema without the time growing with the square of its number of tables.
//!
//! SQLite scans all of `sqlite_schema` for each object that it creates. So the rows of that table are
//! kept here meanwhile. SQLite goes by the schema in its memory, and does not miss them.

use std::{collections::HashMap, mem};

use shop_sql_sqlite::{
    connection::{GuardedConnection, SchemaRow, SqlAuthor, lossy_text},
    error::{Error, Result, catch_sql_error},
};

/// Rows that belong in the copy's `sqlite_schema`. They must be written back before each commit.
#[derive(Default)]
pub struct PendingSchemaRows(Vec<SchemaRow>);

impl PendingSchemaRows {
    /// Runs a `CREATE` statement on the copy, and takes its row out of `sqlite_schema`.
    pub fn create_object(&mut self, connection: &GuardedConnection, statement: &str) -> Result<()> {
        connection.execute_as_server(statement)?;
        self.take_rows_out(connection)
    }

    /// Runs `CREATE INDEX` statements on the copy. An index is left out if it needs a function that
    /// only the database's own program has.
    pub fn create_indexes(
        &mut self,
        connection: &GuardedConnection,
        statements: Vec<String>,
    ) -> Result<()> {
        for statement in statements {
            let compiled = connection.compile(SqlAuthor::Server, &statement).map_err(Error::from);
            let compiles = catch_sql_error(compiled)?.is_ok();
            if compiles {
                self.create_object(connection, &statement)?;
            }
        }
        Ok(())
    }

    /// Adds the row of a view or a virtual table that stores no data, without running its statement.
    /// SQLite would refuse to create a virtual table whose module it lacks.
    pub fn add_without_creating(&mut self, kind: &str, name: &str, statement: String) {
        self.0.push(SchemaRow {
            kind: kind.into(),
            name: name.into(),
            table: name.into(),
            root_page: 0,
            sql: Some(statement),
        });
    }

    /// Replaces the `CREATE TABLE` statements of the tables named, and has SQLite parse the schema
    /// again. Each new statement must describe its table's rows as they are stored.
    pub fn redefine_tables(
        &mut self,
        connection: &GuardedConnection,
        statements: &HashMap<&str, &str>,
    ) -> Result<()> {
        self.take_rows_out(connection)?;
        for row in &mut self.0 {
            if let Some(&statement) = statements.get(row.name.as_str()) {
                row.sql = Some(statement.into());
            }
        }
        self.write_back(connection)?;
        connection.reload_schema("main")
    }

    /// Writes all the pending rows into the copy's `sqlite_schema`.
    pub fn write_back(&mut self, connection: &GuardedConnection) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        // The rows that `sqlite_schema` still has are taken out too, and inserted after the pending
        // ones. SQLite needs a table's row to come before the rows of the table's indexes.
        self.take_rows_out(connection)?;
        let mut insert = connection
            .compile(SqlAuthor::Server, "INSERT INTO main.sqlite_schema VALUES (?, ?, ?, ?, ?)")?;
        for row in mem::take(&mut self.0) {
            insert.execute((row.kind, row.name, row.table, row.root_page, row.sql))?;
        }
        Ok(())
    }

    /// Moves every row of the copy's `sqlite_schema` to the pending rows.
    fn take_rows_out(&mut self, connection: &GuardedConnection) -> Result<()> {
        let rows = connection.query_as_server("SELECT * FROM main.sqlite_schema", |row| {
            Ok(SchemaRow {
                kind: lossy_text(row, 0).unwrap_or_default(),
                name: lossy_text(row, 1).unwrap_or_default(),
                table: lossy_text(row, 2).unwrap_or_default(),
                root_page: row.get(3)?,
                sql: lossy_text(row, 4),
            })
        })?;
        self.0.extend(rows);
        connection.execute_as_server("DELETE FROM main.sqlite_schema")
    }
}
