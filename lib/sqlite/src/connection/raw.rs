//! The raw connection. It knows nothing of what a policy withholds, so no tool ever holds one.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::{Arc, Mutex},
    time::Duration,
};

use rusqlite::{
    OpenFlags, Params, Row, Statement,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};
use shop_sql_ipc::supervision::OtherFormat;
use shop_sql_syntax::names::quote;

use super::{
    authorizer::{Author, Authorizer, Authorship},
    library,
    rows::encode_row,
    stand_in_schema::{StandInSchema, UNKNOWN_ORDER},
};
use crate::{
    allowance,
    error::{DatabaseFault, Error, Result, SqliteMessage, not_read_only},
    functions,
    reserved::{RESERVED_SCHEMA, is_rule_function},
    storage::{self, Files, VFS_NAME, WritableFile},
};

/// The VFS finds a file by its kind. It looks at a name only to tell this one's log from the copy's, which has none.
pub(super) const FILE_NAME: &str = "database";

/// A table's name and a column's, once for each time that a statement names the column.
pub type ColumnsRead = Vec<(String, String)>;

pub struct Connection {
    pub(super) db: rusqlite::Connection,
    files: Rc<Files>,
    /// Where the real tables are: `main`, or the reserved name.
    pub schema: &'static str,
    authorship: Authorship,
    foreign_collations: HashMap<(String, String), String>,
    encoded_columns: HashSet<(String, String)>,
    /// While `compile_noting_reads` runs, the columns that the authorizer has been asked about.
    reads: Arc<Mutex<Option<ColumnsRead>>>,
}

impl Connection {
    /// With the file as `main`, which SQL also knows by `name`.
    pub(crate) fn direct(files: Rc<Files>, name: Option<&str>) -> Result<Self> {
        let db =
            storage::with_files(&files, || connect(FILE_NAME, OpenFlags::SQLITE_OPEN_READ_ONLY))?;
        if let Some(name) = name {
            library::name_main(&db, name);
        }
        Self::guarded(db, files, "main")
    }

    /// With the file attached under the reserved name. `main` is the copy, or else empty, so that `main.` reaches nothing.
    pub(crate) fn attached(files: Rc<Files>, copy: Option<&Rc<dyn WritableFile>>) -> Result<Self> {
        Self::guarded(storage::with_files(&files, || attach(copy))?, files, RESERVED_SCHEMA)
    }

    /// One that `connect` makes, and that goes by `schema` in place of the file's own.
    pub fn with_schema(
        schema: StandInSchema,
        files: &Files,
        connect: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        files.disguise.replace(Some(schema.disguise(files)?));
        let loaded = connect().and_then(|connection| {
            connection.db.create_collation(UNKNOWN_ORDER, str::cmp)?;
            connection.begin()?;
            connection.own_sql("COMMIT")?;
            Ok(connection)
        });
        files.disguise.take();
        let mut connection = loaded?;
        if connection.begin_again()? != schema.cookie {
            return Err(DatabaseFault::Changed.into());
        }
        connection.foreign_collations = schema.foreign_collations;
        connection.encoded_columns = schema.encoded_columns;
        Ok(connection)
    }

    /// From here on, an entry of the schema that SQLite cannot parse is left out, where it would fail them all.
    pub fn skip_unknown_syntax(&self) -> Result<()> {
        Ok(self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true).map(drop)?)
    }

    /// Whether SQLite has parsed an ordinary or a virtual table of this name.
    pub fn has_table(&self, name: &str) -> bool {
        self.db.table_exists(Some(self.schema), name).unwrap_or(false)
    }

    pub fn foreign_collation(&self, table: &str, column: &str) -> Option<String> {
        self.foreign_collations
            .get(&(table.to_ascii_lowercase(), column.to_ascii_lowercase()))
            .cloned()
    }

    pub fn may_be_encoded(&self, table: &str, column: &str) -> bool {
        self.encoded_columns.contains(&(table.to_ascii_lowercase(), column.to_ascii_lowercase()))
    }

    /// Whether any column has a collation or a type that only the database's own program has.
    pub fn has_foreign_columns(&self) -> bool {
        !self.foreign_collations.is_empty() || !self.encoded_columns.is_empty()
    }

    fn guarded(
        mut db: rusqlite::Connection,
        files: Rc<Files>,
        schema: &'static str,
    ) -> Result<Self> {
        functions::register(&db)?;
        super::unreadable::register(&db)?;
        db.progress_handler(allowance::INSTRUCTIONS_PER_TICK, Some(allowance::tick))?;
        let mut connection = Self {
            db,
            files,
            schema,
            authorship: Authorship::default(),
            reads: Arc::default(),
            foreign_collations: HashMap::new(),
            encoded_columns: HashSet::new(),
        };
        connection.allow_agent(HashSet::new(), Vec::new())?;
        connection.own_sql(&format!("PRAGMA {schema}.mmap_size = {}", i32::MAX))?;
        Ok(connection)
    }

    /// Sets what statements other than the server's own may use. `readable` counts only where the
    /// file is attached, and holds its tables' names in lower case.
    pub fn allow_agent(
        &mut self,
        readable: HashSet<String>,
        denied_functions: Vec<String>,
    ) -> Result<()> {
        let authorizer = Authorizer::new(self.is_attached(), readable, denied_functions);
        let (authorship, reads) = (self.authorship.clone(), Arc::clone(&self.reads));
        Ok(self.db.authorizer(Some(move |context: AuthContext| {
            if let AuthAction::Read { table_name, column_name } = context.action
                && context.database_name != Some(RESERVED_SCHEMA)
                && let Ok(Some(reads)) = reads.lock().as_deref_mut()
            {
                reads.push((table_name.to_owned(), column_name.to_owned()));
            }
            let allowed = authorizer.allows(authorship.current(), &context);
            if allowed { Authorization::Allow } else { Authorization::Deny }
        }))?)
    }

    /// Ends the set-up: from here on not even the server's own statements can change anything.
    pub fn lock_down(&self) -> Result<()> {
        self.own_sql("PRAGMA query_only = 1")?;
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        self.db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        Ok(())
    }

    /// Starts the read transaction, and returns the schema's version in it.
    pub fn begin(&self) -> Result<i64> {
        storage::with_files(&self.files, || {
            self.own_sql("BEGIN")?;
            // A real query, unlike the pragma, makes SQLite load the schema or notice that it changed.
            self.own_sql(&format!("SELECT 1 FROM {}.sqlite_schema LIMIT 1", self.schema))
                .map_err(unreadable)?;
            self.schema_version()
        })
    }

    /// Ends the transaction, if there is one, and starts another. Returns the schema's version in it.
    pub fn begin_again(&self) -> Result<i64> {
        storage::with_files(&self.files, || {
            if self.holds_its_snapshot() {
                self.own_sql("COMMIT")?;
            }
            self.own_sql("BEGIN")?;
            self.schema_version()
        })
    }

    pub fn schema_version(&self) -> Result<i64> {
        self.own_number(&format!("PRAGMA {}.schema_version", self.schema))
    }

    /// The root page and the statement of every object in the file's schema, as bytes that are equal
    /// only for the same schema in the same pages.
    pub fn stored_schema(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let sql = format!("SELECT rootpage, sql FROM {}.sqlite_schema", self.schema);
        self.own_rows(&sql, |row| {
            encode_row(row, 2, &mut bytes);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Whether this connection reads these very files.
    pub fn reads(&self, files: &Rc<Files>) -> bool {
        Rc::ptr_eq(&self.files, files)
    }

    /// False once SQLite has ended the transaction, as it does after running out of memory.
    pub fn holds_its_snapshot(&self) -> bool {
        !self.db.is_autocommit()
    }

    pub fn is_attached(&self) -> bool {
        self.schema == RESERVED_SCHEMA
    }

    /// Replaces all temporary views with these, each a name and what follows it in `CREATE VIEW`. They are written
    /// straight into the schema, since SQLite would scan all of it for each statement that it ran.
    pub fn set_temporary_views(&self, views: &[(String, String)]) -> Result<()> {
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        self.own_sql("DELETE FROM temp.sqlite_schema")?;
        self.authorship.during(Author::Server, || {
            let mut insert =
                self.db.prepare("INSERT INTO temp.sqlite_schema VALUES ('view', ?1, ?1, 0, ?2)")?;
            let statement = |name: &str, rest: &str| format!("CREATE VIEW {} {rest}", quote(name));
            views.iter().try_for_each(|(name, rest)| {
                insert.execute((name, statement(name, rest))).map(drop)
            })
        })?;
        // Off before they are read back, so that one which does not parse is an error, not left out.
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, false)?;
        self.reload_schema("temp")
    }

    /// Makes each virtual table that this transaction has written store what it still has in memory,
    /// and close its statements.
    pub fn flush_virtual_tables(&self) -> Result<()> {
        self.own_sql("SAVEPOINT flush")?;
        self.own_sql("RELEASE flush")
    }

    /// Makes SQLite read the rows that were written straight into a schema.
    pub fn reload_schema(&self, schema: &str) -> Result<()> {
        // SQLite cannot reload a schema while a statement runs on it, and an R-Tree keeps one running.
        self.flush_virtual_tables()?;
        let version = self.own_number(&format!("PRAGMA {schema}.schema_version"))?;
        self.own_sql(&format!("PRAGMA {schema}.schema_version = {}", version + 1))?;
        self.own_sql(&format!("SELECT 1 FROM {schema}.sqlite_schema LIMIT 1"))
    }

    /// Compiles one statement with what its author may use.
    pub fn compile(&self, author: Author, sql: &str) -> rusqlite::Result<Statement<'_>> {
        self.authorship.during(author, || self.db.prepare(sql))
    }

    /// Compiles `sql`, and also gives what the authorizer heard of it, apart from the real tables.
    pub fn compile_noting_reads(
        &self,
        author: Author,
        sql: &str,
    ) -> Result<(Statement<'_>, ColumnsRead)> {
        let swap =
            |new| self.reads.lock().ok().and_then(|mut reads| std::mem::replace(&mut *reads, new));
        swap(Some(Vec::new()));
        let compiled = self.compile(author, sql);
        let reads = swap(None).unwrap_or_default();
        Ok((compiled?, reads))
    }

    /// For registering functions, and virtual tables whose statements run with a rule's rights.
    pub fn for_module(&self) -> (&rusqlite::Connection, Authorship) {
        (&self.db, self.authorship.clone())
    }

    /// The collation that a stored table declares for a column.
    pub fn declared_collation(&self, table: &str, column: &str) -> Option<String> {
        let (_, collation, ..) = self.db.column_metadata(Some(self.schema), table, column).ok()?;
        Some(collation?.to_string_lossy().into_owned())
    }

    /// In a sealer: lets the copy's schema be written, and its rows in any order.
    pub fn allow_copying(&self) -> Result<()> {
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        // A row's parent may be withheld, or not yet copied.
        Ok(self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false).map(drop)?)
    }

    /// Writes out what is cached and forgets it, so that the file layer hears of every page that is read next.
    pub fn empty_caches(&self, with_unwritten_pages: bool) -> Result<()> {
        if with_unwritten_pages {
            self.db.cache_flush()?;
        }
        Ok(self.db.release_memory()?)
    }

    /// Runs `work` past the authorizer, with whatever SQLite compiles meanwhile.
    pub fn as_server<T>(&self, work: impl FnOnce() -> T) -> T {
        self.authorship.during(Author::Server, work)
    }

    /// Runs one statement that the worker wrote, past the authorizer.
    pub fn own_sql(&self, sql: &str) -> Result<()> {
        self.own_rows(sql, |_| Ok(())).map(drop)
    }

    pub fn own_number(&self, sql: &str) -> Result<i64> {
        Ok(self
            .authorship
            .during(Author::Server, || self.db.query_row(sql, [], |row| row.get(0)))?)
    }

    pub fn own_rows<T>(
        &self,
        sql: &str,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.own_rows_with(sql, [], read)
    }

    pub fn own_rows_with<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows: rusqlite::Result<Vec<T>> = self
            .authorship
            .during(Author::Server, || self.db.prepare(sql)?.query_map(values, read)?.collect());
        Ok(rows?)
    }

    pub fn function_names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = self.own_rows("PRAGMA function_list", |row| row.get(0))?;
        names.retain(|name| !is_rule_function(name) && !name.starts_with("shop_sql_"));
        names.sort_unstable();
        Ok(names)
    }
}

pub fn only_reads(statement: &Statement) -> Result<()> {
    if statement.readonly() && statement.is_explain() == 0 {
        Ok(())
    } else {
        Err(not_read_only().into())
    }
}

/// A text column of a schema query. The file's author chose these bytes, so they may not be UTF-8.
pub fn text(row: &Row, column: usize) -> Option<String> {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => {
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
        _ => None,
    }
}

pub(super) fn connect(name: &str, access: OpenFlags) -> Result<rusqlite::Connection> {
    let flags = access | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = rusqlite::Connection::open_with_flags_and_vfs(name, flags, VFS_NAME)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // `Reader` does the waiting, with every lock released.
    db.busy_timeout(Duration::ZERO)?;
    Ok(db)
}

fn attach(copy: Option<&Rc<dyn WritableFile>>) -> Result<rusqlite::Connection> {
    // `main` must have the file's encoding, and the header that states it may still be in the WAL.
    for encoding in ["UTF-8", "UTF-16le", "UTF-16be"] {
        let db = match copy {
            Some(copy) => {
                storage::with_copy(copy, || connect("copy", OpenFlags::SQLITE_OPEN_READ_WRITE))?
            }
            None => connect(":memory:", OpenFlags::SQLITE_OPEN_READ_WRITE)?,
        };
        library::remove_dbstat(&db);
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE, false)?;
        // Else one stored view that names `main.x` would fail the whole schema. It also turns off
        // SQLite's check of the schema's names, which `Catalog::load` therefore repeats.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let sql =
            format!("PRAGMA encoding = '{encoding}'; ATTACH '{FILE_NAME}' AS {RESERVED_SCHEMA}");
        match db.execute_batch(&sql) {
            Ok(()) => return Ok(db),
            Err(error)
                if SqliteMessage::classify(&error.to_string())
                    == SqliteMessage::EncodingsDiffer => {}
            Err(error) => return Err(unreadable(error.into())),
        }
    }
    Err(DatabaseFault::NotADatabase(OtherFormat::Unknown).into())
}

/// While the schema is loaded, even a plain SQL error is the file's fault.
fn unreadable(error: Error) -> Error {
    match error {
        Error::Failed(failure) => DatabaseFault::Damaged(failure.message).into(),
        other => other,
    }
}
