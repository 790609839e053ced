//! Tells whether a copy is costly to make, and so worth updating in the background.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// A copy is costly if making or updating it has ever taken this much processor time. Time on the
/// clock would make a small copy look costly on a busy machine, or after a wait for a lock.
const COSTLY_PROCESSOR_TIME: Duration = Duration::from_millis(200);

/// The processor time that a sealer has spent on its copies.
#[derive(Default)]
pub struct CopyCost {
    /// The process's total when the last copy was finished.
    total_at_last_copy: Duration,
    /// The most that one copy has taken, with the failed runs that came before it.
    highest: Duration,
}

impl CopyCost {
    /// Records that a run has just finished a copy.
    pub fn record_finished_copy(&mut self) {
        let Ok(total) = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID) else { return };
        let total = Duration::from(total);
        self.highest = self.highest.max(total.saturating_sub(self.total_at_last_copy));
        self.total_at_last_copy = total;
    }

    /// Whether a call could have a noticeable wait for this copy.
    pub fn is_costly(&self) -> bool {
        self.highest >= COSTLY_PROCESSOR_TIME
    }
}
