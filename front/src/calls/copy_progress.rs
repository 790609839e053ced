//! Remembers how far the making of a sealed copy has come, for the progress notifications to a
//! host.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

/// How long a worker's report on a sealed copy counts as current. After that, no call is taken to
/// be waiting for the copy.
const PROGRESS_REPORT_LIFETIME: Duration = Duration::from_secs(1);

/// The latest report, from any worker, of how much of a new sealed copy of the database has been
/// written.
#[derive(Default)]
pub struct SealedCopyProgress(Mutex<Option<CopyProgressReport>>);

/// One worker's report that it is waiting for a new sealed copy of the database.
#[derive(Clone, Copy)]
struct CopyProgressReport {
    received_at: Instant,
    copied_mib: u64,
}

impl SealedCopyProgress {
    /// Records a worker's report that `copied_mib` MiB of the sealed copy have been written.
    pub fn record_report(&self, copied_mib: u64) {
        *self.lock_report() = Some(CopyProgressReport { received_at: Instant::now(), copied_mib });
    }

    /// Returns how many MiB of the sealed copy have been written, if a worker has just said so.
    pub fn recently_reported_mib(&self) -> Option<u64> {
        let report = (*self.lock_report())?;
        if report.received_at.elapsed() >= PROGRESS_REPORT_LIFETIME {
            return None;
        }
        Some(report.copied_mib)
    }

    fn lock_report(&self) -> MutexGuard<'_, Option<CopyProgressReport>> {
        self.0.lock().expect("nothing panics while it is held")
    }
}
