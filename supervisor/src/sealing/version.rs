//! Tells whether the database has changed, without understanding any of it.

use std::time::UNIX_EPOCH;

use shop_sql_wire::supervision::{Part, SealingFault, Stamp};

use crate::database::{Database, Header};

/// Equal for two moments only if the database showed the same at both. A commit in WAL mode shows in
/// its index's header only after the log's change time is set, so times alone could miss it.
#[derive(PartialEq)]
pub struct Version(Vec<(Stamp, Option<Header>)>);

impl Version {
    /// None while the files are too young for that.
    pub fn of(database: Option<&Database>) -> Result<Option<Self>, SealingFault> {
        let Some(database) = database else { return Ok(Some(Self(Vec::new()))) };
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let status = database.status().map_err(|(part, refusal)| SealingFault::Refused(part, refusal))?;
        let mut files = vec![(status.database, database.header(Part::Database))];
        // A program that only reads makes an empty log.
        if let Some(wal) = status.wal.filter(|wal| wal.size > 0) {
            files.push((wal, database.header(Part::Shm)));
        }
        Ok(files.iter().all(|(stamp, _)| stamp.is_settled_at(now)).then_some(Self(files)))
    }
}
