//! Opens a connection on as much of a file's schema as SQLite can understand.

use std::rc::Rc;

use super::{foreign::unreadable, objects::Catalog, statements::view_without_main};
use crate::{
    connection::{Connection, StandInSchema},
    error::{DatabaseFault, Error, Result},
    storage::{Files, WritableFile},
};

/// Where a connection has the file.
#[derive(Clone, Copy)]
pub enum Placement<'a> {
    /// As `main`, and under this name too.
    Main(Option<&'a str>),
    /// Under the reserved name, so that other objects can take the names of its tables.
    Apart,
    /// The same, with a sealer's copy as `main`.
    BesideCopy(&'a Rc<dyn WritableFile>),
}

impl Connection {
    /// It is in its read transaction.
    pub fn open(files: &Rc<Files>, placement: Placement) -> Result<Self> {
        let connect = || match placement {
            Placement::Main(name) => Self::direct(Rc::clone(files), name),
            Placement::Apart => Self::attached(Rc::clone(files), None),
            Placement::BesideCopy(copy) => Self::attached(Rc::clone(files), Some(copy)),
        };
        if let Some(connection) = understood(connect())?
            && (!connection.may_have_misread_a_table()?
                || understood(Self::direct(Rc::clone(files), None))?.is_some())
        {
            return Ok(connection);
        }
        Self::with_schema(understood_schema(files)?, files, connect)
    }

    /// Makes another database part of the open transaction, for a query that joins them.
    pub fn join(&self, name: &str, files: &Rc<Files>) -> Result<()> {
        let alone = understood(Self::direct(Rc::clone(files), None))?;
        if alone.map(|connection| connection.names_itself_main()).transpose()? == Some(false) {
            return self.attach_other(name, files, None);
        }
        let mut schema = understood_schema(files)?;
        for view in schema.rows.iter_mut().filter(|row| row.kind == "view") {
            match view.sql.as_deref().and_then(view_without_main) {
                Some(plain) => view.sql = Some(plain),
                None => *view = unreadable(view),
            }
        }
        self.attach_other(name, files, Some(&schema))
    }
}

fn understood_schema(files: &Rc<Files>) -> Result<StandInSchema> {
    let lenient = Connection::direct(Rc::clone(files), None)?;
    lenient.skip_unknown_syntax()?;
    lenient.begin()?;
    // It fails on a schema that misnames a table, which no fork writes.
    Catalog::load(&lenient)?;
    lenient.understood_schema()
}

/// A connection in its transaction, unless the schema has things that only another program knows.
fn understood(connection: Result<Connection>) -> Result<Option<Connection>> {
    match connection.and_then(|connection| connection.begin().map(|_| connection)) {
        Ok(connection) if connection.understands_its_schema()? => Ok(Some(connection)),
        // To SQLite, a fork's syntax is damage.
        Ok(_) | Err(Error::Unavailable(DatabaseFault::Damaged(_))) => Ok(None),
        Err(other) => Err(other),
    }
}
