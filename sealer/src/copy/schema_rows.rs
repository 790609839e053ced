//! Changes to the copy's schema. SQLite scans all of `sqlite_schema` for each object that it creates, so the rows wait
//! here meanwhile. It goes by the schema in its memory, and does not miss them.

use std::collections::HashMap;

use shop_sql_sqlite::{
    connection::{Author, Connection, SchemaRow, text},
    error::{Error, Result, or_sql_error},
};

/// Call `put_back` before a commit.
#[derive(Default)]
pub struct SchemaRows(Vec<SchemaRow>);

impl SchemaRows {
    pub fn create(&mut self, connection: &Connection, statement: &str) -> Result<()> {
        connection.own_sql(statement)?;
        self.take_out(connection)
    }

    /// Leaves out an index that needs a function which only the database's own program has.
    pub fn create_indexes(
        &mut self,
        connection: &Connection,
        statements: Vec<String>,
    ) -> Result<()> {
        for index in statements {
            if or_sql_error(connection.compile(Author::Server, &index).map_err(Error::from))?
                .is_ok()
            {
                self.create(connection, &index)?;
            }
        }
        Ok(())
    }

    /// For an object that holds no data. SQLite would refuse to create one whose module it lacks.
    pub fn add(&mut self, kind: &str, name: &str, sql: String) {
        self.0.push(SchemaRow {
            kind: kind.into(),
            name: name.into(),
            table: name.into(),
            root_page: 0,
            sql: Some(sql),
        });
    }

    /// Gives tables other statements, which must describe their rows as they are stored, and has SQLite read the schema again.
    pub fn redefine(
        &mut self,
        connection: &Connection,
        statements: &HashMap<&str, &str>,
    ) -> Result<()> {
        self.take_out(connection)?;
        for row in &mut self.0 {
            statements
                .get(row.name.as_str())
                .into_iter()
                .for_each(|&statement| row.sql = Some(statement.into()));
        }
        self.put_back(connection)?;
        connection.reload_schema("main")
    }

    fn take_out(&mut self, connection: &Connection) -> Result<()> {
        self.0.extend(connection.own_rows("SELECT * FROM main.sqlite_schema", |row| {
            let [kind, name, table] = [0, 1, 2].map(|column| text(row, column).unwrap_or_default());
            Ok(SchemaRow { kind, name, table, root_page: row.get(3)?, sql: text(row, 4) })
        })?);
        connection.own_sql("DELETE FROM main.sqlite_schema")
    }

    pub fn put_back(&mut self, connection: &Connection) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.take_out(connection)?;
        let mut insert = connection
            .compile(Author::Server, "INSERT INTO main.sqlite_schema VALUES (?, ?, ?, ?, ?)")?;
        for row in std::mem::take(&mut self.0) {
            insert.execute((row.kind, row.name, row.table, row.root_page, row.sql))?;
        }
        Ok(())
    }
}
