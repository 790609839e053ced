//! Measures the sealer's processor time, which decides whether a copy is updated in the background,
//! and how often.

use std::{io, time::Duration};

use nix::time::{ClockId, clock_gettime};

/// A copy is costly if making or updating it has ever taken this much processor time. Time on the
/// clock would make a small copy look costly on a busy machine, or after a wait for a lock.
const COSTLY_PROCESSOR_TIME: Duration = Duration::from_millis(200);

/// The processor time that a sealer has spent on its copies.
#[derive(Default)]
pub struct CopyCost {
    /// The process's total when the last copy was finished.
    total_at_last_copy: Duration,
    /// The process's total when the present run started.
    total_at_run_start: Duration,
    /// The most that one copy has taken, with the failed runs that came before it.
    highest: Duration,
}

impl CopyCost {
    /// Records that a run starts.
    pub fn record_run_start(&mut self) -> io::Result<()> {
        self.total_at_run_start = total_processor_time()?;
        Ok(())
    }

    /// Records that the run has just finished a copy, and returns the run's processor time.
    pub fn record_finished_copy(&mut self) -> io::Result<Duration> {
        let total = total_processor_time()?;
        self.highest = self.highest.max(total.saturating_sub(self.total_at_last_copy));
        self.total_at_last_copy = total;
        Ok(total.saturating_sub(self.total_at_run_start))
    }

    /// Whether a call could have a noticeable wait for this copy.
    pub fn is_costly(&self) -> bool {
        self.highest >= COSTLY_PROCESSOR_TIME
    }
}

/// The processor time that this process has used since it was forked.
fn total_processor_time() -> io::Result<Duration> {
    Ok(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?.into())
}
