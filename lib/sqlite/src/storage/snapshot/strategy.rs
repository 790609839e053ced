//! Decides how an attempt to read a database avoids a torn read, where another program's commit
//! could overwrite the pages that are being read. Such a commit is said to *spoil* the attempt.
//!
//! By default no lock may stop a commit. The first attempt reads the file. The next two copy the file
//! into memory, which needs a shorter pause of the owner's than a long query does. Then it starts
//! over, since a short query needs a shorter pause than the copying does. An export cannot run again
//! once it has sent rows, so it starts with the copying.
//!
//! If `limits.lock_ms` allows a lock, each attempt holds it longer than the one before:
//!
//! 1. Until the file's change time would show a write. A file that is not being written needs no lock.
//! 2. For a tenth of a second, which is enough for most queries.
//! 3. For all of `limits.lock_ms`, in which the file is copied into memory if it fits there.

use std::time::Duration;

use super::held::Snapshot;
use crate::allowance::Deadline;

/// How long the second attempt holds its lock.
const SHORT_LOCK: Duration = Duration::from_millis(100);
/// A file that was written this recently is likely to be written again during a long read.
const RECENT_USE: Duration = Duration::from_secs(600);

/// What a read may cost the caller and the database's owner.
#[derive(Clone, Copy)]
pub struct ReadLimits {
    /// When the read must be done.
    pub deadline: Deadline,
    /// How long one attempt may keep a rollback-mode owner from committing.
    pub lock_time: Duration,
    /// How much memory a copy of the files may take.
    pub spare_bytes: u64,
    /// Whether the read sends rows as it goes, so that it cannot be run again.
    pub streams_rows: bool,
}

impl ReadLimits {
    /// Whether a read may take a lock that stops a rollback-mode owner's commits.
    pub fn may_stop_commits(&self) -> bool {
        !self.lock_time.is_zero()
    }
}

/// How one attempt protects its snapshots.
#[derive(Clone, Copy, Default)]
pub(super) struct Strategy {
    /// How long the locks that stop commits are held.
    pub lock_time: Duration,
    /// Whether the snapshots that a commit would spoil are first copied into memory.
    pub copies_database: bool,
    /// Whether the attempt holds the longest lock allowed, so that no later one could do better.
    pub is_last_resort: bool,
}

impl Strategy {
    /// The strategy for these snapshots, after commits have spoilt `spoilt_attempts` attempts.
    pub fn choose(snapshots: &[Snapshot], limits: ReadLimits, spoilt_attempts: u32) -> Self {
        let at_risk = || snapshots.iter().filter(|snapshot| snapshot.is_spoilt_by_commits());
        let Some(until_writes_show) =
            at_risk().map(|snapshot| snapshot.main.time_until_writes_show()).max()
        else {
            return Self::default();
        };
        let fits_in_memory = at_risk().map(Snapshot::size).sum::<u64>() <= limits.spare_bytes;
        let has_one_chance = limits.streams_rows
            && at_risk().any(|snapshot| snapshot.was_written_within(RECENT_USE));
        if !limits.may_stop_commits() {
            let direct_attempt = if has_one_chance { 2 } else { 0 };
            let wants_copy = spoilt_attempts % 3 != direct_attempt;
            return Self { copies_database: wants_copy && fits_in_memory, ..Self::default() };
        }
        let with_lock_of =
            |time: Duration| Self { lock_time: time.min(limits.lock_time), ..Self::default() };
        match spoilt_attempts {
            0 if !has_one_chance => with_lock_of(until_writes_show),
            1 if !has_one_chance && fits_in_memory => {
                with_lock_of(until_writes_show.max(SHORT_LOCK))
            }
            _ => Self {
                lock_time: limits.lock_time,
                copies_database: fits_in_memory,
                is_last_resort: true,
            },
        }
    }
}
