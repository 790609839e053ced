//! Tells whether SQLite looked at the clock. A result that did is stale at once, so it is not kept.

use std::{cell::Cell, time::Duration};

use crate::system::since_epoch;

const UNIX_EPOCH_IN_JULIAN_MILLISECONDS: i64 = 210_866_760_000_000;

thread_local! {
    static WAS_READ: Cell<bool> = const { Cell::new(false) };
    static STOPPED_AT: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// What `work` returns, and whether it depends on the time.
pub fn watching_the_clock<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let read_before = WAS_READ.replace(false);
    let result = work();
    let was_read = WAS_READ.get();
    WAS_READ.set(read_before || was_read);
    (result, was_read)
}

/// Runs `work` with SQLite's clock stopped at this time since the Unix epoch, or else with the real clock.
pub fn with_clock<T>(stopped_at: Option<Duration>, work: impl FnOnce() -> T) -> T {
    let outer = STOPPED_AT.replace(stopped_at);
    let result = work();
    STOPPED_AT.set(outer);
    result
}

pub(super) fn julian_milliseconds() -> i64 {
    WAS_READ.set(true);
    UNIX_EPOCH_IN_JULIAN_MILLISECONDS
        .saturating_add(STOPPED_AT.get().unwrap_or_else(since_epoch).as_millis() as i64)
}
