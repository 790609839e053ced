//! Keeps a connection to a database between reads, so that its schema need not be parsed again.

use std::rc::Rc;

use super::raw::Connection;
use crate::{
    error::Result,
    storage::{Broker, Changes, ReadLimits, ReleasedSnapshot, Snapshot},
};

/// The schema that a connection has parsed.
///
/// SQLite goes by the cookie alone. But a tool that syncs pages, such as `sqlite3_rsync`, can bring
/// another schema with the same cookie, in which a visible table's pages are a hidden table's. So
/// the stored rows are compared too, after every change.
#[derive(Clone)]
pub struct ParsedSchema {
    cookie: i64,
    rows: Rc<[u8]>,
}

impl ParsedSchema {
    /// Reads the schema of a connection that has just been opened.
    pub fn of(connection: &Connection) -> Result<Self> {
        Ok(Self { cookie: connection.schema_version()?, rows: connection.stored_schema()?.into() })
    }

    /// Whether two schemas have the same objects in the same pages, whatever their cookies.
    pub fn has_same_rows(&self, other: &Self) -> bool {
        self.rows == other.rows
    }
}

/// What is kept of a connection's last snapshot. It holds no lock.
pub struct Paused {
    schema: ParsedSchema,
    snapshot: ReleasedSnapshot,
}

/// A new snapshot that a paused connection can read.
pub struct Resumed {
    /// The snapshot, which has yet to be confirmed.
    pub snapshot: Snapshot,
    /// The connection's schema, which is also the snapshot's.
    pub schema: ParsedSchema,
    /// What has happened to the data during the pause.
    pub changes: Changes,
}

impl Paused {
    /// None if the connection cannot be kept. Drop the value unless the snapshot is then confirmed,
    /// since the connection has cached what it read.
    pub fn after(
        snapshot: &Snapshot,
        connection: &Connection,
        schema: ParsedSchema,
    ) -> Option<Self> {
        if !connection.holds_its_snapshot() {
            return None;
        }
        Some(Self { schema, snapshot: snapshot.to_resume_from()? })
    }

    /// Moves the connection on to the database's present state. None if it must be opened again.
    pub fn resume(
        self,
        connection: &Connection,
        broker: &Broker,
        limits: ReadLimits,
    ) -> Option<Resumed> {
        let (snapshot, changes) = self.snapshot.resume(broker, limits).ok()??;
        if changes != Changes::None {
            let cookie = connection.begin_again().ok()?;
            if cookie != self.schema.cookie || connection.stored_schema().ok()? != *self.schema.rows
            {
                return None;
            }
        }
        Some(Resumed { snapshot, schema: self.schema, changes })
    }

    /// Whether the connection's files are still the ones under the database's name.
    pub fn has_current_files(&self, broker: &Broker) -> bool {
        self.snapshot.has_current_files(broker)
    }
}
