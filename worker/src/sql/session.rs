//! A connection that stays inside one read transaction from opening to closing.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rusqlite::{
    Connection, OpenFlags, Row,
    config::DbConfig,
    hooks::{AuthContext, Authorization},
    limits::Limit,
};
use shop_sql_wire::policy::Policy;

use super::{
    authorizer::Authorizer,
    catalog::{Catalog, Object},
    library,
};
use crate::{
    allowance,
    error::{Error, Result, Trouble},
    exposure::{self, Exposure, RESERVED_SCHEMA},
    functions,
    storage::{self, Files, VFS_NAME},
};

/// The VFS ignores names.
const FILE_NAME: &str = "database";

pub struct Session {
    pub db: Connection,
    /// Where the real tables are: `main`, or the reserved name under a policy that restricts data.
    pub schema: &'static str,
    pub exposure: Exposure,
    /// Row counts, kept because the data cannot change. None where counting was too slow.
    pub counts: RefCell<HashMap<String, Option<u64>>>,
    catalog: OnceCell<Catalog>,
    running_own_sql: Arc<AtomicBool>,
}

impl Session {
    pub fn open(files: Rc<Files>, policy: &Policy) -> Result<Self> {
        storage::with_files(files, || {
            let (db, schema) = if policy.restricts_data() {
                (attach()?, RESERVED_SCHEMA)
            } else {
                (open_directly()?, "main")
            };
            let mut session = Self::guard(db, schema, policy)?;
            session.own_sql(&format!("PRAGMA {schema}.mmap_size = {}", i32::MAX))?;
            let schema_version = session.begin()?;
            if policy.restricts_data() {
                session.exposure = exposure::enforce(&session, policy)?;
                session.authorize(policy)?;
                // Committed, since SQLite rolls back after some errors and the views must outlive that.
                session.own_sql("COMMIT")?;
                if session.begin()? != schema_version {
                    return Err(Trouble::Changed.into());
                }
            }
            session.own_sql("PRAGMA query_only = 1")?;
            session.db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, false)?;
            session.db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
            session.db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
            exposure::check_fit(&session, policy)?;
            Ok(session)
        })
    }

    fn guard(mut db: Connection, schema: &'static str, policy: &Policy) -> Result<Self> {
        functions::register(&db)?;
        db.progress_handler(allowance::INSTRUCTIONS_PER_TICK, Some(allowance::tick))?;
        let (exposure, counts, catalog, running_own_sql) = Default::default();
        let mut session = Self { db, schema, exposure, counts, catalog, running_own_sql };
        session.authorize(policy)?;
        Ok(session)
    }

    fn authorize(&mut self, policy: &Policy) -> Result<()> {
        let (own, authorizer) =
            (Arc::clone(&self.running_own_sql), Authorizer::new(policy, self.exposure.unsafe_functions()));
        Ok(self.db.authorizer(Some(move |context: AuthContext| {
            let allowed = own.load(Ordering::Relaxed) || authorizer.allows(context.action);
            if allowed { Authorization::Allow } else { Authorization::Deny }
        }))?)
    }

    /// Starts the read transaction, and returns the schema's version in it.
    fn begin(&self) -> Result<Vec<i64>> {
        self.own_sql("BEGIN")?;
        // A real query, unlike the pragma, makes SQLite load the schema or notice that it changed.
        self.own_sql(&format!("SELECT 1 FROM {}.sqlite_schema LIMIT 1", self.schema)).map_err(unreadable)?;
        self.own_rows(&format!("PRAGMA {}.schema_version", self.schema), |row| row.get(0))
    }

    /// False once SQLite has ended the transaction, as it does after running out of memory.
    pub fn holds_its_snapshot(&self) -> bool {
        !self.db.is_autocommit()
    }

    pub fn is_restricted(&self) -> bool {
        self.schema == RESERVED_SCHEMA
    }

    /// Runs one statement that the worker wrote, past the authorizer.
    pub fn own_sql(&self, sql: &str) -> Result<()> {
        self.own_rows(sql, |_| Ok(())).map(drop)
    }

    pub fn own_rows<T>(&self, sql: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        self.running_own_sql.store(true, Ordering::Relaxed);
        let rows = self.db.prepare(sql).and_then(|mut statement| statement.query_map([], read)?.collect());
        self.running_own_sql.store(false, Ordering::Relaxed);
        Ok(rows?)
    }

    pub fn function_names(&self) -> Result<Vec<String>> {
        let mut names = self.own_rows("PRAGMA function_list", |row| row.get(0))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Every table and view, hidden ones too.
    pub fn catalog(&self) -> Result<&Catalog> {
        if let Some(catalog) = self.catalog.get() {
            return Ok(catalog);
        }
        let catalog = Catalog::load(self)?;
        Ok(self.catalog.get_or_init(|| catalog))
    }

    /// What the agent may know of, sorted by name.
    pub fn visible_tables(&self) -> Result<impl Iterator<Item = &Object> + Clone> {
        Ok(self.catalog()?.objects().iter().filter(|object| self.shows(object)))
    }

    pub fn visible_table(&self, name: &str) -> Result<Option<&Object>> {
        Ok(self.catalog()?.find(name).filter(|object| self.shows(object)))
    }

    fn shows(&self, object: &Object) -> bool {
        !object.is_internal() && !self.exposure.hides_table(&object.name)
    }
}

fn connect(name: &str, access: OpenFlags) -> Result<Connection> {
    let db = Connection::open_with_flags_and_vfs(name, access | OpenFlags::SQLITE_OPEN_NO_MUTEX, VFS_NAME)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // `Reader` does the waiting, with every lock released.
    db.busy_timeout(Duration::ZERO)?;
    Ok(db)
}

fn open_directly() -> Result<Connection> {
    connect(FILE_NAME, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// An empty `main` with the file attached, so that `main.` reaches nothing.
fn attach() -> Result<Connection> {
    // `main` must have the file's encoding, and the header that states it may still be in the WAL.
    for encoding in ["UTF-8", "UTF-16le", "UTF-16be"] {
        let db = connect(":memory:", OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        library::remove_dbstat(&db);
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_ATTACH_WRITE, false)?;
        // Else one stored view that names `main.x` would fail the whole schema.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let sql = format!("PRAGMA encoding = '{encoding}'; ATTACH '{FILE_NAME}' AS {RESERVED_SCHEMA}");
        match db.execute_batch(&sql) {
            Ok(()) => return Ok(db),
            Err(error) if error.to_string().contains("same text encoding") => {}
            Err(error) => return Err(unreadable(error.into())),
        }
    }
    Err(Trouble::NotADatabase.into())
}

/// While the schema is loaded, even a plain SQL error is the file's fault.
fn unreadable(error: Error) -> Error {
    match error {
        Error::Failed(failure) => Trouble::Damaged(failure.message).into(),
        other => other,
    }
}

#[cfg(test)]
pub(super) mod tests;
