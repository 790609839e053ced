//! A connection to the file between calls. Only its locks are let go: the parsed schema and the rules
//! stay for as long as the schema is the same.

use std::{fs::File, rc::Rc};

use shop_sql_engine::{
    error::Result,
    storage::{Broker, Files, SharedLock, Since, Snapshot, State},
};

use crate::agent::AgentView;

/// An `AgentView`, and what its schema was when it was opened.
pub struct Opened {
    pub agent: AgentView,
    cookie: i64,
    digest: u64,
}

impl Opened {
    pub fn new(agent: AgentView) -> Result<Self> {
        let connection = &agent.base.connection;
        Ok(Self { cookie: connection.schema_version()?, digest: connection.schema_digest()?, agent })
    }
}

pub struct Kept {
    opened: Opened,
    file: Rc<File>,
    files: Rc<Files>,
    state: State,
}

impl Kept {
    pub fn after(snapshot: &Snapshot, opened: Opened) -> Option<Self> {
        let state = snapshot.to_resume_from().filter(|_| opened.agent.holds_its_snapshot())?;
        let files = snapshot.files();
        // Otherwise the transaction holds no lock of its own, and can stay open.
        if snapshot.is_shared() {
            opened.agent.base.connection.own_sql("COMMIT").ok()?;
            files.wal_index.leave().ok()?;
        }
        Some(Self { opened, file: snapshot.lock().file(), files, state })
    }

    /// The current state, if this connection can read it.
    pub fn resume(self, broker: &Broker) -> Option<(Snapshot, Opened)> {
        let Self { opened, file, files, state } = self;
        let (snapshot, since) =
            Snapshot::resume(SharedLock::take(file).ok()?, files, &state, broker).ok()??;
        let connection = &opened.agent.base.connection;
        if (since != Since::Nothing || snapshot.is_shared())
            && connection.begin_again().ok()? != opened.cookie
        {
            return None;
        }
        if since == Since::Writes && connection.schema_digest().ok()? != opened.digest {
            return None;
        }
        if since != Since::Nothing {
            opened.agent.count_a_change();
        }
        Some((snapshot, opened))
    }

    pub fn has_current_files(&self, broker: &Broker) -> bool {
        self.state.has_current_files(broker)
    }
}
