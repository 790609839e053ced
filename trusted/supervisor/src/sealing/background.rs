//! Decides when the supervisor looks whether a database has changed, in order to update its sealed
//! copy in the background. The opening page of `sealing` gives the rules.

use std::time::{Duration, Instant};

/// How long after the last call a copy is still updated in the background.
const WARM_TIME: Duration = Duration::from_secs(5 * 60);
/// The least time from one look at the database, or from the end of any run, to the next look.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A background run is followed by a rest this many times as long as its processor time, so that
/// the sealer uses less than a tenth of a core.
const REST_FACTOR: u32 = 10;

/// The times that decide when one database's copy may next be updated in the background.
pub struct BackgroundSchedule {
    /// Whether the sealer has reported that the copy is costly to make.
    pub is_copy_costly: bool,
    /// When a call last asked for the copy, or a foreground run last ended.
    last_call_at: Instant,
    /// When the database was last looked at, or a run of either kind last ended.
    last_look_at: Instant,
    /// When the last background run ended.
    rest_started_at: Instant,
    /// The processor time of the last background run, or zero if there has been none.
    last_run_time: Duration,
}

impl BackgroundSchedule {
    /// Makes the schedule of a database that has no copy yet.
    pub fn new(now: Instant) -> Self {
        Self {
            is_copy_costly: false,
            last_call_at: now,
            last_look_at: now,
            rest_started_at: now,
            last_run_time: Duration::ZERO,
        }
    }

    /// Records that a call has asked for the copy, or that a foreground run has ended.
    pub fn record_call(&mut self, now: Instant) {
        self.last_call_at = now;
    }

    /// Records that the database has been looked at, or that a run has ended.
    pub fn record_look(&mut self, now: Instant) {
        self.last_look_at = now;
    }

    /// Records that a background run has ended, with a copy or without one.
    pub fn record_background_run(&mut self, processor_time: Duration, now: Instant) {
        self.rest_started_at = now;
        self.last_run_time = processor_time;
    }

    /// Whether the copy is to be updated in the background at this moment.
    pub fn is_warm_at(&self, moment: Instant) -> bool {
        self.is_copy_costly && moment < self.last_call_at + WARM_TIME
    }

    /// The earliest moment of the next look. The supervisor's `warm_copies` share one tenth of a
    /// core, so each rests that many times as long.
    pub fn earliest_look(&self, warm_copies: u32) -> Instant {
        let rest = self.last_run_time * REST_FACTOR * warm_copies;
        (self.last_look_at + LOOK_INTERVAL).max(self.rest_started_at + rest)
    }
}

#[cfg(test)]
mod tests;
