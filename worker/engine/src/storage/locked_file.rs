//! A file that its program keeps locked, as browsers do. SQLite keeps its files fit for a crash at any moment, so they
//! can be read as a crash's remains, with no lock, for as long as nothing writes the database.

use std::{os::unix::fs::FileExt, time::Duration};

use shop_sql_sandbox::descriptors;
use shop_sql_wire::supervision::{Part, Stamp, Status};

use super::{broker::Broker, clock};
use crate::error::{DatabaseFault, Result};

/// File times move with the kernel's tick, which is at most half of this.
const TICKS: Duration = Duration::from_millis(20);

/// Fails unless the files show that no commit is under way. `database` is its status from before they were looked at.
pub fn check_at_rest(
    database: &libc::stat,
    status: &Status,
    in_wal_mode: bool,
    broker: &Broker,
) -> Result<()> {
    let stamp = Stamp::of(database);
    let has_fine_times = stamp.changed.1 != 0;
    let age = clock::since_epoch().abs_diff(stamp.changed_at());
    let shows_later_writes = age >= if has_fine_times { TICKS } else { stamp.settling_time() };
    let is_at_rest = match (in_wal_mode, status.journal) {
        // A log's own checksums tell where its last commit ends.
        (true, _) => status.wal.is_some(),
        (false, Some(journal)) => {
            let (journal, mut first_byte) = (broker.open_side_file(Part::Journal, journal)?, [0]);
            journal.read_at(&mut first_byte, 0)?;
            // A commit ends by clearing its journal. An older one was left by an owner that has turned its journal off.
            let written = |file: &libc::stat| (file.st_mtime, file.st_mtime_nsec);
            first_byte == [0] && written(&descriptors::status(&journal)?) >= written(database)
        }
        (false, None) => false,
    };
    if shows_later_writes && is_at_rest { Ok(()) } else { Err(DatabaseFault::Locked.into()) }
}
