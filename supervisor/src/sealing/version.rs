//! Tells whether the database has changed, without understanding any of it.

use std::time::UNIX_EPOCH;

use shop_sql_wire::supervision::{Part, SealingFault, Stamp};

use crate::database::Database;

/// In a database's header, this counts its commits in rollback mode.
const CHANGE_COUNTER: u64 = 24;
/// From here, a WAL index's header counts the commits and the frames. Its checksums, which follow from the rows, are not read.
const COMMITS_AND_FRAMES: u64 = 8;

/// Equal for two moments only if the database showed the same at both. A commit in WAL mode shows in
/// its index's header only after the log's change time is set, so times alone could miss it.
#[derive(PartialEq)]
pub struct Version(Vec<(Stamp, Option<[u8; 12]>)>);

impl Version {
    /// None while the files are too young for that.
    pub fn of(database: Option<&Database>) -> Result<Option<Self>, SealingFault> {
        let Some(database) = database else { return Ok(Some(Self(Vec::new()))) };
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let status = database.status().map_err(|(part, refusal)| SealingFault::Refused(part, refusal))?;
        let mut files = vec![(status.database, database.header_bytes(Part::Database, CHANGE_COUNTER))];
        // A program that only reads makes an empty log.
        if let Some(wal) = status.wal.filter(|wal| wal.size > 0) {
            files.push((wal, database.header_bytes(Part::Shm, COMMITS_AND_FRAMES)));
        }
        Ok(files.iter().all(|(stamp, _)| stamp.is_settled_at(now)).then_some(Self(files)))
    }
}
