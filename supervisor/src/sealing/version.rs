//! Tells whether the database has changed, without understanding any of it.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, UNIX_EPOCH},
};

use shop_sql_wire::supervision::{Part, SealingFault, Stamp};

use crate::database::Database;

/// Both headers fit, and neither holds a row. A commit in WAL mode shows in its index's header only
/// after the log's change time is set, so times alone could miss it.
type Header = [u8; 96];

/// File times are coarse, so a second change can leave a younger one as it is.
const SETTLING_TIME: Duration = Duration::from_millis(100);
/// On a file system that keeps whole seconds, or pairs of them.
const COARSE_SETTLING_TIME: Duration = Duration::from_secs(2);

/// Equal for two moments only if the database showed the same at both.
#[derive(PartialEq)]
pub struct Version(Vec<(Stamp, Option<Header>)>);

impl Version {
    /// None while the files are too young for that.
    pub fn of(database: Option<&Database>) -> Result<Option<Self>, SealingFault> {
        let Some(database) = database else { return Ok(Some(Self(Vec::new()))) };
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let status = database.status().map_err(|(part, refusal)| SealingFault::Refused(part, refusal))?;
        let mut files = vec![(status.database, header(database, Part::Database))];
        // A program that only reads makes an empty log.
        if let Some(wal) = status.wal.filter(|wal| wal.size > 0) {
            files.push((wal, header(database, Part::Shm)));
        }
        let is_settled = |&(Stamp { changed: (seconds, nanoseconds), .. }, _): &(Stamp, _)| {
            let age = now.abs_diff(Duration::new(seconds as u64, nanoseconds as u32));
            age >= if nanoseconds == 0 { COARSE_SETTLING_TIME } else { SETTLING_TIME }
        };
        Ok(files.iter().all(is_settled).then_some(Self(files)))
    }
}

fn header(database: &Database, part: Part) -> Option<Header> {
    let mut header = [0; _];
    File::from(database.open(part).ok()?).read_at(&mut header, 0).ok()?;
    Some(header)
}
