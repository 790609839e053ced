//! The connection to the real tables. It knows nothing of what a policy withholds, so no tool ever
//! holds one.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::{Arc, Mutex},
};

use rusqlite::{
    OpenFlags, Params, Row, Statement,
    config::DbConfig,
    hooks::{AuthAction, AuthContext},
    limits::Limit,
    types::ValueRef,
};

use shop_sql_syntax::names::quote_name;

use super::{
    authorizer::{CurrentAuthor, SqlAuthor, StatementAuthorizer},
    library,
    opening::{FILE_NAME, open_through_vfs, open_with_file_attached, sql_error_as_damage},
    rows::encode_row,
    stand_in_schema::{StandInSchema, UNKNOWN_ORDER_COLLATION},
};
use crate::{
    allowance,
    error::{DatabaseFault, Result, not_read_only},
    functions,
    reserved::{RESERVED_SCHEMA, is_rule_function},
    storage::{self, DatabaseFiles, WritableFile},
};

/// How much of a database's file SQLite may read through a memory mapping, in bytes.
pub(super) const MMAP_BYTES: i32 = i32::MAX;

/// The columns that a statement reads, as pairs of a table's name and a column's. A column is
/// listed once for each time that the statement names it.
pub type ColumnsRead = Vec<(String, String)>;

/// A SQLite connection to a database's real tables, with the server's SQL functions and its guards
/// against writing.
pub struct GuardedConnection {
    /// The underlying connection. A statement that is compiled on it directly counts as the
    /// agent's.
    pub(super) db: rusqlite::Connection,
    /// The database's files, as SQLite is shown them.
    files: Rc<DatabaseFiles>,
    /// The name of the schema that holds the real tables: `main`, or the reserved name if the file
    /// is attached.
    pub schema_name: &'static str,
    /// Tells the authorizer who wrote the statement that is being compiled.
    authorship: CurrentAuthor,
    /// For each column whose declared collation SQLite lacks, that collation's name. The key is the
    /// table's and the column's name in lower case.
    foreign_collations: HashMap<(String, String), String>,
    /// The columns whose values a fork of SQLite may store in an encoded form, by table and column
    /// name in lower case.
    encoded_columns: HashSet<(String, String)>,
    /// The columns that the authorizer has been asked about, while `compile_recording_reads` runs.
    /// At other times there is no list.
    recorded_reads: Arc<Mutex<Option<ColumnsRead>>>,
}

impl GuardedConnection {
    /// Opens a connection whose `main` database is the file. If `name` is given, SQL can call the
    /// database by that name too.
    pub(crate) fn open_as_main(files: Rc<DatabaseFiles>, name: Option<&str>) -> Result<Self> {
        let db = storage::opening_files(&files, || {
            open_through_vfs(FILE_NAME, OpenFlags::SQLITE_OPEN_READ_ONLY)
        })?;
        if let Some(name) = name {
            library::add_name_for_main(&db, name);
        }
        Self::with_functions_and_guards(db, files, "main")
    }

    /// Opens a connection that has the file attached under the reserved name. The `main` database
    /// is a sealer's `copy`, or else is empty, so that `main.` reaches no real table.
    pub(crate) fn open_attached(
        files: Rc<DatabaseFiles>,
        copy: Option<&Rc<dyn WritableFile>>,
    ) -> Result<Self> {
        Self::with_functions_and_guards(
            storage::opening_files(&files, || open_with_file_attached(copy))?,
            files,
            RESERVED_SCHEMA,
        )
    }

    /// Opens a connection by calling `connect`, and makes SQLite parse `schema` in place of the
    /// file's own schema. The connection is returned in its read transaction on the real file.
    pub fn open_with_stand_in_schema(
        schema: StandInSchema,
        files: &DatabaseFiles,
        connect: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        files.substitute.replace(Some(schema.to_substitute_database(files)?));
        let loaded = connect().and_then(|connection| {
            connection.db.create_collation(UNKNOWN_ORDER_COLLATION, str::cmp)?;
            connection.begin_read()?;
            connection.execute_as_server("COMMIT")?;
            Ok(connection)
        });
        files.substitute.take();
        let mut connection = loaded?;
        let cookie_in_file = connection.restart_read()?;
        if cookie_in_file != schema.cookie {
            return Err(DatabaseFault::Changed.into());
        }
        connection.foreign_collations = schema.foreign_collations;
        connection.encoded_columns = schema.encoded_columns;
        Ok(connection)
    }

    /// Makes SQLite leave out any entry of the schema that it cannot parse. Otherwise one such
    /// entry would fail the whole schema.
    pub fn skip_unknown_syntax(&self) -> Result<()> {
        Ok(self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true).map(drop)?)
    }

    /// Whether SQLite has parsed an ordinary or a virtual table of this name.
    pub fn has_table(&self, name: &str) -> bool {
        self.db.table_exists(Some(self.schema_name), name).unwrap_or(false)
    }

    /// The collation that a column declares, if only the database's own program has that collation.
    pub fn foreign_collation(&self, table: &str, column: &str) -> Option<String> {
        if self.foreign_collations.is_empty() {
            return None;
        }
        self.foreign_collations
            .get(&(table.to_ascii_lowercase(), column.to_ascii_lowercase()))
            .cloned()
    }

    /// Whether a column has a type from a fork of SQLite, whose stored values may differ from those
    /// that the fork shows.
    pub fn may_be_encoded(&self, table: &str, column: &str) -> bool {
        !self.encoded_columns.is_empty()
            && self
                .encoded_columns
                .contains(&(table.to_ascii_lowercase(), column.to_ascii_lowercase()))
    }

    /// Whether any column has a collation or a type that only the database's own program has.
    pub fn has_foreign_columns(&self) -> bool {
        !self.foreign_collations.is_empty() || !self.encoded_columns.is_empty()
    }

    /// Wraps a newly opened connection, and installs the SQL functions, the progress handler and
    /// the authorizer. `schema` names the schema that holds the real tables.
    fn with_functions_and_guards(
        mut db: rusqlite::Connection,
        files: Rc<DatabaseFiles>,
        schema: &'static str,
    ) -> Result<Self> {
        functions::register(&db)?;
        super::unreadable::register(&db)?;
        super::row_collector::register_row_collector(&db)?;
        db.progress_handler(allowance::INSTRUCTIONS_PER_TICK, Some(allowance::on_sqlite_progress))?;
        let mut connection = Self {
            db,
            files,
            schema_name: schema,
            authorship: CurrentAuthor::default(),
            recorded_reads: Arc::default(),
            foreign_collations: HashMap::new(),
            encoded_columns: HashSet::new(),
        };
        connection.install_authorizer(HashSet::new(), Vec::new())?;
        connection.execute_as_server(&format!("PRAGMA {schema}.mmap_size = {MMAP_BYTES}"))?;
        Ok(connection)
    }

    /// Installs the authorizer, which limits all statements other than the server's own.
    /// `readable_tables` holds, in lower case, the real tables that the agent may read directly.
    /// That list matters only where the file is attached under the reserved name.
    pub fn install_authorizer(
        &mut self,
        readable_tables: HashSet<String>,
        denied_functions: Vec<String>,
    ) -> Result<()> {
        let authorizer =
            StatementAuthorizer::new(self.is_attached(), readable_tables, denied_functions);
        let authorship = self.authorship.clone();
        let recorded_reads = Arc::clone(&self.recorded_reads);
        self.db.authorizer(Some(move |context: AuthContext| {
            record_read(&recorded_reads, &context);
            authorizer.authorize(authorship.current(), &context)
        }))?;
        Ok(())
    }

    /// Makes the connection read-only for every statement, even the server's own, and forbids
    /// `ATTACH`. Call this when the connection's set-up is complete.
    pub fn lock_down(&self) -> Result<()> {
        self.execute_as_server("PRAGMA query_only = 1")?;
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        self.db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        Ok(())
    }

    /// Starts the read transaction, and returns the schema's version as that transaction sees it.
    pub fn begin_read(&self) -> Result<i64> {
        storage::opening_files(&self.files, || {
            self.execute_as_server("BEGIN")?;
            // A real query, unlike `PRAGMA schema_version`, makes SQLite load the schema or notice
            // that it changed.
            self.execute_as_server(&format!(
                "SELECT 1 FROM {}.sqlite_schema LIMIT 1",
                self.schema_name
            ))
            .map_err(sql_error_as_damage)?;
            self.schema_version()
        })
    }

    /// Ends the read transaction, if there is one, and starts another. Returns the schema's version
    /// as the new transaction sees it.
    pub fn restart_read(&self) -> Result<i64> {
        storage::opening_files(&self.files, || {
            if self.is_in_transaction() {
                self.execute_as_server("COMMIT")?;
            }
            self.execute_as_server("BEGIN")?;
            self.schema_version()
        })
    }

    /// The schema cookie of the real database: a number in its header that SQLite raises whenever
    /// the schema changes.
    pub fn schema_version(&self) -> Result<i64> {
        self.query_number_as_server(&format!("PRAGMA {}.schema_version", self.schema_name))
    }

    /// The root page and the statement of every object in the file's schema, as bytes that are
    /// equal only for the same schema in the same pages.
    pub fn stored_schema(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let sql = format!("SELECT rootpage, sql FROM {}.sqlite_schema", self.schema_name);
        self.query_as_server(&sql, |row| {
            encode_row(row, 2, &mut bytes);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Whether this connection reads exactly this `Files` object, and not merely the same database.
    pub fn reads_files(&self, files: &Rc<DatabaseFiles>) -> bool {
        Rc::ptr_eq(&self.files, files)
    }

    /// Whether the connection's read transaction is still open. SQLite ends it by itself after some
    /// errors, such as running out of memory.
    pub fn is_in_transaction(&self) -> bool {
        !self.db.is_autocommit()
    }

    /// Whether the real database is attached under the reserved name, as opposed to being `main`.
    pub fn is_attached(&self) -> bool {
        self.schema_name == RESERVED_SCHEMA
    }

    /// Replaces all temporary views with `views`, each given as its name and the text that follows
    /// the name in `CREATE VIEW`. The rows are written straight into the schema table, since SQLite
    /// would scan that whole table for each `CREATE VIEW` that it ran.
    pub fn set_temporary_views(&self, views: &[(String, String)]) -> Result<()> {
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        self.execute_as_server("DELETE FROM temp.sqlite_schema")?;
        self.as_server(|| -> Result<()> {
            let mut insert =
                self.db.prepare("INSERT INTO temp.sqlite_schema VALUES ('view', ?1, ?1, 0, ?2)")?;
            for (name, definition) in views {
                insert.execute((name, format!("CREATE VIEW {} {definition}", quote_name(name))))?;
            }
            Ok(())
        })?;
        // With a writable schema, SQLite would skip a view that does not parse, and not report it.
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, false)?;
        self.reload_schema("temp")
    }

    /// Makes each virtual table that this transaction has written store what it still has in
    /// memory, and close its statements.
    pub fn flush_virtual_tables(&self) -> Result<()> {
        self.execute_as_server("SAVEPOINT flush")?;
        self.execute_as_server("RELEASE flush")
    }

    /// Makes SQLite parse a schema again, so that it sees the rows that were written straight into
    /// that schema's `sqlite_schema` table.
    pub fn reload_schema(&self, schema: &str) -> Result<()> {
        // SQLite cannot reload a schema while a statement runs on it, and an R-Tree keeps one
        // running.
        self.flush_virtual_tables()?;
        let version = self.query_number_as_server(&format!("PRAGMA {schema}.schema_version"))?;
        self.execute_as_server(&format!("PRAGMA {schema}.schema_version = {}", version + 1))?;
        self.execute_as_server(&format!("SELECT 1 FROM {schema}.sqlite_schema LIMIT 1"))
    }

    /// Compiles one statement. The authorizer allows it what `author` may do.
    pub fn compile(&self, author: SqlAuthor, sql: &str) -> rusqlite::Result<Statement<'_>> {
        self.authorship.run_as(author, || self.db.prepare(sql))
    }

    /// Compiles `sql`, and also returns the columns that SQLite asked the authorizer about. Columns
    /// of the real tables under the reserved name are left out.
    pub fn compile_recording_reads(
        &self,
        author: SqlAuthor,
        sql: &str,
    ) -> Result<(Statement<'_>, ColumnsRead)> {
        if let Ok(mut recorded) = self.recorded_reads.lock() {
            *recorded = Some(Vec::new());
        }
        let compiled = self.compile(author, sql);
        let reads = match self.recorded_reads.lock() {
            Ok(mut recorded) => recorded.take().unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        Ok((compiled?, reads))
    }

    /// The underlying connection and its record of the current author. With them a caller can
    /// register SQL functions, and virtual tables whose own statements run with the policy's
    /// rights.
    pub fn for_registration(&self) -> (&rusqlite::Connection, CurrentAuthor) {
        (&self.db, self.authorship.clone())
    }

    /// The collation that a stored table declares for a column.
    pub fn declared_collation(&self, table: &str, column: &str) -> Option<String> {
        let (_, collation, ..) =
            self.db.column_metadata(Some(self.schema_name), table, column).ok()?;
        Some(collation?.to_string_lossy().into_owned())
    }

    /// Lets a sealer write the schema table of its copy directly, and insert rows without checks of
    /// their foreign keys.
    pub fn allow_copying(&self) -> Result<()> {
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        // Foreign keys are not enforced, since a row's parent may be withheld or not yet copied.
        Ok(self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false).map(drop)?)
    }

    /// Empties SQLite's page cache, so that the file layer sees every page that is read next. If
    /// `with_unwritten_pages` is set, changed pages are written out first, so that they go too.
    pub fn empty_page_cache(&self, with_unwritten_pages: bool) -> Result<()> {
        if with_unwritten_pages {
            self.db.cache_flush()?;
        }
        Ok(self.db.release_memory()?)
    }

    /// Runs `work` with the authorizer allowing every statement that SQLite compiles meanwhile.
    pub fn as_server<T>(&self, work: impl FnOnce() -> T) -> T {
        self.authorship.run_as(SqlAuthor::Server, work)
    }

    /// Runs one statement that the server itself wrote. The authorizer does not restrict it.
    pub fn execute_as_server(&self, sql: &str) -> Result<()> {
        self.query_as_server(sql, |_| Ok(())).map(drop)
    }

    /// Runs a query that the server itself wrote, and returns the integer in its first row. The
    /// authorizer does not restrict the query.
    pub fn query_number_as_server(&self, sql: &str) -> Result<i64> {
        Ok(self
            .authorship
            .run_as(SqlAuthor::Server, || self.db.query_row(sql, [], |row| row.get(0)))?)
    }

    /// Runs a query that the server itself wrote, and converts each row with `read`. The authorizer
    /// does not restrict the query.
    pub fn query_as_server<T>(
        &self,
        sql: &str,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.query_as_server_with_values(sql, [], read)
    }

    /// Runs a query that the server itself wrote with `values` bound to it, and converts each row
    /// with `read`. The authorizer does not restrict the query.
    pub fn query_as_server_with_values<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows: rusqlite::Result<Vec<T>> = self
            .authorship
            .run_as(SqlAuthor::Server, || self.db.prepare(sql)?.query_map(values, read)?.collect());
        Ok(rows?)
    }

    /// The sorted names of the connection's SQL functions, without those that only the policy or
    /// the server's tools use.
    pub fn function_names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> =
            self.query_as_server("PRAGMA function_list", |row| row.get(0))?;
        names.retain(|name| !is_rule_function(name) && !name.starts_with("shop_sql_"));
        names.sort_unstable();
        Ok(names)
    }
}

/// Adds the column that the authorizer is being asked about to `recorded`, if reads are being
/// recorded. Columns of the real tables under the reserved name are not added.
fn record_read(recorded: &Mutex<Option<ColumnsRead>>, context: &AuthContext) {
    let AuthAction::Read { table_name, column_name } = context.action else { return };
    if context.database_name == Some(RESERVED_SCHEMA) {
        return;
    }
    let Ok(mut recorded) = recorded.lock() else { return };
    if let Some(reads) = &mut *recorded {
        reads.push((table_name.to_owned(), column_name.to_owned()));
    }
}

/// Fails unless SQLite says that a compiled statement only reads, and is not an `EXPLAIN`.
pub fn require_read_only(statement: &Statement) -> Result<()> {
    if statement.readonly() && statement.is_explain() == 0 {
        Ok(())
    } else {
        Err(not_read_only().into())
    }
}

/// Reads a text or BLOB column of a row as a string. Bytes that are not UTF-8 are replaced, since
/// the file's author may have stored any bytes.
pub fn lossy_text(row: &Row, column: usize) -> Option<String> {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        _ => None,
    }
}
