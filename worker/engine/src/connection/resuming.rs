//! A connection to the file between reads. Only its locks are let go: the parsed schema stays for as long as the
//! file's is the same.

use std::{fs::File, rc::Rc};

use super::raw::Connection;
use crate::{
    error::Result,
    storage::{Broker, Files, Since, Snapshot, State},
};

/// What a connection's schema was when it was opened.
#[derive(Clone, Copy)]
pub struct SchemaMark {
    cookie: i64,
    pub digest: u64,
}

impl SchemaMark {
    pub fn of(connection: &Connection) -> Result<Self> {
        Ok(Self { cookie: connection.schema_version()?, digest: connection.schema_digest()? })
    }
}

pub struct Pause {
    schema: SchemaMark,
    file: Rc<File>,
    files: Rc<Files>,
    state: State,
}

impl Pause {
    /// None if the connection cannot be kept.
    pub fn after(snapshot: &Snapshot, connection: &Connection, schema: SchemaMark) -> Option<Self> {
        let state = snapshot.to_resume_from().filter(|_| connection.holds_its_snapshot())?;
        let files = snapshot.files();
        // Otherwise the transaction holds no lock of its own, and can stay open.
        if snapshot.is_shared() {
            connection.own_sql("COMMIT").ok()?;
            files.wal_index.leave().ok()?;
        }
        Some(Self { schema, file: snapshot.file(), files, state })
    }

    /// The current state, if the connection can read it, and whether the data may have changed.
    pub fn resume(self, connection: &Connection, broker: &Broker) -> Option<(Snapshot, SchemaMark, bool)> {
        let Self { schema, file, files, state } = self;
        let (snapshot, since) = Snapshot::resume(file, files, &state, broker).ok()??;
        if (since != Since::Nothing || snapshot.is_shared())
            && connection.begin_again().ok()? != schema.cookie
        {
            return None;
        }
        if since == Since::Writes && connection.schema_digest().ok()? != schema.digest {
            return None;
        }
        Some((snapshot, schema, since != Since::Nothing))
    }

    pub fn has_current_files(&self, broker: &Broker) -> bool {
        self.state.has_current_files(broker)
    }
}
