//! The clock that SQLite reads for `'now'`. It can be stopped, and it notes that it has been read,
//! since a result that depends on the time must not be kept for a later call.

use std::{cell::Cell, time::Duration};

use crate::system::since_epoch;

const UNIX_EPOCH_IN_JULIAN_MILLISECONDS: i64 = 210_866_760_000_000;

thread_local! {
    /// Whether SQLite has read the clock since the innermost `noting_clock_reads` began.
    static WAS_CLOCK_READ: Cell<bool> = const { Cell::new(false) };
    /// The time since the Unix epoch at which SQLite's clock is stopped, if it is.
    static CLOCK_STOPPED_AT: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Runs `work`, and returns its result and whether SQLite read the clock meanwhile.
pub fn noting_clock_reads<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let was_read_before = WAS_CLOCK_READ.replace(false);
    let result = work();
    let was_read = WAS_CLOCK_READ.get();
    WAS_CLOCK_READ.set(was_read_before || was_read);
    (result, was_read)
}

/// Runs `work` with SQLite's clock stopped at this time since the Unix epoch, or else with the real clock.
pub fn with_clock_stopped_at<T>(stopped_at: Option<Duration>, work: impl FnOnce() -> T) -> T {
    let outer = CLOCK_STOPPED_AT.replace(stopped_at);
    let result = work();
    CLOCK_STOPPED_AT.set(outer);
    result
}

/// Reads the clock for SQLite, as milliseconds since the start of the Julian calendar's day count.
pub(super) fn read_julian_milliseconds() -> i64 {
    WAS_CLOCK_READ.set(true);
    let now = CLOCK_STOPPED_AT.get().unwrap_or_else(since_epoch);
    UNIX_EPOCH_IN_JULIAN_MILLISECONDS.saturating_add(now.as_millis() as i64)
}
