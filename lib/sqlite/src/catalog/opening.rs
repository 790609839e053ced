//! Opens a connection on as much of a file's schema as SQLite can understand.

use std::rc::Rc;

use super::{
    objects::Catalog,
    statements::{unreadable_placeholder, view_without_main},
};
use crate::{
    connection::{GuardedConnection, StandInSchema},
    error::{DatabaseFault, Error, Result},
    storage::{DatabaseFiles, WritableFile},
};

/// Under which schema name a connection has the database's file.
#[derive(Clone, Copy)]
pub enum FilePlacement<'a> {
    /// The file is the `main` database. If a name is given, SQL can call the database by that name
    /// too.
    Main(Option<&'a str>),
    /// The file is attached under the reserved name, so that other objects can take the names of
    /// its tables. The `main` database is empty.
    Attached,
    /// The file is attached under the reserved name, and the `main` database is this copy, which a
    /// sealer writes.
    AttachedToCopy(&'a Rc<dyn WritableFile>),
}

impl GuardedConnection {
    /// Opens a connection to a database's files, and starts its read transaction. If SQLite cannot
    /// understand the whole stored schema, the connection gets a stand-in schema.
    pub fn open(files: &Rc<DatabaseFiles>, placement: FilePlacement) -> Result<Self> {
        let connect = || match placement {
            FilePlacement::Main(name) => Self::open_as_main(Rc::clone(files), name),
            FilePlacement::Attached => Self::open_attached(Rc::clone(files), None),
            FilePlacement::AttachedToCopy(copy) => {
                Self::open_attached(Rc::clone(files), Some(copy))
            }
        };
        let with_stored_schema = begin_if_understood(connect())?;
        if let Some(connection) = with_stored_schema {
            if !connection.may_have_misread_a_table()? {
                return Ok(connection);
            }
            // With the file as `main`, SQLite reports an error that it passes over in an attached
            // one.
            let as_main = begin_if_understood(Self::open_as_main(Rc::clone(files), None))?;
            if as_main.is_some() {
                return Ok(connection);
            }
        }
        Self::open_with_stand_in_schema(read_stand_in_schema(files)?, files, connect)
    }

    /// Attaches another database under `name` and makes it part of the open transaction, for a
    /// query that joins the two.
    pub fn attach_for_join(&self, name: &str, files: &Rc<DatabaseFiles>) -> Result<()> {
        let alone = begin_if_understood(Self::open_as_main(Rc::clone(files), None))?;
        let needs_stand_in = match alone {
            Some(connection) => connection.schema_has_main_qualifier()?,
            None => true,
        };
        if !needs_stand_in {
            return self.attach_other(name, files, None);
        }
        let mut schema = read_stand_in_schema(files)?;
        for view in schema.rows.iter_mut().filter(|row| row.kind == "view") {
            match view.sql.as_deref().and_then(view_without_main) {
                Some(plain) => view.sql = Some(plain),
                None => *view = unreadable_placeholder(view),
            }
        }
        self.attach_other(name, files, Some(&schema))
    }
}

/// Reads a file's stored schema on a connection of its own, and rewrites it to one that SQLite can
/// understand.
fn read_stand_in_schema(files: &Rc<DatabaseFiles>) -> Result<StandInSchema> {
    let lenient = GuardedConnection::open_as_main(Rc::clone(files), None)?;
    lenient.skip_unknown_syntax()?;
    lenient.begin_read()?;
    // Loading the catalog fails on a schema that misnames a table, which no fork of SQLite writes.
    Catalog::load(&lenient)?;
    lenient.build_stand_in_schema()
}

/// Starts the read transaction of a newly opened connection. Returns `None` if the schema has
/// something that only the database's own program knows.
fn begin_if_understood(opened: Result<GuardedConnection>) -> Result<Option<GuardedConnection>> {
    let begun = opened.and_then(|connection| {
        connection.begin_read()?;
        Ok(connection)
    });
    let connection = match begun {
        Ok(connection) => connection,
        // SQLite reports the syntax of a fork as damage.
        Err(Error::DatabaseUnavailable(DatabaseFault::Damaged(_))) => return Ok(None),
        Err(other) => return Err(other),
    };
    if connection.understands_its_schema()? { Ok(Some(connection)) } else { Ok(None) }
}
