//! Keeps a connection to a database between reads, so that its schema need not be parsed again.

use std::rc::Rc;

use super::raw::GuardedConnection;
use crate::{
    error::Result,
    storage::{ChangesSinceSnapshot, ReadLimits, ReleasedSnapshot, Snapshot, SupervisorClient},
};

/// A record of the schema that a connection has parsed, by which a later change is noticed.
///
/// SQLite compares only the schema cookie. But a tool that syncs pages, such as `sqlite3_rsync`,
/// can bring another schema with the same cookie, in which a visible table's pages are a hidden
/// table's. So the rows of `sqlite_schema` are compared too, after every change to the file.
#[derive(Clone)]
pub struct ParsedSchema {
    /// The schema cookie: the number in the database's header that SQLite raises when the schema
    /// changes.
    schema_cookie: i64,
    /// The root page and the `CREATE` statement of every object in the schema, encoded as bytes.
    encoded_schema_rows: Rc<[u8]>,
}

impl ParsedSchema {
    /// Reads the schema of a connection that has just been opened.
    pub fn read_from(connection: &GuardedConnection) -> Result<Self> {
        Ok(Self {
            schema_cookie: connection.schema_version()?,
            encoded_schema_rows: connection.stored_schema()?.into(),
        })
    }

    /// Whether two schemas have the same objects in the same pages, whatever their cookies.
    pub fn has_same_rows(&self, other: &Self) -> bool {
        self.encoded_schema_rows == other.encoded_schema_rows
    }
}

/// What is kept between two reads so that a connection can be used again: its schema, and the state
/// of its last snapshot. No lock is held meanwhile.
pub struct PausedConnection {
    schema: ParsedSchema,
    snapshot: ReleasedSnapshot,
}

/// A new snapshot that a paused connection can read.
pub struct ResumedConnection {
    /// The snapshot, which has yet to be confirmed.
    pub snapshot: Snapshot,
    /// The connection's schema, which is also the snapshot's.
    pub schema: ParsedSchema,
    /// What has happened to the database's data while the connection was paused.
    pub changes: ChangesSinceSnapshot,
}

impl PausedConnection {
    /// Records what is needed to use `connection` again after its read of `snapshot`. Returns
    /// `None` if the connection cannot be kept. Drop the result unless the snapshot is then
    /// confirmed, since the connection has cached what it read.
    pub fn after_read(
        snapshot: &Snapshot,
        connection: &GuardedConnection,
        schema: ParsedSchema,
    ) -> Option<Self> {
        if !connection.is_in_transaction() {
            return None;
        }
        Some(Self { schema, snapshot: snapshot.to_resume_from()? })
    }

    /// Moves the paused connection on to the database's present state. Returns `None` if a new
    /// connection must be opened instead, as after a change of the schema.
    pub fn resume(
        self,
        connection: &GuardedConnection,
        supervisor_client: &SupervisorClient,
        limits: ReadLimits,
    ) -> Option<ResumedConnection> {
        let (snapshot, changes) = self.snapshot.resume(supervisor_client, limits).ok()??;
        if changes != ChangesSinceSnapshot::None {
            let cookie = connection.restart_read().ok()?;
            if cookie != self.schema.schema_cookie
                || connection.stored_schema().ok()? != *self.schema.encoded_schema_rows
            {
                return None;
            }
        }
        Some(ResumedConnection { snapshot, schema: self.schema, changes })
    }

    /// Whether the connection's files are still the ones under the database's name.
    pub fn has_current_files(&self, supervisor_client: &SupervisorClient) -> bool {
        self.snapshot.has_current_files(supervisor_client)
    }
}
