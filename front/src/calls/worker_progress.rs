//! Remembers how far the workers' long tasks have come, for a host's progress notifications and a
//! terminal's spinner.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use shop_sql_messages::review::ReviewProgress;

/// How long a worker's report on a sealed copy counts as current. After that, no call is taken to
/// be waiting for the copy.
const PROGRESS_REPORT_LIFETIME: Duration = Duration::from_secs(1);

/// The latest reports of progress from any worker.
#[derive(Default)]
pub struct WorkerProgress {
    /// How much of a new sealed copy of the database has been written.
    sealed_copy: Mutex<Option<CopyProgressReport>>,
    /// How many tables a review of the policy has checked.
    review: Mutex<Option<ReviewProgress>>,
}

/// One worker's report that it is waiting for a new sealed copy of the database.
#[derive(Clone, Copy)]
struct CopyProgressReport {
    received_at: Instant,
    copied_mib: u64,
}

impl WorkerProgress {
    /// Records a worker's report on its review of the policy.
    pub fn record_review(&self, progress: ReviewProgress) {
        *self.review.lock().expect("nothing panics while it is held") = Some(progress);
    }

    /// Says in a few words what a worker is busy with, if one has told.
    pub fn describe(&self) -> Option<String> {
        if let Some(mib) = self.recently_reported_mib() {
            return Some(format!("{mib} MiB of the visible data copied"));
        }
        let ReviewProgress { checked_tables, total_tables } =
            (*self.review.lock().expect("nothing panics while it is held"))?;
        if checked_tables >= total_tables {
            return None;
        }
        Some(format!("{checked_tables} of {total_tables} tables checked"))
    }

    /// Records a worker's report that `copied_mib` MiB of the sealed copy have been written.
    pub fn record_copy(&self, copied_mib: u64) {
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
        self.sealed_copy.lock().expect("nothing panics while it is held")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_is_described_until_its_last_table_is_checked() {
        let progress = WorkerProgress::default();
        assert_eq!(progress.describe(), None);
        progress.record_review(ReviewProgress { checked_tables: 20, total_tables: 50 });
        assert_eq!(progress.describe().as_deref(), Some("20 of 50 tables checked"));
        progress.record_review(ReviewProgress { checked_tables: 50, total_tables: 50 });
        assert_eq!(progress.describe(), None);
    }
}
